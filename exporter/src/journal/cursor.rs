//! How far an output has come through a journal, and reading on from there.
//!
//! A cursor knows the rows that are open at its position, so a call that stays open for a week does
//! not keep a week of segments. `saved_cursor` says how it is kept on disk.

use std::ops::ControlFlow;

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;

use super::assembler::{Assembler, Liveness};
use super::gap::LossCause;
use super::header::JournalHeader;
use super::reader::EntryReader;
use super::segment::JournalSegment;
use super::stretch::Stretch;

/// A place between two entries.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct JournalPosition {
    pub(super) segment: u64,
    pub(super) offset: u64,
}

impl JournalPosition {
    /// Before the first entry.
    pub(crate) const START: Self = Self::start_of(0);

    /// Behind every entry. A cursor stands here once it has finished a dead writer's journal.
    pub(crate) const FINISHED: Self = Self::start_of(u64::MAX);

    pub(super) const fn start_of(segment: u64) -> Self {
        Self { segment, offset: 0 }
    }
}

/// A file that holds the rows which were open at an earlier position.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Checkpoint {
    pub(super) position: JournalPosition,
    pub(super) bytes: u64,
}

/// Reads a journal's finished rows, in the order in which they finished. Where entries are missing,
/// it gives a gap for each session that they may have belonged to.
#[derive(Clone)]
pub(crate) struct Cursor {
    pub(crate) position: JournalPosition,
    /// The number in the names of the next Parquet files.
    pub(crate) batch: u64,
    /// The damage that was skipped, until someone takes it from here.
    pub(crate) damage: Vec<Error>,
    pub(super) assembler: Assembler,
    pub(super) checkpoint: Option<Checkpoint>,
    /// The bytes of the entries that were read since then, and of the rows that they finished.
    pub(super) traffic: u64,
}

impl Cursor {
    pub(super) fn at_start(header: &JournalHeader) -> Self {
        Self {
            position: JournalPosition::START,
            batch: 0,
            damage: Vec::new(),
            assembler: Assembler::new(header),
            checkpoint: None,
            traffic: 0,
        }
    }

    /// From where the segments are needed to load this cursor, as it was last saved, and go on.
    pub(crate) fn needs_from(&self) -> JournalPosition {
        match self.checkpoint {
            Some(checkpoint) => checkpoint.position,
            None => self.position,
        }
    }

    /// Notes that entries are missing here. The next read begins with the gaps.
    pub(super) fn note_loss(&mut self, damage: Error) {
        let place = format!("{} {}", self.position.segment, self.position.offset);
        self.assembler.lose_entries(&place, LossCause::Damaged);
        self.damage.push(damage);
    }

    /// Gives `visit` each row that finishes in the stretch, until it breaks off. Returns whether it
    /// came to the end.
    pub(crate) fn read_while(
        &mut self,
        stretch: &Stretch,
        mut visit: impl FnMut(Record) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        let mut flow = self.visit_gaps(&mut visit)?;
        if self.position >= stretch.end {
            return Ok(flow.is_continue());
        }

        let mut expected = self.position.segment;
        for segment in stretch.segments_from(expected) {
            if flow.is_break() {
                return Ok(false);
            }
            if segment.number > expected {
                self.note_missing(stretch, expected);
            }
            expected = segment.number + 1;
            flow = self.read_segment(stretch, segment, &mut visit)?;
        }
        if flow.is_break() {
            return Ok(false);
        }

        if expected <= stretch.last_expected(self.position) {
            self.note_missing(stretch, expected);
        }
        if stretch.end != JournalPosition::FINISHED {
            self.position = stretch.end;
        }
        let _ = self.visit_gaps(&mut visit)?;
        Ok(true)
    }

    fn note_missing(&mut self, stretch: &Stretch, number: u64) {
        if let Some(damage) = stretch.describe_missing(number) {
            self.note_loss(damage);
        }
    }

    fn read_segment(
        &mut self,
        stretch: &Stretch,
        segment: &JournalSegment,
        visit: &mut impl FnMut(Record) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        self.position = self.position.max(JournalPosition::start_of(segment.number));
        let mut reader = EntryReader::of_segment(segment.clone(), self.position.offset);

        loop {
            let entry = reader.next_entry()?;
            let mut damage = reader.take_damage();
            if entry.is_none() && damage.is_none() {
                damage = stretch.describe_cut(segment, reader.offset());
            }
            if let Some(damage) = damage {
                self.note_loss(damage);
            }
            self.traffic += reader.offset() - self.position.offset;
            self.position.offset = reader.offset();

            let Some(entry) = entry else {
                return Ok(ControlFlow::Continue(()));
            };
            let finished = self.assembler.apply(&entry);
            let mut flow = self.visit_gaps(visit)?;
            if let Some(record) = finished {
                self.traffic += record.weight() as u64;
                flow = visit(record)?;
            }
            if flow.is_break() {
                return Ok(flow);
            }
        }
    }

    /// The gaps are given all together, since a saved cursor would not remember the rest.
    fn visit_gaps(
        &mut self,
        visit: &mut impl FnMut(Record) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let mut flow = ControlFlow::Continue(());
        for gap in self.assembler.take_gaps() {
            flow = visit(gap)?;
        }
        Ok(flow)
    }

    /// Gives `visit` rows until they take `max_bytes` of memory. Returns whether it came to the end
    /// of the stretch.
    pub(crate) fn read_batch(
        &mut self,
        stretch: &Stretch,
        max_bytes: u64,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<bool> {
        let mut bytes = 0;
        self.read_while(stretch, |record| {
            bytes += record.weight() as u64;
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
        stretch: &Stretch,
        writer: Liveness,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.read_batch(stretch, u64::MAX, &mut visit)?;
        for record in self.finish(stretch, writer) {
            visit(record)?;
        }
        Ok(())
    }

    pub(super) fn open_rows(&self) -> impl Iterator<Item = &Record> {
        self.assembler.open_rows()
    }

    /// Takes the gaps that the writer has marked and the rows that are open here, and moves the
    /// cursor to [`JournalPosition::FINISHED`].
    pub(crate) fn finish(&mut self, stretch: &Stretch, writer: Liveness) -> Vec<Record> {
        if self.position == JournalPosition::FINISHED {
            return Vec::new();
        }
        self.position = JournalPosition::FINISHED;

        match stretch.marks() {
            Some(marks) => self.assembler.apply_marks(&marks),
            // A living writer may be changing them, or be about to make them again.
            None if writer == Liveness::Alive => {}
            None => self.assembler.lose_entries("marks", LossCause::Damaged),
        }
        let mut rows = self.assembler.take_gaps();
        rows.extend(self.assembler.take_open_rows(writer));
        rows
    }
}
