//! The writing half of a tap.
//!
//! A response must be safe before the client can read it. So bytes are recorded when they are first
//! offered, although the write may then take only some of them, or none.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use mcp_trace_core::record::Direction;
use tokio::io::AsyncWrite;

use crate::taps::connection::Connection;

/// How many unsent bytes are remembered, to recognise them when they are offered again.
const REMEMBERED_BYTES: usize = 128;

pin_project_lite::pin_project! {
    /// The writing half of a [`tap`](crate::tap). It is `AsyncWrite` or `Write` if what it wraps
    /// is.
    ///
    /// ```no_run
    /// struct Server {
    ///     // This was a `Stdout`.
    ///     output: mcp_trace::TapWriter<std::io::Stdout>,
    /// }
    ///
    /// let (input, output) = mcp_trace::tap((std::io::stdin(), std::io::stdout()));
    /// let server = Server { output };
    /// ```
    #[derive(Debug)]
    pub struct TapWriter<W> {
        #[pin]
        inner: W,
        output: Output,
    }
}

impl<W> TapWriter<W> {
    pub(super) fn new(inner: W, connection: Connection) -> Self {
        let output = Output {
            connection,
            unsent_length: 0,
            unsent_beginning: Vec::new(),
        };
        Self { inner, output }
    }
}

#[derive(Debug)]
struct Output {
    connection: Connection,
    /// The number of bytes that are recorded and not yet written.
    unsent_length: usize,
    /// The first few of those, which tell a write that goes on from one that was given up.
    unsent_beginning: Vec<u8>,
}

impl Output {
    /// Records the bytes that have not been offered before.
    #[inline]
    fn before_write(&mut self, offered: &[u8]) {
        if self.unsent_length > 0 && !self.continues_last_write(offered) {
            self.connection.break_off(Direction::Outbound);
            self.unsent_length = 0;
        }

        if offered.len() > self.unsent_length {
            let new_bytes = &offered[self.unsent_length..];
            self.connection.feed(Direction::Outbound, new_bytes);
            self.unsent_length = offered.len();
        }
    }

    fn continues_last_write(&self, offered: &[u8]) -> bool {
        let compared = offered.len().min(self.unsent_beginning.len());
        offered[..compared] == self.unsent_beginning[..compared]
    }

    #[inline]
    fn after_write(&mut self, offered: &[u8], written: usize) {
        self.unsent_length = self.unsent_length.saturating_sub(written);

        let unsent = offered.iter().skip(written);
        self.unsent_beginning.clear();
        self.unsent_beginning.extend(unsent.take(REMEMBERED_BYTES));
    }
}

impl<W: AsyncWrite> AsyncWrite for TapWriter<W> {
    fn poll_write(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.project();
        this.output.before_write(bytes);

        let result = this.inner.poll_write(task, bytes);
        let written = match result {
            Poll::Ready(Ok(written)) => written,
            _ => 0,
        };
        this.output.after_write(bytes, written);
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
        self.output.before_write(bytes);

        let result = self.inner.write(bytes);
        let written = result.as_ref().copied().unwrap_or(0);
        self.output.after_write(bytes, written);
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
