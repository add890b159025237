//! Messages that get a row of their own because they fit nowhere: late or unmatched responses, and
//! whatever is not JSON-RPC.

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::ids::Key;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::record::{Kind, Part};
use mcp_trace_core::redact::Form;
use mcp_trace_exporter::journal::{JournalEntry, Priority, RowContent, RowHeading, WholeRow};
use mcp_trace_exporter::system;

use super::Channel;
use super::attributes::row_heading;
use super::baggage::Baggage;
use super::content::MaskedMessage;
use super::message::TappedMessage;
use super::outcome::CallOutcome;
use crate::pairing::Heading;
use crate::session::{Numbering, SessionScope};

const INVALID_MESSAGE: &str = "invalid_message";

/// `cancelled_call` is the scope of the call that the response came too late for.
#[cold]
pub(super) fn record_response(
    channel: &Channel,
    response: &TappedMessage<'_>,
    cancelled_call: Option<SessionScope>,
) {
    let scope = cancelled_call.unwrap_or_else(|| scope_outside_calls(channel, response));
    write_row(channel, response, Kind::Response, &scope);
}

#[cold]
pub(super) fn record_invalid(channel: &Channel, message: &TappedMessage<'_>) {
    let scope = scope_outside_calls(channel, message);
    write_row(channel, message, Kind::Invalid, &scope);
}

fn scope_outside_calls(channel: &Channel, message: &TappedMessage<'_>) -> SessionScope {
    // The message has not been masked yet, so its baggage may choose a session but not name it.
    let baggage = Baggage::of(message, &Envelope::default(), &channel.context);
    SessionScope {
        session: channel.sessions.session_for(message, baggage.as_ref()),
        parent: None,
        // The message may be about any tool.
        allowance: channel.context.policy.strictest_allowance(),
    }
}

fn write_row(channel: &Channel, message: &TappedMessage<'_>, kind: Kind, scope: &SessionScope) {
    if !scope.records_messages() {
        return;
    }
    let masked_message = MaskedMessage::new(&channel.context.redactor, message, Form::Json);
    let masked_envelope = masked_message.masked_envelope();
    let masked = masked_envelope.as_deref().unwrap_or(message.envelope);

    let is_kept = scope.keeps(ContentKind::of_message(message.direction));
    let content = masked_message.to_content(is_kept, scope.allowance.max_bytes);
    let content = match kind {
        Kind::Response => RowContent::Response(content),
        _ => RowContent::Request(content),
    };
    let mut outcome = match kind {
        Kind::Response => CallOutcome::of_response(masked),
        _ => outcome_of_invalid(message),
    };
    let outcome_attributes = outcome.take_attributes();

    let heading = Heading::unnamed(masked, message.direction);
    let peer = channel.sessions.peer();
    let mut attributes = channel
        .attributes
        .of_message(message, masked, peer, &scope.session);
    let part = match kind {
        Kind::Response => Part::Response,
        _ => Part::Request,
    };
    masked_message.name_rules(part, is_kept, &mut attributes);
    let attributes = attributes.finish();
    let parent = scope.parent_or_root();
    let entry = JournalEntry::Whole(WholeRow {
        key: Key::below(parent),
        time: system::now(),
        heading: RowHeading {
            attributes: Some(&attributes),
            ..row_heading(&heading, kind, parent)
        },
        outcome: outcome.to_row(
            outcome_attributes.as_deref(),
            scope.keeps(ContentKind::Text),
        ),
        content: Some(content),
        ..WholeRow::default()
    });
    scope
        .session
        .write(&entry, Numbering::Step, Priority::Normal);
}

fn outcome_of_invalid(message: &TappedMessage<'_>) -> CallOutcome {
    // A blank line is kept, since the server saw it, but it is no error.
    if message.frame.bytes.trim_ascii().is_empty() {
        return CallOutcome::default();
    }
    let problem = if message.envelope.is_json {
        "no JSON-RPC message"
    } else {
        "not JSON"
    };
    CallOutcome::failure(INVALID_MESSAGE, Some(problem.to_owned()))
}
