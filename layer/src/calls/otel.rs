//! Between a call's ids and the OpenTelemetry context that the application may use.

use mcp_trace_core::ids::{Key, SpanId, TraceId};
use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};

use super::LiveCall;

/// The context in which the call is the current span, for propagators and tracing-opentelemetry.
#[inline]
pub(crate) fn context_of(call: &LiveCall) -> Context {
    let flags = TraceFlags::default().with_sampled(call.scope.session.is_sampled());
    let trace_state = match &call.trace_state {
        Some(text) => text.parse().unwrap_or(TraceState::NONE),
        None => TraceState::NONE,
    };
    let is_remote = false;
    let span = SpanContext::new(
        call.key.trace.0.into(),
        call.key.span.0.into(),
        flags,
        is_remote,
        trace_state,
    );
    Context::map_current(|current| current.with_remote_span_context(span))
}

/// The ids of a context's span, if it has one with valid ids.
pub(crate) fn span_of(context: &Context) -> Option<Key> {
    if !context.has_active_span() {
        return None;
    }
    let span = context.span();
    let ids = span.span_context();
    Some(Key {
        trace: TraceId::from_slice(&ids.trace_id().to_bytes())?,
        span: SpanId::from_slice(&ids.span_id().to_bytes())?,
    })
}

#[cfg(feature = "http")]
pub(crate) fn current_span() -> Option<Key> {
    Context::map_current(span_of)
}
