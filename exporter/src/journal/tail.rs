//! The growing end of a journal: the open segment, and when to seal it and begin the next.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use mcp_trace_core::error::{Context, Result};

use super::cursor::JournalPosition;
use super::dir::{JournalDir, JournalOutput};
use super::encoder::EntryBytes;
use super::mapped::MappedSegment;
use super::mapper::Mapper;
use super::room::Room;
use crate::files;
use crate::signal::Signal;

const PLAIN_SEGMENT_BYTES: u64 = 16 << 20;
/// These count as the server's memory, and there can be three: one being made, one in use and one
/// being closed.
const MAPPED_SEGMENT_BYTES: u64 = 4 << 20;
/// Under a small cap segments are smaller, so that removing some of them makes room.
const MIN_SEGMENTS_UNDER_CAP: u64 = 16;

/// The outputs are hurried once this much has gathered, which makes a Parquet file of a good size.
const ROUND_BYTES: u64 = 32 << 20;
/// Under a small cap they are hurried sooner.
const MIN_ROUNDS_UNDER_CAP: u64 = 8;
/// With this many sealed segments on disk, an output is behind, and only full segments are sealed.
const MANY_SEALED_SEGMENTS: usize = 8;

/// Preparing a mapped segment costs about as much as this many small writes, so it pays only beyond
/// them.
const BUSY_WRITE_COST: u64 = 512;
/// Copying this much costs about as much as a small write.
const BYTES_PER_WRITE_COST: u64 = 4 << 10;
/// A larger entry counts as one of this size: a few large messages alone are not worth a mapping's
/// memory.
const MAX_COSTED_BYTES: u64 = 64 << 10;

/// The most that waits in memory for a journal that cannot be written.
const MAX_HELD_BYTES: usize = 4 << 20;

enum OpenSegment {
    Plain(File),
    Mapped(MappedSegment),
}

impl OpenSegment {
    /// Appends to a segment whose entries have the given length. A failure leaves no part of the
    /// new one to be read.
    fn append(&mut self, bytes: EntryBytes<'_>, length: u64) -> io::Result<()> {
        match self {
            Self::Mapped(mapped) => mapped.append(bytes),
            Self::Plain(file) => {
                let written = files::write_both(file, bytes.head, bytes.content);
                if written.is_err() {
                    let _ = file.set_len(length);
                }
                written
            }
        }
    }
}

/// A segment that takes no more entries.
pub(super) struct SealedSegment {
    pub(super) number: u64,
    pub(super) length: u64,
}

impl SealedSegment {
    fn end(&self) -> JournalPosition {
        JournalPosition {
            segment: self.number,
            offset: self.length,
        }
    }
}

pub(super) struct JournalTail {
    dir: JournalDir,
    room: Arc<Room>,
    outputs: Vec<Arc<Signal>>,
    before_create: Box<dyn Fn() -> Result<()> + Send>,

    /// Shows other processes that this one lives.
    alive_lock: Option<File>,
    /// The Parquet cursor as it was last committed.
    parquet_cursor: Option<Bytes>,
    is_closed: bool,

    open: Option<OpenSegment>,
    /// The position behind the last entry.
    end: JournalPosition,
    /// What the open segment's entries cost, in small writes to a plain file.
    write_cost: u64,
    mapper: Option<Mapper>,

    /// The sealed segments that are still on disk, oldest first.
    sealed: VecDeque<SealedSegment>,
    /// The bytes in the segments that were sealed since the outputs' last round.
    sealed_since_round: u64,
    /// Essential entries that could not be written yet.
    held: Vec<u8>,
}

impl JournalTail {
    pub(super) fn new(
        dir: JournalDir,
        room: Arc<Room>,
        outputs: Vec<Arc<Signal>>,
        before_create: Box<dyn Fn() -> Result<()> + Send>,
    ) -> Self {
        Self {
            dir,
            room,
            outputs,
            before_create,
            alive_lock: None,
            parquet_cursor: None,
            is_closed: false,
            open: None,
            end: JournalPosition::START,
            write_cost: 0,
            mapper: None,
            sealed: VecDeque::new(),
            sealed_since_round: 0,
            held: Vec::new(),
        }
    }

    pub(super) fn create_dir(&mut self) -> Result<()> {
        (self.before_create)()?;
        // If only the header is gone, taking the lock again would wait for ourselves.
        self.alive_lock = None;

        // A journal that someone removed goes on where it was, or its next file would take the name
        // of its first.
        let restore_cursor = || match &self.parquet_cursor {
            Some(cursor) => self.dir.save_cursor(JournalOutput::Parquet, cursor),
            None => Ok(()),
        };
        self.alive_lock = self.dir.create(restore_cursor)?;
        Ok(())
    }

    /// Writes an entry, behind any that are held.
    pub(super) fn append(&mut self, bytes: EntryBytes<'_>) -> Result<()> {
        self.write_held()?;
        self.write(bytes)
    }

    /// Keeps an entry in memory until writing works again. Returns whether there was room for it.
    pub(super) fn hold(&mut self, bytes: EntryBytes<'_>) -> bool {
        if self.held.len() >= MAX_HELD_BYTES {
            return false;
        }
        bytes.append_to(&mut self.held);
        true
    }

