//! Replaces some of a day's files by another, so that readers see each row exactly once whenever
//! the process dies.
//!
//! 1. `swap.json` names the files that are to go, and the one that is to take their place.
//! 2. The new file is moved in. That is the commit: from then on readers ignore the old files.
//! 3. The old files are removed, and then `swap.json`. After a kill, the next holder of the upkeep
//!    lock does this.

use std::fs;
use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Context, Result};

use super::day::{self, DataFile, SWAP_FILE, SwapPlan};
use super::dir::StoreDir;
use crate::files::{self, Contention, Durability};

/// A finished file in the scratch directory. If an index lies beside it, that is moved in too.
pub(super) struct NewFile {
    pub(super) path: PathBuf,
    /// Its name in the store, without the extension.
    pub(super) stem: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SwapOutcome {
    Done,
    /// Nothing was changed. This happens only with [`Contention::Yield`].
    ReadersInTheWay,
    /// Nothing was changed, since another process has changed that day of a bucket meanwhile.
    Overtaken,
}

/// Replaces `old`, which are all of one day.
pub(super) fn replace_files(
    store: &StoreDir,
    contention: Contention,
    old: &[DataFile],
    new: &NewFile,
) -> Result<SwapOutcome> {
    let Some(DataFile { day, .. }) = old.first() else {
        return Ok(SwapOutcome::Done);
    };
    let Some(_readers_locked_out) = store.lock_readers_out(contention)? else {
        return Ok(SwapOutcome::ReadersInTheWay);
    };

    let plan = SwapPlan {
        old: old.iter().map(|file| file.stem.clone()).collect(),
        new: Some(new.stem.clone()),
    };
    let json = serde_json::to_vec(&plan).context("cannot encode a swap")?;
    let plan_path = day::day_dir(store, day).join(SWAP_FILE);
    files::replace(&plan_path, &json, Durability::PowerCut)?;

    day::move_in(store, day, &new.path, &new.stem)?;
    let index = day::index_path(store, day, &new.stem);
    move_index(&new.path.with_extension("index"), &index);

    finish(store, day, &plan.old)?;
    Ok(SwapOutcome::Done)
}

/// Removes files that nothing replaces. No row can be doubled, so this takes no plan.
pub(super) fn remove_files(
    store: &StoreDir,
    contention: Contention,
    old: &[DataFile],
) -> Result<SwapOutcome> {
    if old.is_empty() {
        return Ok(SwapOutcome::Done);
    }
    let Some(_readers_locked_out) = store.lock_readers_out(contention)? else {
        return Ok(SwapOutcome::ReadersInTheWay);
    };

    for of_day in old.chunk_by(|a, b| a.day == b.day) {
        let stems: Vec<String> = of_day.iter().map(|file| file.stem.clone()).collect();
        remove_for_good(store, &of_day[0].day, &stems)?;
    }
    Ok(SwapOutcome::Done)
}

/// A failure does not matter: an index is only a cache, and a reader makes the one that is missing.
pub(super) fn move_index(from: &Path, to: &Path) {
    if let Some(dir) = to.parent() {
        let _ = files::create_dir(dir);
    }
    let _ = fs::rename(from, to);
}

/// Removes files and their indexes so that no power cut brings them back.
fn remove_for_good(store: &StoreDir, day: &str, stems: &[String]) -> Result<()> {
    for stem in stems {
        files::remove(&day::index_path(store, day, stem))?;
        files::remove_shared(&day::file_path(store, day, stem))?;
    }
    files::sync_dir(&day::day_dir(store, day));
    Ok(())
}

/// The third step.
fn finish(store: &StoreDir, day: &str, replaced: &[String]) -> Result<()> {
    remove_for_good(store, day, replaced)?;
    files::remove(&day::day_dir(store, day).join(SWAP_FILE))
}

/// Finishes the swaps that a kill interrupted.
pub(super) fn finish_interrupted(store: &StoreDir, contention: Contention) -> Result<SwapOutcome> {
    for dir in day::list_days(store)? {
        if !files::exists(&dir.path.join(SWAP_FILE))? {
            continue;
        }
        let Some(_readers_locked_out) = store.lock_readers_out(contention)? else {
            return Ok(SwapOutcome::ReadersInTheWay);
        };
        finish(store, &dir.day, &day::replaced_stems(&dir.path)?)?;
    }
    Ok(SwapOutcome::Done)
}
