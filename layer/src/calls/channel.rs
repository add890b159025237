//! A channel is where ids pair up: one connection, or all the exchanges of one HTTP client.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use mcp_trace_core::framing::Frame;
use mcp_trace_core::json;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::record::{Direction, Status};

use super::attributes::ChannelAttributes;
use super::message::{MessageContext, TappedMessage};
use super::outcome::CallOutcome;
use super::pending::PendingCalls;
use super::server_name::ServerName;
use super::sessions::{ChannelSessions, Peer};
use super::tasks::ChannelTasks;
use super::{LiveCall, ending, request, response, stray};
use crate::context::RecorderContext;
use crate::session::{LiveSession, SessionEnding, SharedSessions};

/// The most messages in a batch that get a row each. A longer one is kept whole, as one invalid
/// message.
const MAX_BATCH_MESSAGES: usize = 1000;

/// Is given the call of each request that is recorded.
pub(crate) type OnRequest<'a> = &'a mut dyn FnMut(Arc<LiveCall>);

pub(crate) struct Channel {
    pub(super) context: Arc<RecorderContext>,
    pub(super) pending: PendingCalls,
    pub(super) sessions: ChannelSessions,
    pub(super) attributes: ChannelAttributes,
    /// Counts the client's requests, if a proxy and its server must agree on their ids.
    pub(super) proxied_requests: Option<AtomicU64>,
    pub(super) server_name: ServerName,
    pub(super) tasks: ChannelTasks,
}

impl Channel {
    /// Without a `default_session`, the peer's is joined or opened when it is first needed.
    pub(crate) fn new(
        shared_sessions: &Arc<SharedSessions>,
        peer: Peer,
        default_session: Option<Arc<LiveSession>>,
    ) -> Self {
        let context = &shared_sessions.context;
        let sessions = ChannelSessions::new(shared_sessions.clone(), peer, default_session);
        let proxied_requests = sessions.is_behind_proxy().then_some(AtomicU64::new(0));
        Self {
            context: context.clone(),
            pending: PendingCalls::new(context.clone()),
            sessions,
            attributes: ChannelAttributes::default(),
            proxied_requests,
            server_name: ServerName::default(),
            tasks: ChannelTasks::default(),
        }
    }

    /// Makes this the proxy's end of a stream whose server may have a tap too.
    pub(crate) fn into_proxy(self, unnamed_command: Option<&str>) -> Self {
        let server_name = match unnamed_command {
            Some(command) => ServerName::awaited(&self.context, command),
            None => ServerName::default(),
        };
        Self {
            proxied_requests: Some(AtomicU64::new(0)),
            server_name,
            ..self
        }
    }

    /// Whether this is either end of the stream between a proxy and its server.
    pub(super) fn is_shared_with_proxy(&self) -> bool {
        self.proxied_requests.is_some()
    }

    pub(crate) fn default_session(&self) -> &Arc<LiveSession> {
        self.sessions.default_session()
    }

    /// Gives the default session the id that stands for the one that the server has just issued.
    #[cfg(feature = "http")]
    pub(crate) fn adopt_issued_session(&self, id: String) {
        self.sessions.adopt_issued_session(id);
    }

    /// Records a message or a batch.
    #[inline]
    pub(crate) fn record(
        &self,
        direction: Direction,
        frame: Frame<'_>,
        context: &MessageContext<'_>,
        on_request: OnRequest<'_>,
    ) {
        let envelope = Envelope::scan(frame);
        self.record_scanned(direction, frame, &envelope, context, on_request);
    }

    /// The same for a caller that has the envelope already.
    pub(crate) fn record_scanned(
        &self,
        direction: Direction,
        frame: Frame<'_>,
        envelope: &Envelope<'_>,
        context: &MessageContext<'_>,
        on_request: OnRequest<'_>,
    ) {
        let whole = TappedMessage {
            frame,
            envelope,
            direction,
            context,
            index_in_batch: None,
        };
        let Some(items) = batch_items(frame, envelope) else {
            self.record_one(&whole, on_request);
            return;
        };

        for (index, item) in items.into_iter().enumerate() {
            let frame = Frame::of(item);
            let message = TappedMessage {
                frame,
                envelope: &Envelope::scan(frame),
                index_in_batch: Some(index),
                ..whole
            };
            self.record_one(&message, on_request);
        }
    }

    #[inline]
    fn record_one(&self, message: &TappedMessage<'_>, on_request: OnRequest<'_>) {
        let envelope = message.envelope;
        // Of a message that is too large to keep, only the beginning was scanned.
        let may_be_json = envelope.is_json || message.frame.is_cut();

        if may_be_json && envelope.method.is_some() {
            if let Some(call) = request::record(self, message) {
                on_request(call);
            }
        } else if may_be_json && envelope.is_response() {
            response::record(self, message);
        } else {
            stray::record_invalid(self, message);
        }
    }

    /// Whether there have been requests, and all of them still wait.
    pub(crate) fn has_only_unanswered_requests(&self) -> bool {
        self.pending.has_only_unanswered()
    }

    /// The client's call with this id, given as JSON, if it waits for its answer.
    pub(crate) fn open_call(&self, id: &[u8]) -> Option<Arc<LiveCall>> {
        self.pending.client_call(id)
    }

    /// Says which call the server's request comes from, before that request's bytes are written.
    #[cfg(feature = "rmcp")]
    pub(crate) fn announce_request(&self, id: &[u8], origin_id: &[u8]) {
        self.pending.announce_request(id, origin_id);
    }

    /// Ends the client's calls of one HTTP exchange that still wait.
    #[cfg(feature = "http")]
    pub(crate) fn end_exchange(&self, exchange: u64, outcome: impl Fn() -> CallOutcome) {
        for call in self.pending.abandon_exchange(exchange) {
            ending::finish_unanswered(&call, outcome());
        }
    }

    /// Ends every call that still waits.
    pub(crate) fn end_all_calls(&self, outcome: impl Fn() -> CallOutcome) {
        for call in self.pending.abandon_all() {
            ending::finish_unanswered(&call, outcome());
        }
    }

    /// Shows the calls of one HTTP exchange as given up by their client, but goes on waiting, since
    /// that client may resume the stream.
    #[cfg(feature = "http")]
    pub(crate) fn suspend_exchange(&self, exchange: u64) {
        for waiting in self.pending.of_exchange(exchange) {
            let timing = waiting.started.until(std::time::Instant::now());
            waiting.call.note_client_left(timing);
            ending::write_interim(&waiting.call, timing, CallOutcome::cancelled(), None);
        }
    }

    /// Ends the calls that still wait, and lets go of the sessions.
    pub(crate) fn close(&self, session_ending: SessionEnding<'_>) {
        self.server_name.stop_waiting(&self.context);
        self.tasks.stop_waiting(session_ending);
        self.end_all_calls(|| {
            CallOutcome::without_answer(Status::Unfinished, session_ending.reason)
        });
        self.attributes.forget();
        self.sessions.leave_all(session_ending);
    }
}

/// The messages of a batch. `None` for anything that is to be recorded as one message.
fn batch_items<'a>(frame: Frame<'a>, envelope: &Envelope<'_>) -> Option<Vec<&'a [u8]>> {
    if !envelope.is_batch || !envelope.is_json {
        return None;
    }
    let items = json::elements(frame.bytes);
    // A list without any object is one bad message, not many.
    let has_object = items.iter().any(|item| item.starts_with(b"{"));
    if !has_object || items.len() > MAX_BATCH_MESSAGES {
        return None;
    }
    Some(items)
}
