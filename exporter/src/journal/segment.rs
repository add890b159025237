//! Reads the entries of one journal file, in bounded memory and while it may still be growing.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};

use super::entry::{FRAME_BYTES, Stored};
use crate::files;
use mcp_trace_core::error::{Context, Error, Result};

const CHUNK_BYTES: usize = 256 << 10;

/// A mapped segment is longer than its entries, so it begins with this and a [`length_mark`]. A plain one is nothing but
/// entries, and none of those has the length zero.
pub(super) const MAPPED_MAGIC: [u8; 8] = *b"\0\0\0\0MMAP";
pub(super) const MAPPED_HEADER_BYTES: usize = 16;

/// The length of a mapped segment's entries beside its complement, which shows damage and a read that met a change.
pub(super) fn length_mark(length: u32) -> u64 {
    u64::from(!length) << 32 | u64::from(length)
}

/// Where a file's entries start, and their length.
fn extent(mut file: &File) -> std::io::Result<(u64, u64)> {
    for _ in 0..100 {
        let mut header = Vec::with_capacity(MAPPED_HEADER_BYTES);
        file.rewind()?;
        file.take(MAPPED_HEADER_BYTES as u64)
            .read_to_end(&mut header)?;
        let mark = header
            .strip_prefix(&MAPPED_MAGIC)
            .and_then(|mark| mark.try_into().ok())
            .map(u64::from_le_bytes);
        match mark {
            None => return Ok((0, file.metadata()?.len())),
            Some(mark) if mark == length_mark(mark as u32) => {
                return Ok((MAPPED_HEADER_BYTES as u64, u64::from(mark as u32)));
            }
            Some(_) => {}
        }
    }
    // The mark is damaged. Read as a plain file, the segment gives all its entries, and the damage is reported.
    Ok((0, file.metadata()?.len()))
}

/// A segment is opened only while it is read: a long backlog has more of them than a process may have open files.
pub(crate) struct Segment {
    pub(crate) number: u64,
    path: PathBuf,
    pinned: Option<File>,
    /// The place in the file from which positions count.
    start: u64,
    /// Where reading stops, so that every pass over the segment sees the same entries.
    pub(crate) length: u64,
}

impl Segment {
    pub(crate) fn at(number: u64, path: &Path) -> Result<Option<Self>> {
        let found = files::optional(File::open(path).and_then(|file| extent(&file)))
            .cannot("read", path)?;
        Ok(found.map(|(start, length)| Self {
            number,
            path: path.into(),
            pinned: None,
            start,
            length,
        }))
    }

    /// Keeps the segment readable after its writer has removed it.
    pub(crate) fn pin(&mut self) -> Result<()> {
        self.pinned = files::optional(File::open(&self.path)).cannot("open", &self.path)?;
        Ok(())
    }

    /// Up to `most` bytes. A segment that has been removed has none.
    fn read(&self, offset: u64, most: usize) -> std::io::Result<Bytes> {
        let opened = if self.pinned.is_none() {
            files::optional(File::open(&self.path))?
        } else {
            None
        };
        let length = self.length.saturating_sub(offset).min(most as u64);
        let mut chunk = Vec::with_capacity(length as usize);
        if let Some(mut file) = self.pinned.as_ref().or(opened.as_ref()) {
            file.seek(SeekFrom::Start(self.start + offset))?;
            file.take(length).read_to_end(&mut chunk)?;
        }
        Ok(chunk.into())
    }

    pub(crate) fn read_from(&self, offset: u64) -> SegmentReader<'_> {
        SegmentReader {
            segment: Some(self),
            buffer: Bytes::new(),
            offset,
            damage: None,
        }
    }
}

pub(crate) struct SegmentReader<'a> {
    segment: Option<&'a Segment>,
    buffer: Bytes,
    /// The position of the next entry.
    pub(crate) offset: u64,
    /// What was skipped. An entry cut short at the end is no damage: that is what a kill leaves.
    pub(crate) damage: Option<Error>,
}

/// The length, frame included, that the entry at the start of the bytes claims.
fn claimed_length(bytes: &[u8]) -> Option<usize> {
    Some(FRAME_BYTES + u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

/// The length of the entry at the start of the bytes, if all of it is there and sound.
fn sound_length(bytes: &[u8]) -> Option<usize> {
    let (frame, body) = bytes.get(..claimed_length(bytes)?)?.split_at(FRAME_BYTES);
    (Stored::may_begin_with(*body.first()?) && crc32fast::hash(body).to_le_bytes() == frame[4..])
        .then_some(FRAME_BYTES + body.len())
}

impl SegmentReader<'_> {
    pub(super) fn of_bytes(buffer: Bytes) -> Self {
        Self {
            segment: None,
            buffer,
            offset: 0,
            damage: None,
        }
    }

    /// Has `wanted` bytes in the buffer, or all that are left.
    fn fill(&mut self, wanted: usize) -> Result<()> {
        let is_short = |segment: &&Segment| {
            self.buffer.len() < wanted && self.offset + (self.buffer.len() as u64) < segment.length
        };
        if let Some(segment) = self.segment.filter(is_short) {
            self.buffer = segment
                .read(self.offset, wanted.max(CHUNK_BYTES))
                .cannot("read", &segment.path)?;
        }
        Ok(())
    }

    fn take(&mut self, length: usize) -> Bytes {
        self.offset += length as u64;
        self.buffer.split_to(length)
    }

    pub(crate) fn next_entry(&mut self) -> Result<Option<Stored>> {
        loop {
            self.fill(FRAME_BYTES)?;
            let Some(claimed) = claimed_length(&self.buffer) else {
                return Ok(None);
            };
            self.fill(claimed)?;
            if let Some(length) = sound_length(&self.buffer) {
                let mut entry = self.take(length);
                entry.advance(FRAME_BYTES);
                match Stored::decode(entry) {
                    Some(entry) => return Ok(Some(entry)),
                    None => continue,
                }
            }
            // A damaged length looks like a torn end, until sound entries turn up behind it.
            self.fill(usize::MAX)?;
            let rest = &self.buffer;
            let resumes = |&at: &usize| {
                sound_length(&rest[at..]).is_some_and(|length| {
                    at + length == rest.len() || sound_length(&rest[at + length..]).is_some()
                })
            };
            let Some(skipped) = (1..rest.len())
                .find(resumes)
                .or((claimed <= rest.len()).then_some(rest.len()))
            else {
                return Ok(None);
            };
            let name = self.segment.map_or("a cursor".into(), |segment| {
                segment.path.display().to_string()
            });
            self.damage.get_or_insert(Error::new(format_args!(
                "skipped {skipped} damaged bytes at byte {} of {name}",
                self.offset
            )));
            self.take(skipped);
        }
    }
}
