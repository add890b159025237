//! JSON values as OpenTelemetry attribute values, and back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::proto::common::v1::any_value::Value as Any;
use super::proto::common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList};

pub(super) fn to_any(value: Value) -> AnyValue {
    let value = match value {
        Value::Null => None,
        Value::Bool(flag) => Some(Any::BoolValue(flag)),
        Value::Number(number) => number
            .as_i64()
            .map(Any::IntValue)
            .or(number.as_f64().map(Any::DoubleValue)),
        Value::String(text) => Some(Any::StringValue(text)),
        Value::Array(items) => Some(Any::ArrayValue(ArrayValue {
            values: items.into_iter().map(to_any).collect(),
        })),
        Value::Object(members) => Some(Any::KvlistValue(KeyValueList {
            values: to_attributes(members),
        })),
    };
    AnyValue { value }
}

pub(super) fn from_any(value: AnyValue) -> Value {
    match value.value {
        Some(Any::BoolValue(flag)) => flag.into(),
        Some(Any::IntValue(number)) => number.into(),
        Some(Any::DoubleValue(number)) => number.into(),
        Some(Any::StringValue(text)) => text.into(),
        Some(Any::BytesValue(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        Some(Any::ArrayValue(array)) => array.values.into_iter().map(from_any).collect(),
        Some(Any::KvlistValue(list)) => from_attributes(list.values).into(),
        // An index into a table of strings, which only profiles have.
        Some(Any::StringValueStrindex(_)) | None => Value::Null,
    }
}

pub(super) fn to_attributes(members: Map<String, Value>) -> Vec<KeyValue> {
    members
        .into_iter()
        .map(|(key, value)| KeyValue {
            key,
            value: Some(to_any(value)),
            ..KeyValue::default()
        })
        .collect()
}

pub(super) fn from_attributes(attributes: Vec<KeyValue>) -> Map<String, Value> {
    attributes
        .into_iter()
        .map(|pair| (pair.key, pair.value.map_or(Value::Null, from_any)))
        .collect()
}
