//! The one span record. The exporter maps it to and from Parquet, and to and from OpenTelemetry.
//!
//! What a row means in MCP, such as whether it has failed, is in `mcp`.

mod flags;
mod kinds;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use flags::Flags;
pub use kinds::{Change, Direction, Kind, Part, Status};

use crate::ids::{Key, SpanId};
use crate::json;
use crate::units::Micros;

/// Shared, immutable text. Rows read together share the buffer that they came from.
pub type Text = bytestring::ByteString;

/// The version of the store's formats that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// One message.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Payload {
    /// The message, if a JSON column can hold it or a repaired form of it.
    pub json: Option<Text>,
    /// The message, if `json` is not exactly it.
    pub raw: Option<Bytes>,
    /// Its size on the wire.
    pub wire_bytes: Option<i64>,
}

impl Payload {
    /// The bytes that come closest to those on the wire.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.raw
            .as_deref()
            .or(self.json.as_deref().map(str::as_bytes))
    }

    /// The JSON text at a path of keys.
    pub fn get(&self, path: &[&str]) -> Option<&str> {
        let message = self.json.as_deref()?;
        let value = json::get(message.as_bytes(), path)?;
        std::str::from_utf8(value).ok()
    }
}

/// A row of the store, which is also an OpenTelemetry span.
#[derive(Clone, Default, PartialEq, Debug)]
#[allow(
    missing_docs,
    reason = "docs/schema.md describes the column of the same name"
)]
pub struct Record {
    pub key: Key,
    pub parent_span_id: Option<SpanId>,
    pub session_id: Option<Text>,
    pub recording_id: Option<Text>,
    pub user_id: Option<Text>,
    pub service_name: Option<Text>,
    pub writer_id: Option<Text>,
    pub seq: Option<i64>,
    pub end_seq: Option<i64>,
    pub start_time: Micros,
    pub end_time: Option<Micros>,
    pub duration_ms: Option<f64>,
    pub kind: Kind,
    pub name: Text,
    pub direction: Option<Direction>,
    pub method: Option<Text>,
    pub tool: Option<Text>,
    pub request_id: Option<Text>,
    pub status: Status,
    pub error_type: Option<Text>,
    pub error_message: Option<Text>,
    pub request: Payload,
    pub response: Payload,
    pub flags: Flags,
    pub data: Option<Text>,
    pub attributes: Option<Text>,
    pub events: Option<Text>,
    pub links: Option<Text>,
    pub resource: Option<Text>,
}

/// An item of the `events` column: a log line, or any other OpenTelemetry span event.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct SpanEvent {
    /// RFC 3339.
    pub time: String,
    /// A log line's message.
    pub name: String,
    /// A log line's level, target and fields.
    #[serde(default)]
    pub attributes: Map<String, Value>,
}

impl Record {
    /// The session's id, or nothing for a span from someone else's pipeline.
    pub fn session(&self) -> &str {
        self.session_id.as_deref().unwrap_or_default()
    }

    /// Whether this is a request from the client for this method.
    pub fn is_request_for(&self, method: &str) -> bool {
        self.kind == Kind::Request
            && self.direction == Some(Direction::Inbound)
            && self.method.as_deref() == Some(method)
    }

    /// Whether this is a message that travelled over HTTP.
    pub fn is_over_http(&self) -> bool {
        self.attribute("network.protocol.name").is_some()
    }

    /// Whether this is the `event` row of that name.
    pub fn is_event(&self, name: &str) -> bool {
        self.kind == Kind::Event && self.name == name
    }

    /// The JSON text of an attribute.
    pub fn attribute(&self, name: &str) -> Option<&[u8]> {
        json::get(self.attributes.as_deref()?.as_bytes(), &[name])
    }

    /// A quick test that has to pass before [`Self::attribute`] can find a name.
    pub(crate) fn may_have_attribute(&self, name: &str) -> bool {
        let attributes = self.attributes.as_deref();
        attributes.is_some_and(|attributes| attributes.contains(name))
    }

