//! Taps for byte streams, async and blocking. They keep all their state outside any future, so they are cancel-safe.

use std::io::{self, BufRead, Read, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use mcp_trace_core::record::Direction::{Inbound, Outbound};
use mcp_trace_exporter::system::lock;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::call::Call;
use crate::connection::Connection;
use crate::recorder::Recorder;
use crate::wire::Access;

impl Recorder {
    /// Like [`tap`](crate::tap), for this recorder.
    pub fn tap<R, W>(&self, (reader, writer): (R, W)) -> (TapReader<R>, TapWriter<W>) {
        // Whoever writes to stdin started this process. A client on any other stream may be anyone.
        let is_stdin = ["::Stdin", "::StdioReader"]
            .iter()
            .any(|name| std::any::type_name::<R>().contains(name));
        let connection = self.connection_with(if is_stdin {
            Access::Service
        } else {
            Access::Session
        });
        connection.expect_input(true);
        let input = Input {
            connection: connection.clone(),
            latest: Arc::default(),
            read_ahead: Vec::new(),
            given: 0,
            seen: 0,
        };
        (
            TapReader {
                inner: reader,
                input,
            },
            TapWriter {
                inner: writer,
                output: Output {
                    connection,
                    unsent: 0,
                    next_bytes: Vec::new(),
                },
            },
        )
    }
}

pin_project_lite::pin_project! {
    /// The reading half of a [`tap`](crate::tap). It is `AsyncRead`, `Read` or `BufRead` if what it wraps is.
    ///
    /// It gives at most one line at a time, so that [`Self::call`] is that of the line just read.
    #[derive(Debug)]
    pub struct TapReader<R> {
        #[pin]
        inner: R,
        input: Input,
    }
}

pin_project_lite::pin_project! {
    /// The writing half of a [`tap`](crate::tap). It is `AsyncWrite` or `Write` if what it wraps is.
    #[derive(Debug)]
    pub struct TapWriter<W> {
        #[pin]
        inner: W,
        output: Output,
    }
}

impl<R> TapReader<R> {
    /// The call that the last line opened. Run its handler with [`Call::in_scope`] or [`Call::scope`], and the handler's
    /// logs and state go beneath it. After a line that was no request, it stands for the session.
    pub fn call(&self) -> Call {
        lock(&self.input.latest).clone().unwrap_or(Call(None))
    }

    #[cfg(feature = "rmcp")]
    pub(crate) fn shared(&self) -> (Connection, Arc<Mutex<Option<Call>>>) {
        (self.input.connection.clone(), self.input.latest.clone())
    }
}

#[derive(Debug)]
struct Input {
    connection: Connection,
    latest: Arc<Mutex<Option<Call>>>,
    /// What came behind the first line of a read, and how much of it has been given since.
    read_ahead: Vec<u8>,
    given: usize,
    /// How much of the wrapped `BufRead`'s buffer has been recorded and not yet consumed.
    seen: usize,
}

fn first_line(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1)]
}

impl Input {
    /// Records a line or a part of one. No bytes at all is the end of the input.
    fn record(&self, bytes: &[u8]) {
        let call = if bytes.is_empty() {
            self.connection.expect_input(false);
            self.connection.break_off(Inbound)
        } else {
            self.connection.feed(Inbound, bytes)
        };
        if call.is_some() || bytes.ends_with(b"\n") {
            *lock(&self.latest) = call;
        }
    }

    /// Records the first line of what was read, keeps the rest for later, and returns the length of that line.
    fn accept(&mut self, read: &[u8]) -> usize {
        let line = first_line(read);
        self.read_ahead.clear();
        self.read_ahead.extend_from_slice(&read[line.len()..]);
        self.given = 0;
        self.record(line);
        line.len()
    }

    /// Gives the next line that was read ahead, or as much of it as there is room for.
    fn give(&mut self, room: usize) -> Option<&[u8]> {
        let ahead = &self.read_ahead[self.given..];
        let line =
            Some(first_line(&ahead[..ahead.len().min(room)])).filter(|line| !line.is_empty())?;
        self.record(line);
        self.given += line.len();
        Some(line)
    }
}

