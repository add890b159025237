//! Takes old files, or the rows of some sessions or their secrets, out of the Parquet files and their indexes for
//! good.
//!
//! Journals can hold the same rows. `pipeline::removal` calls these functions, and sees to the
//! journals.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros};

use super::day::{self, DataFile};
use super::dir::StoreDir;
use super::index::Index;
use super::retention::Retention;
use super::rewrite::rewrite;
use super::swap::SwapOutcome;
use super::upkeep::{SizedFile, Upkeep};
use crate::{files, system};

/// A temporary file that is still being written has changed within this time.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// What is, or would be, removed.
#[derive(Default, Debug)]
pub struct Removal {
    /// The files that go or are rewritten.
    pub files: Vec<RemovedFile>,
    /// The files that were left alone, and why.
    pub problems: Vec<Error>,
}

/// A Parquet file that goes or is rewritten.
#[derive(Debug)]
pub struct RemovedFile {
    /// Its UTC day.
    pub day: String,
    /// Its size.
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PruneMode {
    /// Only find out what would be removed.
    DryRun,
    Remove,
}

/// Removes the days that are too old at the time `now`, and then the oldest files while the store
/// is too large.
pub(crate) fn prune_files(
    upkeep: &Upkeep<'_>,
    retention: &Retention,
    now: Micros,
    mode: PruneMode,
) -> Result<Removal> {
    let oldest_day_kept = units::day(retention.oldest_day_kept(now));
    let days = upkeep.files_by_day()?;
    let all_files = days.iter().flat_map(|of_day| &of_day.files);
    let total_bytes: u64 = all_files.map(|sized| sized.bytes).sum();
    let mut excess_bytes = total_bytes.saturating_sub(retention.max_bytes.unwrap_or(u64::MAX));

    let mut removal = Removal::default();
    for of_day in days {
        let is_too_old = of_day.day < oldest_day_kept;
        if !is_too_old && excess_bytes == 0 {
            break;
        }

        let mut to_remove = Vec::new();
        for SizedFile { file, bytes } in oldest_first(of_day.files) {
            if !is_too_old && excess_bytes == 0 {
                break;
            }
            // A file that does not open may be someone else's, or of a newer format.
            if let Err(problem) = file.open() {
                removal.problems.push(problem);
                continue;
            }
            excess_bytes = excess_bytes.saturating_sub(bytes);
            let day = file.day.clone();
            removal.files.push(RemovedFile { day, bytes });
            to_remove.push(file);
        }

        if mode == PruneMode::Remove {
            let outcome = upkeep.swap(&to_remove, None, None)?;
            if outcome == SwapOutcome::ReadersInTheWay {
                break;
            }
        }
    }
    Ok(removal)
}

fn oldest_first(mut files: Vec<SizedFile>) -> Vec<SizedFile> {
    files.sort_by_cached_key(|sized| Reverse(files::age(&sized.file.path)));
    files
}

/// Rewrites each file that holds a row of the sessions. `edit` may change any row of such a file, and
/// returns whether to keep it.
pub(crate) fn rewrite_sessions(
    upkeep: &Upkeep<'_>,
    sessions: &BTreeSet<String>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<Removal> {
    let mut removal = Removal::default();
    for file in files_with_sessions(upkeep.store(), sessions, &mut removal.problems)? {
        removal.files.push(RemovedFile {
            day: file.day.clone(),
            bytes: file.bytes(),
        });
        let key = file.key.clone();
        let rewritten = rewrite(upkeep, vec![file], key.as_ref(), &edit)?;
        removal.problems.extend(rewritten.problems);
    }
    Ok(removal)
}

/// The snapshot ends with this function, because a swap waits for all readers.
fn files_with_sessions(
    store: &StoreDir,
    sessions: &BTreeSet<String>,
    problems: &mut Vec<Error>,
) -> Result<Vec<DataFile>> {
    let snapshot = store.snapshot()?;
    let mut found = Vec::new();
    for file in &snapshot.files {
        let summaries = snapshot.ask(file, Index::summaries).unwrap_or_default();
        if summaries
            .iter()
            .any(|summary| sessions.contains(&summary.id))
        {
            found.push(file.clone());
        }
    }
    problems.extend(snapshot.problems().iter().map(Error::new));
    Ok(found)
}

/// Removes what merges, removals and kills leave behind.
pub(crate) fn sweep(upkeep: &Upkeep<'_>) -> Result<()> {
    let store = upkeep.store();
    let Some(_readers_locked_out) = files::lock_file(&store.lock_path(), upkeep.contention())?
    else {
        return Ok(());
    };
    remove_stale_indexes(store)?;
    remove_abandoned_imports(store)?;
    remove_empty_days(store)
}

/// Removes the indexes of files that are gone, and those that were never finished.
fn remove_stale_indexes(store: &StoreDir) -> Result<()> {
    for (day, dir) in files::list(&store.index_dir())? {
        if !dir.is_dir() {
            continue;
        }
        for (name, path) in files::list(&dir)? {
            let is_stale = match name.strip_suffix(".index") {
                Some(stem) => !day::file_path(store, &day, stem).exists(),
                None => name.ends_with(".tmp"),
            };
            if is_stale {
                files::remove(&path)?;
            }
        }
        remove_if_empty(&dir);
    }
    Ok(())
}

/// Removes the files that a process was making in [`StoreDir::add`] when it was killed.
fn remove_abandoned_imports(store: &StoreDir) -> Result<()> {
    for (name, path) in files::list(&store.spans_dir())? {
        if name.ends_with(".tmp") && files::is_older_than(&path, ABANDONED_AFTER) {
            files::remove(&path)?;
        }
    }
    Ok(())
}

/// Today's directory stays, since a writer may be about to move a file into it.
fn remove_empty_days(store: &StoreDir) -> Result<()> {
    let today = units::day(system::now());
    for dir in day::list_days(store)? {
        if dir.day < today {
            remove_if_empty(&dir.path);
        }
    }
    Ok(())
}

fn remove_if_empty(dir: &Path) {
    let _ = fs::remove_dir(dir);
}
