//! The thread that follows the journal and sends its rows in batches sized in bytes, at least once each.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::Shared;
use crate::files::{self, Contention, Durability};
use crate::journal::{Cursor, JournalDir, Output, Position};
use crate::monitor::Topic;
use crate::otlp::mapping::{group_spans, to_span};
use crate::otlp::{Refusal, Remote, Route, Transport};
use crate::signal::Signal;
use crate::store::BACKLOG_LIFETIME;
use crate::system;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::SpanId;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::Micros;

/// gRPC receivers take 4 MiB by default. The rest is for the resource and the framing.
const MAX_SPAN_BYTES: usize = (4 << 20) - (128 << 10);
const BATCH_BYTES: usize = 2 << 20;
/// A span that is refused at this size is not refused for its size.
const MIN_SPAN_BYTES: usize = 8 << 10;
const GATHER: Duration = Duration::from_millis(200);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A receiver that asks for a longer pause is asked again after this.
const LONGEST_THROTTLE: Duration = Duration::from_secs(3600);
const ADOPTION_INTERVAL: Duration = Duration::from_secs(10);

/// What became of the spans of one batch.
#[derive(Default)]
struct Delivery {
    accepted: u64,
    rejected: u64,
    complaint: Option<String>,
}

/// A failure that may pass, with the pause that the receiver asked for.
struct Outage(String, Option<Duration>);

/// Sends rows, taking from the front of `rows` those that are settled. What is too large is sent in halves, and a
/// single span is cut, so that it costs no neighbour its place.
fn deliver(
    transport: &mut dyn Transport,
    rows: &mut Vec<Record>,
    delivery: &mut Delivery,
) -> Result<(), Outage> {
    let (mut batch_bytes, mut span_bytes) = (BATCH_BYTES, MAX_SPAN_BYTES);
    while !rows.is_empty() {
        let (mut spans, mut bytes) = (Vec::new(), 0);
        for row in rows.iter() {
            let span = to_span(row, span_bytes);
            let size = prost::Message::encoded_len(&span);
            if !spans.is_empty() && bytes + size > batch_bytes {
                break;
            }
            bytes += size;
            spans.push((row, span));
        }
        let count = spans.len();
        let (rejected, complaint) = match transport.send(group_spans(spans)) {
            Ok(receipt) => (receipt.rejected.min(count as u64), receipt.message),
            Err(Refusal::Later(reason, pause)) => return Err(Outage(reason, pause)),
            Err(Refusal::TooLarge(_)) if count > 1 || bytes.min(span_bytes) > MIN_SPAN_BYTES => {
                *(if count > 1 {
                    &mut batch_bytes
                } else {
                    &mut span_bytes
                }) = bytes.min(span_bytes) / 2;
                continue;
            }
            Err(Refusal::TooLarge(reason) | Refusal::Final(reason)) => (count as u64, reason),
        };
        delivery.accepted += count as u64 - rejected;
        delivery.rejected += rejected;
        if rejected > 0 || !complaint.is_empty() {
            delivery.complaint = Some(complaint);
        }
        rows.drain(..count);
        span_bytes = MAX_SPAN_BYTES;
    }
    Ok(())
}

/// Exponential backoff, with jitter so that servers do not all return at once.
fn pause_after(failures: u32, asked: Option<Duration>) -> Duration {
    let backoff = FIRST_PAUSE
        .saturating_mul(1 << failures.min(8))
        .min(LONGEST_PAUSE);
    let jittered = backoff.mul_f64(0.5 + (SpanId::random().0 % 512) as f64 / 1024.0);
    asked.map_or(jittered, |asked| asked.clamp(jittered, LONGEST_THROTTLE))
}

/// Sends rows now, for a command that someone is waiting for. Returns the number accepted.
pub fn send_now(mut remote: Remote, mut rows: Vec<Record>) -> Result<u64> {
    let (mut delivery, mut failures) = (Delivery::default(), 0);
    while let Err(Outage(reason, asked)) = deliver(&mut *remote.transport, &mut rows, &mut delivery)
    {
        if failures == 3 || asked > Some(Duration::from_secs(30)) {
            bail!(
                "cannot send to {}: {reason}; {} spans were not sent",
                remote.route.label,
                rows.len()
            );
        }
        std::thread::sleep(pause_after(failures, asked));
        failures += 1;
    }
    if delivery.rejected > 0 {
        bail!(
            "{} refused {} spans: {}",
            remote.route.label,
            delivery.rejected,
            delivery.complaint.unwrap_or_default()
        );
    }
    Ok(delivery.accepted)
}

