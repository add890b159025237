//! What a recorder holds: a journal to write to, and the threads that empty it.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mcp_trace_core::ids::{stable_hash, unique_name};
use mcp_trace_core::names;
use serde_json::{Map, Value};

use super::context::PipelineContext;
use super::follower::Follower;
use super::recovery::Recovery;
use super::{
    adoption, backlog, delivery, greeting, measuring, shedding, storing, upkeep, uploading,
};
use crate::bucket::Bucket;
use crate::encryption::StoreKeys;
use crate::files::Contention;
use crate::fork::{CANNOT_RECORD, ForkWatch};
use crate::journal::{
    JOURNAL_FORMAT, Journal, JournalDir, JournalEntry, JournalHeader, JournalPosition,
    JournalSettings, MAX_JOURNAL_BYTES, Pressure, Priority, SavedBucket, SessionStamp,
};
use crate::monitor::{Counters, Monitor};
use crate::otlp::{MetricsSettings, Remote};
use crate::signal::{Signal, WorkRound};
use crate::store::{Retention, StoreDir};
use crate::system::{self, lock, notice};

/// The longest that a flush waits.
const FLUSH_LIMIT: Duration = Duration::from_millis(1200);
/// How long a flush waits for one request to a collector.
const COLLECTOR_PATIENCE: Duration = Duration::from_millis(400);
/// How long a shutdown waits, after its flush, for the threads to end.
const SHUTDOWN_LIMIT: Duration = Duration::from_millis(200);

/// What a [`Pipeline`] writes, and where.
pub struct Settings {
    /// The store's directory.
    pub dir: PathBuf,
    /// The keys for its files.
    pub keys: StoreKeys,
    /// The OpenTelemetry resource, with `service.name`.
    pub resource: Map<String, Value>,
    /// What that name was guessed from, if it was. Many servers are called `index.js`.
    pub service_source: Option<String>,
    /// Whether rows are kept in Parquet.
    pub parquet: bool,
    /// Where spans are sent.
    pub remote: Option<Remote>,
    /// Where metrics are sent.
    pub metrics: Option<MetricsSettings>,
    /// Where finished files go up to.
    pub bucket: Option<Bucket>,
    /// What the store keeps.
    pub retention: Retention,
    /// A cap on the journal other than the usual one.
    pub journal_cap: Option<u64>,
}

/// Takes entries on the request path and sees them to their outputs.
pub struct Pipeline {
    context: Arc<PipelineContext>,
    /// The signals of the Parquet, the OTLP and the metrics thread, as far as those are in use.
    outputs: Vec<Arc<Signal>>,
    upkeep: Arc<Signal>,
    has_upload_thread: bool,
    /// Tells the metrics thread that a round is for a flush.
    is_flush_wanted: Arc<AtomicBool>,
    shedding: Arc<Signal>,
    retention: Retention,
    greeting: Arc<OnceLock<String>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    fork: ForkWatch,
}

impl Pipeline {
    /// Starts the threads. A store that cannot be written is reported, and tried again with each
    /// entry.
    pub fn start(settings: Settings) -> Self {
        let parquet_signal = Arc::new(Signal::polling());
        let otlp_signal = Arc::new(Signal::polling());
        let metrics_signal = Arc::new(Signal::polling());
        let mut outputs = Vec::new();
        if settings.parquet {
            outputs.push(parquet_signal.clone());
        }
        if settings.remote.is_some() {
            outputs.push(otlp_signal.clone());
        }
        if settings.metrics.is_some() {
            outputs.push(metrics_signal.clone());
        }

        // This comes before any id is drawn.
        let fork = ForkWatch::start();
        let greeting = Arc::<OnceLock<String>>::default();
        let shedding = Arc::<Signal>::default();
        let context = create_context(&settings, &outputs, &shedding, greeting.clone());
        // A build that cannot reach a bucket still notes which files are for it.
        let has_upload_thread = settings.bucket.is_some() && Bucket::IS_SUPPORTED;
        let pipeline = Self {
            context: Arc::new(context),
            greeting,
            outputs,
            upkeep: Arc::default(),
            has_upload_thread,
            is_flush_wanted: Arc::default(),
            shedding,
            retention: settings.retention,
            threads: Mutex::default(),
            fork,
        };
        // This comes first, so that no other output removes a segment that it has yet to read.
        if let Some(metrics) = settings.metrics {
            pipeline.start_metrics_thread(metrics_signal, metrics);
        }
        if settings.parquet {
            pipeline.start_parquet_thread(parquet_signal);
        }
        if let Some(remote) = settings.remote {
            pipeline.start_otlp_threads(otlp_signal, remote);
        }
        if has_upload_thread && let Some(bucket) = settings.bucket {
            pipeline.spawn("mcp-trace-upload", move |context| {
                uploading::run(context, &context.uploads, &bucket);
            });
        }
        pipeline.start_upkeep_thread();
        pipeline
    }

