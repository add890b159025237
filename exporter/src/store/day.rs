//! A day's folder, the names of its files, and which of them a swap has replaced.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::NaiveDate;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::{UNIQUE_NAME_LENGTH, stable_hash};
use serde::{Deserialize, Serialize};

use super::dir::StoreDir;
use super::file::ParquetFile;
use crate::bucket::BucketObject;
use crate::encryption::StoreKey;
use crate::{files, system};

/// The file in a day's directory that holds a [`SwapPlan`].
pub(super) const SWAP_FILE: &str = "swap.json";
const PLAIN_EXTENSION: &str = ".parquet";
/// No `*.parquet` matches this, so a query without a key never meets such a file.
const ENCRYPTED_EXTENSION: &str = ".encrypted";
/// In the stem of an encrypted file, this stands before the id of its key.
const KEY_MARK: &str = ".key-";
const DAY_PREFIX: &str = "date=";

/// The directory of one UTC day.
pub(super) struct DayDir {
    /// The date, as in `2026-12-25`.
    pub(super) day: String,
    pub(super) path: PathBuf,
}

/// Where a file lies.
#[derive(Clone)]
pub(super) enum FilePlace {
    /// In the store's own `spans/`.
    Own,
    /// Under some other prefix in the store's directory. Such files are only read.
    OtherPrefix,
    Bucket(BucketObject),
}

/// One of the store's Parquet files.
#[derive(Clone)]
pub(super) struct DataFile {
    pub(super) day: String,
    /// Its name without the extension.
    pub(super) stem: String,
    /// For a file in a bucket this is its URL, which serves only to name it.
    pub(super) path: PathBuf,
    pub(super) place: FilePlace,
    /// What it is encrypted with.
    pub(super) key: Option<StoreKey>,
}

impl DataFile {
    /// Whether its name has a long random part, as those of all our files do.
    pub(super) fn has_name_of_ours(&self) -> bool {
        let mut runs_of_hex = self.stem.split(|letter: char| !letter.is_ascii_hexdigit());
        runs_of_hex.any(|run| run.len() == UNIQUE_NAME_LENGTH)
    }

    /// Whether both are in one folder.
    pub(super) fn is_beside(&self, other: &Self) -> bool {
        self.path.parent() == other.path.parent()
    }

    pub(super) fn open(&self) -> Result<ParquetFile> {
        match &self.place {
            FilePlace::Bucket(object) => ParquetFile::open_object(object, self.key.as_ref()),
            _ => ParquetFile::open(&self.path, self.key.as_ref()),
        }
    }

    /// Whether it is encrypted with this key, or is plain and there is none.
    pub(super) fn has_key(&self, key: Option<&StoreKey>) -> bool {
        self.key.as_ref().map(StoreKey::id) == key.map(StoreKey::id)
    }

    /// Its size, or zero if it is gone.
    pub(super) fn bytes(&self) -> u64 {
        self.exact_bytes().unwrap_or(0)
    }

    /// The same where a wrong size would do harm.
    pub(super) fn exact_bytes(&self) -> Result<u64> {
        match &self.place {
            FilePlace::Bucket(object) => Ok(object.facts.bytes),
            _ => Ok(fs::metadata(&self.path).cannot("read", &self.path)?.len()),
        }
    }

    /// The time since it was written.
    pub(super) fn age(&self) -> Option<Duration> {
        match &self.place {
            FilePlace::Bucket(object) => {
                let micros = u64::try_from(system::now() - object.facts.modified).ok()?;
                Some(Duration::from_micros(micros))
            }
            _ => files::age(&self.path),
        }
    }

    pub(super) fn index_path(&self, store: &StoreDir) -> PathBuf {
        match self.place {
            FilePlace::Own => index_path(store, &self.day, &self.stem),
            _ => index_path_by_hash(store, &self.day, &self.path.to_string_lossy()),
        }
    }

    #[cfg(test)]
    pub(super) fn for_test() -> Self {
        Self {
            day: "2026-01-01".into(),
            stem: "stem".into(),
            path: "stem.parquet".into(),
            place: FilePlace::Own,
            key: None,
        }
    }
}

/// The stem of a new file that is written with this key.
pub(crate) fn stem_with_key(name: &str, key: Option<&StoreKey>) -> String {
    match key {
        Some(key) => format!("{name}{KEY_MARK}{}", key.id()),
        None => name.to_owned(),
    }
}

