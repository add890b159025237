//! An export with the responses of a new run.

use mcp_trace_core::error::Result;
use mcp_trace_core::mcp::outcome::Failure;
use mcp_trace_core::record::{Change, Part, Payload, Record, Status, Text};
use mcp_trace_core::redact::{Form, Redactor};
use mcp_trace_core::{bail, json};

use crate::document::{self, Detail};
use crate::placeholder;
use crate::raw_json::RawJson;
use crate::replay::judge::Judge;
use crate::replay::replayer::RunDetails;
use crate::replay::report::{Report, StepVerdict};
use crate::session::Session;

/// The sessions as an export in the format of the old one: JSON lines, or one document.
pub(super) fn export_like(old: &str, sessions: &[Session]) -> std::io::Result<Vec<u8>> {
    let first_line = old.lines().next().unwrap_or_default();
    let mut content = Vec::new();
    if json::get(first_line.as_bytes(), &["session"]).is_some() {
        document::write_json_lines(&mut content, sessions, Detail::Export)?;
    } else {
        document::write_json(&mut content, sessions, Detail::Export)?;
    }
    Ok(content)
}

pub(super) fn updated_sessions(report: &Report, details: &RunDetails<'_>) -> Result<Vec<Session>> {
    let setting = &details.setting;
    let sessions = setting.source.sessions();
    let judge = Judge::new(setting, &details.trial.ids, details.learned.as_ref());
    let ids = judge
        .ids
        .only(|pair| placeholder::name_of(&pair.recorded).is_none());
    let mut rows: Vec<_> = sessions
        .iter()
        .map(|session| session.clone().into_rows())
        .collect();

    for (index, step) in setting.script.steps.iter().enumerate() {
        let step_report = &report.steps()[index];
        if step_report.verdict == StepVerdict::Mismatched
            && let Some(answered) = details.trial.steps[index].answered()
            && let Some(session) = setting.script.servers[step.server].session
        {
            // A new state row or response needs a step of its own, so only the server's whole new record
            // can hold it.
            let row = step.turn.reply_row;
            if step_report.differs_in_state()
                || sessions[session].numbers_of(row).response.is_none()
            {
                return whole_new_session(report, details);
            }
            // The later requests in the file have the recorded ids, so the response must have them too.
            let mut response = answered.response();
            ids.to_recorded(index).apply_to_raw(&mut response, "");
            replace_response(
                &mut rows[session][row],
                response,
                answered.status(),
                &setting.redactor,
            );
        }
    }
    Ok(rows.into_iter().map(Session::new).collect())
}

fn whole_new_session(report: &Report, details: &RunDetails<'_>) -> Result<Vec<Session>> {
    let setting = &details.setting;
    if let [_] = setting.source.sessions()
        && report.skipped() == 0
        && setting.options.selection.to.is_none()
        && let Some(live) = details.trial.record_of(0)
    {
        return Ok(vec![live.clone()]);
    }
    bail!(
        "a change of state, or a new answer, is accepted only from a run of every step of one session; \
         replay it whole, or use a routine"
    )
}

/// Gives a row the bytes that the server sent, but for the id, which stays that of the recorded
/// request.
fn replace_response(row: &mut Record, mut message: RawJson, status: Status, redactor: &Redactor) {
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
    row.status = status;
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
