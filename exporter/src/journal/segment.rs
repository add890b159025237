//! Reads the entries of one journal file, in bounded memory and while it may still be growing.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};

use super::entry::{FRAME_BYTES, Stored};
use crate::error::{Context, Error, Result};
use crate::files;

const CHUNK_BYTES: usize = 256 << 10;

/// An open segment. It stays readable after the writer has removed it.
pub(crate) struct Segment {
    pub(crate) number: u64,
    pub(crate) path: PathBuf,
    file: File,
    /// Where reading stops, so that every pass over the segment sees the same entries.
    pub(crate) length: u64,
}

impl Segment {
    pub(crate) fn open(number: u64, path: &Path) -> Result<Option<Self>> {
        let Some(file) = files::optional(File::open(path)).cannot("open", path)? else { return Ok(None) };
        let length = file.metadata().cannot("read", path)?.len();
        Ok(Some(Self { number, path: path.into(), file, length }))
    }

    pub(crate) fn read_from(&self, offset: u64) -> SegmentReader<'_> {
        SegmentReader { segment: Some(self), buffer: Bytes::new(), offset, damage: None }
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

impl SegmentReader<'_> {
    pub(super) fn of_bytes(buffer: Bytes) -> Self {
        Self { segment: None, buffer, offset: 0, damage: None }
    }

    /// Tries to have `wanted` bytes in the buffer.
    fn fill(&mut self, wanted: usize) -> Result<bool> {
        if self.buffer.len() >= wanted {
            return Ok(true);
        }
        let Some(segment) = self.segment else { return Ok(false) };
        let left = segment.length.saturating_sub(self.offset);
        if left < wanted as u64 {
            return Ok(false);
        }
        let length = left.min(wanted.max(CHUNK_BYTES) as u64);
        let (mut file, mut chunk) = (&segment.file, Vec::with_capacity(length as usize));
        let read = file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.take(length).read_to_end(&mut chunk));
        read.cannot("read", &segment.path)?;
        self.buffer = chunk.into();
        Ok(self.buffer.len() >= wanted)
    }

    pub(crate) fn next_entry(&mut self) -> Result<Option<Stored>> {
        while self.fill(FRAME_BYTES)? {
            let mut frame = &self.buffer[..FRAME_BYTES];
            let (length, crc) = (frame.get_u32_le() as usize, frame.get_u32_le());
            if length == 0 || !self.fill(FRAME_BYTES + length)? {
                break;
            }
            self.buffer.advance(FRAME_BYTES);
            let body = self.buffer.split_to(length);
            let at = self.offset;
            self.offset += (FRAME_BYTES + length) as u64;
            if let Some(entry) = (crc32fast::hash(&body) == crc).then(|| Stored::decode(body)).flatten() {
                return Ok(Some(entry));
            }
            let name = self.segment.map_or("a cursor".into(), |segment| segment.path.display().to_string());
            self.damage.get_or_insert(Error::new(format_args!("skipped a damaged entry at byte {at} of {name}")));
        }
        Ok(None)
    }
}
