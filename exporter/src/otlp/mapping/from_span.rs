//! A span as a row. A span of ours gives the row that it was made from. Anyone else's is read by
//! the conventions for MCP.

use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Kind, Record, SpanEvent, Status, Text};
use mcp_trace_core::{json, names, units};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde::Serialize;
use serde_json::{Map, Value};

use super::attributes::{self, SpanAttributes};
use super::content::take_content;
use super::links::StoredLink;
use super::values::{from_attributes, from_nanos};
use super::{OWN_SCOPE, direction_of_sent, foreign};

const NANOS_PER_MILLI: f64 = 1e6;

/// `None` for a span without valid ids.
pub(super) fn from_span(
    mut span: Span,
    scope: Option<&InstrumentationScope>,
    resource: &Map<String, Value>,
) -> Option<Record> {
    let service_name = resource.get(names::SERVICE_NAME).and_then(Value::as_str);
    let mut record = Record {
        key: Key {
            trace: TraceId::from_slice(&span.trace_id)?,
            span: SpanId::from_slice(&span.span_id)?,
        },
        parent_span_id: SpanId::from_slice(&span.parent_span_id),
        name: std::mem::take(&mut span.name).into(),
        service_name: service_name.map(Text::from),
        resource: serde_json::to_string(resource).ok().map(Text::from),
        ..Record::default()
    };

    // Each step takes the attributes that it reads, and what is left becomes the row's own.
    let mut rest = SpanAttributes::new(from_attributes(std::mem::take(&mut span.attributes)));
    let own_kind = rest.take_string(attributes::KIND);
    let own_kind = own_kind.as_deref().and_then(Kind::parse);
    take_session(&mut rest, &mut record);
    take_message(&mut rest, &mut record, &span, own_kind);
    take_outcome(&mut rest, &mut record, &span);
    take_error_type(&mut rest, &mut record, own_kind);
    take_times(&mut rest, &mut record, &span);
    take_flags(&mut rest, &mut record);
    take_content(&mut rest, &mut record);
    if own_kind.is_none() && record.kind.is_message() {
        foreign::complete_message(&mut rest, &mut record);
    }
    put_fields_without_columns(&mut rest, &record, &span, scope);

    let events: Vec<_> = span.events.into_iter().map(from_event).collect();
    let links = span.links.into_iter().filter_map(StoredLink::from_link);
    record.attributes = json_column(&rest.into_map());
    record.events = json_column(&events);
    record.links = json_column(&links.collect::<Vec<_>>());
    record.make_storable();
    Some(record)
}

/// Whose row it is, and its place in their session.
fn take_session(rest: &mut SpanAttributes, record: &mut Record) {
    // Spans from other sources still make a session: by the protocol's id, else one for each trace.
    let session_id = rest
        .take_string(attributes::SESSION_ID)
        .or_else(|| rest.get_str(attributes::MCP_SESSION_ID).map(String::from))
        .unwrap_or_else(|| record.key.trace.to_string());

    record.session_id = Some(session_id.into());
    record.recording_id = rest.take_text(attributes::RECORDING_ID);
    record.user_id = rest.take_text(attributes::USER_ID);
    record.writer_id = rest.take_text(attributes::WRITER_ID);
    record.seq = rest.take_integer(attributes::SEQ);
    record.end_seq = rest.take_integer(attributes::END_SEQ);
}

/// The row's kind, and what it says of an MCP message. Only a span of ours has `own_kind`.
fn take_message(
    rest: &mut SpanAttributes,
    record: &mut Record,
    span: &Span,
    own_kind: Option<Kind>,
) {
    record.method = rest.take_text(attributes::METHOD);
    record.tool = rest.take_text(attributes::TOOL);
    let conventional_id = rest.take_string(attributes::REQUEST_ID);

    // Not every SDK notes a request's id, so the method decides.
    let conventional_kind = match record.method.as_deref() {
        Some(method) if methods::is_notification(method) => Kind::Notification,
        Some(_) => Kind::Request,
        None => Kind::Span,
    };
    record.kind = own_kind.unwrap_or(conventional_kind);
    let known_direction = record.method.as_deref().and_then(methods::direction_of);
    if record.kind.is_message() {
        let sent = direction_of_sent(rest.has(names::CLIENT_TAP));
        record.direction = Some(match span.kind() {
            SpanKind::Client => sent,
            _ => sent.opposite(),
        });
        // Someone else's span may be either side's, whichever way its message went.
        if (own_kind.is_none() || rest.has(names::FOREIGN)) && known_direction.is_some() {
            record.direction = known_direction;
        }
    }

    let quoted_id = conventional_id.map(|id| Text::from(json::quote(&id)));
    record.request_id = rest.take_text(attributes::EXACT_REQUEST_ID).or(quoted_id);

    // Every tool call has this attribute, so it would only repeat the method.
    if record.is_call() {
        rest.remove(attributes::OPERATION);
    }
}

