//! Replaces some files of a day's folder by another, beside any number of processes that do the same.
//!
//! 1. The new file goes up under a staged name, which no reader takes.
//! 2. The plan is written under the folder's next number, on condition that nobody has taken that.
//!    This is the commit. Whoever loses here has worked on files that may be gone, and starts again.
//! 3. The staged file is copied to its real name. From then on readers ignore the old files.
//! 4. The old files are removed, and then the staged one.
//!
//! Anyone can do the last two steps, and each process does them for the latest plan before it makes
//! the next. So there is no lock, and no time limit by which a slow process would pass for dead.
//!
//! A plan stays for a month. It tells an uploader that a file which is not there has gone up already.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::units::{DAY, Micros};

use super::folder::{self, DayFolder, StagedFile};
use crate::bucket::{Bucket, ObjectFacts};
use crate::store::day::{self, DataFile, FilePlace, SwapPlan};
use crate::store::dir::StoreDir;
use crate::store::swap::{NewFile, SwapOutcome, move_index};
use crate::system;

const PLAN_LIFETIME: Micros = 30 * DAY;

/// Makes the swaps of one process.
pub(in crate::store) struct Swapper<'a> {
    bucket: &'a Bucket,
    /// For each folder, the number of its latest swap from before any of its files was looked at.
    last_swaps: RefCell<HashMap<String, u64>>,
}

impl<'a> Swapper<'a> {
    /// Finishes the swaps that others have begun.
    pub(in crate::store) fn begin(bucket: &'a Bucket) -> Result<Self> {
        let mut last_swaps = HashMap::new();
        for folder in folder::list(bucket)?.folders {
            finish_last_swap(bucket, &folder)?;
            remove_old_plans(bucket, &folder)?;
            last_swaps.insert(folder.key.clone(), folder.last_swap());
        }
        Ok(Self {
            bucket,
            last_swaps: RefCell::new(last_swaps),
        })
    }

    /// Replaces files of one folder by a finished one, or by none.
    pub(in crate::store) fn swap(
        &self,
        store: &StoreDir,
        old: &[DataFile],
        new: Option<&NewFile>,
    ) -> Result<SwapOutcome> {
        let Some(first) = old.first() else {
            return Ok(SwapOutcome::Done);
        };
        let FilePlace::Bucket(object) = &first.place else {
            bail!("{} is in no bucket", first.path.display());
        };
        let (folder_key, _) = folder::split_key(&object.facts.key);
        let last_swap = self.last_swaps.borrow().get(folder_key).copied();
        let number = last_swap.unwrap_or(0) + 1;

        let plan = SwapPlan {
            old: old.iter().map(|file| file.stem.clone()).collect(),
            new: new.map(|new| new.stem.clone()),
        };
        if let Some(new) = new {
            let bytes = fs::read(&new.path).cannot("read", &new.path)?;
            let key = folder::staged_key(folder_key, number, &new.stem);
            self.bucket.write(&key, bytes.into())?;
        }
        let json = serde_json::to_vec(&plan).context("cannot encode a swap")?;
        let has_won = self
            .bucket
            .create(&folder::plan_key(folder_key, number), json.into())?;

        // Even a loser looks again. Its staged file has to go, unless the plan is its own after all,
        // and only the answer was lost.
        let objects = self.bucket.list(folder_key)?;
        for folder in folder::sort_into_folders(objects).folders {
            finish_last_swap(self.bucket, &folder)?;
        }
        if !has_won {
            self.bucket.note_overtaken();
            return Ok(SwapOutcome::Overtaken);
        }

        self.last_swaps
            .borrow_mut()
            .insert(folder_key.into(), number);
        if let Some(new) = new {
            let url = self.bucket.url_of(&folder::file_key(folder_key, &new.stem));
            let index = day::index_path_by_hash(store, &first.day, &url);
            move_index(&new.path.with_extension("index"), &index);
        }
        Ok(SwapOutcome::Done)
    }
}

/// `None` if it has been removed for its age.
pub(super) fn read_plan(bucket: &Bucket, key: &str) -> Result<Option<SwapPlan>> {
    let Some(json) = bucket.read(key)? else {
        return Ok(None);
    };
    let plan = serde_json::from_slice(&json);
    plan.context(format_args!("{} is damaged; remove it", bucket.url_of(key)))
}

fn last_plan(bucket: &Bucket, folder: &DayFolder) -> Result<Option<SwapPlan>> {
    match folder.plans.values().next_back() {
        Some(plan) => read_plan(bucket, &plan.key),
        None => Ok(None),
    }
}

/// The stems of the files whose rows are in a newer file too.
pub(super) fn replaced_stems(bucket: &Bucket, folder: &DayFolder) -> Result<Vec<String>> {
    let is_under_way = |staged: &StagedFile| staged.number == folder.last_swap();
    if folder.staged.iter().any(is_under_way)
        && let Some(SwapPlan {
            old,
            new: Some(new),
        }) = last_plan(bucket, folder)?
        && folder.files.contains_key(&new)
    {
        return Ok(old);
    }
    Ok(Vec::new())
}

/// The last two steps, as far as they are not done.
fn finish_last_swap(bucket: &Bucket, folder: &DayFolder) -> Result<()> {
    let Some(plan) = last_plan(bucket, folder)? else {
        return Ok(());
    };
    let may_old_files_go = match &plan.new {
        Some(new) => bring_in(bucket, folder, new)?,
        None => true,
    };
    if may_old_files_go {
        let old = plan.old.iter().filter_map(|stem| folder.files.get(stem));
        bucket.remove(&keys_of(old))?;
    }

    // Those with a higher number may yet win.
    let staged = folder.staged.iter();
    let spent = staged.filter(|staged| staged.number <= folder.last_swap());
    Ok(bucket.remove(&keys_of(spent.map(|staged| &staged.facts)))?)
}

/// Gives the new file of the last swap its real name. Returns whether it has that.
fn bring_in(bucket: &Bucket, folder: &DayFolder, stem: &str) -> Result<bool> {
    let staged_key = folder::staged_key(&folder.key, folder.last_swap(), stem);
    let listed = folder.files.get(stem);
    let Some(staged) = folder
        .staged
        .iter()
        .find(|file| file.facts.key == staged_key)
    else {
        return Ok(listed.is_some());
    };
    if listed.is_some_and(|file| file.bytes == staged.facts.bytes) {
        return Ok(true);
    }

    let key = folder::file_key(&folder.key, stem);
    if !bucket.copy(&staged_key, &key)? {
        // Another process has finished the swap since the listing.
        return Ok(false);
    }
    match bucket.size_of(&key)? {
        Some(bytes) if bytes == staged.facts.bytes => Ok(true),
        // Azure may answer before a copy is whole.
        Some(_) => bail!("{} is still being copied; try again", bucket.url_of(&key)),
        // It has been replaced in its turn.
        None => Ok(false),
    }
}

fn remove_old_plans(bucket: &Bucket, folder: &DayFolder) -> Result<()> {
    let is_in_use = !folder.files.is_empty() || !folder.staged.is_empty();
    let mut old = Vec::new();
    for (&number, plan) in &folder.plans {
        // The next swap takes its number from the last.
        let is_needed = is_in_use && number == folder.last_swap();
        if !is_needed && system::now() - plan.modified > PLAN_LIFETIME {
            old.push(plan.key.clone());
        }
    }
    Ok(bucket.remove(&old)?)
}

fn keys_of<'a>(objects: impl Iterator<Item = &'a ObjectFacts>) -> Vec<String> {
    objects.map(|object| object.key.clone()).collect()
}
