//! OTLP/JSON. The reader also takes the dialects of Jaeger and Tempo, with their base64 ids and named enums, which the
//! `serde` support of `opentelemetry-proto` refuses.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::proto::common::v1::any_value::Value as Any;
use super::proto::common::v1::{
    AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList,
};
use super::proto::resource::v1::Resource;
use super::proto::trace::v1::span::{Event, Link, SpanKind};
use super::proto::trace::v1::status::StatusCode;
use super::proto::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};

/// The spans of one document, or `None` if it is not OTLP/JSON.
pub fn read_otlp_json(document: &Value) -> Option<Vec<ResourceSpans>> {
    let places = [
        "/resourceSpans",
        "/batches",
        "/result/resourceSpans",
        "/trace/resourceSpans",
    ];
    let groups = places
        .into_iter()
        .find_map(|place| document.pointer(place).filter(|groups| groups.is_array()))?;
    Some(each(groups, |group| ResourceSpans {
        resource: Some(Resource {
            attributes: read_attributes(&group["resource"]["attributes"]),
            ..Default::default()
        }),
        scope_spans: each(
            group
                .get("scopeSpans")
                .unwrap_or(&group["instrumentationLibrarySpans"]),
            |scoped| {
                let (name, version) = (
                    text(&scoped["scope"]["name"]),
                    text(&scoped["scope"]["version"]),
                );
                let scope = Some(InstrumentationScope {
                    name,
                    version,
                    ..Default::default()
                });
                ScopeSpans {
                    scope,
                    spans: each(&scoped["spans"], read_span),
                    ..Default::default()
                }
            },
        ),
        ..Default::default()
    }))
}

fn each<T>(list: &Value, read: impl Fn(&Value) -> T) -> Vec<T> {
    list.as_array().into_iter().flatten().map(read).collect()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn number<T: std::str::FromStr + Default>(value: &Value) -> T {
    // Some tools write every number as a float.
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), String::from);
    text.strip_suffix(".0")
        .unwrap_or(&text)
        .parse()
        .unwrap_or_default()
}

fn read_id(value: &Value, bytes: usize) -> Vec<u8> {
    let text = value.as_str().unwrap_or_default();
    // Base64 of 8 or 16 bytes ends in `=`, so it never reads as hex.
    match u128::from_str_radix(text, 16) {
        Ok(id) if text.len() <= bytes * 2 => id.to_be_bytes()[16 - bytes..].into(),
        _ => BASE64_STANDARD.decode(text).unwrap_or_default(),
    }
}

fn read_attributes(list: &Value) -> Vec<KeyValue> {
    each(list, |pair| KeyValue {
        key: text(&pair["key"]),
        value: Some(read_any(&pair["value"])),
        ..Default::default()
    })
}

fn read_any(value: &Value) -> AnyValue {
    let read = |(kind, inner): (&String, &Value)| match kind.as_str() {
        "stringValue" => Some(Any::StringValue(text(inner))),
        "boolValue" => Some(Any::BoolValue(number(inner))),
        "intValue" => Some(Any::IntValue(number(inner))),
        "doubleValue" => Some(Any::DoubleValue(number(inner))),
        "bytesValue" => BASE64_STANDARD
            .decode(text(inner))
            .ok()
            .map(Any::BytesValue),
        "arrayValue" => Some(Any::ArrayValue(ArrayValue {
            values: each(&inner["values"], read_any),
        })),
        "kvlistValue" => Some(Any::KvlistValue(KeyValueList {
            values: read_attributes(&inner["values"]),
        })),
        _ => None,
    };
    AnyValue {
        value: value
            .as_object()
            .and_then(|members| members.iter().find_map(read)),
    }
}

