//! The light merge that a server does in the background.
//!
//! It is sized in uncompressed bytes, since those are what memory and time follow, and a few KiB of
//! Parquet can hold hundreds of MiB. Rows pass through one group at a time, unsorted, so the only
//! scratch space is the new file.

use std::time::{Duration, Instant};

use mcp_trace_core::error::{Error, Result};

use super::day::DataFile;
use super::rewrite::{RowOrder, rewrite};
use super::upkeep::Upkeep;
use crate::files::{self, DiskSpace};
use crate::system;

/// A larger file, uncompressed, is left to `mcp-trace compact`. This also bounds its row groups.
const MAX_FILE_BYTES: u64 = 8 << 20;
/// Fewer files are merged only if no more fit the budget.
const MIN_FILES_TO_MERGE: usize = 8;
/// An outside reader such as DuckDB can trip over a merge, so new files are left alone until a day
/// has this many.
const MANY_FILES: usize = 64;
/// How long a file counts as new.
const NEW_FILE_AGE: Duration = Duration::from_secs(3600);

/// What one merge may cost.
#[derive(Clone, Copy)]
pub(crate) struct MergeBudget {
    /// The files that are opened to choose among them.
    pub(crate) files_opened: usize,
    /// How long that may take. Merging them takes some times as long, so on a slow disk, or under a
    /// virus scanner, fewer are merged.
    pub(crate) time_to_open: Duration,
    /// The uncompressed bytes that are merged.
    pub(crate) bytes: u64,
}

impl MergeBudget {
    /// For a process that is not about to end.
    pub(crate) const USUAL: Self = Self {
        files_opened: 256,
        time_to_open: Duration::from_secs(5),
        bytes: 64 << 20,
    };
}

/// What [`merge_small_files`] did.
#[derive(Default)]
pub(crate) struct Merging {
    pub(crate) has_merged: bool,
    /// The files that were left alone, and why.
    pub(crate) problems: Vec<Error>,
}

struct Candidate {
    file: DataFile,
    bytes_on_disk: u64,
    uncompressed_bytes: u64,
}

/// Does one merge, if any is due.
pub(crate) fn merge_small_files(upkeep: &Upkeep<'_>, budget: MergeBudget) -> Result<Merging> {
    let store = upkeep.store();
    // Other servers may share the store, and must go on being able to read their own files.
    let key = store.keys().current();
    let mut days = upkeep.files_by_day()?;
    system::shuffle(&mut days);

    let has_outbox = !store.outboxes()?.is_empty();
    let mut merging = Merging::default();
    let deadline = Instant::now() + budget.time_to_open;
    let mut opens_left = budget.files_opened;
    for mut of_day in days {
        of_day.files.retain(|file| file.has_key(key));
        // In an outage of the bucket, the files that wait would crowd out those that may be merged.
        if has_outbox {
            of_day.files.retain(|file| !upkeep.is_waiting(file));
        }
        let mut due = files_due(of_day.files);
        system::shuffle(&mut due);
        due.truncate(opens_left);
        opens_left -= due.len();

        let max_file_bytes = MAX_FILE_BYTES.min(budget.bytes / 2);
        let candidates = weigh(due, max_file_bytes, deadline, &mut merging.problems);
        // Unsorted and in other groups, the rows may take a little more room than before.
        let room = DiskSpace::at(store.dir()).above_reserve();
        let room = room.min(system::max_file_bytes()) / 2;
        let mut group = choose(candidates, budget.bytes, room);
        group.retain(|file| upkeep.may_merge(file));

        if group.len() > 1 {
            let rewritten = rewrite(upkeep, group, key, RowOrder::AsFound, |_| true)?;
            merging.has_merged = rewritten.files_before > 1;
            merging.problems.extend(rewritten.problems);
            break;
        }
    }
    Ok(merging)
}

fn files_due(mut of_day: Vec<DataFile>) -> Vec<DataFile> {
    if (MIN_FILES_TO_MERGE..MANY_FILES).contains(&of_day.len()) {
        of_day.retain(|file| files::is_older_than(&file.path, NEW_FILE_AGE));
    }
    if of_day.len() < MIN_FILES_TO_MERGE {
        return Vec::new();
    }
    of_day
}

/// The files that are small enough, the smallest first.
fn weigh(
    files: Vec<DataFile>,
    max_bytes: u64,
    deadline: Instant,
    problems: &mut Vec<Error>,
) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for file in files {
        if candidates.len() >= MIN_FILES_TO_MERGE && Instant::now() > deadline {
            break;
        }
        let bytes_on_disk = file.bytes();
        if bytes_on_disk > max_bytes {
            continue;
        }
        match file.open().map(|parquet| parquet.uncompressed_bytes()) {
            Ok(uncompressed_bytes) if uncompressed_bytes <= max_bytes => {
                candidates.push(Candidate {
                    file,
                    bytes_on_disk,
                    uncompressed_bytes,
                })
            }
            Ok(_) => {}
            Err(problem) => problems.push(problem),
        }
    }
    candidates.sort_by_key(|candidate| candidate.uncompressed_bytes);
    candidates
}

/// The smallest candidates that fit both limits, or none if merging them is not worth it.
fn choose(candidates: Vec<Candidate>, max_bytes: u64, max_bytes_on_disk: u64) -> Vec<DataFile> {
    let mut group = Vec::new();
    let mut bytes = 0;
    let mut bytes_on_disk = 0;
    for candidate in candidates {
        // What earlier merges made is not written again for the sake of a few new rows.
        if group.len() >= MIN_FILES_TO_MERGE && candidate.uncompressed_bytes > bytes {
            break;
        }
        bytes += candidate.uncompressed_bytes;
        bytes_on_disk += candidate.bytes_on_disk;
        if bytes > max_bytes || bytes_on_disk > max_bytes_on_disk {
            return group;
        }
        group.push(candidate.file);
    }

    if group.len() < MIN_FILES_TO_MERGE {
        return Vec::new();
    }
    group
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number_chosen(sizes: &[u64], max_bytes: u64) -> usize {
        let candidate = |&uncompressed_bytes| Candidate {
            file: DataFile::for_test(),
            bytes_on_disk: 1,
            uncompressed_bytes,
        };
        choose(sizes.iter().map(candidate).collect(), max_bytes, 1000).len()
    }

    #[test]
    fn a_few_files_are_merged_only_if_no_more_would_fit() {
        assert_eq!(number_chosen(&[10; 7], 1000), 0);
        assert_eq!(number_chosen(&[10; 9], 1000), 9);
        assert_eq!(number_chosen(&[10; 9], 25), 2);
    }

    #[test]
    fn a_file_that_outweighs_all_before_it_is_left_out() {
        assert_eq!(number_chosen(&[1, 1, 1, 1, 1, 1, 1, 1, 8, 17], 1000), 9);
    }
}
