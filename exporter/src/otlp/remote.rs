//! Where spans are sent, and which of them.

use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::stable_hash;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Status};
use opentelemetry_sdk::trace::SpanExporter;
use serde_json::Value;

use super::application_exporter::ApplicationExporter;
use super::console::{Console, ConsoleAnd};
use super::limits::SpanLimits;
use super::sampling::Sampling;
use super::transport::Transport;

/// A shorter value of a header would be found by chance in other words.
const MIN_CREDENTIAL_BYTES: usize = 8;

/// A destination for spans, with the means to reach it.
pub struct Remote {
    pub(crate) route: Route,
    /// All that tells the receiver whose spans these are. It is never stored.
    pub(crate) credentials: Vec<u8>,
    pub(crate) transport: Box<dyn Transport>,
}

impl Remote {
    /// A remote that gets everything, and has no credentials.
    pub(super) fn new(
        destination: &str,
        label: String,
        transport: impl Transport + 'static,
    ) -> Self {
        let route = Route {
            destination: format!("{:016x}", stable_hash(destination.as_bytes())),
            label,
            capture: Capture::Full,
            ratio: Sampling::ALL.ratio,
            max_value_chars: None,
        };
        Self {
            route,
            credentials: Vec::new(),
            transport: Box::new(transport),
        }
    }

    /// Prints each batch on stderr as a line of OTLP/JSON.
    pub fn console() -> Self {
        Self::new("console", "stderr".into(), Console)
    }

    /// The same remote, whose spans are also printed as [`Self::console`] does.
    pub(super) fn also_on_console(self) -> Self {
        Self {
            transport: Box::new(ConsoleAnd::new(self.transport)),
            ..self
        }
    }

    /// Hands spans to an exporter of the application's.
    pub fn exporter<E: SpanExporter + 'static>(exporter: E, resource: &Value) -> Result<Self> {
        let transport = ApplicationExporter::start(exporter, resource)?;
        let type_name = std::any::type_name::<E>();
        // Two services with one type of exporter need not send to the same place.
        let destination = format!("{type_name} {}", resource[names::SERVICE_NAME]);
        Ok(Self::new(&destination, type_name.into(), transport))
    }

    /// Says which credentials it sends. Only a process with the same may send its backlog.
    pub fn with_credentials(mut self, credentials: Vec<u8>) -> Self {
        self.credentials = credentials;
        self
    }

    /// A receiver's words without the credentials that it may have repeated in them.
    pub(crate) fn without_credentials(&self, words: &str) -> String {
        without_credentials(words, &self.credentials)
    }

    /// Sends less content, or fewer sessions, than are stored.
    pub fn limited(mut self, limits: SpanLimits) -> Self {
        self.route.capture = limits.capture;
        self.route.ratio = limits.sampling.ratio;
        self.route.max_value_chars = limits.max_value_chars;
        self
    }
}

pub(super) fn without_credentials(words: &str, credentials: &[u8]) -> String {
    let mut words = words.to_owned();
    for line in String::from_utf8_lossy(credentials).lines() {
        // What stands last in `name:Bearer value` and `key=value` is the secret.
        let value = line
            .trim_end_matches('=')
            .rsplit([':', ' ', '='])
            .next()
            .unwrap_or_default();
        if value.len() >= MIN_CREDENTIAL_BYTES {
            words = words.replace(value, names::MASK);
        }
    }
    words
}

/// Which rows go where. A journal keeps this, so that another process can send what is left in it,
/// and so it holds no credential.
#[derive(Clone)]
pub(crate) struct Route {
    /// A hash of the destination.
    pub(crate) destination: String,
    /// What messages call the destination.
    pub(crate) label: String,
    /// How much content is sent.
    pub(crate) capture: Capture,
    /// The share of sessions that is sent.
    pub(crate) ratio: f64,
    /// The most characters in the value of an attribute.
    pub(crate) max_value_chars: Option<usize>,
}

impl Route {
    /// Whether the row is sent.
    pub(crate) fn carries(&self, record: &Record) -> bool {
        let sampling = Sampling { ratio: self.ratio };
        sampling.keeps(record.session())
            && !is_successful_ping(record)
            && !is_exported_by_application(record)
    }
}

fn is_successful_ping(record: &Record) -> bool {
    record.kind == Kind::Request
        && record.method.as_deref() == Some(methods::PING)
        && record.status == Status::Ok
}

/// Whether this is a `tracing` span that the application's own OpenTelemetry layer sends.
fn is_exported_by_application(record: &Record) -> bool {
    record.kind == Kind::Span && record.attribute(names::LOCAL).is_some()
}
