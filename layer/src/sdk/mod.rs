//! Servers on rmcp, the official Rust SDK: running each handler inside its call.

mod serve;
mod traced;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::Instrument;

pub use serve::{Served, serve};
pub use traced::{Traced, traced};

use crate::call::Call;

/// Runs a handler inside its call: both what it does when it is called, and the future that it returns.
async fn handle<F: Future>(call: Call, handler: impl FnOnce() -> F) -> F::Output {
    static RETURNED: AtomicU64 = AtomicU64::new(0);
    let request = call.0.as_deref();
    let work = async {
        // Such a span shows in the application's logs, so it exists only where `Span::current().context()` needs it. A
        // successful ping is not exported, and would leave it an orphan.
        let span = match request.is_some_and(|request| request.method() != "ping" && is_beside_opentelemetry(request)) {
            true => tracing::info_span!(target: "mcp_trace", "handler"),
            false => tracing::Span::none(),
        };
        span.in_scope(handler).instrument(span.clone()).await
    };
    let output = call.scope(work).await;
    request.inspect(|request| request.handled_at.store(RETURNED.fetch_add(1, Relaxed), Relaxed));
    output
}

fn is_beside_opentelemetry(request: &crate::wire::Request) -> bool {
    let has_context = |(id, dispatch): (&tracing::Id, &tracing::Dispatch)| {
        tracing_opentelemetry::get_otel_context(id, dispatch).is_some()
    };
    request.scope.session.sink.beside_opentelemetry.load(Relaxed)
        || tracing::Span::current().with_subscriber(has_context) == Some(true)
}