impl<R: AsyncRead> AsyncRead for TapReader<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (this, before) = (self.project(), buffer.filled().len());
        if let Some(line) = this.input.give(buffer.remaining()) {
            buffer.put_slice(line);
        } else if buffer.remaining() > 0 {
            ready!(this.inner.poll_read(task, buffer))?;
            let length = this.input.accept(&buffer.filled()[before..]);
            buffer.set_filled(before + length);
        }
        Poll::Ready(Ok(()))
    }
}

impl<R: Read> Read for TapReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.seen > 0 {
            // `fill_buf` has recorded these bytes already.
            let Input {
                read_ahead,
                given,
                seen,
                ..
            } = &mut self.input;
            let room = buffer.len().min(*seen);
            let read = match &read_ahead[*given..] {
                [] => self.inner.read(&mut buffer[..room])?,
                mut ahead => {
                    Read::read(&mut ahead, &mut buffer[..room]).inspect(|read| *given += read)?
                }
            };
            *seen -= read;
            return Ok(read);
        }
        match self.input.give(buffer.len()) {
            Some(line) => Read::read(&mut &*line, buffer),
            None if buffer.is_empty() => Ok(0),
            None => self
                .inner
                .read(buffer)
                .map(|read| self.input.accept(&buffer[..read])),
        }
    }
}

impl<R: BufRead> BufRead for TapReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let input = &mut self.input;
        let is_ahead = input.given < input.read_ahead.len();
        let available = if is_ahead {
            &input.read_ahead[input.given..]
        } else {
            self.inner.fill_buf()?
        };
        if input.seen == 0 {
            let line = first_line(available);
            input.record(line);
            input.seen = line.len();
        }
        Ok(&available[..input.seen.min(available.len())])
    }

    fn consume(&mut self, amount: usize) {
        let amount = amount.min(self.input.seen);
        self.input.seen -= amount;
        if self.input.given < self.input.read_ahead.len() {
            self.input.given += amount
        } else {
            self.inner.consume(amount)
        }
    }
}

/// A response must be safe before the client can read it, so bytes are recorded when they are first offered, although
/// a write may then take only some of them, or none.
#[derive(Debug)]
struct Output {
    connection: Connection,
    /// The number of bytes recorded and not yet written.
    unsent: usize,
    /// The first few of those, which tell a write that goes on from one that was given up.
    next_bytes: Vec<u8>,
}

impl Output {
    fn offer(&mut self, bytes: &[u8]) {
        if self.unsent > 0
            && self
                .next_bytes
                .iter()
                .zip(bytes)
                .any(|(expected, offered)| expected != offered)
        {
            self.connection.break_off(Outbound);
            self.unsent = 0;
        }
        if let Some(new) = bytes.get(self.unsent..).filter(|new| !new.is_empty()) {
            self.connection.feed(Outbound, new);
            self.unsent = bytes.len();
        }
    }

    fn sent(&mut self, offered: &[u8], written: usize) {
        self.unsent = self.unsent.saturating_sub(written);
        self.next_bytes.clear();
        self.next_bytes
            .extend(offered.iter().skip(written).take(128));
    }
}

impl<W: AsyncWrite> AsyncWrite for TapWriter<W> {
    fn poll_write(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.project();
        this.output.offer(bytes);
        let result = this.inner.poll_write(task, bytes);
        this.output.sent(
            bytes,
            if let Poll::Ready(Ok(written)) = result {
                written
            } else {
                0
            },
        );
        result
    }

    fn poll_flush(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.project().inner.poll_flush(task)
    }

    fn poll_shutdown(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.project().inner.poll_shutdown(task)
    }
}

impl<W: Write> Write for TapWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.offer(bytes);
        let result = self.inner.write(bytes);
        self.output.sent(bytes, *result.as_ref().unwrap_or(&0));
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
