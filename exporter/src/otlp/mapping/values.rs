//! Ids, times and JSON values in the forms that OTLP has for them, and back.

use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::units::Micros;
use opentelemetry_proto::tonic::common::v1::any_value::Value as OtlpValue;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList};
use serde_json::{Map, Value};

const NANOS_PER_MICRO: u64 = 1000;

pub(super) fn trace_id_bytes(TraceId(id): TraceId) -> Vec<u8> {
    id.to_be_bytes().into()
}

pub(super) fn span_id_bytes(SpanId(id): SpanId) -> Vec<u8> {
    id.to_be_bytes().into()
}

/// OTLP has no time before the epoch.
pub(super) fn to_nanos(time: Micros) -> u64 {
    (time.max(0) as u64).saturating_mul(NANOS_PER_MICRO)
}

pub(super) fn from_nanos(nanos: u64) -> Micros {
    (nanos / NANOS_PER_MICRO) as Micros
}

pub(super) fn to_attributes(members: Map<String, Value>) -> Vec<KeyValue> {
    members
        .into_iter()
        .map(|(key, value)| KeyValue {
            key,
            value: Some(to_any_value(value)),
            ..KeyValue::default()
        })
        .collect()
}

pub(super) fn from_attributes(attributes: Vec<KeyValue>) -> Map<String, Value> {
    attributes
        .into_iter()
        .map(|pair| (pair.key, pair.value.map_or(Value::Null, from_any_value)))
        .collect()
}

fn to_any_value(value: Value) -> AnyValue {
    let value = match value {
        Value::Null => None,
        Value::Bool(flag) => Some(OtlpValue::BoolValue(flag)),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => Some(OtlpValue::IntValue(integer)),
            None => number.as_f64().map(OtlpValue::DoubleValue),
        },
        Value::String(text) => Some(OtlpValue::StringValue(text)),
        Value::Array(items) => Some(OtlpValue::ArrayValue(ArrayValue {
            values: items.into_iter().map(to_any_value).collect(),
        })),
        Value::Object(members) => Some(OtlpValue::KvlistValue(KeyValueList {
            values: to_attributes(members),
        })),
    };
    AnyValue { value }
}

fn from_any_value(any: AnyValue) -> Value {
    let Some(value) = any.value else {
        return Value::Null;
    };
    match value {
        OtlpValue::BoolValue(flag) => flag.into(),
        OtlpValue::IntValue(number) => number.into(),
        OtlpValue::DoubleValue(number) => number.into(),
        OtlpValue::StringValue(text) => text.into(),
        OtlpValue::BytesValue(bytes) => BASE64_STANDARD.encode(bytes).into(),
        OtlpValue::ArrayValue(array) => array.values.into_iter().map(from_any_value).collect(),
        OtlpValue::KvlistValue(list) => from_attributes(list.values).into(),
        // An index into a table of strings, which only profiles have.
        OtlpValue::StringValueStrindex(_) => Value::Null,
    }
}
