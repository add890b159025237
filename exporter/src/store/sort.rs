//! Sorts any number of rows by session in bounded memory.
//!
//! Whenever the rows in memory reach the budget, they are sorted and written to a file, called a
//! run. At the end the runs are merged.

use std::mem;
use std::path::{Path, PathBuf};

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use crate::encryption::StoreKey;
use crate::files;
use crate::journal::{RowFileReader, RowFileWriter};

pub(super) struct Sorter<'a> {
    /// The directory for the runs.
    scratch: &'a Path,
    /// What the runs are sealed with.
    key: Option<&'a StoreKey>,
    budget_bytes: usize,
    rows: Vec<Record>,
    rows_bytes: usize,
    runs: Vec<PathBuf>,
}

impl<'a> Sorter<'a> {
    pub(super) fn new(scratch: &'a Path, key: Option<&'a StoreKey>, budget_bytes: usize) -> Self {
        Self {
            scratch,
            key,
            budget_bytes,
            rows: Vec::new(),
            rows_bytes: 0,
            runs: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, record: Record) -> Result<()> {
        self.rows_bytes += record.weight();
        self.rows.push(record);
        if self.rows_bytes >= self.budget_bytes {
            self.write_run()?;
        }
        Ok(())
    }

    /// Gives `emit` all rows, in order.
    pub(super) fn finish(mut self, mut emit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            for record in self.take_sorted_rows() {
                emit(record)?;
            }
            return Ok(());
        }

        self.write_run()?;
        // The merge needs this memory for its own buffers.
        self.rows = Vec::new();
        merge_runs(&self.runs, self.key, emit)?;
        for run in &self.runs {
            files::remove(run)?;
        }
        Ok(())
    }

    fn take_sorted_rows(&mut self) -> impl Iterator<Item = Record> {
        self.rows
            .sort_unstable_by(|a, b| a.file_order().cmp(&b.file_order()));
        self.rows_bytes = 0;
        self.rows.drain(..)
    }

    fn write_run(&mut self) -> Result<()> {
        let path = self.scratch.join(format!("{}.run", self.runs.len()));
        let mut writer = RowFileWriter::create(&path, self.key)?;
        for record in self.take_sorted_rows() {
            writer.push(&record)?;
        }
        writer.finish()?;
        self.runs.push(path);
        Ok(())
    }
}

/// A run that has rows left.
struct OpenRun {
    first_row: Record,
    rest: RowFileReader,
}

fn merge_runs(
    paths: &[PathBuf],
    key: Option<&StoreKey>,
    mut emit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut runs = Vec::new();
    for path in paths {
        let mut rest = RowFileReader::open(path, key)?;
        if let Some(first_row) = rest.next_row()? {
            runs.push(OpenRun { first_row, rest });
        }
    }

    // Runs are few, so a search for the least row costs no more than a heap would.
    while let Some(least) = (0..runs.len()).min_by_key(|&at| runs[at].first_row.file_order()) {
        let run = &mut runs[least];
        let row = match run.rest.next_row()? {
            Some(next_row) => mem::replace(&mut run.first_row, next_row),
            None => runs.swap_remove(least).first_row,
        };
        emit(row)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_beyond_the_budget_come_back_whole_and_in_order() {
        let row = |start_time: i64| Record {
            start_time,
            name: format!("row {start_time}").into(),
            ..Record::default()
        };
        let scratch = tempfile::tempdir().unwrap();
        let mut sorter = Sorter::new(scratch.path(), None, 7 * row(0).weight());
        for number in 0..100 {
            sorter.push(row(number * 37 % 100)).unwrap();
        }

        let mut sorted = Vec::new();
        let collect = |record| {
            sorted.push(record);
            Ok(())
        };
        sorter.finish(collect).unwrap();

        assert_eq!(sorted, (0..100).map(row).collect::<Vec<_>>());
        assert!(files::list(scratch.path()).unwrap().is_empty());
    }
}
