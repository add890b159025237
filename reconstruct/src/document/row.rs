//! What an export adds to a step, so that its row can be restored exactly.

use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_core::record::{Direction, Kind, Payload, Record, Status, Text};
use mcp_trace_core::units::{self, Micros};
use serde::{Deserialize, Serialize};

use super::raw::{RawJson, column_of, raw_json};

const NANOS_PER_MILLI: f64 = 1e6;

/// A row's columns, less its content, which is in its steps.
#[derive(Serialize, Deserialize)]
pub(crate) struct ExportedRow {
    trace_id: TraceId,
    span_id: SpanId,
    parent_span_id: Option<SpanId>,
    recording_id: Option<String>,
    user_id: Option<String>,
    service_name: Option<String>,
    writer_id: Option<String>,
    seq: Option<i64>,
    end_seq: Option<i64>,
    start_time: String,
    end_time: Option<String>,
    /// In nanoseconds, since not every JSON reader gives a float back exactly.
    duration_ns: Option<i64>,
    #[serde(rename = "type")]
    kind: Kind,
    name: String,
    direction: Option<Direction>,
    method: Option<String>,
    tool: Option<String>,
    request_id: Option<String>,
    status: Status,
    error_type: Option<String>,
    error_message: Option<String>,
    request_bytes: Option<i64>,
    response_bytes: Option<i64>,
    flags: Vec<String>,
    attributes: RawJson,
    events: RawJson,
    links: RawJson,
    /// Left out where it is the session's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resource: RawJson,
    /// Only of an inherited exchange, which has no steps to hold its messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request: RawJson,
    /// The same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    response: RawJson,
}

impl ExportedRow {
    pub(super) fn of(record: &Record, session_resource: Option<&Text>) -> Self {
        let owned = |column: &Option<Text>| column.as_deref().map(String::from);
        let to_nanos = |millis: f64| (millis * NANOS_PER_MILLI).round() as i64;
        let mut resource = record.resource.as_ref();
        if resource == session_resource {
            resource = None;
        }

        let mut request = None;
        let mut response = None;
        if record.is_inherited() {
            request = raw_json(record.request.json.as_ref());
            response = raw_json(record.response.json.as_ref());
        }

        Self {
            trace_id: record.key.trace,
            span_id: record.key.span,
            parent_span_id: record.parent_span_id,
            recording_id: owned(&record.recording_id),
            user_id: owned(&record.user_id),
            service_name: owned(&record.service_name),
            writer_id: owned(&record.writer_id),
            seq: record.seq,
            end_seq: record.end_seq,
            start_time: units::rfc3339(record.start_time),
            end_time: record.end_time.map(units::rfc3339),
            duration_ns: record.duration_ms.map(to_nanos),
            kind: record.kind,
            name: record.name.to_string(),
            direction: record.direction,
            method: owned(&record.method),
            tool: owned(&record.tool),
            request_id: owned(&record.request_id),
            status: record.status,
            error_type: owned(&record.error_type),
            error_message: owned(&record.error_message),
            request_bytes: record.request.wire_bytes,
            response_bytes: record.response.wire_bytes,
            flags: record.flags.names(),
            attributes: raw_json(record.attributes.as_ref()),
            events: raw_json(record.events.as_ref()),
            links: raw_json(record.links.as_ref()),
            resource: raw_json(resource),
            request,
            response,
        }
    }

    /// The row, still without its content.
    ///
    /// `None` if a time is not RFC 3339, or lies outside the years 1970 to 9999.
    pub(crate) fn into_record(self, session: &str, session_resource: &RawJson) -> Option<Record> {
        let start_time = parse_time(&self.start_time)?;
        let end_time = match &self.end_time {
            Some(text) => Some(parse_time(text)?),
            None => None,
        };

        let mut record = Record {
            key: Key {
                trace: self.trace_id,
                span: self.span_id,
            },
            parent_span_id: self.parent_span_id,
            session_id: Some(session.into()),
            recording_id: self.recording_id.map(Text::from),
            user_id: self.user_id.map(Text::from),
            service_name: self.service_name.map(Text::from),
            writer_id: self.writer_id.map(Text::from),
            seq: self.seq,
            end_seq: self.end_seq,
            start_time,
            end_time,
            duration_ms: self.duration_ns.map(|nanos| nanos as f64 / NANOS_PER_MILLI),
            kind: self.kind,
            name: self.name.into(),
            direction: self.direction,
            method: self.method.map(Text::from),
            tool: self.tool.map(Text::from),
            request_id: self.request_id.map(Text::from),
            status: self.status,
            error_type: self.error_type.map(Text::from),
            error_message: self.error_message.map(Text::from),
            request: Payload {
                json: column_of(&self.request),
                raw: None,
                wire_bytes: self.request_bytes,
            },
            response: Payload {
                json: column_of(&self.response),
                raw: None,
                wire_bytes: self.response_bytes,
            },
            attributes: column_of(&self.attributes),
            events: column_of(&self.events),
            links: column_of(&self.links),
            resource: column_of(&self.resource).or_else(|| column_of(session_resource)),
            ..Record::default()
        };
        for name in &self.flags {
            record.flags.set_named(name);
        }
        Some(record)
    }
}

pub(super) fn parse_time(text: &str) -> Option<Micros> {
    units::parse_rfc3339(text).filter(|time| *time >= 0)
}
