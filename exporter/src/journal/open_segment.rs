//! The segment that is being written, of either kind.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use mcp_trace_core::error::{Context, Result};

use super::dir::JournalDir;
use super::encoder::EntryBytes;
use super::mapped::MappedSegment;
use crate::files::{self, BoundedFile, Durability};

pub(super) enum OpenSegment {
    Plain(BoundedFile),
    Mapped(MappedSegment),
}

impl OpenSegment {
    /// A plain one. Its file is not emptied, since two threads may race to begin the same segment,
    /// and only the winner writes to it.
    pub(super) fn create(path: &Path) -> Result<Self> {
        let file = files::private().open(path).cannot("create", path)?;
        Ok(Self::Plain(BoundedFile::new(file)))
    }

    pub(super) fn append(&mut self, bytes: EntryBytes<'_>) -> io::Result<()> {
        match self {
            Self::Mapped(mapped) => mapped.append(bytes),
            Self::Plain(file) => file.write_both(bytes.head, bytes.content),
        }
    }

    /// Takes away what a failed [`Self::append`] left behind the entries, which have this length.
    pub(super) fn cut_back(&mut self, length: u64) -> io::Result<()> {
        match self {
            // Readers go by its mark, which has not moved.
            Self::Mapped(_) => Ok(()),
            Self::Plain(file) => file.truncate(length),
        }
    }

    pub(super) fn into_removed(self, number: u64) -> RemovedSegment {
        let file = match self {
            Self::Mapped(mapped) => mapped.into_file(),
            Self::Plain(file) => file.into_file(),
        };
        RemovedSegment { number, file }
    }
}

/// A segment that someone removed while it was being written. Its bytes last as long as it is open.
pub(super) struct RemovedSegment {
    number: u64,
    file: File,
}

impl RemovedSegment {
    pub(super) fn put_back(mut self, journal: &JournalDir) -> Result<()> {
        let path = journal.segment_path(self.number);
        files::replace_with(&path, Durability::Process, |copy| {
            self.file.rewind()?;
            io::copy(&mut self.file, copy)?;
            Ok(())
        })
    }
}
