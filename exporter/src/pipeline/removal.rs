//! Pruning and deleting: taking rows out of the Parquet files, and out of the journals that still
//! hold them.

use std::collections::BTreeSet;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;

use super::{backlog, recovery};
use crate::files::Contention;
use crate::journal::{self, JournalDir, JournalHeader, JournalOutput, SegmentFiller};
use crate::store::remove::{self, PruneMode, Removal};
use crate::store::{Retention, StoreDir, Upkeep};
use crate::system;

/// Says what [`prune`] would remove.
pub fn plan_prune(store: &StoreDir, retention: &Retention) -> Result<Removal> {
    match begin_if_store_exists(store)? {
        Some(upkeep) => remove::prune_files(&upkeep, retention, system::now(), PruneMode::DryRun),
        None => Ok(Removal::default()),
    }
}

/// Removes what the retention does not keep.
pub fn prune(store: &StoreDir, retention: &Retention) -> Result<Removal> {
    match begin_if_store_exists(store)? {
        Some(upkeep) => apply_retention(&upkeep, retention),
        None => Ok(Removal::default()),
    }
}

fn begin_if_store_exists(store: &StoreDir) -> Result<Option<Upkeep<'_>>> {
    if !store.exists() {
        return Ok(None);
    }
    Upkeep::begin(store, Contention::Wait)
}

pub(super) fn apply_retention(upkeep: &Upkeep<'_>, retention: &Retention) -> Result<Removal> {
    let now = system::now();
    let removal = remove::prune_files(upkeep, retention, now, PruneMode::Remove)?;
    if !removal.files.is_empty() {
        let oldest_day_kept = retention.oldest_day_kept(now);
        filter_backlogs(upkeep, |record| record.start_time >= oldest_day_kept)?;
        remove::sweep(upkeep)?;
    }
    Ok(removal)
}

/// Fails if a living process still writes one of the sessions, or holds its spans for a collector.
pub fn refuse_live(store: &StoreDir, sessions: &BTreeSet<String>) -> Result<()> {
    for journal in JournalDir::find_all(store.dir())?.found {
        if !journal.writer_lives() {
            continue;
        }
        let held = journal::sessions_held(&journal)?;
        if let Some(session) = held.intersection(sessions).next() {
            bail!(
                "session {session} is held by the running server {} (pid {}); end it, then delete",
                journal.header.service_name,
                journal.header.pid
            );
        }
    }
    Ok(())
}

/// Removes every row of the sessions from the files, the index and the journals of dead processes.
pub fn delete(store: &StoreDir, sessions: &BTreeSet<String>) -> Result<Removal> {
    refuse_live(store, sessions)?;
    let Some(upkeep) = Upkeep::begin(store, Contention::Wait)? else {
        return Ok(Removal::default());
    };

    // After recovery, dead writers' journals are kept only for their backlogs.
    let mut problems = recovery::recover(store);
    filter_backlogs(&upkeep, |record| !sessions.contains(record.session()))?;

    let removal = remove::remove_sessions(&upkeep, sessions)?;
    remove::sweep(&upkeep)?;

    problems.extend(removal.problems);
    Ok(Removal {
        files: removal.files,
        problems,
    })
}

/// Leaves nothing but rows to `keep` in the journals of dead writers.
///
/// Entries cannot be taken out of a journal, so the spans to keep are copied to a new one, and the
/// old one is removed with all else that it held. A kill in between sends some spans twice, which
/// OTLP allows.
fn filter_backlogs(upkeep: &Upkeep<'_>, keep: impl Fn(&Record) -> bool) -> Result<()> {
    let store = upkeep.store();
    for journal in JournalDir::find_all(store.dir())?.found {
        if journal.writer_lives() {
            continue;
        }
        let parquet_claim = journal.claim(JournalOutput::Parquet, upkeep.contention())?;
        let otlp_claim = journal.claim(JournalOutput::Otlp, upkeep.contention())?;
        if parquet_claim.is_none() || otlp_claim.is_none() {
            continue;
        }
        if journal.awaits_parquet()? || journal::holds_only(&journal, &keep)? {
            continue;
        }

        copy_backlog(store, &journal, &keep)?;
        journal.remove()?;
    }
    Ok(())
}

/// Makes a journal that has no living writer, and only the spans to `keep` of another's backlog.
fn copy_backlog(store: &StoreDir, old: &JournalDir, keep: impl Fn(&Record) -> bool) -> Result<()> {
    // Parquet has these rows already.
    let header = JournalHeader {
        parquet: false,
        ..old.header.clone()
    };
    let new = JournalDir::new(store.dir(), &unique_name(), header);

    new.create(|| {
        let mut segments = SegmentFiller::new(&new);
        backlog::visit(old, |record| {
            if keep(&record) {
                segments.push(&record)?;
            }
            Ok(())
        })?;
        segments.finish()
    })?;
    Ok(())
}
