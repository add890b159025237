//! Which Parquet files count as part of a store.
//!
//! Besides its own in `spans/date=DAY/`, those are the files in any other folder of that name below
//! it, so that one directory can pool those of many machines: `host=a/spans/date=DAY/`.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Error, Result};

use super::day::{self, DataFile, DayDir, FilePlace, SWAP_FILE};
use super::dir::StoreDir;
use super::in_bucket;
use crate::encryption::MissingKey;
use crate::files;

/// The most folders between the store's directory and a day's.
const MAX_PREFIX_DEPTH: usize = 3;
/// The search for other prefixes ends after this many names, in case the directory is a home.
const MAX_NAMES_SEARCHED: usize = 100_000;
/// What a reader leaves in any directory, and a folder that only the system may read.
const SKIPPED_ANYWHERE: [&str; 3] = ["index", "upkeep.tmp", "lost+found"];
/// The folders beside a store's `spans` that hold no days.
const SKIPPED_IN_STORE: [&str; 3] = ["journal", "servers", "uploads"];

/// Which files are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Those that may be rewritten and removed. In a bucket that is all.
    Own,
    EveryPrefix,
}

/// The files that count.
#[derive(Default)]
pub(super) struct FileListing {
    /// The oldest day first, and those of one folder together.
    pub(super) found: Vec<DataFile>,
    /// Those that have the name of one in `found`, under another prefix. Only a deletion looks at them.
    pub(super) copies: Vec<DataFile>,
    /// The keys of those that this process cannot open.
    pub(super) locked: BTreeSet<MissingKey>,
    /// The folders that could not be read.
    pub(super) problems: Vec<Error>,
    /// A Parquet file that is in no day's folder, if one was seen.
    pub(super) stray: Option<PathBuf>,
}

impl FileListing {
    pub(super) fn add(
        &mut self,
        store: &StoreDir,
        day: &str,
        stem: &str,
        path: PathBuf,
        place: FilePlace,
    ) {
        match store.keys().for_id(day::key_id_in(stem)) {
            Ok(key) => self.found.push(DataFile {
                day: day.into(),
                stem: stem.into(),
                path,
                place,
                key,
            }),
            Err(missing) => {
                self.locked.insert(missing);
            }
        }
    }

    fn add_day(&mut self, store: &StoreDir, dir: &DayDir, place: &FilePlace) -> Result<()> {
        let contents = files::list(&dir.path)?;
        let mut replaced = Vec::new();
        if contents.iter().any(|(name, _)| name == SWAP_FILE) {
            replaced = day::replaced_stems(&dir.path)?;
        }

        for (name, path) in contents {
            if let Some(stem) = day::stem_of(&name)
                && !replaced.iter().any(|old| old == stem)
            {
                self.add(store, &dir.day, stem, path, place.clone());
            }
        }
        Ok(())
    }

    /// No two files of ours have one name, unless one is a copy of the other.
    fn set_copies_aside(&mut self) {
        let mut seen = HashSet::new();
        for file in std::mem::take(&mut self.found) {
            let is_new = seen.insert(format!("{}/{}", file.day, file.stem));
            if is_new || !file.has_name_of_ours() {
                self.found.push(file);
            } else {
                self.copies.push(file);
            }
        }
    }
}

pub(super) fn list_files(store: &StoreDir, reach: Reach) -> Result<FileListing> {
    let mut listing = match store.bucket() {
        Some(bucket) => in_bucket::list_files(store, bucket)?,
        None => list_on_disk(store, reach)?,
    };
    if reach == Reach::EveryPrefix {
        listing.set_copies_aside();
    }
    Ok(listing)
}

fn list_on_disk(store: &StoreDir, reach: Reach) -> Result<FileListing> {
    let mut listing = FileListing::default();
    for dir in day::list_days(store)? {
        listing.add_day(store, &dir, &FilePlace::Own)?;
    }
    if reach == Reach::EveryPrefix {
        let mut search = PrefixSearch {
            store,
            listing: &mut listing,
            names_left: MAX_NAMES_SEARCHED,
        };
        search.look_into(store.dir(), 0)?;
        listing.found.sort_by(|a, b| a.day.cmp(&b.day));
    }
    Ok(listing)
}

/// Finds the days that are not the store's own.
struct PrefixSearch<'a> {
    store: &'a StoreDir,
    listing: &'a mut FileListing,
    names_left: usize,
}

impl PrefixSearch<'_> {
    fn look_into(&mut self, dir: &Path, depth: usize) -> Result<()> {
        let holds_own_days = dir == self.store.spans_dir();
        let contents = files::list(dir)?;
        let is_store = contents.iter().any(|(name, _)| name == "spans");

        for (name, path) in contents {
            let is_own_day = holds_own_days && day::day_of(&name).is_some();
            let is_skipped = name.starts_with('.')
                || SKIPPED_ANYWHERE.contains(&name.as_str())
                || (is_store && SKIPPED_IN_STORE.contains(&name.as_str()));
            if is_own_day || is_skipped {
                continue;
            }
            if !self.may_go_on() {
                break;
            }
            if let Err(problem) = self.look_at(&name, path, depth) {
                self.listing.problems.push(problem);
            }
        }
        Ok(())
    }

    fn look_at(&mut self, name: &str, path: PathBuf, depth: usize) -> Result<()> {
        if !files::is_dir(&path)? {
            if day::stem_of(name).is_some() {
                self.listing.stray = Some(path);
            }
        } else if let Some(day) = day::day_of(name) {
            let dir = DayDir {
                day: day.into(),
                path,
            };
            self.listing
                .add_day(self.store, &dir, &FilePlace::OtherPrefix)?;
        } else if depth < MAX_PREFIX_DEPTH {
            self.look_into(&path, depth + 1)?;
        }
        Ok(())
    }

    fn may_go_on(&mut self) -> bool {
        if self.names_left == 1 {
            self.listing.problems.push(Error::new(format_args!(
                "stopped looking for other machines' files after {MAX_NAMES_SEARCHED} names in {}; \
                 give the store a directory of its own",
                self.store.name()
            )));
        }
        self.names_left = self.names_left.saturating_sub(1);
        self.names_left > 0
    }
}
