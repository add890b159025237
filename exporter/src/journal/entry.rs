//! The bytes of a journal entry: `length crc op trace span time field*`, where a field is `tag length value`.
//! Integers are little-endian. The length and the CRC-32 cover everything behind them.

use std::cell::Cell;

use bytes::Bytes;

use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_core::json;
use mcp_trace_core::record::{Direction, Flags, Kind, Part, Record, Status, Text};
use mcp_trace_core::units::Micros;

pub(super) const FRAME_BYTES: usize = 8;
const FIXED_BYTES: usize = 1 + 16 + 8 + 8;

/// What an entry does to the row with its key.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Op {
    /// Opens the row at the entry's time.
    Start = 1,
    /// Adds to an open row.
    Update = 2,
    /// Adds to an open row and finishes it at the entry's time.
    End = 3,
    /// A finished row of no length.
    Whole = 4,
    /// Sets the service name and the resource of the rows that finish from here on.
    Resource = 5,
}

macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident = $tag:literal,)+) => {
        /// What a value in an entry is. The numbers are part of the format.
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        #[allow(missing_docs, reason = "most are the column of the same name")]
        pub enum Field { $($(#[$doc])* $name = $tag,)+ }

        impl Field {
            fn from_tag(tag: u8) -> Option<Self> {
                match tag { $($tag => Some(Self::$name),)+ _ => None }
            }
        }
    };
}

fields! {
    Parent = 1, Session = 2, Recording = 3, User = 4, Service = 5, Writer = 6, Seq = 7, EndSeq = 8, EndTime = 9,
    Duration = 10, Kind = 11, Name = 12, Direction = 13, Method = 14, Tool = 15, RequestId = 16, Status = 17,
    ErrorType = 18, ErrorMessage = 19,
    /// JSON whose structure and depth a `Scanner` has checked.
    Request = 20,
    /// JSON whose structure and depth a `Scanner` has checked.
    Response = 21,
    RequestBytes = 22, ResponseBytes = 23, RequestRaw = 24, ResponseRaw = 25,
    /// Adds to the row's flags.
    Flags = 26,
    Data = 27,
    /// Replaces the row's attributes.
    Attributes = 28,
    /// An object whose members join the row's attributes.
    MoreAttributes = 29,
    /// An array whose items join the row's events.
    Events = 30,
    Links = 31, Resource = 32,
}

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// An entry being written. Its one large value is borrowed, not copied.
pub struct Entry<'a> {
    head: Vec<u8>,
    content: Option<(Field, &'a [u8])>,
}

impl<'a> Entry<'a> {
    /// An entry with no fields yet.
    pub fn new(op: Op, key: Key, time: Micros) -> Self {
        let mut head = SPARE.try_with(Cell::take).unwrap_or_default();
        head.clear();
        head.extend_from_slice(&[0; FRAME_BYTES]);
        head.push(op as u8);
        head.extend_from_slice(&key.trace.0.to_le_bytes());
        head.extend_from_slice(&key.span.0.to_le_bytes());
        head.extend_from_slice(&time.to_le_bytes());
        Self {
            head,
            content: None,
        }
    }

    /// Whether the entry is a row's first.
    pub fn opens_row(&self) -> bool {
        [Op::Start as u8, Op::Whole as u8].contains(&self.head[FRAME_BYTES])
    }

    #[inline]
    fn announce(&mut self, field: Field, length: usize) {
        let [a, b, c, d] = (length as u32).to_le_bytes();
        self.head.extend_from_slice(&[field as u8, a, b, c, d]);
    }

    #[inline]
    fn bytes(&mut self, field: Field, value: &[u8]) -> &mut Self {
        self.announce(field, value.len());
        self.head.extend_from_slice(value);
        self
    }

    /// Adds a field of text or JSON.
    #[inline]
    pub fn text(&mut self, field: Field, value: &str) -> &mut Self {
        self.bytes(field, value.as_bytes())
    }

    /// Adds a field of text or JSON if there is a value.
    #[inline]
    pub fn maybe(&mut self, field: Field, value: Option<&str>) -> &mut Self {
        if let Some(value) = value {
            self.text(field, value)
        } else {
            self
        }
    }

    /// Adds an integer field.
    #[inline]
    pub fn integer(&mut self, field: Field, value: i64) -> &mut Self {
        self.bytes(field, &value.to_le_bytes())
    }

    pub(super) fn maybe_integer(&mut self, field: Field, value: Option<i64>) {
        if let Some(value) = value {
            self.integer(field, value);
        }
    }

    /// Sets the parent, if there is one.
    pub fn parent(&mut self, parent: Option<SpanId>) -> &mut Self {
        if let Some(parent) = parent {
            self.bytes(Field::Parent, &parent.0.to_le_bytes())
        } else {
            self
        }
    }

    /// Sets the duration.
    pub fn duration_ms(&mut self, milliseconds: f64) -> &mut Self {
        self.bytes(Field::Duration, &milliseconds.to_le_bytes())
    }

    /// Sets the row's type.
    pub fn kind(&mut self, kind: Kind) -> &mut Self {
        self.bytes(Field::Kind, &[kind as u8])
    }

    /// Sets the direction.
    pub fn direction(&mut self, direction: Direction) -> &mut Self {
        self.bytes(Field::Direction, &[direction as u8])
    }

    /// Sets the status, which is otherwise `ok`.
    pub fn status(&mut self, status: Status) -> &mut Self {
        self.bytes(Field::Status, &[status as u8])
    }

    /// Adds flags.
    pub fn flags(&mut self, flags: Flags) -> &mut Self {
        if flags.0 == 0 {
            self
        } else {
            self.bytes(Field::Flags, &flags.0.to_le_bytes())
        }
    }

    /// Sets the value that is given up first when the journal is short of room.
    pub fn content(&mut self, field: Field, value: &'a [u8]) -> &mut Self {
        self.content = Some((field, value));
        self
    }

    /// The entry as two slices, to be written one after the other.
    pub(super) fn seal(&mut self) -> [&[u8]; 2] {
        let content = self.content.map_or(&[][..], |(field, value)| {
            self.announce(field, value.len());
            value
        });
        let mut crc = crc32fast::Hasher::new();
        crc.update(&self.head[FRAME_BYTES..]);
        crc.update(content);
        let length = (self.head.len() - FRAME_BYTES + content.len()) as u32;
        self.head[..4].copy_from_slice(&length.to_le_bytes());
        self.head[4..FRAME_BYTES].copy_from_slice(&crc.finalize().to_le_bytes());
        [&self.head, content]
    }

    /// Undoes [`Self::seal`], so that the entry can be changed and sealed again.
    pub(super) fn unseal(&mut self) {
        self.head
            .truncate(self.head.len() - self.content.map_or(0, |_| 5));
    }

    /// Gives up the content and marks the row. Returns whether there was any.
    pub(super) fn omit_content(&mut self) -> bool {
        let Some((field, _)) = self.content.take() else {
            return false;
        };
        let part = match field {
            Field::Request | Field::RequestRaw => Part::Request,
            Field::Response | Field::ResponseRaw => Part::Response,
            _ => Part::Data,
        };
        self.flags(Flags::of(part, mcp_trace_core::record::Change::Omitted));
        true
    }

    /// Appends the entry's bytes to a buffer.
    pub(crate) fn write_to(mut self, out: &mut Vec<u8>) {
        self.seal()
            .into_iter()
            .for_each(|part| out.extend_from_slice(part));
    }

    /// An entry that holds every column of a row.
    pub(crate) fn of(op: Op, record: &Record) -> Self {
        let mut entry = Self::new(op, record.key, record.start_time);
        entry
            .parent(record.parent_span_id)
            .kind(record.kind)
            .status(record.status)
            .flags(record.flags);
        entry.text(Field::Name, &record.name);
        let texts = [
            (Field::Session, &record.session_id),
            (Field::Recording, &record.recording_id),
            (Field::User, &record.user_id),
            (Field::Service, &record.service_name),
            (Field::Writer, &record.writer_id),
            (Field::Method, &record.method),
            (Field::Tool, &record.tool),
            (Field::RequestId, &record.request_id),
            (Field::ErrorType, &record.error_type),
            (Field::ErrorMessage, &record.error_message),
            (Field::Request, &record.request.json),
            (Field::Response, &record.response.json),
            (Field::Data, &record.data),
            (Field::Attributes, &record.attributes),
            (Field::Events, &record.events),
            (Field::Links, &record.links),
            (Field::Resource, &record.resource),
        ];
        for (field, value) in texts {
            entry.maybe(field, value.as_deref());
        }
        let integers = [
            (Field::Seq, record.seq),
            (Field::EndSeq, record.end_seq),
            (Field::EndTime, record.end_time),
            (Field::RequestBytes, record.request.wire_bytes),
            (Field::ResponseBytes, record.response.wire_bytes),
        ];
        for (field, value) in integers {
            value.map(|value| entry.integer(field, value));
        }
        for (field, raw) in [
            (Field::RequestRaw, &record.request.raw),
            (Field::ResponseRaw, &record.response.raw),
        ] {
            raw.as_ref().map(|raw| entry.bytes(field, raw));
        }
        record
            .duration_ms
            .map(|duration| entry.duration_ms(duration));
        record.direction.map(|direction| entry.direction(direction));
        entry
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        if self.head.capacity() <= 16 << 10 {
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.head)));
        }
    }
}

