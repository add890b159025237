//! Reads OTLP/JSON, and the dialects of Jaeger and Tempo.
//!
//! The `serde` support of `opentelemetry-proto` refuses their base64 ids and named enums. This
//! reader also forgives: what is missing or malformed is read as empty or zero.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_trace_core::record::Record;
use opentelemetry_proto::tonic::common::v1::any_value::Value as OtlpValue;
use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use serde_json::Value;

use super::groups::from_resource_spans;
use super::jaeger_reader;

/// Where a document may have its spans, as JSON pointers.
const GROUP_POINTERS: [&str; 4] = [
    "/resourceSpans",        // OTLP
    "/batches",              // Tempo's first API
    "/result/resourceSpans", // Jaeger
    "/trace/resourceSpans",  // Tempo's second API
];
/// What the Collector's file exporter writes between the spans, if other pipelines use it too.
const OTHER_TELEMETRY: [&str; 3] = ["resourceLogs", "resourceMetrics", "resourceProfiles"];
pub(super) const TRACE_ID_BYTES: usize = 16;
pub(super) const SPAN_ID_BYTES: usize = 8;

/// The rows in one document, or `None` if it is neither OTLP/JSON nor a download from Jaeger.
pub fn rows_from_json(document: &Value) -> Option<Vec<Record>> {
    let groups = GROUP_POINTERS
        .into_iter()
        .filter_map(|pointer| document.pointer(pointer))
        .find(|groups| groups.is_array());
    if let Some(groups) = groups {
        return Some(from_resource_spans(read_list(groups, read_resource_spans)));
    }

    // A request with nothing in it is written as an empty object.
    let members = document.as_object()?;
    if members.is_empty() || OTHER_TELEMETRY.iter().any(|key| members.contains_key(*key)) {
        return Some(Vec::new());
    }
    jaeger_reader::read_download(document).map(from_resource_spans)
}

fn read_resource_spans(group: &Value) -> ResourceSpans {
    let resource = Resource {
        attributes: read_attributes(&group["resource"]["attributes"]),
        ..Resource::default()
    };
    // The second name is the one from before OTLP 1.0.
    let scopes = group
        .get("scopeSpans")
        .unwrap_or(&group["instrumentationLibrarySpans"]);
    ResourceSpans {
        resource: Some(resource),
        scope_spans: read_list(scopes, read_scope_spans),
        ..ResourceSpans::default()
    }
}

fn read_scope_spans(group: &Value) -> ScopeSpans {
    let scope = InstrumentationScope {
        name: read_text(&group["scope"]["name"]),
        version: read_text(&group["scope"]["version"]),
        ..InstrumentationScope::default()
    };
    ScopeSpans {
        scope: Some(scope),
        spans: read_list(&group["spans"], read_span),
        ..ScopeSpans::default()
    }
}

fn read_span(span: &Value) -> Span {
    let status = Status {
        message: read_text(&span["status"]["message"]),
        code: read_enum(&span["status"]["code"], StatusCode::from_str_name),
    };
    Span {
        trace_id: read_id(&span["traceId"], TRACE_ID_BYTES),
        span_id: read_id(&span["spanId"], SPAN_ID_BYTES),
        parent_span_id: read_id(&span["parentSpanId"], SPAN_ID_BYTES),
        trace_state: read_text(&span["traceState"]),
        name: read_text(&span["name"]),
        kind: read_enum(&span["kind"], SpanKind::from_str_name),
        start_time_unix_nano: read_scalar(&span["startTimeUnixNano"]),
        end_time_unix_nano: read_scalar(&span["endTimeUnixNano"]),
        attributes: read_attributes(&span["attributes"]),
        events: read_list(&span["events"], read_event),
        links: read_list(&span["links"], read_link),
        status: Some(status),
        ..Span::default()
    }
}

fn read_event(event: &Value) -> Event {
    Event {
        time_unix_nano: read_scalar(&event["timeUnixNano"]),
        name: read_text(&event["name"]),
        attributes: read_attributes(&event["attributes"]),
        ..Event::default()
    }
}

