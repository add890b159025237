//! What a row says, in a line. The results are not yet safe for a terminal.

use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Change, Kind, Part, Payload, Record, Status};
use mcp_trace_core::{json, names, units};

use crate::session::data_text;
use crate::session::state::StateChange;

/// No line shows more, so no more of a large message is decoded.
const ENOUGH: usize = 2000;

fn beginning(json: &[u8]) -> String {
    let text = String::from_utf8_lossy(&json[..json.len().min(ENOUGH)]);
    // Line breaks stand only between tokens, where a pretty-printer put them.
    if text.contains('\n') {
        text.lines().map(str::trim).collect()
    } else {
        text.into_owned()
    }
}

fn string_beginning(json: &[u8]) -> Option<String> {
    if json.len() <= ENOUGH {
        return json::text(json).map(Into::into);
    }
    // The cut may fall inside an escape.
    (0..12).find_map(|back| serde_json::from_slice(&[&json[..ENOUGH - back], b"\""].concat()).ok())
}

/// An object's members as they were sent, without `_meta`.
fn without_meta(object: &[u8]) -> String {
    let members = json::members(object)
        .into_iter()
        .filter(|(key, _)| *key != b"_meta");
    let members: Vec<_> = members
        .take(100)
        .map(|(key, value)| format!("\"{}\":{}", beginning(key), beginning(value)))
        .collect();
    if members.is_empty() {
        String::new()
    } else {
        format!("{{{}}}", members.join(","))
    }
}

/// What stands in for a message that is not there as JSON.
fn stand_in(payload: &Payload) -> String {
    let size = units::size_text(payload.wire_bytes.unwrap_or(0).max(0) as u64);
    match &payload.raw {
        Some(bytes) if bytes.trim_ascii().is_empty() => "(blank line)".into(),
        Some(bytes) => format!("({size}) {}", beginning(bytes)),
        None if payload.wire_bytes.is_some() => format!("({size}, not recorded)"),
        None => String::new(),
    }
}

/// A tool's name, else the span's.
pub(crate) fn title(row: &Record) -> &str {
    row.tool.as_deref().unwrap_or(&row.name)
}

/// A tool's arguments, or another message's parameters.
pub fn arguments(row: &Record) -> String {
    let Some(message) = row.request.json.as_deref() else {
        return stand_in(&row.request);
    };
    let part = |path: &[&str]| json::get(message.as_bytes(), path).unwrap_or_default();
    match row.method.as_deref() {
        None if message.trim().is_empty() => stand_in(&row.request),
        None => beginning(message.as_bytes()),
        Some(methods::TOOLS_CALL) => Some(beginning(part(&["params", "arguments"])))
            .filter(|text| text != "{}")
            .unwrap_or_default(),
        Some("initialize") => row.attribute_text(names::CLIENT).unwrap_or_default(),
        Some(_) => without_meta(part(&["params"])),
    }
}

fn content_item(item: &[u8]) -> String {
    let text = |key| json::get(item, &[key]).and_then(string_beginning);
    text("text").unwrap_or_else(|| {
        let about: Vec<_> = ["type", "mimeType", "uri"]
            .into_iter()
            .filter_map(text)
            .collect();
        format!(
            "[{}, {}]",
            about.join(" "),
            units::size_text(item.len() as u64)
        )
    })
}

fn result(row: &Record) -> String {
    let Some(result) = row.response.get(&["result"]).map(str::as_bytes) else {
        return stand_in(&row.response);
    };
    let members = json::members(result);
    let member = |name: &[u8]| {
        members
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| *value)
    };
    let content = member(b"content")
        .or(member(b"contents"))
        .map(json::elements)
        .filter(|items| !items.is_empty());
    let listed = row
        .method
        .as_deref()
        .filter(|method| method.ends_with("/list"))
        .and_then(|_| members.iter().find(|(_, value)| value.starts_with(b"[")));
    match (
        content,
        listed,
        row.attribute_text(names::SERVER)
            .filter(|_| row.tool.is_none()),
    ) {
        (Some(items), ..) => items
            .into_iter()
            .take(10)
            .map(content_item)
            .collect::<Vec<_>>()
            .join(" "),
        (_, Some((key, list)), _) => {
            let items = json::elements(list);
            let names: Vec<_> = items
                .iter()
                .take(100)
                .filter_map(|item| string_beginning(json::get(item, &["name"])?))
                .collect();
            format!("{} {}: {}", items.len(), beginning(key), names.join(", "))
        }
        (.., Some(server)) => server,
        _ => member(b"structuredContent")
            .map(beginning)
            .unwrap_or_else(|| {
                Some(without_meta(result))
                    .filter(|text| !text.is_empty())
                    .unwrap_or("ok".into())
            }),
    }
}

