//! A flight recorder for MCP servers.
//!
//! Every request, tool call and state change becomes an OpenTelemetry span with its whole payload,
//! kept in daily Parquet files and sent over OTLP. Each is journaled before its handler runs, so
//! the call that kills a server is kept too. The `mcp-trace` command rebuilds, diffs and replays a
//! session from one trace id.
//!
//! ```no_run
//! use mcp_trace::prelude::*;
//! # struct Server;
//! # impl rmcp::ServerHandler for Server {}
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let subscriber = tracing_subscriber::fmt().with_writer(std::io::stderr).finish();
//! subscriber.with(mcp_trace::layer()).init();
//! mcp_trace::serve(Server, rmcp::transport::stdio()).await?.waiting().await?;
//! # Ok(()) }
//! ```
//!
//! The [`layer`] keeps the server's own spans and logs. Messages come from a tap:
//!
//! | Server | Tap |
//! |---|---|
//! | rmcp on byte streams | `serve` |
//! | rmcp on any other transport | `transport`, with `traced` |
//! | Any code on tokio's or `std::io`'s streams | [`tap`], with [`enter_call`] in a spawned handler |
//! | HTTP on tower, axum or hyper | `http_layer`, with `traced` for rmcp |
//! | HTTP on actix-web | `actix_layer`, with `traced` for rmcp |
//! | rust-mcp-sdk 1 on stdio | [`rust_mcp_sdk!`] |
//! | Any other transport | [`Connection`] |
//! | An agent or a gateway, as rmcp's client | `client` |
//!
//! The default features are for rmcp 3. For an earlier one, turn them off and take `http` with
//! `rmcp-2` or `rmcp-1`.
//!
//! Inside a handler, [`state`], [`marker`] and [`event`] add to the call, and [`current`] carries
//! it across a `spawn`. [`builder`] sets defaults, which the `MCP_TRACE_*` and `OTEL_*` variables
//! overrule.

// Each group imports only from itself and from the groups above it.

// Settings, and rules that need no recorder.
mod ancestry;
mod clock;
mod config;
mod pairing;
mod shield;

// From messages and logs to the journal.
mod calls;
mod context;
mod logs;
mod running;
mod session;

// Starting a recorder, finding it, and running the application's code inside a call.
mod lookup;
mod panics;
mod scoped;
mod start;

// What an application uses.
mod call;
mod recorder;
#[doc(hidden)]
pub mod rust_mcp_sdk;
mod taps;
#[cfg(feature = "_any-tools")]
mod tools;

// Shared with the `mcp-trace` command, which pins this crate's version. Not public API.
#[doc(hidden)]
pub mod proxied;
#[cfg(feature = "_proxy")]
#[doc(hidden)]
pub mod proxy_tools;

use serde::Serialize;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use lookup::InstalledRecorder;

pub use call::Call;
pub use config::{Builder, RequestInfo};
#[doc(inline)]
pub use mcp_trace_core::capture::Capture;
pub use mcp_trace_core::error::Error;
pub use mcp_trace_exporter::otlp::Protocol;
pub use mcp_trace_exporter::pipeline::Counters;
pub use recorder::Recorder;
pub use session::Recording;
pub use taps::by_id::enter_call;
#[cfg(feature = "client")]
pub use taps::client::{ClientTap, client};
pub use taps::connection::Connection;
#[cfg(feature = "actix")]
pub use taps::http::{ActixLayer, ActixService, actix_layer};
#[cfg(feature = "http")]
pub use taps::http::{HttpLayer, HttpService, TapBody, http_layer};
#[cfg(feature = "rmcp-1")]
pub use taps::rmcp::rmcp_1;
#[cfg(feature = "rmcp-2")]
pub use taps::rmcp::rmcp_2;
#[cfg(feature = "tools")]
pub use taps::rmcp::rmcp_3::with_tools;
#[cfg(any(feature = "rmcp", feature = "rmcp-2", feature = "rmcp-1"))]
pub use taps::rmcp::{
    Served, Traced,
    newest::{serve, serve_with_ct, traced, transport},
};
pub use taps::stream::{TapReader, TapWriter};