fn read_link(link: &Value) -> Link {
    Link {
        trace_id: read_id(&link["traceId"], TRACE_ID_BYTES),
        span_id: read_id(&link["spanId"], SPAN_ID_BYTES),
        attributes: read_attributes(&link["attributes"]),
        ..Link::default()
    }
}

fn read_attributes(list: &Value) -> Vec<KeyValue> {
    read_list(list, |pair| KeyValue {
        key: read_text(&pair["key"]),
        value: Some(read_any_value(&pair["value"])),
        ..KeyValue::default()
    })
}

/// Reads an object such as `{"intValue": "1"}`, by the first member that names a type.
fn read_any_value(any: &Value) -> AnyValue {
    let Some(members) = any.as_object() else {
        return AnyValue::default();
    };
    let value = members
        .iter()
        .find_map(|(type_name, value)| read_typed_value(type_name, value));
    AnyValue { value }
}

fn read_typed_value(type_name: &str, value: &Value) -> Option<OtlpValue> {
    Some(match type_name {
        "stringValue" => OtlpValue::StringValue(read_text(value)),
        "boolValue" => OtlpValue::BoolValue(read_scalar(value)),
        "intValue" => OtlpValue::IntValue(read_scalar(value)),
        "doubleValue" => OtlpValue::DoubleValue(read_scalar(value)),
        "bytesValue" => OtlpValue::BytesValue(BASE64_STANDARD.decode(read_text(value)).ok()?),
        "arrayValue" => OtlpValue::ArrayValue(ArrayValue {
            values: read_list(&value["values"], read_any_value),
        }),
        "kvlistValue" => OtlpValue::KvlistValue(KeyValueList {
            values: read_attributes(&value["values"]),
        }),
        _ => return None,
    })
}

pub(super) fn read_list<T>(list: &Value, read_item: impl Fn(&Value) -> T) -> Vec<T> {
    match list.as_array() {
        Some(items) => items.iter().map(read_item).collect(),
        None => Vec::new(),
    }
}

pub(super) fn read_text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// Reads a number or a boolean, in quotes or not.
pub(super) fn read_scalar<T: FromStr + Default>(value: &Value) -> T {
    let text = match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    // Some tools write every number as a float.
    let text = text.strip_suffix(".0").unwrap_or(&text);
    text.parse().unwrap_or_default()
}

/// Reads a value of an enum, by its name or its number.
fn read_enum<E: Into<i32>>(value: &Value, from_name: fn(&str) -> Option<E>) -> i32 {
    match value.as_str().and_then(from_name) {
        Some(named) => named.into(),
        None => read_scalar(value),
    }
}

/// Reads an id of that many bytes: in hex, with or without its leading zeros, or in base64.
pub(super) fn read_id(value: &Value, length: usize) -> Vec<u8> {
    let text = value.as_str().unwrap_or_default();
    // Base64 of 8 or 16 bytes ends in `=`, so it never reads as hex.
    if text.len() <= length * 2
        && let Ok(id) = u128::from_str_radix(text, 16)
    {
        let bytes = id.to_be_bytes();
        return bytes[bytes.len() - length..].into();
    }
    BASE64_STANDARD.decode(text).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_is_hex_or_base64() {
        for text in ["0000000000000102", "102", "AAAAAAAAAQI="] {
            let id = read_id(&json!(text), SPAN_ID_BYTES);
            assert_eq!(id, [0, 0, 0, 0, 0, 0, 1, 2], "{text}");
        }
        assert!(read_id(&Value::Null, SPAN_ID_BYTES).is_empty());
    }

    #[test]
    fn an_enum_is_a_name_or_a_number() {
        for kind in [json!("SPAN_KIND_SERVER"), json!(2), json!("2"), json!(2.0)] {
            assert_eq!(read_enum(&kind, SpanKind::from_str_name), 2, "{kind}");
        }
    }
}
