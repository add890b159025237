//! The right to rewrite and remove the store's files, which one process has at a time.

use std::fs;
use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Context, Result};

use super::day::{self, DataFile};
use super::dir::StoreDir;
use super::swap::{self, NewFile, SwapOutcome};
use crate::files::{self, Contention, DirLock};
use crate::journal::{JournalDir, JournalOutput};

/// The Parquet files of one day.
pub(super) struct FilesOfDay {
    pub(super) day: String,
    pub(super) files: Vec<DataFile>,
}

/// Holds the right until it is dropped. Every function that rewrites or removes files takes one.
pub(crate) struct Upkeep<'a> {
    store: &'a StoreDir,
    contention: Contention,
    scratch: PathBuf,
    _lock: DirLock,
}

impl<'a> Upkeep<'a> {
    /// Takes the right, and clears up after its last holder. `None` means that it yielded to that
    /// holder or to readers.
    pub(crate) fn begin(store: &'a StoreDir, contention: Contention) -> Result<Option<Self>> {
        let holder = "another process to finish merging, removing or importing files";
        let lock_path = store.upkeep_lock_path();
        let Some(lock) = files::lock_dir(&store.spans_dir(), &lock_path, contention, holder)?
        else {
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

    /// The files, oldest day first. Only those that are [settled](Self::is_settled) may be rewritten
    /// or removed.
    pub(super) fn files_by_day(&self) -> Result<Vec<FilesOfDay>> {
        let mut days: Vec<FilesOfDay> = Vec::new();
        for file in day::list_files(self.store)?.found {
            match days.last_mut() {
                Some(last) if last.day == file.day => last.files.push(file),
                _ => days.push(FilesOfDay {
                    day: file.day.clone(),
                    files: vec![file],
                }),
            }
        }
        Ok(days)
    }

    /// Whether the commit that brought a file is over. Until then its journal has the same rows,
    /// and only the file's name tells readers so.
    pub(super) fn is_settled(&self, file: &DataFile) -> bool {
        let Some((writer_id, _)) = file.stem.split_once('-') else {
            return true;
        };
        // A journal that cannot be read must not keep its files from the retention for good.
        let journal = JournalDir::of_writer(self.store.dir(), writer_id, self.store.keys());
        let Some(journal) = journal else {
            return true;
        };
        let Some(batch) = journal.header.batch_of_file(&file.stem) else {
            return true;
        };
        match journal.saved_cursor(JournalOutput::Parquet) {
            Ok(Some(cursor)) => batch < cursor.batch,
            // Without its cursor a journal is not read, and its rows are looked up before they are
            // stored.
            Ok(None) => true,
            Err(_) => false,
        }
    }

    /// Replaces files of one day by a finished one, or by none, in one step.
    pub(super) fn swap(&self, old: &[DataFile], new: Option<&NewFile>) -> Result<SwapOutcome> {
        match new {
            Some(new) => swap::replace_files(self.store, self.contention, old, new),
            None => self.remove(old),
        }
    }

    /// Removes files. This writes nothing, and so works on a full disk.
    pub(super) fn remove(&self, old: &[DataFile]) -> Result<SwapOutcome> {
        swap::remove_files(self.store, self.contention, old)
    }
}

impl Drop for Upkeep<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}