    fn start_parquet_thread(&self, signal: Arc<Signal>) {
        let upkeep = self.upkeep.clone();
        self.spawn("mcp-trace-parquet", move |context| {
            storing::run(context, &signal, &upkeep);
        });
    }

    fn start_otlp_threads(&self, signal: Arc<Signal>, remote: Remote) {
        let journal = self.context.journal.dir();
        let cursor = journal.cursor_at_start();
        let follower = Follower::new(journal.clone(), remote.route.clone(), cursor);
        let follower = Arc::new(Mutex::new(follower));

        let shedding = self.shedding.clone();
        let shared_follower = follower.clone();
        self.spawn("mcp-trace-backlog", move |context| {
            shedding::run(context, &shedding, &shared_follower);
        });

        // Its first round sends what dead processes left.
        signal.hurry();
        self.spawn("mcp-trace-otlp", move |context| {
            delivery::run(context, &signal, remote, &follower);
        });
    }

    fn start_metrics_thread(&self, signal: Arc<Signal>, settings: MetricsSettings) {
        self.context.note_measured(JournalPosition::START);
        let is_flush_wanted = self.is_flush_wanted.clone();
        self.spawn("mcp-trace-metrics", move |context| {
            measuring::run(context, &signal, &is_flush_wanted, settings);
        });
    }

    fn start_upkeep_thread(&self) {
        let retention = self.retention;
        let signal = self.upkeep.clone();
        // This is the round that a flush waits for.
        signal.request();
        self.spawn("mcp-trace-upkeep", move |context| {
            upkeep::run(context, &signal, &retention);
        });
    }

    fn spawn(&self, name: &str, work: impl FnOnce(&PipelineContext) + Send + 'static) {
        let context = self.context.clone();
        let spawned = thread::Builder::new()
            .name(name.into())
            .spawn(move || work(&context));
        match spawned {
            Ok(thread) => lock(&self.threads).push(thread),
            Err(error) => self.report(format_args!(
                "cannot start a thread: {error}; rows wait in the journal"
            )),
        }
    }

    /// The store that is written.
    pub fn store(&self) -> &StoreDir {
        &self.context.store
    }

    /// The name that the process started with.
    pub fn service_name(&self) -> &str {
        &self.context.journal.dir().header.service_name
    }

    /// The notice that this process has given on stderr, if it was due.
    pub fn greeting(&self) -> Option<&str> {
        self.greeting.get().map(String::as_str)
    }

    /// Makes an entry safe from the death of the process. Returns what had to be given up.
    #[inline]
    pub fn write(
        &self,
        entry: &JournalEntry<'_>,
        stamp: &SessionStamp<'_>,
        priority: Priority,
    ) -> Pressure {
        if self.is_forked() {
            return Pressure::Rows;
        }
        self.context.journal.write(entry, stamp, priority)
    }

    /// Whether this is a forked child, which must leave the journal and the threads to its parent.
    #[inline]
    fn is_forked(&self) -> bool {
        let is_forked = self.fork.is_in_child();
        if is_forked {
            self.fork.explain();
            self.context.journal.leave_to_parent();
        }
        is_forked
    }

    /// Keeps rows from the outputs until [`Self::release_rows`], or for a short while, so that they
    /// can still get another service name.
    pub fn hold_rows(&self) {
        self.context.journal.hold_rows();
    }

    /// See [`Self::hold_rows`].
    pub fn release_rows(&self) {
        self.context.journal.release_rows();
    }

    /// Gives another service name to the rows that finish from now on.
    pub fn rename_service(&self, name: &str) {
        if self.is_forked() {
            return;
        }
        let journal = &self.context.journal;
        let source = journal.dir().header.service_source.as_deref();
        self.store().note_retention(name, source, &self.retention);
        journal.rename_service(name);
    }

    /// Prints and counts a problem that does not stop recording.
    pub fn report(&self, problem: impl Display) {
        if !self.fork.is_in_child() {
            self.context.monitor.count_error(&problem);
        }
        notice(problem);
    }

    /// What has been done so far.
    pub fn counters(&self) -> Counters {
        if self.fork.is_in_child() {
            return Counters {
                errors: 1,
                last_error: Some(CANNOT_RECORD.into()),
                ..Counters::default()
            };
        }
        self.context.monitor.counters()
    }

    /// Has the outputs catch up now, without waiting for them.
    pub fn hurry(&self) {
        if self.is_forked() {
            return;
        }
        for output in &self.outputs {
            output.hurry();
        }
    }

