//! One writer's directory under `journal/`.
//!
//! | File | Holds |
//! |---|---|
//! | `header.json` | the [`JournalHeader`]; a directory without one is no journal |
//! | `alive.lock` | a lock that the writer has for as long as it lives |
//! | `0000000000.segment`, … | the entries |
//! | `parquet.cursor`, `otlp.cursor` | how far each output has come |
//! | `parquet.lock`, `otlp.lock` | the right to move that cursor once the writer is dead |
//! | `released` | nothing; its backlog may be sent with other credentials than its writer's |
//! | `counters.json` | the writer's counters, for `mcp-trace status` |

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};

use super::assembler::Liveness;
use super::cursor::{Cursor, JournalPosition};
use super::format::ENCRYPTED_FORMAT;
use super::header::{HEADER_FILE, JournalHeader};
use super::segment::JournalSegment;
use crate::encryption::{MissingKey, StoreKey, StoreKeys};
use crate::files::{self, Contention, Durability};
use crate::monitor::Counters;

/// The directory in a store that holds its journals.
const JOURNALS_DIR: &str = "journal";
const ALIVE_LOCK: &str = "alive.lock";
const COUNTERS_FILE: &str = "counters.json";
const RELEASED_FILE: &str = "released";
const SEGMENT_SUFFIX: &str = ".segment";

/// A younger directory without a header may be one that a writer is just creating.
const MIN_LEFTOVER_AGE: Duration = Duration::from_secs(60);
/// How the names end of the files that can be left of a journal. A directory with any other file is
/// not removed.
const LEFTOVER_SUFFIXES: [&str; 5] = [".lock", ".cursor", ".tmp", COUNTERS_FILE, RELEASED_FILE];

/// Something that follows a journal with a cursor of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JournalOutput {
    Parquet,
    Otlp,
}

impl JournalOutput {
    fn cursor_file(self) -> &'static str {
        match self {
            Self::Parquet => "parquet.cursor",
            Self::Otlp => "otlp.cursor",
        }
    }

    fn lock_file(self) -> &'static str {
        match self {
            Self::Parquet => "parquet.lock",
            Self::Otlp => "otlp.lock",
        }
    }
}

/// The journals that could be read, and the reasons why any others could not.
pub(crate) struct Listing<T> {
    pub(crate) found: Vec<T>,
    pub(crate) problems: Vec<Error>,
    /// The keys of the journals that this process cannot open.
    pub(crate) locked: Vec<MissingKey>,
}

struct SegmentFile {
    number: u64,
    path: PathBuf,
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
    /// A journal that is yet to be created. Its header is made to name the key.
    pub(crate) fn new(
        store: &Path,
        name: &str,
        mut header: JournalHeader,
        key: Option<StoreKey>,
    ) -> Self {
        if let Some(key) = &key {
            header.format = ENCRYPTED_FORMAT;
            header.key_id = Some(key.id().to_owned());
        }
        Self {
            path: store.join(JOURNALS_DIR).join(name),
            header,
            key,
        }
    }

    /// The journals of a store.
    pub(crate) fn find_all(store: &Path, keys: &StoreKeys) -> Result<Listing<Self>> {
        let mut found = Vec::new();
        let mut problems = Vec::new();
        let mut locked = Vec::new();
        for (_, path) in files::list(&store.join(JOURNALS_DIR))? {
            if !path.is_dir() {
                continue;
            }
            match JournalHeader::read(&path) {
                Ok(Some(header)) => match keys.for_id(header.key_id.as_deref()) {
                    Ok(key) => found.push(Self { path, header, key }),
                    Err(missing) => locked.push(missing),
                },
                Ok(None) => {}
                Err(problem) => problems.push(problem),
            }
        }
        Ok(Listing {
            found,
            problems,
            locked,
        })
    }

