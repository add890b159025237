//! Servers on rmcp, the official Rust SDK: running each handler inside its call.
//!
//! Each major version of rmcp has types of its own, under nearly the same names. So each has a file
//! here with what is particular to it, and compiles its own copy of `shared`, in which `sdk` is that
//! version. `wrappers` has the two types that all versions implement their traits for.
#![allow(
    clippy::duplicate_mod,
    reason = "`shared` is compiled once for each version"
)]

#[macro_use]
mod forward;
#[cfg(feature = "rmcp-1")]
pub mod rmcp_1;
#[cfg(feature = "rmcp-2")]
pub mod rmcp_2;
#[cfg(feature = "rmcp")]
pub(crate) mod rmcp_3;
mod wrappers;

use std::sync::Arc;

use mcp_trace_core::mcp::methods;
use tracing::Instrument;

#[cfg(all(feature = "rmcp-1", not(any(feature = "rmcp-2", feature = "rmcp"))))]
pub(crate) use rmcp_1 as newest;
#[cfg(all(feature = "rmcp-2", not(feature = "rmcp")))]
pub(crate) use rmcp_2 as newest;
#[cfg(feature = "rmcp")]
pub(crate) use rmcp_3 as newest;
pub use wrappers::{Served, Traced};

use crate::calls::LiveCall;
use crate::scoped::ScopedFuture;

/// Runs a handler inside its call: both what it does when it is called, and the future that it
/// returns.
///
/// rmcp's futures are large, and whatever holds one is copied several times on its way into a task.
/// So the future is boxed at once.
#[inline(always)]
fn run_handler<F: Future>(
    call: Option<Arc<LiveCall>>,
    handler: impl FnOnce() -> F,
) -> impl Future<Output = F::Output> {
    let call_for_span = call.clone();
    ScopedFuture::of_handler(call, async move {
        let span = call_for_span.and_then(|call| handler_span(&call));
        let Some(span) = span else {
            return Box::pin(handler()).await;
        };
        span.in_scope(|| Box::pin(handler())).instrument(span).await
    })
}

/// A `tracing` span around the handler.
///
/// Such a span shows in the application's logs. So there is one only where the application uses
/// tracing-opentelemetry, whose `Span::current().context()` needs it.
#[inline]
fn handler_span(call: &LiveCall) -> Option<tracing::Span> {
    // A successful ping is not exported, and its span would be left without a parent.
    if call.method() == methods::PING || !application_uses_opentelemetry(call) {
        return None;
    }
    Some(tracing::info_span!(target: "mcp_trace", "handler"))
}

#[inline]
fn application_uses_opentelemetry(call: &LiveCall) -> bool {
    if call.scope.context().has_seen_opentelemetry() {
        return true;
    }
    let has_otel_context = tracing::Span::current().with_subscriber(|(id, dispatch)| {
        tracing_opentelemetry::get_otel_context(id, dispatch).is_some()
    });
    has_otel_context == Some(true)
}
