//! How far an output has come through a journal. A cursor carries the rows that are open at its position, so a call
//! that stays open for a week does not keep a week of segments.

use std::ops::ControlFlow;

use bytes::{Buf, Bytes};

use super::assembler::Assembler;
use super::dir::Header;
use super::segment::{Segment, SegmentReader};
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;

/// A place between two entries.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Position {
    pub(crate) segment: u64,
    pub(crate) offset: u64,
}

impl Position {
    /// Where a cursor stands once it has finished a dead writer's journal.
    pub(crate) const FINISHED: Self = Self {
        segment: u64::MAX,
        offset: 0,
    };
}

pub(crate) struct Cursor {
    pub(crate) position: Position,
    /// The number in the names of the next Parquet files.
    pub(crate) batch: u64,
    pub(crate) damage: Vec<Error>,
    assembler: Assembler,
}

impl Cursor {
    pub(crate) fn at_start(header: &Header) -> Self {
        let assembler = Assembler::new(
            &header.writer_id,
            &header.service_name,
            &header.resource.to_string(),
        );
        Self {
            position: Position::default(),
            batch: 0,
            damage: Vec::new(),
            assembler,
        }
    }

    /// `crc segment offset batch entry*`.
    pub(crate) fn encode(&self) -> Bytes {
        let mut bytes = vec![0; 4];
        for number in [self.position.segment, self.position.offset, self.batch] {
            bytes.extend(number.to_le_bytes());
        }
        self.assembler.save(&mut bytes);
        let crc = crc32fast::hash(&bytes[4..]);
        bytes[..4].copy_from_slice(&crc.to_le_bytes());
        bytes.into()
    }

    pub(crate) fn decode(header: &Header, mut bytes: Bytes) -> Option<Self> {
        bytes
            .try_get_u32_le()
            .ok()
            .filter(|&crc| crc == crc32fast::hash(&bytes))?;
        let mut cursor = Self::at_start(header);
        cursor.position = Position {
            segment: bytes.try_get_u64_le().ok()?,
            offset: bytes.try_get_u64_le().ok()?,
        };
        cursor.batch = bytes.try_get_u64_le().ok()?;
        let mut entries = SegmentReader::of_bytes(bytes);
        while let Some(entry) = entries.next_entry().ok()? {
            cursor.assembler.apply(&entry);
        }
        Some(cursor)
    }

    /// Gives `visit` each row that finishes in the segments, until it breaks off. Returns whether it came to the end.
    pub(crate) fn advance(
        &mut self,
        segments: &[Segment],
        mut visit: impl FnMut(Record) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        let start = self.position;
        for segment in segments
            .iter()
            .filter(|segment| segment.number >= start.segment)
        {
            let mut reader = segment.read_from(if segment.number == start.segment {
                start.offset
            } else {
                0
            });
            let mut flow = ControlFlow::Continue(());
            while flow.is_continue()
                && let Some(entry) = reader.next_entry()?
            {
                if let Some(record) = self.assembler.apply(&entry) {
                    flow = visit(record)?;
                }
            }
            self.position = Position {
                segment: segment.number,
                offset: reader.offset,
            };
            self.damage.extend(reader.damage);
            if flow.is_break() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) fn open_rows(&self) -> impl Iterator<Item = &Record> {
        self.assembler.open_rows()
    }

    /// Takes the rows that are open here, which ends the cursor.
    pub(crate) fn finish(&mut self, writer_lives: bool) -> Vec<Record> {
        self.position = Position::FINISHED;
        self.assembler.take_open(writer_lives)
    }

    /// Gives `visit` every row from here on, the open ones last.
    pub(crate) fn drain(
        &mut self,
        segments: &[Segment],
        lives: bool,
        mut visit: impl FnMut(Record),
    ) -> Result<()> {
        self.advance(segments, |record| {
            visit(record);
            Ok(ControlFlow::Continue(()))
        })?;
        self.finish(lives).into_iter().for_each(visit);
        Ok(())
    }
}