/// A request's result, its error, or why it has neither.
pub fn outcome(row: &Record) -> String {
    match row.status {
        Status::Ok if matches!(row.kind, Kind::Request | Kind::Response) => result(row),
        Status::Ok => String::new(),
        Status::Error => {
            let code = row
                .error_type
                .as_deref()
                .filter(|code| code.parse::<i64>().is_ok())
                .map_or(String::new(), |code| format!(" {code}"));
            format!(
                "error{code}: {}",
                row.error_message
                    .as_deref()
                    .unwrap_or("(text not recorded)")
            )
        }
        Status::Cancelled => "cancelled".into(),
        Status::Unfinished => "unfinished".into(),
        Status::Pending => "pending".into(),
    }
}

/// What a marker or an event says.
pub(crate) fn event_text(row: &Record) -> String {
    let Some(data) = row.data.as_deref().map(str::as_bytes) else {
        return if row.flags.has(Part::Data, Change::Omitted) {
            "(not recorded)".into()
        } else {
            String::new()
        };
    };
    let joined = |keys: &[&str]| {
        keys.iter()
            .filter_map(|key| data_text(row, key))
            .collect::<Vec<_>>()
            .join(": ")
    };
    let number = |key| beginning(json::get(data, &[key]).unwrap_or(b"0"));
    match &*row.name {
        _ if row.kind == Kind::Marker => joined(&["label", "note"]),
        names::SESSION_START => String::new(),
        names::SESSION_END => joined(&["reason"]),
        names::RECORDING_START => joined(&["name", "goal"]),
        names::RECORDING_STOP => format!("calls {}, errors {}", number("calls"), number("errors")),
        names::GAP => format!(
            "records lost: {}, as {}",
            number("lost"),
            joined(&["reason"])
        ),
        _ => {
            let only_text = || {
                json::get(data, &["text"])
                    .filter(|_| json::members(data).len() == 1)
                    .and_then(string_beginning)
            };
            string_beginning(data)
                .or_else(only_text)
                .unwrap_or_else(|| beginning(data))
        }
    }
}

pub(crate) fn describe_change(
    StateChange {
        path,
        before,
        after,
    }: &StateChange,
) -> String {
    match (before, after) {
        (Some(before), Some(after)) => format!("{path}: {before} → {after}"),
        (None, Some(after)) if path.0.len() == 1 => format!("{path} = {after}"),
        (None, Some(after)) => format!("{path}: + {after}"),
        (Some(before), None) => format!("{path}: - {before}"),
        (None, None) => path.to_string(),
    }
}

/// Each step that `is_shown` on one line of its own, safe and with each part clipped.
pub fn step_lines(
    session: &crate::Session,
    part_chars: usize,
    is_shown: impl Fn(&Record) -> bool,
) -> Vec<(u64, String)> {
    let (mut states, clip) = (crate::session::state::States::default(), |text: &str| {
        super::clip(text, part_chars)
    });
    let line = |(step, _, row): (u64, usize, &Record)| {
        let changes = states.apply(row);
        let text = match row.kind {
            _ if !is_shown(row) => return None,
            Kind::State => {
                format!(
                    "state {}",
                    clip(
                        &changes
                            .iter()
                            .take(20)
                            .map(describe_change)
                            .collect::<Vec<_>>()
                            .join("; ")
                    )
                )
            }
            Kind::Marker | Kind::Event => format!("{} {}", clip(&row.name), clip(&event_text(row))),
            _ => format!(
                "{} {} → {}",
                clip(title(row)),
                clip(&arguments(row)),
                clip(&outcome(row))
            ),
        };
        Some((step, text))
    };
    session.ordered_rows().filter_map(line).collect()
}
