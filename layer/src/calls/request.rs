//! Requests and notifications: finding their place in a trace and a session, and starting their
//! rows.

use std::sync::Arc;

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::conversation::{Claim, Rule};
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
use super::baggage::Baggage;
use super::content::MaskedMessage;
use super::handshake::RememberedMessage;
use super::headers::KnownHeader;
use super::live_call::CallProgress;
use super::message::TappedMessage;
use super::outcome::CallOutcome;
use super::position::{TracePosition, find_trace_position};
use super::{Channel, LiveCall, ending};
use crate::clock;
use crate::pairing::{Fingerprint, Heading, Moment, Relatives};
use crate::session::{LogRoom, Numbering, SessionScope, UserSource};

const MAX_URI_BYTES: usize = 2048;

/// Records a message that has a method. Returns its call if it is a request.
#[inline]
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
    let baggage = Baggage::of(message, masked, &channel.context);
    let mut scope = choose_scope(channel, message, baggage.as_ref(), real_heading, &relatives);
    if channel.is_shared_with_proxy() {
        scope.session.follow_shared_recording();
    }
    // The conversation decides the trace, if traces are grouped.
    let new_claim = adopt_what_client_says(&scope, message, baggage.as_ref());
    let position = find_trace_position(channel, message, masked, &relatives, &scope);
    scope.parent = Some(position.key);
    let watched_as = watched_name(&scope, real_heading, masked);

    let request = NewRequest {
        channel,
        message,
        masked,
        heading,
        position,
        scope,
        started,
        new_claim,
    };
    let is_stored = request.write(&content);

    let Some(id) = message.envelope.id else {
        request.apply_if_cancellation();
        if methods::is_task_status(request.heading.method()) {
            channel
                .tasks
                .note_task_notification(message.envelope, masked);
        }
        return None;
    };
    Some(request.open_call(id, &content, is_stored, watched_as))
}

/// The message's session, and how much is kept of it.
#[inline]
fn choose_scope(
    channel: &Channel,
    message: &TappedMessage<'_>,
    baggage: Option<&Baggage<'_>>,
    real_heading: &Heading,
    relatives: &Relatives<SessionScope>,
) -> SessionScope {
    let continued = relatives.continued.as_ref().map(|earlier| &earlier.scope);
    if let Some(inherited) = relatives.enclosing.as_ref().or(continued) {
        return inherited.with_parent(None);
    }

    let policy = &channel.context.policy;
    let tool = real_heading.tool();
    let mut allowance = if tool.is_none() && real_heading.method() == methods::TOOLS_CALL {
        // The name is missing or was cut off, so this may be a call of any tool.
        policy.strictest_allowance()
    } else {
        policy.allowance(tool)
    };
    if let Some(limit) = message
        .context
        .position
        .and_then(|chosen| chosen.max_capture)
    {
        allowance.capture = allowance.capture.min(limit);
    }
    SessionScope {
        session: channel.sessions.session_for(message, baggage),
        parent: None,
        allowance,
    }
}

/// Tells the session the user and the conversation that a client's message names. Returns the claim
/// if that is news, which the message's row then has to hold.
#[inline]
fn adopt_what_client_says(
    scope: &SessionScope,
    message: &TappedMessage<'_>,
    baggage: Option<&Baggage<'_>>,
) -> Option<Claim> {
    if !message.is_from_client() || scope.is_off() {
        return None;
    }
    let session = &scope.session;
    let user = baggage.and_then(Baggage::user);
    if let Some(user) = user.as_deref().or(message.context.user) {
        session.set_user(user, UserSource::Baggage);
    } else if message.envelope.id.is_some() {
        // On a shared connection, a request that names nobody may be anyone's.
        session.forget_user_of_baggage();
    }

    // The test spares each later message of a named conversation the masking of that name.
    let mut claim = None;
    if let Some(baggage) = baggage
        && session.would_adopt(Rule::Baggage)
    {
        claim = baggage.claim(scope.context());
    }
    let claim = claim.or_else(|| claim_in_trace_state(message))?;
    session.adopt(&claim).then_some(claim)
}

fn claim_in_trace_state(message: &TappedMessage<'_>) -> Option<Claim> {
    let state = message.member_or_header(message.envelope.tracestate, KnownHeader::Tracestate)?;
    Claim::in_trace_state(&state)
}

/// The call's tool or resource, if the policy has its results recorded as state.
#[inline]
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
    /// The claim that the session has got from this message.
    new_claim: Option<Claim>,
}

impl NewRequest<'_> {
    /// Writes the events that came with the message, and then its own entry. Returns whether the
    /// journal has that entry.
    #[inline]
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
        if let Some(claim) = &self.new_claim {
            claim.add_to(&mut attributes);
        }
        if self
            .message
            .context
            .position
            .is_some_and(|chosen| chosen.is_guessed)
        {
            attributes.json(names::PARENT_GUESSED, true);
        }
        if self.message.context.is_kept_from_server {
            attributes.json(names::ANSWERED_BY_PROXY, true);
        }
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
            ending::finish_unanswered(&cancelled, outcome);
        }
    }

    /// Makes the request's call, which waits for its answer from here on.
    #[inline]
    fn open_call(
        self,
        id: &[u8],
        content: &MaskedMessage<'_>,
        is_stored: bool,
        watched_as: Option<String>,
    ) -> Arc<LiveCall> {
        let mut remembered_request = None;
        if self.message.is_from_client() && self.scope.records_messages() {
            let is_kept = self.scope.keeps(ContentKind::ClientMessage);
            let method = self.heading.method();
            remembered_request =
                RememberedMessage::of_request(method, content, self.masked, is_kept);
        }

        let mut about_task = None;
        if methods::is_about_task(self.heading.method()) {
            about_task = self.message.envelope.task_id.map(Fingerprint::of_task);
        }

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
            about_task,
            watched_as,
            remembered_request,
            began_in_recording: self.scope.session.is_recording(),
            is_start_stored: is_stored,
            progress: CallProgress::default(),
            scope: self.scope,
        });

        let pending = &self.channel.pending;
        for abandoned in pending.open(call.clone(), self.message, self.started) {
            let reason = "too many requests were open";
            let outcome = CallOutcome::without_answer(Status::Unfinished, reason);
            ending::finish_unanswered(&abandoned, outcome);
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
