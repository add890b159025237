//! `mcp-trace flush`: does now what the next server on a store would do, where none is to come.
//!
//! Rows are stored, then spans are sent and files uploaded side by side. That happens on threads which
//! are not waited for past the time limit. Each step is one that a kill may interrupt, so the process
//! can then simply end.

use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use mcp_trace_core::environment::{Environment, IGNORED, Lookup};
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::Record;
use mcp_trace_core::units::count;

use super::adoption::{self, Adoption};
use super::batch::SpanTally;
use super::follower::Follower;
use super::recovery::Recovery;
use super::retry::{self, Outage};
use super::send_now::send_with_retries;
use super::uploading::{UploadPass, upload_waiting};
use super::{backlog, undelivered};
use crate::bucket::{Bucket, UPLOAD_VARIABLE};
use crate::files::Contention;
use crate::journal::{JournalDir, JournalOutput, JournalPosition};
use crate::otlp::{Endpoint, Exporters, Remote, Route, Telemetry};
use crate::store::StoreDir;
use crate::system::lock;

/// Someone is waiting, so an outage is looked at more often than by a server.
const MAX_DOUBLINGS_OF_PAUSE: u32 = 2;

const OUT_OF_TIME: &str = "the time ran out; flush again, or with a longer --timeout";
const OTHER_DESTINATION: &str = "a flush needs the variables that the server had: \
    OTEL_EXPORTER_OTLP_* for spans, and MCP_TRACE_UPLOAD with its endpoint for files; \
    `mcp-trace release` lets spans go with other credentials, and files to another bucket; \
    `mcp-trace export REF --otlp URL` sends a stored session to another endpoint";

/// Where a flush may deliver to. Only what was recorded for the same place goes there.
#[derive(Default)]
pub struct Destinations {
    remote: Option<Remote>,
    bucket: Option<Arc<Bucket>>,
    /// What is wrong with the variables.
    pub problems: Vec<Error>,
}

impl Destinations {
    /// Those that a server with these variables would have.
    pub fn from_env(variables: Lookup<'_>) -> Self {
        let mut env = Environment::new(variables);
        let bucket = env.read(UPLOAD_VARIABLE, IGNORED, |url| Bucket::at(url, variables));

        let exporters = Exporters::read(&mut env, Telemetry::Traces);
        let mut remote = None;
        match exporters.receiver(Endpoint::default(), &mut env) {
            Ok(receiver) => remote = exporters.with_console(receiver),
            Err(problem) => env.note_problem(problem, "no spans are sent"),
        }
        Self {
            remote,
            bucket: bucket.valid().map(Arc::new),
            problems: env.into_problems(),
        }
    }

    /// Uploads what waits in the store every so often, on a thread that runs until the process ends.
    /// A server may have been built without the means to do that itself.
    pub fn keep_uploading(&self, store: &StoreDir, interval: Duration) {
        let Some(bucket) = self.bucket.clone() else {
            return;
        };
        let store = store.clone();
        let _ = thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(interval);
                // The flush at the end tries again, and tells of what fails then.
                let _ = upload_waiting(&store, &bucket, || false);
            }
        });
    }
}

/// What a flush did.
#[derive(Default, Clone)]
pub struct Flushed {
    /// The spans that the receiver has accepted.
    pub spans_sent: u64,
    /// The files that have gone up to the bucket.
    pub files_uploaded: u64,
    /// What went wrong on the way.
    pub problems: Vec<Error>,
    /// A sentence for each thing that has not been delivered.
    pub left: Vec<String>,
}

/// Delivers what dead writers have left, and the files that wait for the bucket.
pub fn flush(store: &StoreDir, destinations: Destinations, timeout: Duration) -> Result<Flushed> {
    let work = Arc::new(FlushWork {
        store: store.clone(),
        progress: Mutex::default(),
    });
    let (done, is_done) = mpsc::channel::<()>();
    let worker = work.clone();
    thread::Builder::new()
        .spawn(move || {
            worker.deliver(destinations);
            let _ = done.send(());
        })
        .context("cannot start a thread")?;
    let is_in_time = is_done.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout);

    let progress = lock(&work.progress).clone();
    let mut flushed = progress.flushed;
    flushed.problems.extend(progress.receiver_outage);
    flushed.problems.extend(progress.bucket_outage);
    flushed.left.extend(undelivered::in_journals(store)?);
    let delivered_to = progress.emptied_bucket.as_deref();
    flushed
        .left
        .extend(undelivered::in_outboxes(store, delivered_to)?);

    if !flushed.left.is_empty() {
        if !is_in_time {
            flushed.problems.push(Error::new(OUT_OF_TIME));
        } else if flushed.problems.is_empty() {
            flushed.problems.push(Error::new(OTHER_DESTINATION));
        }
    }
    Ok(flushed)
}

