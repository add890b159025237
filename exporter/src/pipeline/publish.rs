//! Moves rows from a journal into the store exactly once, whenever the process dies.
//!
//! 1. The rows are written to Parquet files in the journal's directory, named `DAY_STEM.staged`,
//!    and synced.
//! 2. The cursor behind them is written to `parquet.next`. That is the commit.
//! 3. The staged files are renamed into the store, and then `parquet.next` becomes the cursor. A
//!    file that is for a bucket gets its note in the outbox first.
//!
//! Whoever comes next repeats the third step after a commit, and discards what was staged without
//! one.
//!
//! If one of these files is damaged or removed, the cursor may be lost, or stand before rows that
//! are stored. The name of the next file is then taken already. In both cases each row is looked up
//! in the store before it is stored.

use std::fs;
use std::path::PathBuf;

use mcp_trace_core::bail;
use mcp_trace_core::capture::{self, Capture};
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::Record;

use crate::files::{self, DiskSpace, Durability};
use crate::journal::{Cursor, JournalDir, JournalOutput, JournalPosition, Liveness};
use crate::store::{self, DayFiles, Effort, StoreDir, StoredKeys};
use crate::system;

const COMMIT_FILE: &str = "parquet.next";
const STAGED_SUFFIX: &str = ".staged";

/// The uncompressed bytes in one commit.
pub(super) const BATCH_BYTES: u64 = 128 << 20;
/// With less room than this on the disk, rows stay in the journal.
const MIN_ROOM_BYTES: u64 = 32 << 10;
/// A dead writer's journal of less than this may use all of the disk's reserve to be finished.
const SMALL_JOURNAL_BYTES: u64 = 128 << 10;
/// With this much waiting, the server is outrunning the compressor.
const FALLING_BEHIND_BYTES: u64 = 96 << 20;

/// What one commit did.
pub(super) struct Published {
    pub(super) rows: u64,
    /// Their uncompressed bytes.
    pub(super) bytes: u64,
    /// Whether no row is left before the end that was asked for.
    pub(super) reached_end: bool,
    /// From where the Parquet cursor still needs the journal.
    pub(super) needs_from: JournalPosition,
    /// The damage in the journal that was skipped.
    pub(super) damage: Vec<Error>,
}

struct StagedFile {
    day: String,
    stem: String,
    path: PathBuf,
}

struct StagedBatch {
    files: Vec<StagedFile>,
    /// It stands behind the rows.
    cursor: Cursor,
    rows: u64,
    bytes: u64,
    reached_end: bool,
}

/// Stores the rows of one journal. Its user must be the writer, or have the Parquet claim.
pub(super) struct Publisher<'a> {
    store: &'a StoreDir,
    journal: &'a JournalDir,
    /// As it was last committed. `None` at first and after a failure, when the files know better.
    cursor: Option<Cursor>,
}

impl<'a> Publisher<'a> {
    pub(super) fn new(store: &'a StoreDir, journal: &'a JournalDir) -> Self {
        Self {
            store,
            journal,
            cursor: None,
        }
    }

    /// Commits one batch of the rows before `end`, of about `max_bytes` at most. For a dead writer
    /// that is [`JournalPosition::FINISHED`], and the rows that it left open are stored too.
    pub(super) fn publish_batch(
        &mut self,
        end: JournalPosition,
        max_bytes: u64,
    ) -> Result<Published> {
        let max_bytes = max_bytes.min(self.room_for_files(end)? / 2);
        let cursor = match self.cursor.take() {
            Some(cursor) => Some(cursor),
            None => self.load_cursor()?,
        };

        // A cursor that was not loaded whole may have rows open that are stored.
        if let Some(cursor) = cursor.filter(|cursor| cursor.damage.is_empty()) {
            let batch = self.stage(cursor, end, max_bytes, |_| true)?;
            if self.can_move_in(&batch.files)? {
                return self.commit(batch);
            }
        }
        let batch = self.stage_what_store_lacks(end)?;
        self.commit(batch)
    }

    /// The most that a batch's file may take. Half of it goes to the last row and the footer.
    fn room_for_files(&self, end: JournalPosition) -> Result<u64> {
        let disk = DiskSpace::at(self.store.dir());
        let mut on_disk = disk.for_finishing();
        // Each short run leaves a journal, which is soon gone once it is finished.
        if on_disk < SMALL_JOURNAL_BYTES
            && end == JournalPosition::FINISHED
            && files::size_below(&self.journal.path) < SMALL_JOURNAL_BYTES
        {
            on_disk = disk.free;
        }

        if on_disk < MIN_ROOM_BYTES {
            bail!(
                "the disk of {} is too full to store rows",
                self.store.dir().display()
            );
        }
        Ok(on_disk.min(system::max_file_bytes()))
    }

    /// Finishes or discards what an earlier attempt left. `None` means that the cursor is lost.
    fn load_cursor(&self) -> Result<Option<Cursor>> {
        let staged = self.staged_files()?;
        // With no file left to move, nothing tells whether they were moved or removed.
        let can_finish = !staged.is_empty() && self.can_move_in(&staged)?;
        if can_finish && files::exists(&self.commit_path())? {
            self.finish_commit(&staged)?;
        } else {
            self.discard(&staged)?;
        }

        let output = JournalOutput::Parquet;
        let saved = self.journal.saved_cursor(output)?;
        saved
            .map(|saved| self.journal.load_cursor(output, &saved))
            .transpose()
    }

