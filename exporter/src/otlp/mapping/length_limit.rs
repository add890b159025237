//! OpenTelemetry's limit on the length of an attribute's value.

use mcp_trace_core::names;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as OtlpValue;
use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::Map;

use super::values::to_attributes;

/// Cuts each text in the attributes of a span, its events and its links, and marks the span if any
/// was longer. A reader tells which payload that was by its stated length.
pub(crate) fn limit_values(span: &mut Span, max_chars: usize) {
    let of_events = span.events.iter_mut().map(|event| &mut event.attributes);
    let of_links = span.links.iter_mut().map(|link| &mut link.attributes);

    let mut was_cut = false;
    for attribute in of_events
        .chain(of_links)
        .chain([&mut span.attributes])
        .flatten()
    {
        if let Some(value) = &mut attribute.value {
            was_cut |= cut(value, max_chars);
        }
    }

    if was_cut {
        span.attributes
            .retain(|attribute| attribute.key != names::CUT_BY);
        let mark = Map::from_iter([(names::CUT_BY.into(), "limit".into())]);
        span.attributes.extend(to_attributes(mark));
    }
}

/// Returns whether anything was cut.
fn cut(any: &mut AnyValue, max_chars: usize) -> bool {
    let mut was_cut = false;
    match &mut any.value {
        Some(OtlpValue::StringValue(text)) => {
            if let Some((end, _)) = text.char_indices().nth(max_chars) {
                text.truncate(end);
                was_cut = true;
            }
        }
        Some(OtlpValue::ArrayValue(array)) => {
            for item in &mut array.values {
                was_cut |= cut(item, max_chars);
            }
        }
        Some(OtlpValue::KvlistValue(map)) => {
            for member in map.values.iter_mut().filter_map(|pair| pair.value.as_mut()) {
                was_cut |= cut(member, max_chars);
            }
        }
        _ => {}
    }
    was_cut
}
