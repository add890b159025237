//! A row as a span.

use mcp_trace_core::record::{Record, SpanEvent, parse_or_default};
use mcp_trace_core::{json, names, units};
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status as SpanStatus};
use prost::Message;

use super::attributes::{self, SpanAttributes};
use super::content::put_content;
use super::direction_of_sent;
use super::links::StoredLink;
use super::values::{span_id_bytes, to_attributes, to_nanos, trace_id_bytes};

/// The W3C trace flag of a span that was sampled.
const SAMPLED: u32 = 1;
/// On a span of the receiving side, the conventions blame these JSON-RPC codes on the caller, and
/// see no error in them.
const CALLER_FAULTS: [&str; 5] = ["-32700", "-32600", "-32601", "-32602", "-32002"];

/// The row's span, with its content cut until the span fits. What is cut goes as the beginning of
/// its bytes.
pub(crate) fn to_span(record: &Record, max_bytes: usize) -> Span {
    let mut span = to_whole_span(record);
    let mut content_limit = max_bytes;
    while content_limit > 0 && span.encoded_len() > max_bytes {
        content_limit = content_limit * 2 / 3;
        span = build_span(record, content_limit);
    }
    span
}

/// The row's span, with nothing cut.
pub(super) fn to_whole_span(record: &Record) -> Span {
    build_span(record, usize::MAX)
}

fn build_span(record: &Record, content_limit: usize) -> Span {
    let mut out = SpanAttributes::new(parse_or_default(&record.attributes));

    // The row keeps as attributes what OTLP has fields for. The scope goes with the span's group.
    let kind = span_kind(record, out.take_string(names::SPAN_KIND));
    let trace_state = out.take_string(names::TRACE_STATE).unwrap_or_default();
    out.remove(names::SCOPE_NAME);
    out.remove(names::SCOPE_VERSION);

    put_conventional_columns(&mut out, record);
    put_own_columns(&mut out, record);
    let status = put_outcome(&mut out, record, kind);
    let flags = put_content(&mut out, record, content_limit);
    out.put_unless_empty(attributes::FLAGS, &flags.names().join(","));

    let links: Vec<StoredLink> = parse_or_default(&record.links);
    let mut span = Span {
        trace_id: trace_id_bytes(record.key.trace),
        span_id: span_id_bytes(record.key.span),
        parent_span_id: record.parent_span_id.map(span_id_bytes).unwrap_or_default(),
        trace_state,
        flags: SAMPLED,
        name: record.name.to_string(),
        kind: kind as i32,
        start_time_unix_nano: to_nanos(record.start_time),
        end_time_unix_nano: to_nanos(record.end_time.unwrap_or(record.start_time)),
        attributes: to_attributes(out.into_map()),
        links: links.into_iter().map(StoredLink::into_link).collect(),
        status,
        ..Span::default()
    };
    add_events(&mut span, record, content_limit);
    span
}

/// The kind that the row names, or else the one for its direction: the sender of a message is the
/// client of its span, and the receiver the server.
fn span_kind(record: &Record, named: Option<String>) -> SpanKind {
    if let Some(name) = named {
        let name = format!("SPAN_KIND_{}", name.to_uppercase());
        return SpanKind::from_str_name(&name).unwrap_or(SpanKind::Internal);
    }
    let Some(direction) = record.direction else {
        return SpanKind::Internal;
    };
    if direction == direction_of_sent(record.is_from_client_tap()) {
        SpanKind::Client
    } else {
        SpanKind::Server
    }
}

fn put_conventional_columns(out: &mut SpanAttributes, record: &Record) {
    out.put_optional(attributes::SESSION_ID, record.session_id.as_deref());
    out.put_optional(attributes::USER_ID, record.user_id.as_deref());
    out.put_optional(attributes::METHOD, record.method.as_deref());
    out.put_optional(attributes::TOOL, record.tool.as_deref());
    if record.is_call() {
        out.put(attributes::OPERATION, "execute_tool");
    }

    // The column holds JSON. The conventions want a string, and none for a null id.
    if let Some(id) = record.request_id.as_deref()
        && id != "null"
    {
        let unquoted = json::text(id.as_bytes()).unwrap_or(id.into());
        out.put(attributes::REQUEST_ID, unquoted);
    }
}

fn put_own_columns(out: &mut SpanAttributes, record: &Record) {
    out.put(attributes::KIND, record.kind.as_str());
    out.put(attributes::STATUS, record.status.as_str());
    out.put_optional(attributes::EXACT_REQUEST_ID, record.request_id.as_deref());
    out.put_optional(attributes::EXACT_ERROR_TYPE, record.error_type.as_deref());
    out.put_optional(attributes::RECORDING_ID, record.recording_id.as_deref());
    out.put_optional(attributes::WRITER_ID, record.writer_id.as_deref());
    out.put_optional(attributes::SEQ, record.seq);
    out.put_optional(attributes::END_SEQ, record.end_seq);
    out.put_optional(attributes::DURATION_MS, record.duration_ms);
}

/// Returns the span's status, which the conventions leave unset unless it failed.
fn put_outcome(out: &mut SpanAttributes, record: &Record, kind: SpanKind) -> Option<SpanStatus> {
    let message = record.error_message.as_deref();
    let Some(error_type) = conventional_error_type(record, kind) else {
        out.put_optional(attributes::ERROR_MESSAGE, message);
        return None;
    };

    out.put(attributes::ERROR_TYPE, error_type);
    Some(SpanStatus {
        message: message.unwrap_or_default().into(),
        code: StatusCode::Error as i32,
    })
}

/// The kind of a row's failure, if the conventions see one in it.
pub(crate) fn conventional_error_type(record: &Record, kind: SpanKind) -> Option<&str> {
    let error_type = record
        .error_type
        .as_deref()
        .unwrap_or(record.status.as_str());
    let blames_caller = kind == SpanKind::Server && CALLER_FAULTS.contains(&error_type);
    if !record.has_failed() || blames_caller {
        return None;
    }
    Some(error_type)
}

/// Events that pass the limit are all left out, and counted.
fn add_events(span: &mut Span, record: &Record, content_limit: usize) {
    let events = record.span_events();
    let column_bytes = record.events.as_ref().map_or(0, |column| column.len());
    if column_bytes > content_limit {
        span.dropped_events_count = events.len() as u32;
        return;
    }
    span.events = events
        .into_iter()
        .map(|event| to_event(event, record))
        .collect();
}

fn to_event(event: SpanEvent, record: &Record) -> Event {
    let time = units::parse_rfc3339(&event.time).unwrap_or(record.start_time);
    Event {
        time_unix_nano: to_nanos(time),
        name: event.name,
        attributes: to_attributes(event.attributes),
        dropped_attributes_count: 0,
    }
}
