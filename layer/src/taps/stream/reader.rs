//! The reading half of a tap, which records each line just before the server gets it.

use std::io::{self, BufRead, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use mcp_trace_core::record::Direction;
use mcp_trace_exporter::system::lock;
use tokio::io::{AsyncRead, ReadBuf};

use crate::call::Call;
use crate::taps::connection::Connection;

/// The call that the last line opened, if it opened one.
pub(crate) type LatestCall = Arc<Mutex<Option<Call>>>;

pin_project_lite::pin_project! {
    /// The reading half of a [`tap`](crate::tap). It is `AsyncRead`, `Read` or `BufRead` if what it
    /// wraps is.
    ///
    /// It gives at most one line at a time, so that [`Self::call`] is that of the line just read.
    ///
    /// ```no_run
    /// use std::io::BufRead;
    ///
    /// let (input, _output) = mcp_trace::tap((std::io::stdin().lock(), std::io::stdout()));
    /// for line in input.lines() {
    ///     eprintln!("recorded before we see it: {}", line?);
    /// }
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[derive(Debug)]
    pub struct TapReader<R> {
        #[pin]
        inner: R,
        input: Input,
    }
}

impl<R> TapReader<R> {
    pub(super) fn new(inner: R, connection: Connection) -> Self {
        let input = Input {
            connection,
            latest_call: LatestCall::default(),
            read_ahead: Vec::new(),
            read_ahead_given: 0,
            recorded_unconsumed: 0,
        };
        Self { inner, input }
    }

    /// The call that the last line opened. Run its handler with [`Call::in_scope`] or
    /// [`Call::scope`], and the handler's logs and state go beneath it. After a line that was no
    /// request, it stands for the session.
    ///
    /// ```no_run
    /// use std::io::BufRead;
    ///
    /// let (mut input, _output) = mcp_trace::tap((std::io::stdin().lock(), std::io::stdout()));
    /// let mut line = String::new();
    /// input.read_line(&mut line)?;
    /// input.call().in_scope(|| tracing::info!("this line is kept beneath the call"));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn call(&self) -> Call {
        let latest = lock(&self.input.latest_call).clone();
        latest.unwrap_or(Call::OUTSIDE)
    }

    #[cfg(feature = "_any-rmcp")]
    pub(crate) fn connection(&self) -> &Connection {
        &self.input.connection
    }

    #[cfg(feature = "_any-rmcp")]
    pub(crate) fn latest_call(&self) -> &LatestCall {
        &self.input.latest_call
    }
}

#[derive(Debug)]
struct Input {
    connection: Connection,
    latest_call: LatestCall,
    /// What came behind the first line of a read. It is recorded as the server gets it.
    read_ahead: Vec<u8>,
    /// How much of `read_ahead` the server has had.
    read_ahead_given: usize,
    /// How many bytes `fill_buf` has recorded that the server has not yet consumed.
    recorded_unconsumed: usize,
}

impl Input {
    fn waiting_bytes(&self) -> &[u8] {
        &self.read_ahead[self.read_ahead_given..]
    }

    /// Records a line or a part of one. No bytes at all is the end of the input.
    #[inline]
    fn record(&self, bytes: &[u8]) {
        let call = if bytes.is_empty() {
            self.connection.note_end_of_input();
            self.connection.break_off(Direction::Inbound)
        } else {
            self.connection.feed(Direction::Inbound, bytes)
        };
        if call.is_some() || bytes.ends_with(b"\n") {
            *lock(&self.latest_call) = call;
        }
    }

    /// Records the first line of a read and keeps the rest for later. Returns that line's length.
    #[inline]
    fn accept(&mut self, read: &[u8]) -> usize {
        let line = first_line(read);
        self.read_ahead.clear();
        self.read_ahead.extend_from_slice(&read[line.len()..]);
        self.read_ahead_given = 0;

        self.record(line);
        line.len()
    }

    /// Records and gives the next line that was read ahead, or as much as there is room for.
    #[inline]
    fn next_waiting_line(&mut self, room: usize) -> Option<&[u8]> {
        let waiting = &self.read_ahead[self.read_ahead_given..];
        if waiting.is_empty() || room == 0 {
            return None;
        }
        let line = first_line(&waiting[..waiting.len().min(room)]);

        self.record(line);
        self.read_ahead_given += line.len();
        Some(line)
    }
}

/// The bytes up to and including the first newline, or all of them if there is none.
#[inline]
fn first_line(bytes: &[u8]) -> &[u8] {
    match memchr::memchr(b'\n', bytes) {
        Some(newline) => &bytes[..=newline],
        None => bytes,
    }
}

impl<R: AsyncRead> AsyncRead for TapReader<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.project();

        if let Some(line) = this.input.next_waiting_line(buffer.remaining()) {
            buffer.put_slice(line);
        } else if buffer.remaining() > 0 {
            let start = buffer.filled().len();
            ready!(this.inner.poll_read(task, buffer))?;
            let line_length = this.input.accept(&buffer.filled()[start..]);
            buffer.set_filled(start + line_length);
        }
        Poll::Ready(Ok(()))
    }
}

impl<R: Read> TapReader<R> {
    /// Reads from the bytes that `fill_buf` has recorded already.
    fn read_recorded(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len().min(self.input.recorded_unconsumed);
        let buffer = &mut buffer[..room];

        let mut waiting = self.input.waiting_bytes();
        let length = if waiting.is_empty() {
            self.inner.read(buffer)?
        } else {
            let length = waiting.read(buffer)?;
            self.input.read_ahead_given += length;
            length
        };
        self.input.recorded_unconsumed -= length;
        Ok(length)
    }
}

impl<R: Read> Read for TapReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.input.recorded_unconsumed > 0 {
            return self.read_recorded(buffer);
        }
        if let Some(mut line) = self.input.next_waiting_line(buffer.len()) {
            return line.read(buffer);
        }
        // Reading no bytes into no room must not be taken for the end of the input.
        if buffer.is_empty() {
            return Ok(0);
        }

        let length = self.inner.read(buffer)?;
        Ok(self.input.accept(&buffer[..length]))
    }
}

impl<R: BufRead> BufRead for TapReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let input = &mut self.input;
        let waiting = &input.read_ahead[input.read_ahead_given..];
        let available = if waiting.is_empty() {
            self.inner.fill_buf()?
        } else {
            waiting
        };

        if input.recorded_unconsumed == 0 {
            let line = first_line(available);
            input.record(line);
            input.recorded_unconsumed = line.len();
        }
        Ok(&available[..input.recorded_unconsumed.min(available.len())])
    }

    fn consume(&mut self, amount: usize) {
        let amount = amount.min(self.input.recorded_unconsumed);
        self.input.recorded_unconsumed -= amount;

        if self.input.waiting_bytes().is_empty() {
            self.inner.consume(amount);
        } else {
            self.input.read_ahead_given += amount;
        }
    }
}
