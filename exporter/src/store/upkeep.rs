//! The right to rewrite and remove the store's files, which one process has at a time.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Context, Result};

use super::day::DataFile;
use super::dir::StoreDir;
use super::swap::{self, SwapOutcome};
use crate::encryption::StoreKey;
use crate::files::{self, Contention};

/// A Parquet file, and its size when it was listed.
pub(super) struct SizedFile {
    pub(super) file: DataFile,
    pub(super) bytes: u64,
}

/// The Parquet files of one day.
pub(super) struct FilesOfDay {
    pub(super) day: String,
    pub(super) files: Vec<SizedFile>,
}

/// Holds the right until it is dropped. Every function that rewrites or removes files takes one.
pub(crate) struct Upkeep<'a> {
    store: &'a StoreDir,
    contention: Contention,
    scratch: PathBuf,
    _lock: File,
}

impl<'a> Upkeep<'a> {
    /// Takes the right, and clears up after its last holder. `None` means that it yielded to that
    /// holder or to readers.
    pub(crate) fn begin(store: &'a StoreDir, contention: Contention) -> Result<Option<Self>> {
        let Some(lock) = files::lock_file(&store.dir().join("upkeep.lock"), contention)? else {
            return Ok(None);
        };
        let upkeep = Self {
            store,
            contention,
            scratch: store.dir().join("upkeep.tmp"),
            _lock: lock,
        };

        files::optional(fs::remove_dir_all(&upkeep.scratch)).cannot("remove", &upkeep.scratch)?;
        match swap::finish_interrupted(store, contention)? {
            SwapOutcome::Done => Ok(Some(upkeep)),
            SwapOutcome::ReadersInTheWay => Ok(None),
        }
    }

    pub(crate) fn store(&self) -> &StoreDir {
        self.store
    }

    /// A command waits for other processes, and a server's background thread yields to them.
    pub(crate) fn contention(&self) -> Contention {
        self.contention
    }

    /// The directory for files in the making. It is removed at the end, or else by the next holder.
    pub(super) fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The files that may be rewritten or removed, oldest day first.
    pub(super) fn files_by_day(&self) -> Result<Vec<FilesOfDay>> {
        // A snapshot leaves out the files of a commit that is still under way.
        let files = self.store.snapshot()?.files;

        let mut days: Vec<FilesOfDay> = Vec::new();
        for file in files {
            let sized = SizedFile {
                bytes: file.bytes(),
                file,
            };
            match days.last_mut() {
                Some(last) if last.day == sized.file.day => last.files.push(sized),
                _ => days.push(FilesOfDay {
                    day: sized.file.day.clone(),
                    files: vec![sized],
                }),
            }
        }
        Ok(days)
    }

    /// Replaces files of one day by a finished one, or by none, in one step.
    pub(super) fn swap(
        &self,
        old: &[DataFile],
        new: Option<&Path>,
        new_key: Option<&StoreKey>,
    ) -> Result<SwapOutcome> {
        swap::replace_files(self.store, self.contention, old, new, new_key)
    }
}

impl Drop for Upkeep<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}
