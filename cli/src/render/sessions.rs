//! A list of sessions as a table.

use mcp_trace_core::names;
use mcp_trace_exporter::store::{RecordingSummary, SessionStatus, Summary};
use mcp_trace_reconstruct::text::{self, Style, Tone};
use serde_json::Value;

use super::table::{Cell, Heading, Table};

const MAX_ID_WIDTH: usize = 40;
const MAX_SERVICE_WIDTH: usize = 30;
const MAX_WHO_WIDTH: usize = 50;

pub(crate) const INCOMPLETE: &str = "incomplete: some of its records were lost";

const HEADINGS: [Heading; 8] = [
    Heading::left("SESSION"),
    Heading::left("STARTED (UTC)"),
    Heading::left("SERVICE"),
    Heading::left("STATUS"),
    Heading::right("DURATION"),
    Heading::right("CALLS"),
    Heading::right("ERRORS"),
    Heading::left("WHO"),
];

/// A line for each session, and beneath it one for a loss and for each of its recordings.
pub(crate) fn table(sessions: &[Summary], style: Style) -> String {
    let mut table = Table::new(&HEADINGS);
    for session in sessions {
        table.add_row(session_row(session));
        if is_incomplete(session) {
            table.add_note(INCOMPLETE);
        }
        for recording in &session.recordings {
            table.add_note(&text::fit(&describe_recording(recording), style.width));
        }
    }
    table.render(style)
}

pub(crate) fn is_incomplete(session: &Summary) -> bool {
    session.gaps > 0 || session.has_lost_its_end
}

/// `status` is that of the sessions together.
pub(crate) fn status_word(status: SessionStatus, sessions: &[Summary]) -> String {
    let has_crashed = |session: &Summary| session.has_crashed;
    if status != SessionStatus::Ended || !sessions.iter().any(has_crashed) {
        return status.to_string();
    }
    let is_known_crash = |session: &Summary| {
        session.has_crashed && session.end_reason.as_deref() != Some(names::PROCESS_VANISHED)
    };
    if sessions.iter().any(is_known_crash) {
        "crashed".into()
    } else {
        "crashed?".into()
    }
}

pub(crate) fn session_status_word(session: &Summary) -> String {
    status_word(session.status(), std::slice::from_ref(session))
}

pub(super) fn status_cell(status: SessionStatus, sessions: &[Summary]) -> Cell {
    let tone = match status {
        SessionStatus::Killed => Some(Tone::Bad),
        SessionStatus::Active => Some(Tone::Good),
        _ if sessions.iter().any(|session| session.has_crashed) => Some(Tone::Bad),
        _ => None,
    };
    Cell::toned(tone, status_word(status, sessions))
}

pub(super) fn errors_cell(errors: u64) -> Cell {
    Cell::toned((errors > 0).then_some(Tone::Bad), errors)
}

fn session_row(session: &Summary) -> Vec<Cell> {
    let duration_ms = (session.last - session.first) as f64 / 1000.0;
    vec![
        Cell::toned(Tone::Strong, text::fit(&session.id, MAX_ID_WIDTH)),
        Cell::plain(text::moment(session.first)),
        Cell::plain(text::fit(&session.service, MAX_SERVICE_WIDTH)),
        status_cell(session.status(), std::slice::from_ref(session)),
        Cell::plain(text::duration(duration_ms)),
        Cell::plain(session.calls),
        errors_cell(session.errors),
        Cell::plain(text::fit(&who(session), MAX_WHO_WIDTH)),
    ]
}

/// The user and the client, or for a replay the session that it repeats.
fn who(session: &Summary) -> String {
    if let Some(Value::String(original)) = session.metadata.get(names::REPLAY_OF) {
        return format!("replay of {original}");
    }
    let names = [session.user.as_deref(), session.client.as_deref()];
    let known: Vec<&str> = names.into_iter().flatten().collect();
    known.join(", ")
}

fn describe_recording(recording: &RecordingSummary) -> String {
    let id = &recording.id;
    let goal = recording.goal.as_deref().unwrap_or("(not recorded)");
    match &recording.name {
        Some(name) => format!("recording {id} {name}: {goal}"),
        None => format!("recording {id}: {goal}"),
    }
}
