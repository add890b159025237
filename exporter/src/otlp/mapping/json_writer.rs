//! Writes OTLP/JSON with the `serde` support of `opentelemetry-proto`.

use std::io::{self, Write};

use mcp_trace_core::record::Record;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::groups::{OriginGroup, group_by_origin};
use super::to_span::to_whole_span;

/// The body of an export request.
pub(crate) fn batch_to_json(mut resource_spans: Vec<ResourceSpans>) -> io::Result<Vec<u8>> {
    for group in &mut resource_spans {
        for scope_spans in &mut group.scope_spans {
            for span in &mut scope_spans.spans {
                avoid_null_status(span);
            }
        }
    }
    let request = ExportTraceServiceRequest { resource_spans };
    Ok(serde_json::to_vec(&request)?)
}

/// Writes rows as one OTLP/JSON document, with nothing cut. Each row becomes a span only when it
/// is written, so a long session takes little more memory than its rows do.
pub fn write_rows_as_json<'a>(
    out: &mut dyn Write,
    rows: impl IntoIterator<Item = &'a Record>,
) -> io::Result<()> {
    let groups = group_by_origin(rows.into_iter().map(|row| (row, row)));
    let document = StreamedRequest {
        resource_spans: groups.into_iter().map(StreamedResourceSpans::new).collect(),
    };
    Ok(serde_json::to_writer(out, &document)?)
}

/// Sets the status "unset". No status at all would be written as `null`, which breaks a reader
/// that looks up `status.code`.
fn avoid_null_status(span: &mut Span) {
    span.status.get_or_insert_default();
}

/// An `ExportTraceServiceRequest` that holds rows in place of spans.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StreamedRequest<'a> {
    resource_spans: Vec<StreamedResourceSpans<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StreamedResourceSpans<'a> {
    resource: Resource,
    scope_spans: [StreamedScopeSpans<'a>; 1],
}

#[derive(Serialize)]
struct StreamedScopeSpans<'a> {
    scope: InstrumentationScope,
    #[serde(rename = "spans", serialize_with = "serialize_as_spans")]
    rows: Vec<&'a Record>,
}

impl<'a> StreamedResourceSpans<'a> {
    fn new(group: OriginGroup<'a, &'a Record>) -> Self {
        Self {
            resource: group.origin.resource(),
            scope_spans: [StreamedScopeSpans {
                scope: group.origin.scope(),
                rows: group.members,
            }],
        }
    }
}

fn serialize_as_spans<S: Serializer>(rows: &[&Record], serializer: S) -> Result<S::Ok, S::Error> {
    let mut spans = serializer.serialize_seq(Some(rows.len()))?;
    for row in rows {
        let mut span = to_whole_span(row);
        avoid_null_status(&mut span);
        spans.serialize_element(&span)?;
    }
    spans.end()
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::ids::Key;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn streamed_rows_are_an_export_request() {
        let row = Record {
            key: Key::below(None),
            start_time: 5,
            attributes: Some(r#"{"a":[1,null,{"b":0.5}]}"#.into()),
            ..Record::default()
        };
        let mut json = Vec::new();
        write_rows_as_json(&mut json, [&row]).unwrap();

        let request: ExportTraceServiceRequest = serde_json::from_slice(&json).unwrap();
        let span = &request.resource_spans[0].scope_spans[0].spans[0];
        assert_eq!(span.attributes, to_whole_span(&row).attributes);

        let document: Value = serde_json::from_slice(&json).unwrap();
        let span = &document["resourceSpans"][0]["scopeSpans"][0]["spans"][0];
        assert_eq!(span["traceId"], json!(row.key.trace));
        assert_eq!(span["startTimeUnixNano"], "5000");
        assert_eq!(span["status"]["code"], 0);
    }
}
