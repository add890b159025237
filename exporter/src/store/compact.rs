//! Chooses which of a day's files are merged into one. `rewrite` does the merging.

use std::time::Duration;

use mcp_trace_core::error::{Error, Result};

use super::day::DataFile;
use super::remove;
use super::rewrite::{Rewritten, rewrite};
use super::swap::{MERGED_PREFIX, SwapOutcome};
use super::upkeep::{SizedFile, Upkeep};
use crate::encryption::StoreKey;
use crate::files;

/// `mcp-trace compact` fills files up to this size.
const TARGET_BYTES: u64 = 128 << 20;
/// It leaves alone the files of this size and above. A server's merges stay below it.
const LARGE_BYTES: u64 = TARGET_BYTES / 2;
/// A single file that is larger than this is worth rewriting just to sort it.
const WORTH_SORTING_BYTES: u64 = 1 << 20;

/// A server merges only within these classes of size, so that each row is rewritten a few times at
/// most, and a server that lives for a moment has work that it can finish.
const SIZE_CLASSES: [u64; 3] = [32 << 10, 512 << 10, 8 << 20];
/// A server does not merge fewer files than this.
const MIN_FILES_TO_MERGE: usize = 8;
/// An outside reader such as DuckDB can trip over a merge, so a server leaves new files alone until
/// there are this many. It is also the most that a server merges at once.
const MANY_FILES: usize = 64;
/// How long a file counts as new.
const NEW_FILE_AGE: Duration = Duration::from_secs(3600);

/// What a compaction did.
#[derive(Default, Debug)]
pub struct Compacted {
    /// The number of files that were merged.
    pub files_before: usize,
    /// The number of files that took their place.
    pub files_after: usize,
    /// The files that were left alone, and why.
    pub problems: Vec<Error>,
}

impl Compacted {
    fn add(&mut self, rewritten: Rewritten) {
        self.files_before += rewritten.files_before;
        self.files_after += rewritten.files_after;
        self.problems.extend(rewritten.problems);
    }
}

/// The thorough merge of `mcp-trace compact`.
pub(super) fn merge_all_files(
    upkeep: &Upkeep<'_>,
    mut progress: impl FnMut(&str, usize),
) -> Result<Compacted> {
    let key = upkeep.store().keys().current();
    let mut compacted = Compacted::default();
    for mut of_day in upkeep.files_by_day()? {
        of_day
            .files
            .retain(|sized| sized.bytes < LARGE_BYTES || !sized.file.has_key(key));
        for group in split_into_groups(of_day.files, TARGET_BYTES, usize::MAX) {
            if is_worth_rewriting(&group, key) {
                progress(&of_day.day, group.len());
                compacted.add(rewrite(upkeep, group, key, |_| true)?);
            }
        }
    }
    remove::sweep(upkeep)?;
    Ok(compacted)
}

fn is_worth_rewriting(group: &[DataFile], key: Option<&StoreKey>) -> bool {
    match group {
        [only] if !only.has_key(key) => true,
        [only] => !only.stem.starts_with(MERGED_PREFIX) && only.bytes() > WORTH_SORTING_BYTES,
        _ => true,
    }
}

/// The light merge that a server does in the background: the smallest files first, and the newest
/// day first.
pub(crate) fn merge_small_files(upkeep: &Upkeep<'_>) -> Result<()> {
    let mut problems = Vec::new();
    let mut days = upkeep.files_by_day()?;
    // Other servers may share the store, and must go on being able to read their own files.
    let key = upkeep.store().keys().current();
    for of_day in &mut days {
        of_day.files.retain(|sized| sized.file.has_key(key));
    }

    for size_limit in SIZE_CLASSES {
        for of_day in days.iter_mut().rev() {
            let size_class = of_day
                .files
                .extract_if(.., |sized| sized.bytes < size_limit)
                .collect();
            for group in groups_due_for_merging(size_class) {
                let rewritten = rewrite(upkeep, group, key, |_| true)?;
                if rewritten.outcome == SwapOutcome::ReadersInTheWay {
                    return Ok(());
                }
                problems.extend(rewritten.problems);
            }
        }
    }

    match problems.into_iter().next() {
        Some(first_problem) => Err(first_problem),
        None => Ok(()),
    }
}

fn groups_due_for_merging(mut size_class: Vec<SizedFile>) -> Vec<Vec<DataFile>> {
    if size_class.len() < MIN_FILES_TO_MERGE {
        return Vec::new();
    }
    if size_class.len() < MANY_FILES {
        size_class.retain(|sized| files::is_older_than(&sized.file.path, NEW_FILE_AGE));
    }

    let mut groups = split_into_groups(size_class, LARGE_BYTES, MANY_FILES);
    groups.retain(|group| group.len() >= MIN_FILES_TO_MERGE);
    groups
}

/// Splits files, in their order, into groups that stay within a size and a count. No group is
/// empty.
fn split_into_groups(
    files: Vec<SizedFile>,
    max_bytes: u64,
    max_files: usize,
) -> Vec<Vec<DataFile>> {
    let mut groups: Vec<Vec<DataFile>> = Vec::new();
    let mut last_group_bytes = 0;
    for SizedFile { file, bytes } in files {
        if let Some(group) = groups.last_mut()
            && group.len() < max_files
            && last_group_bytes + bytes <= max_bytes
        {
            group.push(file);
            last_group_bytes += bytes;
        } else {
            groups.push(vec![file]);
            last_group_bytes = bytes;
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group_lengths(sizes: &[u64], max_bytes: u64, max_files: usize) -> Vec<usize> {
        let file = DataFile {
            day: "2026-01-01".into(),
            stem: "stem".into(),
            path: "stem.parquet".into(),
            key: None,
        };
        let files = sizes.iter().map(|&bytes| SizedFile {
            file: file.clone(),
            bytes,
        });
        let groups = split_into_groups(files.collect(), max_bytes, max_files);
        groups.iter().map(Vec::len).collect()
    }

    #[test]
    fn groups_stay_within_the_size_and_the_count() {
        assert_eq!(group_lengths(&[4, 6, 1, 9], 10, 9), [2, 2]);
        assert_eq!(group_lengths(&[1, 1, 1, 1, 1], 10, 2), [2, 2, 1]);
    }

    #[test]
    fn a_file_over_the_size_is_a_group_of_its_own() {
        assert_eq!(group_lengths(&[1, 50, 1], 10, 9), [1, 1, 1]);
    }
}
