//! Where the store meets the OpenTelemetry SDK: our spans for its exporters, and its spans for our store.

use std::time::{Duration, UNIX_EPOCH};

use opentelemetry::trace::{
    Event, Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use serde_json::Value;

use super::proto;
use super::values::from_attributes;

fn to_key_values(attributes: impl IntoIterator<Item = (String, Value)>) -> Vec<KeyValue> {
    let convert = |(key, value): (String, Value)| match value {
        Value::String(text) => KeyValue::new(key, text),
        Value::Bool(flag) => KeyValue::new(key, flag),
        Value::Number(number) if number.is_i64() => {
            KeyValue::new(key, number.as_i64().unwrap_or_default())
        }
        Value::Number(number) => KeyValue::new(key, number.as_f64().unwrap_or_default()),
        // The SDK has neither maps nor mixed lists.
        other => KeyValue::new(key, other.to_string()),
    };
    attributes.into_iter().map(convert).collect()
}

pub(crate) fn to_resource(resource: &Value) -> Resource {
    Resource::builder_empty()
        .with_attributes(to_key_values(
            resource.as_object().cloned().unwrap_or_default(),
        ))
        .build()
}

pub(crate) fn to_span_data(span: proto::trace::v1::Span, scope: InstrumentationScope) -> SpanData {
    use proto::trace::v1::span::SpanKind as Wire;
    let time = |nanos| UNIX_EPOCH + Duration::from_nanos(nanos);
    let span_id = |bytes: &[u8]| SpanId::from_bytes(bytes.try_into().unwrap_or_default());
    let context = |trace: &[u8], span: &[u8], state: &str| {
        let trace = TraceId::from_bytes(trace.try_into().unwrap_or_default());
        SpanContext::new(
            trace,
            span_id(span),
            TraceFlags::SAMPLED,
            false,
            state.parse().unwrap_or_default(),
        )
    };
    let attributes = |wire| to_key_values(from_attributes(wire));
    let span_kind = match span.kind() {
        Wire::Server => SpanKind::Server,
        Wire::Client => SpanKind::Client,
        Wire::Producer => SpanKind::Producer,
        Wire::Consumer => SpanKind::Consumer,
        Wire::Internal | Wire::Unspecified => SpanKind::Internal,
    };
    let (mut events, mut links) = (SpanEvents::default(), SpanLinks::default());
    events.events.extend(
        span.events
            .into_iter()
            .map(|e| Event::new(e.name, time(e.time_unix_nano), attributes(e.attributes), 0)),
    );
    links.links.extend(span.links.into_iter().map(|l| {
        Link::new(
            context(&l.trace_id, &l.span_id, ""),
            attributes(l.attributes),
            0,
        )
    }));
    SpanData {
        span_context: context(&span.trace_id, &span.span_id, &span.trace_state),
        parent_span_id: span_id(&span.parent_span_id),
        parent_span_is_remote: span_kind == SpanKind::Server && !span.parent_span_id.is_empty(),
        span_kind,
        name: span.name.into(),
        start_time: time(span.start_time_unix_nano),
        end_time: time(span.end_time_unix_nano),
        attributes: attributes(span.attributes),
        dropped_attributes_count: 0,
        events,
        links,
        status: span
            .status
            .map_or(Status::Unset, |status| Status::error(status.message)),
        instrumentation_scope: scope,
    }
}
