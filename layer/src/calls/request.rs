//! Requests and notifications: finding their place in a trace and a session, and starting their
//! rows.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::ids::Key;
use mcp_trace_core::json::Object;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Kind, Part, Status};
use mcp_trace_core::redact::Form;
use mcp_trace_core::{json, names, units};
use mcp_trace_exporter::journal::{
    JournalEntry, Pressure, Priority, RowContent, RowHeading, RowStart, WholeRow,
};
use serde_json::{Value, json};

use super::attributes::row_heading;
use super::content::MaskedMessage;
use super::headers::KnownHeader;
use super::live_call::CallProgress;
use super::message::TappedMessage;
use super::outcome::CallOutcome;
use super::{Channel, LiveCall, ending};
use crate::pairing::{Fingerprint, Heading, MAX_NAME_BYTES, Moment, Relatives};
use crate::session::{LogRoom, Numbering, SessionScope};
use crate::{clock, proxied};

const MAX_URI_BYTES: usize = 2048;

/// Records a message that has a method. Returns its call if it is a request.
pub(super) fn record(channel: &Channel, message: &TappedMessage<'_>) -> Option<Arc<LiveCall>> {
    let started = clock::now();
    let content = MaskedMessage::new(&channel.context.redactor, message, Form::Json);
    let masked_envelope = content.masked_envelope();
    let masked = masked_envelope.as_deref().unwrap_or(message.envelope);

    // Rows get the masked names, but the policy goes by the real ones.
    let heading = Heading::new(masked, message.direction);
    let mut unmasked_heading = None;
    if masked_envelope.is_some() {
        unmasked_heading = Some(Heading::new(message.envelope, message.direction));
    }
    let real_heading = unmasked_heading.as_ref().unwrap_or(&heading);

    let relatives = channel.pending.relatives(message, &heading);
    let position = find_trace_position(channel, message, masked, &relatives);
    let scope = choose_scope(channel, message, real_heading, relatives, position.key);
    let watched_as = watched_name(&scope, real_heading, masked);

    let request = NewRequest {
        channel,
        message,
        masked,
        heading,
        position,
        scope,
        started,
    };
    let is_stored = request.write(&content);

    let Some(id) = message.envelope.id else {
        request.apply_if_cancellation();
        return None;
    };
    Some(request.open_call(id, is_stored, watched_as))
}

/// A message's place in a trace.
struct TracePosition {
    key: Key,
    parent: Option<Key>,
    /// The W3C `tracestate`, which counts only together with a `traceparent`.
    trace_state: Option<String>,
    /// The first call of the chain of rounds or polls that the message continues.
    first_call: Option<Key>,
}

fn find_trace_position(
    channel: &Channel,
    message: &TappedMessage<'_>,
    masked: &Envelope<'_>,
    relatives: &Relatives<SessionScope>,
) -> TracePosition {
    let stated_parent = stated_parent(message);
    let enclosing_call = relatives.enclosing.as_ref().and_then(|scope| scope.parent);
    // The client knows best where its messages belong, and we know best for the server's.
    let parent = if message.is_from_client() {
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

    let continued = relatives.continued.as_ref();
    TracePosition {
        key: new_key(channel, message, parent),
        parent,
        trace_state,
        first_call: continued.map(|earlier| earlier.first_call),
    }
}

/// The `traceparent` in the message's `_meta`, else in the client's HTTP header.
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

/// Random ids, unless a proxy and its server must both arrive at them.
fn new_key(channel: &Channel, message: &TappedMessage<'_>, parent: Option<Key>) -> Key {
    let is_client_request = message.is_from_client() && message.envelope.id.is_some();
    if is_client_request && let Some(counter) = &channel.proxied_requests {
        let number = counter.fetch_add(1, Relaxed);
        return proxied::request_key(&channel.sessions.peer().session_id, number, parent);
    }
    Key::below(parent)
}

/// The scope beneath the message's row: its session, and how much is kept of it.
fn choose_scope(
    channel: &Channel,
    message: &TappedMessage<'_>,
    real_heading: &Heading,
    relatives: Relatives<SessionScope>,
    key: Key,
) -> SessionScope {
    let continued = relatives.continued.map(|earlier| earlier.scope);
    if let Some(inherited) = relatives.enclosing.or(continued) {
        return SessionScope {
            parent: Some(key),
            ..inherited
        };
    }

    let policy = &channel.context.policy;
    let tool = real_heading.tool();
    let allowance = if tool.is_none() && real_heading.method() == methods::TOOLS_CALL {
        // The name is missing or was cut off, so this may be a call of any tool.
        policy.strictest_allowance()
    } else {
        policy.allowance(tool)
    };
    SessionScope {
        session: channel.sessions.session_for(message),
        parent: Some(key),
        allowance,
    }
}

/// The call's tool or resource, if the policy has its results recorded as state.
fn watched_name(
    scope: &SessionScope,
    real_heading: &Heading,
    masked: &Envelope<'_>,
) -> Option<String> {
    let watched = &scope.context().policy.watched;
    if watched.is_empty() || !scope.records_messages() {
        return None;
    }
    let subject = if real_heading.method() == methods::RESOURCES_READ {
        json::text(masked.uri?)?
    } else {
        real_heading.tool()?.into()
    };
    watched.iter().find(|name| **name == subject).cloned()
}

/// A request or a notification whose place has been found.
struct NewRequest<'a> {
    channel: &'a Channel,
    message: &'a TappedMessage<'a>,
    /// The envelope of the message after masking.
    masked: &'a Envelope<'a>,
    heading: Heading,
    position: TracePosition,
    scope: SessionScope,
    started: Moment,
}

