//! The rows of a snapshot as Arrow batches, read as they are asked for.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};

use super::Snapshot;
use crate::journal::{UnstoredReader, UnstoredRows};
use crate::store::columns::table::COLUMNS;
use crate::store::columns::{Projection, schema, to_arrow};
use crate::store::day::DataFile;
use crate::store::file::ParquetFile;

/// The memory that the rows of one batch from a journal take. A row group has about as much.
const JOURNAL_BATCH_BYTES: u64 = 4 << 20;

/// Gives a batch for each row group of each file, and then the rows of each journal.
///
/// What cannot be read is an `Err`, once for each problem, after which the reader goes on.
pub struct BatchReader {
    /// The wanted columns, by their position in the table of columns.
    positions: Vec<usize>,
    current_file: Option<FileInProgress>,
    waiting_files: VecDeque<DataFile>,
    /// The first of them may be partly read.
    journals: VecDeque<UnstoredReader>,
    problems: ProblemQueue,
    _readers_lock: Option<File>,
}

struct FileInProgress {
    file: ParquetFile,
    waiting_groups: Range<usize>,
}

impl BatchReader {
    /// Reads the named columns in that order, or else all of them. Fails if a name is no column's.
    pub fn new(snapshot: Snapshot, columns: Option<&[&str]>) -> Result<Self> {
        let positions = match columns {
            Some(names) => positions_of(names)?,
            None => Projection::All.positions(),
        };
        let mut problems = ProblemQueue::default();
        for problem in snapshot.problems() {
            problems.push(Error::new(problem));
        }
        let journals = snapshot.journals.into_iter().map(UnstoredRows::into_reader);
        Ok(Self {
            positions,
            current_file: None,
            waiting_files: snapshot.files.into(),
            journals: journals.collect(),
            problems,
            _readers_lock: snapshot._readers_lock,
        })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        schema::arrow_schema(&self.positions)
    }

    fn is_exhausted(&self) -> bool {
        self.current_file.is_none() && self.waiting_files.is_empty() && self.journals.is_empty()
    }

    /// Reads a batch, or else moves on to the next file or journal.
    fn step(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(current) = &mut self.current_file {
            let Some(group) = current.waiting_groups.next() else {
                self.current_file = None;
                return Ok(None);
            };
            return current.file.read_batch(group, &self.positions).map(Some);
        }

        if let Some(next) = self.waiting_files.pop_front() {
            let file = next.open()?;
            self.current_file = Some(FileInProgress {
                waiting_groups: 0..file.groups(),
                file,
            });
            return Ok(None);
        }

        self.step_in_journal()
    }

    fn step_in_journal(&mut self) -> Result<Option<RecordBatch>> {
        let Some(journal) = self.journals.front_mut() else {
            return Ok(None);
        };
        let records = journal.next_rows(JOURNAL_BATCH_BYTES);
        for problem in journal.take_problems() {
            self.problems.push(problem);
        }

        let Some(records) = records else {
            self.journals.pop_front();
            return Ok(None);
        };
        let batch = to_arrow::batch_of(&records, &self.positions);
        batch.context("cannot convert a journal's rows").map(Some)
    }
}

impl Iterator for BatchReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(problem) = self.problems.pop() {
                return Some(Err(problem));
            }
            if self.is_exhausted() {
                return None;
            }
            match self.step() {
                Ok(Some(batch)) if batch.num_rows() > 0 => return Some(Ok(batch)),
                Ok(_) => {}
                Err(problem) => self.problems.push(problem),
            }
        }
    }
}

fn positions_of(names: &[&str]) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for &name in names {
        let Some(position) = COLUMNS.iter().position(|column| column.name == name) else {
            let known: Vec<&str> = COLUMNS.iter().map(|column| column.name).collect();
            bail!(
                "there is no column {name:?}; the columns are {}",
                known.join(", ")
            );
        };
        positions.push(position);
    }
    Ok(positions)
}

/// The problems that are still to be given out. Each group of a damaged file may have the same one.
#[derive(Default)]
struct ProblemQueue {
    waiting: VecDeque<Error>,
    seen: HashSet<String>,
}

impl ProblemQueue {
    fn push(&mut self, problem: Error) {
        let is_new = self.seen.insert(problem.to_string());
        if is_new {
            self.waiting.push_back(problem);
        }
    }

    fn pop(&mut self) -> Option<Error> {
        self.waiting.pop_front()
    }
}
