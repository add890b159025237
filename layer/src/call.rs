//! The handle with which an application adds to the call that it is handling.

use std::sync::{Arc, Once};

use mcp_trace_core::ids::Key;
use mcp_trace_exporter::system::notice;
use serde::Serialize;
use serde_json::Value;

use crate::calls::{LiveCall, current};
use crate::lookup;
use crate::scoped::{self, ScopedFuture};
use crate::session::{Recording, SessionScope, recording, state};

/// A request that is being handled. It is cheap to clone, and can be sent to another task or
/// thread.
///
/// [`current`](crate::current) gives one outside any request too. What you add to that goes into the
/// process's stdio session, if it has just one. Otherwise it goes into a session of the process
/// itself, beneath the current `tracing` span. With nothing recording, its methods do nothing.
///
/// ```
/// let call = mcp_trace::current();
/// let worker = std::thread::spawn(move || call.in_scope(|| mcp_trace::marker("indexed")));
/// worker.join().unwrap();
/// ```
#[derive(Clone)]
pub struct Call {
    /// `None` outside any request.
    live: Option<Arc<LiveCall>>,
    /// Outside any request, the scope beneath the application's span.
    span: Option<SessionScope>,
}

impl std::fmt::Debug for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Call").field(&self.trace_id()).finish()
    }
}

impl Call {
    /// Stands for no request.
    pub(crate) const OUTSIDE: Self = Self {
        live: None,
        span: None,
    };

    pub(crate) fn new(live: Arc<LiveCall>) -> Self {
        Self {
            live: Some(live),
            span: None,
        }
    }

    pub(crate) fn current() -> Self {
        match current::call() {
            Some(live) => Self::new(live),
            None => Self {
                live: None,
                span: lookup::current_span_scope(),
            },
        }
    }

    pub(crate) fn live(&self) -> Option<&LiveCall> {
        self.live.as_deref()
    }

    #[cfg(feature = "_any-rmcp")]
    #[inline]
    pub(crate) fn into_live(self) -> Option<Arc<LiveCall>> {
        self.live
    }

    pub(crate) fn with_scope<T: Default>(&self, work: impl FnOnce(&SessionScope) -> T) -> T {
        lookup::with_scope(self.live(), self.span.as_ref(), work)
    }

    /// Records named state: whole the first time, then as a patch, and not at all if nothing
    /// changed.
    ///
    /// ```
    /// let call = mcp_trace::current();
    /// call.state("cart", &["rope"]);
    /// call.state("cart", &["rope", "lamp"]); // Only the lamp is stored.
    /// ```
    pub fn state(&self, name: &str, value: &(impl Serialize + ?Sized)) {
        self.with_scope(|scope| {
            if !state::record(scope, name, value) {
                report_lack_of_json_form();
            }
        });
    }

    /// Marks this point of the session, and stores the whole state with it.
    ///
    /// ```
    /// mcp_trace::current().marker("paid");
    /// ```
    pub fn marker(&self, label: &str) {
        self.with_scope(|scope| recording::add_marker(scope, label, None));
    }

    /// Like [`Self::marker`], with a note.
    ///
    /// ```
    /// mcp_trace::current().marker_with_note("paid", "on the second attempt");
    /// ```
    pub fn marker_with_note(&self, label: &str, note: &str) {
        self.with_scope(|scope| recording::add_marker(scope, label, Some(note)));
    }

    /// Records an event of any kind, such as `reasoning` or `user_message`.
    ///
    /// ```
    /// mcp_trace::current().event("reasoning", "The key must be in the cellar.");
    /// ```
    pub fn event(&self, kind: &str, value: &(impl Serialize + ?Sized)) {
        self.with_scope(|scope| {
            if let Some(value) = to_json(value) {
                scope.event(kind, &value.to_string());
            }
        });
    }

    /// Says whose session this is. The id is stored as it is at every capture level, so that the
    /// session can be deleted by it.
    ///
    /// ```
    /// // `mcp-trace list --user customer-1041` then finds the session.
    /// mcp_trace::current().user("customer-1041");
    /// ```
    pub fn user(&self, id: &str) {
        self.with_scope(|scope| scope.set_user(id));
    }

    /// Describes the session: its model, locale or device, say. Setting the same value again adds
    /// nothing.
    ///
    /// ```
    /// // `mcp-trace list --metadata plan=free` then finds the session.
    /// mcp_trace::current().metadata("plan", "free");
    /// ```
    pub fn metadata(&self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.with_scope(|scope| {
            if let Some(value) = to_json(value) {
                scope.set_metadata(key, value);
            }
        });
    }