    fn write_held(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let held = std::mem::take(&mut self.held);
        let written = self.write(EntryBytes {
            head: &held,
            content: &[],
        });
        if written.is_err() {
            self.held = held;
        }
        written
    }

    fn write(&mut self, bytes: EntryBytes<'_>) -> Result<()> {
        if self.can_switch_to_mapped() {
            self.seal();
        }
        let segment = match &mut self.open {
            Some(segment) => segment,
            None => {
                let opened = self.open_segment()?;
                self.open.insert(opened)
            }
        };

        if let Err(error) = segment.append(bytes, self.end.offset) {
            // The next entry goes to a new segment, which also gets past a limit on the size of
            // files.
            self.seal();
            return Err(error).cannot("write to", &self.dir.path);
        }

        let length = bytes.len() as u64;
        self.end.offset += length;
        self.room.take(length);
        self.add_write_cost(length);
        if self.open_segment_is_full() {
            self.seal();
        }
        Ok(())
    }

    fn can_switch_to_mapped(&self) -> bool {
        matches!(self.open, Some(OpenSegment::Plain(_)))
            && self.mapper.as_ref().is_some_and(Mapper::is_ready)
    }

    fn open_segment_is_full(&self) -> bool {
        match &self.open {
            Some(OpenSegment::Mapped(mapped)) => mapped.is_full(),
            _ => self.end.offset >= self.segment_bytes(PLAIN_SEGMENT_BYTES),
        }
    }

    fn segment_bytes(&self, usual: u64) -> u64 {
        usual.min(self.room.cap() / MIN_SEGMENTS_UNDER_CAP)
    }

    /// Asks for a mapped segment once the open one has shown the server to be busy.
    fn add_write_cost(&mut self, length: u64) {
        let was_busy = self.write_cost >= BUSY_WRITE_COST;
        self.write_cost += 1 + length.min(MAX_COSTED_BYTES) / BYTES_PER_WRITE_COST;
        let is_busy = self.write_cost >= BUSY_WRITE_COST;

        if cfg!(target_os = "linux") && is_busy && !was_busy {
            self.ask_for_mapped_segment();
        }
    }

    fn ask_for_mapped_segment(&mut self) {
        if self.mapper.is_none() {
            let bytes = self.segment_bytes(MAPPED_SEGMENT_BYTES) as usize;
            self.mapper = Mapper::start(&self.dir.path, bytes);
        }
        if let Some(mapper) = &self.mapper
            && !self.room.disk_was_low()
        {
            mapper.prepare();
        }
    }

    fn open_segment(&mut self) -> Result<OpenSegment> {
        // The store may never have been writable, or someone may have removed it.
        if self.alive_lock.is_none() || !self.dir.exists() {
            self.create_dir()?;
        }

        let path = self.dir.segment_path(self.end.segment);
        if let Some(mapper) = &self.mapper
            && let Some(mapped) = mapper.take(&path)
        {
            return Ok(OpenSegment::Mapped(mapped));
        }
        let file = files::create_empty(&path).cannot("create", &path)?;
        Ok(OpenSegment::Plain(file))
    }

    /// Closes the open segment, so that the next entry begins another.
    fn seal(&mut self) {
        // An empty one keeps its number. Its file is about to be written again, so the mapper must
        // not shorten it later.
        if self.end.offset == 0 {
            self.open = None;
            return;
        }
        if let Some(OpenSegment::Mapped(mapped)) = self.open.take()
            && let Some(mapper) = &self.mapper
        {
            mapper.close(mapped);
        }

        self.sealed.push_back(SealedSegment {
            number: self.end.segment,
            length: self.end.offset,
        });
        self.sealed_since_round += self.end.offset;
        self.end = JournalPosition {
            segment: self.end.segment + 1,
            offset: 0,
        };
        self.write_cost = 0;

        let round_bytes = ROUND_BYTES.min(self.room.cap() / MIN_ROUNDS_UNDER_CAP);
        if self.sealed_since_round >= round_bytes {
            self.sealed_since_round = 0;
            for output in &self.outputs {
                output.hurry();
            }
        }
    }

    pub(super) fn end(&self) -> JournalPosition {
        self.end
    }

    pub(super) fn sealed_end(&mut self) -> JournalPosition {
        let _ = self.write_held();
        // While earlier segments wait for a collector this one could not be removed either, and
        // small ones would pile up.
        if self.sealed.len() < MANY_SEALED_SEGMENTS {
            self.seal();
        }
        self.sealed_since_round = 0;
        self.end
    }

    pub(super) fn bytes_behind(&self, position: JournalPosition) -> u64 {
        let sealed_bytes: u64 = self
            .sealed
            .iter()
            .filter(|segment| segment.number >= position.segment)
            .map(|segment| segment.length)
            .sum();
        (sealed_bytes + self.end.offset).saturating_sub(position.offset)
    }

    pub(super) fn take_sealed_before(&mut self, position: JournalPosition) -> Vec<SealedSegment> {
        let count = self
            .sealed
            .partition_point(|segment| segment.end() <= position);
        self.sealed.drain(..count).collect()
    }

    pub(super) fn remember_parquet_cursor(&mut self, encoded: Bytes) {
        self.parquet_cursor = Some(encoded);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn close(&mut self) {
        self.seal();
        self.is_closed = true;
        self.mapper = None;
    }

    pub(super) fn release_alive_lock(&mut self) {
        self.alive_lock = None;
    }
}
