//! Writes OTLP/JSON with the `serde` support of `opentelemetry-proto`.

use std::borrow::Borrow;
use std::io::{self, Write};

use mcp_trace_core::record::Record;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::groups::group_by_origin;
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

/// Writes rows as one OTLP/JSON document, with nothing cut. `row_at` gives the row at each of the
/// places. A row becomes a span only when it is written, so a long session takes little memory.
pub fn write_rows_as_json<P: Copy, R: Borrow<Record>>(
    out: &mut dyn Write,
    places: impl IntoIterator<Item = P>,
    row_at: impl Fn(P) -> R,
) -> io::Result<()> {
    let span_at = |place| to_whole_span(row_at(place).borrow());
    let groups = group_by_origin(places.into_iter().map(|place| (row_at(place), place)));

    let mut resource_spans = Vec::new();
    for group in groups {
        let scope_spans = StreamedScopeSpans {
            scope: group.origin.scope(),
            spans: StreamedSpans {
                places: group.members,
                span_at: &span_at,
            },
        };
        resource_spans.push(StreamedResourceSpans {
            resource: group.origin.resource(),
            scope_spans: [scope_spans],
        });
    }
    Ok(serde_json::to_writer(
        out,
        &StreamedRequest { resource_spans },
    )?)
}

/// Sets the status "unset". No status at all would be written as `null`, which breaks a reader
/// that looks up `status.code`.
fn avoid_null_status(span: &mut Span) {
    span.status.get_or_insert_default();
}

/// An `ExportTraceServiceRequest` with something else in place of each list of spans.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StreamedRequest<S> {
    resource_spans: Vec<StreamedResourceSpans<S>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StreamedResourceSpans<S> {
    resource: Resource,
    scope_spans: [StreamedScopeSpans<S>; 1],
}

#[derive(Serialize)]
struct StreamedScopeSpans<S> {
    scope: InstrumentationScope,
    spans: S,
}

struct StreamedSpans<'a, P> {
    places: Vec<P>,
    span_at: &'a dyn Fn(P) -> Span,
}

impl<P: Copy> Serialize for StreamedSpans<'_, P> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut spans = serializer.serialize_seq(Some(self.places.len()))?;
        for &place in &self.places {
            let mut span = (self.span_at)(place);
            avoid_null_status(&mut span);
            spans.serialize_element(&span)?;
        }
        spans.end()
    }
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
        write_rows_as_json(&mut json, [&row], |row| row).unwrap();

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
