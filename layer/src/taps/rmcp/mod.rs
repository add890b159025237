//! Servers on rmcp, the official Rust SDK: running each handler inside its call.

mod serve;
mod traced;

use std::sync::Arc;

pub(crate) use serve::serve_with;
pub use serve::{ServeTraced, Served, serve};
#[cfg(feature = "tools")]
pub use traced::with_tools;
pub use traced::{Traced, traced};

use mcp_trace_core::mcp::methods;

use crate::calls::LiveCall;
use crate::scoped::ScopedFuture;

/// Runs a handler inside its call: both what it does when it is called, and the future that it
/// returns.
///
/// There is no `async` block here. Each would hold another copy of rmcp's large futures, to be
/// moved on every call.
#[inline(always)]
fn run_handler<F: Future>(
    call: Option<Arc<LiveCall>>,
    handler: impl FnOnce() -> F,
) -> ScopedFuture<F> {
    ScopedFuture::start_handler(call, handler_span, handler)
}

/// A `tracing` span around the handler.
///
/// Such a span shows in the application's logs. So there is one only where the application uses
/// tracing-opentelemetry, whose `Span::current().context()` needs it.
fn handler_span(call: &LiveCall) -> Option<tracing::Span> {
    // A successful ping is not exported, and its span would be left without a parent.
    if call.method() == methods::PING || !application_uses_opentelemetry(call) {
        return None;
    }
    Some(tracing::info_span!(target: "mcp_trace", "handler"))
}

fn application_uses_opentelemetry(call: &LiveCall) -> bool {
    if call.scope.context().has_seen_opentelemetry() {
        return true;
    }
    let has_otel_context = tracing::Span::current().with_subscriber(|(id, dispatch)| {
        tracing_opentelemetry::get_otel_context(id, dispatch).is_some()
    });
    has_otel_context == Some(true)
}
