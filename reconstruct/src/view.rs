//! What the viewer shows, ready to be drawn: the page itself works nothing out.

use std::collections::HashMap;

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::{Direction, Kind, Payload, Record, Status};
use mcp_trace_core::{json, names, units};
use serde::Serialize;
use serde_json::{Value, json};

use crate::document::{inside, outside_calls, summary};
use crate::session::state::{StateChange, States};
use crate::text::{self, clip};
use crate::{Diff, Session, SessionStatus};

/// A larger message is shown with its long strings and lists shortened, and can be downloaded whole.
const MAX_SHOWN_BYTES: usize = 512 << 10;

/// One line of the timeline, as a tuple to keep 100,000 of them small: step, kind, title, detail, status, start and
/// duration in milliseconds, depth, and the step of its response.
#[derive(Serialize)]
struct Line<'a>(
    u64,
    &'a str,
    String,
    String,
    &'a str,
    f64,
    Option<f64>,
    usize,
    Option<u64>,
);

fn kind_of(row: &Record) -> &'static str {
    match row.kind {
        Kind::Request if row.is_call() => "call",
        Kind::Event if names::LIFECYCLE.contains(&&*row.name) => "lifecycle",
        kind => kind.as_str(),
    }
}

fn status_of(session: &Session, row: &Record) -> &'static str {
    match row.status {
        _ if row.is_unanswered() && session.status() == SessionStatus::Killed => "fatal",
        _ if row.is_event(names::GAP) => "error",
        status => status.as_str(),
    }
}

fn state_detail(row: &Record) -> String {
    let operations = row
        .data
        .as_deref()
        .and_then(|data| json::get(data.as_bytes(), &["patch"]))
        .map(json::elements);
    let place = |operation: &&[u8]| {
        Some(
            json::text(json::get(operation, &["path"])?)?
                .trim_start_matches('/')
                .replace('/', "."),
        )
    };
    operations.map_or("whole value".into(), |operations| {
        operations
            .iter()
            .take(6)
            .filter_map(place)
            .collect::<Vec<_>>()
            .join(", ")
    })
}

/// The session's head and its timeline. The first line to show is that of the trace, else of what went wrong.
pub fn outline(session: &Session, trace: Option<TraceId>) -> String {
    let line = |(step, at, row): (u64, usize, &'_ Record)| {
        let detail = match row.kind {
            Kind::State => state_detail(row),
            Kind::Marker | Kind::Event => text::event_text(row),
            _ if row.status == Status::Ok => text::arguments(row),
            _ => text::outcome(row),
        };
        let title = format!(
            "{}{}",
            if row.direction == Some(Direction::Outbound) {
                "← "
            } else {
                ""
            },
            clip(text::title(row), 60)
        );
        let (start, duration) = (
            (row.start_time - session.summary.first) as f64 / 1000.0,
            row.duration_ms.filter(|_| row.kind == Kind::Request),
        );
        Line(
            step,
            kind_of(row),
            title,
            clip(&detail, 100),
            status_of(session, row),
            start,
            duration,
            usize::from(session.call_of(at).is_some()),
            session.numbers[at].1,
        )
    };
    let first = |wanted: &dyn Fn(&Record) -> bool| {
        session
            .ordered_rows()
            .find(|(.., row)| wanted(row))
            .map(|(step, ..)| step)
    };
    let in_trace = |row: &Record| Some(row.key.trace) == trace;
    let focus =
        first(&|row| in_trace(row) && row.status != Status::Ok).or_else(|| first(&in_trace));
    let focus = focus
        .or_else(|| first(&Record::is_unanswered))
        .or_else(|| first(&|row| row.status == Status::Error))
        .or_else(|| first(&Record::is_call));
    let lines = serde_json::to_string(&session.ordered_rows().map(line).collect::<Vec<_>>())
        .unwrap_or_default();
    let mut outline = json::Object::default();
    outline
        .json("summary", summary(session))
        .json("reasons", json!(session.incomplete_reasons()))
        .json("focus", json!(focus));
    outline.json("lines", lines).finish()
}