    /// Starts a recording in this session, after stopping the one under way. `None` means that
    /// nothing is recording.
    ///
    /// ```
    /// if let Some(recording) = mcp_trace::current().start_recording("Buy a rope", None) {
    ///     eprintln!("see it with: mcp-trace reconstruct {}", recording.id);
    /// }
    /// ```
    pub fn start_recording(&self, goal: &str, name: Option<&str>) -> Option<Recording> {
        self.with_scope(|scope| Some(recording::start(scope, goal, name)))
    }

    /// Stops this session's recording, if one is under way.
    ///
    /// ```
    /// if let Some(recording) = mcp_trace::current().stop_recording() {
    ///     eprintln!("{} of {} calls failed", recording.errors, recording.calls);
    /// }
    /// ```
    pub fn stop_recording(&self) -> Option<Recording> {
        self.with_scope(recording::stop)
    }

    /// The recording that is under way in this session.
    ///
    /// ```
    /// let call = mcp_trace::current();
    /// if call.recording().is_none() {
    ///     call.start_recording("Buy a rope", None);
    /// }
    /// ```
    pub fn recording(&self) -> Option<Recording> {
        self.with_scope(|scope| scope.session.recording())
    }

    /// The id of the call's trace, which `mcp-trace reconstruct` takes. Put it in your error
    /// reports. Outside any request it is that of the current span, if there is one.
    ///
    /// ```
    /// let mut message = String::from("The payment failed.");
    /// if let Some(trace) = mcp_trace::current().trace_id() {
    ///     message += &format!(" Trace: {trace}");
    /// }
    /// ```
    pub fn trace_id(&self) -> Option<String> {
        Some(self.key()?.trace.to_string())
    }

    /// The W3C `traceparent` that makes another process's work a part of this call. Pass it on as a
    /// header, in a request's `_meta`, or as the variable `TRACEPARENT`. `None` outside any request
    /// and any span.
    ///
    /// ```
    /// let mut worker = std::process::Command::new("my-worker");
    /// if let Some(context) = mcp_trace::current().traceparent() {
    ///     worker.env("TRACEPARENT", context);
    /// }
    /// ```
    pub fn traceparent(&self) -> Option<String> {
        let is_sampled = self.own_scope()?.session.is_sampled();
        Some(self.key()?.traceparent(is_sampled))
    }

    /// The ids of the request's row, else of the span's.
    fn key(&self) -> Option<Key> {
        self.own_scope()?.parent
    }

    fn own_scope(&self) -> Option<&SessionScope> {
        self.live().map(|live| &live.scope).or(self.span.as_ref())
    }

    /// The id of the session.
    ///
    /// ```
    /// if let Some(session) = mcp_trace::current().session_id() {
    ///     eprintln!("see it with: mcp-trace reconstruct {session}");
    /// }
    /// ```
    pub fn session_id(&self) -> Option<String> {
        self.with_scope(|scope| Some(scope.session.id()))
    }

    /// Runs a future inside this call, wherever it is polled.
    ///
    /// ```
    /// # async fn handler() {
    /// let indexing = async { tracing::info!("this line is kept beneath the call") };
    /// tokio::spawn(mcp_trace::current().scope(indexing));
    /// # }
    /// ```
    pub fn scope<F: IntoFuture>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        ScopedFuture::new(self.live.clone(), future.into_future())
    }

    /// Runs a closure inside this call.
    ///
    /// ```
    /// # async fn handler() {
    /// let call = mcp_trace::current();
    /// tokio::task::spawn_blocking(move || call.in_scope(|| mcp_trace::marker("indexed")));
    /// # }
    /// ```
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.live {
            Some(live) => scoped::run_inside(live, work),
            None => work(),
        }
    }
}

/// `None` for a value that has no JSON form, such as a map whose keys are not strings.
fn to_json(value: &(impl Serialize + ?Sized)) -> Option<Value> {
    let json = serde_json::to_value(value);
    json.inspect_err(|_| report_lack_of_json_form()).ok()
}

/// The error is left out. It may quote the value, which has not been masked.
fn report_lack_of_json_form() {
    static REPORTED: Once = Once::new();

    REPORTED.call_once(|| {
        notice("a value for state, event or metadata has no JSON form, and is not recorded");
    });
}
