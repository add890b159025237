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

    /// Asks the open file, which is quicker than a look at its name. Its entries have this length.
    #[inline]
    pub(super) fn condition(&self, length: u64) -> Condition {
        match self {
            Self::Mapped(mapped) => Condition::of(mapped.file(), mapped.mapped_bytes()),
            Self::Plain(file) => Condition::of(file.as_file(), length),
        }
    }

    /// This is slow for a mapped one.
    pub(super) fn close(self) {
        if let Self::Mapped(mapped) = self {
            mapped.close();
        }
    }

    #[inline]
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

    /// Gives up one that was cut short, and whose entries had this length. Zeros take the place of the
    /// lost ones, since an empty file would tell its readers of no loss.
    #[cold]
    pub(super) fn give_up(self, length: u64) {
        let file = self.into_file();
        if file.metadata().is_ok_and(|facts| facts.len() < length) {
            let _ = file.set_len(length);
        }
    }

    pub(super) fn into_removed(self, number: u64) -> RemovedSegment {
        let file = self.into_file();
        RemovedSegment { number, file }
    }

    fn into_file(self) -> File {
        match self {
            Self::Mapped(mapped) => mapped.into_file(),
            Self::Plain(file) => file.into_file(),
        }
    }
}

/// What someone else may have done to the file of an open segment.
#[cfg_attr(not(unix), expect(dead_code, reason = "only Unix can tell"))]
pub(super) enum Condition {
    Untouched,
    MaybeRemoved,
    CutShort,
}

impl Condition {
    #[cfg(unix)]
    #[inline]
    fn of(file: &File, min_bytes: u64) -> Self {
        match rustix::fs::fstat(file) {
            Ok(status) if (status.st_size as u64) < min_bytes => Self::CutShort,
            Ok(status) if status.st_nlink > 0 => Self::Untouched,
            _ => Self::MaybeRemoved,
        }
    }

    #[cfg(not(unix))]
    fn of(_: &File, _: u64) -> Self {
        Self::MaybeRemoved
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
