//! One step of a timeline, as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::{Direction, Kind, Part, Payload, Record, Status, Text};
use mcp_trace_core::units;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::raw::{RawJson, column_of, raw_json};
use super::row::ExportedRow;
use crate::session::{Activity, Session, Step};

/// A step. Whatever it lacks is left out of the JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TimelineEntry {
    pub(crate) step: u64,
    pub(super) time: String,
    #[serde(rename = "type")]
    pub(crate) kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) direction: Option<Direction>,
    pub(crate) trace_id: Option<TraceId>,
    pub(crate) span_id: Option<SpanId>,
    /// The process that recorded it, in a session that several replicas served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) writer: Option<String>,
    /// The step of the request that this answers, or that it happened inside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) call: Option<u64>,
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tool: Option<String>,
    pub(super) status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<Value>,
    /// On the last step of a request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) duration_ms: Option<f64>,
    /// How the content of this step differs from the original.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) flags: Vec<String>,
    /// Whether the request may have been given the response of another with the same id.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) pairing_guessed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: RawJson,
    /// The message's exact text, if `message` cannot be that: for white space around it, or line
    /// breaks in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
    /// The message's bytes, if they are not valid JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) raw_base64: Option<String>,
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "keep_null"
    )]
    pub(crate) data: RawJson,
    /// An export has these in its rows too, so they are not parsed until it is known to be none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) logs: RawJson,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) spans: RawJson,
    /// Only in an export, on the step with which a row begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) row: Option<ExportedRow>,
}

/// Reads `null` as a value. Serde would take it for a member that is not there.
fn keep_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RawJson, D::Error> {
    Box::<RawValue>::deserialize(deserializer).map(Some)
}

impl TimelineEntry {
    pub(super) fn of(session: &Session, step: &Step) -> Self {
        let row = session.row(step.row);
        let mut entry = Self {
            step: step.number,
            time: units::rfc3339(step.time),
            trace_id: Some(row.key.trace),
            span_id: Some(row.key.span),
            writer: session
                .replica_of(&row)
                .map(|replica| replica.id.to_string()),
            name: row.name.to_string(),
            method: row.method.as_deref().map(String::from),
            tool: row.tool.as_deref().map(String::from),
            status: row.status,
            error: error_of(&row),
            pairing_guessed: row.is_pairing_guessed(),
            data: raw_json(row.data.as_ref()),
            ..Self::default()
        };
        if step.is_response {
            entry.describe_response(session, step.row);
        } else {
            entry.describe_beginning(session, step.row);
        }
        entry
    }

    /// Fills in the rest for the step with which a row begins.
    fn describe_beginning(&mut self, session: &Session, index: usize) {
        let row = session.row(index);
        self.kind = row.kind;
        self.direction = row.direction;
        if let Some(call) = session.call_of(index) {
            self.call = session.numbers_of(call).start;
        }
        if row.kind == Kind::Request && session.numbers_of(index).response.is_none() {
            self.duration_ms = row.duration_ms;
        }

        let part = match row.kind {
            Kind::Response => Part::Response,
            kind if kind.is_message() => Part::Request,
            _ => Part::Data,
        };
        self.describe_content(&row, part);

        let activity = Activity::inside(session, index);
        self.logs = unless_empty(&activity.logs);
        self.spans = unless_empty(&activity.spans);
    }

    /// Fills in the rest for the response of a request's row.
    fn describe_response(&mut self, session: &Session, index: usize) {
        let row = session.row(index);
        self.kind = Kind::Response;
        self.direction = row.direction.map(Direction::opposite);
        self.call = session.numbers_of(index).start;
        self.duration_ms = row.duration_ms;
        self.describe_content(&row, Part::Response);
    }

    /// Fills in the message, and the flags of the part of the row that this step shows.
    fn describe_content(&mut self, row: &Record, part: Part) {
        for change in row.flags.changes(part) {
            let flag = format!("{}.{}", part.as_str(), change.as_str());
            self.flags.push(flag);
        }

        let payload = match part {
            Part::Response => &row.response,
            Part::Request | Part::Data => &row.request,
        };
        self.message = raw_json(payload.json.as_ref());
        let exact_text = payload.json.as_deref();
        if self.message.as_deref().map(RawValue::get) != exact_text {
            self.text = exact_text.map(String::from);
        }
        if let Some(bytes) = &payload.raw {
            self.raw_base64 = Some(BASE64_STANDARD.encode(bytes));
        }
    }

    /// Puts the entry's message back into a payload. `None` if its base64 is damaged.
    pub(crate) fn restore(&self, payload: &mut Payload) -> Option<()> {
        payload.json = match &self.text {
            Some(text) => Some(Text::from(text.as_str())),
            None => column_of(&self.message),
        };
        payload.raw = match &self.raw_base64 {
            Some(encoded) => Some(BASE64_STANDARD.decode(encoded).ok()?.into()),
            None => None,
        };
        Some(())
    }
}

fn unless_empty(list: &[impl Serialize]) -> RawJson {
    if list.is_empty() {
        return None;
    }
    serde_json::value::to_raw_value(list).ok()
}

/// A row's error as `{"type": …, "message": …}`, if it has one.
pub(crate) fn error_of(row: &Record) -> Option<Value> {
    let error_type = row.error_type.as_deref()?;
    Some(json!({"type": error_type, "message": row.error_message.as_deref()}))
}
