//! All there is to see of one step: its messages, its logs and the state that it left.

use std::collections::HashMap;

use mcp_trace_core::record::{Kind, Payload, Record, Status};
use mcp_trace_core::state::StateChange;
use mcp_trace_core::units::{self, Micros};
use mcp_trace_reconstruct::session::state::States;
use mcp_trace_reconstruct::session::{Activity, Step};
use mcp_trace_reconstruct::{Session, text};
use serde_json::{Map, Value, json};

use super::labels::{duration_ms_of, kind_of, status_of};
use super::shorten::{MAX_STRING_BYTES, shorten};

/// A larger message is shown shortened, and can be downloaded whole.
const MAX_MESSAGE_BYTES: usize = 512 << 10;
const MAX_STATE_BYTES: usize = 2 << 20;
const MAX_LOG_LINES: usize = 500;
const MAX_CHANGES: usize = 200;
const MAX_CHANGE_CHARS: usize = 300;

/// The detail of every step, for a page that has no server. Most steps leave the states as they
/// were, so equal values are stored once, and a step holds the index of its own.
pub(super) fn all_steps(session: &Session) -> Value {
    let mut distinct_values = Vec::new();
    let mut index_by_text = HashMap::new();
    let mut details = Map::new();

    for row in session.numbered_rows() {
        let mut detail = row_detail(session, row.index);
        let values = detail["state"]["values"].take();

        let next_index = distinct_values.len();
        let index = *index_by_text
            .entry(values.to_string())
            .or_insert(next_index);
        if index == next_index {
            distinct_values.push(values);
        }

        detail["state"]["values"] = index.into();
        details.insert(row.step.to_string(), detail);
    }
    json!({"states": distinct_values, "details": details})
}

/// The detail of a row that is a step. A request and its response have the same.
pub(super) fn row_detail(session: &Session, index: usize) -> Value {
    let row = session.row(index);
    let step = session.numbers_of(index).start.unwrap_or_default();
    let inside = Activity::inside(session, index);
    let nearby = activity_until_next_step(session, index, step);
    let error = match row.status {
        Status::Error => Some(text::outcome(row)),
        _ => None,
    };

    json!({
        "step": step,
        "title": text::title(row),
        "kind": kind_of(row),
        "status": status_of(session, row),
        "time": units::rfc3339(row.start_time),
        "duration": duration_ms_of(row).map(text::duration),
        "error": error,
        "trace_id": row.key.trace,
        "replay": replay_command(session, index, step),
        "flags": row.flags.names(),
        "request": message_view(&row.request),
        "response": message_view(&row.response),
        "data": data_view(row),
        "logs": last_lines(&inside.logs),
        "spans": inside.spans,
        "nearby_logs": last_lines(&nearby.logs),
        "state": state_view(session, index, step),
    })
}

fn last_lines<T>(lines: &[T]) -> &[T] {
    &lines[lines.len().saturating_sub(MAX_LOG_LINES)..]
}

/// What happened outside any call, from a top-level step to the next. The first step also gets all
/// that happened before it.
fn activity_until_next_step(session: &Session, index: usize, number: u64) -> Activity {
    if session.parent_of(index).is_some() {
        return Activity::default();
    }

    let steps = session.steps();
    let is_first = steps.first().is_some_and(|first| first.row == index);
    let start = if is_first {
        Micros::MIN
    } else {
        session.row(index).start_time
    };

    let later_steps = &steps[steps.partition_point(|step| step.number <= number)..];
    let is_top_level = |step: &&Step| !step.is_response && session.parent_of(step.row).is_none();
    let end = match later_steps.iter().find(is_top_level) {
        Some(next) => next.time.max(start),
        None => Micros::MAX,
    };
    Activity::outside_calls(session, start..end)
}

/// The command that replays the session up to a row's call.
fn replay_command(session: &Session, index: usize, step: u64) -> String {
    let call = session.call_of(index);
    let call_step = call.and_then(|call| session.numbers_of(call).start);
    format!(
        "mcp-trace replay {} --to {} -- SERVER_COMMAND",
        text::shell_word(session.id()),
        call_step.unwrap_or(step)
    )
}

/// A message as a value if it is JSON, else as text. `null` if there was no such message.
fn message_view(payload: &Payload) -> Value {
    let stored = payload.bytes();
    let size = match (payload.wire_bytes, stored) {
        (Some(wire_bytes), _) => wire_bytes.max(0) as u64,
        (None, Some(stored)) => stored.len() as u64,
        (None, None) => return Value::Null,
    };
    let is_large = stored.is_some_and(|bytes| bytes.len() > MAX_MESSAGE_BYTES);

    let mut view = json!({
        "size": units::size_text(size),
        "value": null,
        "text": null,
        "shortened": is_large,
    });
    if let Some(json) = &payload.json
        && let Ok(mut value) = serde_json::from_str(json)
    {
        if is_large {
            shorten(&mut value, MAX_MESSAGE_BYTES);
        }
        view["value"] = value;
    } else if let Some(bytes) = stored {
        let beginning = &bytes[..bytes.len().min(MAX_STRING_BYTES)];
        view["text"] = String::from_utf8_lossy(beginning).into();
    }
    view
}

/// A marker's or an event's data, shown like a message. That of a state row is in the state view.
fn data_view(row: &Record) -> Value {
    if row.kind == Kind::State {
        return Value::Null;
    }
    message_view(&Payload {
        json: row.data.clone(),
        ..Payload::default()
    })
}

/// The states once a row is over, and what changed while it lasted.
fn state_view(session: &Session, index: usize, first_step: u64) -> Value {
    let last_step = last_step_of(session, index).unwrap_or(first_step);
    let steps = session.steps();
    let start = steps.partition_point(|step| step.number < first_step);
    let end = steps.partition_point(|step| step.number <= last_step);

    let row = session.row(index);
    let mut states = States::at(session, first_step.saturating_sub(1));
    let mut changes = Vec::new();
    for step in &steps[start..end] {
        let other = session.row(step.row);
        // What another replica changed meanwhile has nothing to do with this row.
        let is_related = session.replicas().is_empty() || other.writer_id == row.writer_id;
        if !step.is_response && is_related {
            changes.extend(states.apply(other));
        }
    }

    let changes: Vec<_> = changes.iter().take(MAX_CHANGES).map(change_view).collect();
    let unknown = states.unknown();
    let mut values = json!(states.into_known());
    shorten(&mut values, MAX_STATE_BYTES);
    json!({"values": values, "unknown": unknown, "changes": changes})
}

/// The last of a row's response and the steps directly inside it.
fn last_step_of(session: &Session, index: usize) -> Option<u64> {
    let children = session.children_of(index).iter();
    let inner_steps = children.filter_map(|&child| session.numbers_of(child).start);
    inner_steps.chain(session.numbers_of(index).response).max()
}

fn change_view(change: &StateChange) -> Value {
    let segments = change.path.segments().iter();
    let path: Vec<_> = segments.map(|segment| segment.text()).collect();
    json!({
        "text": text::clip(&text::describe_change(change), MAX_CHANGE_CHARS),
        "path": path,
        "removed": change.after.is_none(),
    })
}
