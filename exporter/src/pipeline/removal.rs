//! Pruning, deleting, masking and encrypting: changing what the Parquet files hold, and the journals
//! that still hold the same rows.

use std::collections::BTreeSet;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;

use super::{backlog, recovery};
use crate::encryption::StoreKey;
use crate::files::Contention;
use crate::journal::{self, JournalDir, JournalHeader, JournalOutput, SegmentFiller};
use crate::store::remove::{self, PruneMode, Removal};
use crate::store::{Compacted, Retention, StoreDir, Upkeep};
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
        let keep = |record: &Record| record.start_time >= oldest_day_kept;
        let is_affected = |journal: &JournalDir| Ok(!journal::holds_only(journal, keep)?);
        rewrite_backlogs(upkeep, is_affected, NewKey::Same, |record| keep(record))?;
        remove::sweep(upkeep)?;
    }
    Ok(removal)
}

/// Fails if a living process still writes one of the sessions, or holds its spans for a collector.
pub fn refuse_live(store: &StoreDir, sessions: &BTreeSet<String>) -> Result<()> {
    for journal in store.journals()?.found {
        if !journal.writer_lives() {
            continue;
        }
        let held = journal::sessions_held(&journal)?;
        if let Some(session) = held.intersection(sessions).next() {
            bail!(
                "session {session} is held by the running server {} (pid {}); end it, then try again",
                journal.header.service_name,
                journal.header.pid
            );
        }
    }
    Ok(())
}

/// Removes every row of the sessions from the files, the index and the journals of dead processes.
pub fn delete(store: &StoreDir, sessions: &BTreeSet<String>) -> Result<Removal> {
    edit_sessions(store, sessions, |_| false)
}

/// Changes every row of the sessions in the same places.
pub fn mask(
    store: &StoreDir,
    sessions: &BTreeSet<String>,
    mask_row: impl Fn(&mut Record),
) -> Result<Removal> {
    edit_sessions(store, sessions, |record| {
        mask_row(record);
        true
    })
}

/// `edit` may change each row of the sessions, and returns whether to keep it.
fn edit_sessions(
    store: &StoreDir,
    sessions: &BTreeSet<String>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<Removal> {
    refuse_live(store, sessions)?;
    let Some(upkeep) = Upkeep::begin(store, Contention::Wait)? else {
        return Ok(Removal::default());
    };
    let is_of_others = |record: &Record| !sessions.contains(record.session());
    let edit_any = |record: &mut Record| is_of_others(record) || edit(record);

    // After recovery, dead writers' journals are kept only for their backlogs.
    let mut problems = recovery::recover(store);
    let is_affected = |journal: &JournalDir| Ok(!journal::holds_only(journal, is_of_others)?);
    rewrite_backlogs(&upkeep, is_affected, NewKey::Same, edit_any)?;

    let removal = remove::rewrite_sessions(&upkeep, sessions, edit_any)?;
    remove::sweep(&upkeep)?;

    problems.extend(removal.problems);
    Ok(Removal {
        files: removal.files,
        problems,
    })
}

/// Merges every day's files, and gives them and the backlogs of dead writers the current key. Before
/// each merge, `progress` is given the day and the number of files.
pub fn compact(store: &StoreDir, progress: impl FnMut(&str, usize)) -> Result<Compacted> {
    let mut compacted = store.compact(progress)?;
    let Some(key) = store.keys().current() else {
        return Ok(compacted);
    };
    let has_other_key = |journal: &JournalDir| journal.header.key_id.as_deref() != Some(key.id());
    if let Some(upkeep) = begin_if_store_exists(store)? {
        let is_affected = |journal: &JournalDir| Ok(has_other_key(journal));
        rewrite_backlogs(&upkeep, is_affected, NewKey::Other(key), |_| true)?;
    }

    // Nobody can say what key a journal has that cannot be read.
    let journals = store.journals()?;
    compacted.problems.extend(journals.problems);
    for journal in journals.found {
        if has_other_key(&journal) {
            compacted.problems.push(Error::new(format_args!(
                "the journal of {} (pid {}) does not have this key; end that server, then compact again",
                journal.header.service_name, journal.header.pid
            )));
        }
    }
    Ok(compacted)
}

/// Gives `visit` each row that waits in a journal to be sent. Returns what could not be read.
pub fn visit_backlogs(store: &StoreDir, mut visit: impl FnMut(Record)) -> Result<Vec<Error>> {
    let mut problems = Vec::new();
    for journal in store.journals()?.found {
        let visited = backlog::visit(&journal, |record| {
            visit(record);
            Ok(())
        });
        problems.extend(visited.err());
    }
    Ok(problems)
}

/// The key of a journal's copy.
#[derive(Clone, Copy)]
enum NewKey<'a> {
    Same,
    Other(&'a StoreKey),
}

/// Leaves in the affected journals of dead writers only their backlogs, as `edit` leaves those.
///
/// Entries cannot be taken out of a journal, so the spans to keep are copied to a new one, and the
/// old one is removed with all else that it held. A kill in between sends some spans twice, which
/// OTLP allows.
fn rewrite_backlogs(
    upkeep: &Upkeep<'_>,
    is_affected: impl Fn(&JournalDir) -> Result<bool>,
    key: NewKey<'_>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<()> {
    let store = upkeep.store();
    for journal in store.journals()?.found {
        if journal.writer_lives() {
            continue;
        }
        let parquet_claim = journal.claim(JournalOutput::Parquet, upkeep.contention())?;
        let otlp_claim = journal.claim(JournalOutput::Otlp, upkeep.contention())?;
        if parquet_claim.is_none() || otlp_claim.is_none() {
            continue;
        }
        if journal.awaits_parquet()? || !is_affected(&journal)? {
            continue;
        }

        copy_backlog(store, &journal, key, &edit)?;
        journal.remove()?;
    }
    Ok(())
}

/// Makes a journal that has no living writer, and only the spans of another's backlog that `edit`
/// keeps.
fn copy_backlog(
    store: &StoreDir,
    old: &JournalDir,
    key: NewKey<'_>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<()> {
    // Parquet has these rows already.
    let header = JournalHeader {
        parquet: false,
        ..old.header.clone()
    };
    let key = match key {
        NewKey::Same => old.key.clone(),
        NewKey::Other(key) => Some(key.clone()),
    };
    let new = JournalDir::new(store.dir(), &unique_name(), header, key);

    new.create(|| {
        new.save_counters(&old.counters());
        if old.is_released() {
            new.release()?;
        }
        let mut segments = SegmentFiller::new(&new);
        backlog::visit(old, |mut record| {
            if edit(&mut record) {
                segments.push(&record)?;
            }
            Ok(())
        })?;
        segments.finish()
    })?;
    Ok(())
}