    /// Removes the directories that a kill left before their header was written or after it was
    /// removed.
    pub(crate) fn remove_leftovers(store: &Path) {
        for (_, path) in files::list(&store.join(JOURNALS_DIR)).unwrap_or_default() {
            if is_leftover(&path) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }

    /// Creates the directory, and lets `fill` put files in it. The writer counts as alive for as
    /// long as it holds the returned lock.
    pub(crate) fn create(&self, fill: impl FnOnce() -> Result<()>) -> Result<Option<File>> {
        files::create_dir(&self.path)?;
        let alive_lock = files::lock_file(&self.path.join(ALIVE_LOCK), Contention::Wait)?;
        fill()?;

        // Nobody looks at a journal without a header, so it comes last.
        self.header.write(&self.path)?;
        Ok(alive_lock)
    }

    /// Removes a dead writer's journal. Its cursors go last: without them its segments would be
    /// stored again.
    pub(crate) fn remove(&self) -> Result<()> {
        for file in self.segment_files()? {
            files::remove(&file.path)?;
        }
        files::remove(&self.path.join(HEADER_FILE))?;

        // Windows keeps a directory while one of its locks is open; `remove_leftovers` comes back
        // for it.
        let _ = fs::remove_dir_all(&self.path);
        Ok(())
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.join(HEADER_FILE).exists()
    }

    pub(crate) fn writer_lives(&self) -> bool {
        files::is_locked(&self.path.join(ALIVE_LOCK))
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

    /// Takes the right to move a dead writer's cursor. `None` means that it is taken, or that the
    /// journal is gone.
    pub(crate) fn claim(
        &self,
        output: JournalOutput,
        contention: Contention,
    ) -> Result<Option<File>> {
        let claim = files::lock_file(&self.path.join(output.lock_file()), contention);

        // The last holder may have removed the journal.
        if !self.exists() {
            return Ok(None);
        }
        claim
    }

    pub(super) fn segment_path(&self, number: u64) -> PathBuf {
        self.path.join(format!("{number:010}{SEGMENT_SUFFIX}"))
    }

    /// In the order of their numbers.
    fn segment_files(&self) -> Result<Vec<SegmentFile>> {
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

    /// The segments between two positions.
    pub(crate) fn segments(
        &self,
        from: JournalPosition,
        to: JournalPosition,
    ) -> Result<Vec<JournalSegment>> {
        let mut segments = Vec::new();
        for file in self.segment_files()? {
            if file.number < from.segment || file.number > to.segment {
                continue;
            }
            let Some(mut segment) = JournalSegment::at(file.number, &file.path, self.key.clone())?
            else {
                continue;
            };
            if file.number == to.segment {
                segment.length = segment.length.min(to.offset);
            }
            segments.push(segment);
        }
        Ok(segments)
    }

    pub(crate) fn cursor_path(&self, output: JournalOutput) -> PathBuf {
        self.path.join(output.cursor_file())
    }

    pub(crate) fn cursor_at_start(&self) -> Cursor {
        Cursor::at_start(&self.header, self.key.as_ref())
    }

    /// Reads what [`Cursor::encode`] gave. Returns `None` if it is damaged.
    pub(crate) fn decode_cursor(&self, encoded: Bytes) -> Option<Cursor> {
        Cursor::decode(&self.header, self.key.as_ref(), encoded)
    }

    /// Loads an output's cursor as it was last saved.
    pub(crate) fn cursor(&self, output: JournalOutput) -> Result<Cursor> {
        let path = self.cursor_path(output);
        let Some(bytes) = files::optional(fs::read(&path)).cannot("read", &path)? else {
            return Ok(self.cursor_at_start());
        };
        if let Some(cursor) = self.decode_cursor(bytes.into()) {
            return Ok(cursor);
        }

        match output {
            // Spans are sent at least once, so sending can start again.
            JournalOutput::Otlp => Ok(self.cursor_at_start()),
            // Rows are stored exactly once, and starting again could store one twice.
            JournalOutput::Parquet => bail!(
                "skipped the journal with the damaged cursor {}",
                path.display()
            ),
        }
    }

    /// Saves what [`Cursor::encode`] gave.
    pub(crate) fn save_cursor(&self, output: JournalOutput, encoded: &[u8]) -> Result<()> {
        files::replace(&self.cursor_path(output), encoded, Durability::Process)
    }

    /// Whether rows are still to be stored in Parquet.
    pub(crate) fn awaits_parquet(&self) -> Result<bool> {
        if !self.header.parquet {
            return Ok(false);
        }
        Ok(self.cursor(JournalOutput::Parquet)?.position != JournalPosition::FINISHED)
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

fn is_leftover(dir: &Path) -> bool {
    if !files::is_older_than(dir, MIN_LEFTOVER_AGE) || files::is_locked(&dir.join(ALIVE_LOCK)) {
        return false;
    }
    let Ok(contents) = files::list(dir) else {
        return false;
    };
    contents.iter().all(|(name, _)| is_leftover_file(name))
}

fn is_leftover_file(name: &str) -> bool {
    LEFTOVER_SUFFIXES
        .iter()
        .any(|suffix| name.ends_with(suffix))
}
