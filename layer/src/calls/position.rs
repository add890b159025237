//! A request's or a notification's place in a trace.

use std::sync::atomic::Ordering::Relaxed;

use mcp_trace_core::ids::Key;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::{json, units};

use super::Channel;
use super::headers::KnownHeader;
use super::message::TappedMessage;
use crate::pairing::{MAX_NAME_BYTES, Relatives};
use crate::proxied;
use crate::session::SessionScope;

/// A message's place in a trace.
pub(super) struct TracePosition {
    pub(super) key: Key,
    pub(super) parent: Option<Key>,
    /// The W3C `tracestate`, which counts only together with a `traceparent`.
    pub(super) trace_state: Option<String>,
    /// The first call of the chain of rounds or polls that the message continues.
    pub(super) first_call: Option<Key>,
}

/// `scope` is where the message is recorded.
#[inline]
pub(super) fn find_trace_position(
    channel: &Channel,
    message: &TappedMessage<'_>,
    masked: &Envelope<'_>,
    relatives: &Relatives<SessionScope>,
    scope: &SessionScope,
) -> TracePosition {
    let stated_parent = stated_parent(message);
    let enclosing_call = relatives.enclosing.as_ref().and_then(|scope| scope.parent);
    // The client knows best where its messages belong, and we know best for the server's.
    let known_parent = if message.is_from_client() {
        stated_parent.or(enclosing_call)
    } else {
        enclosing_call.or(stated_parent)
    };

    let mut trace_state = None;
    if stated_parent.is_some()
        && let Some(text) = message.member_or_header(masked.tracestate, KnownHeader::Tracestate)
    {
        trace_state = Some(units::prefix(&text, MAX_NAME_BYTES).to_owned());
    }

    let number = next_proxied_number(channel, message);
    let trace_root = || match number {
        Some(number) => scope.session.trace_root_of_request(number),
        None => scope.session.trace_root(),
    };
    let chosen = message.context.position;
    let parent = match chosen {
        Some(chosen) => chosen.parent,
        None => known_parent.or_else(trace_root),
    };
    let key = match (chosen, number) {
        (Some(chosen), _) => chosen.key,
        (None, Some(number)) => {
            proxied::request_key(&channel.sessions.peer().session_id, number, parent)
        }
        (None, None) => Key::below(parent),
    };

    let continued = relatives.continued.as_ref();
    TracePosition {
        key,
        parent,
        trace_state,
        first_call: continued.map(|earlier| earlier.first_call),
    }
}

/// The `traceparent` in the message's `_meta`, else in the client's HTTP header.
#[inline]
fn stated_parent(message: &TappedMessage<'_>) -> Option<Key> {
    if let Some(text) = message.envelope.traceparent.and_then(json::text)
        && let Some(parent) = Key::from_traceparent(&text)
    {
        return Some(parent);
    }
    if !message.is_from_client() {
        return None;
    }
    Key::from_traceparent(message.header(KnownHeader::Traceparent)?)
}

/// The number of a client's request, if a proxy and its server must both arrive at its ids.
fn next_proxied_number(channel: &Channel, message: &TappedMessage<'_>) -> Option<u64> {
    let is_client_request = message.is_from_client() && message.envelope.id.is_some();
    if !is_client_request || message.context.is_kept_from_server {
        return None;
    }
    let counter = channel.proxied_requests.as_ref()?;
    Some(counter.fetch_add(1, Relaxed))
}