    /// All is done in one batch, since no later one would know that it too has to look rows up.
    fn stage_what_store_lacks(&self, end: JournalPosition) -> Result<StagedBatch> {
        let mut cursor = match self.load_cursor()? {
            Some(cursor) => cursor,
            None => self.journal.cursor_for_lost_one(JournalOutput::Parquet)?,
        };

        let mut stored = StoredKeys::of_files(self.store)?;
        for stem in stored.stems() {
            if let Some(batch) = self.journal.header.batch_of_file(stem) {
                cursor.batch = cursor.batch.max(batch.saturating_add(1));
            }
        }
        self.stage(cursor, end, u64::MAX, |row| !stored.has(row))
    }

    /// Writes the next rows that are wanted to a staged file for each of their days.
    fn stage(
        &self,
        mut cursor: Cursor,
        end: JournalPosition,
        max_bytes: u64,
        mut is_wanted: impl FnMut(&Record) -> bool,
    ) -> Result<StagedBatch> {
        let journal = self.journal;
        let stretch = journal.stretch(cursor.position, end)?;
        let effort = if stretch.bytes() > FALLING_BEHIND_BYTES {
            Effort::Hurried
        } else {
            Effort::Usual
        };

        let key = journal.key.as_ref();
        let stem = store::stem_with_key(&journal.header.file_stem(cursor.batch), key);
        let staged_path = |day: &str| journal.path.join(format!("{day}_{stem}{STAGED_SUFFIX}"));
        let mut writer = DayFiles::new(effort, key, self.room_for_files(end)?, staged_path);

        let max_row_bytes = system::max_file_bytes() / 2;
        let mut bytes = 0;
        let mut add = |mut row: Record| {
            if is_wanted(&row) {
                // A row that no file of ours can hold would block all later ones. That of a dead
                // writer can wait for a process without this limit.
                if end != JournalPosition::FINISHED && row.weight() as u64 > max_row_bytes {
                    capture::reduce(&mut row, Capture::Metadata);
                }
                bytes += row.weight() as u64;
                writer.push(row)?;
            }
            Ok(())
        };
        let reached_end = cursor.read_batch(&stretch, max_bytes, &mut add)?;
        if reached_end && end == JournalPosition::FINISHED {
            for row in cursor.finish(&stretch, Liveness::Dead) {
                add(row)?;
            }
        }
        cursor.batch += 1;

        let written = writer.finish()?;
        let files = written.files.into_iter().map(|file| StagedFile {
            day: file.day,
            stem: stem.clone(),
            path: file.path,
        });
        Ok(StagedBatch {
            files: files.collect(),
            cursor,
            rows: written.rows,
            bytes,
            reached_end,
        })
    }

    fn commit(&mut self, mut batch: StagedBatch) -> Result<Published> {
        let output = JournalOutput::Parquet;
        // Even with no rows the cursor is synced, since segments are about to go on its word.
        let durability = Durability::PowerCut;
        let saved = self
            .journal
            .prepare_to_save(output, &mut batch.cursor, durability)?;
        files::replace(&self.commit_path(), &saved.encode(), durability)?;

        self.finish_commit(&batch.files)?;
        self.journal.remove_old_checkpoints(output, &batch.cursor);

        let published = Published {
            rows: batch.rows,
            bytes: batch.bytes,
            reached_end: batch.reached_end,
            needs_from: batch.cursor.needs_from(),
            damage: std::mem::take(&mut batch.cursor.damage),
        };
        self.cursor = Some(batch.cursor);
        Ok(published)
    }

    fn finish_commit(&self, staged: &[StagedFile]) -> Result<()> {
        for file in staged {
            if let Some(bucket) = &self.journal.header.upload {
                self.store.note_for_upload(bucket, &file.day, &file.stem)?;
            }
            let moved = store::move_in(self.store, &file.day, &file.path, &file.stem);
            // If someone has removed the file, the commit must not pass over its rows.
            if moved.is_err() && !files::exists(&file.path)? {
                self.discard(staged)?;
            }
            moved?;
        }

        let commit = self.commit_path();
        let cursor = self.journal.cursor_path(JournalOutput::Parquet);
        fs::rename(&commit, cursor).cannot("rename", &commit)
    }

    /// Undoes the first two steps.
    fn discard(&self, staged: &[StagedFile]) -> Result<()> {
        files::remove(&self.commit_path())?;
        for file in staged {
            files::remove(&file.path)?;
        }
        Ok(())
    }

    /// Whether none of the files' names is taken.
    fn can_move_in(&self, staged: &[StagedFile]) -> Result<bool> {
        for file in staged {
            if store::has_file(self.store, &file.day, &file.stem)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn staged_files(&self) -> Result<Vec<StagedFile>> {
        let mut staged = Vec::new();
        for (name, path) in files::list(&self.journal.path)? {
            if let Some(day_and_stem) = name.strip_suffix(STAGED_SUFFIX)
                && let Some((day, stem)) = day_and_stem.split_once('_')
            {
                staged.push(StagedFile {
                    day: day.into(),
                    stem: stem.into(),
                    path,
                });
            }
        }
        Ok(staged)
    }

    fn commit_path(&self) -> PathBuf {
        self.journal.path.join(COMMIT_FILE)
    }
}
