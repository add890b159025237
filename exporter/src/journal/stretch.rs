//! The files of a journal between two positions, as they were found, and what should be among them.

use bytes::Bytes;
use mcp_trace_core::error::{Error, Result};

use super::cursor::JournalPosition;
use super::decoder::DecodedEntry;
use super::dir::JournalDir;
use super::marks;
use super::reader::EntryReader;
use super::segment::JournalSegment;

/// What a [`Cursor`](super::Cursor) reads.
pub(crate) struct Stretch {
    journal: JournalDir,
    pub(super) segments: Vec<JournalSegment>,
    pub(super) end: JournalPosition,
    /// The entries in the marks, or `None` if their file is lost. Only a stretch that goes to
    /// [`JournalPosition::FINISHED`] has any.
    marks: Option<Bytes>,
}

impl JournalDir {
    pub(crate) fn stretch(&self, from: JournalPosition, to: JournalPosition) -> Result<Stretch> {
        // The marks are read first. A gap only ever moves from them into a segment.
        let mut marks = Some(Bytes::new());
        if to == JournalPosition::FINISHED && self.header.tells_of_losses() {
            marks = marks::read(&self.path)?;
        }

        // The newest is measured first. If it has entries, those before it no longer grow.
        let mut segments = Vec::new();
        for file in self.segment_files()?.into_iter().rev() {
            if file.number < from.segment || file.number > to.segment {
                continue;
            }
            let Some(mut segment) = JournalSegment::at(file.number, &file.path, self.key.clone())?
            else {
                continue;
            };
            if file.number == to.segment {
                segment.length = segment.length.min(to.offset);
            }
            segments.push(segment);
        }
        segments.reverse();

        Ok(Stretch {
            journal: self.clone(),
            segments,
            end: to,
            marks,
        })
    }
}

impl Stretch {
    /// The size of its segments.
    pub(crate) fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.length).sum()
    }

    pub(super) fn segments_from(&self, number: u64) -> impl Iterator<Item = &JournalSegment> {
        let segments = self.segments.iter();
        segments.filter(move |segment| segment.number >= number)
    }

    /// The highest number of a segment that is known to have existed.
    pub(super) fn last_expected(&self, cursor: JournalPosition) -> u64 {
        if self.end == JournalPosition::FINISHED {
            cursor.segment
        } else {
            self.end.segment
        }
    }

    /// `None` if a journal of this format may lack the segment without any loss.
    pub(super) fn describe_missing(&self, number: u64) -> Option<Error> {
        if !self.journal.header.tells_of_losses() {
            return None;
        }
        let path = self.journal.segment_path(number);
        Some(Error::new(format_args!("{} was removed", path.display())))
    }

    /// Says so if a segment should have had more entries than those up to this offset. The last one
    /// that has any may end in the middle of an entry, where a kill would leave it.
    pub(super) fn describe_cut(&self, segment: &JournalSegment, read_up_to: u64) -> Option<Error> {
        let is_last = self
            .segments_from(segment.number + 1)
            .all(|later| later.length == 0);
        let is_cut = if segment.number == self.end.segment {
            read_up_to != self.end.offset
        } else if is_last && segment.may_be_torn_by_kill() {
            read_up_to > segment.length
        } else {
            read_up_to != segment.length
        };
        is_cut.then(|| Error::new(format_args!("{} was cut short", segment.path.display())))
    }

    /// The gaps that the writer could not append, or `None` if their file is lost or damaged.
    pub(super) fn marks(&self) -> Option<Vec<DecodedEntry>> {
        let bytes = self.marks.clone()?;
        let length = bytes.len() as u64;
        let mut reader = EntryReader::of_bytes(bytes, self.journal.key.clone());

        let mut entries = Vec::new();
        while let Some(entry) = reader.next_entry().ok()? {
            entries.push(entry);
        }
        let is_sound = reader.take_damage().is_none() && reader.offset() == length;
        is_sound.then_some(entries)
    }
}