fn shorten(value: &mut Value, budget: &mut usize) {
    match value {
        Value::String(text) if text.len() > (*budget).clamp(200, 20_000) => {
            *text = format!(
                "{}… ({} in all)",
                units::prefix(text, (*budget).clamp(200, 20_000)),
                units::size_text(text.len() as u64)
            );
        }
        Value::Array(items) => {
            let shown = items.iter_mut().position(|item| {
                shorten(item, budget);
                *budget == 0
            });
            let more = shown.map_or(0, |last| items.drain(last + 1..).count());
            items.extend((more > 0).then(|| format!("… and {more} more").into()));
        }
        Value::Object(members) => {
            // An image is of no use in part.
            let is_image = members
                .get("mimeType")
                .and_then(Value::as_str)
                .is_some_and(|kind| kind.starts_with("image/"));
            let mut kept = 0;
            members.retain(|key, member| {
                if !(is_image
                    && (key == "data" || key == "blob")
                    && member.as_str().is_some_and(|data| data.len() < 8 << 20))
                {
                    shorten(member, budget);
                }
                kept += 1;
                kept <= 20 || *budget > 0
            });
        }
        _ => {}
    }
    *budget = budget.saturating_sub(16 + value.as_str().map_or(0, str::len).min(20_000));
}

fn message(payload: &Payload) -> Value {
    let Some(bytes) = payload
        .wire_bytes
        .or(payload.bytes().map(|bytes| bytes.len() as i64))
    else {
        return Value::Null;
    };
    let is_large = payload
        .bytes()
        .is_some_and(|bytes| bytes.len() > MAX_SHOWN_BYTES);
    let mut value: Option<Value> = payload
        .json
        .as_deref()
        .and_then(|text| serde_json::from_str(text).ok());
    value
        .iter_mut()
        .filter(|_| is_large)
        .for_each(|value| shorten(value, &mut { MAX_SHOWN_BYTES }));
    let text = payload
        .bytes()
        .filter(|_| value.is_none())
        .map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(20_000)]));
    json!({"size": units::size_text(bytes.max(0) as u64), "value": value, "text": text, "shortened": is_large})
}

impl Session {
    fn row_at(&self, step: u64) -> Option<(usize, &Record)> {
        let step = self.steps.get(
            self.steps
                .binary_search_by_key(&step, |step| step.number)
                .ok()?,
        )?;
        Some((step.row, &self.rows[step.row]))
    }

    /// A step's request or response, whole.
    #[doc(hidden)]
    pub fn payload_at(&self, step: u64, response: bool) -> Option<&[u8]> {
        self.row_at(step).and_then(|(_, row)| {
            if response {
                &row.response
            } else {
                &row.request
            }
            .bytes()
        })
    }
}

/// The state once a step is over, and what the step changed.
fn state_view(session: &Session, at: usize) -> Value {
    let (Some(first), answered) = session.numbers[at] else {
        return Value::Null;
    };
    let inner = session.children[at]
        .iter()
        .filter_map(|&child| session.numbers[child].0);
    let last = inner.chain(answered).max().unwrap_or(first);
    let mut states: States = session.states_at(first.saturating_sub(1));
    let range = session.steps.partition_point(|step| step.number < first)
        ..session.steps.partition_point(|step| step.number <= last);
    let changes: Vec<_> = session.steps[range]
        .iter()
        .filter(|step| !step.is_response)
        .flat_map(|step| states.apply(&session.rows[step.row]))
        .collect();
    let segments = |change: &StateChange| {
        change
            .path
            .0
            .iter()
            .map(|segment| segment.text().into_owned())
            .collect::<Vec<_>>()
    };
    let describe = |change: &StateChange| json!({"text": clip(&text::describe_change(change), 300), "path": segments(change), "removed": change.after.is_none()});
    let unknown = states.unknown();
    let mut values = json!(states.known());
    shorten(&mut values, &mut { 4 * MAX_SHOWN_BYTES });
    json!({"values": values, "unknown": unknown, "changes": changes.iter().take(200).map(describe).collect::<Vec<_>>()})
}

