//! Where a store is, and what lies in its directory.
//!
//! | Name | Holds |
//! |---|---|
//! | `spans/date=DAY/` | the Parquet files of one UTC day |
//! | `index/DAY/` | an index for each of them, which is only a cache |
//! | `journal/` | a journal for each writer that has not finished |
//! | `losses/` | what finished writers could not deliver, for `status` |
//! | `announced/` | for each service, the last notice that it gave on stderr |
//! | `readers.lock` | a lock that readers share, and that whoever removes files holds alone |
//! | `upkeep.lock`, `upkeep.tmp/` | the right to rewrite files, and the holder's files in the making |
//! | `session.key` | the secret from which session ids are derived; locked while it is read |

use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;

use super::compact::{self, Compacted};
use super::day;
use super::file::{DayFiles, Effort};
use super::upkeep::Upkeep;
use crate::encryption::StoreKeys;
use crate::files::{self, Contention};
use crate::journal::{JournalDir, Listing};

/// A store's directory. Nothing is created or opened until it is needed.
#[derive(Clone, Debug)]
pub struct StoreDir {
    pub(super) dir: PathBuf,
    keys: StoreKeys,
}

impl StoreDir {
    /// The store in this directory, with the keys that the environment gives.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self::with_keys(dir, StoreKeys::from_env())
    }

    /// The store in this directory, with these keys.
    pub fn with_keys(dir: impl Into<PathBuf>, keys: StoreKeys) -> Self {
        let dir = dir.into();
        // A server may change its working directory while it runs.
        Self {
            dir: std::path::absolute(&dir).unwrap_or(dir),
            keys,
        }
    }

    /// The store in the directory given, else in `MCP_TRACE_DIR`, else the default one. Fails if
    /// a key was given that cannot be used.
    pub fn chosen(dir: Option<PathBuf>) -> Result<Self> {
        let dir = match dir.or_else(dir_from_environment) {
            Some(dir) => files::expand_home(dir),
            None => Self::default_dir()?,
        };
        let store = Self::new(dir);
        store.keys.check()?;
        Ok(store)
    }

    /// `mcp-trace` in the platform's data directory.
    pub fn default_dir() -> Result<PathBuf> {
        let data_dir = dirs::data_local_dir()
            .ok_or("this user has no home directory; set MCP_TRACE_DIR")
            .context("cannot place the store")?;
        Ok(data_dir.join("mcp-trace"))
    }

    /// The directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The keys for its files.
    pub fn keys(&self) -> &StoreKeys {
        &self.keys
    }

    /// Whether what is written from here is encrypted.
    pub fn is_encrypting(&self) -> bool {
        self.keys.current().is_some()
    }

    pub(crate) fn journals(&self) -> Result<Listing<JournalDir>> {
        JournalDir::find_all(&self.dir, &self.keys)
    }

    pub(super) fn spans_dir(&self) -> PathBuf {
        self.dir.join("spans")
    }

    pub(super) fn index_dir(&self) -> PathBuf {
        self.dir.join("index")
    }

    /// Readers share this lock, and whoever removes files holds it alone.
    pub(super) fn lock_path(&self) -> PathBuf {
        self.dir.join("readers.lock")
    }

    /// Whether anything has ever been recorded here.
    pub fn exists(&self) -> bool {
        self.spans_dir().is_dir()
    }

    /// Creates the store if it is missing.
    pub(crate) fn create(&self) -> Result<()> {
        let is_new = !self.exists();
        files::create_dir(&self.spans_dir())?;
        if is_new {
            // Without this file a reader that may not write could not take the lock.
            let _ = files::private().open(self.lock_path());
        }
        Ok(())
    }

    /// The secret from which session ids are derived. A store that has none yet keeps `fresh` as
    /// its own.
    pub fn session_key(&self, fresh: [u8; 16]) -> Result<[u8; 16]> {
        let path = self.dir.join("session.key");
        let mut file = files::lock_file(&path, Contention::Wait)?
            .ok_or("it is locked")
            .cannot("open", &path)?;

        let mut stored = [0; 16];
        if file.read_exact(&mut stored).is_ok() {
            return Ok(stored);
        }
        file.rewind().cannot("write", &path)?;
        file.write_all(&fresh).cannot("write", &path)?;
        Ok(fresh)
    }

    /// Writes finished rows straight to Parquet, one file for each of their days. Returns their
    /// number.
    pub fn add(&self, records: impl IntoIterator<Item = Record>) -> Result<u64> {
        self.create()?;
        let key = self.keys.current();
        let name = unique_name();
        let temporary_path = |day: &str| self.spans_dir().join(format!(".{day}_{name}.tmp"));

        let mut staged = DayFiles::new(Effort::Usual, key, temporary_path);
        for mut record in records {
            record.make_storable();
            staged.push(record)?;
        }
        let written = staged.finish()?;

        let stem = day::stem_with_key(&format!("i{name}"), key);
        for file in written.files {
            day::move_in(self, &file.day, &file.path, &stem)?;
        }
        Ok(written.rows)
    }

    /// Merges every day's files, today's too, and gives them all the current key. Before each merge, `progress` is given the day and
    /// the number of files.
    pub fn compact(&self, progress: impl FnMut(&str, usize)) -> Result<Compacted> {
        if !self.exists() {
            return Ok(Compacted::default());
        }
        match Upkeep::begin(self, Contention::Wait)? {
            Some(upkeep) => compact::merge_all_files(&upkeep, progress),
            None => Ok(Compacted::default()),
        }
    }

    /// Merges small files where many have gathered, unless another process is at it.
    pub(crate) fn merge_small_files(&self) -> Result<()> {
        match Upkeep::begin(self, Contention::Yield)? {
            Some(upkeep) => compact::merge_small_files(&upkeep),
            None => Ok(()),
        }
    }
}

fn dir_from_environment() -> Option<PathBuf> {
    let dir = std::env::var_os("MCP_TRACE_DIR")?;
    if dir.is_empty() {
        return None;
    }
    Some(dir.into())
}
