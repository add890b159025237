//! The timeline of a session or a conversation: what stands above it, and one short row for each step.

mod focus;
mod heading;
mod overlaps;

use std::ops::Range;

use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::{Kind, Record};
use mcp_trace_exporter::store::SessionStatus;
use mcp_trace_reconstruct::session::{Interleaving, Row, RowId, is_failure, is_log_row};
use mcp_trace_reconstruct::{Session, text};
use serde::{Serialize, Serializer};

pub(super) use focus::Focus;

use super::labels::{MAX_DETAIL_CHARS, duration_ms_of, kind_of, state_text, status_of, title_of};
use heading::{Heading, Notice};
use overlaps::Overlap;

/// The events in which a client or an agent records what was said to a model, and by it.
const MODEL_EVENTS: [&str; 3] = ["user_message", "assistant_message", "reasoning"];
/// OpenTelemetry's conventions give this to the span of a model's or an agent's work.
const MODEL_OPERATION: &str = "gen_ai.operation.name";
const MODEL_LANE: &str = "model";
/// How many rows are worded before they are written.
const ROWS_AT_ONCE: usize = 8192;

#[derive(Serialize)]
pub(super) struct Timeline<'a> {
    is_conversation: bool,
    /// With this the page asks whether anything has changed.
    pub(super) stamp: String,
    /// The trace that joins its sessions, if it was opened by one. The page asks for it again by that.
    pub(super) trace: Option<TraceId>,
    heading: Heading,
    notices: Vec<Notice>,
    sessions: Vec<SessionFacts<'a>>,
    /// Empty unless it is a conversation.
    lanes: Vec<String>,
    /// The position of the row to show first.
    focus: Option<usize>,
    rows: TimelineRows<'a>,
}

/// Rows are worded only as they are written, so that a long session takes little memory.
struct TimelineRows<'a> {
    shown: Vec<ShownRow<'a>>,
    /// For each of those.
    overlaps: Vec<Overlap>,
    /// The same.
    lanes: Vec<usize>,
}

#[derive(Serialize)]
struct SessionFacts<'a> {
    id: &'a str,
    label: String,
    has_state: bool,
    is_active: bool,
}

/// A row that the timeline has.
pub(super) struct ShownRow<'a> {
    pub(super) id: RowId,
    pub(super) session: &'a Session,
    /// The number of shown rows that it is inside.
    depth: usize,
    is_inside_call: bool,
}

/// What tells a row from the others in its session.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Place {
    Step(u64),
    /// One of the application's own spans is no step.
    Span(SpanId),
}

/// What the page draws of a row. What is empty is left out, which keeps 100,000 of them small.
#[derive(Serialize)]
struct TimelineRow {
    #[serde(skip_serializing_if = "is_default")]
    session: usize,
    place: Place,
    #[serde(skip_serializing_if = "is_default")]
    response: Option<u64>,
    kind: &'static str,
    status: &'static str,
    /// Whether it counts as an error, or may hide one.
    #[serde(skip_serializing_if = "is_default")]
    failed: bool,
    title: String,
    /// Only where that is not the title.
    #[serde(skip_serializing_if = "is_default")]
    tool: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    text: String,
    #[serde(skip_serializing_if = "is_default")]
    outcome: String,
    #[serde(skip_serializing_if = "is_default")]
    duration: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    ms: Option<f32>,
    #[serde(skip_serializing_if = "is_default")]
    depth: usize,
    #[serde(skip_serializing_if = "is_default")]
    lane: usize,
    #[serde(skip_serializing_if = "is_default")]
    overlap: Overlap,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The steps, and the application's spans that are outside any call. Each stands beneath the row that
/// it happened in, as in `reconstruct`.
pub(super) fn shown_rows<'a>(merged: &Interleaving<'a>) -> Vec<ShownRow<'a>> {
    let is_shown = |id: RowId| {
        let session = merged.session_of(id);
        let is_step = session.numbers_of(id.row).start.is_some();
        is_step || is_own_span_outside_calls(session, id.row)
    };

    let mut rows = Vec::new();
    merged.walk(|id, outer| {
        if is_shown(id) {
            rows.push(ShownRow {
                id,
                session: merged.session_of(id),
                depth: outer.iter().filter(|&&outer| is_shown(outer)).count(),
                is_inside_call: outer.iter().any(|&outer| merged.row(outer).is_call()),
            });
        }
    });
    rows
}

fn is_own_span_outside_calls(session: &Session, index: usize) -> bool {
    let is_span = session.facts_of(index).kind == Kind::Span;
    is_span && session.call_of(index).is_none() && !is_log_row(&session.row(index))
}

impl ShownRow<'_> {
    pub(super) fn record(&self) -> Row {
        self.session.row(self.id.row)
    }

    pub(super) fn place(&self) -> Place {
        match self.session.numbers_of(self.id.row).start {
            Some(step) => Place::Step(step),
            None => Place::Span(self.record().key.span),
        }
    }

    fn is_turn_of_model(&self) -> bool {
        match self.session.facts_of(self.id.row).kind {
            Kind::Event => MODEL_EVENTS.contains(&&*self.record().name),
            Kind::Span => self.record().attribute(MODEL_OPERATION).is_some(),
            _ => false,
        }
    }
}