    /// Sets an attribute. This parses all of them, and so is not for the request path.
    pub fn set_attribute(&mut self, name: &str, value: impl Into<Value>) {
        let mut attributes: Map<String, Value> = parse_or_default(&self.attributes);
        attributes.insert(name.into(), value.into());
        self.attributes = Some(Value::from(attributes).to_string().into());
    }

    /// An attribute that is a string.
    pub fn attribute_text(&self, name: &str) -> Option<String> {
        json::text(self.attribute(name)?).map(Into::into)
    }

    /// An attribute that is an integer.
    pub fn attribute_integer(&self, name: &str) -> Option<i64> {
        serde_json::from_slice(self.attribute(name)?).ok()
    }

    /// The `data` column as a value; `null` if there is none.
    pub fn data_value(&self) -> Value {
        parse_or_default(&self.data)
    }

    /// The `events` column as values.
    pub fn span_events(&self) -> Vec<SpanEvent> {
        parse_or_default(&self.events)
    }

    /// Roughly what the row takes in memory.
    pub fn weight(&self) -> usize {
        let texts = [
            &self.request.json,
            &self.response.json,
            &self.data,
            &self.events,
            &self.attributes,
        ];
        let mut weight = size_of::<Self>();
        for text in texts.into_iter().flatten() {
            weight += text.len();
        }
        for raw in [&self.request.raw, &self.response.raw]
            .into_iter()
            .flatten()
        {
            weight += raw.len();
        }
        weight
    }

    /// The order of rows in a file, which keeps a session's rows together.
    pub fn file_order(&self) -> (&str, Micros, Option<i64>, Key) {
        (self.session(), self.start_time, self.seq, self.key)
    }

    /// Repairs or removes whatever a JSON column cannot hold. This is for rows from outside: the
    /// journal checks its own.
    pub fn make_storable(&mut self) {
        for payload in [&mut self.request, &mut self.response] {
            if let Some(text) = take_unfit(&mut payload.json) {
                payload.raw.get_or_insert(text.into_bytes());
            }
        }
        self.repair_content();

        let other_columns = [
            &mut self.attributes,
            &mut self.events,
            &mut self.links,
            &mut self.resource,
        ];
        for column in other_columns {
            if let Some(text) = take_unfit(column) {
                *column = repaired(text.as_ref());
            }
        }
    }

    /// Gives each message that has only raw bytes the nearest JSON, if there is any, and makes
    /// `data` fit.
    pub fn repair_content(&mut self) {
        repair_message(&mut self.request, Part::Request, &mut self.flags);
        repair_message(&mut self.response, Part::Response, &mut self.flags);

        if let Some(data) = take_unfit(&mut self.data) {
            self.data = repaired(data.as_ref());
            let change = match self.data {
                Some(_) => Change::Repaired,
                None => Change::Omitted,
            };
            self.flags.set(Part::Data, change);
        }
    }
}

fn repair_message(message: &mut Payload, part: Part, flags: &mut Flags) {
    // The beginning of a message is not the message, even where it happens to be JSON.
    if message.json.is_some() || flags.has(part, Change::Cut) {
        return;
    }
    if let Some(raw) = &message.raw
        && let Some(json) = repaired(raw)
    {
        message.json = Some(json);
        flags.set(part, Change::Repaired);
    }
}

/// Takes out of a column a text that a JSON column cannot hold.
fn take_unfit(column: &mut Option<Text>) -> Option<Text> {
    column.take_if(|text| !json::fits(text.as_ref()))
}

fn repaired(bytes: &[u8]) -> Option<Text> {
    json::repair(bytes).map(Text::from)
}

/// Reads a JSON column, taking a missing or unreadable one as empty.
pub fn parse_or_default<T: serde::de::DeserializeOwned + Default>(column: &Option<Text>) -> T {
    column
        .as_deref()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}
