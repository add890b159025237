//! A journal with the background threads that empty it into Parquet and OTLP and look after the store.

mod delivery;
mod parquet_exporter;
mod publish;

pub use delivery::send_now;
pub use parquet_exporter::ParquetExporter;
pub(crate) use publish::publish;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use crate::files::Contention;
use crate::journal::{
    Counters, Entry, Field, Header, Journal, JournalDir, JournalEntry, Op, Output, Position,
    Pressure, Priority, SessionStamp, encode,
};
use crate::monitor::{Monitor, Topic};
use crate::otlp::Remote;
use crate::pipeline::delivery::Sender;
use crate::signal::Signal;
use crate::store::{Retention, StoreDir};
use crate::system;
use crate::system::{lock, notice};
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::{Key, unique_name};
use mcp_trace_core::names;
use mcp_trace_core::record::FORMAT;

/// How long rows gather before they go to Parquet.
const PARQUET_DELAY: Duration = Duration::from_secs(5);
/// The longest that a flush waits.
const FLUSH_LIMIT: Duration = Duration::from_millis(1200);
/// How long a flush waits for one request to a collector.
const COLLECTOR_PATIENCE: Duration = Duration::from_millis(400);
/// How long a flush lets a compaction go on. Servers that run for a moment would otherwise never finish one.
const COMPACTION_PATIENCE: Duration = Duration::from_millis(150);
const UPKEEP_DELAY: Duration = Duration::from_secs(60);

/// What a [`Pipeline`] writes, and where.
pub struct Settings {
    /// The store's directory.
    pub dir: PathBuf,
    /// The OpenTelemetry resource, with `service.name`.
    pub resource: Map<String, Value>,
    /// Whether rows are kept in Parquet.
    pub parquet: bool,
    /// Where spans are sent.
    pub remote: Option<Remote>,
    /// What the store keeps.
    pub retention: Retention,
    /// A cap on the journal other than the usual one.
    pub journal_cap: Option<u64>,
}

/// What the request path and the background threads share.
pub(crate) struct Shared {
    pub(crate) store: StoreDir,
    pub(crate) journal: Journal,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) journal_cap: u64,
    /// How far Parquet and OTLP have come.
    passed: Mutex<[Position; 2]>,
}

impl Shared {
    /// Notes an output's progress, and frees what no output needs any more.
    pub(crate) fn pass(&self, output: Output, position: Position) {
        let mut passed = lock(&self.passed);
        passed[output as usize] = position;
        let by_all = passed[0].min(passed[1]);
        drop(passed);
        self.journal.release(by_all);
    }

    pub(crate) fn save_counters(&self) {
        self.journal.dir.save_counters(&self.monitor.counters());
    }
}

/// Takes entries on the request path and sees them to their outputs.
pub struct Pipeline {
    shared: Arc<Shared>,
    parquet: Option<Arc<Signal>>,
    otlp: Option<Arc<Signal>>,
    upkeep: Arc<Signal>,
    threads: Mutex<Vec<std::thread::JoinHandle<()>>>,
}

