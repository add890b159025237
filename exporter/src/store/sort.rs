//! Sorts any number of rows by session in bounded memory, spilling sorted runs to files and merging them.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::files;
use crate::journal::{Entry, Op, Segment, SegmentReader};
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::Record;

pub(super) struct Sorter<'a> {
    scratch: &'a Path,
    budget: usize,
    rows: Vec<Record>,
    bytes: usize,
    runs: Vec<PathBuf>,
}

impl<'a> Sorter<'a> {
    pub(super) fn new(scratch: &'a Path, budget: usize) -> Self {
        Self {
            scratch,
            budget,
            rows: Vec::new(),
            bytes: 0,
            runs: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, record: Record) -> Result<()> {
        self.bytes += record.weight();
        self.rows.push(record);
        if self.bytes >= self.budget {
            self.spill()
        } else {
            Ok(())
        }
    }

    fn take_sorted(&mut self) -> impl Iterator<Item = Record> {
        self.rows
            .sort_unstable_by(|a, b| a.file_order().cmp(&b.file_order()));
        self.bytes = 0;
        self.rows.drain(..)
    }

    fn spill(&mut self) -> Result<()> {
        let path = self.scratch.join(format!("{}.run", self.runs.len()));
        let mut file = BufWriter::with_capacity(
            256 << 10,
            files::private()
                .truncate(true)
                .open(&path)
                .cannot("create", &path)?,
        );
        let mut buffer = Vec::new();
        for record in self.take_sorted() {
            buffer.clear();
            Entry::of(Op::Whole, &record).write_to(&mut buffer);
            file.write_all(&buffer).cannot("write", &path)?;
        }
        file.flush().cannot("write", &path)?;
        self.runs.push(path);
        Ok(())
    }

    pub(super) fn finish(mut self, mut emit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            return self.take_sorted().try_for_each(emit);
        }
        self.spill()?;
        self.rows = Vec::new();
        let open = |path: &PathBuf| {
            Segment::at(0, path)?
                .ok_or("it is gone")
                .cannot("open", path)
        };
        let runs = self.runs.iter().map(open).collect::<Result<Vec<_>>>()?;
        let mut heads = Vec::new();
        for run in &runs {
            let mut reader = run.read_from(0);
            heads.extend(next_row(&mut reader)?.map(|row| (row, reader)));
        }
        // Runs are few, so a search costs no more than a heap would.
        while let Some(least) = (0..heads.len()).min_by_key(|&at| heads[at].0.file_order()) {
            let (head, reader) = &mut heads[least];
            emit(match next_row(reader)? {
                Some(next) => std::mem::replace(head, next),
                None => heads.swap_remove(least).0,
            })?;
        }
        self.runs.iter().try_for_each(|run| files::remove(run))
    }
}

fn next_row(reader: &mut SegmentReader<'_>) -> Result<Option<Record>, Error> {
    let entry = reader.next_entry()?;
    reader
        .damage
        .take()
        .map_or(Ok(entry.map(|entry| entry.record())), Err)
}
