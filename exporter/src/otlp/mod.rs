//! Sending spans: to an OTLP receiver, to an exporter of the application's, or to stderr.
//!
//! This folder sends one batch and says how that went. Reading the journal, sizing batches and
//! trying again are the work of `pipeline`.
//!
//! - `exporters`, `endpoint`, `limits` and `sampling` hold the settings, and read the `OTEL_*` variables.
//! - `remote` is what the pipeline holds: a `Route`, which chooses the rows, and a `Transport`.
//! - `network`, `application_exporter` and `console` are the transports.
//! - `mapping` turns a row into a span, and back.
//! - `metrics` makes histograms of rows, and sends those.

mod application_exporter;
mod console;
mod endpoint;
mod exporters;
mod limits;
pub mod mapping;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "http")]
mod network;
#[cfg(not(feature = "metrics"))]
mod no_metrics;
mod remote;
mod sampling;
mod transport;

pub use endpoint::{Compression, Endpoint, Protocol, Telemetry, parse_boolean};
pub use exporters::Exporters;
pub use limits::SpanLimits;
#[cfg(feature = "metrics")]
pub(crate) use metrics::DurationMetrics;
#[cfg(feature = "metrics")]
pub use metrics::MetricsSettings;
#[cfg(not(feature = "metrics"))]
pub(crate) use no_metrics::DurationMetrics;
#[cfg(not(feature = "metrics"))]
pub use no_metrics::MetricsSettings;
pub use remote::Remote;
pub(crate) use remote::Route;
pub use sampling::Sampling;
pub(crate) use transport::{Refusal, Transport};