/// A pattern for the names of all files that are encrypted with a key.
pub fn encrypted_names(key: &StoreKey) -> String {
    format!("{}{ENCRYPTED_EXTENSION}", stem_with_key("*", Some(key)))
}

pub(super) fn key_id_in(stem: &str) -> Option<&str> {
    stem.rsplit_once(KEY_MARK).map(|(_, id)| id)
}

fn extension_for(stem: &str) -> &'static str {
    match key_id_in(stem) {
        Some(_) => ENCRYPTED_EXTENSION,
        None => PLAIN_EXTENSION,
    }
}

pub(super) fn file_name(stem: &str) -> String {
    format!("{stem}{}", extension_for(stem))
}

/// The reverse of [`file_name`]. `None` for a file of another kind.
pub(super) fn stem_of(name: &str) -> Option<&str> {
    name.strip_suffix(extension_for(name))
}

pub(super) fn folder_name(day: &str) -> String {
    format!("{DAY_PREFIX}{day}")
}

/// The reverse of [`folder_name`]. `None` for a folder of another kind.
pub(super) fn day_of(folder_name: &str) -> Option<&str> {
    let day = folder_name.strip_prefix(DAY_PREFIX)?;
    day.parse::<NaiveDate>().is_ok().then_some(day)
}

pub(super) fn file_path(store: &StoreDir, day: &str, stem: &str) -> PathBuf {
    day_dir(store, day).join(file_name(stem))
}

pub(super) fn index_path(store: &StoreDir, day: &str, stem: &str) -> PathBuf {
    store.index_dir().join(day).join(format!("{stem}.index"))
}

/// That of a file which is not the store's own. Two prefixes may each have a file of one name.
pub(super) fn index_path_by_hash(store: &StoreDir, day: &str, path: &str) -> PathBuf {
    index_path(
        store,
        day,
        &format!("{:016x}", stable_hash(path.as_bytes())),
    )
}

/// The stems of the files that a swap removes, and of the one that takes their place. `swap`
/// describes the steps.
#[derive(Serialize, Deserialize)]
pub(super) struct SwapPlan {
    pub(super) old: Vec<String>,
    /// The first release had plans without one, which count as committed.
    pub(super) new: Option<String>,
}

/// The stems of the files that a committed swap has replaced, and that may not be removed yet.
pub(super) fn replaced_stems(day_dir: &Path) -> Result<Vec<String>> {
    let json = files::read(&day_dir.join(SWAP_FILE))?;
    let Ok(plan) = serde_json::from_slice::<SwapPlan>(&json.unwrap_or_default()) else {
        return Ok(Vec::new());
    };
    if let Some(new) = &plan.new
        && !files::exists(&day_dir.join(file_name(new)))?
    {
        return Ok(Vec::new());
    }

    // These files get removed, so no name may lead out of the day's directory.
    let mut stems = plan.old;
    stems.retain(|stem| !stem.contains(['/', '\\']));
    Ok(stems)
}

pub(crate) fn has_file(store: &StoreDir, day: &str, stem: &str) -> Result<bool> {
    files::exists(&file_path(store, day, stem))
}

pub(super) fn day_dir(store: &StoreDir, day: &str) -> PathBuf {
    store.spans_dir().join(folder_name(day))
}

/// The days that have a directory, oldest first.
pub(super) fn list_days(store: &StoreDir) -> Result<Vec<DayDir>> {
    let mut days = Vec::new();
    for (name, path) in files::list(&store.spans_dir())? {
        if let Some(day) = day_of(&name)
            && files::is_dir(&path)?
        {
            days.push(DayDir {
                day: day.into(),
                path,
            });
        }
    }
    Ok(days)
}

/// Makes a finished file part of the store. It never takes the place of another.
///
/// Nobody can take the name between the look and the move: a name is either random, or that of a
/// journal whose rows only one process at a time may store.
pub(crate) fn move_in(store: &StoreDir, day: &str, finished: &Path, stem: &str) -> Result<()> {
    let dir = day_dir(store, day);
    if has_file(store, day, stem)? {
        bail!("{} has a file named {stem} already", dir.display());
    }
    if !files::is_dir(&dir)? {
        files::create_dir(&dir)?;
        files::sync_dir(&store.spans_dir());
    }
    fs::rename(finished, file_path(store, day, stem)).cannot("move a file into", &dir)?;
    files::sync_dir(&dir);
    Ok(())
}
