//! Accepts a replay's results as the expected ones, by rewriting the file that was replayed.

use std::path::Path;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::mcp::outcome::Failure;
use mcp_trace_core::record::{Change, Part, Payload, Record, Text};
use mcp_trace_core::redact::{Form, Redactor};
use mcp_trace_core::{bail, json, names};
use mcp_trace_exporter::files::{self, Durability};

use super::options::Options;
use super::report::{Report, StepReport};
use super::source::Source;
use crate::client::Response;
use crate::document::{self, Detail};
use crate::routine::{Routine, StepUpdate};
use crate::session::Session;
use crate::session::turn::reply_of;
use crate::sources::import;

/// Rewrites the routine or the export at `path`. Each new response is masked as the recorder would
/// mask it.
pub fn update(path: &Path, source: &Source, options: &Options, report: &Report) -> Result<()> {
    let redactor = report.redactor();
    let refusal = format!("{} was not updated", path.display());
    if let Some(step) = report.steps().iter().find(|step| step.is_unanswered()) {
        bail!("{refusal}: step {} got no answer", step.step);
    }

    let old = import::read_text(path)?;
    let new = match source {
        Source::Routine(routine) => {
            let text = updated_routine(routine, options, report, redactor).context(&refusal)?;
            text.into_bytes()
        }
        Source::Session(session) => {
            let session = updated_session(session, report, redactor)?;
            export_like(&old, session).cannot("write", path)?
        }
    };
    if count_masks(&new) < count_masks(old.as_bytes()) {
        bail!(
            "{refusal}: the new results would show values that it masks; set MCP_TRACE_REDACT to the \
             rules that it was exported with, or export the new run"
        );
    }

    let permissions = path.metadata().cannot("read", path)?.permissions();
    files::replace(path, &new, Durability::PowerCut)?;
    std::fs::set_permissions(path, permissions).cannot("write", path)
}

fn count_masks(text: &[u8]) -> usize {
    memchr::memmem::find_iter(text, names::MASK).count()
}

fn updated_routine(
    routine: &Routine,
    options: &Options,
    report: &Report,
    redactor: &Redactor,
) -> Result<String> {
    let mut updates = Vec::new();
    for step in report.mismatched_steps() {
        let mut update = StepUpdate {
            step: step.step,
            reply: None,
            state: None,
        };
        if step.differs_in_state() {
            update.state = Some(step.live_state.clone());
        }
        if step.differs_in_reply()
            && let Some(response) = &step.response
        {
            let masked = redactor.mask_response(methods::TOOLS_CALL, response.text());
            let text = masked
                .as_ref()
                .map_or(response.text(), |masked| &masked.content);
            let response = serde_json::from_str(text)
                .context(format_args!("the answer to step {}", step.step))?;
            update.reply = Some(reply_of(response));
        }
        updates.push(update);
    }
    routine.updated(&updates, &options.variable_values())
}

/// The session as an export in the format of the old one: JSON lines, or one document.
fn export_like(old: &str, session: Session) -> std::io::Result<Vec<u8>> {
    let first_line = old.lines().next().unwrap_or_default();
    let mut content = Vec::new();
    if json::get(first_line.as_bytes(), &["session"]).is_some() {
        document::write_json_lines(&mut content, &[session], Detail::Export)?;
    } else {
        document::write_json(&mut content, &[session], Detail::Export)?;
    }
    Ok(content)
}

fn updated_session(session: &Session, report: &Report, redactor: &Redactor) -> Result<Session> {
    // A new state row or response needs a step of its own, so only the server's whole new record
    // can hold it.
    let needs_new_steps =
        |step: &StepReport| step.differs_in_state() || had_no_response(session, step);
    if report.mismatched_steps().any(needs_new_steps) {
        return whole_new_session(session, report);
    }

    let mut rows = session.rows().to_vec();
    for step in report.mismatched_steps() {
        if let Some(recorded) = session.step(step.step)
            && let Some(response) = &step.response
        {
            replace_response(&mut rows[recorded.row], response, redactor);
        }
    }
    Ok(Session::new(rows))
}

fn had_no_response(session: &Session, step: &StepReport) -> bool {
    let recorded = session.step(step.step);
    recorded.is_some_and(|recorded| session.numbers_of(recorded.row).response.is_none())
}

fn whole_new_session(old: &Session, report: &Report) -> Result<Session> {
    let last_recorded = old.turns().last().map(|turn| turn.step);
    let last_replayed = report.steps().last().map(|step| step.step);
    if report.skipped() == 0
        && last_replayed == last_recorded
        && let Some(live) = &report.server_session
    {
        return Ok(live.clone());
    }
    bail!(
        "a change of state, or a new answer, is accepted only from a run of every step; replay it \
         whole, or use a routine"
    )
}

/// Gives a row the bytes that the server sent, but for the id, which stays that of the recorded
/// request.
fn replace_response(row: &mut Record, response: &Response, redactor: &Redactor) {
    let mut message = response.to_raw_json();
    let id = match &row.request_id {
        Some(id) if json::fits(id.as_bytes()) => id,
        _ => "null",
    };
    message.set(&["id"], id.as_bytes());
    let mut bytes = message.into_bytes();

    let method = row.method.as_deref().unwrap_or_default();
    let form = Form::of_response(method, Failure::of_bytes(&bytes).is_some());
    if let Some(masked) = redactor.mask(&bytes, form) {
        bytes = masked.content;
        masked.rules.mark(row, Part::Response);
    }

    // The error's text is taken from the masked message.
    row.status = response.status();
    row.error_type = None;
    row.error_message = None;
    if let Some(failure) = Failure::of_bytes(&bytes) {
        row.error_type = Some(failure.error_type.into());
        row.error_message = failure.message.map(Text::from);
    }

    row.response = Payload {
        json: json::repair(&bytes).map(Text::from),
        raw: None,
        wire_bytes: Some(bytes.len() as i64),
    };
    if !json::fits(&bytes) {
        row.response.raw = Some(bytes.into());
        row.flags.set(Part::Response, Change::Repaired);
    }
}
