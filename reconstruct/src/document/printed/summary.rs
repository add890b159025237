//! Puts back into a printed session's rows what only its summary says.

use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Text};
use serde_json::Value;

use crate::document::raw::RawJson;

/// Each attribute of a request, with the key of the summary that tells it.
const ATTRIBUTES: [(&str, &str); 3] = [
    (names::CLIENT, "client"),
    (names::SERVER, "server"),
    (names::PROTOCOL_VERSION, "protocol_version"),
];

/// The rows of steps must be in the order of those.
pub(super) fn apply(summary: &RawJson, rows: &mut [Record]) {
    let json = summary.as_ref().map_or("", |json| json.get());
    let summary: Value = serde_json::from_str(json).unwrap_or_default();
    let text = |key: &str| summary[key].as_str().map(Text::from);

    for row in rows.iter_mut() {
        row.service_name = text("service");
        row.user_id = text("user");
        if row.kind == Kind::Request {
            for (attribute, key) in ATTRIBUTES {
                if let Some(value) = summary[key].as_str() {
                    row.set_attribute(attribute, value);
                }
            }
        }
    }

    if let Some(rule) = summary["conversation_rule"].as_str()
        && let Some(first_message) = rows.iter_mut().find(|row| row.kind.is_message())
    {
        first_message.set_attribute(names::CONVERSATION_RULE, rule);
        first_message.set_attribute(names::CONVERSATION_ID, summary["conversation"].clone());
    }
    mark_recordings(&summary["recordings"], rows);
}

fn mark_recordings(recordings: &Value, rows: &mut [Record]) {
    let mut started = 0;
    let mut current = None;
    for row in rows.iter_mut().filter(|row| row.kind != Kind::Span) {
        if row.is_event(names::RECORDING_START) {
            current = recordings[started]["id"].as_str().map(Text::from);
            started += 1;
        }
        row.recording_id = current.clone();
        if row.is_event(names::RECORDING_STOP) {
            current = None;
        }
    }
}