#[derive(Default, Clone)]
struct Progress {
    flushed: Flushed,
    /// Why the latest attempt failed, until one succeeds.
    receiver_outage: Option<Error>,
    bucket_outage: Option<Error>,
    /// The id of the bucket, once all that waited for it has gone up. Any file that waits from then on
    /// is a running server's.
    emptied_bucket: Option<String>,
}

struct FlushWork {
    store: StoreDir,
    progress: Mutex<Progress>,
}

impl FlushWork {
    fn deliver(&self, destinations: Destinations) {
        let problems = Recovery::unlimited(&self.store, Contention::Wait).finish_all();
        lock(&self.progress).flushed.problems.extend(problems);

        thread::scope(|scope| {
            if let Some(bucket) = &destinations.bucket {
                scope.spawn(|| self.note_failure(self.upload_files(bucket)));
            }
            if let Some(mut remote) = destinations.remote {
                self.note_failure(self.send_backlogs(&mut remote));
            }
        });
    }

    fn note_failure(&self, result: Result<()>) {
        lock(&self.progress).flushed.problems.extend(result.err());
    }

    /// Goes on until no file is left, or trying again cannot help.
    fn upload_files(&self, bucket: &Bucket) -> Result<()> {
        let mut failures = 0;
        loop {
            let pass = upload_waiting(&self.store, bucket, || false)?;
            self.note_pass(&pass);
            if !pass.is_worth_repeating() {
                let mut progress = lock(&self.progress);
                if pass.refusal.is_none() && pass.problems.is_empty() {
                    progress.emptied_bucket = Some(bucket.id());
                }
                progress.flushed.problems.extend(pass.problems);
                return Ok(());
            }
            thread::sleep(retry::backoff(failures));
            failures = MAX_DOUBLINGS_OF_PAUSE.min(failures + 1);
        }
    }

    fn note_pass(&self, pass: &UploadPass) {
        let mut progress = lock(&self.progress);
        progress.flushed.files_uploaded += pass.files_sent;
        progress.bucket_outage = pass.refusal.as_ref().map(|failure| failure.error.clone());
    }

    fn send_backlogs(&self, remote: &mut Remote) -> Result<()> {
        for journal in self.store.journals()?.found {
            let adoption = adoption::decide_for_any_service(&journal, remote);
            if !journal.writer_lives() && adoption == Adoption::Allowed {
                self.note_failure(self.send_backlog(&journal, remote));
                let mut recovery = Recovery::unlimited(&self.store, Contention::Wait);
                recovery.finish(&journal);
            }
            if lock(&self.progress).receiver_outage.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn send_backlog(&self, journal: &JournalDir, remote: &mut Remote) -> Result<()> {
        let Some(route) = backlog::route_of(journal) else {
            return Ok(());
        };
        let Some(_claim) = journal.claim_otlp(Contention::Wait)? else {
            return Ok(());
        };
        let cursor = journal.cursor(JournalOutput::Otlp)?;
        let mut follower = Follower::new(journal.clone(), route.clone(), cursor);

        loop {
            let reached_end = follower.read_batch(JournalPosition::FINISHED)?;
            let mut tally = SpanTally::default();
            let is_all_sent = self.send_rows(remote, &route, &mut follower.unsent, &mut tally);
            self.count_sent(journal, remote, tally);
            if !is_all_sent {
                return Ok(());
            }
            follower.save()?;
            if reached_end {
                return Ok(());
            }
        }
    }

    /// Returns whether the receiver has answered for all of them.
    fn send_rows(
        &self,
        remote: &mut Remote,
        route: &Route,
        rows: &mut Vec<Record>,
        tally: &mut SpanTally,
    ) -> bool {
        let tries_again = |outage: &Outage, _| {
            let reason = &outage.reason;
            let problem = Error::new(format_args!("cannot send to {}: {reason}", route.label));
            lock(&self.progress).receiver_outage = Some(problem);
            !outage.needs_operator
        };

        let is_all_sent = send_with_retries(remote, route, rows, tally, tries_again).is_ok();
        if is_all_sent {
            lock(&self.progress).receiver_outage = None;
        }
        is_all_sent
    }

    /// The counts go into the journal too, from where `status` learns of a loss.
    fn count_sent(&self, journal: &JournalDir, remote: &Remote, tally: SpanTally) {
        let mut counters = journal.counters();
        counters.spans_exported += tally.accepted;
        counters.spans_rejected += tally.rejected;
        journal.save_counters(&counters);

        let flushed = &mut lock(&self.progress).flushed;
        flushed.spans_sent += tally.accepted;
        if tally.rejected > 0 {
            let complaint = remote.without_credentials(&tally.complaint.unwrap_or_default());
            let spans = count(tally.rejected, "span");
            flushed.problems.push(Error::new(complaint));
            flushed
                .left
                .push(format!("{spans} that {} refused", remote.route.label));
        }
    }
}
