//! One request, from its arrival until the last code that runs inside it has let go.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use mcp_trace_core::ids::Key;

use super::HistoryAccess;
use super::handshake::RememberedMessage;
use crate::pairing::{Fingerprint, Heading, Pairable, Timing};
use crate::session::{LogRoom, SessionScope};

/// Counts the handlers that have returned, in the whole process.
static RETURNED_HANDLERS: AtomicU64 = AtomicU64::new(0);

/// What is known of a call. The application sees it as a [`Call`](crate::Call).
pub(crate) struct LiveCall {
    /// The ids of its row.
    pub(crate) key: Key,
    /// Where the things that happen inside it go.
    pub(crate) scope: SessionScope,
    pub(crate) log_room: LogRoom,
    #[cfg_attr(
        not(feature = "_any-tools"),
        expect(dead_code, reason = "only the recording tools read history")
    )]
    pub(crate) access: HistoryAccess,

    pub(super) heading: Heading,
    pub(super) id: Fingerprint,
    pub(super) parent: Option<Key>,
    /// The W3C `tracestate` that came with the parent.
    pub(super) trace_state: Option<String>,
    /// The first call of the chain of rounds or polls that this one belongs to.
    pub(super) first_call: Key,
    /// The task that it asks about, if it is one of the `tasks/` requests.
    pub(super) about_task: Option<Fingerprint>,
    /// The name under which the result is recorded as state, if it is.
    pub(super) watched_as: Option<String>,
    /// The request, if the sessions that are split off its connection are to get a copy.
    pub(super) remembered_request: Option<Box<RememberedMessage>>,
    pub(super) began_in_recording: bool,
    /// Whether the journal has the row's start.
    pub(super) is_start_stored: bool,
    pub(super) progress: CallProgress,
}

/// What changes while a call runs. Any thread may change it.
pub(super) struct CallProgress {
    return_order: AtomicU64,
    has_panicked: AtomicBool,
    is_over: AtomicBool,
    /// Up to when its client closed a stream that it could still resume.
    client_left: OnceLock<Timing>,
}

impl Default for CallProgress {
    fn default() -> Self {
        Self {
            return_order: AtomicU64::new(u64::MAX),
            has_panicked: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
            client_left: OnceLock::new(),
        }
    }
}

impl LiveCall {
    #[inline]
    pub(crate) fn method(&self) -> &str {
        self.heading.method()
    }

    /// Whether this is the client's request with this id, given as JSON.
    #[cfg(any(
        all(feature = "http", feature = "_any-rmcp"),
        feature = "client",
        feature = "_proxy"
    ))]
    pub(crate) fn has_id(&self, id: &[u8]) -> bool {
        self.id == Fingerprint::of_id(mcp_trace_core::record::Direction::Inbound, id)
    }

    /// Where ids repeat, this tells pairing which call the next response belongs to.
    #[inline]
    pub(crate) fn note_handler_returned(&self) {
        let order = RETURNED_HANDLERS.fetch_add(1, Relaxed);
        self.progress.return_order.store(order, Relaxed);
    }

    pub(crate) fn note_panic(&self) {
        self.progress.has_panicked.store(true, Relaxed);
    }

    pub(crate) fn has_panicked(&self) -> bool {
        self.progress.has_panicked.load(Relaxed)
    }

    #[cfg(feature = "http")]
    pub(super) fn note_client_left(&self, timing: Timing) {
        let _ = self.progress.client_left.set(timing);
    }

    pub(super) fn client_left(&self) -> Option<Timing> {
        self.progress.client_left.get().copied()
    }

    /// Must come before the row's end is written.
    #[inline]
    pub(super) fn note_over(&self) {
        self.log_room.close();
        self.progress.is_over.store(true, Relaxed);
    }

    /// Whether the call was answered, cancelled or given up.
    pub(crate) fn is_over(&self) -> bool {
        self.progress.is_over.load(Relaxed)
    }
}

impl Pairable for LiveCall {
    type Scope = SessionScope;

    fn scope(&self) -> &SessionScope {
        &self.scope
    }

    fn heading(&self) -> &Heading {
        &self.heading
    }

    fn id(&self) -> Fingerprint {
        self.id
    }

    fn first_call(&self) -> Key {
        self.first_call
    }

    fn return_order(&self) -> u64 {
        self.progress.return_order.load(Relaxed)
    }
}