impl NewRequest<'_> {
    /// Writes the events that came with the message, and then its own entry. Returns whether the
    /// journal has that entry.
    fn write(&self, content: &MaskedMessage<'_>) -> bool {
        let scope = &self.scope;
        if !scope.records_messages() {
            return false;
        }
        // These happened before the call, and not inside it.
        if self.message.is_from_client()
            && let Some(events) = self.masked.events
        {
            scope.with_parent(None).client_events(events);
        }

        let is_kept = scope.keeps(ContentKind::of_message(self.message.direction));
        let mut attributes = self.attributes();
        content.name_rules(Part::Request, is_kept, &mut attributes);
        let attributes = attributes.finish();
        let links = self.links();
        let content = RowContent::Request(content.to_content(is_kept, scope.allowance.max_bytes));
        let entry = self.entry(&attributes, links.as_deref(), content);

        let numbering = if self.heading.method() == methods::PING {
            Numbering::PingStep
        } else {
            Numbering::Step
        };
        let given_up = scope.session.write(&entry, numbering, Priority::Normal);
        given_up != Pressure::Rows
    }

    /// The start of a request's row, or the whole row of a notification.
    fn entry<'e>(
        &'e self,
        attributes: &'e str,
        links: Option<&'e str>,
        content: RowContent<'e>,
    ) -> JournalEntry<'e> {
        let heading = |kind| RowHeading {
            attributes: Some(attributes),
            links,
            ..row_heading(&self.heading, kind, self.position.parent)
        };

        if self.message.envelope.id.is_some() {
            JournalEntry::Start(RowStart {
                key: self.position.key,
                time: self.started.time,
                heading: heading(Kind::Request),
                content: Some(content),
            })
        } else {
            JournalEntry::Whole(WholeRow {
                key: self.position.key,
                time: self.started.time,
                heading: heading(Kind::Notification),
                content: Some(content),
                ..WholeRow::default()
            })
        }
    }

    fn attributes(&self) -> Object {
        let mut attributes = self.channel.attributes.of_message(
            self.message,
            self.masked,
            self.channel.sessions.peer(),
            &self.scope.session,
        );
        attributes.maybe(names::TRACE_STATE, self.position.trace_state.as_deref());
        attributes.maybe("gen_ai.prompt.name", self.heading.prompt());
        if let Some(uri) = self.masked.uri.and_then(json::text)
            && self.scope.keeps(ContentKind::Text)
        {
            attributes.text(names::RESOURCE_URI, units::prefix(&uri, MAX_URI_BYTES));
        }
        attributes
    }

    /// The span's links as a JSON array, if it has any.
    fn links(&self) -> Option<String> {
        let mut links = Vec::new();
        if let Some(first_call) = self.position.first_call {
            links.push(link(first_call, "first_call"));
        }
        if let Some(ambient_span) = self.message.context.ambient_span {
            links.push(link(ambient_span, "ambient"));
        }

        if links.is_empty() {
            return None;
        }
        Some(Value::from(links).to_string())
    }

    /// If this notification cancels a call that still waits, ends that call.
    fn apply_if_cancellation(&self) {
        if self.heading.method() == methods::CANCELLED
            && let Some(id) = self.message.envelope.related_id
            && let Some(cancelled) = self.channel.pending.cancel(self.message.direction, id)
        {
            let outcome = CallOutcome::without_answer(Status::Cancelled, methods::CANCELLED);
            ending::finish(&cancelled, outcome, None);
        }
    }

    /// Makes the request's call, which waits for its answer from here on.
    fn open_call(self, id: &[u8], is_stored: bool, watched_as: Option<String>) -> Arc<LiveCall> {
        let position = self.position;
        let call = Arc::new(LiveCall {
            key: position.key,
            log_room: LogRoom::new(is_stored),
            access: self.channel.sessions.peer().access,
            heading: self.heading,
            id: Fingerprint::of_id(self.message.direction, id),
            parent: position.parent,
            trace_state: position.trace_state,
            first_call: position.first_call.unwrap_or(position.key),
            watched_as,
            began_in_recording: self.scope.session.is_recording(),
            is_start_stored: is_stored,
            progress: CallProgress::default(),
            scope: self.scope,
        });

        let pending = &self.channel.pending;
        for abandoned in pending.open(call.clone(), self.message, self.started) {
            let reason = "too many requests were open";
            let outcome = CallOutcome::without_answer(Status::Unfinished, reason);
            ending::finish(&abandoned, outcome, None);
        }
        call
    }
}

fn link(key: Key, role: &str) -> Value {
    json!({
        "trace_id": key.trace,
        "span_id": key.span,
        "attributes": {"mcp_trace.link": role},
    })
}
