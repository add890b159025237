//! What is behind a [`Connection`](super::connection::Connection) that records: it cuts two streams
//! into messages, and ends the session when it is dropped.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use mcp_trace_core::framing::{Frame, Lines};
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::record::Direction;
use mcp_trace_core::redact::LineMasker;
use mcp_trace_exporter::system::lock;

use super::by_id;
use crate::calls::{Channel, MessageContext, OnRequest, current};
use crate::running::RunningRecorder;
use crate::session::{SERVER_PANICKED, SessionEnding};
use crate::shield::shielded;

/// The bytes that go in one direction.
#[derive(Default)]
pub(super) struct LineStream {
    lines: Lines,
    /// Whether the last message came without its newline, which may still follow.
    owes_newline: bool,
}

pub(super) struct RecordedConnection {
    pub(super) recorder: Arc<RunningRecorder>,
    pub(super) channel: Arc<Channel>,
    inbound: Mutex<LineStream>,
    outbound: Mutex<LineStream>,
    pub(super) stderr: Mutex<LineMasker>,
    /// Whether a tap is reading, and has not come to the end of its input.
    pub(super) expects_input: AtomicBool,
    is_closed: AtomicBool,
}

impl RecordedConnection {
    pub(super) fn new(recorder: Arc<RunningRecorder>, channel: Channel) -> Self {
        let channel = Arc::new(channel);
        by_id::register(&channel);
        Self {
            recorder,
            channel,
            inbound: Mutex::default(),
            outbound: Mutex::default(),
            expects_input: AtomicBool::new(false),
            stderr: Mutex::default(),
            is_closed: AtomicBool::new(false),
        }
    }

    pub(super) fn stream(&self, direction: Direction) -> &Mutex<LineStream> {
        match direction {
            Direction::Inbound => &self.inbound,
            Direction::Outbound => &self.outbound,
        }
    }

    /// Takes bytes that are either one whole message, with or without a newline, or any piece of
    /// a stream of lines.
    pub(super) fn take_message_or_piece(
        &self,
        direction: Direction,
        bytes: &[u8],
        on_request: OnRequest<'_>,
    ) {
        let mut stream = lock(self.stream(direction));
        let message = without_line_ending(bytes);
        let frame = Frame::of(message);
        if !is_whole_message(frame, stream.lines.is_empty()) {
            self.take_piece(direction, &mut stream, bytes, on_request);
            return;
        }

        stream
            .lines
            .finish(|unfinished| self.record(direction, unfinished, on_request));
        stream.owes_newline = message.len() == bytes.len();
        self.record(direction, frame, on_request);
    }

    #[inline]
    pub(super) fn take_piece(
        &self,
        direction: Direction,
        stream: &mut LineStream,
        bytes: &[u8],
        on_request: OnRequest<'_>,
    ) {
        stream.lines.feed(bytes, |line| {
            let is_owed_newline = stream.owes_newline && line.length == 0;
            stream.owes_newline = false;
            if !is_owed_newline {
                self.record(direction, line, on_request);
            }
        });
    }

    /// Records a whole request that a proxy answers itself.
    #[cfg(feature = "_proxy")]
    pub(super) fn take_for_proxy(&self, line: &[u8], on_request: OnRequest<'_>) {
        let context = MessageContext {
            is_kept_from_server: true,
            ..MessageContext::default()
        };
        let frame = Frame::of(without_line_ending(line));
        self.channel
            .record(Direction::Inbound, frame, &context, on_request);
    }

    pub(super) fn break_off(&self, direction: Direction, on_request: OnRequest<'_>) {
        let mut stream = lock(self.stream(direction));
        stream
            .lines
            .finish(|unfinished| self.record(direction, unfinished, on_request));
    }

    #[inline]
    fn record(&self, direction: Direction, frame: Frame<'_>, on_request: OnRequest<'_>) {
        // A server that writes from inside a call, as blocking ones do, shows which call its
        // message comes from.
        let origin = match direction {
            Direction::Inbound => None,
            Direction::Outbound => current::call()
                .filter(|call| Arc::ptr_eq(&call.scope.session, self.channel.default_session())),
        };
        let context = MessageContext {
            origin: origin.as_deref(),
            ..MessageContext::default()
        };
        self.channel.record(direction, frame, &context, on_request);
    }

    pub(super) fn close(&self, ending: SessionEnding<'_>) {
        let was_closed = self.is_closed.swap(true, Relaxed);
        if was_closed {
            return;
        }

        for &direction in Direction::ALL {
            self.break_off(direction, &mut |_| {});
        }
        self.channel.close(ending);

        let pipeline = &self.recorder.context.pipeline;
        let was_only_client = self.recorder.process_session.disconnect();
        if was_only_client {
            pipeline.flush();
        } else {
            // Waiting for a flush could hold up another client's request on the same thread.
            pipeline.hurry();
        }
    }
}

impl Drop for RecordedConnection {
    fn drop(&mut self) {
        let ending = if std::thread::panicking() {
            SessionEnding::crash(SERVER_PANICKED)
        } else if self.expects_input.load(Relaxed) && self.channel.has_only_unanswered_requests() {
            SessionEnding::crash("the server closed the connection before it had answered anything")
        } else if self.expects_input.load(Relaxed) {
            SessionEnding::abrupt("the server closed the connection")
        } else {
            SessionEnding::orderly("the connection was closed")
        };
        shielded(|| self.close(ending));
    }
}

fn without_line_ending(bytes: &[u8]) -> &[u8] {
    match bytes.strip_suffix(b"\n") {
        Some(line) => line.strip_suffix(b"\r").unwrap_or(line),
        None => bytes,
    }
}

fn is_whole_message(frame: Frame<'_>, is_at_line_start: bool) -> bool {
    let envelope = Envelope::scan(frame);
    if envelope.is_json_rpc {
        // Of a message that is too large to keep, only the beginning was scanned.
        return envelope.is_json || frame.is_cut();
    }
    // In the middle of a line, an array is more likely a part of a message than a batch.
    envelope.is_json && envelope.is_batch && is_at_line_start
}
