//! Reads the fields of one entry into a row. The row's texts share the entry's buffer, so nothing
//! is copied.

use bytes::{Buf, Bytes};
use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_core::json;
use mcp_trace_core::record::{Direction, Kind, Payload, Record, Status, Text};
use mcp_trace_core::units::Micros;

use super::format::{FIELD_HEADER_BYTES, Field, Op};

/// An entry that was read back and passed its checksum.
pub(super) struct DecodedEntry {
    pub(super) op: Op,
    pub(super) key: Key,
    pub(super) time: Micros,
    fields: Bytes,
}

impl DecodedEntry {
    /// Reads what is behind an entry's frame.
    pub(super) fn from_body(mut body: Bytes) -> Option<Self> {
        let op = Op::from_byte(body.try_get_u8().ok()?)?;
        let trace = TraceId(body.try_get_u128_le().ok()?);
        let span = SpanId(body.try_get_u64_le().ok()?);
        let time = body.try_get_i64_le().ok()?;
        Some(Self {
            op,
            key: Key { trace, span },
            time,
            fields: body,
        })
    }

    /// A row with just this entry's fields.
    pub(super) fn to_record(&self) -> Record {
        let mut record = self.bare_record();
        self.apply_to(&mut record);
        record
    }

    /// The same for an entry that was made from a finished row, whose messages need no check.
    pub(super) fn to_finished_record(&self) -> Record {
        let mut record = self.bare_record();
        self.for_each_field(|field, value| match field {
            Field::Request => record.request.json = value.text(),
            Field::Response => record.response.json = value.text(),
            _ => set_field(&mut record, field, value),
        });
        record
    }

    fn bare_record(&self) -> Record {
        Record {
            key: self.key,
            start_time: self.time,
            ..Record::default()
        }
    }

    /// Adds this entry's fields to a row.
    pub(super) fn apply_to(&self, record: &mut Record) {
        self.for_each_field(|field, value| set_field(record, field, value));
    }

    /// A field with an unknown tag is skipped.
    fn for_each_field(&self, mut visit: impl FnMut(Field, &FieldValue<'_>)) {
        let mut rest = &self.fields[..];
        while let Some((header, behind_header)) = rest.split_first_chunk::<FIELD_HEADER_BYTES>() {
            let [tag, length @ ..] = *header;
            let length = u32::from_le_bytes(length) as usize;
            let Some((bytes, behind_value)) = behind_header.split_at_checked(length) else {
                return;
            };
            if let Some(field) = Field::from_tag(tag) {
                let value = FieldValue {
                    buffer: &self.fields,
                    bytes,
                };
                visit(field, &value);
            }
            rest = behind_value;
        }
    }
}

/// The value of one field, and the buffer that it lies in.
struct FieldValue<'a> {
    buffer: &'a Bytes,
    bytes: &'a [u8],
}

impl FieldValue<'_> {
    fn shared_bytes(&self) -> Bytes {
        self.buffer.slice_ref(self.bytes)
    }

    fn text(&self) -> Option<Text> {
        Text::from_utf8(self.shared_bytes()).ok()
    }

    fn array<const N: usize>(&self) -> Option<[u8; N]> {
        self.bytes.try_into().ok()
    }

    fn integer(&self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    /// The variant of an enum, which is stored as its place in the list of all.
    fn variant<T: Copy>(&self, all: &[T]) -> Option<T> {
        let index = self.bytes.first().copied().unwrap_or(0);
        all.get(usize::from(index)).copied()
    }
}

fn set_field(record: &mut Record, field: Field, value: &FieldValue<'_>) {
    match field {
        Field::Parent => record.parent_span_id = value.array().map(u64::from_le_bytes).map(SpanId),
        Field::Session => record.session_id = value.text(),
        Field::Recording => record.recording_id = value.text(),
        Field::User => record.user_id = value.text(),
        Field::Service => record.service_name = value.text(),
        Field::Writer => record.writer_id = value.text(),
        Field::Seq => record.seq = value.integer(),
        Field::EndSeq => record.end_seq = value.integer(),
        Field::EndTime => record.end_time = value.integer(),
        Field::Duration => record.duration_ms = value.array().map(f64::from_le_bytes),
        Field::Kind => record.kind = value.variant(Kind::ALL).unwrap_or_default(),
        Field::Name => record.name = value.text().unwrap_or_default(),
        Field::Direction => record.direction = value.variant(Direction::ALL),
        Field::Method => record.method = value.text(),
        Field::Tool => record.tool = value.text(),
        Field::RequestId => record.request_id = value.text(),
        Field::Status => record.status = value.variant(Status::ALL).unwrap_or_default(),
        Field::ErrorType => record.error_type = value.text(),
        Field::ErrorMessage => record.error_message = value.text(),
        Field::Request => set_message(&mut record.request, value),
        Field::Response => set_message(&mut record.response, value),
        Field::RequestBytes => record.request.wire_bytes = value.integer(),
        Field::ResponseBytes => record.response.wire_bytes = value.integer(),
        Field::RequestRaw => record.request.raw = Some(value.shared_bytes()),
        Field::ResponseRaw => record.response.raw = Some(value.shared_bytes()),
        Field::Flags => record.flags.0 |= value.array().map_or(0, u16::from_le_bytes),
        Field::Data => record.data = value.text(),
        Field::Attributes => record.attributes = value.text(),
        Field::MoreAttributes => join_json(&mut record.attributes, value.text()),
        Field::Events => join_json(&mut record.events, value.text()),
        Field::Links => record.links = value.text(),
        Field::Resource => record.resource = value.text(),
    }
}

/// The request path checks only a message's structure, and leaves its strings to be checked here,
/// in the background. A message that a JSON column cannot hold is kept as raw bytes.
fn set_message(payload: &mut Payload, value: &FieldValue<'_>) {
    if let Some(text) = value.text()
        && json::strings_fit(value.bytes)
    {
        payload.json = Some(text);
    } else {
        payload.json = None;
        payload.raw = Some(value.shared_bytes());
    }
}

/// Adds the members of a JSON object, or the items of an array, to those that a column has.
pub(super) fn join_json(column: &mut Option<Text>, more: Option<Text>) {
    let Some(more) = more else {
        return;
    };
    if is_empty_json(&more) {
        return;
    }

    if let Some(old) = column.as_deref()
        && !is_empty_json(old)
        && let Some(without_closing) = old.get(..old.len() - 1)
        && let Some(without_opening) = more.get(1..)
    {
        *column = Some([without_closing, without_opening].join(",").into());
    } else {
        *column = Some(more);
    }
}

/// Whether an object or an array is nothing but its brackets.
fn is_empty_json(json: &str) -> bool {
    json.len() <= "{}".len()
}
