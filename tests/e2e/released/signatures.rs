//! The signature of every documented function, method and field. Compiling is the test.
//!
//! Where a signature is generic, so is the function that pins it, with the released bounds and no
//! more. A tighter bound then fails to compile.
#![allow(dead_code, reason = "these functions need only compile")]
#![allow(
    clippy::type_complexity,
    reason = "the types are spelled out on purpose"
)]

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use axum::http::Extensions;
use mcp_trace::prelude::ServeTraced;
use mcp_trace::{
    Builder, Call, Capture, Connection, Counters, Error, HttpLayer, Protocol, Recorder, Recording,
    RequestInfo, Served, TapReader, TapWriter, Traced,
};
use mcp_trace_exporter::ParquetExporter;
use mcp_trace_reconstruct::{Diff, Replay, Report, Session, SessionStatus, Store};
use opentelemetry_sdk::trace::SpanExporter;
use rmcp::service::{RunningService, ServerInitializeError};
use rmcp::{RoleServer, ServerHandler, Service};
use serde::Serialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

type Serving<S> = Result<RunningService<RoleServer, Served<S>>, ServerInitializeError>;

fn free_functions<V: Serialize + ?Sized>(value: &V) {
    let _: fn() -> Builder = mcp_trace::builder;
    let _: fn() = mcp_trace::flush;
    let _: fn() -> Call = mcp_trace::current;
    let _: fn(&str) = mcp_trace::marker;
    let _: fn(&str, Option<&str>) -> Option<Recording> = mcp_trace::start_recording;
    let _: fn() -> Option<Recording> = mcp_trace::stop_recording;
    let _: fn() -> HttpLayer = mcp_trace::http_layer;
    let () = mcp_trace::state("name", value);
    let () = mcp_trace::event("kind", value);
}

fn builder_with_plain_arguments() {
    let _: fn(Builder, bool) -> Builder = Builder::parquet;
    let _: fn(Builder, &str) -> Builder = Builder::retention;
    let _: fn(Builder, Capture) -> Builder = Builder::capture;
    let _: fn(Builder, &str) -> Builder = Builder::redact_key;
    let _: fn(Builder, &str) -> Builder = Builder::redact_path;
    let _: fn(Builder, &str) -> Builder = Builder::redact_pattern;
    let _: fn(Builder) -> Builder = Builder::redact_nothing;
    let _: fn(Builder, &str) -> Builder = Builder::watch_ignore;
    let _: fn(Builder, &str) -> Builder = Builder::error_pattern;
    let _: fn(Builder, u64) -> Builder = Builder::checkpoint_every;
    let _: fn(Builder, Protocol) -> Builder = Builder::otlp_protocol;
    let _: fn(Builder, bool) -> Builder = Builder::otlp_gzip;
    let _: fn(Builder, Capture) -> Builder = Builder::otlp_capture;
    let _: fn(Builder, f64) -> Builder = Builder::otlp_sample;
    let _: fn(Builder) -> Builder = Builder::ignore_env;
    let _: fn(Builder) -> Result<Recorder, Error> = Builder::build;
}

fn builder_with_conversions<A: Into<String>, B: Into<String>, P: Into<PathBuf>>() {
    let _: fn(Builder, A) -> Builder = Builder::service_name;
    let _: fn(Builder, A, B) -> Builder = Builder::resource_attribute;
    let _: fn(Builder, P) -> Builder = Builder::dir;
    let _: fn(Builder, A) -> Builder = Builder::log;
    let _: fn(Builder, A, Capture) -> Builder = Builder::capture_tool;
    let _: fn(Builder, A, usize) -> Builder = Builder::limit_tool;
    let _: fn(Builder, A) -> Builder = Builder::watch;
    let _: fn(Builder, A) -> Builder = Builder::otlp_endpoint;
    let _: fn(Builder, A, B) -> Builder = Builder::otlp_header;
    let _: fn(Builder, P) -> Builder = Builder::otlp_certificate;
}

