//! OTLP's spans as those of the OpenTelemetry SDK, for its exporters.
//!
//! The SDK holds less than OTLP does. It has no nulls, maps or mixed lists, so any value that is
//! not a string, number or boolean goes as its JSON text.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use opentelemetry::trace::{
    Event, Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::common::v1 as otlp_common;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use serde_json::{Map, Value};

use super::values::from_attributes;

pub(crate) fn to_resource(attributes: Map<String, Value>) -> Resource {
    Resource::builder_empty()
        .with_attributes(to_key_values(attributes))
        .build()
}

/// The spans of a batch, without their resource: an exporter is told that beforehand.
pub(crate) fn to_span_data(batch: Vec<otlp::ResourceSpans>) -> Vec<SpanData> {
    let mut converted = Vec::new();
    for scope_spans in batch.into_iter().flat_map(|group| group.scope_spans) {
        let scope = convert_scope(scope_spans.scope.unwrap_or_default());
        for span in scope_spans.spans {
            converted.push(convert_span(span, scope.clone()));
        }
    }
    converted
}

/// The batch's resource, if it has only one and [`to_span_data`] would lose nothing of the batch.
#[cfg(feature = "opentelemetry-otlp")]
pub(crate) fn resource_if_lossless(batch: &[otlp::ResourceSpans]) -> Option<Resource> {
    let resource = batch.first()?.resource.as_ref()?;
    if !are_scalars(&resource.attributes) {
        return None;
    }
    for group in batch {
        let mut spans = group.scope_spans.iter().flat_map(|scoped| &scoped.spans);
        if group.resource.as_ref() != Some(resource) || !spans.all(converts_losslessly) {
            return None;
        }
    }
    Some(to_resource(from_attributes(resource.attributes.clone())))
}

#[cfg(feature = "opentelemetry-otlp")]
fn converts_losslessly(span: &otlp::Span) -> bool {
    // The SDK drops a trace state that it finds invalid, and has no unspecified kind.
    span.trace_state.is_empty()
        && span.kind() != otlp::span::SpanKind::Unspecified
        && span.dropped_events_count == 0
        && are_scalars(&span.attributes)
        && span
            .events
            .iter()
            .all(|event| are_scalars(&event.attributes))
        && span.links.iter().all(|link| are_scalars(&link.attributes))
}

#[cfg(feature = "opentelemetry-otlp")]
fn are_scalars(attributes: &[otlp_common::KeyValue]) -> bool {
    use otlp_common::any_value::Value::{BoolValue, DoubleValue, IntValue, StringValue};
    attributes.iter().all(|attribute| {
        let value = attribute.value.as_ref().and_then(|any| any.value.as_ref());
        matches!(
            value,
            Some(StringValue(_) | BoolValue(_) | IntValue(_) | DoubleValue(_))
        )
    })
}

fn convert_scope(scope: otlp_common::InstrumentationScope) -> InstrumentationScope {
    InstrumentationScope::builder(scope.name)
        .with_version(scope.version)
        .build()
}

fn convert_span(span: otlp::Span, scope: InstrumentationScope) -> SpanData {
    let span_kind = convert_kind(span.kind());
    let status = match span.status {
        // A span of ours has a status only if it failed.
        Some(status) => Status::error(status.message),
        None => Status::Unset,
    };

    let mut events = SpanEvents::default();
    events.events = span.events.into_iter().map(convert_event).collect();
    let mut links = SpanLinks::default();
    links.links = span.links.into_iter().map(convert_link).collect();

    SpanData {
        span_context: span_context(&span.trace_id, &span.span_id, &span.trace_state),
        parent_span_id: span_id(&span.parent_span_id),
        parent_span_is_remote: span_kind == SpanKind::Server && !span.parent_span_id.is_empty(),
        span_kind,
        name: span.name.into(),
        start_time: system_time(span.start_time_unix_nano),
        end_time: system_time(span.end_time_unix_nano),
        attributes: convert_attributes(span.attributes),
        dropped_attributes_count: 0,
        events,
        links,
        status,
        instrumentation_scope: scope,
    }
}

fn convert_kind(kind: otlp::span::SpanKind) -> SpanKind {
    use otlp::span::SpanKind as OtlpKind;
    match kind {
        OtlpKind::Server => SpanKind::Server,
        OtlpKind::Client => SpanKind::Client,
        OtlpKind::Producer => SpanKind::Producer,
        OtlpKind::Consumer => SpanKind::Consumer,
        OtlpKind::Internal | OtlpKind::Unspecified => SpanKind::Internal,
    }
}

fn convert_event(event: otlp::span::Event) -> Event {
    Event::new(
        event.name,
        system_time(event.time_unix_nano),
        convert_attributes(event.attributes),
        event.dropped_attributes_count,
    )
}

fn convert_link(link: otlp::span::Link) -> Link {
    Link::new(
        span_context(&link.trace_id, &link.span_id, &link.trace_state),
        convert_attributes(link.attributes),
        link.dropped_attributes_count,
    )
}

fn convert_attributes(attributes: Vec<otlp_common::KeyValue>) -> Vec<KeyValue> {
    to_key_values(from_attributes(attributes))
}

fn to_key_values(attributes: Map<String, Value>) -> Vec<KeyValue> {
    attributes
        .into_iter()
        .map(|(key, value)| KeyValue::new(key, convert_value(value)))
        .collect()
}

fn convert_value(value: Value) -> opentelemetry::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        other => other.to_string().into(),
    }
}

fn span_context(trace: &[u8], span: &[u8], trace_state: &str) -> SpanContext {
    let trace_id = TraceId::from_bytes(trace.try_into().unwrap_or_default());
    let is_remote = false;
    SpanContext::new(
        trace_id,
        span_id(span),
        TraceFlags::SAMPLED,
        is_remote,
        trace_state.parse().unwrap_or_default(),
    )
}

/// No bytes give the SDK's invalid id, which stands for "no parent".
fn span_id(bytes: &[u8]) -> SpanId {
    SpanId::from_bytes(bytes.try_into().unwrap_or_default())
}

fn system_time(unix_nanos: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(unix_nanos)
}
