//! Where spans are sent, how many of them, and with how much content.

use mcp_trace_core::bail;
use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::otlp::{Endpoint, Remote, Sampling};
use serde_json::{Map, Value};

use super::environment::{Environment, Reading};

/// Wraps the application's own exporter, once the resource is known.
pub(super) type MakeExporter = Box<dyn FnOnce(&Value) -> Result<Remote> + Send>;

/// What the builder was told about sending spans.
pub(super) struct ExportOptions {
    pub(super) endpoint: Endpoint,
    pub(super) exporter: Option<MakeExporter>,
    pub(super) capture: Capture,
    pub(super) sampling: Sampling,
    /// Whether nothing is sent, whatever else is set.
    pub(super) is_disabled: bool,
}

impl Default for ExportOptions {
    fn default() -> Self {
        Self {
            endpoint: Endpoint::default(),
            exporter: None,
            capture: Capture::Full,
            sampling: Sampling::ALL,
            is_disabled: false,
        }
    }
}

impl ExportOptions {
    /// Fails if the endpoint that was set in code cannot be used. Nothing is sent.
    pub(super) fn check(&self) -> Result<()> {
        if self.endpoint.url.is_some() {
            self.endpoint.clone().connect()?;
        }
        Ok(())
    }

    pub(super) fn read_capture(&mut self, env: &mut Environment<'_>) {
        let consequence = "only metadata is sent";
        match env.read("MCP_TRACE_OTLP_CAPTURE", consequence, str::parse) {
            Reading::Unset => {}
            Reading::Valid(level) => self.capture = level,
            Reading::Invalid => self.capture = Capture::Metadata,
        }
    }

    /// The receiver of spans, if there is one. In that case `sampling` follows the environment too.
    pub(super) fn take_remote(
        &mut self,
        env: &Environment<'_>,
        resource: &Map<String, Value>,
    ) -> Result<Option<Remote>> {
        if self.is_disabled || self.capture == Capture::Off {
            return Ok(None);
        }
        let Some(remote) = self.choose_remote(env, resource)? else {
            return Ok(None);
        };
        if let Some(sampling) = Sampling::from_env(&|name| env.get(name))? {
            self.sampling = sampling;
        }
        Ok(Some(remote.limited(self.capture, self.sampling)))
    }

    fn choose_remote(
        &mut self,
        env: &Environment<'_>,
        resource: &Map<String, Value>,
    ) -> Result<Option<Remote>> {
        let kind = env
            .get("OTEL_TRACES_EXPORTER")
            .map(|kind| kind.to_ascii_lowercase());
        let is_otlp_asked_for = match kind.as_deref() {
            None => false,
            Some("otlp") => true,
            Some("none") => return Ok(None),
            Some("console") => return Ok(Some(Remote::console())),
            Some(other) => {
                bail!("OTEL_TRACES_EXPORTER: {other:?} is not supported; use otlp, console or none")
            }
        };

        if let Some(make_exporter) = self.exporter.take() {
            let resource = Value::from(resource.clone());
            let remote = make_exporter(&resource)?;
            return Ok(Some(remote.with_credentials(usual_credentials(env))));
        }

        let mut endpoint = std::mem::take(&mut self.endpoint);
        endpoint.apply_env(&|name| env.get(name))?;
        // The protocol's default address is used only by someone who asks for OTLP by name.
        if endpoint.url.is_none() && !is_otlp_asked_for {
            return Ok(None);
        }
        endpoint.connect().map(Some)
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