fn extension_points<Replace, IsError, Name, Address, Exporter>()
where
    Replace: Fn(&str, &str) -> Option<String> + Send + Sync + 'static,
    IsError: Fn(&str, &str) -> bool + Send + Sync + 'static,
    Name: Fn(&RequestInfo<'_>) -> Option<String> + Send + Sync + 'static,
    Address: Fn(&Extensions) -> Option<IpAddr> + Send + Sync + 'static,
    Exporter: SpanExporter + 'static,
{
    let _: fn(Builder, Replace) -> Builder = Builder::redact_with;
    let _: fn(Builder, IsError) -> Builder = Builder::error_if;
    let _: fn(Builder, Name) -> Builder = Builder::session_id;
    let _: fn(Builder, Exporter) -> Builder = Builder::exporter;
    let _: fn(HttpLayer, Address) -> HttpLayer = HttpLayer::client_address;
}

fn request_info<'a>(_: &RequestInfo<'a>) {
    let _: fn(&RequestInfo<'a>, &str) -> Option<String> = RequestInfo::meta;
    let _: for<'b> fn(&'b RequestInfo<'a>, &str) -> Option<&'b str> = RequestInfo::header;
}

fn recorder() {
    let _: fn(&Recorder) = Recorder::flush;
    let _: fn(&Recorder) = Recorder::shutdown;
    let _: fn(&Recorder) -> Counters = Recorder::counters;
    let _: fn(&Recorder) -> Connection = Recorder::connection;
    let _: fn(&Recorder) -> HttpLayer = Recorder::http_layer;
}

/// A layer does not borrow its recorder.
fn layers<S>(recorder: &Recorder) -> [Box<dyn Layer<S> + Send + Sync>; 2]
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    [
        Box::new(mcp_trace::layer::<S>()),
        Box::new(recorder.layer::<S>()),
    ]
}

fn call<V: Serialize + ?Sized>(call: &Call, value: &V) {
    let _: fn(&Call, &str) = Call::marker;
    let _: fn(&Call, &str, &str) = Call::marker_with_note;
    let _: fn(&Call, &str) = Call::user;
    let _: fn(&Call, &str, Option<&str>) -> Option<Recording> = Call::start_recording;
    let _: fn(&Call) -> Option<Recording> = Call::stop_recording;
    let _: fn(&Call) -> Option<Recording> = Call::recording;
    let _: fn(&Call) -> Option<String> = Call::trace_id;
    let _: fn(&Call) -> Option<String> = Call::session_id;
    let () = call.state("name", value);
    let () = call.event("kind", value);
    let () = call.metadata("key", value);
}

fn in_scope<T>(call: &Call, work: impl FnOnce() -> T) -> T {
    call.in_scope::<T>(work)
}

/// The future does not borrow the call.
fn scope<F: IntoFuture>(call: &Call, future: F) -> impl Future<Output = F::Output> + use<F> {
    call.scope::<F>(future)
}

/// The future can be spawned if the one inside can.
fn scope_keeps_auto_traits<F>(call: &Call, future: F) -> impl Send + Sync + Unpin + use<F>
where
    F: Future + Send + Sync + Unpin,
{
    call.scope(future)
}

fn connection() {
    let _: fn() -> Connection = Connection::new;
    let _: fn(&Connection, &[u8]) -> Vec<Call> = Connection::inbound;
    let _: fn(&Connection, &[u8]) = Connection::outbound;
    let _: fn(&Connection) -> Option<String> = Connection::session_id;
}

fn taps<R, W>() {
    let _: fn((R, W)) -> (TapReader<R>, TapWriter<W>) = mcp_trace::tap::<R, W>;
    let _: fn(&Recorder, (R, W)) -> (TapReader<R>, TapWriter<W>) = Recorder::tap::<R, W>;
    let _: fn(&TapReader<R>) -> Call = TapReader::call;
}

