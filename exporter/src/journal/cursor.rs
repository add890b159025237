//! How far an output has come through a journal.
//!
//! A cursor carries the rows that are open at its position, so a call that stays open for a week
//! does not keep a week of segments. Saved, it is
//! `crc:u32 segment:u64 offset:u64 batch:u64 entry*`, where the entries open those rows again.

use std::ops::ControlFlow;

use bytes::{Buf, BufMut, Bytes};
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;

use super::assembler::{Assembler, Liveness};
use super::header::JournalHeader;
use super::reader::EntryReader;
use super::segment::JournalSegment;
use crate::encryption::StoreKey;

const CRC_BYTES: usize = 4;

/// A place between two entries.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct JournalPosition {
    pub(super) segment: u64,
    pub(super) offset: u64,
}

impl JournalPosition {
    /// Before the first entry.
    pub(crate) const START: Self = Self {
        segment: 0,
        offset: 0,
    };

    /// Behind every entry. A cursor stands here once it has finished a dead writer's journal.
    pub(crate) const FINISHED: Self = Self {
        segment: u64::MAX,
        offset: 0,
    };
}

/// Reads a journal's finished rows, in the order in which they finished.
pub(crate) struct Cursor {
    pub(crate) position: JournalPosition,
    /// The number in the names of the next Parquet files.
    pub(crate) batch: u64,
    /// The damage that was skipped since the cursor was loaded.
    pub(crate) damage: Vec<Error>,
    assembler: Assembler,
    /// That of the journal, since the open rows are content too.
    key: Option<StoreKey>,
}

impl Cursor {
    pub(super) fn at_start(header: &JournalHeader, key: Option<&StoreKey>) -> Self {
        let resource = header.resource.to_string();
        Self {
            position: JournalPosition::START,
            batch: 0,
            damage: Vec::new(),
            assembler: Assembler::new(&header.writer_id, &header.service_name, &resource),
            key: key.cloned(),
        }
    }

    pub(crate) fn encode(&self) -> Bytes {
        let mut bytes = vec![0; CRC_BYTES];
        bytes.put_u64_le(self.position.segment);
        bytes.put_u64_le(self.position.offset);
        bytes.put_u64_le(self.batch);
        self.assembler.save(&mut bytes, self.key.as_ref());

        let crc = crc32fast::hash(&bytes[CRC_BYTES..]);
        bytes[..CRC_BYTES].copy_from_slice(&crc.to_le_bytes());
        bytes.into()
    }

    /// Returns `None` if the bytes are damaged.
    pub(super) fn decode(
        header: &JournalHeader,
        key: Option<&StoreKey>,
        mut bytes: Bytes,
    ) -> Option<Self> {
        let crc = bytes.try_get_u32_le().ok()?;
        if crc != crc32fast::hash(&bytes) {
            return None;
        }

        let mut cursor = Self::at_start(header, key);
        cursor.position.segment = bytes.try_get_u64_le().ok()?;
        cursor.position.offset = bytes.try_get_u64_le().ok()?;
        cursor.batch = bytes.try_get_u64_le().ok()?;

        let mut entries = EntryReader::of_bytes(bytes, key.cloned());
        while let Some(entry) = entries.next_entry().ok()? {
            cursor.assembler.apply(&entry);
        }
        if entries.take_damage().is_some() {
            return None;
        }
        Some(cursor)
    }

    /// Gives `visit` each row that finishes in the segments, until it breaks off. Returns whether
    /// it came to their end.
    pub(crate) fn read_while(
        &mut self,
        segments: &[JournalSegment],
        mut visit: impl FnMut(Record) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        for segment in segments {
            if segment.number < self.position.segment {
                continue;
            }
            if self.read_segment(segment, &mut visit)?.is_break() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read_segment(
        &mut self,
        segment: &JournalSegment,
        visit: &mut impl FnMut(Record) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let offset = if segment.number == self.position.segment {
            self.position.offset
        } else {
            0
        };
        let mut reader = EntryReader::of_segment(segment.clone(), offset);

        let mut flow = ControlFlow::Continue(());
        while flow.is_continue()
            && let Some(entry) = reader.next_entry()?
        {
            if let Some(record) = self.assembler.apply(&entry) {
                flow = visit(record)?;
            }
        }

        self.position = JournalPosition {
            segment: segment.number,
            offset: reader.offset(),
        };
        self.damage.extend(reader.take_damage());
        Ok(flow)
    }

    /// Gives `visit` rows until they take `max_bytes` of memory. Returns whether it came to the end
    /// of the segments.
    pub(crate) fn read_batch(
        &mut self,
        segments: &[JournalSegment],
        max_bytes: usize,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<bool> {
        let mut bytes = 0;
        self.read_while(segments, |record| {
            bytes += record.weight();
            visit(record)?;
            if bytes < max_bytes {
                Ok(ControlFlow::Continue(()))
            } else {
                Ok(ControlFlow::Break(()))
            }
        })
    }

    /// Gives `visit` every row from here on, the open ones last.
    pub(crate) fn read_to_end(
        &mut self,
        segments: &[JournalSegment],
        writer: Liveness,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.read_while(segments, |record| {
            visit(record)?;
            Ok(ControlFlow::Continue(()))
        })?;
        for record in self.finish(writer) {
            visit(record)?;
        }
        Ok(())
    }

    pub(super) fn open_rows(&self) -> impl Iterator<Item = &Record> {
        self.assembler.open_rows()
    }

    /// Takes the rows that are open here, and moves the cursor to [`JournalPosition::FINISHED`].
    pub(crate) fn finish(&mut self, writer: Liveness) -> Vec<Record> {
        self.position = JournalPosition::FINISHED;
        self.assembler.take_open_rows(writer)
    }
}
