//! The storage half of mcp-trace: the crash-safe journal, the daily Parquet store and OTLP.
//!
//! Servers use this through the `mcp-trace` crate. Use it directly for [`ParquetExporter`], which
//! gives an OpenTelemetry pipeline of your own a store that DuckDB and the `mcp-trace` command can
//! read.
//!
//! ```no_run
//! let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder()
//!     .with_batch_exporter(mcp_trace_exporter::ParquetExporter::new("traces"))
//!     .build();
//! ```
//!
//! The hidden modules are shared with mcp-trace's other crates, which pin this one's version. They
//! are not public API.

// Imports run one way. `pipeline` uses `store`, `otlp` and `journal`; `store` reads `journal` and
// uses `bucket`; and `store` and `otlp` do not know each other. The single files are tools for all of them.

mod fork;
mod monitor;
mod signal;

#[doc(hidden)]
pub mod bucket;
#[doc(hidden)]
pub mod encryption;
#[doc(hidden)]
pub mod files;
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod http_client;
#[doc(hidden)]
pub mod journal;
#[doc(hidden)]
pub mod otlp;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod system;

#[doc(inline)]
pub use mcp_trace_core::error::Error;
#[doc(inline)]
pub use pipeline::ParquetExporter;
