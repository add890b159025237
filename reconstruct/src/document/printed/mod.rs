//! Makes rows again from the JSON that `reconstruct` prints, which lacks the columns that an export has.
//!
//! The rows give the same timeline, and so can be replayed, compared and served as a mock. What the
//! timeline never showed stays lost: the resource, HTTP's attributes, and the ids of inner spans.

mod activity;
mod summary;

use std::collections::HashMap;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Kind, Payload, Record, Text};
use mcp_trace_core::state::stored;
use mcp_trace_core::units::Micros;
use mcp_trace_core::{json, names};
use serde_json::Value;

use super::entry::TimelineEntry;
use super::raw::{RawJson, column_of};
use super::row::parse_time;
use crate::session::StepNumbers;
use crate::session::state::{StateKey, state_key};

/// The writer of the rows whose true one was not printed.
const UNKNOWN_WRITER: &str = "printed";

/// Whether a row is an inner span or a log line that has been read from such JSON.
pub(crate) fn has_made_up_id(row: &Record) -> bool {
    row.kind == Kind::Span && row.writer_id.as_deref() == Some(UNKNOWN_WRITER)
}

/// The members of a printed session.
pub(crate) struct PrintedSession {
    pub(crate) id: String,
    pub(crate) is_complete: bool,
    pub(crate) summary: RawJson,
    pub(crate) logs: RawJson,
    pub(crate) spans: RawJson,
    pub(crate) timeline: Vec<TimelineEntry>,
}

impl PrintedSession {
    pub(crate) fn into_rows(self) -> Result<Vec<Record>> {
        let mut steps = StepRows::default();
        for entry in &self.timeline {
            steps
                .add(entry)
                .context(format_args!("step {}", entry.step))?;
        }
        if self.timeline.iter().any(|entry| entry.writer.is_some()) {
            steps.keep_numbers_apart_from_counts();
        }
        number_states(&mut steps.rows, &self.timeline, self.is_complete);

        let mut rows = steps.rows;
        rows.append(&mut steps.inner_rows);
        rows.extend(activity::rows_outside_calls(
            &self.id,
            &self.logs,
            &self.spans,
        )?);
        for row in &mut rows {
            row.session_id = Some(self.id.as_str().into());
        }
        summary::apply(&self.summary, &mut rows);
        Ok(rows)
    }
}

/// The rows of the steps so far.
#[derive(Default)]
struct StepRows {
    /// In the order of the steps with which they begin.
    rows: Vec<Record>,
    index_by_step: HashMap<u64, usize>,
    /// Those of the spans inside them.
    inner_rows: Vec<Record>,
}

impl StepRows {
    fn add(&mut self, entry: &TimelineEntry) -> Result<()> {
        let (Some(trace), Some(span)) = (entry.trace_id, entry.span_id) else {
            bail!("it has no trace_id or no span_id");
        };
        let key = Key { trace, span };
        let Some(time) = parse_time(&entry.time) else {
            bail!("its time is not RFC 3339");
        };

        let mut parent_span_id = None;
        if let Some(call) = self.call_of(entry) {
            if call.key == key {
                return add_response(call, entry, time);
            }
            parent_span_id = Some(call.key.span);
        }

        let mut row = begin_row(entry, key, time)?;
        row.parent_span_id = parent_span_id;
        let inner = activity::add_inside(&mut row, &entry.logs, &entry.spans)?;
        self.inner_rows.extend(inner);
        self.index_by_step.insert(entry.step, self.rows.len());
        self.rows.push(row);
        Ok(())
    }

    /// The row of the call that a step answers, or happened in.
    fn call_of(&mut self, entry: &TimelineEntry) -> Option<&mut Record> {
        let index = self.index_by_step.get(&entry.call?)?;
        self.rows.get_mut(*index)
    }

