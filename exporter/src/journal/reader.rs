//! Reads entries one by one, in bounded memory, and finds its way past damage.

use bytes::{Buf, Bytes};
use mcp_trace_core::error::{Context, Error, Result};

use super::decoder::DecodedEntry;
use super::format::{CRC_OFFSET, FRAME_BYTES, Op, SEALED};
use super::segment::JournalSegment;
use crate::encryption::{Purpose, StoreKey};

/// The least that is read from a file at once.
const CHUNK_BYTES: usize = 256 << 10;

pub(super) struct EntryReader {
    /// Where more bytes come from. The entries of a saved cursor are all in the buffer.
    segment: Option<JournalSegment>,
    /// Bytes from `offset` on.
    buffer: Bytes,
    offset: u64,
    key: Option<StoreKey>,
    damage: Option<Error>,
}

impl EntryReader {
    pub(super) fn of_segment(segment: JournalSegment, offset: u64) -> Self {
        Self {
            key: segment.key.clone(),
            segment: Some(segment),
            buffer: Bytes::new(),
            offset,
            damage: None,
        }
    }

    pub(super) fn of_bytes(buffer: Bytes, key: Option<StoreKey>) -> Self {
        Self {
            segment: None,
            buffer,
            offset: 0,
            key,
            damage: None,
        }
    }

    /// Where the next entry begins.
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The first damage that was skipped. An entry cut short at the end is for the caller to judge,
    /// since a kill may leave one.
    pub(super) fn take_damage(&mut self) -> Option<Error> {
        self.damage.take()
    }

    pub(super) fn next_entry(&mut self) -> Result<Option<DecodedEntry>> {
        loop {
            self.fill(FRAME_BYTES)?;
            let Some(claimed) = claimed_length(&self.buffer) else {
                return Ok(None);
            };
            self.fill(claimed)?;

            if let Some(length) = sound_length(&self.buffer) {
                let Some(body) = self.open(self.buffer.slice(FRAME_BYTES..length)) else {
                    self.skip_damage(length);
                    continue;
                };
                self.advance(length);
                if let Some(entry) = DecodedEntry::from_body(body) {
                    return Ok(Some(entry));
                }
                continue;
            }

            // A damaged length looks like an entry that was cut short, until sound entries turn up
            // behind it.
            self.fill(usize::MAX)?;
            let Some(damaged) = damaged_length(&self.buffer, claimed) else {
                return Ok(None);
            };
            self.skip_damage(damaged);
        }
    }

    /// Has `wanted` bytes in the buffer, or all that are left.
    fn fill(&mut self, wanted: usize) -> Result<()> {
        let Some(segment) = &self.segment else {
            return Ok(());
        };
        let buffer_end = self.offset + self.buffer.len() as u64;
        if self.buffer.len() >= wanted || buffer_end >= segment.length {
            return Ok(());
        }

        let chunk = segment.read(self.offset, wanted.max(CHUNK_BYTES));
        let chunk = chunk.cannot("read", &segment.path)?;
        if chunk.is_none() {
            let path = segment.path.display();
            self.damage = Some(Error::new(format_args!("{path} was removed")));
        }
        self.buffer = chunk.unwrap_or_default();
        Ok(())
    }

    /// What is behind an entry's frame, in the clear. An encrypted journal has no other entries than
    /// those that its key opens, and a plain one has none that is sealed.
    fn open(&self, body: Bytes) -> Option<Bytes> {
        match (body.strip_prefix(&[SEALED]), &self.key) {
            (None, None) => Some(body),
            (Some(sealed), Some(key)) => key.open(Purpose::JournalEntry, sealed).map(Bytes::from),
            _ => None,
        }
    }

    fn advance(&mut self, length: usize) {
        self.offset += length as u64;
        self.buffer.advance(length);
    }

    fn skip_damage(&mut self, length: usize) {
        if self.damage.is_none() {
            let source = match &self.segment {
                Some(segment) => segment.path.display().to_string(),
                None => "a cursor".to_owned(),
            };
            self.damage = Some(Error::new(format_args!(
                "skipped {length} damaged bytes at byte {} of {source}",
                self.offset
            )));
        }
        self.advance(length);
    }
}

/// The length, frame included, that the entry at the start of the bytes claims to have.
fn claimed_length(bytes: &[u8]) -> Option<usize> {
    let body_length = u32::from_le_bytes(*bytes.first_chunk()?);
    Some(FRAME_BYTES + body_length as usize)
}

/// The length of the entry at the start of the bytes, if all of it is there and passes its
/// checksum.
fn sound_length(bytes: &[u8]) -> Option<usize> {
    let entry = bytes.get(..claimed_length(bytes)?)?;
    let (frame, body) = entry.split_at(FRAME_BYTES);

    // A search for the next entry comes here for every byte, and this check spares it most
    // checksums.
    let op = *body.first()?;
    if op != SEALED && Op::from_byte(op).is_none() {
        return None;
    }
    if crc32fast::hash(body).to_le_bytes() != frame[CRC_OFFSET..] {
        return None;
    }
    Some(entry.len())
}

/// How much to skip of the rest of a segment, whose first entry is not sound. `None` means that it
/// was only cut short.
fn damaged_length(rest: &[u8], claimed: usize) -> Option<usize> {
    let next_sound = (1..rest.len()).find(|&start| entries_resume(&rest[start..]));
    if next_sound.is_some() {
        return next_sound;
    }
    if claimed <= rest.len() || has_wrong_length(rest) {
        return Some(rest.len());
    }
    None
}

/// Whether the bytes are one entry that passes its checksum, whatever length it claims.
fn has_wrong_length(entry: &[u8]) -> bool {
    let Some((frame, body)) = entry.split_at_checked(FRAME_BYTES) else {
        return false;
    };
    crc32fast::hash(body).to_le_bytes() == frame[CRC_OFFSET..]
}

/// Whether the bytes start with two sound entries, or are one. A single one among other bytes could
/// be part of a payload.
fn entries_resume(bytes: &[u8]) -> bool {
    let Some(length) = sound_length(bytes) else {
        return false;
    };
    let behind = &bytes[length..];
    behind.is_empty() || sound_length(behind).is_some()
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::ids::Key;

    use super::*;
    use crate::journal::encoder::Encoder;

    /// Entries without fields, whose times are 0, 1 and 2.
    fn three_entries() -> Vec<u8> {
        let mut bytes = Vec::new();
        for time in 0..3 {
            Encoder::new(Op::Whole, Key::default(), time).append_to(&mut bytes, None);
        }
        bytes
    }

    fn read_times(reader: &mut EntryReader) -> Vec<i64> {
        let mut times = Vec::new();
        while let Some(entry) = reader.next_entry().unwrap() {
            times.push(entry.time);
        }
        times
    }

    #[test]
    fn an_entry_cut_short_at_the_end_is_no_damage() {
        let mut bytes = three_entries();
        bytes.pop();

        let mut reader = EntryReader::of_bytes(bytes.into(), None);
        assert_eq!(read_times(&mut reader), [0, 1]);
        assert!(reader.take_damage().is_none());
    }

    #[test]
    fn a_damaged_byte_costs_only_its_entry_and_is_reported() {
        let entry_bytes = three_entries().len() / 3;
        for damaged in 0..entry_bytes {
            let mut bytes = three_entries();
            bytes[damaged] ^= 0x40;

            let mut reader = EntryReader::of_bytes(bytes.into(), None);
            assert_eq!(read_times(&mut reader), [1, 2], "byte {damaged}");
            assert!(reader.take_damage().is_some(), "byte {damaged}");
        }
    }
}
