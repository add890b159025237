//! One file of a journal, opened for reading while it may still be growing.
//!
//! There are two kinds. A plain segment is nothing but entries. A mapped one is longer than its
//! entries, so it begins with a header that says how long they are.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use mcp_trace_core::error::{Context, Result};

use crate::encryption::StoreKey;
use crate::files;

/// The start of a mapped segment. No plain one starts like this, since no entry has the length
/// zero.
pub(super) const MAPPED_MAGIC: [u8; 8] = *b"\0\0\0\0MMAP";
/// The length of [`MAPPED_MAGIC`] and a [`length_mark`].
pub(super) const MAPPED_HEADER_BYTES: usize = 16;
/// A mark that is wrong this many times in a row is damaged, not just being changed.
const MARK_READ_ATTEMPTS: usize = 100;
/// A segment up to this size is kept readable by a copy in memory, which takes no open file.
const MAX_COPIED_BYTES: u64 = 64 << 10;
/// Any larger page is a multiple of this.
const PAGE_BYTES: u64 = 4096;

/// The length of a mapped segment's entries beside its complement, which shows damage and a read
/// that met a change.
pub(super) fn length_mark(length: u32) -> u64 {
    (u64::from(!length) << 32) | u64::from(length)
}

/// The part of a file that holds entries.
struct Extent {
    start: u64,
    length: u64,
}

impl Extent {
    fn of(file: &File) -> io::Result<Self> {
        for _ in 0..MARK_READ_ATTEMPTS {
            let Some(mark) = read_length_mark(file)? else {
                break;
            };
            let length = mark as u32;
            if mark == length_mark(length) {
                return Ok(Self {
                    start: MAPPED_HEADER_BYTES as u64,
                    length: u64::from(length),
                });
            }
        }

        // A segment with a damaged mark is read as a plain one too. That gives all its entries and
        // reports the damage.
        Ok(Self {
            start: 0,
            length: file.metadata()?.len(),
        })
    }
}

/// Returns `None` for a plain segment.
fn read_length_mark(mut file: &File) -> io::Result<Option<u64>> {
    let mut header = Vec::with_capacity(MAPPED_HEADER_BYTES);
    file.rewind()?;
    file.take(MAPPED_HEADER_BYTES as u64)
        .read_to_end(&mut header)?;

    let Some(mark) = header.strip_prefix(&MAPPED_MAGIC) else {
        return Ok(None);
    };
    Ok(mark.try_into().ok().map(u64::from_le_bytes))
}

/// Where a segment's bytes are read from.
#[derive(Clone)]
enum Source {
    Path,
    OpenFile(Arc<File>),
    Copy(Bytes),
}

/// The entries that a file had when it was found.
///
/// The file is open only while it is read: a long backlog has more segments than a process may have
/// open files.
#[derive(Clone)]
pub(super) struct JournalSegment {
    pub(super) number: u64,
    pub(super) path: PathBuf,
    /// Where reading stops, so that every pass over the segment sees the same entries.
    pub(super) length: u64,
    /// The place in the file from which offsets count.
    start: u64,
    source: Source,
    /// What its entries are sealed with.
    pub(super) key: Option<StoreKey>,
}

impl JournalSegment {
    /// Returns `None` if there is no such file.
    pub(super) fn at(number: u64, path: &Path, key: Option<StoreKey>) -> Result<Option<Self>> {
        let Some(file) = files::optional(File::open(path)).cannot("read", path)? else {
            return Ok(None);
        };
        let extent = Extent::of(&file).cannot("read", path)?;
        Ok(Some(Self {
            number,
            path: path.into(),
            length: extent.length,
            start: extent.start,
            source: Source::Path,
            key,
        }))
    }

    /// Whether a kill can have left it with half an entry at its end. A mapped one counts only whole
    /// entries, and Linux breaks a write off only between two pages.
    pub(super) fn may_be_torn_by_kill(&self) -> bool {
        let is_plain = self.start == 0;
        is_plain && (!cfg!(target_os = "linux") || self.length.is_multiple_of(PAGE_BYTES))
    }

    /// Keeps the segment readable after its writer has removed it. That may take one of the
    /// `spare_files`, and is not done if none is left.
    pub(super) fn pin(&mut self, spare_files: &mut usize) -> Result<()> {
        let opened = files::optional(File::open(&self.path)).cannot("open", &self.path)?;
        let Some(file) = opened else {
            return Ok(());
        };
        if self.length <= MAX_COPIED_BYTES {
            let copy = self.read_from(&file, 0, usize::MAX);
            self.source = Source::Copy(copy.cannot("read", &self.path)?);
        } else if *spare_files > 0 {
            *spare_files -= 1;
            self.source = Source::OpenFile(Arc::new(file));
        }
        Ok(())
    }

    /// Reads up to `max_bytes`. Returns `None` if the segment has been removed.
    pub(super) fn read(&self, offset: u64, max_bytes: usize) -> io::Result<Option<Bytes>> {
        match &self.source {
            Source::Copy(bytes) => Ok(Some(bytes.slice(bytes.len().min(offset as usize)..))),
            Source::OpenFile(file) => self.read_from(file, offset, max_bytes).map(Some),
            Source::Path => match files::optional(File::open(&self.path))? {
                Some(file) => self.read_from(&file, offset, max_bytes).map(Some),
                None => Ok(None),
            },
        }
    }

    fn read_from(&self, mut file: &File, offset: u64, max_bytes: usize) -> io::Result<Bytes> {
        let length = self.length.saturating_sub(offset).min(max_bytes as u64);
        let mut chunk = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(self.start + offset))?;
        file.take(length).read_to_end(&mut chunk)?;
        Ok(chunk.into())
    }
}
