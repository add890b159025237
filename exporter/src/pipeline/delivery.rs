//! The OTLP thread, which sends the spans of this process's journal, and those that dead processes
//! left.
//!
//! Spans wait in the journal until they are sent, so an outage only delays them. `retry` decides
//! when they are tried again. This file gives them up when they have waited too long, and
//! `shedding` when they take too much room.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::Micros;

use super::adoption::{self, Adoption};
use super::batch::{self, SpanTally};
use super::context::PipelineContext;
use super::follower::Follower;
use super::recovery::Recovery;
use super::retry::{BACKLOG_DAYS, BACKLOG_LIFETIME, BatchLimits, Outage};
use super::{backlog, shedding};
use crate::files::Contention;
use crate::journal::{JournalDir, JournalOutput, JournalPosition};
use crate::monitor::Topic;
use crate::otlp::{Remote, Route};
use crate::signal::Signal;
use crate::system::{self, lock};

/// How long spans gather before they are sent.
const GATHER_TIME: Duration = Duration::from_millis(200);
/// How often a busy server looks for spans that dead processes left.
const ADOPTION_INTERVAL: Duration = Duration::from_secs(10);
/// Until it has run that long, it stops looking after this many journals that it cannot send. A
/// short run would otherwise pay for every earlier one.
const MAX_EARLY_MISSES: usize = 32;

/// How sending went.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SendOutcome {
    /// Every span was accepted, or rejected for good.
    Done,
    /// Some are left, because of an outage or because the thread is to end.
    Interrupted,
}

/// Runs until the signal says stop.
pub(super) fn run(
    context: &PipelineContext,
    signal: &Signal,
    remote: Remote,
    own: &Mutex<Follower>,
) {
    // The HTTP client's own spans and logs would reach the application's layers, and come back to
    // us.
    let _tracing_muted = tracing::dispatcher::set_default(&tracing::Dispatch::none());

    let mut sender = SpanSender::new(context, signal, remote);

    while let Some(round) = signal.next_round(sender.time_to_next_round()) {
        // Whatever is left gets another round, even if no more spans come.
        match sender.do_round(own) {
            Ok(SendOutcome::Done) if !context.journal.owes_entries() => {}
            Ok(_) => signal.wake(),
            Err(error) => {
                context.monitor.report(Topic::Store, error);
                signal.wake();
            }
        }
        context.save_counters();
        signal.finish(round);
    }
}

struct SpanSender<'a> {
    context: &'a PipelineContext,
    signal: &'a Signal,
    remote: Remote,
    /// The outages since the receiver last answered.
    failures: u32,
    /// The end of the pause after an outage. Not even a flush sends before it.
    paused_until: Instant,
    next_adoption: Instant,
    started: Instant,
}

impl<'a> SpanSender<'a> {
    fn new(context: &'a PipelineContext, signal: &'a Signal, remote: Remote) -> Self {
        let now = Instant::now();
        Self {
            context,
            signal,
            remote,
            failures: 0,
            paused_until: now,
            next_adoption: now,
            started: now,
        }
    }

    fn time_to_next_round(&self) -> Duration {
        let pause_left = self.paused_until.saturating_duration_since(Instant::now());
        pause_left.max(GATHER_TIME)
    }

    fn do_round(&mut self, own: &Mutex<Follower>) -> Result<SendOutcome> {
        let end = self.context.journal.readable_end();
        if Instant::now() < self.paused_until {
            return Ok(SendOutcome::Interrupted);
        }

        let context = self.context;
        let note_progress = |position| context.note_progress(JournalOutput::Otlp, position);
        let outcome = self.send_journal(own, end, note_progress)?;
        if outcome == SendOutcome::Interrupted || Instant::now() < self.next_adoption {
            return Ok(outcome);
        }

        let outcome = self.adopt_dead_journals()?;
        if outcome == SendOutcome::Done {
            self.next_adoption = Instant::now() + ADOPTION_INTERVAL;
        }
        Ok(outcome)
    }

    /// Sends a journal's spans up to `end`, and tells `on_saved` each position before which the
    /// journal is no longer needed.
    fn send_journal(
        &mut self,
        follower: &Mutex<Follower>,
        end: JournalPosition,
        on_saved: impl Fn(JournalPosition),
    ) -> Result<SendOutcome> {
        let value_chars = lock(follower).route().max_value_chars;
        // What an earlier round could not send comes first.
        let mut reached_end = false;
        loop {
            // The lock is let go while the receiver answers, so that room can be made meanwhile.
            let mut rows = std::mem::take(&mut lock(follower).unsent);
            let outcome = self.send_rows(&mut rows, value_chars);

            let mut follower = lock(follower);
            follower.unsent.splice(..0, rows);
            if outcome == SendOutcome::Interrupted || self.signal.is_stopped() {
                return Ok(SendOutcome::Interrupted);
            }

            // With no room for the cursor, spans are better sent twice some day than not at all.
            if let Err(error) = follower.save() {
                self.context.monitor.report(Topic::Store, error);
            }
            on_saved(follower.needs_from());
            if reached_end {
                return Ok(SendOutcome::Done);
            }
            reached_end = follower.read_batch(end)?;
        }
    }

