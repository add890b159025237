//! Where the store meets the OpenTelemetry SDK: our spans for its exporters, and its spans for our store.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use opentelemetry::trace::{
    Event, Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanExporter, SpanLinks};
use serde_json::Value;

use super::proto;
use super::span::from_resource_spans;
use super::values::from_attributes;
use crate::store::{Retention, Store};

/// A [`SpanExporter`] that writes an mcp-trace store, for an OpenTelemetry pipeline of your own.
///
/// Each batch is in a finished, synced Parquet file when `export` returns, and small files are merged as they gather.
/// Use it behind a batch processor. Spans that follow the conventions for MCP become requests and notifications.
///
/// ```
/// use opentelemetry::trace::{Tracer, TracerProvider};
/// # let dir = tempfile::tempdir()?;
/// let exporter = mcp_trace_exporter::ParquetExporter::new(dir.path());
/// let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder().with_batch_exporter(exporter).build();
/// provider.tracer("app").in_span("work", |_| ());
/// provider.shutdown()?;
/// # assert_eq!(std::fs::read_dir(dir.path().join("spans"))?.count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ParquetExporter {
    store: Store,
    resource: ResourceAttributesWithSchema,
}

impl ParquetExporter {
    /// An exporter to the store in this directory, which is created with the first batch.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            store: Store::new(dir),
            resource: ResourceAttributesWithSchema::default(),
        }
    }
}

impl SpanExporter for ParquetExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let records = from_resource_spans(group_spans_by_resource_and_scope(batch, &self.resource));
        self.store
            .add(records)
            .map_err(|error| OTelSdkError::InternalFailure(error.to_string()))?;
        // The batch is stored, so a failed merge must not make the caller send it again.
        let _ = self.store.tidy(&Retention::default());
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}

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
