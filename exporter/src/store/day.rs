//! A day's directory, and which of its files count as part of the store.

use std::fs;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use mcp_trace_core::error::{Context, Result};
use serde::{Deserialize, Serialize};

use super::dir::StoreDir;
use crate::files;

/// The file in a day's directory that holds a [`SwapPlan`].
pub(super) const SWAP_FILE: &str = "swap.json";
const DAY_PREFIX: &str = "date=";

/// The directory of one UTC day.
pub(super) struct DayDir {
    /// The date, as in `2026-12-25`.
    pub(super) day: String,
    pub(super) path: PathBuf,
}

/// One of the store's Parquet files.
#[derive(Clone, Debug)]
pub(super) struct DataFile {
    pub(super) day: String,
    /// Its name without the extension.
    pub(super) stem: String,
    pub(super) path: PathBuf,
}

impl DataFile {
    pub(super) fn new(store: &StoreDir, day: &str, stem: &str) -> Self {
        Self {
            day: day.into(),
            stem: stem.into(),
            path: day_dir(store, day).join(format!("{stem}.parquet")),
        }
    }

    /// Its size, or zero if it is gone.
    pub(super) fn bytes(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |metadata| metadata.len())
    }

    pub(super) fn index_path(&self, store: &StoreDir) -> PathBuf {
        let name = format!("{}.index", self.stem);
        store.index_dir().join(&self.day).join(name)
    }
}

/// The stems of the files that a swap removes, and of the one that takes their place. `swap`
/// describes the steps.
#[derive(Serialize, Deserialize)]
pub(super) struct SwapPlan {
    pub(super) old: Vec<String>,
    pub(super) new: Option<String>,
}

impl SwapPlan {
    fn read(store: &StoreDir, day: &str) -> Option<Self> {
        let bytes = fs::read(day_dir(store, day).join(SWAP_FILE)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    fn is_committed(&self, store: &StoreDir, day: &str) -> bool {
        match &self.new {
            Some(stem) => DataFile::new(store, day, stem).path.exists(),
            None => true,
        }
    }
}

/// The stems of the files that a committed swap has replaced, and that may not be removed yet.
pub(super) fn replaced_stems(store: &StoreDir, day: &str) -> Vec<String> {
    let Some(plan) = SwapPlan::read(store, day) else {
        return Vec::new();
    };
    if !plan.is_committed(store, day) {
        return Vec::new();
    }

    // These files get removed, so no name may lead out of the day's directory.
    let mut stems = plan.old;
    stems.retain(|stem| !stem.contains(['/', '\\']));
    stems
}

pub(super) fn day_dir(store: &StoreDir, day: &str) -> PathBuf {
    store.spans_dir().join(format!("{DAY_PREFIX}{day}"))
}

/// The days that have a directory, oldest first.
pub(super) fn list_days(store: &StoreDir) -> Result<Vec<DayDir>> {
    let mut days = Vec::new();
    for (name, path) in files::list(&store.spans_dir())? {
        if let Some(day) = name.strip_prefix(DAY_PREFIX)
            && day.parse::<NaiveDate>().is_ok()
            && path.is_dir()
        {
            days.push(DayDir {
                day: day.into(),
                path,
            });
        }
    }
    Ok(days)
}

/// The files that count, oldest day first.
pub(super) fn list_files(store: &StoreDir) -> Result<Vec<DataFile>> {
    let mut found = Vec::new();
    for dir in list_days(store)? {
        let contents = files::list(&dir.path)?;
        let has_swap = contents.iter().any(|(name, _)| name == SWAP_FILE);
        let replaced = if has_swap {
            replaced_stems(store, &dir.day)
        } else {
            Vec::new()
        };

        for (name, path) in contents {
            if let Some(stem) = name.strip_suffix(".parquet")
                && !replaced.iter().any(|old| old == stem)
            {
                found.push(DataFile {
                    day: dir.day.clone(),
                    stem: stem.into(),
                    path,
                });
            }
        }
    }
    Ok(found)
}

/// Makes a finished file part of the store.
pub(crate) fn move_in(store: &StoreDir, day: &str, finished: &Path, stem: &str) -> Result<()> {
    let dir = day_dir(store, day);
    let target = DataFile::new(store, day, stem);

    files::create_dir(&dir)?;
    fs::rename(finished, target.path).cannot("move a file into", &dir)?;
    files::sync_dir(&dir);
    Ok(())
}
