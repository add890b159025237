//! The growing end of a journal: the open segment, and when to seal it and begin the next.
//!
//! A segment is sealed only once the next one exists. So the segment at which a cursor stands is
//! always there, and a reader that does not find it knows of a loss.

use std::collections::VecDeque;
use std::sync::Arc;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::units::{Micros, SECOND};

use super::cursor::JournalPosition;
use super::dir::JournalDir;
use super::encoder::EntryBytes;
use super::mapper::Mapper;
use super::open_segment::{Condition, OpenSegment, RemovedSegment};
use super::presence::Presence;
use super::room::Room;
use crate::signal::Signal;

const PLAIN_SEGMENT_BYTES: u64 = 16 << 20;
/// These count as the server's memory, and there can be three: one being made, one in use and one
/// being closed.
const MAPPED_SEGMENT_BYTES: u64 = 4 << 20;
/// Enough for what a server that is not busy records from one round of Parquet to the next.
const SMALL_MAPPED_SEGMENT_BYTES: u64 = 256 << 10;
/// Under a small cap segments are smaller, so that removing some of them makes room.
const MIN_SEGMENTS_UNDER_CAP: u64 = 16;
const MIN_SEGMENT_BYTES: u64 = 4 << 10;
/// A mapped segment takes its room beforehand, so one is made only while there is room for these.
const MIN_FREE_MAPPED_SEGMENTS: u64 = 8;

/// The outputs are hurried once this much has gathered, which makes a Parquet file of a good size.
const ROUND_BYTES: u64 = 32 << 20;
/// Under a small cap they are hurried sooner.
const MIN_ROUNDS_UNDER_CAP: u64 = 8;
/// With this many sealed segments on disk, an output is behind, and only full segments are sealed.
const MANY_SEALED_SEGMENTS: usize = 8;

/// After a pause of this length, the open segment's file is checked before it is written again.
const LONG_PAUSE: Micros = SECOND / 10;

/// Preparing a large mapped segment costs about as much as this many small writes, so it pays only beyond
/// them.
const BUSY_WRITE_COST: u64 = 512;
/// Copying this much costs about as much as a small write.
const BYTES_PER_WRITE_COST: u64 = 4 << 10;
/// A larger entry counts as one of this size: a few large messages alone are not worth a mapping's
/// memory.
const MAX_COSTED_BYTES: u64 = 64 << 10;

/// A segment that takes no more entries.
pub(super) struct SealedSegment {
    pub(super) number: u64,
    pub(super) length: u64,
}

/// The segment with which a round of Parquet has the journal go on.
pub(super) struct NextSegment {
    pub(super) number: u64,
    /// Its size, if it should be a mapped one.
    pub(super) mapped_bytes: Option<usize>,
}

pub(super) struct JournalTail {
    dir: JournalDir,
    room: Arc<Room>,
    outputs: Vec<Arc<Signal>>,
    pub(super) presence: Presence,

    /// `None` before the first segment, and after one that cannot be written on.
    open: Option<OpenSegment>,
    /// The position behind the last entry.
    end: JournalPosition,
    next_number: u64,
    /// Whether a background thread is giving that number to a file, so that no request may.
    is_next_reserved: bool,
    last_entry_time: Micros,
    /// What the open segment's entries cost, in small writes to a plain file.
    write_cost: u64,
    mapper: Option<Mapper>,

    /// The sealed segments that are still on disk, oldest first.
    sealed: VecDeque<SealedSegment>,
    /// The bytes in the segments that were sealed since the outputs' last round.
    sealed_since_round: u64,
    /// Those that wait for a background thread to put them back.
    removed: Vec<RemovedSegment>,
}

impl JournalTail {
    pub(super) fn new(
        dir: JournalDir,
        room: Arc<Room>,
        outputs: Vec<Arc<Signal>>,
        presence: Presence,
    ) -> Self {
        Self {
            dir,
            room,
            outputs,
            presence,
            open: None,
            end: JournalPosition::START,
            next_number: 0,
            is_next_reserved: false,
            last_entry_time: 0,
            write_cost: 0,
            mapper: None,
            sealed: VecDeque::new(),
            sealed_since_round: 0,
            removed: Vec::new(),
        }
    }

