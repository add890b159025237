//! `OTEL_TRACES_EXPORTER` and `OTEL_METRICS_EXPORTER`: lists of the ways in which telemetry is to
//! leave the process.

use mcp_trace_core::environment::{Environment, IGNORED};
use mcp_trace_core::error::Result;
use mcp_trace_core::units::parse_switch;

use super::endpoint::{Endpoint, Telemetry};
use super::remote::Remote;

/// Those that the specification names and we lack. Whoever asks for one has not asked for OTLP.
const OTHER_EXPORTERS: [&str; 5] = ["zipkin", "jaeger", "prometheus", "logging", "otlp/stdout"];

/// What one of the variables asks for.
pub struct Exporters {
    /// The names that were understood. With none, the variable counts as not set.
    names: Vec<String>,
}

impl Exporters {
    /// Reads the variable for traces or for metrics.
    pub fn read(env: &mut Environment<'_>, telemetry: Telemetry) -> Self {
        let (variable, supported): (&str, &[&str]) = match telemetry {
            Telemetry::Traces => ("OTEL_TRACES_EXPORTER", &["otlp", "console", "none"]),
            Telemetry::Metrics => ("OTEL_METRICS_EXPORTER", &["otlp", "none"]),
        };

        let mut names = Vec::new();
        for item in env.list(variable) {
            let name = item.to_ascii_lowercase();
            if supported.contains(&name.as_str()) {
                names.push(name);
                continue;
            }

            let choices = supported.join(", ");
            let problem = format!("{variable}: {item:?} is not supported; use one of {choices}");
            let means_none = matches!(parse_switch(&name), Ok(false));
            if means_none || OTHER_EXPORTERS.contains(&name.as_str()) {
                env.note_problem(problem, "nothing is sent in its place");
                names.push(name);
            } else {
                env.note_problem(problem, IGNORED);
            }
        }
        Self { names }
    }

    /// Whether OTLP is asked for by name.
    pub fn names_otlp(&self) -> bool {
        self.has("otlp")
    }

    /// Whether spans may go to an endpoint that is set, or to the application's own exporter.
    pub fn allows_otlp(&self) -> bool {
        self.names.is_empty() || self.names_otlp()
    }

    /// The receiver that `endpoint` and the variables name together, if spans are to go to one.
    pub fn receiver(
        &self,
        mut endpoint: Endpoint,
        env: &mut Environment<'_>,
    ) -> Result<Option<Remote>> {
        if !self.allows_otlp() {
            return Ok(None);
        }
        endpoint.apply_env(env);
        // The protocol's default address is used only by someone who asks for OTLP by name.
        if endpoint.url.is_none() && !self.names_otlp() {
            return Ok(None);
        }
        endpoint.connect().map(Some)
    }

    /// Adds the console to a receiver, or puts it in the place of none, if it is asked for.
    pub fn with_console(&self, receiver: Option<Remote>) -> Option<Remote> {
        if !self.has("console") {
            return receiver;
        }
        Some(receiver.map_or_else(Remote::console, Remote::also_on_console))
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }
}