fn read_span(span: &Value) -> Span {
    let (kind, code) = (&span["kind"], &span["status"]["code"]);
    Span {
        trace_id: read_id(&span["traceId"], 16),
        span_id: read_id(&span["spanId"], 8),
        parent_span_id: read_id(&span["parentSpanId"], 8),
        trace_state: text(&span["traceState"]),
        name: text(&span["name"]),
        kind: SpanKind::from_str_name(&text(kind)).map_or_else(|| number(kind), Into::into),
        start_time_unix_nano: number(&span["startTimeUnixNano"]),
        end_time_unix_nano: number(&span["endTimeUnixNano"]),
        attributes: read_attributes(&span["attributes"]),
        events: each(&span["events"], |event| Event {
            time_unix_nano: number(&event["timeUnixNano"]),
            name: text(&event["name"]),
            attributes: read_attributes(&event["attributes"]),
            ..Default::default()
        }),
        links: each(&span["links"], |link| Link {
            trace_id: read_id(&link["traceId"], 16),
            span_id: read_id(&link["spanId"], 8),
            attributes: read_attributes(&link["attributes"]),
            ..Default::default()
        }),
        status: Some(Status {
            message: text(&span["status"]["message"]),
            code: StatusCode::from_str_name(&text(code)).map_or_else(|| number(code), Into::into),
        }),
        ..Default::default()
    }
}

/// The body of an export request.
pub fn write_otlp_json(groups: &[ResourceSpans]) -> Value {
    let scoped = |scoped: &ScopeSpans| {
        let scope = scoped
            .scope
            .as_ref()
            .map(|scope| json!({"name": scope.name, "version": scope.version}));
        json!({"scope": scope, "spans": list(&scoped.spans, write_span)})
    };
    let group = |group: &ResourceSpans| {
        let attributes = write_attributes(
            group
                .resource
                .as_ref()
                .map_or(&[], |resource| &resource.attributes),
        );
        json!({"resource": {"attributes": attributes}, "scopeSpans": list(&group.scope_spans, scoped)})
    };
    json!({"resourceSpans": list(groups, group)})
}

fn list<T>(items: &[T], write: impl Fn(&T) -> Value) -> Value {
    items.iter().map(write).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn write_attributes(attributes: &[KeyValue]) -> Value {
    list(
        attributes,
        |pair| json!({"key": pair.key, "value": pair.value.as_ref().map(write_any)}),
    )
}

fn write_any(value: &AnyValue) -> Value {
    match &value.value {
        Some(Any::StringValue(text)) => json!({"stringValue": text}),
        Some(Any::BoolValue(flag)) => json!({"boolValue": flag}),
        Some(Any::IntValue(number)) => json!({"intValue": number.to_string()}),
        Some(Any::DoubleValue(number)) => json!({"doubleValue": number}),
        Some(Any::BytesValue(bytes)) => json!({"bytesValue": BASE64_STANDARD.encode(bytes)}),
        Some(Any::ArrayValue(array)) => {
            json!({"arrayValue": {"values": list(&array.values, write_any)}})
        }
        Some(Any::KvlistValue(members)) => {
            json!({"kvlistValue": {"values": write_attributes(&members.values)}})
        }
        Some(Any::StringValueStrindex(_)) | None => json!({}),
    }
}

fn write_span(span: &Span) -> Value {
    json!({
        "traceId": hex(&span.trace_id),
        "spanId": hex(&span.span_id),
        "parentSpanId": hex(&span.parent_span_id),
        "traceState": span.trace_state,
        "flags": span.flags,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": span.start_time_unix_nano.to_string(),
        "endTimeUnixNano": span.end_time_unix_nano.to_string(),
        "attributes": write_attributes(&span.attributes),
        "events": list(&span.events, |event| json!({
            "timeUnixNano": event.time_unix_nano.to_string(),
            "name": event.name,
            "attributes": write_attributes(&event.attributes),
        })),
        "links": list(&span.links, |link| json!({
            "traceId": hex(&link.trace_id),
            "spanId": hex(&link.span_id),
            "attributes": write_attributes(&link.attributes),
        })),
        "status": span.status.as_ref().map_or(json!({}), |status| json!({"code": status.code, "message": status.message})),
    })
}