/// An entry that was read back and passed its checksum.
pub(crate) struct Stored {
    pub(super) op: Op,
    pub(super) key: Key,
    pub(super) time: Micros,
    fields: Bytes,
}

impl Stored {
    pub(super) fn may_begin_with(byte: u8) -> bool {
        (Op::Start as u8..=Op::Resource as u8).contains(&byte)
    }

    pub(super) fn decode(mut body: Bytes) -> Option<Self> {
        let (op, rest) = body.split_first()?;
        let op = [Op::Start, Op::Update, Op::End, Op::Whole, Op::Resource]
            .into_iter()
            .find(|&o| o as u8 == *op)?;
        let (trace, rest) = rest.split_first_chunk()?;
        let (span, rest) = rest.split_first_chunk()?;
        let time = i64::from_le_bytes(*rest.first_chunk()?);
        let key = Key {
            trace: TraceId(u128::from_le_bytes(*trace)),
            span: SpanId(u64::from_le_bytes(*span)),
        };
        bytes::Buf::advance(&mut body, FIXED_BYTES);
        Some(Self {
            op,
            key,
            time,
            fields: body,
        })
    }

    /// A row with just this entry's fields.
    pub(crate) fn record(&self) -> Record {
        let mut record = Record {
            key: self.key,
            start_time: self.time,
            ..Record::default()
        };
        self.apply_to(&mut record);
        record
    }

