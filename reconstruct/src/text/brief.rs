//! What a row says, in a few words. Unless a function says so, its result is not yet safe to show.

use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Change, Kind, Part, Payload, Record, Status, parse_or_default};
use mcp_trace_core::state::StateChange;
use mcp_trace_core::{json, names, units};
use serde_json::{Map, Value, json};

use super::clip;
use crate::session::data_text;
use crate::session::turn::Turn;
use crate::{exact, placeholder};

/// No line shows more, so no more of a large message is decoded.
pub(super) const MAX_DECODED_BYTES: usize = 2000;
/// The longest escape in a JSON string: a pair of surrogates.
const MAX_ESCAPE_BYTES: usize = r"\ud83d\ude00".len();
/// The most members of an object, or names in a list, that are written out.
const MAX_MEMBERS: usize = 100;
const MAX_CONTENT_ITEMS: usize = 10;
const MAX_TURN_TITLE_CHARS: usize = 100;

/// A tool's name, else the span's.
pub fn title(row: &Record) -> &str {
    row.tool.as_deref().unwrap_or(&row.name)
}

/// A request's name with its arguments, for a report. It is safe to show.
pub(crate) fn turn_title(turn: &Turn) -> String {
    let params = turn.params.get();
    let subject = match &params {
        Some(params) if turn.tool.is_some() => params.get("arguments"),
        Some(params) => params.get("uri").or(params.get("name")),
        None => None,
    };
    let title = match subject {
        Some(subject) if *subject != json!({}) => {
            let subject = placeholder::as_written(&exact::to_text(subject));
            format!("{} {subject}", turn.name())
        }
        _ => turn.name().to_owned(),
    };
    clip(&title, MAX_TURN_TITLE_CHARS)
}

/// A tool's arguments, or another message's parameters.
pub fn arguments(row: &Record) -> String {
    let Some(message) = row.request.json.as_deref() else {
        return stand_in(&row.request);
    };
    let member = |path: &[&str]| json::get(message.as_bytes(), path).unwrap_or_default();

    match row.method.as_deref() {
        None if message.trim().is_empty() => stand_in(&row.request),
        None => beginning(message.as_bytes()),
        Some(methods::TOOLS_CALL) => {
            let arguments = beginning(member(&["params", "arguments"]));
            if arguments == "{}" {
                return String::new();
            }
            arguments
        }
        Some(methods::INITIALIZE) => row.attribute_text(names::CLIENT).unwrap_or_default(),
        Some(_) => without_meta(member(&["params"])),
    }
}

/// A request's result, its error, or why it has neither.
pub fn outcome(row: &Record) -> String {
    match row.status {
        Status::Ok if matches!(row.kind, Kind::Request | Kind::Response) => result_text(row),
        Status::Ok => String::new(),
        Status::Error => error_text(row),
        Status::Cancelled | Status::Unfinished | Status::Pending => row.status.as_str().into(),
    }
}

fn error_text(row: &Record) -> String {
    let message = row.error_message.as_deref();
    let message = message.unwrap_or("(text not recorded)");
    match row.error_type.as_deref() {
        Some(code) if code.parse::<i64>().is_ok() => format!("error {code}: {message}"),
        _ => format!("error: {message}"),
    }
}

/// The part of a result that a reader most likely wants.
fn result_text(row: &Record) -> String {
    let Some(result) = row.response.get(&["result"]).map(str::as_bytes) else {
        return stand_in(&row.response);
    };
    let members = json::members(result);
    let member = |name: &[u8]| {
        let (_, value) = members.iter().find(|(key, _)| *key == name)?;
        Some(*value)
    };

    if let Some(content) = member(b"content").or(member(b"contents")) {
        let items = json::elements(content);
        if !items.is_empty() {
            return content_text(&items);
        }
    }

    let method = row.method.as_deref().unwrap_or_default();
    if method.ends_with("/list")
        && let Some((key, list)) = members.iter().find(|(_, value)| value.starts_with(b"["))
    {
        return listing_text(key, list);
    }

    if row.tool.is_none()
        && let Some(server) = row.attribute_text(names::SERVER)
    {
        return server;
    }
    if let Some(structured) = member(b"structuredContent") {
        return beginning(structured);
    }

    let whole = without_meta(result);
    if whole.is_empty() { "ok".into() } else { whole }
}

fn content_text(items: &[&[u8]]) -> String {
    let shown = items.iter().take(MAX_CONTENT_ITEMS);
    let texts: Vec<_> = shown.map(|item| content_item_text(item)).collect();
    let text = texts.join(" ");
    match items.len() - texts.len() {
        0 => text,
        left_out => format!("{text} [and {left_out} more]"),
    }
}

/// An item's text, or else what it is: `[image image/png, 3.0 KiB]`.
fn content_item_text(item: &[u8]) -> String {
    let string = |key: &str| json::get(item, &[key]).and_then(string_beginning);
    if let Some(text) = string("text") {
        return text;
    }

    let facts = ["type", "mimeType", "uri"].into_iter().filter_map(string);
    let facts: Vec<_> = facts.collect();
    let size = units::size_text(item.len() as u64);
    format!("[{}, {size}]", facts.join(" "))
}

