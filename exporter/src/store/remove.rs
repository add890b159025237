//! Takes the rows of some sessions, or their secrets, out of the Parquet files and their indexes for
//! good, and sweeps up after removals.
//!
//! Journals can hold the same rows. `pipeline::removal` calls these functions, and sees to the
//! journals.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;
use mcp_trace_core::units;

use super::day::{self, DataFile, FilePlace};
use super::dir::StoreDir;
use super::index::Index;
use super::listing::{Reach, list_files};
use super::rewrite::{RowOrder, rewrite};
use super::swap::SwapOutcome;
use super::upkeep::Upkeep;
use crate::files::{self, DiskSpace};
use crate::system;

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
    /// Whether it has yet to go up to a bucket.
    pub is_waiting: bool,
}

impl RemovedFile {
    pub(super) fn of(upkeep: &Upkeep<'_>, file: &DataFile) -> Self {
        Self {
            day: file.day.clone(),
            bytes: file.bytes(),
            is_waiting: upkeep.is_waiting(file),
        }
    }
}

/// A file that holds rows of some of the sessions that are looked for.
struct FileWithSessions {
    file: DataFile,
    has_others: bool,
}

/// Removes the files that hold nothing but rows of the sessions.
pub(crate) fn remove_files_of(upkeep: &Upkeep<'_>, sessions: &BTreeSet<String>) -> Result<Removal> {
    // `rewrite_sessions` comes next, and names the files that cannot be read.
    let mut found = files_with_sessions(upkeep.store(), sessions, &mut Vec::new())?;
    found.retain(|found| !found.has_others);

    let whole: Vec<DataFile> = found.into_iter().map(|found| found.file).collect();
    let files = whole
        .iter()
        .map(|file| RemovedFile::of(upkeep, file))
        .collect();
    if upkeep.remove(&whole)? != SwapOutcome::Done {
        return Ok(Removal::default());
    }
    Ok(Removal {
        files,
        problems: Vec::new(),
    })
}

/// Rewrites each file that holds a row of the sessions. `edit` may change any row of such a file, and
/// returns whether to keep it.
pub(crate) fn rewrite_sessions(
    upkeep: &Upkeep<'_>,
    sessions: &BTreeSet<String>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<Removal> {
    let store = upkeep.store();
    let mut removal = Removal::default();
    let mut found = files_with_sessions(store, sessions, &mut removal.problems)?;
    // Each file that shrinks leaves more room for the next.
    found.sort_by_cached_key(|found| found.file.bytes());

    for FileWithSessions { file, .. } in found {
        let removed = RemovedFile::of(upkeep, &file);
        let old_bytes = removed.bytes;

        let is_short_of_room = || DiskSpace::at(store.dir()).free < old_bytes;
        if is_short_of_room() {
            // The index is only a cache.
            let _ = fs::remove_dir_all(store.index_dir());
        }
        let key = file.key.as_ref();
        match rewrite(upkeep, vec![file.clone()], key, RowOrder::AsFound, &edit) {
            Ok(rewritten) => {
                if rewritten.files_before > 0 {
                    removal.files.push(removed);
                }
                removal.problems.extend(rewritten.problems);
            }
            Err(error) if is_short_of_room() => bail!(
                "{error}; {} holds other sessions too, and rewriting it takes up to {} of room, \
                 which `mcp-trace prune` can make",
                file.path.display(),
                units::size_text(old_bytes)
            ),
            Err(error) => return Err(error),
        }
    }
    Ok(removal)
}

/// The snapshot ends with this function, because a swap waits for all readers.
fn files_with_sessions(
    store: &StoreDir,
    sessions: &BTreeSet<String>,
    problems: &mut Vec<Error>,
) -> Result<Vec<FileWithSessions>> {
    let snapshot = store.snapshot()?;
    let mut found = Vec::new();
    for file in snapshot.files.iter().chain(&snapshot.copies) {
        let summaries = snapshot.ask(file, Index::summaries).unwrap_or_default();
        let wanted = summaries.iter().filter(|part| sessions.contains(&part.id));
        let wanted_rows: u64 = wanted.map(|part| part.rows).sum();
        if wanted_rows == 0 {
            continue;
        }
        if matches!(file.place, FilePlace::OtherPrefix) {
            problems.push(Error::new(format_args!(
                "left {} untouched: another machine's files are only read here; run this on that machine, or with its folder as --dir",
                file.path.display()
            )));
            continue;
        }
        // The summaries of a damaged file leave rows out, so its footer is asked.
        let all_rows = file.open().map(|parquet| parquet.rows());
        found.push(FileWithSessions {
            file: file.clone(),
            has_others: all_rows.ok() != Some(wanted_rows),
        });
    }
    problems.extend(snapshot.problems().iter().map(Error::new));
    Ok(found)
}

/// Removes what merges, removals and kills leave behind.
pub(crate) fn sweep(upkeep: &Upkeep<'_>) -> Result<()> {
    let store = upkeep.store();
    let Some(_readers_locked_out) = store.lock_readers_out(upkeep.contention())? else {
        return Ok(());
    };
    if store.is_in_bucket() {
        // A listing of a bucket removes the indexes of what it no longer shows.
        list_files(store, Reach::Own)?;
    } else {
        remove_stale_indexes(store)?;
    }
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
