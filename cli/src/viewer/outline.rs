//! A session's figures and its timeline, with one short line for each row.

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::json;
use mcp_trace_core::record::{Direction, Kind, Record, Status};
use mcp_trace_core::state::stored;
use mcp_trace_reconstruct::session::NumberedRow;
use mcp_trace_reconstruct::{Session, document, text};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::labels::{MAX_DETAIL_CHARS, MAX_TITLE_CHARS, duration_ms_of, kind_of, status_of};

/// The most places that the line of a state row names.
const MAX_PATCHED_PLACES: usize = 6;

/// The outline as JSON text. `trace` is the one by which the session was found.
pub(super) fn outline(session: &Session, trace: Option<TraceId>) -> String {
    let rows = session.numbered_rows();
    let lines: Vec<_> = rows.map(|row| OutlineLine::of(session, row)).collect();

    json::Object::default()
        .json("summary", document::session_summary_json(session))
        .json("reasons", json!(session.incomplete_reasons()))
        .json("focus", json!(step_to_focus(session, trace)))
        .json("lines", serde_json::to_string(&lines).unwrap_or_default())
        .finish()
}

/// The step to show first: that of the trace, else what went wrong, else the first call.
fn step_to_focus(session: &Session, trace: Option<TraceId>) -> Option<u64> {
    let is_in_trace = |row: &Record| Some(row.key.trace) == trace;
    first_step(session, |row| is_in_trace(row) && row.status != Status::Ok)
        .or_else(|| first_step(session, is_in_trace))
        .or_else(|| first_step(session, Record::is_unanswered))
        .or_else(|| first_step(session, |row| row.status == Status::Error))
        .or_else(|| first_step(session, Record::is_call))
}

fn first_step(session: &Session, is_wanted: impl Fn(&Record) -> bool) -> Option<u64> {
    let found = session.numbered_rows().find(|row| is_wanted(row.record))?;
    Some(found.step)
}

/// One line of the timeline.
struct OutlineLine {
    step: u64,
    kind: &'static str,
    title: String,
    detail: String,
    status: &'static str,
    /// Since the session began.
    start_ms: f64,
    duration_ms: Option<f64>,
    /// 1 inside a call, else 0.
    depth: usize,
    response_step: Option<u64>,
}

impl OutlineLine {
    fn of(session: &Session, row: NumberedRow<'_>) -> Self {
        let record = row.record;
        let mut title = text::clip(text::title(record), MAX_TITLE_CHARS);
        if record.direction == Some(Direction::Outbound) {
            title.insert_str(0, "← ");
        }

        Self {
            step: row.step,
            kind: kind_of(record),
            title,
            detail: text::clip(&detail_of(record), MAX_DETAIL_CHARS),
            status: status_of(session, record),
            start_ms: (record.start_time - session.summary().first) as f64 / 1000.0,
            duration_ms: duration_ms_of(record),
            depth: usize::from(session.call_of(row.index).is_some()),
            response_step: session.numbers_of(row.index).response,
        }
    }
}

// A list without keys keeps 100,000 lines small. `Line` in `types.d.ts` has the same order.
impl Serialize for OutlineLine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = (
            self.step,
            self.kind,
            &self.title,
            &self.detail,
            self.status,
            self.start_ms,
            self.duration_ms,
            self.depth,
            self.response_step,
        );
        fields.serialize(serializer)
    }
}

fn detail_of(row: &Record) -> String {
    match row.kind {
        Kind::State => patched_places(row).unwrap_or_else(|| "whole value".into()),
        Kind::Marker | Kind::Event => text::event_text(row),
        _ if row.status == Status::Ok => text::arguments(row),
        _ => text::outcome(row),
    }
}

/// The places that a state row's patch changes, without applying it. `None` if it has no patch.
fn patched_places(row: &Record) -> Option<String> {
    let patch = json::get(row.data.as_deref()?.as_bytes(), &[stored::PATCH])?;

    let mut places = Vec::new();
    for operation in json::elements(patch).into_iter().take(MAX_PATCHED_PLACES) {
        if let Some(pointer) = json::get(operation, &["path"]).and_then(json::text) {
            places.push(pointer.trim_start_matches('/').replace('/', "."));
        }
    }
    Some(places.join(", "))
}
