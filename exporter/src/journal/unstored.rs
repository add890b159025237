//! The rows of a journal that are not yet in Parquet, for readers of the store.

use std::path::Path;

use bytes::Bytes;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;

use super::assembler::Liveness;
use super::cursor::{Cursor, JournalPosition};
use super::dir::{JournalDir, JournalOutput, Listing};
use super::segment::JournalSegment;
use crate::encryption::StoreKeys;

/// The rows that one journal had behind its Parquet cursor at one moment. They stay readable
/// whatever its writer does.
pub(crate) struct UnstoredRows {
    journal: JournalDir,
    writer: Liveness,
    /// Kept encoded, since each pass over the rows needs a fresh one.
    cursor: Bytes,
    /// Files from this batch on hold rows that the segments here hold too.
    first_batch: u64,
    segments: Vec<JournalSegment>,
}

impl UnstoredRows {
    /// Opens each journal of a store whose rows go to Parquet. List the store's files after this,
    /// not before: a journal that is finished and removed meanwhile is left out, and has all its
    /// rows in those files.
    pub(crate) fn of_store(store: &Path, keys: &StoreKeys) -> Result<Listing<Self>> {
        let journals = JournalDir::find_all(store, keys)?;
        let mut found = Vec::new();
        let mut problems = journals.problems;
        for journal in journals.found {
            if !journal.header.parquet {
                continue;
            }
            match Self::open(journal) {
                Ok(rows) if rows.journal.exists() => found.push(rows),
                Ok(_) => {}
                Err(problem) => problems.push(problem),
            }
        }
        Ok(Listing {
            found,
            problems,
            locked: journals.locked,
        })
    }

    fn open(journal: JournalDir) -> Result<Self> {
        let writer = journal.liveness();
        let mut cursor = journal.cursor(JournalOutput::Parquet)?;
        loop {
            let mut segments = journal.segments(cursor.position, JournalPosition::FINISHED)?;
            for segment in &mut segments {
                segment.pin()?;
            }

            // If the cursor has moved, segments that it passed may have been removed before they
            // were pinned.
            let current = journal.cursor(JournalOutput::Parquet)?;
            if current.batch == cursor.batch {
                return Ok(Self {
                    journal,
                    writer,
                    cursor: cursor.encode(),
                    first_batch: cursor.batch,
                    segments,
                });
            }
            cursor = current;
        }
    }

    /// Whether the Parquet file with this stem holds rows that are here too.
    pub(crate) fn repeats_file(&self, stem: &str) -> bool {
        match self.journal.header.batch_of_file(stem) {
            Some(batch) => batch >= self.first_batch,
            None => false,
        }
    }

    /// Gives `visit` every row, the open ones last. Returns what could not be read.
    pub(crate) fn visit(&self, mut visit: impl FnMut(Record)) -> Vec<Error> {
        let Some(mut cursor) = self.fresh_cursor() else {
            return Vec::new();
        };
        let outcome = cursor.read_to_end(&self.segments, self.writer, |record| {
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
            cursor: self.fresh_cursor(),
            rows: self,
            problems: Vec::new(),
        }
    }

    fn fresh_cursor(&self) -> Option<Cursor> {
        self.journal.decode_cursor(self.cursor.clone())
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
    pub(crate) fn next_rows(&mut self, max_bytes: usize) -> Option<Vec<Record>> {
        let mut cursor = self.cursor.take()?;
        let mut rows = Vec::new();
        let reached_end = cursor.read_batch(&self.rows.segments, max_bytes, |record| {
            rows.push(record);
            Ok(())
        });
        self.problems.append(&mut cursor.damage);

        match reached_end {
            Ok(false) => self.cursor = Some(cursor),
            Ok(true) => rows.extend(cursor.finish(self.rows.writer)),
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