    /// Where several writers each counted for themselves, a step's number is nobody's count.
    fn keep_numbers_apart_from_counts(&mut self) {
        for row in &mut self.rows {
            let numbers = StepNumbers {
                start: row.seq.take().map(i64::unsigned_abs),
                response: row.end_seq.take().map(i64::unsigned_abs),
            };
            numbers.remember_in(row);
        }
    }
}

fn begin_row(entry: &TimelineEntry, key: Key, time: Micros) -> Result<Record> {
    let error = entry.error.as_ref().unwrap_or(&Value::Null);
    let mut row = Record {
        key,
        writer_id: Some(entry.writer.as_deref().unwrap_or(UNKNOWN_WRITER).into()),
        seq: i64::try_from(entry.step).ok(),
        start_time: time,
        duration_ms: entry.duration_ms,
        kind: entry.kind,
        name: entry.name.as_str().into(),
        direction: entry.direction,
        method: entry.method.as_deref().map(Text::from),
        tool: entry.tool.as_deref().map(Text::from),
        status: entry.status,
        error_type: error["type"].as_str().map(Text::from),
        error_message: error["message"].as_str().map(Text::from),
        data: column_of(&entry.data),
        ..Record::default()
    };
    if entry.kind != Kind::Request {
        row.end_time = Some(time);
    }
    if entry.pairing_guessed {
        row.set_attribute(names::PAIRING_GUESSED, true);
    }

    let message = take_content(entry, &mut row)?;
    row.request_id = message.get(&["id"]).map(Text::from);
    match entry.kind {
        Kind::Response => row.response = message,
        _ => row.request = message,
    }
    Ok(row)
}

fn add_response(request: &mut Record, entry: &TimelineEntry, time: Micros) -> Result<()> {
    request.end_seq = i64::try_from(entry.step).ok();
    request.end_time = Some(time);
    request.duration_ms = entry.duration_ms;
    request.response = take_content(entry, request)?;
    Ok(())
}

/// Returns the step's message, and gives the row its flags.
fn take_content(entry: &TimelineEntry, row: &mut Record) -> Result<Payload> {
    let mut payload = Payload::default();
    if entry.restore(&mut payload).is_none() {
        bail!("raw_base64 is not base64");
    }
    payload.wire_bytes = payload.bytes().map(|bytes| bytes.len() as i64);
    for flag in &entry.flags {
        row.flags.set_named(flag);
    }
    Ok(payload)
}

/// Gives each state row the version that lets its patch apply. Behind a loss a patch may be for another
/// value than the last one here, so it gets none, and its state is unknown until the next whole value.
fn number_states(rows: &mut [Record], timeline: &[TimelineEntry], is_complete: bool) {
    let first_doubtful_time = if is_complete {
        None
    } else {
        time_of_first_loss(timeline)
    };

    let mut versions = HashMap::<StateKey, i64>::new();
    for row in rows {
        if first_doubtful_time.is_some_and(|time| row.start_time >= time) {
            break;
        }
        if row.kind == Kind::State {
            let version = versions.entry(state_key(row)).or_default();
            *version += 1;
            row.set_attribute(names::STATE_VERSION, *version);
        } else {
            versions.extend(versions_in_checkpoint(row));
        }
    }
}

fn time_of_first_loss(timeline: &[TimelineEntry]) -> Option<Micros> {
    for (expected_step, entry) in (1..).zip(timeline) {
        if entry.step != expected_step || entry.name == names::GAP {
            return parse_time(&entry.time);
        }
    }
    None
}

fn versions_in_checkpoint(row: &Record) -> Vec<(StateKey, i64)> {
    let data = row.data.as_deref().unwrap_or_default();
    let json = json::get(data.as_bytes(), &[stored::CHECKPOINT_VERSIONS]).unwrap_or_default();
    let by_name: HashMap<String, i64> = serde_json::from_slice(json).unwrap_or_default();

    let key_of = |name| StateKey {
        name,
        writer: row.writer_id.clone(),
    };
    by_name
        .into_iter()
        .map(|(name, version)| (key_of(name), version))
        .collect()
}
