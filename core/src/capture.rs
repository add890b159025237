//! How much content is kept.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::names;
use crate::record::{Change, Direction, Kind, Part, Record, SpanEvent, parse_or_default};

/// How much is recorded. A later level keeps more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Capture {
    /// Nothing.
    Off,
    /// Names, times, sizes and status, with no content, log text or error text.
    Metadata,
    /// Also requests, events and logs. Results and state are kept only during a recording.
    Requests,
    /// Everything.
    #[default]
    Full,
}

impl std::str::FromStr for Capture {
    type Err = crate::error::Error;

    fn from_str(text: &str) -> Result<Self, crate::error::Error> {
        let level = serde_json::from_value(text.trim().to_ascii_lowercase().into());
        level.map_err(|_| {
            crate::error::Error::new(format_args!(
                "{text:?} is no capture level; use full, requests, metadata or off"
            ))
        })
    }
}

impl Capture {
    /// Whether results and state are kept.
    #[doc(hidden)]
    pub fn keeps_results(self, recording: bool) -> bool {
        self == Self::Full || (self == Self::Requests && recording)
    }

    /// Takes out of a stored row what this level would not have stored.
    #[doc(hidden)]
    pub fn reduce(self, record: &mut Record) {
        if !self.keeps_results(record.recording_id.is_some()) {
            omit(record, Part::Response);
            if record.kind == Kind::State || record.direction == Some(Direction::Outbound) {
                omit(record, Part::Data);
                omit(record, Part::Request);
            }
            if let (Kind::Marker, Value::Object(mut data)) = (record.kind, record.data_value()) {
                data.retain(|key, _| key != "state" && key != "versions");
                record.data = Some(Value::from(data).to_string().into());
            }
        }
        if self > Self::Metadata {
            return;
        }
        omit(record, Part::Request);
        if ![names::SESSION_START, names::SESSION_END, names::GAP]
            .iter()
            .any(|name| record.is_event(name))
        {
            omit(record, Part::Data);
        }
        record.error_message = None;
        let mut attributes: Map<String, Value> = parse_or_default(&record.attributes);
        attributes.retain(|key, _| {
            key != names::RESOURCE_URI
                && (record.kind != Kind::Span || key.starts_with("mcp_trace."))
        });
        record.attributes = Some(Value::from(attributes).to_string().into());
        let silence = |mut event: SpanEvent| {
            event
                .attributes
                .retain(|key, _| key == "level" || key == "target");
            event
                .attributes
                .insert(names::LOG_OMITTED.into(), true.into());
            SpanEvent {
                name: names::LOG.into(),
                ..event
            }
        };
        let events: Vec<_> = record.span_events().into_iter().map(silence).collect();
        record.events = serde_json::to_string(&events)
            .ok()
            .filter(|_| !events.is_empty())
            .map(Into::into);
    }
}

fn omit(record: &mut Record, part: Part) {
    let had_content = match part {
        Part::Request => record.request.json.take().is_some() | record.request.raw.take().is_some(),
        Part::Response => {
            record.response.json.take().is_some() | record.response.raw.take().is_some()
        }
        Part::Data => record.data.take().is_some(),
    };
    if had_content {
        record.flags.set(part, Change::Omitted);
    }
}
