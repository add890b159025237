//! The two histograms that the conventions have for an MCP server, taken from finished rows.
//!
//! The OpenTelemetry SDK gathers them, and `opentelemetry-otlp` encodes them. `labels` says which series
//! a row counts in, and `sender` carries the requests.

mod labels;
mod sender;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::environment::{Environment, IGNORED};
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::names;
use mcp_trace_core::record::{Direction, Kind, Record, parse_or_default};
use mcp_trace_core::units::{Micros, SECOND};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Histogram, MeterProvider};
use opentelemetry_otlp::{RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::metrics::{PeriodicReader, SdkMeterProvider};
use serde_json::{Map, Value};

use super::endpoint::{Endpoint, Telemetry};
use super::exporters::Exporters;
use super::mapping::{OWN_SCOPE, sdk};
use super::network::MetricsTransport;
use crate::monitor::Monitor;
use labels::Labels;
use sender::MetricsSender;

/// The conventions' own, in seconds.
const BUCKET_BOUNDS: [f64; 14] = [
    0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0,
];
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const MILLIS_PER_SECOND: f64 = 1000.0;

/// Where metrics are sent, and how often.
pub struct MetricsSettings {
    transport: MetricsTransport,
    interval: Duration,
}

impl MetricsSettings {
    /// `None` unless `OTEL_METRICS_EXPORTER` names OTLP. `for_spans` is what was set in code.
    pub fn read(env: &mut Environment<'_>, for_spans: &Endpoint) -> Result<Option<Self>> {
        if !Exporters::read(env, Telemetry::Metrics).names_otlp() {
            return Ok(None);
        }
        let mut endpoint = Endpoint {
            telemetry: Telemetry::Metrics,
            ..for_spans.clone()
        };
        if let Some(url) = &mut endpoint.url {
            *url = url.replace(Telemetry::Traces.http_path(), "");
        }
        endpoint.apply_env(env);

        let interval = env.read("OTEL_METRIC_EXPORT_INTERVAL", IGNORED, parse_interval);
        Ok(Some(Self {
            transport: MetricsTransport::new(&endpoint)?,
            interval: interval.valid().unwrap_or(DEFAULT_INTERVAL),
        }))
    }
}

fn parse_interval(text: &str) -> Result<Duration> {
    match text.parse::<u32>() {
        Ok(milliseconds @ 1..) => Ok(Duration::from_millis(milliseconds.into())),
        _ => bail!("{text:?} is no number of milliseconds"),
    }
}

/// Gathers durations, and sends them from a thread of the SDK's. Dropping it sends them a last time.
pub(crate) struct DurationMetrics {
    provider: SdkMeterProvider,
    operations: Histogram<f64>,
    sessions: Histogram<f64>,
    labels: Labels,
    /// The sessions that have begun and not ended, by their ids.
    open_sessions: HashMap<String, OpenSession>,
}

struct OpenSession {
    start: Micros,
    /// Those of its last message. A server behind a proxy has none, and leaves the session to that.
    labels: Option<Vec<KeyValue>>,
}

impl DurationMetrics {
    /// The metrics are of the service that `first_row` is from. A proxy learns its name only late.
    pub(crate) fn start(
        settings: MetricsSettings,
        first_row: &Record,
        monitor: Arc<Monitor>,
    ) -> Result<Self> {
        let exporter = opentelemetry_otlp::MetricExporter::builder()
            .with_http()
            .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
            // Our client knows the real one, and the real protocol.
            .with_endpoint("http://localhost")
            .with_http_client(MetricsSender::new(settings.transport, monitor))
            // The next export has all that this one had.
            .with_retry_policy(RetryPolicy::disabled())
            .build()
            .context("cannot set up the exporter of metrics")?;

        // Two processes must not write to one series.
        let mut resource: Map<String, Value> = parse_or_default(&first_row.resource);
        let writer_id = first_row.writer_id.as_deref().unwrap_or_default();
        resource
            .entry(names::SERVICE_INSTANCE)
            .or_insert(writer_id.into());

        let reader = PeriodicReader::builder(exporter).with_interval(settings.interval);
        let provider = SdkMeterProvider::builder()
            .with_resource(sdk::to_resource(resource))
            .with_reader(reader.build())
            .build();
        let meter = provider.meter(OWN_SCOPE);
        let histogram = |name: &'static str| {
            let in_seconds = meter.f64_histogram(name).with_unit("s");
            in_seconds.with_boundaries(BUCKET_BOUNDS.into()).build()
        };

        Ok(Self {
            operations: histogram("mcp.server.operation.duration"),
            sessions: histogram("mcp.server.session.duration"),
            provider,
            labels: Labels::default(),
            open_sessions: HashMap::new(),
        })
    }

    /// Takes a finished row into account.
    pub(crate) fn add(&mut self, row: &Record) {
        let is_operation = matches!(row.kind, Kind::Request | Kind::Notification)
            && row.direction == Some(Direction::Inbound)
            && !row.is_from_client_tap();
        if is_operation {
            self.add_operation(row);
        } else if row.is_event(names::SESSION_START) {
            let session = OpenSession {
                start: row.start_time,
                labels: None,
            };
            self.open_sessions.insert(row.session().into(), session);
        } else if row.is_event(names::SESSION_END) {
            self.end_session(row);
        }
    }

    fn add_operation(&mut self, row: &Record) {
        let of_connection = self.labels.of_connection(row);
        // How long an unfinished call would have taken is not known.
        if let Some(milliseconds) = row.duration_ms {
            let mut labels = self.labels.of_operation(row);
            labels.extend_from_slice(&of_connection);
            self.operations
                .record(milliseconds / MILLIS_PER_SECOND, &labels);
        }
        if let Some(session) = self.open_sessions.get_mut(row.session()) {
            session.labels = Some(of_connection);
        }
    }

    fn end_session(&mut self, end: &Record) {
        let Some(OpenSession {
            start,
            labels: Some(mut labels),
        }) = self.open_sessions.remove(end.session())
        else {
            return;
        };
        labels.extend(labels::of_session_end(end));
        let micros = end.end_time.unwrap_or(end.start_time) - start;
        self.sessions
            .record(micros.max(0) as f64 / SECOND as f64, &labels);
    }

    /// Sends them now. A failure has been reported by the sender.
    pub(crate) fn flush(&self) {
        let _ = self.provider.force_flush();
    }
}