    /// Leaves in `rows` those that are to be tried again.
    fn send_rows(&mut self, rows: &mut Vec<Record>, value_chars: Option<usize>) -> SendOutcome {
        self.drop_expired(rows);
        if rows.is_empty() {
            return SendOutcome::Done;
        }

        let mut tally = SpanTally::default();
        let limits = BatchLimits::for_attempt(self.failures, value_chars);
        let transport = self.remote.transport.as_mut();
        let sent = self
            .signal
            .optional_step(|| batch::send_rows(transport, rows, limits, &mut tally));
        if tally.accepted > 0 {
            self.failures = 0;
        }
        self.count_sent(tally);

        match sent {
            Ok(()) => {
                self.failures = 0;
                SendOutcome::Done
            }
            Err(outage) => {
                self.begin_pause(&outage);
                SendOutcome::Interrupted
            }
        }
    }

    fn begin_pause(&mut self, outage: &Outage) {
        let endpoint = &self.remote.route.label;
        let reason = self.remote.without_credentials(&outage.reason);
        self.context.monitor.report(
            Topic::Delivery,
            format_args!("cannot send to {endpoint}: {reason}; spans wait in the journal"),
        );

        let now = Instant::now();
        self.paused_until = now + batch::pause_after(outage, self.failures);
        self.failures = self.failures.saturating_add(1);
        // Other servers may be ending during the same outage, and leaving their backlogs.
        self.next_adoption = now;
    }

    /// Sends what dead processes of the same service left for the same account.
    fn adopt_dead_journals(&mut self) -> Result<SendOutcome> {
        let store = &self.context.store;
        let mut paths = JournalDir::paths_in(store.dir())?;
        system::shuffle(&mut paths);

        let mut misses_left = usize::MAX;
        if self.started.elapsed() < ADOPTION_INTERVAL {
            misses_left = MAX_EARLY_MISSES;
        }
        let mut outcome = SendOutcome::Done;
        for path in paths {
            if misses_left == 0 {
                break;
            }
            let journal = JournalDir::at(path, store.keys());
            let Some(journal) = journal.filter(|journal| self.may_adopt(journal)) else {
                misses_left -= 1;
                continue;
            };
            let Some(route) = backlog::route_of(&journal) else {
                continue;
            };

            // Whoever holds the claim may only be looking at the journal for a moment.
            let Some(claim) = journal.claim_otlp(Contention::Yield)? else {
                outcome = SendOutcome::Interrupted;
                continue;
            };
            if self.send_dead_journal(&journal, route)? == SendOutcome::Interrupted {
                return Ok(SendOutcome::Interrupted);
            }

            // Finishing the journal takes the same claim. Storing its rows is upkeep's work.
            drop(claim);
            Recovery::within(store, 0).finish(&journal);
        }
        Ok(outcome)
    }

    fn send_dead_journal(&mut self, journal: &JournalDir, route: Route) -> Result<SendOutcome> {
        let cursor = journal.cursor(JournalOutput::Otlp)?;
        let follower = Follower::new(journal.clone(), route, cursor);
        self.send_journal(&Mutex::new(follower), JournalPosition::FINISHED, |_| {})
    }

    fn may_adopt(&self, journal: &JournalDir) -> bool {
        if journal.writer_lives() {
            return false;
        }
        let own = &self.context.journal.dir().header;
        let adoption = adoption::decide(journal, own, &self.remote);
        if adoption == Adoption::NeedsRelease
            && backlog::is_left_by_dead_writer(journal).unwrap_or(false)
        {
            self.context.monitor.mention(
                Topic::HeldBacklog,
                "an earlier run left spans that may be for other credentials, and they wait; \
                 `mcp-trace status` says how to release them",
            );
        }
        adoption == Adoption::Allowed
    }

    /// Gives up the spans that have waited too long.
    fn drop_expired(&self, rows: &mut Vec<Record>) {
        let expiry = system::now() - BACKLOG_LIFETIME.as_micros() as Micros;
        let count_before = rows.len();
        rows.retain(|record| record.end_time.is_none_or(|end| end > expiry));
        let reason = format_args!("spans waited {BACKLOG_DAYS} days");
        shedding::count_dropped(self.context, count_before - rows.len(), reason);
    }

    fn count_sent(&self, tally: SpanTally) {
        let monitor = &self.context.monitor;
        monitor.count(|counters| {
            counters.spans_exported += tally.accepted;
            counters.spans_rejected += tally.rejected;
        });

        if let Some(complaint) = tally.complaint {
            let complaint = self.remote.without_credentials(&complaint);
            let endpoint = &self.remote.route.label;
            monitor.report(
                Topic::Rejection,
                format_args!("{endpoint} refused {} spans: {complaint}", tally.rejected),
            );
        }
    }
}
