//! Builds the bytes of one entry, field by field, in the layout that `format` gives.

use std::cell::Cell;

use mcp_trace_core::ids::{Key, SpanId};
use mcp_trace_core::record::{Change, Direction, Flags, Kind, Part, Status};
use mcp_trace_core::units::Micros;

use super::format::{CRC_OFFSET, FIELD_HEADER_BYTES, FRAME_BYTES, Field, Op, SEALED};
use crate::encryption::{Purpose, StoreKey};

/// A larger buffer is freed, so that one unusual entry does not cost a thread memory for good.
const MAX_SPARE_BYTES: usize = 16 << 10;

thread_local! {
    /// The buffer of this thread's last entry, which spares the next one an allocation.
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// An entry being built.
pub(super) struct Encoder<'a> {
    pub(super) time: Micros,
    /// Everything but the content.
    head: Vec<u8>,
    content: Option<LastField<'a>>,
    /// The whole entry, once it has been finished with a key.
    sealed: Vec<u8>,
}

/// An entry's content. It comes last, so that it can be written from where it is, without a copy.
#[derive(Clone, Copy)]
struct LastField<'a> {
    field: Field,
    value: &'a [u8],
}

/// Finished bytes, as two slices that are written one after the other.
#[derive(Clone, Copy)]
pub(super) struct EntryBytes<'a> {
    pub(super) head: &'a [u8],
    pub(super) content: &'a [u8],
}

impl EntryBytes<'_> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.head.len() + self.content.len()
    }

    pub(super) fn append_to(&self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(self.head);
        buffer.extend_from_slice(self.content);
    }
}

impl<'a> Encoder<'a> {
    /// An entry with no fields yet.
    #[inline(always)]
    pub(super) fn new(op: Op, key: Key, time: Micros) -> Self {
        let mut head = SPARE_BUFFER.try_with(Cell::take).unwrap_or_default();
        head.clear();

        // `finish` fills in the frame.
        head.extend_from_slice(&[0; FRAME_BYTES]);
        head.push(op as u8);
        head.extend_from_slice(&key.trace.0.to_le_bytes());
        head.extend_from_slice(&key.span.0.to_le_bytes());
        head.extend_from_slice(&time.to_le_bytes());
        Self {
            time,
            head,
            content: None,
            sealed: Vec::new(),
        }
    }

    #[inline]
    fn field_header(&mut self, field: Field, length: usize) {
        let mut header = [0; FIELD_HEADER_BYTES];
        header[0] = field as u8;
        header[1..].copy_from_slice(&(length as u32).to_le_bytes());
        self.head.extend_from_slice(&header);
    }

    #[inline]
    pub(super) fn bytes(&mut self, field: Field, value: &[u8]) {
        self.field_header(field, value.len());
        self.head.extend_from_slice(value);
    }

    #[inline]
    pub(super) fn text(&mut self, field: Field, value: &str) {
        self.bytes(field, value.as_bytes());
    }

    #[inline]
    pub(super) fn optional_text(&mut self, field: Field, value: Option<&str>) {
        if let Some(value) = value {
            self.text(field, value);
        }
    }

    #[inline]
    pub(super) fn integer(&mut self, field: Field, value: i64) {
        self.bytes(field, &value.to_le_bytes());
    }

    #[inline]
    pub(super) fn optional_integer(&mut self, field: Field, value: Option<i64>) {
        if let Some(value) = value {
            self.integer(field, value);
        }
    }

    #[inline]
    pub(super) fn parent(&mut self, parent: Option<SpanId>) {
        if let Some(SpanId(id)) = parent {
            self.bytes(Field::Parent, &id.to_le_bytes());
        }
    }

    #[inline]
    pub(super) fn duration_ms(&mut self, milliseconds: Option<f64>) {
        if let Some(milliseconds) = milliseconds {
            self.bytes(Field::Duration, &milliseconds.to_le_bytes());
        }
    }

