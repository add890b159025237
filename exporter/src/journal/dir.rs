//! One writer's directory under `journal/`.
//!
//! | File | Holds |
//! |---|---|
//! | `header.json`, `header.copy` | the [`JournalHeader`]; a directory with neither is no journal |
//! | `alive.lock` | a lock that the writer has for as long as it lives |
//! | `0000000000.segment`, … | the entries |
//! | `next.tmp`, `spare.tmp` | a mapped segment while it is being prepared |
//! | `loss.marks` | the gaps that could not be appended |
//! | `parquet.cursor`, `otlp.cursor` | how far each output has come |
//! | `*.checkpoint` | the open rows of a cursor, if they are large |
//! | `parquet.lock`, `otlp.lock` | the right to move that cursor once the writer is dead |
//! | `released` | nothing; its backlog may be sent with other credentials than its writer's |
//! | `counters.json` | the writer's counters, for `mcp-trace status` |
//!
//! Whoever has `alive.lock` or `parquet.lock` has the directory itself locked too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcp_trace_core::error::{Context, Result};

use super::assembler::Liveness;
use super::format::JOURNAL_FORMAT;
use super::header::{HEADER_COPY_FILE, HEADER_FILE, JournalHeader};
use super::marks::{MARKS_FILE, MarksFile};
use crate::encryption::StoreKey;
use crate::files::{self, Contention, DirLock, Durability};
use crate::monitor::Counters;

/// The directory in a store that holds its journals.
pub(super) const JOURNALS_DIR: &str = "journal";
const ALIVE_LOCK: &str = "alive.lock";
pub(super) const COUNTERS_FILE: &str = "counters.json";
pub(super) const RELEASED_FILE: &str = "released";
/// Says that the segments are copies, which are worth nothing unless there is a header.
pub(super) const COPIED_FILE: &str = "copied";
pub(super) const SEGMENT_SUFFIX: &str = ".segment";

/// Something that follows a journal with a cursor of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JournalOutput {
    Parquet,
    Otlp,
}

impl JournalOutput {
    /// What the names of its files begin with.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Otlp => "otlp",
        }
    }
}

pub(super) struct SegmentFile {
    pub(super) number: u64,
    pub(super) path: PathBuf,
}

/// The journal of this process or of another, living or dead.
#[derive(Clone)]
pub(crate) struct JournalDir {
    pub(crate) path: PathBuf,
    pub(crate) header: JournalHeader,
    /// The key that the header names.
    pub(crate) key: Option<StoreKey>,
}

impl JournalDir {
    /// A journal that is yet to be created. Its header is made to name the format and the key.
    pub(crate) fn new(
        store: &Path,
        name: &str,
        mut header: JournalHeader,
        key: Option<StoreKey>,
    ) -> Self {
        header.format = JOURNAL_FORMAT;
        header.key_id = key.as_ref().map(|key| key.id().to_owned());
        Self {
            path: store.join(JOURNALS_DIR).join(name),
            header,
            key,
        }
    }

    pub(super) fn store_path(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }

    /// Creates the directory. The writer counts as alive for as long as it holds the lock.
    pub(super) fn create_locked(&self) -> Result<DirLock> {
        files::create_dir(&self.path)?;
        let lock_path = self.path.join(ALIVE_LOCK);
        files::lock_dir(&self.path, &lock_path, Contention::Yield, "")?
            .ok_or("another process has it")
            .cannot("lock", &self.path)
    }

    /// Creates a journal that has no living writer, with what `fill` copies into it.
    pub(crate) fn create_copy(&self, fill: impl FnOnce() -> Result<()>) -> Result<()> {
        let _lock = self.create_locked()?;
        files::replace(&self.path.join(COPIED_FILE), &[], Durability::Process)?;
        MarksFile::create(&self.path)?;
        files::sync_file(&self.path.join(MARKS_FILE))?;
        fill()?;

        // Nobody looks at a journal without a header, so it comes last.
        self.header.write(&self.path)?;
        self.sync_header()
    }

    /// Makes sure that the journal is found and understood after a power cut.
    pub(crate) fn sync_header(&self) -> Result<()> {
        files::sync_file(&self.path.join(HEADER_FILE))?;
        // The directory, `journal/` and the store.
        for dir in self.path.ancestors().take(3) {
            files::sync_dir(dir);
        }
        Ok(())
    }

    /// Removes a dead writer's journal. Its cursors go last: without them its segments would be
    /// read again.
    pub(crate) fn remove(&self) -> Result<()> {
        for file in self.segment_files()? {
            files::remove(&file.path)?;
        }
        files::remove(&self.path.join(HEADER_COPY_FILE))?;
        files::remove(&self.path.join(HEADER_FILE))?;

        // Windows keeps a lock that is open, and so the directory; `remove_remains` gets both.
        self.remove_remains();
        Ok(())
    }

