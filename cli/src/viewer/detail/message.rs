//! A message as the page gets it, with every number as it was written.

use mcp_trace_core::record::{Kind, Payload, Record, Text};
use mcp_trace_core::state::stored;
use mcp_trace_core::{json, units};
use mcp_trace_reconstruct::exact;
use mcp_trace_reconstruct::session::is_lifecycle_event;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Extent;
use super::shorten::{MAX_STRING_BYTES, shorten};

/// A larger message is shown shortened at first.
const MAX_MESSAGE_BYTES: usize = 512 << 10;

/// With neither a value nor a text, its content was not recorded.
#[derive(Serialize)]
pub(super) struct MessageView {
    size: String,
    value: Option<Box<RawValue>>,
    /// Only if it is no JSON.
    text: Option<String>,
    shortened: bool,
}

impl MessageView {
    /// `None` if there was no such message.
    pub(super) fn of(payload: &Payload, extent: Extent) -> Option<Self> {
        let stored = payload.bytes();
        let size = match payload.wire_bytes {
            Some(wire_bytes) => wire_bytes.max(0) as u64,
            None => stored?.len() as u64,
        };
        let mut view = Self {
            size: units::size_text(size),
            value: None,
            text: None,
            shortened: false,
        };
        let Some(stored) = stored else {
            return Some(view);
        };

        let is_too_large = extent == Extent::Shortened && stored.len() > MAX_MESSAGE_BYTES;
        match payload.json.as_deref().filter(|json| json.trim() != "null") {
            Some(json) if is_too_large => view.set_shortened_value(json),
            Some(json) => view.value = RawValue::from_string(json.into()).ok(),
            None => {}
        }
        if view.value.is_none() {
            let length = if is_too_large {
                MAX_STRING_BYTES
            } else {
                stored.len()
            };
            view.text = Some(String::from_utf8_lossy(&stored[..length]).into());
            view.shortened = is_too_large;
        }
        Some(view)
    }

    fn set_shortened_value(&mut self, json: &str) {
        if let Some(mut value) = exact::parse(json.as_bytes()) {
            self.shortened = shorten(&mut value, MAX_MESSAGE_BYTES);
            self.value = RawValue::from_string(exact::to_text(&value)).ok();
        }
    }
}

/// What a marker, an event or a span holds, as a message. It lacks what the view of the state shows.
pub(in crate::viewer) fn data_of(row: &Record) -> Payload {
    let json = match row.kind {
        Kind::State => None,
        Kind::Span => row.attributes.clone(),
        Kind::Event if !is_lifecycle_event(row) => row.data.clone(),
        _ => row.data.as_ref().map(without_checkpoint),
    };
    Payload {
        json,
        ..Payload::default()
    }
}

fn without_checkpoint(data: &Text) -> Text {
    if json::get(data.as_bytes(), &[stored::CHECKPOINT_VALUES]).is_none() {
        return data.clone();
    }
    let mut rest = json::Object::default();
    for (key, value) in json::members(data.as_bytes()) {
        let key = String::from_utf8_lossy(key);
        if key != stored::CHECKPOINT_VALUES && key != stored::CHECKPOINT_VERSIONS {
            rest.json(&key, String::from_utf8_lossy(value));
        }
    }
    rest.finish().into()
}