    /// Has the outputs catch up, and waits for a bounded time. What they do not get to stays in the
    /// journal.
    pub fn flush(&self) {
        if self.is_forked() {
            return;
        }
        let deadline = Instant::now() + FLUSH_LIMIT;
        self.is_flush_wanted.store(true, SeqCst);

        // All are asked before any is waited for, so that they work side by side.
        let mut rounds = Vec::new();
        for output in &self.outputs {
            rounds.push(output.request());
        }
        for (output, round) in self.outputs.iter().zip(rounds) {
            output.wait_for(round, deadline, COLLECTOR_PATIENCE);
        }
        self.upkeep
            .wait_for(WorkRound::FIRST, deadline, FLUSH_LIMIT);

        // The files are finished only now.
        if self.has_upload_thread {
            let uploads = &self.context.uploads;
            uploads.wait_for(uploads.request(), deadline, FLUSH_LIMIT);
        }
    }

    /// Flushes, ends the threads and hands what is left to whoever opens the store next.
    pub fn shutdown(&self) {
        let threads = std::mem::take(&mut *lock(&self.threads));
        if threads.is_empty() {
            return;
        }
        if self.fork.is_in_child() {
            // Dropping a handle would touch a thread that does not exist here.
            std::mem::forget(threads);
            return;
        }
        self.context.journal.close();
        self.flush();
        for output in &self.outputs {
            output.stop();
        }
        self.upkeep.stop();
        self.shedding.stop();
        self.context.uploads.stop();

        // A thread may be waiting for a collector, and a join has no time limit, so another thread
        // does the joining.
        let context = self.context.clone();
        let (done, is_done) = mpsc::channel();
        let _ = thread::Builder::new()
            .name("mcp-trace-shutdown".into())
            .spawn(move || {
                give_up_journal(&context, threads);
                let _ = done.send(());
            });
        let _ = is_done.recv_timeout(SHUTDOWN_LIMIT);
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shutdown();
    }
}

/// Finishes this process's journal in the same way as that of a dead one.
fn give_up_journal(context: &PipelineContext, threads: Vec<JoinHandle<()>>) {
    // The journal must not change hands while a thread of ours may still move a cursor.
    for thread in threads {
        let _ = thread.join();
    }
    context.journal.abandon();
    Recovery::unlimited(&context.store, Contention::Yield).finish(context.journal.dir());
}

/// Creates the journal, and the store if it is missing.
fn create_context(
    settings: &Settings,
    outputs: &[Arc<Signal>],
    shedding: &Arc<Signal>,
    given_greeting: Arc<OnceLock<String>>,
) -> PipelineContext {
    let store = StoreDir::with_keys(&settings.dir, settings.keys.clone());
    let monitor = Arc::new(Monitor::default());

    let writer_id = unique_name();
    let header = new_header(&writer_id, settings);
    let key = settings.keys.current().cloned();

    let greeting = greeting::for_writer(&store, &header, &settings.retention);
    let service = format!("{} {:?}", header.service_name, header.service_source);
    let store_to_create = store.clone();
    let writer = header.clone();
    let retention = settings.retention;
    let create_store = move || {
        store_to_create.create()?;
        let source = writer.service_source.as_deref();
        store_to_create.note_retention(&writer.service_name, source, &retention);
        if store_to_create.is_news(&service, &greeting) {
            notice(given_greeting.get_or_init(|| greeting.clone()));
        }
        Ok(())
    };

    let journal = Journal::create(JournalSettings {
        dir: JournalDir::new(&settings.dir, &writer_id, header, key),
        disk: store.dir().into(),
        cap: settings.journal_cap.unwrap_or(MAX_JOURNAL_BYTES),
        before_create: Box::new(create_store),
        outputs: outputs.to_vec(),
        backlog_thread: shedding.clone(),
        monitor: monitor.clone(),
    });
    PipelineContext::new(store, journal, monitor)
}

/// A command line or a URL may have a secret in it.
fn hash_in_hex(text: &str) -> String {
    format!("{:016x}", stable_hash(text.as_bytes()))
}

fn new_header(writer_id: &str, settings: &Settings) -> JournalHeader {
    let service_name = settings
        .resource
        .get(names::SERVICE_NAME)
        .and_then(Value::as_str);
    let saved_route = |remote: &Remote| {
        let account = adoption::account_of(writer_id, &remote.credentials);
        backlog::route_to_save(&remote.route, account)
    };
    JournalHeader {
        format: JOURNAL_FORMAT,
        writer_id: writer_id.into(),
        pid: std::process::id(),
        started: system::now(),
        service_name: service_name.unwrap_or_default().into(),
        service_source: settings.service_source.as_deref().map(hash_in_hex),
        resource: settings.resource.clone().into(),
        parquet: settings.parquet,
        otlp: settings.remote.as_ref().map(saved_route),
        upload: settings.bucket.as_ref().map(SavedBucket::of),
        key_id: None,
    }
}
