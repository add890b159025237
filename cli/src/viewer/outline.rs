//! `/api/session`: a session's figures and a short line for each step, for other programs. The page
//! has `timeline`.

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::{Kind, Record, Status};
use mcp_trace_reconstruct::session::NumberedRow;
use mcp_trace_reconstruct::{Session, document, text};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::labels::{MAX_DETAIL_CHARS, duration_ms_of, kind_of, state_text, status_of, title_of};
use super::timeline::Focus;

#[derive(Serialize)]
pub(super) struct SessionOutline<'a> {
    summary: Value,
    reasons: Vec<String>,
    focus: Option<u64>,
    #[serde(serialize_with = "serialize_lines")]
    lines: &'a Session,
}

/// `trace` is the one by which the session was found.
pub(super) fn outline(session: &Session, trace: Option<TraceId>) -> SessionOutline<'_> {
    let focus = Focus {
        trace,
        ..Focus::default()
    };
    let records = session.numbered_rows().map(|row| row.record);
    let position = focus.position_among(records, std::slice::from_ref(session));
    let focused = position.and_then(|position| session.numbered_rows().nth(position));

    SessionOutline {
        summary: document::session_summary_json(session),
        reasons: session.incomplete_reasons(),
        focus: focused.map(|row| row.step),
        lines: session,
    }
}

fn serialize_lines<S: Serializer>(session: &Session, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(session.numbered_rows().map(|row| line(session, &row)))
}

fn line(session: &Session, row: &NumberedRow) -> Value {
    let record = &*row.record;
    let start_ms = (record.start_time - session.summary().first) as f64 / 1000.0;
    let depth = usize::from(session.call_of(row.index).is_some());
    json!([
        row.step,
        kind_of(record),
        title_of(session, record),
        text::clip(&detail_of(record), MAX_DETAIL_CHARS),
        status_of(session, record),
        start_ms,
        duration_ms_of(record),
        depth,
        session.numbers_of(row.index).response,
    ])
}

fn detail_of(row: &Record) -> String {
    match row.kind {
        Kind::State => state_text(row),
        Kind::Marker | Kind::Event => text::event_text(row),
        _ if row.status == Status::Ok => text::arguments(row),
        _ => text::outcome(row),
    }
}