/// The traits that adding mcp-trace to a server takes, in one import: `with` and `init` on a
/// subscriber, and `serve_traced` on an rmcp server.
///
/// ```no_run
/// use mcp_trace::prelude::*;
///
/// tracing_subscriber::registry().with(mcp_trace::layer()).init();
/// ```
pub mod prelude {
    pub use tracing_subscriber::layer::SubscriberExt as _;
    pub use tracing_subscriber::util::SubscriberInitExt as _;

    #[cfg(feature = "rmcp-1")]
    pub use crate::taps::rmcp::rmcp_1::ServeTraced as _;
    #[cfg(feature = "rmcp-2")]
    pub use crate::taps::rmcp::rmcp_2::ServeTraced as _;
    #[cfg(feature = "rmcp")]
    pub use crate::taps::rmcp::rmcp_3::ServeTraced;
}

/// The layer of a recorder that the environment sets up. It cannot fail, and there is no guard to
/// keep.
///
/// ```no_run
/// use mcp_trace::prelude::*;
///
/// // Logs go to stderr, since a stdio server's stdout is for the protocol.
/// let subscriber = tracing_subscriber::fmt().with_writer(std::io::stderr).finish();
/// subscriber.with(mcp_trace::layer()).init();
/// ```
pub fn layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    logs::filtered_layer(start::from_env())
}

/// Sets up a recorder in code.
///
/// ```no_run
/// use mcp_trace::prelude::*;
///
/// let recorder = mcp_trace::builder().service_name("shop").build()?;
/// tracing_subscriber::registry().with(recorder.layer()).init();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn builder() -> Builder {
    Builder::new()
}

/// Records what passes through a server's reader and writer, which may be tokio's or blocking ones.
///
/// The session ends, and is flushed, when both halves are dropped. With no layer installed, this
/// starts a recorder from the environment.
///
/// ```no_run
/// use std::io::{BufRead, Write};
/// # fn handle(_: &str) -> String { String::new() }
/// let (mut input, mut output) = mcp_trace::tap((std::io::stdin().lock(), std::io::stdout()));
/// let mut line = String::new();
/// while input.read_line(&mut line)? > 0 {
///     let reply = input.call().in_scope(|| handle(&line));
///     writeln!(output, "{reply}")?;
///     line.clear();
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn tap<R, W>(io: (R, W)) -> (TapReader<R>, TapWriter<W>) {
    taps::stream::tap(start::installed_or_from_env(), io)
}

/// [`Recorder::flush`] for the installed recorder.
///
/// ```
/// mcp_trace::marker("import done");
/// // DuckDB now sees the marker, and need not wait for the next file.
/// mcp_trace::flush();
/// ```
pub fn flush() {
    if let InstalledRecorder::Running(recorder) = lookup::installed() {
        recorder.context.pipeline.flush();
    }
}

/// The call that this code is running in.
///
/// ```
/// let call = mcp_trace::current();
/// call.user("customer-1041");
/// call.metadata("locale", "nb-NO");
/// ```
pub fn current() -> Call {
    Call::current()
}

/// [`Call::state`] for the current call.
///
/// ```
/// mcp_trace::state("cart", &serde_json::json!({"items": ["rope"], "total": 12}));
/// ```
pub fn state(name: &str, value: &(impl Serialize + ?Sized)) {
    current().state(name, value);
}

/// [`Call::marker`] for the current call.
///
/// ```
/// // `mcp-trace state last --at paid` then gives the state at this point.
/// mcp_trace::marker("paid");
/// ```
pub fn marker(label: &str) {
    current().marker(label);
}

/// [`Call::event`] for the current call.
///
/// ```
/// mcp_trace::event("cache_miss", &serde_json::json!({"key": "prices"}));
/// ```
pub fn event(kind: &str, value: &(impl Serialize + ?Sized)) {
    current().event(kind, value);
}

/// [`Call::start_recording`] for the current call.
///
/// ```
/// // `mcp-trace reconstruct checkout` then shows this stretch alone.
/// mcp_trace::start_recording("Buy a rope", Some("checkout"));
/// ```
pub fn start_recording(goal: &str, name: Option<&str>) -> Option<Recording> {
    current().start_recording(goal, name)
}

/// [`Call::stop_recording`] for the current call.
///
/// ```
/// if let Some(recording) = mcp_trace::stop_recording() {
///     eprintln!("{} took {} calls", recording.goal, recording.calls);
/// }
/// ```
pub fn stop_recording() -> Option<Recording> {
    current().stop_recording()
}
