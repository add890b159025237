//! A running recorder, and how code with no handle to one finds it.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_exporter::journal::Counters;
use mcp_trace_exporter::otlp::Sampling;
use mcp_trace_exporter::pipeline::Pipeline;
use mcp_trace_exporter::system::{lock, notice};
use siphasher::sip::SipHasher24;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;

use crate::config::{Builder, Config, Policy, RecorderSettings};
use crate::logs::RecordingLayer;
use crate::session::{Ambient, Session};
use mcp_trace_core::error::Error;
use mcp_trace_core::redact::Redactor;

/// What every session of a recorder writes through.
pub(crate) struct Sink {
    pub(crate) pipeline: Pipeline,
    pub(crate) policy: Policy,
    pub(crate) redactor: Redactor,
    pub(crate) sampling: Sampling,
    /// Whether the application's spans have been seen to be OpenTelemetry spans too.
    pub(crate) beside_opentelemetry: AtomicBool,
    pub(crate) pending_calls: AtomicUsize,
    /// The sessions that several connections may share, by id.
    pub(crate) shared_sessions: Mutex<HashMap<String, Weak<Session>>>,
    key: OnceLock<[u8; 16]>,
}

impl Sink {
    pub(crate) fn new(
        pipeline: Pipeline,
        policy: Policy,
        redactor: Redactor,
        sampling: Sampling,
        key: Option<String>,
    ) -> Self {
        let stretch = |key: String| {
            siphasher::sip128::SipHasher24::new()
                .hash(key.as_bytes())
                .as_bytes()
        };
        let key = key.map(stretch).map_or_else(OnceLock::new, OnceLock::from);
        let (beside_opentelemetry, pending_calls, shared_sessions) = Default::default();
        Self {
            pipeline,
            policy,
            redactor,
            sampling,
            beside_opentelemetry,
            pending_calls,
            shared_sessions,
            key,
        }
    }

    /// A session id from which its ingredients cannot be read back.
    pub(crate) fn derive_id(&self, ingredients: impl Hash) -> String {
        SpanId(self.keyed_hash(ingredients)).to_string()
    }

    pub(crate) fn keyed_hash(&self, ingredients: impl Hash) -> u64 {
        let key = self.key.get_or_init(|| {
            let mut fresh = TraceId::random().0.to_le_bytes();
            let _ = getrandom::fill(&mut fresh);
            // A store that cannot be written has been reported already.
            self.pipeline.store().session_key(fresh).unwrap_or(fresh)
        });
        let mut hasher = SipHasher24::new_with_key(key);
        ingredients.hash(&mut hasher);
        std::hash::Hasher::finish(&hasher)
    }
}

pub(crate) struct Core {
    pub(crate) sink: Arc<Sink>,
    pub(crate) filter: Targets,
    pub(crate) ambient: Ambient,
}

impl Drop for Core {
    fn drop(&mut self) {
        self.ambient.end("the recorder was shut down");
    }
}

/// A handle to a running recorder. Clones, layers and taps all keep it running, so there is nothing to hold on to.
///
/// ```
/// use mcp_trace::prelude::*;
/// # let dir = tempfile::tempdir()?;
/// let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
/// tracing_subscriber::registry().with(recorder.layer()).init();
/// mcp_trace::marker("started");
/// recorder.flush();
/// assert_eq!(recorder.counters().dropped, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Recorder {
    /// `None` if recording is off.
    pub(crate) core: Option<Arc<Core>>,
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recorder")
            .field(
                "store",
                &self
                    .core
                    .as_ref()
                    .map(|core| core.sink.pipeline.store().dir()),
            )
            .finish()
    }
}

/// The recorder that was built last. The inner `None` is one that is off, which a tap must respect too.
static LATEST: Mutex<Option<Option<Weak<Core>>>> = Mutex::new(None);
static FROM_ENV: OnceLock<Recorder> = OnceLock::new();

impl Builder {
    /// Starts recording.
    ///
    /// # Errors
    /// If a setting made here is invalid. A bad environment variable or an unwritable store must
    /// not keep a server from starting, so each costs a line on stderr and a count in
    /// [`Recorder::counters`] instead.
    pub fn build(self) -> Result<Recorder, Error> {
        let Config { settings, problems } = self.into_config()?;
        let Some(settings) = settings else {
            for problem in &problems {
                notice(problem);
            }
            return Ok(Recorder::off());
        };
        Ok(Recorder::start(settings, &problems))
    }
}

impl Recorder {
    fn start(settings: RecorderSettings, problems: &[Error]) -> Self {
        let pipeline = Pipeline::start(settings.pipeline);
        for problem in problems {
            pipeline.report(problem);
        }
        let sink = Sink::new(
            pipeline,
            settings.policy,
            settings.redactor,
            settings.sampling,
            settings.session_key,
        );
        Self::new(sink, settings.log_filter)
    }

    fn new(sink: Sink, filter: Targets) -> Self {
        crate::logs::watch_panics();
        let sink = Arc::new(sink);
        let core = Arc::new(Core {
            ambient: Ambient::new(sink.clone()),
            sink,
            filter,
        });
        *lock(&LATEST) = Some(Some(Arc::downgrade(&core)));
        Self { core: Some(core) }
    }

    pub(crate) fn off() -> Self {
        *lock(&LATEST) = Some(None);
        Self { core: None }
    }

    /// The one recorder that is set up by the environment alone.
    pub(crate) fn from_env() -> Self {
        let start = || {
            crate::builder()
                .build()
                .inspect_err(|error| notice(error))
                .unwrap_or_else(|_| Self::off())
        };
        FROM_ENV.get_or_init(start).clone()
    }

    /// The recorder in the current subscriber, else the one built last. It starts none.
    pub(crate) fn find() -> Option<Self> {
        let installed = tracing::dispatcher::get_default(|dispatch| {
            dispatch
                .downcast_ref::<RecordingLayer>()
                .map(|layer| layer.recorder.clone())
        });
        installed.or_else(|| match &*lock(&LATEST) {
            Some(None) => Some(Self { core: None }),
            Some(Some(core)) => core.upgrade().map(|core| Self { core: Some(core) }),
            None => None,
        })
    }

    pub(crate) fn find_or_start() -> Self {
        Self::find().unwrap_or_else(Self::from_env)
    }

    /// The layer that keeps the application's spans and logs, and through which taps find this recorder.
    pub fn layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        RecordingLayer::filtered(self.clone())
    }

    /// Writes what has finished to Parquet and sends it. It waits 1.2 s at most, and the rest stays in the journal.
    pub fn flush(&self) {
        if let Some(core) = &self.core {
            core.sink.pipeline.flush();
        }
    }

    /// Flushes and stops for good. Servers need not call this: the journal covers any way of ending.
    pub fn shutdown(&self) {
        if let Some(core) = &self.core {
            core.ambient.end("the recorder was shut down");
            core.sink.pipeline.shutdown();
        }
    }

    /// What has been stored, sent and lost so far.
    pub fn counters(&self) -> Counters {
        self.core
            .as_ref()
            .map(|core| core.sink.pipeline.counters())
            .unwrap_or_default()
    }
}

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Runs recording code so that it cannot harm the server. A panic stops here, and a callback that logs or records
/// does not come back in while locks are held.
pub(crate) fn shielded<T: Default>(work: impl FnOnce() -> T) -> T {
    if RECORDING.try_with(|recording| recording.replace(true)) != Ok(false) {
        return T::default();
    }
    let result = catch_unwind(AssertUnwindSafe(work));
    RECORDING.set(false);
    result.unwrap_or_default()
}
