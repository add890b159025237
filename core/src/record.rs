//! The one span record. `row` maps it to and from Parquet, and `otel` to and from OpenTelemetry.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::ids::{Key, SpanId};
use crate::json;
use crate::mcp::{methods, outcome};
use crate::units::Micros;

/// Shared, immutable text. Rows read together share the buffer that they came from.
pub type Text = bytestring::ByteString;

/// The version of the store's formats that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
        pub enum $name { $($(#[$variant_doc])* #[doc = concat!("`", $text, "`")] #[serde(rename = $text)] $variant,)+ }

        impl $name {
            /// Every value, in the order of the numbers that journals store.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The stored name.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }

            /// Reads the stored name.
            pub fn parse(text: &str) -> Option<Self> {
                match text { $($text => Some(Self::$variant),)+ _ => None }
            }
        }
    };
}

named_enum!(
    /// What a row is about: the `type` column.
    Kind {
        Request = "request",
        Notification = "notification",
        Response = "response",
        Invalid = "invalid",
        State = "state",
        Marker = "marker",
        Event = "event",
        #[default]
        Span = "span",
    }
);
named_enum!(
    /// How a row ended.
    Status {
        #[default]
        Ok = "ok",
        Error = "error",
        Cancelled = "cancelled",
        Unfinished = "unfinished",
        Pending = "pending",
    }
);
named_enum!(
    /// Which way a message went, seen from the server.
    Direction {
        #[default]
        Inbound = "inbound",
        Outbound = "outbound",
    }
);
named_enum!(
    /// A column that holds content.
    Part {
        #[default]
        Request = "request",
        Response = "response",
        Data = "data",
    }
);
named_enum!(
    /// How stored content differs from the original.
    Change {
        #[default]
        Masked = "masked",
        Cut = "cut",
        Repaired = "repaired",
        Omitted = "omitted",
    }
);

impl Kind {
    /// Whether the row holds something that was on the wire.
    pub fn is_message(self) -> bool {
        matches!(
            self,
            Self::Request | Self::Notification | Self::Response | Self::Invalid
        )
    }
}

impl Direction {
    /// The way that an answer goes.
    pub fn opposite(self) -> Self {
        if self == Self::Inbound {
            Self::Outbound
        } else {
            Self::Inbound
        }
    }
}

/// The set of changes made to a row's content.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Flags(pub u16);

impl Flags {
    /// The set of one flag.
    pub fn of(part: Part, change: Change) -> Self {
        Self(1 << (part as u16 * 4 + change as u16))
    }

    /// Adds a flag.
    pub fn set(&mut self, part: Part, change: Change) {
        self.0 |= Self::of(part, change).0;
    }

    /// Whether the flag is in the set.
    pub fn has(self, part: Part, change: Change) -> bool {
        self.0 & Self::of(part, change).0 != 0
    }

    /// The changes made to one part.
    pub fn changes(self, part: Part) -> impl Iterator<Item = Change> {
        Change::ALL
            .iter()
            .copied()
            .filter(move |&change| self.has(part, change))
    }

    /// The stored names, such as `request.masked`.
    pub fn names(self) -> Vec<String> {
        let of_part = |&part: &Part| {
            self.changes(part)
                .map(move |c| format!("{}.{}", part.as_str(), c.as_str()))
        };
        Part::ALL.iter().flat_map(of_part).collect()
    }

    /// Adds a flag by its stored name. An unknown one is ignored.
    pub fn set_named(&mut self, name: &str) {
        if let Some((part, change)) = name.split_once('.')
            && let (Some(part), Some(change)) = (Part::parse(part), Change::parse(change))
        {
            self.set(part, change);
        }
    }
}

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
        std::str::from_utf8(json::get(self.json.as_deref()?.as_bytes(), path)?).ok()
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

    /// Whether this is a tool call.
    pub fn is_call(&self) -> bool {
        self.is_request_for(methods::TOOLS_CALL)
    }

    /// Whether this is a message that travelled over HTTP.
    pub fn is_over_http(&self) -> bool {
        self.attribute("network.protocol.name").is_some()
    }

    /// Whether this is the `event` row of that name.
    pub fn is_event(&self, name: &str) -> bool {
        self.kind == Kind::Event && self.name == name
    }

    /// Whether the server owed an answer to this and never gave one.
    pub fn is_unanswered(&self) -> bool {
        outcome::is_unanswered(self)
    }

    /// Whether this counts as an error, wherever errors are counted.
    pub fn has_failed(&self) -> bool {
        outcome::has_failed(self)
    }

    /// The JSON text of an attribute.
    pub fn attribute(&self, name: &str) -> Option<&[u8]> {
        json::get(self.attributes.as_deref()?.as_bytes(), &[name])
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
        let raw = [&self.request.raw, &self.response.raw]
            .into_iter()
            .flatten()
            .map(Bytes::len);
        size_of::<Self>()
            + texts
                .into_iter()
                .flatten()
                .map(|text| text.len())
                .chain(raw)
                .sum::<usize>()
    }

    /// The order of rows in a file, which keeps a session's rows together.
    pub fn file_order(&self) -> (&str, Micros, Option<i64>, Key) {
        (self.session(), self.start_time, self.seq, self.key)
    }

    /// Repairs or removes whatever a JSON column cannot hold. For rows from outside; the journal checks its own.
    pub fn make_storable(&mut self) {
        for payload in [&mut self.request, &mut self.response] {
            if let Some(text) = payload.json.take_if(|text| !json::fits(text.as_ref())) {
                payload.raw.get_or_insert(text.into_bytes());
            }
        }
        self.repair_content();
        for column in [
            &mut self.attributes,
            &mut self.events,
            &mut self.links,
            &mut self.resource,
        ] {
            if let Some(text) = column.take_if(|text| !json::fits(text.as_ref())) {
                *column = json::repair(text.as_ref()).map(Text::from);
            }
        }
    }

    /// Gives each message that has only raw bytes the nearest JSON, if there is any, and makes `data` fit.
    pub fn repair_content(&mut self) {
        for (part, payload) in [
            (Part::Request, &mut self.request),
            (Part::Response, &mut self.response),
        ] {
            if let (None, Some(raw), false) = (
                &payload.json,
                &payload.raw,
                self.flags.has(part, Change::Cut),
            ) {
                payload.json = json::repair(raw).map(Text::from);
                if payload.json.is_some() {
                    self.flags.set(part, Change::Repaired);
                }
            }
        }
        if let Some(data) = self.data.take_if(|text| !json::fits(text.as_ref())) {
            self.data = json::repair(data.as_ref()).map(Text::from);
            self.flags.set(
                Part::Data,
                if self.data.is_some() {
                    Change::Repaired
                } else {
                    Change::Omitted
                },
            );
        }
    }
}

/// Reads a JSON column, taking a missing or unreadable one as empty.
pub fn parse_or_default<T: serde::de::DeserializeOwned + Default>(column: &Option<Text>) -> T {
    column
        .as_deref()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}