/// `2 tools: look, take`.
fn listing_text(key: &[u8], list: &[u8]) -> String {
    let items = json::elements(list);
    let names: Vec<_> = items
        .iter()
        .take(MAX_MEMBERS)
        .filter_map(|item| string_beginning(json::get(item, &["name"])?))
        .collect();
    let mut noun = beginning(key);
    if items.len() == 1 && noun.ends_with('s') {
        noun.pop();
    }
    format!("{} {noun}: {}", items.len(), names.join(", "))
}

/// What a marker or an event says.
pub fn event_text(row: &Record) -> String {
    let Some(data) = row.data.as_deref().map(str::as_bytes) else {
        if row.flags.has(Part::Data, Change::Omitted) {
            return "(not recorded)".into();
        }
        return String::new();
    };
    let strings = |keys: &[&str]| {
        let found: Vec<_> = keys.iter().filter_map(|key| data_text(row, key)).collect();
        found.join(": ")
    };
    let number = |key: &str| beginning(json::get(data, &[key]).unwrap_or(b"0"));

    if row.kind == Kind::Marker {
        return strings(&["label", "note"]);
    }
    match &*row.name {
        names::SESSION_START => String::new(),
        names::SESSION_END => strings(&["reason"]),
        names::RECORDING_START => strings(&["name", "goal"]),
        names::RECORDING_STOP => format!("calls {}, errors {}", number("calls"), number("errors")),
        names::GAP => {
            let reason = strings(&["reason"]);
            let lost = json::get(data, &["lost"]).filter(|lost| *lost != b"null");
            let lost = lost.map_or("unknown".into(), String::from_utf8_lossy);
            format!("records lost: {lost}, as {reason}")
        }
        _ => application_event_text(data),
    }
}

/// An event's data, without quotes or braces if it is only a text.
fn application_event_text(data: &[u8]) -> String {
    if let Some(text) = string_beginning(data) {
        return text;
    }
    if json::members(data).len() == 1
        && let Some(text) = json::get(data, &["text"]).and_then(string_beginning)
    {
        return text;
    }
    beginning(data)
}

/// `cart.total: 3 → 5`.
pub fn describe_change(change: &StateChange) -> String {
    let path = &change.path;
    let is_whole_state = path.segments().len() == 1;
    match (&change.before, &change.after) {
        (Some(before), Some(after)) => format!("{path}: {before} → {after}"),
        (None, Some(after)) if is_whole_state => format!("{path} = {after}"),
        (None, Some(after)) => format!("{path}: + {after}"),
        (Some(before), None) => format!("{path}: - {before}"),
        (None, None) => path.to_string(),
    }
}

/// ` key=value` for each field. Of mcp-trace's own, only the marks of changed content are shown.
pub(super) fn fields_text(fields: &Map<String, Value>) -> String {
    let mut text = String::new();
    for (key, value) in fields {
        if let Some(own) = key.strip_prefix("mcp_trace.") {
            if matches!(own, "masked" | "cut" | "omitted") {
                text += &format!(" [{own}]");
            }
        } else if let Value::String(string) = value {
            text += &format!(" {key}={string}");
        } else {
            text += &format!(" {key}={value}");
        }
    }
    text
}

/// The same for the fields of one of the application's own spans.
pub fn span_fields(row: &Record) -> String {
    fields_text(&parse_or_default(&row.attributes))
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

/// An object's members as they were sent, without `_meta`. Empty if there are no others.
fn without_meta(object: &[u8]) -> String {
    let members: Vec<_> = json::members(object)
        .into_iter()
        .filter(|(key, _)| *key != b"_meta")
        .take(MAX_MEMBERS)
        .map(|(key, value)| format!("\"{}\":{}", beginning(key), beginning(value)))
        .collect();
    if members.is_empty() {
        return String::new();
    }
    format!("{{{}}}", members.join(","))
}

/// The beginning of some JSON text, on one line.
pub(super) fn beginning(json: &[u8]) -> String {
    let text = String::from_utf8_lossy(&json[..json.len().min(MAX_DECODED_BYTES)]);
    // Line breaks stand only between tokens, where a pretty-printer put them.
    if text.contains('\n') {
        text.lines().map(str::trim).collect()
    } else {
        text.into_owned()
    }
}

/// The beginning of a JSON string, decoded. `None` if the JSON is no string.
pub(super) fn string_beginning(json: &[u8]) -> Option<String> {
    if json.len() <= MAX_DECODED_BYTES {
        return json::text(json).map(Into::into);
    }
    // The cut may fall inside an escape or a character, so it moves back until it does not.
    for back in 0..MAX_ESCAPE_BYTES {
        let closed = [&json[..MAX_DECODED_BYTES - back], b"\""].concat();
        if let Ok(text) = serde_json::from_slice(&closed) {
            return Some(text);
        }
    }
    None
}
