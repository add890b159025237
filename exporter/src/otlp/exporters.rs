//! Destinations other than a receiver: any of the SDK's exporters, and stderr.

use std::io::Write;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use opentelemetry::InstrumentationScope;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use serde_json::Value;

use super::mapping::proto::trace::v1::ResourceSpans;
use super::mapping::{to_resource, to_span_data, write_otlp_json};
use super::{Receipt, Refusal, Remote, Transport};
use mcp_trace_core::error::{Context, Result};

const EXPORT_TIMEOUT: Duration = Duration::from_secs(30);

impl Remote {
    /// Prints each batch on stderr as a line of OTLP/JSON.
    pub fn console() -> Self {
        Self::new("console", "stderr".into(), Console)
    }

    /// Hands spans to an exporter. It gets a thread of its own, so that one that hangs cannot make the journal overflow.
    pub fn exporter<E: SpanExporter + 'static>(mut exporter: E, resource: &Value) -> Result<Self> {
        exporter.set_resource(&to_resource(resource));
        let ((batches, inbox), (outbox, results)) =
            (sync_channel::<Vec<SpanData>>(1), sync_channel(1));
        let work = move || {
            let _quiet = opentelemetry::Context::enter_telemetry_suppressed_scope();
            let _ = inbox.iter().try_for_each(|batch| {
                outbox.send(futures_executor::block_on(exporter.export(batch)))
            });
            let _ = exporter.shutdown();
        };
        std::thread::Builder::new()
            .name("mcp-trace-export".into())
            .spawn(work)
            .context("cannot start a thread")?;
        let name = std::any::type_name::<E>();
        // Two services with one type of exporter need not send to the same place.
        let destination = format!("{name} {}", resource[mcp_trace_core::names::SERVICE_NAME]);
        Ok(Self::new(
            &destination,
            name.into(),
            Plugged {
                batches,
                results,
                busy: false,
            },
        ))
    }
}

struct Console;

impl Transport for Console {
    fn send(&mut self, spans: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        let line = format!("{}\n", write_otlp_json(&spans));
        std::io::stderr()
            .write_all(line.as_bytes())
            .map_err(|error| Refusal::Final(error.to_string()))?;
        Ok(Receipt::default())
    }
}

struct Plugged {
    batches: SyncSender<Vec<SpanData>>,
    results: Receiver<OTelSdkResult>,
    busy: bool,
}

fn panicked() -> Refusal {
    Refusal::Final("the exporter panicked; it must work on a thread with no async runtime".into())
}

impl Plugged {
    fn result(&mut self) -> Result<OTelSdkResult, Refusal> {
        let result = self.results.recv_timeout(EXPORT_TIMEOUT);
        self.busy = matches!(result, Err(RecvTimeoutError::Timeout));
        result.map_err(|error| match error {
            RecvTimeoutError::Timeout => {
                Refusal::Later("the exporter does not return".into(), None)
            }
            RecvTimeoutError::Disconnected => panicked(),
        })
    }
}

impl Transport for Plugged {
    fn send(&mut self, spans: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        if self.busy {
            drop(self.result()?);
        }
        let mut batch = Vec::new();
        for scoped in spans.into_iter().flat_map(|group| group.scope_spans) {
            let wire = scoped.scope.unwrap_or_default();
            let scope = InstrumentationScope::builder(wire.name)
                .with_version(wire.version)
                .build();
            batch.extend(
                scoped
                    .spans
                    .into_iter()
                    .map(|span| to_span_data(span, scope.clone())),
            );
        }
        self.batches.send(batch).map_err(|_| panicked())?;
        match self.result()? {
            Ok(()) => Ok(Receipt::default()),
            Err(error @ OTelSdkError::AlreadyShutdown) => Err(Refusal::Final(error.to_string())),
            // The SDK does not say whether a failure is for good, and waiting loses less than giving up.
            Err(error) => Err(Refusal::Later(error.to_string(), None)),
        }
    }
}
