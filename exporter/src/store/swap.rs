//! Replaces some of a day's files by another, so that readers see each row exactly once whenever
//! the process dies.
//!
//! 1. `swap.json` names the files that are to go, and the one that is to take their place.
//! 2. The new file is moved in. That is the commit: from then on readers ignore the old files. With
//!    no new file, the first step is the commit.
//! 3. The old files are removed, and then `swap.json`. After a kill, the next holder of the upkeep
//!    lock does this.

use std::fs;
use std::path::Path;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::unique_name;

use super::day::{self, DataFile, SWAP_FILE, SwapPlan};
use super::dir::StoreDir;
use crate::encryption::StoreKey;
use crate::files::{self, Contention, Durability};

/// What the name of a file begins with if a swap put it there. Its rows are sorted by session.
pub(super) const MERGED_PREFIX: char = 'm';

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SwapOutcome {
    Done,
    /// Nothing was changed. This happens only with [`Contention::Yield`].
    ReadersInTheWay,
}

/// Replaces `old`, which are all of one day. If an index lies beside `new`, it is moved in too.
pub(super) fn replace_files(
    store: &StoreDir,
    contention: Contention,
    old: &[DataFile],
    new: Option<&Path>,
    new_key: Option<&StoreKey>,
) -> Result<SwapOutcome> {
    let Some(DataFile { day, .. }) = old.first() else {
        return Ok(SwapOutcome::Done);
    };
    let Some(_readers_locked_out) = files::lock_file(&store.lock_path(), contention)? else {
        return Ok(SwapOutcome::ReadersInTheWay);
    };

    let new_stem = day::stem_with_key(&format!("{MERGED_PREFIX}{}", unique_name()), new_key);
    let plan = SwapPlan {
        old: old.iter().map(|file| file.stem.clone()).collect(),
        new: new.map(|_| new_stem.clone()),
    };
    let plan = serde_json::to_vec(&plan).context("cannot encode a swap")?;
    let plan_path = day::day_dir(store, day).join(SWAP_FILE);
    files::replace(&plan_path, &plan, Durability::PowerCut)?;

    if let Some(new) = new {
        day::move_in(store, day, new, &new_stem)?;
        let index = day::index_path(store, day, &new_stem);
        move_index(&new.with_extension("index"), &index);
    }

    remove_replaced(store, day)?;
    Ok(SwapOutcome::Done)
}

/// A failure does not matter: an index is only a cache, and a reader makes the one that is missing.
fn move_index(from: &Path, to: &Path) {
    if let Some(dir) = to.parent() {
        let _ = files::create_dir(dir);
    }
    let _ = fs::rename(from, to);
}

fn remove_replaced(store: &StoreDir, day: &str) -> Result<()> {
    for stem in day::replaced_stems(store, day) {
        files::remove(&day::index_path(store, day, &stem))?;
        files::remove(&day::file_path(store, day, &stem))?;
    }

    // If the plan went before the removals were on disk, a power cut could bring the old files
    // back.
    let dir = day::day_dir(store, day);
    files::sync_dir(&dir);
    files::remove(&dir.join(SWAP_FILE))
}

/// Finishes the swaps that a kill interrupted.
pub(super) fn finish_interrupted(store: &StoreDir, contention: Contention) -> Result<SwapOutcome> {
    for dir in day::list_days(store)? {
        if !dir.path.join(SWAP_FILE).exists() {
            continue;
        }
        let Some(_readers_locked_out) = files::lock_file(&store.lock_path(), contention)? else {
            return Ok(SwapOutcome::ReadersInTheWay);
        };
        remove_replaced(store, &dir.day)?;
    }
    Ok(SwapOutcome::Done)
}
