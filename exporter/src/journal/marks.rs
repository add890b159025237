//! A journal's *marks*: room that is set aside for the gaps which a full disk would not take.
//!
//! The file has its whole size from the start, and is overwritten in place. It holds
//! `length:u32 entry*`, and whoever finishes the journal reads those entries behind all others. A
//! file that is missing or damaged stands for a loss of unknown size.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};
use mcp_trace_core::error::{Context, Result};

use crate::files::{self, BoundedFile};
use crate::system;

pub(super) const MARKS_FILE: &str = "loss.marks";
/// Enough for the gaps of about 70 sessions.
const FILE_BYTES: u64 = 16 << 10;
const LENGTH_BYTES: usize = 4;

pub(super) struct MarksFile {
    path: PathBuf,
    file: BoundedFile,
    capacity: usize,
}

impl MarksFile {
    pub(super) fn create(journal: &Path) -> Result<Self> {
        let path = journal.join(MARKS_FILE);
        // Zeros are written, since a file that is merely made longer gets no room on the disk.
        let zeros = vec![0; FILE_BYTES.min(system::max_file_bytes()) as usize];
        files::replace(&path, &zeros, files::Durability::Process)?;

        let file = files::private().open(&path).cannot("open", &path)?;
        Ok(Self {
            path,
            file: BoundedFile::new(file),
            capacity: zeros.len().saturating_sub(LENGTH_BYTES),
        })
    }

    /// The most bytes of entries that it takes.
    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Replaces the entries. If that fails the file is removed, which needs no room either.
    pub(super) fn save(&mut self, entries: &[u8]) -> io::Result<()> {
        let content = [&(entries.len() as u32).to_le_bytes(), entries].concat();
        let saved = self
            .file
            .move_to(0)
            .and_then(|()| self.file.write_all(&content));
        if saved.is_err() {
            let _ = files::remove(&self.path);
        }
        saved
    }
}

/// The entries in a journal's file, or `None` if it is missing or cut short.
pub(super) fn read(journal: &Path) -> Result<Option<Bytes>> {
    let content = files::read(&journal.join(MARKS_FILE))?;
    Ok(content.and_then(|content| entries_in(content.into())))
}

fn entries_in(mut content: Bytes) -> Option<Bytes> {
    let length = content.try_get_u32_le().ok()? as usize;
    (length <= content.len()).then(|| content.slice(..length))
}
