//! Where a transport puts what the server sends, and how the client's owner watches it.

use std::sync::{Arc, Mutex, mpsc};

use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::system::lock;

use super::error::ClientError;

/// How many messages may wait to be dispatched. A server that writes faster is held up.
const INBOX_CAPACITY: usize = 1024;

/// Something that passed between the client and the server. No line includes its line break.
#[derive(Clone, Copy)]
pub enum Traffic<'a> {
    /// A message that the client is about to send.
    Sent(&'a [u8]),
    /// A line on the server's stdout, or a message over HTTP.
    Received(&'a [u8]),
    /// A line on the server's stderr.
    Stderr(&'a [u8]),
    /// The server will send no more, and every waiting request has failed.
    Closed,
}

/// Sees all traffic in the order of the wire, from any thread but one at a time. It must not call
/// the client.
pub type Observer = Box<dyn Fn(Traffic<'_>) + Send>;

/// An observer that several threads report to, until it is removed.
#[derive(Clone)]
pub(super) struct ObserverSlot(Arc<Mutex<Option<Observer>>>);

impl ObserverSlot {
    pub(super) fn new(observer: Observer) -> Self {
        Self(Arc::new(Mutex::new(Some(observer))))
    }

    pub(super) fn report(&self, traffic: Traffic<'_>) {
        if let Some(observer) = lock(&self.0).as_ref() {
            observer(traffic);
        }
    }

    pub(super) fn remove(&self) {
        *lock(&self.0) = None;
    }
}

/// What comes out of an [`Inbox`].
pub(super) enum Incoming {
    Message(Vec<u8>),
    /// Nothing more will come, for this reason.
    End(ClientError),
}

/// Takes what a transport's threads read.
#[derive(Clone)]
pub(super) struct Inbox {
    observer: ObserverSlot,
    redactor: Arc<Redactor>,
    queue: mpsc::SyncSender<Incoming>,
}

impl Inbox {
    pub(super) fn new(
        observer: ObserverSlot,
        redactor: Arc<Redactor>,
    ) -> (Self, mpsc::Receiver<Incoming>) {
        let (queue, receiver) = mpsc::sync_channel(INBOX_CAPACITY);
        let inbox = Self {
            observer,
            redactor,
            queue,
        };
        (inbox, receiver)
    }

    /// The rules for whatever is kept of the server's output in order to show it.
    pub(super) fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// The observer sees the message first, so a response is on record before the request's caller
    /// goes on.
    pub(super) fn message(&self, bytes: &[u8]) {
        self.observer.report(Traffic::Received(bytes));
        let _ = self.queue.send(Incoming::Message(bytes.to_vec()));
    }

    pub(super) fn stderr_line(&self, line: &[u8]) {
        self.observer.report(Traffic::Stderr(line));
    }

    pub(super) fn end(&self, reason: ClientError) {
        let _ = self.queue.send(Incoming::End(reason));
    }
}
