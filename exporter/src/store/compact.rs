//! Chooses which of a day's files `mcp-trace compact` merges into one. `rewrite` does the merging,
//! and `tidy` chooses for a server.

use mcp_trace_core::error::{Error, Result};

use super::day::DataFile;
use super::remove;
use super::rewrite::{Rewritten, RowOrder, SORTED_PREFIX, rewrite};
use super::upkeep::Upkeep;
use crate::encryption::StoreKey;
use crate::system;

/// Files are filled up to this size.
const TARGET_BYTES: u64 = 128 << 20;
/// Those of this size and above are left alone.
const LARGE_BYTES: u64 = TARGET_BYTES / 2;
/// A single file that is larger than this is worth rewriting just to sort it.
const WORTH_SORTING_BYTES: u64 = 1 << 20;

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

/// Adds what it does to `compacted`.
pub(super) fn merge_all_files(
    upkeep: &Upkeep<'_>,
    mut progress: impl FnMut(&str, usize),
    compacted: &mut Compacted,
) -> Result<()> {
    let key = upkeep.store().keys().current();
    let max_bytes = TARGET_BYTES.min(system::max_file_bytes() / 2);
    for of_day in upkeep.files_by_day()? {
        let mut files = Vec::new();
        for file in of_day.files {
            let is_wanted = file.bytes() < LARGE_BYTES || !file.has_key(key);
            if is_wanted && upkeep.may_merge(&file) {
                files.push(file);
            } else if !file.has_key(key) && upkeep.is_waiting(&file) {
                compacted.problems.push(Error::new(format_args!(
                    "left {} untouched: it has yet to go up to its bucket; run `mcp-trace flush` first",
                    file.path.display()
                )));
            }
        }

        for group in split_into_groups(files, DataFile::bytes, max_bytes) {
            if is_worth_rewriting(&group, key) {
                progress(&of_day.day, group.len());
                compacted.add(rewrite(upkeep, group, key, RowOrder::BySession, |_| true)?);
            }
        }
    }
    remove::sweep(upkeep)
}

fn is_worth_rewriting(group: &[DataFile], key: Option<&StoreKey>) -> bool {
    match group {
        [only] if !only.has_key(key) => true,
        [only] => !only.stem.starts_with(SORTED_PREFIX) && only.bytes() > WORTH_SORTING_BYTES,
        _ => true,
    }
}

/// Splits items, in their order, into groups that stay within a size. No group is empty.
fn split_into_groups<T>(items: Vec<T>, size_of: impl Fn(&T) -> u64, max_size: u64) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    let mut last_group_size = 0;
    for item in items {
        let size = size_of(&item);
        if let Some(group) = groups.last_mut()
            && last_group_size + size <= max_size
        {
            group.push(item);
            last_group_size += size;
        } else {
            groups.push(vec![item]);
            last_group_size = size;
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups_of(sizes: &[u64]) -> Vec<Vec<u64>> {
        split_into_groups(sizes.to_vec(), |&size| size, 10)
    }

    #[test]
    fn groups_stay_within_the_size() {
        assert_eq!(groups_of(&[4, 6, 1, 9]), [[4, 6], [1, 9]]);
    }

    #[test]
    fn a_file_over_the_size_is_a_group_of_its_own() {
        assert_eq!(groups_of(&[1, 50, 1]), [[1], [50], [1]]);
    }
}
