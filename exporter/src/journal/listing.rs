//! Finds the journals of a store, and clears away what is left of those that are gone.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcp_trace_core::error::{Error, Result};

use super::dir::{self, COPIED_FILE, COUNTERS_FILE, JOURNALS_DIR, JournalDir};
use super::dir::{RELEASED_FILE, SEGMENT_SUFFIX};
use super::header::JournalHeader;
use super::marks::MARKS_FILE;
use super::saved_cursor::CHECKPOINT_SUFFIX;
use crate::encryption::{MissingKey, StoreKeys};
use crate::files;

/// A younger directory without a header may be one that a writer is just creating.
const MIN_LEFTOVER_AGE: Duration = Duration::from_secs(60);
/// How the names end of the files that can be left of a journal. A directory with any other file is
/// not removed.
const LEFTOVER_SUFFIXES: [&str; 8] = [
    ".lock",
    ".cursor",
    ".tmp",
    CHECKPOINT_SUFFIX,
    MARKS_FILE,
    COUNTERS_FILE,
    RELEASED_FILE,
    COPIED_FILE,
];

/// The journals that could be read, and the reasons why any others could not.
pub(crate) struct Listing<T> {
    pub(crate) found: Vec<T>,
    pub(crate) problems: Vec<Error>,
    /// The keys of the journals that this process cannot open.
    pub(crate) locked: Vec<MissingKey>,
}

impl<T> Listing<T> {
    pub(crate) fn empty() -> Self {
        Self {
            found: Vec::new(),
            problems: Vec::new(),
            locked: Vec::new(),
        }
    }
}

impl JournalDir {
    /// The paths of a store's journals. Unlike opening them, this costs next to nothing.
    pub(crate) fn paths_in(store: &Path) -> Result<Vec<PathBuf>> {
        let listed = files::list(&store.join(JOURNALS_DIR))?;
        Ok(listed.into_iter().map(|(_, path)| path).collect())
    }

    /// The journals of a store.
    pub(crate) fn find_all(store: &Path, keys: &StoreKeys) -> Result<Listing<Self>> {
        Ok(Self::open_each(&Self::paths_in(store)?, keys))
    }

    /// The journal of one writer, if it still has one.
    pub(crate) fn of_writer(store: &Path, writer_id: &str, keys: &StoreKeys) -> Option<Self> {
        Self::at(store.join(JOURNALS_DIR).join(writer_id), keys)
    }

    /// The journal in a directory, if that is one that can be read.
    pub(crate) fn at(path: PathBuf, keys: &StoreKeys) -> Option<Self> {
        Self::open_each(&[path], keys).found.pop()
    }

    pub(crate) fn open_each(paths: &[PathBuf], keys: &StoreKeys) -> Listing<Self> {
        let mut listing = Listing::empty();
        for path in paths {
            match read_header(path) {
                Ok(Some(header)) => match keys.for_id(header.key_id.as_deref()) {
                    Ok(key) => listing.found.push(Self {
                        path: path.clone(),
                        header,
                        key,
                    }),
                    Err(missing) => listing.locked.push(missing),
                },
                Ok(None) => {}
                Err(problem) => listing.problems.push(problem),
            }
        }
        listing
    }

    /// Removes those of the directories that a kill left before their header was written or after
    /// it was removed.
    pub(crate) fn remove_leftovers(paths: &[PathBuf]) {
        for path in paths {
            if files::is_older_than(path, MIN_LEFTOVER_AGE) && is_leftover(path) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }
}

/// `None` if the path is no journal.
fn read_header(path: &Path) -> Result<Option<JournalHeader>> {
    if !files::is_dir(path)? {
        return Ok(None);
    }
    if let Some(header) = JournalHeader::read(path)? {
        return Ok(Some(header));
    }

    let contents = files::list(path)?;
    let has_entries = contents
        .iter()
        .any(|(name, file)| name.ends_with(SEGMENT_SUFFIX) && !is_empty(file));
    if !has_entries || dir::writer_lives(path) || path.join(COPIED_FILE).exists() {
        return Ok(None);
    }
    // A short run may have come and gone since the first look.
    match JournalHeader::read(path)? {
        None if path.exists() => Err(Error::new(format_args!(
            "skipped the journal {}, whose header was removed",
            path.display()
        ))),
        header => Ok(header),
    }
}

fn is_leftover(dir: &Path) -> bool {
    let Ok(contents) = files::list(dir) else {
        return false;
    };
    let is_copy = contents.iter().any(|(name, _)| name == COPIED_FILE);
    let is_worthless = |(name, path): &(String, PathBuf)| {
        if name.ends_with(SEGMENT_SUFFIX) {
            return is_copy || is_empty(path);
        }
        LEFTOVER_SUFFIXES.iter().any(|end| name.ends_with(end))
    };
    contents.iter().all(is_worthless) && !dir::writer_lives(dir)
}

fn is_empty(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|metadata| metadata.len() == 0)
}
