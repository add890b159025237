//! A day's directory: which of its files count, and how some are replaced by another in one step.
//!
//! A swap first writes `swap.json`, naming the files to go and the one to take their place. That file's arrival is the
//! commit: readers that see it ignore the old files, and the next holder of the upkeep lock removes what is left.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{StoreDir, Upkeep};
use crate::files::{self, Durability};
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::unique_name;

const SWAP: &str = "swap.json";

pub(crate) fn day_dir(store: &Path, day: &str) -> PathBuf {
    store.join("spans").join(format!("date={day}"))
}

/// Makes a finished file part of the store.
pub(crate) fn move_in(store: &Path, day: &str, finished: &Path, stem: &str) -> Result<()> {
    let dir = day_dir(store, day);
    files::create_dir(&dir)?;
    fs::rename(finished, dir.join(format!("{stem}.parquet"))).cannot("move a file into", &dir)?;
    files::sync_dir(&dir);
    Ok(())
}

#[derive(Clone, Debug)]
pub(super) struct DataFile {
    pub(super) day: String,
    pub(super) stem: String,
    pub(super) path: PathBuf,
}

impl DataFile {
    pub(super) fn new(store: &StoreDir, day: &str, stem: &str) -> Self {
        Self {
            day: day.into(),
            stem: stem.into(),
            path: day_dir(&store.dir, day).join(format!("{stem}.parquet")),
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |metadata| metadata.len())
    }

    pub(super) fn index_path(&self, store: &StoreDir) -> PathBuf {
        store
            .dir
            .join("index")
            .join(&self.day)
            .join(format!("{}.index", self.stem))
    }
}

#[derive(Serialize, Deserialize)]
struct Swap {
    old: Vec<String>,
    new: Option<String>,
}

impl Swap {
    /// The files that a committed swap has replaced.
    fn replaced(store: &StoreDir, day: &str) -> Vec<String> {
        let swap = fs::read(day_dir(&store.dir, day).join(SWAP)).ok();
        let swap = swap.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let committed = |swap: &Self| {
            swap.new
                .as_ref()
                .is_none_or(|new| DataFile::new(store, day, new).path.exists())
        };
        let mut old = swap.filter(committed).map_or(Vec::new(), |swap| swap.old);
        old.retain(|stem| !stem.contains(['/', '\\']));
        old
    }
}

fn days(store: &StoreDir) -> Result<impl Iterator<Item = (String, PathBuf)>> {
    let day = |(name, path): (String, PathBuf)| {
        let day = name
            .strip_prefix("date=")
            .filter(|day| day.parse::<chrono::NaiveDate>().is_ok() && path.is_dir())?;
        Some((day.to_owned(), path))
    };
    Ok(files::list(&store.dir.join("spans"))?
        .into_iter()
        .filter_map(day))
}

/// The files that count, oldest day first.
pub(super) fn list_files(store: &StoreDir) -> Result<Vec<DataFile>> {
    let mut found = Vec::new();
    for (day, dir) in days(store)? {
        let names = files::list(&dir)?;
        let replaced = if names.iter().any(|(name, _)| name == SWAP) {
            Swap::replaced(store, &day)
        } else {
            Vec::new()
        };
        for (name, path) in names {
            if let Some(stem) = name
                .strip_suffix(".parquet")
                .filter(|stem| !replaced.iter().any(|old| old == stem))
            {
                found.push(DataFile {
                    day: day.clone(),
                    stem: stem.into(),
                    path,
                });
            }
        }
    }
    Ok(found)
}

impl Upkeep<'_> {
    /// Replaces files of one day by a finished one, or by none. `false` means that readers were in the way.
    pub(super) fn swap(&self, old: &[DataFile], new: Option<&Path>) -> Result<bool> {
        let Some(day) = old.first().map(|file| &file.day) else {
            return Ok(true);
        };
        let Some(_alone) = files::lock_file(&self.store.lock_path(), self.contention)? else {
            return Ok(false);
        };
        let stem = format!("m{}", unique_name());
        let swap = Swap {
            old: old.iter().map(|file| file.stem.clone()).collect(),
            new: new.map(|_| stem.clone()),
        };
        let intent = serde_json::to_vec(&swap).context("cannot encode a swap")?;
        files::replace(
            &day_dir(&self.store.dir, day).join(SWAP),
            &intent,
            Durability::PowerCut,
        )?;
        if let Some(new) = new {
            move_in(&self.store.dir, day, new, &stem)?;
            let index = DataFile::new(self.store, day, &stem).index_path(self.store);
            // An index is only a cache, and a reader makes the one that is missing.
            let _ = index.parent().map(files::create_dir);
            let _ = fs::rename(new.with_extension("index"), index);
        }
        self.finish_swap(day).map(|()| true)
    }

    fn finish_swap(&self, day: &str) -> Result<()> {
        for stem in Swap::replaced(self.store, day) {
            let file = DataFile::new(self.store, day, &stem);
            files::remove(&file.index_path(self.store))?;
            files::remove(&file.path)?;
        }
        let dir = day_dir(&self.store.dir, day);
        files::sync_dir(&dir);
        files::remove(&dir.join(SWAP))
    }

    /// Finishes the swaps that a kill interrupted. `false` means that readers were in the way.
    pub(super) fn finish_swaps(&self) -> Result<bool> {
        for (day, _) in days(self.store)?.filter(|(_, dir)| dir.join(SWAP).exists()) {
            let Some(_alone) = files::lock_file(&self.store.lock_path(), self.contention)? else {
                return Ok(false);
            };
            self.finish_swap(&day)?;
        }
        Ok(true)
    }

    /// Removes the directories of past days that have no file left, whatever the index holds for missing files,
    /// and the files that a killed import was making.
    pub(super) fn sweep(&self) -> Result<()> {
        let Some(_alone) = files::lock_file(&self.store.lock_path(), self.contention)? else {
            return Ok(());
        };
        for (day, dir) in files::list(&self.store.dir.join("index"))?
            .into_iter()
            .filter(|(_, dir)| dir.is_dir())
        {
            for (name, path) in files::list(&dir)? {
                let orphan = |stem| !DataFile::new(self.store, &day, stem).path.exists();
                if name.ends_with(".tmp") || name.strip_suffix(".index").is_some_and(orphan) {
                    files::remove(&path)?;
                }
            }
            let _ = fs::remove_dir(dir);
        }
        for (name, path) in files::list(&self.store.dir.join("spans"))? {
            // One that is still being written has changed within the hour.
            if name.ends_with(".tmp")
                && files::age(&path) > Some(std::time::Duration::from_secs(3600))
            {
                files::remove(&path)?;
            }
        }
        let today = mcp_trace_core::units::day(crate::system::now());
        days(self.store)?
            .filter(|(day, _)| *day < today)
            .for_each(|(_, dir)| drop(fs::remove_dir(dir)));
        Ok(())
    }
}