    /// Comes before the entry of this time is written. While a server was idle, its store may have
    /// been removed or emptied, long before the next round would notice.
    #[inline]
    pub(super) fn check_after_pause(&mut self, time: Micros) {
        let pause = time.abs_diff(self.last_entry_time);
        self.last_entry_time = time;
        if pause < LONG_PAUSE as u64 && self.end.offset > 0 {
            return;
        }
        let Some(open) = &self.open else {
            return;
        };
        match open.condition(self.end.offset) {
            Condition::Untouched => {}
            Condition::MaybeRemoved => self.let_go_if_removed(),
            Condition::CutShort => {
                if let Some(open) = self.open.take() {
                    open.give_up(self.end.offset);
                }
            }
        }
    }

    /// A failure leaves no part of the entry to be read.
    #[inline(always)]
    pub(super) fn write(&mut self, bytes: EntryBytes<'_>) -> Result<()> {
        if self.wants_next_segment(bytes.len()) && !self.is_next_reserved {
            let begun = self.begin_segment();
            // Otherwise the open one serves for a while longer.
            if self.open.is_none() {
                begun?;
            }
        }
        self.append_to_open_segment(bytes)?;

        let length = bytes.len() as u64;
        self.end.offset += length;
        self.room.take(length);
        self.add_write_cost(length);
        Ok(())
    }

    #[inline]
    fn append_to_open_segment(&mut self, bytes: EntryBytes<'_>) -> Result<()> {
        let segment = self.open.as_mut().ok_or("it has no open segment");
        let segment = segment.cannot("write to", &self.dir.path)?;
        let written = segment.append(bytes);
        if written.is_err() && segment.cut_back(self.end.offset).is_err() {
            self.open = None;
        }
        written.cannot("write to", &self.dir.path)
    }

    #[inline]
    fn wants_next_segment(&self, entry_bytes: usize) -> bool {
        match &self.open {
            None => true,
            Some(OpenSegment::Mapped(mapped)) => mapped.is_full(),
            Some(OpenSegment::Plain(file)) => {
                self.end.offset >= self.segment_bytes(PLAIN_SEGMENT_BYTES)
                    || (self.end.offset > 0 && !file.takes(entry_bytes))
                    || self.has_large_segment_ready()
            }
        }
    }

    fn has_large_segment_ready(&self) -> bool {
        self.mapper.as_ref().is_some_and(Mapper::is_ready)
    }

    /// The size for a mapped segment, if there is room for one.
    fn bytes_to_map(&self, usual: u64) -> Option<usize> {
        let bytes = self.segment_bytes(usual);
        let has_room = self.room.bytes_left() >= MIN_FREE_MAPPED_SEGMENTS * bytes;
        has_room.then_some(bytes as usize)
    }

    fn segment_bytes(&self, usual: u64) -> u64 {
        (self.room.cap() / MIN_SEGMENTS_UNDER_CAP).clamp(MIN_SEGMENT_BYTES, usual)
    }

    /// Asks for a mapped segment once the open one has shown the server to be busy.
    #[inline]
    fn add_write_cost(&mut self, length: u64) {
        let was_busy = self.write_cost >= BUSY_WRITE_COST;
        self.write_cost += 1 + length.min(MAX_COSTED_BYTES) / BYTES_PER_WRITE_COST;
        let is_busy = self.write_cost >= BUSY_WRITE_COST;

        if cfg!(target_os = "linux") && is_busy && !was_busy {
            self.ask_for_mapped_segment();
        }
    }

    #[cold]
    fn ask_for_mapped_segment(&mut self) {
        let Some(bytes) = self.bytes_to_map(MAPPED_SEGMENT_BYTES) else {
            return;
        };
        if self.mapper.is_none() {
            self.mapper = Mapper::start(&self.dir.path);
        }
        if let Some(mapper) = &self.mapper {
            mapper.prepare(bytes);
        }
    }

