//! A store as the end of someone else's OpenTelemetry pipeline.

use std::path::PathBuf;

use mcp_trace_core::capture::{self, Capture};
use mcp_trace_core::record::Record;
use mcp_trace_core::redact::Redactor;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use crate::otlp::mapping::from_resource_spans;
use crate::store::StoreDir;
use crate::system;

/// A [`SpanExporter`] that writes an mcp-trace store, for an OpenTelemetry pipeline of your own.
///
/// Each batch is in a finished, synced Parquet file when `export` returns, and small files are
/// merged as they gather. Use it behind a batch processor. Spans that follow the conventions for
/// MCP become requests and notifications. Secrets are masked as `MCP_TRACE_REDACT` says, and with the
/// `encryption` feature the files are encrypted with `MCP_TRACE_KEY`.
///
/// ```
/// use opentelemetry::trace::{Tracer, TracerProvider};
/// # let dir = tempfile::tempdir()?;
/// let exporter = mcp_trace_exporter::ParquetExporter::new(dir.path());
/// let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder()
///     .with_batch_exporter(exporter)
///     .build();
///
/// provider.tracer("app").in_span("work", |_| ());
/// provider.shutdown()?;
/// # assert_eq!(std::fs::read_dir(dir.path().join("spans"))?.count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ParquetExporter {
    store: StoreDir,
    resource: ResourceAttributesWithSchema,
    /// `None` if content cannot be masked or encrypted as was asked.
    redactor: Option<Redactor>,
}

impl ParquetExporter {
    /// An exporter to the store in this directory, which is created with the first batch.
    ///
    /// ```no_run
    /// let exporter = mcp_trace_exporter::ParquetExporter::new("/var/lib/shop/traces");
    /// ```
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        let store = StoreDir::new(dir);
        let redactor = store.keys().check().and_then(|()| system::masking_rules());
        if let Err(problem) = &redactor {
            system::notice(format_args!("{problem}; only metadata is stored"));
        }
        Self {
            store,
            redactor: redactor.ok(),
            resource: ResourceAttributesWithSchema::default(),
        }
    }
}

fn leave_content_out(row: &mut Record) {
    capture::reduce(row, Capture::Metadata);
    // Other people's spans may have content in any attribute.
    row.attributes = None;
}

impl SpanExporter for ParquetExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = group_spans_by_resource_and_scope(batch, &self.resource);
        let mut rows = from_resource_spans(spans);
        for row in &mut rows {
            match &self.redactor {
                Some(redactor) => {
                    redactor.mask_row(row);
                }
                None => leave_content_out(row),
            }
        }
        if let Err(error) = self.store.add(rows) {
            return Err(OTelSdkError::InternalFailure(error.to_string()));
        }

        // The batch is stored, so a failed merge must not make the caller send it again.
        let _ = self.store.merge_small_files();
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}