/// One journal being sent.
struct Follower {
    journal: JournalDir,
    cursor: Cursor,
    /// Rows behind the saved cursor that are not yet settled.
    batch: Vec<Record>,
    saved: Position,
}

impl Follower {
    fn new(journal: JournalDir) -> Result<Self> {
        let cursor = journal.cursor(Output::Otlp)?;
        Ok(Self {
            saved: cursor.position,
            journal,
            cursor,
            batch: Vec::new(),
        })
    }

    /// Reads the next batch. Returns whether it reaches `end`.
    fn read(&mut self, route: &Route, end: Position) -> Result<bool> {
        let (batch, mut bytes) = (&mut self.batch, 0);
        let mut take = |mut record: Record| {
            bytes += record.weight();
            if route.carries(&record) {
                route.capture.reduce(&mut record);
                batch.push(record);
            }
            if bytes < BATCH_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let segments = self.journal.segments(self.cursor.position, end)?;
        let complete = self.cursor.advance(&segments, |record| Ok(take(record)))?;
        if complete && end == Position::FINISHED {
            for record in self.cursor.finish(false) {
                let _ = take(record);
            }
        }
        Ok(complete)
    }

    fn save(&mut self) -> Result<()> {
        if self.saved != self.cursor.position {
            let bytes = self.cursor.encode();
            files::replace(
                &self.journal.cursor_path(Output::Otlp),
                &bytes,
                Durability::Process,
            )?;
            self.saved = self.cursor.position;
            // Open rows would otherwise each keep alive the whole chunk of the journal that they were read from.
            self.cursor = Cursor::decode(&self.journal.header, bytes)
                .ok_or_else(|| Error::new("cannot read a cursor back"))?;
        }
        Ok(())
    }
}

pub(crate) struct Sender<'a> {
    shared: &'a Shared,
    signal: &'a Signal,
    remote: Remote,
    failures: u32,
    not_before: Instant,
    next_adoption: Instant,
}

impl<'a> Sender<'a> {
    pub(crate) fn new(shared: &'a Shared, signal: &'a Signal, remote: Remote) -> Self {
        Self {
            shared,
            signal,
            remote,
            failures: 0,
            not_before: Instant::now(),
            next_adoption: Instant::now(),
        }
    }

    pub(crate) fn run(mut self) {
        // The HTTP client's own spans and logs would reach the application's layers, and come back to us.
        let _quiet = tracing::dispatcher::set_default(&tracing::Dispatch::none());
        let journal = self.shared.journal.dir.clone();
        let mut own = Follower {
            cursor: Cursor::at_start(&journal.header),
            journal,
            batch: Vec::new(),
            saved: Position::default(),
        };
        while let Some(round) = self
            .signal
            .next_round(GATHER.max(self.not_before.saturating_duration_since(Instant::now())))
        {
            let result = self.shed(&mut own).and_then(|()| self.round(&mut own));
            if let Err(error) = &result {
                self.shared.monitor.report(Topic::Store, error);
            }
            if !result.unwrap_or(false) {
                self.signal.wake();
            }
            self.shared.save_counters();
            self.signal.finish(&round);
        }
    }

    /// Returns whether everything was settled.
    fn round(&mut self, own: &mut Follower) -> Result<bool> {
        if Instant::now() < self.not_before {
            return Ok(false);
        }
        let shared = self.shared;
        if !self.follow(own, shared.journal.end(), |position| {
            shared.pass(Output::Otlp, position)
        })? {
            return Ok(false);
        }
        if Instant::now() >= self.next_adoption {
            if !self.adopt()? {
                return Ok(false);
            }
            self.next_adoption = Instant::now() + ADOPTION_INTERVAL;
        }
        Ok(true)
    }