    #[cold]
    fn let_go_if_removed(&mut self) {
        // No other segment could be begun just now, and whoever has reserved it will look.
        if self.is_next_reserved {
            return;
        }
        let number = self.end.segment;
        if let Some(open) = self.open.take_if(|_| self.dir.lacks_segment(number)) {
            self.removed.push(open.into_removed(number));
            self.hurry_outputs();
        }
    }

    /// Seals the open segment and begins the next. This also creates the journal's directory, and
    /// whatever has been removed from it.
    #[cold]
    pub(super) fn begin_segment(&mut self) -> Result<()> {
        self.let_go_if_removed();
        let path = self.dir.segment_path(self.next_number);
        let mapper = self.mapper.as_ref();
        let create = || match mapper.and_then(|mapper| mapper.take(&path)) {
            Some(mapped) => Ok(OpenSegment::Mapped(mapped)),
            None => OpenSegment::create(&path),
        };

        let next = self.presence.restore(create)?;
        if let Some(OpenSegment::Mapped(sealed)) = self.go_on_in(next)
            && let Some(mapper) = &self.mapper
        {
            mapper.close(sealed);
        }
        Ok(())
    }

    /// Returns the segment that was open.
    fn go_on_in(&mut self, next: OpenSegment) -> Option<OpenSegment> {
        if self.next_number > 0 {
            self.sealed.push_back(SealedSegment {
                number: self.end.segment,
                length: self.end.offset,
            });
        }

        self.sealed_since_round += self.end.offset;
        self.end = JournalPosition::start_of(self.next_number);
        self.next_number += 1;
        self.write_cost = 0;

        let round_bytes = ROUND_BYTES.min(self.room.cap() / MIN_ROUNDS_UNDER_CAP);
        if self.sealed_since_round > round_bytes {
            self.sealed_since_round = 0;
            self.hurry_outputs();
        }
        self.open.replace(next)
    }

    fn hurry_outputs(&self) {
        for output in &self.outputs {
            output.hurry();
        }
    }

    pub(super) fn end(&self) -> JournalPosition {
        self.end
    }

    /// Begins a round of Parquet. `None` if the open segment is not worth sealing.
    pub(super) fn begin_round(&mut self) -> Option<NextSegment> {
        self.sealed_since_round = 0;
        // While earlier segments wait for a collector this one could not be removed either, and
        // small ones would pile up.
        if self.end.offset == 0 || self.sealed.len() >= MANY_SEALED_SEGMENTS {
            return None;
        }

        let mut mapped_bytes = None;
        if cfg!(target_os = "linux") && !self.has_large_segment_ready() {
            mapped_bytes = self.bytes_to_map(SMALL_MAPPED_SEGMENT_BYTES);
        }
        Some(NextSegment {
            number: self.next_number,
            mapped_bytes,
        })
    }

    /// Keeps requests from beginning this segment until [`Self::offer_segment`]. Returns false if one
    /// has begun it already.
    pub(super) fn reserve(&mut self, number: u64) -> bool {
        self.is_next_reserved = number == self.next_number;
        self.is_next_reserved
    }

    /// Goes on in a segment that was created outside the lock, unless that has failed or a request
    /// has been faster. Returns the sealed one, which is to be closed outside the lock too.
    pub(super) fn offer_segment(
        &mut self,
        number: u64,
        next: Option<OpenSegment>,
    ) -> Option<OpenSegment> {
        self.is_next_reserved = false;
        if number != self.next_number {
            return None;
        }
        self.let_go_if_removed();
        self.go_on_in(next?)
    }

    pub(super) fn take_removed(&mut self) -> Vec<RemovedSegment> {
        std::mem::take(&mut self.removed)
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
            .partition_point(|segment| segment.number < position.segment);
        self.sealed.drain(..count).collect()
    }

    /// Closes the journal's files, since Windows may not remove one that is open.
    pub(super) fn leave(&mut self) {
        self.open = None;
        self.presence.leave();
    }

    /// Gives back the memory of mapped segments.
    pub(super) fn stop_mapping(&mut self) {
        self.mapper = None;
    }
}