impl Pipeline {
    /// Starts the threads. A store that cannot be written is reported, and tried again with each entry.
    pub fn start(settings: Settings) -> Self {
        let Settings {
            dir,
            resource,
            parquet,
            remote,
            retention,
            journal_cap,
        } = settings;
        let greeting = format!(
            "recording MCP traffic to {} (retention: {retention}); MCP_TRACE_CAPTURE=off turns this off",
            dir.display()
        );
        let header = Header {
            format: FORMAT,
            writer_id: unique_name(),
            pid: std::process::id(),
            started: system::now(),
            service_name: resource
                .get(names::SERVICE_NAME)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .into(),
            resource: resource.into(),
            parquet,
            otlp: remote.as_ref().map(|remote| remote.route.clone()),
        };
        let journal_dir = JournalDir {
            path: dir.join("journal").join(&header.writer_id),
            header,
        };
        let [parquet, otlp] =
            [parquet, remote.is_some()].map(|wanted| wanted.then(Arc::<Signal>::default));
        let passed = [&parquet, &otlp].map(|output| {
            output
                .as_ref()
                .map_or(Position::FINISHED, |_| Position::default())
        });
        let outputs = parquet.iter().chain(&otlp).cloned().collect();
        let (store, monitor) = (StoreDir::new(dir), Arc::<Monitor>::default());
        let journal_cap = journal_cap.unwrap_or(crate::journal::MAX_JOURNAL_BYTES);
        let journal = Journal::new(
            store.clone(),
            journal_dir,
            greeting,
            journal_cap,
            monitor.clone(),
            outputs,
        );
        let shared = Arc::new(Shared {
            store,
            journal,
            monitor,
            journal_cap,
            passed: Mutex::new(passed),
        });

        let pipeline = Self {
            shared,
            parquet,
            otlp,
            upkeep: Arc::default(),
            threads: Mutex::default(),
        };
        if let Some(signal) = pipeline.parquet.clone() {
            let upkeep = pipeline.upkeep.clone();
            pipeline.spawn("parquet", move |shared| {
                store_rows(shared, &signal, &upkeep)
            });
        }
        if let (Some(signal), Some(remote)) = (pipeline.otlp.clone(), remote) {
            signal.hurry();
            pipeline.spawn("otlp", move |shared| {
                Sender::new(shared, &signal, remote).run()
            });
        }
        let upkeep = pipeline.upkeep.clone();
        upkeep.request();
        pipeline.spawn("upkeep", move |shared| {
            look_after_store(shared, &upkeep, &retention)
        });
        pipeline
    }

    fn spawn(&self, name: &str, work: impl FnOnce(&Shared) + Send + 'static) {
        let shared = self.shared.clone();
        match std::thread::Builder::new()
            .name(format!("mcp-trace-{name}"))
            .spawn(move || work(&shared))
        {
            Ok(thread) => lock(&self.threads).push(thread),
            Err(error) => self.report(format_args!(
                "cannot start a thread: {error}; rows wait in the journal"
            )),
        }
    }

    /// The store that is written.
    pub fn store(&self) -> &StoreDir {
        &self.shared.store
    }

    /// The name that the process started with.
    pub fn service_name(&self) -> &str {
        &self.shared.journal.dir.header.service_name
    }

    /// Makes an entry safe from the death of the process. Returns what had to be given up.
    pub fn write(
        &self,
        entry: &JournalEntry<'_>,
        stamp: &SessionStamp<'_>,
        priority: Priority,
    ) -> Pressure {
        self.shared.journal.append(
            &mut encode::entry(entry, stamp),
            priority == Priority::Essential,
        )
    }

    /// Writes a `gap` row if the journal works again, or if it is essential, and returns whether it did.
    /// A failure is not counted as a further loss.
    pub fn write_gap(
        &self,
        gap: &JournalEntry<'_>,
        stamp: &SessionStamp<'_>,
        priority: Priority,
    ) -> bool {
        self.append_gap(
            &mut encode::entry(gap, stamp),
            priority == Priority::Essential,
        )
    }

    // SHIM: the next three
    /// Makes an entry safe from the death of the process. Returns what had to be given up.
    pub fn append(&self, entry: &mut Entry<'_>) -> Pressure {
        self.shared.journal.append(entry, false)
    }

    /// The same for an entry that closes a row, which is the last to be given up.
    pub fn append_essential(&self, entry: &mut Entry<'_>) -> Pressure {
        self.shared.journal.append(entry, true)
    }

    /// Appends a `gap` row if the journal works again, or if it is `essential`. Failing is no further loss.
    pub fn append_gap(&self, entry: &mut Entry<'_>, essential: bool) -> bool {
        (essential || self.shared.journal.pressure() != Pressure::Rows)
            && self.shared.journal.write(entry, essential)
    }

    /// Gives another service name to the rows that finish from now on.
    pub fn rename_service(&self, name: &str) {
        let mut resource = self.shared.journal.dir.header.resource.clone();
        resource[names::SERVICE_NAME] = name.into();
        let mut entry = Entry::new(Op::Resource, Key::default(), system::now());
        self.append_essential(
            entry
                .text(Field::Service, name)
                .text(Field::Resource, &resource.to_string()),
        );
    }

