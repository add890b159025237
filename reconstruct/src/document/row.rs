//! What an export adds to a step, so that its row can be restored exactly.

use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::{Direction, Kind, Payload, Record, Status, Text};
use mcp_trace_core::units;
use serde::{Deserialize, Serialize};

use super::{Raw, owned, raw};

/// A row's columns, less its content.
#[derive(Serialize, Deserialize)]
pub(crate) struct Row {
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
    attributes: Raw,
    events: Raw,
    links: Raw,
    /// Left out where it is the session's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resource: Raw,
}

impl Row {
    pub(super) fn of(record: &Record, session_resource: &Option<Text>) -> Self {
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
            duration_ns: record.duration_ms.map(|ms| (ms * 1e6).round() as i64),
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
            attributes: raw(&record.attributes),
            events: raw(&record.events),
            links: raw(&record.links),
            resource: raw(&record.resource).filter(|_| record.resource != *session_resource),
        }
    }

    /// `None` if a time is not RFC 3339, or lies outside the years 1970 to 9999.
    pub(crate) fn into_record(self, session: &str, session_resource: &Raw) -> Option<Record> {
        let time = |text: &str| units::parse_rfc3339(text).filter(|time| *time >= 0);
        let json = |raw: &Raw| raw.as_ref().map(|raw| Text::from(raw.get()));
        let mut record = Record {
            key: mcp_trace_core::ids::Key {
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
            start_time: time(&self.start_time)?,
            end_time: self
                .end_time
                .map_or(Some(None), |text| time(&text).map(Some))?,
            duration_ms: self.duration_ns.map(|ns| ns as f64 / 1e6),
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
                wire_bytes: self.request_bytes,
                ..Payload::default()
            },
            response: Payload {
                wire_bytes: self.response_bytes,
                ..Payload::default()
            },
            attributes: json(&self.attributes),
            events: json(&self.events),
            links: json(&self.links),
            resource: json(&self.resource).or(json(session_resource)),
            ..Record::default()
        };
        self.flags
            .iter()
            .for_each(|name| record.flags.set_named(name));
        Some(record)
    }
}