    fn follow(
        &mut self,
        follower: &mut Follower,
        end: Position,
        passed: impl Fn(Position),
    ) -> Result<bool> {
        let Some(route) = follower.journal.header.otlp.clone() else {
            return Ok(true);
        };
        let mut complete = false;
        while self.send(&mut follower.batch) && !self.signal.is_stopped() {
            follower.save()?;
            passed(follower.saved);
            if complete {
                return Ok(true);
            }
            complete = follower.read(&route, end)?;
        }
        Ok(false)
    }

    /// Returns whether the batch was settled.
    fn send(&mut self, batch: &mut Vec<Record>) -> bool {
        let (waiting, oldest) = (
            batch.len(),
            system::now() - BACKLOG_LIFETIME.as_micros() as Micros,
        );
        batch.retain(|record| record.end_time.is_none_or(|end| end > oldest));
        self.count_dropped(waiting - batch.len(), "spans waited 7 days");
        if batch.is_empty() {
            return true;
        }
        let (mut delivery, monitor, label) = (
            Delivery::default(),
            &self.shared.monitor,
            &self.remote.route.label,
        );
        let outcome = self
            .signal
            .optional_step(|| deliver(&mut *self.remote.transport, batch, &mut delivery));
        monitor.count(|counters| {
            counters.spans_exported += delivery.accepted;
            counters.spans_rejected += delivery.rejected;
        });
        if let Some(complaint) = delivery.complaint {
            monitor.report(
                Topic::Rejection,
                format_args!("{label} refused {} spans: {complaint}", delivery.rejected),
            );
        }
        let Err(Outage(reason, asked)) = outcome else {
            self.failures = 0;
            return true;
        };
        monitor.report(
            Topic::Delivery,
            format_args!("cannot send to {label}: {reason}; spans wait in the journal"),
        );
        // Other servers may be ending during the same outage, and leaving their backlogs.
        self.next_adoption = Instant::now();
        self.not_before = Instant::now() + pause_after(self.failures, asked);
        self.failures = self.failures.saturating_add(1);
        false
    }

    fn count_dropped(&self, spans: usize, why: &str) {
        if spans > 0 {
            self.shared
                .monitor
                .count(|counters| counters.backlog_dropped += spans as u64);
            let label = &self.remote.route.label;
            self.shared.monitor.report(
                Topic::Backlog,
                format_args!("{why} for {label}; the oldest are being dropped"),
            );
        }
    }

    /// Gives up the oldest spans while the backlog takes more than half the journal, or the disk is nearly full.
    fn shed(&mut self, own: &mut Follower) -> Result<()> {
        let journal = &self.shared.journal;
        let is_over =
            |own: &Follower| journal.bytes_behind(own.saved) > self.shared.journal_cap / 2;
        while is_over(own) || (self.failures > 0 && !own.batch.is_empty() && journal.check_disk()) {
            self.count_dropped(
                std::mem::take(&mut own.batch).len(),
                "there is no more room to keep spans",
            );
            own.save()?;
            self.shared.pass(Output::Otlp, own.saved);
            if own.read(&self.remote.route, journal.end())? {
                break;
            }
        }
        Ok(())
    }

    /// Sends what dead processes left for the same destination. Returns whether all of it was settled.
    fn adopt(&mut self) -> Result<bool> {
        let destination = self.remote.route.destination.clone();
        let ours = |journal: &JournalDir| {
            journal
                .header
                .otlp
                .as_ref()
                .is_some_and(|route| route.destination == destination)
        };
        for journal in JournalDir::list(self.shared.store.dir())?
            .0
            .into_iter()
            .filter(|j| ours(j) && !j.writer_lives())
        {
            // Whoever holds the claim is looking at the journal for a moment, or sending it.
            let Some(claim) = self
                .signal
                .optional_step(|| journal.claim(Output::Otlp, Contention::Wait))?
            else {
                continue;
            };
            if !self.follow(
                &mut Follower::new(journal.clone())?,
                Position::FINISHED,
                |_| (),
            )? {
                return Ok(false);
            }
            drop(claim);
            let _ = self
                .shared
                .store
                .finish_journal(&journal, Contention::Yield);
        }
        Ok(true)
    }
}
