//! Servers on rmcp, the official Rust SDK: running each handler inside its call.

mod serve;
mod traced;

use std::sync::atomic::Ordering::Relaxed;

pub use serve::{ServeTraced, Served, serve};
pub use traced::{Traced, traced};

use crate::call::{Call, Scoped};
use crate::wire::Request;

/// Runs a handler inside its call: both what it does when it is called, and the future that it returns.
///
/// There is no `async` block here. Each would hold another copy of rmcp's large futures, to be moved on every call.
#[inline(always)]
fn handle<F: Future>(call: Call, handler: impl FnOnce() -> F) -> Scoped<F> {
    call.start_handler(handler_span, handler)
}

/// Such a span shows in the application's logs, so it exists only where `Span::current().context()` needs it. A
/// successful ping is not exported, and would leave it an orphan.
fn handler_span(request: &Request) -> Option<tracing::Span> {
    (request.method() != "ping" && is_beside_opentelemetry(request))
        .then(|| tracing::info_span!(target: "mcp_trace", "handler"))
}

fn is_beside_opentelemetry(request: &Request) -> bool {
    let has_context = |(id, dispatch): (&tracing::Id, &tracing::Dispatch)| {
        tracing_opentelemetry::get_otel_context(id, dispatch).is_some()
    };
    request
        .scope
        .session
        .sink
        .beside_opentelemetry
        .load(Relaxed)
        || tracing::Span::current().with_subscriber(has_context) == Some(true)
}