    /// Removes what [`Self::remove`] had to leave while the journal was claimed.
    pub(crate) fn remove_remains(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }

    pub(crate) fn exists(&self) -> bool {
        let headers = [HEADER_FILE, HEADER_COPY_FILE];
        headers.iter().any(|name| !self.lacks(name))
    }

    /// Whether all the files are there that a writer keeps beside its segments.
    pub(super) fn has_writers_files(&self) -> bool {
        let names = [HEADER_FILE, HEADER_COPY_FILE, MARKS_FILE];
        names.iter().all(|name| !self.lacks(name))
    }

    pub(super) fn lacks_segment(&self, number: u64) -> bool {
        self.lacks(self.segment_path(number))
    }

    pub(crate) fn lacks_cursor(&self, output: JournalOutput) -> bool {
        self.lacks(self.cursor_path(output))
    }

    /// Whether a file is missing for certain. A failing disk says nothing either way.
    fn lacks(&self, name: impl AsRef<Path>) -> bool {
        use std::io::ErrorKind::{NotADirectory, NotFound};

        let found = fs::metadata(self.path.join(name));
        found.is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
    }

    pub(crate) fn writer_lives(&self) -> bool {
        writer_lives(&self.path)
    }

    /// Whether any process has the journal locked, be it the writer or one that finishes it.
    pub(super) fn is_locked(&self) -> bool {
        files::is_locked(&self.path) || self.writer_lives()
    }

    pub(crate) fn liveness(&self) -> Liveness {
        if self.writer_lives() {
            Liveness::Alive
        } else {
            Liveness::Dead
        }
    }

    /// The time since the writer last wrote.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        match self.segment_files().ok()?.last() {
            Some(newest) => files::age(&newest.path),
            None => files::age(&self.path.join(HEADER_FILE)),
        }
    }

    /// Takes the right to store a dead writer's rows. `None` means that it is taken, or that the
    /// journal is gone.
    pub(crate) fn claim_parquet(&self, contention: Contention) -> Result<Option<DirLock>> {
        let holder = "another process to store the rows of a server that has ended";
        let path = self.lock_path(JournalOutput::Parquet);
        self.unless_gone(files::lock_dir(&self.path, &path, contention, holder))
    }

    /// The same for sending its spans. That is done at least once, so a lock file is enough.
    pub(crate) fn claim_otlp(&self, contention: Contention) -> Result<Option<File>> {
        let holder = "another process to send the spans of a server that has ended";
        let path = self.lock_path(JournalOutput::Otlp);
        self.unless_gone(files::lock_file(&path, contention, holder))
    }

    /// The last holder of a claim may have removed the journal.
    fn unless_gone<T>(&self, claim: Result<Option<T>>) -> Result<Option<T>> {
        if self.exists() { claim } else { Ok(None) }
    }

    fn lock_path(&self, output: JournalOutput) -> PathBuf {
        self.path.join(format!("{}.lock", output.name()))
    }

    pub(crate) fn cursor_path(&self, output: JournalOutput) -> PathBuf {
        self.path.join(format!("{}.cursor", output.name()))
    }

    pub(super) fn segment_path(&self, number: u64) -> PathBuf {
        self.path.join(format!("{number:010}{SEGMENT_SUFFIX}"))
    }

    /// In the order of their numbers.
    pub(super) fn segment_files(&self) -> Result<Vec<SegmentFile>> {
        let mut found = Vec::new();
        for (name, path) in files::list(&self.path)? {
            if let Some(digits) = name.strip_suffix(SEGMENT_SUFFIX)
                && let Ok(number) = digits.parse()
            {
                found.push(SegmentFile { number, path });
            }
        }
        Ok(found)
    }

    /// Whether the backlog may be sent with other credentials than its writer's.
    pub(crate) fn is_released(&self) -> bool {
        self.path.join(RELEASED_FILE).exists()
    }

    pub(crate) fn release(&self) -> Result<()> {
        files::replace(&self.path.join(RELEASED_FILE), &[], Durability::PowerCut)
    }

    /// The counters as they were last saved. Missing or damaged ones are zero.
    pub(crate) fn counters(&self) -> Counters {
        let bytes = fs::read(self.path.join(COUNTERS_FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub(crate) fn save_counters(&self, counters: &Counters) {
        let bytes = serde_json::to_vec(counters).unwrap_or_default();
        let _ = files::replace(&self.path.join(COUNTERS_FILE), &bytes, Durability::Process);
    }
}

/// Whether the writer of the journal in this directory is running.
pub(super) fn writer_lives(journal: &Path) -> bool {
    let lock = journal.join(ALIVE_LOCK);
    // If someone has removed that file, the lock on the directory still tells.
    files::is_locked(&lock) || (!lock.exists() && files::is_locked(journal))
}
