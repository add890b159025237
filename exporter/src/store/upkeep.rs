//! The right to rewrite and remove the store's files, which one process has at a time.

use std::fs;
use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Context, Result};

use super::day::DataFile;
use super::dir::StoreDir;
use super::in_bucket::Swapper;
use super::listing::{Reach, list_files};
use super::outbox::WaitingFile;
use super::swap::{self, NewFile, SwapOutcome};
use crate::files::{self, Contention, DirLock};
use crate::journal::{JournalDir, JournalOutput};

/// The Parquet files in one folder of one day.
pub(super) struct FilesOfDay {
    pub(super) day: String,
    pub(super) files: Vec<DataFile>,
}

/// Holds the right until it is dropped. Every function that rewrites or removes files takes one.
pub(crate) struct Upkeep<'a> {
    store: &'a StoreDir,
    contention: Contention,
    scratch: PathBuf,
    /// For a store in a bucket, where the lock keeps out only the processes of this machine.
    swapper: Option<Swapper<'a>>,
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
            swapper: store
                .bucket()
                .map(|bucket| Swapper::begin(bucket))
                .transpose()?,
            _lock: lock,
        };

        files::optional(fs::remove_dir_all(&upkeep.scratch)).cannot("remove", &upkeep.scratch)?;
        match swap::finish_interrupted(store, contention)? {
            SwapOutcome::Done => Ok(Some(upkeep)),
            SwapOutcome::ReadersInTheWay | SwapOutcome::Overtaken => Ok(None),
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
        for file in list_files(self.store, Reach::Own)?.found {
            match days.last_mut() {
                Some(last) if last.files[0].is_beside(&file) => last.files.push(file),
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

    /// Whether a file has yet to go up to a bucket, or may have.
    pub(super) fn is_waiting(&self, file: &DataFile) -> bool {
        !matches!(self.store.note_of(file), Ok(None))
    }

    /// Whether a file's rows may be put together with those of others.
    pub(super) fn may_merge(&self, file: &DataFile) -> bool {
        self.is_settled(file) && !self.is_waiting(file)
    }

    /// Replaces files of one folder by a finished one, or by none, in one step.
    pub(super) fn swap(&self, old: &[DataFile], new: Option<&NewFile>) -> Result<SwapOutcome> {
        let Some(new) = new else {
            return self.remove(old);
        };
        if let Some(swapper) = &self.swapper {
            return swapper.swap(self.store, old, Some(new));
        }

        // A file that waits for a bucket is rewritten alone, and its successor waits in its place.
        if let [only] = old
            && let Some(waiting) = self.store.note_of(only)?
        {
            waiting.hand_on_to(&new.stem)?;
        }
        let outcome = swap::replace_files(self.store, self.contention, old, new)?;
        self.forget_uploads(old, outcome)
    }

    /// Removes files. On a disk this writes nothing, and so works when that is full.
    pub(super) fn remove(&self, old: &[DataFile]) -> Result<SwapOutcome> {
        let Some(swapper) = &self.swapper else {
            let outcome = swap::remove_files(self.store, self.contention, old)?;
            return self.forget_uploads(old, outcome);
        };

        let mut outcome = SwapOutcome::Done;
        for of_folder in old.chunk_by(DataFile::is_beside) {
            if swapper.swap(self.store, of_folder, None)? != SwapOutcome::Done {
                outcome = SwapOutcome::Overtaken;
            }
        }
        Ok(outcome)
    }

    /// The same for a retention, which counts the files that a bucket will now never get.
    pub(super) fn prune(&self, old: &[DataFile]) -> Result<SwapOutcome> {
        if self.swapper.is_some() {
            return self.remove(old);
        }
        let outcome = swap::remove_files(self.store, self.contention, old)?;
        for waiting in self.notes_of_removed(old, outcome)? {
            waiting.count_as_dropped()?;
        }
        Ok(outcome)
    }

    fn forget_uploads(&self, old: &[DataFile], outcome: SwapOutcome) -> Result<SwapOutcome> {
        for waiting in self.notes_of_removed(old, outcome)? {
            waiting.forget()?;
        }
        Ok(outcome)
    }

    fn notes_of_removed(&self, old: &[DataFile], outcome: SwapOutcome) -> Result<Vec<WaitingFile>> {
        let mut notes = Vec::new();
        if outcome == SwapOutcome::Done {
            for file in old {
                notes.extend(self.store.note_of(file)?);
            }
        }
        Ok(notes)
    }
}

impl Drop for Upkeep<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }
}