    /// Prints and counts a problem that does not stop recording.
    pub fn report(&self, problem: impl std::fmt::Display) {
        self.shared.monitor.count_error(&problem);
        notice(problem);
    }

    /// What has been done so far.
    pub fn counters(&self) -> Counters {
        self.shared.monitor.counters()
    }

    /// Has the outputs catch up now, without waiting for them.
    pub fn hurry(&self) {
        self.parquet
            .iter()
            .chain(&self.otlp)
            .for_each(|signal| signal.hurry());
    }

    /// Has the outputs catch up, and waits for a bounded time. What they do not get to stays in the journal.
    pub fn flush(&self) {
        let deadline = Instant::now() + FLUSH_LIMIT;
        let rounds: Vec<_> = self
            .parquet
            .iter()
            .chain(&self.otlp)
            .map(|signal| (signal, signal.request()))
            .collect();
        for (signal, round) in rounds {
            signal.wait_for(&round, deadline, COLLECTOR_PATIENCE);
        }
        self.upkeep.wait_for_first(deadline, COMPACTION_PATIENCE);
    }

    /// Flushes, ends the threads and hands what is left to whoever opens the store next.
    pub fn shutdown(&self) {
        let threads = std::mem::take(&mut *lock(&self.threads));
        if threads.is_empty() {
            return;
        }
        self.shared.journal.close();
        self.flush();
        self.parquet
            .iter()
            .chain(&self.otlp)
            .chain([&self.upkeep])
            .for_each(|signal| signal.stop());
        // The journal must not change hands while a thread of ours may still move a cursor, and one may be waiting for a
        // collector, so the wait for them is bounded too.
        let (shared, (done, finished)) = (self.shared.clone(), std::sync::mpsc::channel::<()>());
        let _ = std::thread::Builder::new()
            .name("mcp-trace-shutdown".into())
            .spawn(move || {
                threads.into_iter().for_each(|thread| drop(thread.join()));
                shared.journal.abandon();
                let _ = shared
                    .store
                    .finish_journal(&shared.journal.dir, Contention::Yield);
                drop(done);
            });
        let _ = finished.recv_timeout(Duration::from_millis(200));
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shutdown();
    }
}

fn store_rows(shared: &Shared, signal: &Signal, upkeep: &Signal) {
    let mut stored = Position::default();
    while let Some(round) = signal.next_round(PARQUET_DELAY) {
        let end = shared.journal.sealed_end();
        if end != stored {
            match catch_up(shared, signal, end) {
                Ok(()) => stored = end,
                Err(error) => {
                    shared.monitor.report(
                        Topic::Store,
                        format_args!("{error}; rows wait in the journal"),
                    );
                    signal.wake();
                }
            }
            upkeep.wake();
        }
        shared.journal.check_disk();
        shared.save_counters();
        signal.finish(&round);
    }
}

fn catch_up(shared: &Shared, signal: &Signal, end: Position) -> Result<()> {
    // If someone removed the store, its rows went with it.
    while shared.journal.dir.exists() && !signal.is_stopped() {
        let published = publish(shared.store.dir(), &shared.journal.dir, end)?;
        shared
            .monitor
            .count(|counters| counters.rows_stored += published.rows);
        published
            .damage
            .iter()
            .for_each(|damage| shared.monitor.report(Topic::Upkeep, damage));
        shared.journal.note_stored(published.cursor);
        shared.pass(Output::Parquet, published.position);
        if published.complete {
            break;
        }
    }
    Ok(())
}

fn look_after_store(shared: &Shared, signal: &Signal, retention: &Retention) {
    let report =
        |problem: &mcp_trace_core::error::Error| shared.monitor.report(Topic::Upkeep, problem);
    while let Some(round) = signal.next_round(UPKEEP_DELAY) {
        if shared.journal.dir.exists() {
            shared
                .store
                .recover(Contention::Yield)
                .iter()
                .for_each(report);
            let _ = signal
                .optional_step(|| shared.store.tidy(retention))
                .inspect_err(report);
        }
        signal.finish(&round);
    }
}