fn take_outcome(rest: &mut SpanAttributes, record: &mut Record, span: &Span) {
    if let Some(status) = &span.status
        && status.code() == StatusCode::Error
    {
        record.status = Status::Error;
        if !status.message.is_empty() {
            record.error_message = Some(status.message.as_str().into());
        }
    }

    // Our own attributes say more than a span's status can.
    let own_status = rest.take_string(attributes::STATUS);
    if let Some(status) = own_status.as_deref().and_then(Status::parse) {
        record.status = status;
    }
    if let Some(message) = rest.take_text(attributes::ERROR_MESSAGE) {
        record.error_message = Some(message);
    }
}

fn take_error_type(rest: &mut SpanAttributes, record: &mut Record, own_kind: Option<Kind>) {
    let conventional = rest.take_text(attributes::ERROR_TYPE);
    record.error_type = rest.take_text(attributes::EXACT_ERROR_TYPE);

    // On a span of ours the conventional attribute may be only the name of the row's status.
    if record.error_type.is_none() && own_kind.is_none() {
        record.error_type = conventional;
    }
}

/// Needs the row's status: every span has an end time, also that of a row which never ended.
fn take_times(rest: &mut SpanAttributes, record: &mut Record, span: &Span) {
    record.start_time = from_nanos(span.start_time_unix_nano);
    record.duration_ms = rest.take_float(attributes::DURATION_MS);
    if matches!(record.status, Status::Unfinished | Status::Pending) {
        return;
    }

    let end = span.end_time_unix_nano;
    record.end_time = Some(from_nanos(end));
    if record.duration_ms.is_none() {
        let elapsed_nanos = end.saturating_sub(span.start_time_unix_nano);
        record.duration_ms = Some(elapsed_nanos as f64 / NANOS_PER_MILLI);
    }
}

fn take_flags(rest: &mut SpanAttributes, record: &mut Record) {
    let names = rest.take_string(attributes::FLAGS).unwrap_or_default();
    for name in names.split(',') {
        record.flags.set_named(name);
    }
}

/// Keeps as attributes what OTLP has a field for, and a row has no column for.
fn put_fields_without_columns(
    rest: &mut SpanAttributes,
    record: &Record,
    span: &Span,
    scope: Option<&InstrumentationScope>,
) {
    // A message's direction already says its span's kind, unless the span is someone else's.
    let is_default_kind = matches!(span.kind(), SpanKind::Internal | SpanKind::Unspecified);
    if rest.has(names::FOREIGN) || (!record.kind.is_message() && !is_default_kind) {
        let kind = span.kind().as_str_name().trim_start_matches("SPAN_KIND_");
        rest.put(names::SPAN_KIND, kind.to_lowercase());
    }

    rest.put_unless_empty(names::TRACE_STATE, &span.trace_state);

    if let Some(scope) = scope
        && scope.name != OWN_SCOPE
    {
        rest.put_unless_empty(names::SCOPE_NAME, &scope.name);
        rest.put_unless_empty(names::SCOPE_VERSION, &scope.version);
    }
}

fn from_event(event: Event) -> SpanEvent {
    SpanEvent {
        time: units::rfc3339(from_nanos(event.time_unix_nano)),
        name: event.name,
        attributes: from_attributes(event.attributes),
    }
}

/// An empty object or list is stored as null.
fn json_column(value: &impl Serialize) -> Option<Text> {
    let json = serde_json::to_string(value).ok()?;
    if json == "{}" || json == "[]" {
        return None;
    }
    Some(json.into())
}
