//! Writes the end of a call's row, whether or not the call was answered.

use std::time::Instant;

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Kind, Part, Status};
use mcp_trace_exporter::journal::{JournalEntry, Priority, RowContent, RowEnd, WholeRow};

use super::LiveCall;
use super::attributes::row_heading;
use super::content::MaskedMessage;
use super::outcome::CallOutcome;
use crate::pairing::{EndedCall, Timing};
use crate::session::{Numbering, recording};

/// Whether an entry is the last of its row.
#[derive(Clone, Copy)]
enum Finality {
    Interim,
    Last,
}

/// Ends a call that has got no response.
#[cold]
pub(super) fn finish_unanswered(ended: &EndedCall<LiveCall>, outcome: CallOutcome) {
    let call = &ended.call;
    match call.client_left() {
        Some(timing) => finish_at(call, timing, CallOutcome::client_disconnected(), None),
        None => finish_at(call, ended.started.until(Instant::now()), outcome, None),
    }
}

#[inline]
pub(super) fn finish_at(
    call: &LiveCall,
    timing: Timing,
    outcome: CallOutcome,
    response: Option<&MaskedMessage<'_>>,
) {
    let status = outcome.status;
    call.note_over();

    if call.scope.records_messages() {
        write_end(call, timing, outcome, response, Finality::Last);
        if status == Status::Ok && call.method() == methods::PING {
            call.scope.session.count_successful_ping();
        }
    }
    if call.began_in_recording && call.heading.tool().is_some() {
        recording::count_call(&call.scope, status == Status::Error);
    }
}

/// Writes the outcome that a call has unless it later gets another.
#[cold]
pub(super) fn write_interim(
    call: &LiveCall,
    timing: Timing,
    outcome: CallOutcome,
    response: Option<&MaskedMessage<'_>>,
) {
    if response.is_some() {
        call.note_over();
    }
    if call.scope.records_messages() && call.is_start_stored {
        write_end(call, timing, outcome, response, Finality::Interim);
    }
}

#[inline]
fn write_end(
    call: &LiveCall,
    timing: Timing,
    mut outcome: CallOutcome,
    response: Option<&MaskedMessage<'_>>,
    finality: Finality,
) {
    let is_kept = keeps_response(call);
    if let Some(response) = response {
        response.name_rules(Part::Response, is_kept, &mut outcome.attributes);
    }
    let attributes = outcome.take_attributes();
    let mut outcome = outcome.to_row(attributes.as_deref(), call.scope.keeps(ContentKind::Text));
    // How long an unfinished call would have taken is not known.
    if outcome.status != Status::Unfinished {
        outcome.duration_ms = Some(timing.duration_ms());
    }

    let max_bytes = call.scope.allowance.max_bytes;
    let content =
        response.map(|response| RowContent::Response(response.to_content(is_kept, max_bytes)));
    let numbering = match response {
        Some(_) => Numbering::ResponseStep,
        None => Numbering::None,
    };

    let session = &call.scope.session;
    if call.is_start_stored {
        let end = RowEnd {
            key: call.key,
            time: timing.end_time,
            outcome,
            content,
            follows_interim: call.client_left().is_some(),
            ..RowEnd::default()
        };
        let entry = match finality {
            Finality::Interim => JournalEntry::Interim(end),
            Finality::Last => JournalEntry::End(end),
        };
        session.write(&entry, numbering, Priority::Essential);
    } else {
        // The journal had no room for the start, so a whole row stands in for both.
        let row = WholeRow {
            key: call.key,
            time: timing.start_time,
            end_time: Some(timing.end_time),
            heading: row_heading(&call.heading, Kind::Request, call.parent),
            outcome,
            events: None,
            content,
            request_lost: true,
        };
        session.write(&JournalEntry::Whole(row), numbering, Priority::Normal);
    }
}

#[inline]
fn keeps_response(call: &LiveCall) -> bool {
    let kind = ContentKind::of_message(call.heading.direction().opposite());
    // A call belongs to the recording that it began in, even if that has stopped since.
    call.scope
        .allowance
        .capture
        .keeps(kind, || call.began_in_recording)
}
