//! Runs code inside a call: a closure once, or a future each time that it is polled.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::calls::current::{self, EnteredBy};
use crate::calls::{LiveCall, otel};
#[cfg(feature = "client")]
use crate::logs::activity::{self, Movement};
use crate::panics;

/// A call, with the OpenTelemetry context in which it is the current span.
struct CallWithContext {
    call: Arc<LiveCall>,
    otel_context: opentelemetry::Context,
}

impl CallWithContext {
    #[inline]
    fn new(call: Arc<LiveCall>) -> Self {
        Self {
            otel_context: otel::context_of(&call),
            call,
        }
    }

    #[inline]
    fn enter(&self) -> CallGuard {
        CallGuard::enter(self.call.clone(), self.otel_context.clone())
    }
}

/// Keeps a call current on this thread, for us and for OpenTelemetry, until it is dropped.
struct CallGuard {
    _otel_guard: opentelemetry::ContextGuard,
}

impl CallGuard {
    fn enter(call: Arc<LiveCall>, otel_context: opentelemetry::Context) -> Self {
        #[cfg(feature = "client")]
        activity::note_call(&call, Movement::Enter);
        current::enter(EnteredBy::Scope, call);
        Self {
            _otel_guard: otel_context.attach(),
        }
    }
}

impl Drop for CallGuard {
    #[inline]
    fn drop(&mut self) {
        #[cfg(feature = "client")]
        if let Some(call) = current::call() {
            activity::note_call(&call, Movement::Exit);
        }
        current::exit(EnteredBy::Scope);
    }
}

pub(crate) fn run_inside<T>(call: &Arc<LiveCall>, work: impl FnOnce() -> T) -> T {
    let _guard = CallGuard::enter(call.clone(), otel::context_of(call));
    work()
}

pin_project_lite::pin_project! {
    /// A future that is inside a call wherever it is polled.
    pub(crate) struct ScopedFuture<F> {
        inside: Option<CallWithContext>,
        // Whether this is the call's own handler, and not other work on its behalf.
        is_handler: bool,
        #[pin]
        future: F,
    }
}

impl<F> ScopedFuture<F> {
    pub(crate) fn new(call: Option<Arc<LiveCall>>, future: F) -> Self {
        Self {
            inside: call.map(CallWithContext::new),
            is_handler: false,
            future,
        }
    }

    /// For a call's own handler.
    #[cfg(feature = "_any-rmcp")]
    pub(crate) fn of_handler(call: Option<Arc<LiveCall>>, future: F) -> Self {
        Self {
            is_handler: true,
            ..Self::new(call, future)
        }
    }
}

impl<F: Future> Future for ScopedFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let Some(inside) = this.inside else {
            return this.future.poll(task);
        };
        let _call_guard = inside.enter();

        let poll = match catch_unwind(AssertUnwindSafe(|| this.future.poll(task))) {
            Ok(poll) => poll,
            Err(payload) => {
                panics::record_if_unseen(&inside.call, &*payload);
                resume_unwind(payload)
            }
        };
        if *this.is_handler && poll.is_ready() {
            inside.call.note_handler_returned();
        }
        poll
    }
}
