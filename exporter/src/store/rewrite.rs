//! Rewrites some of a day's files as one file that is sorted by session. Merging, deleting,
//! masking and encrypting all do this.

use std::path::PathBuf;

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::Record;

use super::columns::Projection;
use super::day::DataFile;
use super::file::{Effort, FileWriter, ParquetFile};
use super::index;
use super::sort::Sorter;
use super::swap::SwapOutcome;
use super::upkeep::Upkeep;
use crate::encryption::StoreKey;
use crate::files::{self, Contention};

/// How much memory and time a rewrite may take.
struct RewriteBudget {
    sort_bytes: usize,
    effort: Effort,
}

impl RewriteBudget {
    /// A command, which is what waits for locks, may take more than a thread in someone's server.
    fn of(upkeep: &Upkeep<'_>) -> Self {
        match upkeep.contention() {
            Contention::Wait => Self {
                sort_bytes: 48 << 20,
                effort: Effort::Thorough,
            },
            Contention::Yield => Self {
                sort_bytes: 8 << 20,
                effort: Effort::Usual,
            },
        }
    }
}

/// What a rewrite did.
pub(super) struct Rewritten {
    pub(super) outcome: SwapOutcome,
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
    edit: impl Fn(&mut Record) -> bool,
) -> Result<Rewritten> {
    files::create_dir(upkeep.scratch())?;
    let budget = RewriteBudget::of(upkeep);
    let mut problems = Vec::new();

    let sorter = loop {
        old = files_that_open(old, &mut problems);
        let mut sorter = Sorter::new(upkeep.scratch(), key, budget.sort_bytes);
        let Some(damaged) = read_rows(&old, &edit, &mut sorter)? else {
            break sorter;
        };
        // Some of its rows are in the sorter already, so start again without it.
        old.remove(damaged.position);
        problems.push(damaged.problem);
    };

    let new = write_sorted(upkeep, sorter, key, budget.effort)?;
    let outcome = upkeep.swap(&old, new.as_deref(), key)?;

    let mut rewritten = Rewritten {
        outcome,
        files_before: 0,
        files_after: 0,
        problems,
    };
    if outcome == SwapOutcome::Done {
        rewritten.files_before = old.len();
        rewritten.files_after = usize::from(new.is_some());
    }
    Ok(rewritten)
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

/// Gives the sorter the rows that `edit` keeps. It stops at the first damaged file, and returns that.
fn read_rows(
    files: &[DataFile],
    edit: impl Fn(&mut Record) -> bool,
    sorter: &mut Sorter<'_>,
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
                    sorter.push(row)?;
                }
            }
        }
    }
    Ok(None)
}

/// Writes the new file and its index in the scratch directory. Returns the file, unless it has no
/// rows.
fn write_sorted(
    upkeep: &Upkeep<'_>,
    sorter: Sorter<'_>,
    key: Option<&StoreKey>,
    effort: Effort,
) -> Result<Option<PathBuf>> {
    let mut writer = FileWriter::create(upkeep.scratch().join("merged.tmp"), effort, key)?;
    let mut has_rows = false;
    sorter.finish(|record| {
        has_rows = true;
        writer.push(record)
    })?;
    let path = writer.finish()?;

    // Making the index also proves that the new file reads back, before the old ones go.
    let file_bytes = path.metadata().cannot("read", &path)?.len();
    let index = index::build(&ParquetFile::open(&path, key)?, file_bytes)?;
    index::save(&path.with_extension("index"), &index, key)?;

    if !has_rows {
        return Ok(None);
    }
    Ok(Some(path))
}
