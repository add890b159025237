//! The transport of `Builder::exporter`, which hands spans to any exporter of the OpenTelemetry
//! SDK.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use mcp_trace_core::error::{Context, Result};
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use serde_json::Value;

use super::mapping::sdk;
use super::transport::{Receipt, Refusal, Transport};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(30);

/// An exporter on a thread of its own, so that one that hangs cannot make the journal overflow.
pub(super) struct ApplicationExporter {
    batches: SyncSender<Vec<SpanData>>,
    results: Receiver<OTelSdkResult>,
    /// The exporter has not returned from a batch that we gave up waiting for.
    is_overdue: bool,
}

impl ApplicationExporter {
    pub(super) fn start(
        mut exporter: impl SpanExporter + 'static,
        resource: &Value,
    ) -> Result<Self> {
        let attributes = resource.as_object().cloned().unwrap_or_default();
        exporter.set_resource(&sdk::to_resource(attributes));

        let (batch_sender, batch_receiver) = sync_channel(1);
        let (result_sender, result_receiver) = sync_channel(1);
        std::thread::Builder::new()
            .name("mcp-trace-export".into())
            .spawn(move || export_batches(exporter, &batch_receiver, &result_sender))
            .context("cannot start a thread")?;

        Ok(Self {
            batches: batch_sender,
            results: result_receiver,
            is_overdue: false,
        })
    }

    fn wait_for_result(&mut self) -> Result<OTelSdkResult, Refusal> {
        self.is_overdue = false;
        match self.results.recv_timeout(EXPORT_TIMEOUT) {
            Ok(result) => Ok(result),
            Err(RecvTimeoutError::Timeout) => {
                self.is_overdue = true;
                Err(Refusal::later("the exporter does not return"))
            }
            Err(RecvTimeoutError::Disconnected) => Err(exporter_panicked()),
        }
    }
}

impl Transport for ApplicationExporter {
    fn send(&mut self, batch: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        if self.is_overdue {
            // That batch was reported as not taken, so how it ended no longer matters.
            let _late_result = self.wait_for_result()?;
        }

        if self.batches.send(sdk::to_span_data(batch)).is_err() {
            return Err(exporter_panicked());
        }
        match self.wait_for_result()? {
            Ok(()) => Ok(Receipt::default()),
            Err(error @ OTelSdkError::AlreadyShutdown) => Err(Refusal::Final(error.to_string())),
            // The SDK does not say whether a failure is for good, and waiting loses less than
            // giving up.
            Err(error) => Err(Refusal::later(error)),
        }
    }
}

/// The exporter's thread. It ends when the transport is dropped.
fn export_batches(
    exporter: impl SpanExporter,
    batches: &Receiver<Vec<SpanData>>,
    results: &SyncSender<OTelSdkResult>,
) {
    // Spans about the export would themselves be exported, without end.
    let _suppressed = opentelemetry::Context::enter_telemetry_suppressed_scope();
    for batch in batches {
        let result = futures_executor::block_on(exporter.export(batch));
        if results.send(result).is_err() {
            break;
        }
    }
    let _ = exporter.shutdown();
}

fn exporter_panicked() -> Refusal {
    Refusal::Final("the exporter panicked; it must work on a thread with no async runtime".into())
}
