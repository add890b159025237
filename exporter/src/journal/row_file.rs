//! Files of finished rows in the journal's encoding, for code that must put many rows aside.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::Record;

use super::dir::JournalDir;
use super::fields::encode_record;
use super::format::Op;
use super::reader::EntryReader;
use super::segment::JournalSegment;
use crate::encryption::StoreKey;
use crate::files::{self, BoundedFile, Durability};

const WRITE_BUFFER_BYTES: usize = 256 << 10;
/// The size at which a [`SegmentFiller`] begins another segment.
const FILLED_SEGMENT_BYTES: usize = 16 << 20;

/// Turns a row into bytes and back, for a reader that keeps them where it likes.
pub struct RowCodec {
    /// What the bytes are sealed with.
    pub key: Option<StoreKey>,
}

impl RowCodec {
    /// Appends the bytes of a row.
    pub fn encode(&self, record: &Record, out: &mut Vec<u8>) {
        encode_record(Op::Whole, record).append_to(out, self.key.as_ref());
    }

    /// The row that the bytes begin with, which shares their memory. `None` if they are damaged.
    pub fn decode(&self, bytes: Bytes) -> Option<Record> {
        let mut entries = EntryReader::of_bytes(bytes, self.key.clone());
        let entry = entries.next_entry().ok()??;
        entries
            .take_damage()
            .is_none()
            .then(|| entry.to_finished_record())
    }
}

/// Writes rows to a scratch file, which is not synced.
pub(crate) struct RowFileWriter {
    path: PathBuf,
    file: BufWriter<BoundedFile>,
    key: Option<StoreKey>,
}

impl RowFileWriter {
    pub(crate) fn create(path: &Path, key: Option<&StoreKey>) -> Result<Self> {
        let file = files::create_empty(path).cannot("create", path)?;
        Ok(Self {
            path: path.into(),
            file: BufWriter::with_capacity(WRITE_BUFFER_BYTES, file),
            key: key.cloned(),
        })
    }

    pub(crate) fn push(&mut self, record: &Record) -> Result<()> {
        let mut encoder = encode_record(Op::Whole, record);
        let bytes = encoder.finish(self.key.as_ref());
        self.file
            .write_all(bytes.head)
            .cannot("write", &self.path)?;
        self.file
            .write_all(bytes.content)
            .cannot("write", &self.path)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.file.flush().cannot("write", &self.path)
    }
}

/// Reads back what a [`RowFileWriter`] wrote.
pub(crate) struct RowFileReader {
    entries: EntryReader,
}

impl RowFileReader {
    pub(crate) fn open(path: &Path, key: Option<&StoreKey>) -> Result<Self> {
        let segment = JournalSegment::at(0, path, key.cloned())?
            .ok_or("it is gone")
            .cannot("open", path)?;
        Ok(Self {
            entries: EntryReader::of_segment(segment, 0),
        })
    }

    /// Damage is an error, since the caller must get back every row that it wrote.
    pub(crate) fn next_row(&mut self) -> Result<Option<Record>> {
        let entry = self.entries.next_entry()?;
        if let Some(damage) = self.entries.take_damage() {
            return Err(damage);
        }
        Ok(entry.map(|entry| entry.to_finished_record()))
    }
}

/// Writes rows as the segments of a journal that is being created. Each segment is synced.
pub(crate) struct SegmentFiller<'a> {
    journal: &'a JournalDir,
    next_number: u64,
    buffer: Vec<u8>,
}

impl<'a> SegmentFiller<'a> {
    pub(crate) fn new(journal: &'a JournalDir) -> Self {
        Self {
            journal,
            next_number: 0,
            buffer: Vec::new(),
        }
    }

    pub(crate) fn push(&mut self, record: &Record) -> Result<()> {
        encode_record(Op::Whole, record).append_to(&mut self.buffer, self.journal.key.as_ref());
        if self.buffer.len() > FILLED_SEGMENT_BYTES {
            self.write_segment()?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.write_segment()
    }

    fn write_segment(&mut self) -> Result<()> {
        let path = self.journal.segment_path(self.next_number);
        self.next_number += 1;
        let entries = std::mem::take(&mut self.buffer);
        files::replace(&path, &entries, Durability::PowerCut)
    }
}