fn handlers<H: ServerHandler>() {
    let _: fn(H) -> Traced<H> = mcp_trace::traced::<H>;
    let _: fn(H) -> Traced<H> = mcp_trace::with_tools::<H>;
}

fn serve<S, R, W>(recorder: &Recorder, server: fn() -> S, io: fn() -> (R, W))
where
    S: Service<RoleServer>,
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    fn can_be_spawned<S: Service<RoleServer>>(_: impl Future<Output = Serving<S>> + Send) {}

    can_be_spawned::<S>(mcp_trace::serve::<S, R, W>(server(), io()));
    can_be_spawned::<S>(recorder.serve::<S, R, W>(server(), io()));
    can_be_spawned::<S>(ServeTraced::serve_traced::<R, W>(server(), io()));
}

fn fields(recording: Recording, counters: Counters) {
    let _: String = recording.id;
    let _: Option<String> = recording.name;
    let _: String = recording.goal;
    let _: u64 = recording.calls;
    let _: u64 = recording.errors;

    let _: u64 = counters.rows_stored;
    let _: u64 = counters.dropped;
    let _: u64 = counters.content_dropped;
    let _: u64 = counters.spans_exported;
    let _: u64 = counters.spans_rejected;
    let _: u64 = counters.backlog_dropped;
    let _: u64 = counters.errors;
    let _: Option<String> = counters.last_error;
}

/// The three crates have one error type, so `?` passes it between them.
fn one_error_type(error: mcp_trace::Error) -> mcp_trace_reconstruct::Error {
    let error: mcp_trace_exporter::Error = error;
    error
}

fn stores<P: Into<PathBuf>>() {
    let _: fn(P) -> ParquetExporter = ParquetExporter::new;
    let _: fn(P) -> Store = Store::open;
    let _: fn() -> Result<Store, Error> = Store::from_env;
    let _: fn(&Store) -> Result<Vec<String>, Error> = Store::session_ids;
    let _: fn(&Store, &str) -> Result<Vec<Session>, Error> = Store::sessions;
}

fn session() {
    let _: fn(&Session) -> &str = Session::id;
    let _: fn(&Session) -> &str = Session::service;
    let _: fn(&Session) -> SessionStatus = Session::status;
    let _: fn(&Session) -> String = Session::to_json;
    let _: fn(&Session, u64) -> BTreeMap<String, Value> = Session::state_at;
    let _: fn(&Session) -> Vec<String> = Session::incomplete_reasons;
    let _: fn(&Session) -> u64 = Session::last_step;
    let _: fn(&Session, &str) -> Result<u64, Error> = Session::step_named;
}

fn diff() {
    let _: fn(&Session, &Session, &[&str]) -> Result<Diff, Error> = mcp_trace_reconstruct::diff;
    let _: fn(&Diff) -> bool = Diff::is_empty;
    let _: fn(&Diff) -> usize = Diff::differing_steps;
    let _: fn(&Diff) -> String = Diff::to_json;
}

fn replay<A: Into<String>, B: Into<String>, P: AsRef<Path>>() {
    let _: fn(Session) -> Replay = Replay::new;
    let _: fn(P) -> Result<Replay, Error> = Replay::load;
    let _: fn(Replay, A) -> Replay = Replay::ignore;
    let _: fn(Replay, A, B) -> Replay = Replay::set;
    let _: fn(Replay, A, B) -> Replay = Replay::replace;
    let _: fn(Replay, Duration) -> Replay = Replay::timeout;
    let _: fn(&Replay, Command) -> Result<Report, Error> = Replay::run;

    let _: fn(&Report) -> usize = Report::matched;
    let _: fn(&Report) -> usize = Report::mismatched;
    let _: fn(&Report) -> usize = Report::skipped;
    let _: fn(&Report) -> bool = Report::is_match;
    let _: fn(&Report) = Report::assert_matches;
    let _: fn(&Report) -> String = Report::to_json;
}
