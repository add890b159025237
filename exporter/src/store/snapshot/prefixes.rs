//! Finds rows that two prefixes have in common, as a backup has with its store once that is compacted.
//! Their files have different names by then, so neither can be left out.

use std::collections::HashMap;

use mcp_trace_core::error::Error;

use super::Snapshot;
use crate::store::day::DataFile;
use crate::store::index::Index;

impl Snapshot {
    /// Makes it a problem if two prefixes have the same rows.
    pub(super) fn check_prefixes(&self) {
        for of_day in self.files.chunk_by(|a, b| a.day == b.day) {
            let has_several = of_day.iter().any(|file| !file.is_beside(&of_day[0]));
            if has_several && let Some(problem) = self.find_shared_rows(of_day) {
                self.note_problem(&problem);
                return;
            }
        }
    }

    /// Two machines never begin their parts of one session in the same microsecond.
    fn find_shared_rows(&self, files: &[DataFile]) -> Option<Error> {
        let mut by_beginning = HashMap::new();
        for file in files {
            let parts = self.ask(file, Index::summaries).unwrap_or_default();
            for part in parts.iter() {
                let beginning = format!("{} {}", part.id, part.first);
                let other = by_beginning.entry(beginning).or_insert(file);
                if !other.is_beside(file) {
                    return Some(Error::new(format_args!(
                        "rows are counted twice, since {} and {} both have them; \
                         move the folder that is a copy out of {}",
                        other.path.display(),
                        file.path.display(),
                        self.store.name()
                    )));
                }
            }
        }
        None
    }
}
