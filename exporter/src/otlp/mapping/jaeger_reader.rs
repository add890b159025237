//! Reads what Jaeger's "Download JSON" gives, which is a format of its own.

use mcp_trace_core::names;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use serde_json::{Map, Value};

use super::attributes::SpanAttributes;
use super::json_reader::{
    SPAN_ID_BYTES, TRACE_ID_BYTES, read_id, read_list, read_scalar, read_text,
};
use super::values::{to_attributes, to_nanos};

/// The spans of a download, or of one of its traces. `None` if the document is neither.
pub(super) fn read_download(document: &Value) -> Option<Vec<ResourceSpans>> {
    let traces = match document["data"].as_array() {
        Some(traces) => traces.as_slice(),
        None => std::slice::from_ref(document),
    };

    let mut groups = Vec::new();
    for trace in traces {
        for span in trace["spans"].as_array()? {
            let process_id = read_text(&span["processID"]);
            let process = span.get("process").filter(|process| process.is_object());
            groups.push(read_group(
                span,
                process.unwrap_or(&trace["processes"][&process_id]),
            ));
        }
    }
    Some(groups)
}

/// One span, under its resource and its scope.
fn read_group(span: &Value, process: &Value) -> ResourceSpans {
    let mut resource = read_tags(&process["tags"]);
    resource.insert(names::SERVICE_NAME.into(), process["serviceName"].clone());

    // Jaeger makes a tag of each field of OTLP that it has no place for.
    let mut tags = SpanAttributes::new(read_tags(&span["tags"]));
    let scope = InstrumentationScope {
        name: take_either(&mut tags, [names::SCOPE_NAME, "otel.library.name"]),
        version: take_either(&mut tags, [names::SCOPE_VERSION, "otel.library.version"]),
        ..InstrumentationScope::default()
    };
    let scope_spans = ScopeSpans {
        scope: Some(scope),
        spans: vec![read_span(span, tags)],
        ..ScopeSpans::default()
    };
    ResourceSpans {
        resource: Some(Resource {
            attributes: to_attributes(resource),
            ..Resource::default()
        }),
        scope_spans: vec![scope_spans],
        ..ResourceSpans::default()
    }
}

fn take_either(tags: &mut SpanAttributes, names: [&str; 2]) -> String {
    let [newer, older] = names.map(|name| tags.take_string(name));
    newer.or(older).unwrap_or_default()
}

fn read_span(span: &Value, mut tags: SpanAttributes) -> Span {
    let trace_id = read_id(&span["traceID"], TRACE_ID_BYTES);
    let mut links = read_list(&span["references"], read_reference);
    let references = span["references"].as_array().map_or(&[][..], Vec::as_slice);
    let is_parent = |(reference, link): (&Value, &Link)| {
        reference["refType"] == "CHILD_OF" && link.trace_id == trace_id
    };
    let parent = references.iter().zip(&links).position(is_parent);

    let kind = tags.take_string("span.kind").unwrap_or_default();
    let kind = SpanKind::from_str_name(&format!("SPAN_KIND_{}", kind.to_uppercase()));
    let start: i64 = read_scalar(&span["startTime"]);
    let duration: i64 = read_scalar(&span["duration"]);
    tags.remove("internal.span.format");

    Span {
        trace_id,
        span_id: read_id(&span["spanID"], SPAN_ID_BYTES),
        parent_span_id: parent
            .map(|at| links.remove(at).span_id)
            .unwrap_or_default(),
        trace_state: tags.take_string("w3c.tracestate").unwrap_or_default(),
        name: read_text(&span["operationName"]),
        kind: kind.unwrap_or(SpanKind::Internal) as i32,
        start_time_unix_nano: to_nanos(start),
        end_time_unix_nano: to_nanos(start.saturating_add(duration)),
        status: take_status(&mut tags),
        attributes: to_attributes(tags.into_map()),
        events: read_list(&span["logs"], read_log),
        links,
        ..Span::default()
    }
}

fn take_status(tags: &mut SpanAttributes) -> Option<Status> {
    let code = tags.take_string("otel.status_code").unwrap_or_default();
    let flag = tags.take_string("error").unwrap_or_default();
    let message = tags
        .take_string("otel.status_description")
        .unwrap_or_default();
    if code != "ERROR" && flag != "true" {
        return None;
    }
    Some(Status {
        message,
        code: StatusCode::Error as i32,
    })
}

fn read_reference(reference: &Value) -> Link {
    Link {
        trace_id: read_id(&reference["traceID"], TRACE_ID_BYTES),
        span_id: read_id(&reference["spanID"], SPAN_ID_BYTES),
        ..Link::default()
    }
}

fn read_log(log: &Value) -> Event {
    let mut fields = SpanAttributes::new(read_tags(&log["fields"]));
    Event {
        time_unix_nano: to_nanos(read_scalar(&log["timestamp"])),
        name: fields.take_string("event").unwrap_or_default(),
        attributes: to_attributes(fields.into_map()),
        ..Event::default()
    }
}

fn read_tags(tags: &Value) -> Map<String, Value> {
    let read_tag = |tag: &Value| {
        let value = match (tag["type"].as_str(), &tag["value"]) {
            // A number that a browser would round comes in quotes.
            (Some("int64"), number) => read_scalar::<i64>(number).into(),
            (Some("float64"), number) => read_scalar::<f64>(number).into(),
            (_, other) => other.clone(),
        };
        (read_text(&tag["key"]), value)
    };
    read_list(tags, read_tag).into_iter().collect()
}
