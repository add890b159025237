//! The storage half of mcp-trace: the span record, the crash-safe journal, the daily Parquet store and OTLP.
//!
//! Servers use this through the `mcp-trace` crate. Use it directly for [`ParquetExporter`], which gives an
//! OpenTelemetry pipeline of your own a store that DuckDB and the `mcp-trace` command can read.
//!
//! The hidden modules are shared with mcp-trace's other crates, which pin this one's version. They are not public API.

mod capture;
mod journal;
mod monitor;
mod pipeline;
mod row;
mod signal;

#[cfg(feature = "http")]
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod framing;
#[doc(hidden)]
pub mod ids;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod names;
#[doc(hidden)]
pub mod otel;
#[doc(hidden)]
pub mod otlp;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod units;

pub use error::Error;
pub use otel::ParquetExporter;
#[doc(hidden)]
pub use {
    capture::Capture,
    journal::{Counters, Entry, Field, Op, Pressure, WriterStatus},
    pipeline::{Pipeline, Settings},
    row::Projection,
};
