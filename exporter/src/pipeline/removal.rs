//! Pruning, deleting, masking and encrypting: changing what the Parquet files hold, and the journals
//! that still hold the same rows.

use std::collections::BTreeSet;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;

use super::backlog;
use super::backlog_copy::{NewKey, rewrite_backlogs};
use super::recovery::Recovery;
use crate::files::Contention;
use crate::journal::{self, JournalDir};
use crate::store::prune::{self, PruneMode, PruneRules};
use crate::store::remove::{self, Removal};
use crate::store::tidy::MergeBudget;
use crate::store::{Compacted, Retention, StoreDir, Upkeep};

/// Says what pruning would remove.
pub fn plan_prune(store: &StoreDir, retention: &Retention) -> Result<Removal> {
    let rules = PruneRules::for_everyone(retention);
    store.with_upkeep(|upkeep| prune::prune_files(upkeep, &rules, PruneMode::DryRun))
}

/// Removes what the retention does not keep, whichever service recorded it.
pub fn prune(store: &StoreDir, retention: &Retention) -> Result<Removal> {
    let rules = PruneRules::for_everyone(retention);
    remove_with(store, |upkeep| apply_rules(upkeep, &rules))
}

/// Runs a command's removal, and counts the files of all the attempts that it takes.
fn remove_with(
    store: &StoreDir,
    mut attempt: impl FnMut(&Upkeep<'_>) -> Result<Removal>,
) -> Result<Removal> {
    let mut removal = Removal::default();
    store.with_upkeep(|upkeep| {
        let Removal { files, problems } = attempt(upkeep)?;
        removal.files.extend(files);
        removal.problems = problems;
        Ok(())
    })?;
    Ok(removal)
}

/// The same for a server, which spares what other services have asked to keep.
///
/// Finding that out takes a look into each of their old files. If there are more of those than the
/// budget allows, it is done at most once an hour.
pub(super) fn apply_own_retention(
    upkeep: &Upkeep<'_>,
    retention: &Retention,
    budget: MergeBudget,
) -> Result<Removal> {
    let store = upkeep.store();
    if store.files_spared_lately(retention) > budget.files_opened {
        return Ok(Removal::default());
    }

    let rules = PruneRules::among_services(store, retention, budget.bytes)?;
    let removal = apply_rules(upkeep, &rules)?;
    let spared = rules.files_opened().saturating_sub(removal.files.len());
    store.note_files_spared(retention, spared);
    Ok(removal)
}

fn apply_rules(upkeep: &Upkeep<'_>, rules: &PruneRules) -> Result<Removal> {
    let mut removal = prune::prune_files(upkeep, rules, PruneMode::Remove)?;
    if removal.files.is_empty() {
        return Ok(removal);
    }
    remove::sweep(upkeep)?;

    let is_affected = |journal: &JournalDir| {
        // Its rows are no older than its writer, and few writers have been there for that long.
        let may_be_old = journal.header.started < rules.oldest_day_kept();
        let keep = |row: &Record| rules.keeps_by_age(row, &journal.header.service_name);
        Ok(may_be_old && !journal::holds_only(journal, keep)?)
    };
    let keep = |row: &mut Record| rules.keeps_by_age(row, "");
    let problems = rewrite_backlogs(upkeep, is_affected, NewKey::Same, keep)?;
    removal.problems.extend(problems);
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
    refuse_live(store, sessions)?;
    // A directory that only pools other machines' files is no store yet, and must still be searched.
    store.create()?;
    remove_with(store, |upkeep| {
        // What holds nothing else goes first. That needs no room, and on a full disk makes some.
        remove_journals_of(store, sessions)?;
        let mut removal = remove::remove_files_of(upkeep, sessions)?;

        let edited = edit_sessions(upkeep, sessions, |_| false)?;
        removal.files.extend(edited.files);
        removal.problems.extend(edited.problems);
        Ok(removal)
    })
}

fn dead_journals(store: &StoreDir) -> Result<Vec<JournalDir>> {
    let mut journals = store.journals()?.found;
    journals.retain(|journal| !journal.writer_lives());
    Ok(journals)
}

/// Removes the dead writers' journals that hold some of the sessions, and no other.
fn remove_journals_of(store: &StoreDir, sessions: &BTreeSet<String>) -> Result<()> {
    for journal in dead_journals(store)? {
        let held = journal::sessions_held(&journal).unwrap_or_default();
        if held.is_empty() || !held.is_subset(sessions) {
            continue;
        }
        let parquet_claim = journal.claim_parquet(Contention::Wait)?;
        let otlp_claim = journal.claim_otlp(Contention::Wait)?;
        if parquet_claim.is_some() && otlp_claim.is_some() {
            journal.remove()?;
        }
    }
    Ok(())
}

/// Changes every row of the sessions in the same places.
pub fn mask(
    store: &StoreDir,
    sessions: &BTreeSet<String>,
    mask_row: impl Fn(&mut Record),
) -> Result<Removal> {
    refuse_live(store, sessions)?;
    store.create()?;
    let edit = |record: &mut Record| {
        mask_row(record);
        true
    };
    remove_with(store, |upkeep| edit_sessions(upkeep, sessions, edit))
}

/// `edit` may change each row of the sessions, and returns whether to keep it.
fn edit_sessions(
    upkeep: &Upkeep<'_>,
    sessions: &BTreeSet<String>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<Removal> {
    let store = upkeep.store();
    let is_of_others = |record: &Record| !sessions.contains(record.session());
    let edit_any = |record: &mut Record| is_of_others(record) || edit(record);
    let is_affected = |journal: &JournalDir| Ok(!journal::holds_only(journal, is_of_others)?);

    // After recovery, dead writers' journals are kept only for their backlogs.
    let mut recovery = Recovery::unlimited(store, Contention::Wait);
    for journal in dead_journals(store)? {
        if is_affected(&journal)? {
            recovery.finish(&journal);
        }
    }
    let mut problems = recovery.into_problems();
    problems.extend(rewrite_backlogs(
        upkeep,
        is_affected,
        NewKey::Same,
        edit_any,
    )?);

    let mut removal = remove::rewrite_sessions(upkeep, sessions, edit_any)?;
    remove::sweep(upkeep)?;
    removal.problems.extend(problems);
    Ok(removal)
}

/// Merges every day's files, and gives them and the backlogs of dead writers the current key. Before
/// each merge, `progress` is given the day and the number of files.
pub fn compact(store: &StoreDir, progress: impl FnMut(&str, usize)) -> Result<Compacted> {
    let mut compacted = store.compact(progress)?;
    let Some(key) = store.keys().current() else {
        return Ok(compacted);
    };
    let has_other_key = |journal: &JournalDir| journal.header.key_id.as_deref() != Some(key.id());
    let is_affected = |journal: &JournalDir| Ok(has_other_key(journal));
    let problems = store.with_upkeep(|upkeep| {
        rewrite_backlogs(upkeep, is_affected, NewKey::Other(key), |_| true)
    })?;
    compacted.problems.extend(problems);

    for journal in store.journals()?.found {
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
