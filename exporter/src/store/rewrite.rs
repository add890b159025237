//! Rewrites some of a day's files as one. Merging, deleting, masking and encrypting all do this.

use std::path::PathBuf;

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;

use super::columns::Projection;
use super::day::{self, DataFile};
use super::file::{Effort, FileWriter, ParquetFile};
use super::index;
use super::sort::Sorter;
use super::swap::{NewFile, SwapOutcome};
use super::upkeep::Upkeep;
use crate::encryption::StoreKey;
use crate::files::{self, Contention};

/// The memory for sorting. More rows than that go through the scratch directory.
const SORT_BYTES: usize = 48 << 20;

/// What the name of a rewritten file begins with, if its rows are sorted by session and if not.
pub(super) const SORTED_PREFIX: char = 'm';
const UNSORTED_PREFIX: char = 'u';

/// Whether the file with this name is one that a rewrite has made.
pub(super) fn is_rewritten(name: &str) -> bool {
    name.starts_with([SORTED_PREFIX, UNSORTED_PREFIX])
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowOrder {
    /// This makes look-ups faster and files smaller, and takes as much scratch space as the rows
    /// have uncompressed bytes.
    BySession,
    /// This takes no more than the new file.
    AsFound,
}

/// What a rewrite did.
pub(super) struct Rewritten {
    pub(super) files_before: usize,
    pub(super) files_after: usize,
    /// The files that were left alone, and why.
    pub(super) problems: Vec<Error>,
}

/// A file that turned out to be damaged while its rows were read.
struct DamagedFile {
    /// Its place among the files that were given.
    position: usize,
    problem: Error,
}

/// Replaces files of one day by one file that has `key`, or by none if no row is left. `edit` may
/// change each row, and returns whether to keep it.
pub(super) fn rewrite(
    upkeep: &Upkeep<'_>,
    mut old: Vec<DataFile>,
    key: Option<&StoreKey>,
    order: RowOrder,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<Rewritten> {
    files::create_dir(upkeep.scratch())?;
    let mut problems = Vec::new();

    let merged = loop {
        old = files_that_open(old, &mut problems);
        let mut merged = MergedFile::create(upkeep, key, order)?;
        let Some(damaged) = read_rows(&old, &edit, &mut merged)? else {
            break merged;
        };
        // Some of its rows have been taken already, so start again without it.
        old.remove(damaged.position);
        problems.push(damaged.problem);
    };

    let new = merged.finish(key)?.map(|path| NewFile {
        path,
        stem: new_stem(&old, order, key),
    });
    let mut rewritten = Rewritten {
        files_before: 0,
        files_after: 0,
        problems,
    };
    if upkeep.swap(&old, new.as_ref())? == SwapOutcome::Done {
        rewritten.files_before = old.len();
        rewritten.files_after = usize::from(new.is_some());
    }
    Ok(rewritten)
}

fn new_stem(old: &[DataFile], order: RowOrder, key: Option<&StoreKey>) -> String {
    let was_sorted = matches!(old, [only] if only.stem.starts_with(SORTED_PREFIX));
    let prefix = if was_sorted || order == RowOrder::BySession {
        SORTED_PREFIX
    } else {
        UNSORTED_PREFIX
    };
    day::stem_with_key(&format!("{prefix}{}", unique_name()), key)
}

fn files_that_open(files: Vec<DataFile>, problems: &mut Vec<Error>) -> Vec<DataFile> {
    let mut sound = Vec::new();
    for file in files {
        match file.open() {
            Ok(_) => sound.push(file),
            Err(problem) => problems.push(problem),
        }
    }
    sound
}

/// Passes on the rows that `edit` keeps. It stops at the first damaged file, and returns that.
fn read_rows(
    files: &[DataFile],
    edit: impl Fn(&mut Record) -> bool,
    merged: &mut MergedFile<'_>,
) -> Result<Option<DamagedFile>> {
    for (position, file) in files.iter().enumerate() {
        let parquet = file.open()?;
        for group in 0..parquet.groups() {
            let rows = match parquet.read_group(group, Projection::All) {
                Ok(rows) => rows,
                Err(problem) => return Ok(Some(DamagedFile { position, problem })),
            };
            for mut row in rows {
                if edit(&mut row) {
                    merged.push(row)?;
                }
            }
        }
    }
    Ok(None)
}

/// The new file, in the scratch directory.
struct MergedFile<'a> {
    sorter: Option<Sorter<'a>>,
    writer: FileWriter,
    has_rows: bool,
}

impl<'a> MergedFile<'a> {
    fn create(upkeep: &'a Upkeep<'_>, key: Option<&'a StoreKey>, order: RowOrder) -> Result<Self> {
        // A command, which is what waits for locks, may take more time than someone's server.
        let effort = match upkeep.contention() {
            Contention::Wait => Effort::Thorough,
            Contention::Yield => Effort::Usual,
        };
        let scratch = upkeep.scratch();
        let is_sorted = order == RowOrder::BySession;
        Ok(Self {
            sorter: is_sorted.then(|| Sorter::new(scratch, key, SORT_BYTES)),
            writer: FileWriter::create(scratch.join("merged.tmp"), effort, key)?,
            has_rows: false,
        })
    }

    fn push(&mut self, row: Record) -> Result<()> {
        self.has_rows = true;
        match &mut self.sorter {
            Some(sorter) => sorter.push(row),
            None => self.writer.push(row),
        }
    }

    /// Finishes the file and puts its index beside it. Returns the file, unless it has no rows.
    fn finish(mut self, key: Option<&StoreKey>) -> Result<Option<PathBuf>> {
        if !self.has_rows {
            return Ok(None);
        }
        if let Some(sorter) = self.sorter {
            sorter.finish(|row| self.writer.push(row))?;
        }
        let path = self.writer.finish()?;

        // Making the index also proves that the new file reads back, before the old ones go.
        let file_bytes = path.metadata().cannot("read", &path)?.len();
        let index = index::build(&ParquetFile::open(&path, key)?, file_bytes);
        if let Some(damage) = index.damage {
            return Err(damage);
        }
        // It is only a cache, and a full disk may have no room for it.
        let _ = index::save(&path.with_extension("index"), &index.bytes, key);
        Ok(Some(path))
    }
}
