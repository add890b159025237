//! Responses: finding the call that each answers, and reading how that call went.

use std::time::Instant;

use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::tasks::TaskState;
use mcp_trace_core::mcp::{methods, outcome};
use mcp_trace_core::names;
use mcp_trace_core::redact::Form;
use mcp_trace_core::state::watched;

use super::content::MaskedMessage;
use super::message::TappedMessage;
use super::outcome::CallOutcome;
use super::{Channel, LiveCall, ending, stray};
use crate::pairing::{EndedCall, ResponseMatch};
use crate::session::state;

#[inline]
pub(super) fn record(channel: &Channel, response: &TappedMessage<'_>) {
    match channel.pending.answer(response) {
        ResponseMatch::Answers(ended) => record_answer(channel, response, &ended),
        ResponseMatch::Late(scope) => stray::record_response(channel, response, Some(scope)),
        ResponseMatch::Unmatched => stray::record_response(channel, response, None),
    }
}

#[inline]
fn record_answer(channel: &Channel, response: &TappedMessage<'_>, ended: &EndedCall<LiveCall>) {
    let call = &ended.call;
    let form = Form::of_response(call.method(), outcome::is_failure(response.envelope));
    let content = MaskedMessage::new(&channel.context.redactor, response, form);
    let masked_envelope = content.masked_envelope();
    let masked = masked_envelope.as_deref().unwrap_or(response.envelope);

    let mut outcome = outcome_of(call, masked);
    if !outcome.is_failure() {
        channel.sessions.handshake.remember(call, &content, masked);
    }
    if call.about_task.is_some() {
        let tasks = &channel.tasks;
        tasks.note_answer(call, response.envelope, masked, &mut outcome);
    }

    let attributes = &mut outcome.attributes;
    if !response.is_from_client() {
        channel.server_name.note_response(call, masked);
        let session = &call.scope.session;
        channel
            .attributes
            .add_sender_if_new(attributes, response.direction, masked, session);
    }
    if call.method() == methods::INITIALIZE {
        channel.attributes.add_agreed_version(attributes, masked);
    }
    if ended.is_guessed {
        attributes.json(names::PAIRING_GUESSED, true);
    }

    let timing = ended.started.until(Instant::now());
    if !outcome.is_failure() && starts_task(call, masked) {
        ending::write_interim(call, timing, outcome, Some(&content));
        channel.tasks.start(call, timing, response.envelope);
        // A task may be over by the time that its handle is sent.
        channel.tasks.note_status(response.envelope, masked);
    } else {
        ending::finish_at(call, timing, outcome, Some(&content));
    }
}

#[inline]
fn starts_task(call: &LiveCall, response: &Envelope<'_>) -> bool {
    let is_about_task = methods::is_about_task(call.method());
    call.is_start_stored && !is_about_task && TaskState::of(response).is_some()
}

/// How a call went by this result. One that is watched is recorded as state.
#[inline]
pub(super) fn outcome_of(call: &LiveCall, response: &Envelope<'_>) -> CallOutcome {
    let outcome = read_outcome(call, response);
    if !outcome.is_failure() {
        record_if_watched(call, response);
    }
    outcome
}

/// A call has failed if its response says so, or if a rule of the application's does.
#[inline]
fn read_outcome(call: &LiveCall, response: &Envelope<'_>) -> CallOutcome {
    let outcome = CallOutcome::of_response(response);
    if !outcome.is_failure()
        && let Some(text) = error_in_text(call, response)
    {
        return CallOutcome::failure(names::ERROR_IN_TEXT, Some(text));
    }
    outcome
}

/// The first text of a tool's result that one of the application's rules takes for an error.
fn error_in_text(call: &LiveCall, result: &Envelope<'_>) -> Option<String> {
    let rules = &call.scope.context().policy.failure_rules;
    if rules.is_empty() {
        return None;
    }
    let tool = call.heading.tool()?;
    let mut texts = result.texts();
    let error = texts.find(|text| rules.iter().any(|is_error| is_error(tool, text)))?;
    Some(error.into_owned())
}

fn record_if_watched(call: &LiveCall, result: &Envelope<'_>) {
    if let Some(name) = &call.watched_as
        && let Some(value) = watched::state_in(result)
    {
        state::record(&call.scope, name, &value);
    }
}