/// All there is to see of one step.
pub fn detail(session: &Session, step: u64) -> Option<Value> {
    let (at, row) = session.row_at(step)?;
    let number = session.numbers[at].0?;
    let (mut logs, spans) = inside(session, at);
    let next = session.steps[session.steps.partition_point(|step| step.number <= number)..]
        .iter()
        .find(|step| !step.is_response && session.parents[step.row].is_none());
    let from = if session.steps.first().is_some_and(|first| first.row == at) {
        i64::MIN
    } else {
        row.start_time
    };
    let (mut nearby, _) = if session.parents[at].is_none() {
        outside_calls(
            session,
            from..next.map_or(i64::MAX, |next| next.time).max(from),
        )
    } else {
        Default::default()
    };
    [&mut logs, &mut nearby]
        .into_iter()
        .for_each(|logs| drop(logs.drain(..logs.len().saturating_sub(500))));
    let replay_to = session
        .call_of(at)
        .and_then(|call| session.numbers[call].0)
        .unwrap_or(number);
    Some(json!({
        "step": number,
        "title": text::title(row),
        "kind": kind_of(row),
        "status": status_of(session, row),
        "time": units::rfc3339(row.start_time),
        "duration": row.duration_ms.filter(|_| row.kind == Kind::Request).map(text::duration),
        "error": (row.status == Status::Error).then(|| text::outcome(row)),
        "trace_id": row.key.trace,
        "replay": format!("mcp-trace replay {} --to {replay_to} -- SERVER_COMMAND", text::shell_word(session.id())),
        "flags": row.flags.names(),
        "request": message(&row.request),
        "response": message(&row.response),
        "data": message(&Payload { json: row.data.clone().filter(|_| row.kind != Kind::State), ..Payload::default() }),
        "logs": logs,
        "spans": spans,
        "nearby_logs": nearby,
        "state": state_view(session, at),
    }))
}

/// Every step's detail, for a page that has no server. Equal states are stored once.
pub fn all_details(session: &Session) -> Value {
    let (mut states, mut places, mut details) =
        (Vec::new(), HashMap::new(), serde_json::Map::new());
    for mut detail in session
        .ordered_rows()
        .filter_map(|(step, ..)| detail(session, step))
    {
        let values = detail["state"]["values"].take();
        let place = *places.entry(values.to_string()).or_insert(states.len());
        states.extend((place == states.len()).then_some(values));
        detail["state"]["values"] = place.into();
        details.insert(detail["step"].to_string(), detail);
    }
    json!({"states": states, "details": details})
}

/// Two sessions side by side: every aligned pair, with its differences.
pub fn side_by_side(diff: &Diff, sessions: [&Session; 2]) -> Value {
    let side = |session: &Session, step: Option<u64>| {
        let (_, row) = session.row_at(step?)?;
        Some(
            json!({"step": step, "title": clip(text::title(row), 60), "detail": clip(&text::arguments(row), 100), "status": status_of(session, row)}),
        )
    };
    let pair = |step: &crate::compare::AlignedStep| {
        let mut report = String::new();
        let _ = crate::compare::write_differences(
            &mut report,
            &step.differences,
            text::Style::default(),
        );
        json!({"kind": step.kind, "a": side(sessions[0], step.step_a), "b": side(sessions[1], step.step_b), "differences": report.lines().map(str::trim).collect::<Vec<_>>()})
    };
    let first = diff
        .steps
        .iter()
        .position(|step| step.kind != crate::compare::Verdict::Same);
    json!({"a": summary(sessions[0]), "b": summary(sessions[1]), "first": first, "differing": diff.differing_steps(), "pairs": diff.steps.iter().map(pair).collect::<Vec<_>>()})
}

/// Whether a session matches what someone typed into the search box.
pub fn matches(summary: &mcp_trace_exporter::store::Summary, query: &str) -> bool {
    let recordings = summary
        .recordings
        .iter()
        .flat_map(|recording| {
            [
                Some(&recording.id),
                recording.name.as_ref(),
                recording.goal.as_ref(),
            ]
        })
        .flatten();
    let texts = [&summary.id, &summary.service]
        .into_iter()
        .chain(&summary.user)
        .chain(&summary.client)
        .chain(summary.tools.keys())
        .chain(recordings);
    let haystack = texts
        .map(|text| text.to_lowercase())
        .chain([summary.status().to_string()])
        .collect::<Vec<_>>()
        .join("\n");
    query
        .to_lowercase()
        .split_whitespace()
        .all(|word| haystack.contains(word))
}
