//! Where spans are sent, how many of them, and with how much content.

use mcp_trace_core::capture::Capture;
use mcp_trace_core::environment::Environment;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::otlp::{
    Endpoint, Exporters, MetricsSettings, Remote, SpanLimits, Telemetry,
};
use serde_json::{Map, Value};

/// Wraps the application's own exporter, once the resource is known.
pub(super) type MakeExporter = Box<dyn FnOnce(&Value) -> Result<Remote> + Send>;

/// What the builder was told about sending spans.
#[derive(Default)]
pub(super) struct ExportOptions {
    pub(super) endpoint: Endpoint,
    pub(super) exporter: Option<MakeExporter>,
    pub(super) limits: SpanLimits,
    /// Whether nothing is sent, whatever else is set.
    pub(super) is_disabled: bool,
}

impl ExportOptions {
    /// Fails if the endpoint that was set in code cannot be used. Nothing is sent.
    pub(super) fn check(&self) -> Result<()> {
        if self.endpoint.url.is_some() {
            self.endpoint.clone().connect()?;
        }
        Ok(())
    }

    /// The receiver of spans, if there is one. In that case `limits` follow the environment too.
    pub(super) fn take_remote(
        &mut self,
        env: &mut Environment<'_>,
        resource: &Map<String, Value>,
    ) -> Result<Option<Remote>> {
        if self.is_disabled || self.limits.capture == Capture::Off {
            return Ok(None);
        }
        let exporters = Exporters::read(env, Telemetry::Traces);
        let receiver = self.take_receiver(&exporters, env, resource)?;
        let Some(remote) = exporters.with_console(receiver) else {
            return Ok(None);
        };
        self.limits.read_sampler(env);
        self.limits.read_lengths(env);
        Ok(Some(remote.limited(self.limits)))
    }

    /// The receiver of metrics, if there is one.
    pub(super) fn read_metrics(&self, env: &mut Environment<'_>) -> Option<MetricsSettings> {
        if self.is_disabled {
            return None;
        }
        MetricsSettings::read(env, &self.endpoint).unwrap_or_else(|problem| {
            env.note_problem(problem, "no metrics are sent");
            None
        })
    }

    fn take_receiver(
        &mut self,
        exporters: &Exporters,
        env: &mut Environment<'_>,
        resource: &Map<String, Value>,
    ) -> Result<Option<Remote>> {
        if exporters.allows_otlp()
            && let Some(make_exporter) = self.exporter.take()
        {
            let remote = make_exporter(&Value::from(resource.clone()))?;
            return Ok(Some(remote.with_credentials(usual_credentials(env))));
        }
        exporters.receiver(self.endpoint.clone(), env)
    }
}

/// An application's exporter keeps its credentials to itself, but most take them from these.
fn usual_credentials(env: &Environment<'_>) -> Vec<u8> {
    let mut settings = Vec::new();
    for suffix in ["ENDPOINT", "TRACES_ENDPOINT", "HEADERS", "TRACES_HEADERS"] {
        settings.extend(env.get(&format!("OTEL_EXPORTER_OTLP_{suffix}")));
    }
    settings.join("\n").into_bytes()
}