    pub(super) fn apply_to(&self, record: &mut Record) {
        let mut rest = &self.fields[..];
        while let Some(([tag, length @ ..], behind)) = rest.split_first_chunk::<5>()
            && let Some((value, behind)) =
                behind.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            if let Some(field) = Field::from_tag(*tag) {
                self.set(record, field, value);
            }
            rest = behind;
        }
    }

    fn set(&self, record: &mut Record, field: Field, value: &[u8]) {
        let shared = || self.fields.slice_ref(value);
        let text = || Text::from_utf8(shared()).ok();
        let integer = || value.try_into().ok().map(i64::from_le_bytes);
        let index = value.first().map_or(0, |&byte| usize::from(byte));
        match field {
            Field::Parent => record.parent_span_id = integer().map(|id| SpanId(id as u64)),
            Field::Session => record.session_id = text(),
            Field::Recording => record.recording_id = text(),
            Field::User => record.user_id = text(),
            Field::Service => record.service_name = text(),
            Field::Writer => record.writer_id = text(),
            Field::Seq => record.seq = integer(),
            Field::EndSeq => record.end_seq = integer(),
            Field::EndTime => record.end_time = integer(),
            Field::Duration => {
                record.duration_ms = integer().map(|bits| f64::from_bits(bits as u64))
            }
            Field::Kind => record.kind = Kind::ALL.get(index).copied().unwrap_or_default(),
            Field::Name => record.name = text().unwrap_or_default(),
            Field::Direction => record.direction = Direction::ALL.get(index).copied(),
            Field::Method => record.method = text(),
            Field::Tool => record.tool = text(),
            Field::RequestId => record.request_id = text(),
            Field::Status => record.status = Status::ALL.get(index).copied().unwrap_or_default(),
            Field::ErrorType => record.error_type = text(),
            Field::ErrorMessage => record.error_message = text(),
            Field::Request | Field::Response => {
                let payload = if field == Field::Request {
                    &mut record.request
                } else {
                    &mut record.response
                };
                payload.json = text().filter(|_| json::strings_fit(value));
                if payload.json.is_none() {
                    payload.raw = Some(shared());
                }
            }
            Field::RequestBytes => record.request.wire_bytes = integer(),
            Field::ResponseBytes => record.response.wire_bytes = integer(),
            Field::RequestRaw => record.request.raw = Some(shared()),
            Field::ResponseRaw => record.response.raw = Some(shared()),
            Field::Flags => record.flags.0 |= value.try_into().map_or(0, u16::from_le_bytes),
            Field::Data => record.data = text(),
            Field::Attributes => record.attributes = text(),
            Field::MoreAttributes => join(&mut record.attributes, text()),
            Field::Events => join(&mut record.events, text()),
            Field::Links => record.links = text(),
            Field::Resource => record.resource = text(),
        }
    }
}

/// Joins two JSON objects, or two arrays.
fn join(column: &mut Option<Text>, more: Option<Text>) {
    let Some(more) = more.filter(|more| more.len() > 2) else {
        return;
    };
    let front = column
        .as_deref()
        .filter(|old| old.len() > 2)
        .and_then(|old| old.get(..old.len() - 1));
    *column = Some(match (front, more.get(1..)) {
        (Some(front), Some(back)) => [front, back].join(",").into(),
        _ => more,
    });
}
