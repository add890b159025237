//! The figures and the timeline of a session or a conversation, with one short line for each row.

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::json;
use mcp_trace_core::record::{Direction, Kind, Record, Status};
use mcp_trace_core::state::stored;
use mcp_trace_core::units::Micros;
use mcp_trace_reconstruct::session::{Interleaving, NumberedRow, RowId};
use mcp_trace_reconstruct::{Session, document, text};
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::labels::{MAX_DETAIL_CHARS, MAX_TITLE_CHARS, duration_ms_of, kind_of, status_of};

/// The most places that the line of a state row names.
const MAX_PATCHED_PLACES: usize = 6;

/// The outline as JSON text. `trace` is the one by which the session was found.
pub(super) fn outline(session: &Session, trace: Option<TraceId>) -> String {
    let line = |row: NumberedRow<'_>| OutlineLine {
        depth: usize::from(session.call_of(row.index).is_some()),
        ..OutlineLine::of(session, row, session.summary().first)
    };
    let lines: Vec<_> = session.numbered_rows().map(line).collect();

    json::Object::default()
        .json("summary", document::session_summary_json(session))
        .json("reasons", json!(session.incomplete_reasons()))
        .json("focus", json!(step_to_focus(session, trace)))
        .json("lines", serde_json::to_string(&lines).unwrap_or_default())
        .finish()
}

/// The same for several sessions in one order.
pub(super) fn conversation_outline(merged: &Interleaving<'_>, trace: Option<TraceId>) -> String {
    let summary = merged.summary();
    let step_of = |id: RowId| merged.session_of(id).numbers_of(id.row).start;
    let mut lines = Vec::new();
    let mut rows = Vec::new();
    merged.walk(|id, outer| {
        let Some(step) = step_of(id) else {
            return;
        };
        let row = NumberedRow {
            step,
            index: id.row,
            record: merged.row(id),
        };
        lines.push(OutlineLine {
            depth: outer.iter().filter_map(|&outer| step_of(outer)).count(),
            session: Some(id.session),
            ..OutlineLine::of(merged.session_of(id), row, summary.first())
        });
        rows.push(row);
    });

    let sessions: Vec<_> = merged
        .sessions()
        .iter()
        .map(document::session_summary_json)
        .collect();
    let mut all = merged.sessions().iter();
    let suspect = all.find_map(|session| Some(session.row(session.suspects().first()?)));

    json::Object::default()
        .json("conversation", document::conversation_json(&summary))
        .json("sessions", json!(sessions))
        .json("labels", json!(merged.labels()))
        .json("reasons", json!(text::labelled_reasons(merged)))
        .json("guess", json!(text::guess_text(merged)))
        .json("focus_line", json!(row_to_focus(&rows, trace, suspect)))
        .json("lines", serde_json::to_string(&lines).unwrap_or_default())
        .finish()
}

fn step_to_focus(session: &Session, trace: Option<TraceId>) -> Option<u64> {
    let rows: Vec<_> = session.numbered_rows().collect();
    let suspect = session.suspects().first().map(|row| session.row(row));
    Some(rows[row_to_focus(&rows, trace, suspect)?].step)
}

/// The row to show first: that of the trace, else what went wrong, else the first call.
fn row_to_focus(
    rows: &[NumberedRow<'_>],
    trace: Option<TraceId>,
    suspect: Option<&Record>,
) -> Option<usize> {
    let first =
        |is_wanted: &dyn Fn(&Record) -> bool| rows.iter().position(|row| is_wanted(row.record));
    let is_in_trace = |row: &Record| Some(row.key.trace) == trace;
    first(&|row| is_in_trace(row) && row.status != Status::Ok)
        .or_else(|| first(&is_in_trace))
        .or_else(|| first(&|row| suspect.is_some_and(|suspect| suspect.key == row.key)))
        .or_else(|| first(&Record::is_unanswered))
        .or_else(|| first(&|row| row.is_call() && row.has_failed()))
        .or_else(|| first(&|row| row.has_failed() || row.is_crash()))
        .or_else(|| first(&Record::is_call))
}

/// One line of the timeline.
struct OutlineLine {
    step: u64,
    kind: &'static str,
    title: String,
    detail: String,
    status: &'static str,
    /// Since the timeline began.
    start_ms: f64,
    duration_ms: Option<f64>,
    /// How far it is indented.
    depth: usize,
    response_step: Option<u64>,
    /// The index of its session in a conversation.
    session: Option<usize>,
}

impl OutlineLine {
    fn of(session: &Session, row: NumberedRow<'_>, beginning: Micros) -> Self {
        let record = row.record;
        let mut title = text::clip(text::title(record), MAX_TITLE_CHARS);
        if record.direction == Some(Direction::Outbound) {
            title.insert_str(0, "← ");
        }
        if let Some(replica) = session.replica_of(record) {
            title.insert_str(0, &format!("[{}] ", text::clean(replica.label())));
        }

        Self {
            step: row.step,
            kind: kind_of(record),
            title,
            detail: text::clip(&detail_of(record), MAX_DETAIL_CHARS),
            status: status_of(session, record),
            start_ms: (record.start_time - beginning) as f64 / 1000.0,
            duration_ms: duration_ms_of(record),
            depth: 0,
            response_step: session.numbers_of(row.index).response,
            session: None,
        }
    }
}

// A list without keys keeps 100,000 lines small. `Line` in `types.d.ts` has the same order.
impl Serialize for OutlineLine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        list.serialize_element(&self.step)?;
        list.serialize_element(self.kind)?;
        list.serialize_element(&self.title)?;
        list.serialize_element(&self.detail)?;
        list.serialize_element(self.status)?;
        list.serialize_element(&self.start_ms)?;
        list.serialize_element(&self.duration_ms)?;
        list.serialize_element(&self.depth)?;
        list.serialize_element(&self.response_step)?;
        if let Some(session) = self.session {
            list.serialize_element(&session)?;
        }
        list.end()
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
