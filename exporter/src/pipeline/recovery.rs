//! Finishes the journals of processes that have ended or died.

use std::path::PathBuf;

use mcp_trace_core::error::{Error, Result};

use super::backlog;
use super::losses::{self, LossReport};
use super::publish::{BATCH_BYTES, Publisher};
use super::retry::{BACKLOG_DAYS, BACKLOG_LIFETIME};
use crate::files::Contention;
use crate::journal::{JournalDir, JournalPosition};
use crate::store::StoreDir;

/// Finishes the journals of dead processes, except those that another process is finishing.
///
/// Returns what went wrong. Readers see the rows of all those journals just the same.
pub fn recover(store: &StoreDir) -> Vec<Error> {
    Recovery::unlimited(store, Contention::Yield).finish_all()
}

/// One pass over dead journals.
pub(super) struct Recovery<'a> {
    store: &'a StoreDir,
    contention: Contention,
    /// The uncompressed bytes of rows that it may still store.
    bytes_left: u64,
    /// What went wrong, and what was lost: damaged entries, and spans that waited too long.
    problems: Vec<Error>,
}

impl<'a> Recovery<'a> {
    pub(super) fn unlimited(store: &'a StoreDir, contention: Contention) -> Self {
        Self {
            store,
            contention,
            bytes_left: u64::MAX,
            problems: Vec::new(),
        }
    }

    /// For a server, which must not spend more than a budget on other processes' rows.
    pub(super) fn within(store: &'a StoreDir, bytes: u64) -> Self {
        Self {
            bytes_left: bytes,
            ..Self::unlimited(store, Contention::Yield)
        }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.bytes_left == 0
    }

    pub(super) fn into_problems(self) -> Vec<Error> {
        self.problems
    }

    pub(super) fn finish_all(mut self) -> Vec<Error> {
        match JournalDir::paths_in(self.store.dir()) {
            Ok(paths) => self.finish_each(&paths),
            Err(error) => self.problems.push(error),
        }
        self.problems
    }

    pub(super) fn finish_each(&mut self, paths: &[PathBuf]) {
        let journals = JournalDir::open_each(paths, self.store.keys());
        self.problems.extend(journals.problems);
        for journal in journals.found {
            if !journal.writer_lives() {
                self.finish(&journal);
            }
        }
        JournalDir::remove_leftovers(paths);
    }

    /// Stores the rest of a dead writer's rows, and removes its journal unless spans still wait for
    /// a collector.
    pub(super) fn finish(&mut self, journal: &JournalDir) {
        let finished = self.claim_and_finish(journal);
        // Another process may have finished and removed it meanwhile.
        if !journal.exists() {
            journal.remove_remains();
        } else if let Err(error) = finished {
            self.problems.push(error);
        }
    }

    fn claim_and_finish(&mut self, journal: &JournalDir) -> Result<()> {
        let Some(_parquet_claim) = journal.claim_parquet(self.contention)? else {
            return Ok(());
        };
        let mut publisher = Publisher::new(self.store, journal);
        while journal.awaits_parquet()? {
            if self.is_spent() {
                return Ok(());
            }
            let max_bytes = self.bytes_left.min(BATCH_BYTES);
            let published = publisher.publish_batch(JournalPosition::FINISHED, max_bytes)?;
            self.bytes_left = self.bytes_left.saturating_sub(published.bytes);
            self.problems.extend(published.damage);
        }

        // Whoever has this claim may be waiting for a collector, so nobody waits for it here.
        let Some(_otlp_claim) = journal.claim_otlp(Contention::Yield)? else {
            return Ok(());
        };
        self.remove_unless_spans_wait(journal)
    }

    fn remove_unless_spans_wait(&mut self, journal: &JournalDir) -> Result<()> {
        let mut given_up = 0;
        if backlog::is_left_by_dead_writer(journal)? {
            let idle = journal.idle_for().unwrap_or_default();
            if idle < BACKLOG_LIFETIME {
                return Ok(());
            }
            given_up = backlog::count(journal)?;
            self.problems.push(Error::new(format_args!(
                "gave up {given_up} spans that waited {BACKLOG_DAYS} days for {}",
                backlog::endpoint(journal).unwrap_or_default()
            )));
        }

        let mut report = LossReport {
            header: journal.header.clone(),
            counters: journal.counters(),
        };
        report.counters.backlog_dropped += given_up;
        // On a full disk, the room that the journal frees matters more than its counts.
        let saved = losses::save(self.store, &report);
        self.problems.extend(saved.err());
        journal.remove()
    }
}
