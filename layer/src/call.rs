//! The call that code is running in, and how it is carried across polls, threads and tasks.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};

use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_exporter::system::notice;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};
use serde::Serialize;
use serde_json::Value;

use crate::recorder::{Recorder, shielded};
use crate::session::{Recording, Scope};
use crate::wire::Request;

/// A request that is being handled. It is cheap to clone, and can be sent to another task or thread.
///
/// One that [`current`](crate::current) gave outside any request stands for the process's one stdio session, else for
/// a session of the process's own. With nothing recording, its methods do nothing.
///
/// ```
/// let call = mcp_trace::current();
/// std::thread::spawn(move || call.in_scope(|| mcp_trace::marker("indexed"))).join().unwrap();
/// ```
#[derive(Clone)]
pub struct Call(pub(crate) Option<Arc<Request>>);

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Call").field(&self.trace_id()).finish()
    }
}

thread_local! {
    /// The calls that this thread is inside, each with what entered it: a `tracing` span's id, or zero.
    static ENTERED: RefCell<Vec<(u64, Arc<Request>)>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn current_request() -> Option<Arc<Request>> {
    ENTERED
        .try_with(|entered| {
            entered
                .try_borrow()
                .ok()?
                .last()
                .map(|(_, request)| request.clone())
        })
        .ok()?
}

pub(crate) fn enter(by: u64, request: Arc<Request>) {
    let _ = ENTERED.try_with(|entered| entered.borrow_mut().push((by, request)));
}

/// Spans need not be left in the order in which they were entered.
pub(crate) fn exit(by: u64) {
    let _ = ENTERED.try_with(|entered| {
        let mut entered = entered.borrow_mut();
        entered.pop_if(|(last, _)| *last == by).or_else(|| {
            entered
                .iter()
                .rposition(|(other, _)| *other == by)
                .map(|at| entered.remove(at))
        })
    });
}

struct Entered {
    _context: opentelemetry::ContextGuard,
}

impl Entered {
    fn new(request: &Arc<Request>, context: opentelemetry::Context) -> Self {
        enter(0, request.clone());
        Self {
            _context: context.attach(),
        }
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        exit(0);
    }
}

/// The OpenTelemetry context in which the call is the current span, for propagators and for tracing-opentelemetry.
fn context_of(request: &Request) -> opentelemetry::Context {
    let flags = TraceFlags::default().with_sampled(request.scope.session.is_sampled());
    let state = request
        .trace_state
        .as_deref()
        .and_then(|state| state.parse().ok())
        .unwrap_or(TraceState::NONE);
    let span = SpanContext::new(
        request.key.trace.0.into(),
        request.key.span.0.into(),
        flags,
        false,
        state,
    );
    opentelemetry::Context::map_current(|context| context.with_remote_span_context(span))
}

/// The ids of an OpenTelemetry span, if it has any.
pub(crate) fn key_of(span: &SpanContext) -> Option<Key> {
    Some(Key {
        trace: TraceId::from_slice(&span.trace_id().to_bytes())?,
        span: SpanId::from_slice(&span.span_id().to_bytes())?,
    })
}

fn to_value(value: &(impl Serialize + ?Sized)) -> Option<Value> {
    static REPORTED: std::sync::Once = std::sync::Once::new();
    // The error may quote the value, which has not been masked.
    let report = |_: &_| {
        REPORTED.call_once(|| {
            notice("a value for state, event or metadata has no JSON form, and is not recorded")
        })
    };
    serde_json::to_value(value).inspect_err(report).ok()
}

impl Call {
    pub(crate) fn with_scope<T: Default>(&self, work: impl FnOnce(&Scope) -> T) -> T {
        shielded(|| match &self.0 {
            Some(request) => work(&request.scope),
            None => Recorder::find()
                .and_then(|found| found.core)
                .map(|core| work(&Scope::top(core.ambient.session())))
                .unwrap_or_default(),
        })
    }

    /// Records named state: whole the first time, then as a patch, and not at all if nothing changed.
    pub fn state(&self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.with_scope(|scope| to_value(value).map(|value| scope.state(name, value)));
    }

    /// Marks this point of the session, and stores the whole state with it.
    pub fn marker(&self, label: &str) {
        self.with_scope(|scope| scope.marker(label, None));
    }

    /// Like [`Self::marker`], with a note.
    pub fn marker_with_note(&self, label: &str, note: &str) {
        self.with_scope(|scope| scope.marker(label, Some(note)));
    }

    /// Records an event of any kind, such as `reasoning` or `user_message`.
    pub fn event(&self, kind: &str, value: &(impl Serialize + ?Sized)) {
        self.with_scope(|scope| to_value(value).map(|value| scope.event(kind, &value.to_string())));
    }

    /// Says whose session this is. The id is stored as it is at every capture level, so that it can be deleted by it.
    pub fn user(&self, id: &str) {
        self.with_scope(|scope| scope.user(id));
    }

    /// Describes the session: its model, locale or device, say. Setting the same value again adds nothing.
    pub fn metadata(&self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.with_scope(|scope| to_value(value).map(|value| scope.metadata(key, value)));
    }

    /// Starts a recording in this session, after stopping the one under way. `None` means that nothing is recording.
    pub fn start_recording(&self, goal: &str, name: Option<&str>) -> Option<Recording> {
        self.with_scope(|scope| Some(scope.start_recording(goal, name)))
    }

    /// Stops this session's recording, if one is under way.
    pub fn stop_recording(&self) -> Option<Recording> {
        self.with_scope(Scope::stop_recording)
    }

    /// The recording that is under way in this session.
    pub fn recording(&self) -> Option<Recording> {
        self.with_scope(|scope| scope.session.recording())
    }

    /// The id of the call's trace, which `mcp-trace reconstruct` takes. Put it in your error reports.
    pub fn trace_id(&self) -> Option<String> {
        self.0.as_ref().map(|request| request.key.trace.to_string())
    }

    /// The id of the session.
    pub fn session_id(&self) -> Option<String> {
        self.with_scope(|scope| Some(scope.session.id()))
    }

    /// Runs a future inside this call, wherever it is polled.
    pub fn scope<F: IntoFuture>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        Scoped {
            call: self
                .0
                .clone()
                .map(|request| (context_of(&request), request)),
            is_handler: false,
            span: None,
            future: future.into_future(),
        }
    }

    /// Like [`Self::scope`] for the request's own handler, which `start` calls, inside the span that `span` may make.
    #[cfg(feature = "rmcp")]
    #[inline(always)]
    pub(crate) fn start_handler<F: Future>(
        self,
        span: fn(&Request) -> Option<tracing::Span>,
        start: impl FnOnce() -> F,
    ) -> Scoped<F> {
        let call = self.0.map(|request| (context_of(&request), request));
        let _entered = call
            .as_ref()
            .map(|(context, request)| Entered::new(request, context.clone()));
        let span = call.as_ref().and_then(|(_, request)| span(request));
        let _in_span = span.clone().map(tracing::Span::entered);
        Scoped {
            call,
            is_handler: true,
            span,
            future: start(),
        }
    }

    /// Runs a closure inside this call.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self
            .0
            .as_ref()
            .map(|request| Entered::new(request, context_of(request)));
        work()
    }
}

pin_project_lite::pin_project! {
    pub(crate) struct Scoped<F> {
        call: Option<(opentelemetry::Context, Arc<Request>)>,
        is_handler: bool,
        #[pin]
        future: F,
        span: Option<tracing::Span>,
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let Some((context, request)) = this.call else {
            return this.future.poll(task);
        };
        let _entered = Entered::new(request, context.clone());
        let _in_span = this.span.as_ref().map(tracing::Span::enter);
        // An application that sets a panic hook of its own later has replaced ours.
        let poll =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| this.future.poll(task)))
                .unwrap_or_else(|payload| {
                    crate::logs::record_unseen_panic(request, &*payload);
                    std::panic::resume_unwind(payload)
                });
        if *this.is_handler && poll.is_ready() {
            static RETURNED: AtomicU64 = AtomicU64::new(0);
            request
                .handled_at
                .store(RETURNED.fetch_add(1, Relaxed), Relaxed);
        }
        poll
    }
}
