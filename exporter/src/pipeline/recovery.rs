//! Finishes the journals of processes that have ended or died.

use mcp_trace_core::error::{Error, Result};

use super::backlog;
use super::losses::{self, LossReport};
use super::publish::publish_batch;
use super::retry::{BACKLOG_DAYS, BACKLOG_LIFETIME};
use crate::files::Contention;
use crate::journal::{JournalDir, JournalOutput, JournalPosition};
use crate::store::StoreDir;

/// Finishes the journals of dead processes, and waits for any other process that is doing so.
///
/// Returns what went wrong. Readers see the rows of those journals all the same.
pub fn recover(store: &StoreDir) -> Vec<Error> {
    finish_dead_journals(store, Contention::Wait)
}

pub(super) fn finish_dead_journals(store: &StoreDir, contention: Contention) -> Vec<Error> {
    let journals = match store.journals() {
        Ok(journals) => journals,
        Err(error) => return vec![error],
    };

    let mut problems = journals.problems;
    for journal in journals.found {
        if journal.writer_lives() {
            continue;
        }
        match finish_journal(store, &journal, contention) {
            Ok(losses) => problems.extend(losses),
            // Another process has finished and removed it meanwhile.
            Err(_) if !journal.exists() => {}
            Err(error) => problems.push(error),
        }
    }

    JournalDir::remove_leftovers(store.dir());
    problems
}

/// Stores the rest of a dead writer's rows, and removes its journal unless spans still wait for a
/// collector.
///
/// Returns what was lost: damaged entries, and spans that waited too long.
pub(super) fn finish_journal(
    store: &StoreDir,
    journal: &JournalDir,
    contention: Contention,
) -> Result<Vec<Error>> {
    let mut losses = Vec::new();

    let Some(_parquet_claim) = journal.claim(JournalOutput::Parquet, contention)? else {
        return Ok(losses);
    };
    while journal.awaits_parquet()? {
        let published = publish_batch(store, journal, JournalPosition::FINISHED)?;
        losses.extend(published.damage);
    }

    // Whoever has this claim may be waiting for a collector, so nobody waits for it here.
    let Some(_otlp_claim) = journal.claim(JournalOutput::Otlp, Contention::Yield)? else {
        return Ok(losses);
    };
    let mut counters = journal.counters();
    if backlog::is_left_by_dead_writer(journal)? {
        let has_expired = journal
            .idle_for()
            .is_some_and(|idle| idle >= BACKLOG_LIFETIME);
        if !has_expired {
            return Ok(losses);
        }
        let spans = backlog::count(journal)?;
        counters.backlog_dropped += spans;
        losses.push(Error::new(format_args!(
            "gave up {spans} spans that waited {BACKLOG_DAYS} days for {}",
            backlog::endpoint(journal).unwrap_or_default()
        )));
    }

    let header = journal.header.clone();
    // On a full disk, the room that the journal frees matters more than its counts.
    losses.extend(losses::save(store, &LossReport { header, counters }).err());
    journal.remove()?;
    Ok(losses)
}