    #[inline]
    pub(super) fn direction(&mut self, direction: Option<Direction>) {
        if let Some(direction) = direction {
            self.bytes(Field::Direction, &[direction as u8]);
        }
    }

    #[inline]
    pub(super) fn kind(&mut self, kind: Kind) {
        self.bytes(Field::Kind, &[kind as u8]);
    }

    #[inline]
    pub(super) fn status(&mut self, status: Status) {
        self.bytes(Field::Status, &[status as u8]);
    }

    #[inline]
    pub(super) fn flags(&mut self, Flags(bits): Flags) {
        if bits != 0 {
            self.bytes(Field::Flags, &bits.to_le_bytes());
        }
    }

    pub(super) fn flag(&mut self, part: Part, change: Change) {
        self.flags(Flags::of(part, change));
    }

    /// Sets the value that is given up first when the journal is short of room.
    pub(super) fn content(&mut self, field: Field, value: &'a [u8]) {
        self.content = Some(LastField { field, value });
    }

    /// About the bytes that it takes in a segment.
    pub(super) fn len(&self) -> usize {
        self.head.len() + self.content.map_or(0, |content| content.value.len())
    }

    /// Gives up the content and marks the row. Returns whether there was any.
    pub(super) fn omit_content(&mut self) -> bool {
        let Some(content) = self.content.take() else {
            return false;
        };
        let part = match content.field {
            Field::Request | Field::RequestRaw => Part::Request,
            Field::Response | Field::ResponseRaw => Part::Response,
            _ => Part::Data,
        };
        self.flag(part, Change::Omitted);
        true
    }

    /// Seals the entry if there is a key, and fills in the frame.
    #[inline(always)]
    pub(super) fn finish(&mut self, key: Option<&StoreKey>) -> EntryBytes<'_> {
        let mut content: &[u8] = &[];
        if let Some(last) = self.content {
            self.field_header(last.field, last.value.len());
            content = last.value;
        }

        match key {
            None => framed(&mut self.head, content),
            Some(key) => self.seal(key, content),
        }
    }

    #[inline(never)]
    fn seal(&mut self, key: &StoreKey, content: &[u8]) -> EntryBytes<'_> {
        self.sealed.clear();
        self.sealed.extend_from_slice(&[0; FRAME_BYTES]);
        self.sealed.push(SEALED);
        // A failure leaves an entry with nothing in it, which a reader reports as damage.
        let parts = [&self.head[FRAME_BYTES..], content];
        let _ = key.seal(Purpose::JournalEntry, &parts, &mut self.sealed);
        framed(&mut self.sealed, &[])
    }

    /// Undoes [`Self::finish`], so that an entry that could not be written can be tried again
    /// without its content.
    #[inline]
    pub(super) fn reopen(&mut self) {
        if self.content.is_some() {
            self.head.truncate(self.head.len() - FIELD_HEADER_BYTES);
        }
    }

    /// Finishes the entry and appends its bytes to a buffer.
    pub(super) fn append_to(mut self, buffer: &mut Vec<u8>, key: Option<&StoreKey>) {
        self.finish(key).append_to(buffer);
    }
}

/// Fills in the frame that `head` begins with.
#[inline]
fn framed<'a>(head: &'a mut [u8], content: &'a [u8]) -> EntryBytes<'a> {
    let (frame, body) = head.split_at_mut(FRAME_BYTES);
    let length = (body.len() + content.len()) as u32;
    let mut crc = crc32fast::Hasher::new();
    crc.update(body);
    crc.update(content);
    frame[..CRC_OFFSET].copy_from_slice(&length.to_le_bytes());
    frame[CRC_OFFSET..].copy_from_slice(&crc.finalize().to_le_bytes());
    EntryBytes { head, content }
}

impl Drop for Encoder<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.head.capacity() <= MAX_SPARE_BYTES {
            let buffer = std::mem::take(&mut self.head);
            // This fails only while the thread is ending.
            let _ = SPARE_BUFFER.try_with(|spare| spare.set(buffer));
        }
    }
}