impl<'a> Timeline<'a> {
    pub(super) fn of(merged: &Interleaving<'a>, is_conversation: bool, focus: &Focus) -> Self {
        let shown = shown_rows(merged);
        let labels = merged.labels();

        let mut lanes_of_rows = vec![0; shown.len()];
        let mut lanes = Vec::new();
        if is_conversation {
            lanes = put_in_lanes(&shown, &mut lanes_of_rows, &labels);
        }

        let mut sessions = Vec::new();
        for (session, label) in merged.sessions().iter().zip(labels) {
            sessions.push(SessionFacts {
                id: session.id(),
                label,
                has_state: session.rows().has_kind(Kind::State),
                is_active: session.status() == SessionStatus::Active,
            });
        }

        Self {
            is_conversation,
            stamp: String::new(),
            trace: None,
            heading: Heading::of(merged, is_conversation),
            notices: heading::notices(merged, is_conversation, &shown),
            sessions,
            lanes,
            focus: focus.position_in(&shown, merged.sessions()),
            rows: TimelineRows {
                overlaps: overlaps::find(&shown),
                lanes: lanes_of_rows,
                shown,
            },
        }
    }

    /// Warns of the parts of the store that could not be read.
    pub(super) fn warn_of_unread(&mut self, problems: &[String]) {
        for problem in problems {
            self.warn(format!(
                "A session of this conversation may be missing: {problem}"
            ));
        }
    }

    /// Adds a warning above all others.
    pub(super) fn warn(&mut self, text: String) {
        self.notices.insert(0, Notice::warning(text));
    }
}

impl TimelineRows<'_> {
    /// Reading each message takes most of the time in a large session, so another thread does half.
    fn worded(&self, positions: Range<usize>) -> Vec<TimelineRow> {
        let row_at = |position: usize| TimelineRow {
            lane: self.lanes[position],
            overlap: self.overlaps[position],
            ..TimelineRow::of(&self.shown[position])
        };
        let middle = usize::midpoint(positions.start, positions.end);

        let mut rows = Vec::with_capacity(positions.len());
        let mut later_rows = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| later_rows.extend((middle..positions.end).map(row_at)));
            rows.extend((positions.start..middle).map(row_at));
        });
        rows.append(&mut later_rows);
        rows
    }
}

impl Serialize for TimelineRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let count = self.shown.len();
        let starts = (0..count).step_by(ROWS_AT_ONCE);
        let rows = starts.flat_map(|start| self.worded(start..count.min(start + ROWS_AT_ONCE)));
        serializer.collect_seq(rows)
    }
}

/// Gives each row its lane, and returns the lanes' names: the model's, then each server's that has a
/// row.
fn put_in_lanes(
    shown: &[ShownRow<'_>],
    lanes_of_rows: &mut [usize],
    labels: &[String],
) -> Vec<String> {
    let mut lanes = Vec::new();
    if shown.iter().any(ShownRow::is_turn_of_model) {
        lanes.push(MODEL_LANE.to_owned());
    }

    let mut lane_by_session = vec![None; labels.len()];
    for (shown, lane) in shown.iter().zip(lanes_of_rows) {
        if shown.is_turn_of_model() {
            continue;
        }
        let session = shown.id.session;
        *lane = *lane_by_session[session].get_or_insert(lanes.len());
        if *lane == lanes.len() {
            lanes.push(text::clean(&labels[session]).into_owned());
        }
    }
    lanes
}

impl TimelineRow {
    fn of(shown: &ShownRow<'_>) -> Self {
        let ShownRow { id, session, .. } = *shown;
        let record = &*shown.record();
        let title = title_of(session, record);
        let duration_ms = duration_ms_of(record);
        let outcome = if session.died_during(record) {
            text::death_text(session, id.row)
        } else {
            text::outcome_gist(record)
        };

        Self {
            session: id.session,
            place: shown.place(),
            response: session.numbers_of(id.row).response,
            kind: kind_of(record),
            status: status_of(session, record),
            failed: is_failure(record),
            tool: record
                .tool
                .as_deref()
                .filter(|tool| *tool != title)
                .map(String::from),
            title,
            text: text_of(record),
            outcome,
            duration: duration_ms.map(text::duration),
            ms: duration_ms.map(|ms| ms as f32),
            depth: shown.depth,
            lane: 0,
            overlap: Overlap::default(),
        }
    }
}

/// What stands beside a row's title.
fn text_of(row: &Record) -> String {
    match row.kind {
        Kind::State => text::clip(&state_text(row), MAX_DETAIL_CHARS),
        Kind::Marker | Kind::Event => text::on_one_line(&text::event_text(row), MAX_DETAIL_CHARS),
        Kind::Span => text::clip(text::span_fields(row).trim(), MAX_DETAIL_CHARS),
        _ => text::arguments_gist(row),
    }
}
