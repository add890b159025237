//! The rows of a journal that are not yet in Parquet, for readers of the store.

use std::path::Path;

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;

use super::assembler::Liveness;
use super::cursor::{Cursor, JournalPosition};
use super::dir::{JournalDir, JournalOutput};
use super::listing::Listing;
use super::stretch::Stretch;
use crate::encryption::StoreKeys;

/// The most segments that a reader holds open. macOS allows a process 256 files in all.
const MAX_PINNED_FILES: usize = 64;

/// The rows that one journal had behind its Parquet cursor at one moment. They stay readable
/// whatever its writer does.
pub(crate) struct UnstoredRows {
    journal: JournalDir,
    writer: Liveness,
    cursor: Cursor,
    stretch: Stretch,
}

impl UnstoredRows {
    /// Opens each journal of a store whose rows go to Parquet. List the store's files after this,
    /// not before: a journal that is finished and removed meanwhile is left out, and has all its
    /// rows in those files.
    pub(crate) fn of_store(store: &Path, keys: &StoreKeys) -> Result<Listing<Self>> {
        let journals = JournalDir::find_all(store, keys)?;
        let mut found = Vec::new();
        let mut problems = journals.problems;
        let mut spare_files = MAX_PINNED_FILES;
        for journal in journals.found {
            if !journal.header.parquet {
                continue;
            }
            let opened = Self::open(&journal, &mut spare_files);
            if !journal.exists() {
                continue;
            }
            match opened {
                Ok(rows) => found.push(rows),
                Err(problem) => problems.push(problem),
            }
        }
        Ok(Listing {
            found,
            problems,
            locked: journals.locked,
        })
    }

    fn open(journal: &JournalDir, spare_files: &mut usize) -> Result<Self> {
        let writer = journal.liveness();
        let read_cursor = || {
            let saved = journal.saved_cursor(JournalOutput::Parquet)?;
            saved.ok_or_else(|| journal.explain_lost_cursor())
        };

        let mut saved = read_cursor()?;
        loop {
            let cursor = journal.load_cursor(JournalOutput::Parquet, &saved)?;
            let mut stretch = journal.stretch(cursor.position, JournalPosition::FINISHED)?;
            let mut files_left = *spare_files;
            for segment in &mut stretch.segments {
                segment.pin(&mut files_left)?;
            }

            // If the cursor has moved, files that it passed may have been removed before they were
            // read or pinned.
            let current = read_cursor()?;
            if current == saved {
                *spare_files = files_left;
                return Ok(Self {
                    journal: journal.clone(),
                    writer,
                    cursor,
                    stretch,
                });
            }
            saved = current;
        }
    }

    pub(crate) fn writer_id(&self) -> &str {
        &self.journal.header.writer_id
    }

    /// Whether the Parquet file with this stem holds rows that are here too.
    pub(crate) fn repeats_file(&self, stem: &str) -> bool {
        match self.journal.header.batch_of_file(stem) {
            Some(batch) => batch >= self.cursor.batch,
            None => false,
        }
    }

    /// Gives `visit` every row, the open ones last. Returns what could not be read.
    pub(crate) fn visit(&self, mut visit: impl FnMut(Record)) -> Vec<Error> {
        let mut cursor = self.cursor.clone();
        let outcome = cursor.read_to_end(&self.stretch, self.writer, |record| {
            visit(record);
            Ok(())
        });

        let mut problems = cursor.damage;
        if let Err(error) = outcome {
            problems.push(error);
        }
        problems
    }

    /// For a caller that asks for the rows piece by piece.
    #[cfg(feature = "arrow")]
    pub(crate) fn into_reader(self) -> UnstoredReader {
        UnstoredReader {
            cursor: Some(self.cursor.clone()),
            rows: self,
            problems: Vec::new(),
        }
    }
}

/// Gives [`UnstoredRows`] in pieces of a bounded size.
#[cfg(feature = "arrow")]
pub(crate) struct UnstoredReader {
    rows: UnstoredRows,
    /// `None` once all is read, or reading has failed.
    cursor: Option<Cursor>,
    problems: Vec<Error>,
}

#[cfg(feature = "arrow")]
impl UnstoredReader {
    /// The next rows, which take about `max_bytes` of memory. The open ones come last, and `None`
    /// is the end.
    pub(crate) fn next_rows(&mut self, max_bytes: u64) -> Option<Vec<Record>> {
        let mut cursor = self.cursor.take()?;
        let mut rows = Vec::new();
        let reached_end = cursor.read_batch(&self.rows.stretch, max_bytes, |record| {
            rows.push(record);
            Ok(())
        });
        self.problems.append(&mut cursor.damage);

        match reached_end {
            Ok(false) => self.cursor = Some(cursor),
            Ok(true) => rows.extend(cursor.finish(&self.rows.stretch, self.rows.writer)),
            Err(error) => self.problems.push(error),
        }
        if rows.is_empty() {
            return None;
        }
        Some(rows)
    }

    /// What could not be read so far.
    pub(crate) fn take_problems(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.problems)
    }
}
