//! Which fields each kind of entry has. `decoder` reads them back.

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Change, Part, Record, Status};
use mcp_trace_core::units::Micros;

use super::encoder::Encoder;
use super::format::{Field, Op};
use super::rows::{
    DataContent, JournalEntry, MessageBody, MessageContent, RowContent, RowEnd, RowHeading, RowLog,
    RowOutcome, RowStart, SessionStamp, WholeRow,
};

/// The fields that hold a request, or those that hold a response.
struct MessageFields {
    part: Part,
    wire_bytes: Field,
    json: Field,
    raw: Field,
}

const REQUEST: MessageFields = MessageFields {
    part: Part::Request,
    wire_bytes: Field::RequestBytes,
    json: Field::Request,
    raw: Field::RequestRaw,
};

const RESPONSE: MessageFields = MessageFields {
    part: Part::Response,
    wire_bytes: Field::ResponseBytes,
    json: Field::Response,
    raw: Field::ResponseRaw,
};

/// Encodes what a recorder writes.
#[inline(always)]
pub(super) fn encode_entry<'a>(entry: &JournalEntry<'a>, stamp: &SessionStamp<'_>) -> Encoder<'a> {
    let out = match entry {
        JournalEntry::Start(start) => encode_start(start),
        JournalEntry::End(end) => encode_end(Op::End, end),
        JournalEntry::Interim(end) => encode_interim(end),
        JournalEntry::Whole(row) => encode_whole(Op::Whole, row),
        JournalEntry::Log(log) => encode_log(log),
        JournalEntry::SessionRenamed { key, time } => Encoder::new(Op::Update, *key, *time),
    };
    stamped(out, entry, stamp)
}

/// Encodes an entry that would finish its row as one that leaves it open, and gives the row's end
/// time. `None` for any other entry.
pub(super) fn encode_held<'a>(
    entry: &JournalEntry<'a>,
    stamp: &SessionStamp<'_>,
) -> Option<(Encoder<'a>, Micros)> {
    let (out, end_time) = match entry {
        JournalEntry::End(end) => (encode_interim(end), end.time),
        JournalEntry::Whole(row) => {
            let time = row.end_time.unwrap_or(row.time);
            let end_time = Some(time);
            (
                encode_whole(Op::Start, &WholeRow { end_time, ..*row }),
                time,
            )
        }
        _ => return None,
    };
    Some((stamped(out, entry, stamp), end_time))
}

#[inline(always)]
fn stamped<'a>(
    mut out: Encoder<'a>,
    entry: &JournalEntry<'_>,
    stamp: &SessionStamp<'_>,
) -> Encoder<'a> {
    out.text(Field::Session, stamp.session_id);
    out.optional_text(Field::User, stamp.user_id);
    if matches!(entry, JournalEntry::Start(_) | JournalEntry::Whole(_)) {
        out.optional_text(Field::Recording, stamp.recording_id);
    }
    out.optional_integer(Field::Seq, stamp.seq);
    out.optional_integer(Field::EndSeq, stamp.end_seq);
    out.optional_text(Field::MoreAttributes, stamp.more_attributes);
    out
}

#[inline(always)]
fn encode_start<'a>(start: &RowStart<'a>) -> Encoder<'a> {
    let mut out = Encoder::new(Op::Start, start.key, start.time);
    add_heading(&mut out, &start.heading);
    add_content(&mut out, start.content);
    out
}

/// An open row that has an end time is one with an interim outcome.
fn encode_interim<'a>(end: &RowEnd<'a>) -> Encoder<'a> {
    let mut out = encode_end(Op::Update, end);
    if end.outcome.status != Status::Unfinished {
        out.integer(Field::EndTime, end.time);
    }
    out
}

#[inline(always)]
fn encode_end<'a>(op: Op, end: &RowEnd<'a>) -> Encoder<'a> {
    let mut out = Encoder::new(op, end.key, end.time);
    if end.follows_interim {
        out.status(end.outcome.status);
    }
    out.optional_text(Field::Attributes, end.attributes);
    out.optional_text(Field::Data, end.data);
    add_outcome(&mut out, &end.outcome);
    add_content(&mut out, end.content);
    out
}

fn encode_whole<'a>(op: Op, row: &WholeRow<'a>) -> Encoder<'a> {
    let mut out = Encoder::new(op, row.key, row.time);
    add_heading(&mut out, &row.heading);
    out.optional_integer(Field::EndTime, row.end_time);
    out.optional_text(Field::Events, row.events);
    if row.request_lost {
        out.flag(Part::Request, Change::Omitted);
    }
    add_outcome(&mut out, &row.outcome);
    add_content(&mut out, row.content);
    out
}

fn encode_log<'a>(log: &RowLog<'a>) -> Encoder<'a> {
    let mut out = Encoder::new(Op::Update, log.key, log.time);
    out.text(Field::Events, log.events);
    out
}

#[inline(always)]
fn add_heading(out: &mut Encoder<'_>, heading: &RowHeading<'_>) {
    out.kind(heading.kind);
    out.direction(heading.direction);
    out.parent(heading.parent);
    out.text(Field::Name, heading.name);
    out.optional_text(Field::Method, heading.method);
    out.optional_text(Field::Tool, heading.tool);
    out.optional_text(Field::RequestId, heading.request_id);
    out.optional_text(Field::Attributes, heading.attributes);
    out.optional_text(Field::Links, heading.links);
    out.optional_text(Field::Data, heading.data);
}

#[inline(always)]
fn add_outcome(out: &mut Encoder<'_>, outcome: &RowOutcome<'_>) {
    out.duration_ms(outcome.duration_ms);
    // A row is `ok` unless an entry says otherwise.
    if outcome.status != Status::Ok {
        out.status(outcome.status);
    }
    out.optional_text(Field::ErrorType, outcome.error_type);
    out.optional_text(Field::ErrorMessage, outcome.error_message);
    out.optional_text(Field::MoreAttributes, outcome.more_attributes);
}

#[inline(always)]
fn add_content<'a>(out: &mut Encoder<'a>, content: Option<RowContent<'a>>) {
    match content {
        Some(RowContent::Request(message)) => add_message(out, &REQUEST, message),
        Some(RowContent::Response(message)) => add_message(out, &RESPONSE, message),
        Some(RowContent::Data(data)) => add_data(out, data),
        None => {}
    }
}

#[inline(always)]
fn add_message<'a>(out: &mut Encoder<'a>, fields: &MessageFields, message: MessageContent<'a>) {
    out.integer(fields.wire_bytes, message.wire_bytes as i64);
    match message.body {
        MessageBody::Json(bytes) => out.content(fields.json, bytes),
        MessageBody::Raw(bytes) => out.content(fields.raw, bytes),
        MessageBody::Cut(bytes) => {
            out.flag(fields.part, Change::Cut);
            out.content(fields.raw, bytes);
        }
        MessageBody::Omitted => {
            out.flag(fields.part, Change::Omitted);
            return;
        }
    }
    if message.masked {
        out.flag(fields.part, Change::Masked);
    }
}

fn add_data<'a>(out: &mut Encoder<'a>, data: DataContent<'a>) {
    let Some(json) = data.json else {
        out.flag(Part::Data, Change::Omitted);
        return;
    };
    out.content(Field::Data, json.as_bytes());
    if data.masked {
        out.flag(Part::Data, Change::Masked);
    }
    if data.repaired {
        out.flag(Part::Data, Change::Repaired);
    }
}

/// Encodes the service name and the resource of the rows that finish behind this entry.
pub(super) fn encode_resource(
    time: Micros,
    service_name: Option<&str>,
    resource: Option<&str>,
) -> Encoder<'static> {
    let mut out = Encoder::new(Op::Resource, Key::default(), time);
    out.optional_text(Field::Service, service_name);
    out.optional_text(Field::Resource, resource);
    out
}

/// Encodes every column of a row.
pub(super) fn encode_record(op: Op, record: &Record) -> Encoder<'static> {
    let mut out = Encoder::new(op, record.key, record.start_time);
    out.parent(record.parent_span_id);
    out.kind(record.kind);
    out.status(record.status);
    out.flags(record.flags);
    out.text(Field::Name, &record.name);

    out.optional_text(Field::Session, record.session_id.as_deref());
    out.optional_text(Field::Recording, record.recording_id.as_deref());
    out.optional_text(Field::User, record.user_id.as_deref());
    out.optional_text(Field::Service, record.service_name.as_deref());
    out.optional_text(Field::Writer, record.writer_id.as_deref());
    out.optional_text(Field::Method, record.method.as_deref());
    out.optional_text(Field::Tool, record.tool.as_deref());
    out.optional_text(Field::RequestId, record.request_id.as_deref());
    out.optional_text(Field::ErrorType, record.error_type.as_deref());
    out.optional_text(Field::ErrorMessage, record.error_message.as_deref());
    out.optional_text(Field::Request, record.request.json.as_deref());
    out.optional_text(Field::Response, record.response.json.as_deref());
    out.optional_text(Field::Data, record.data.as_deref());
    out.optional_text(Field::Attributes, record.attributes.as_deref());
    out.optional_text(Field::Events, record.events.as_deref());
    out.optional_text(Field::Links, record.links.as_deref());
    out.optional_text(Field::Resource, record.resource.as_deref());

    out.optional_integer(Field::Seq, record.seq);
    out.optional_integer(Field::EndSeq, record.end_seq);
    out.optional_integer(Field::EndTime, record.end_time);
    out.optional_integer(Field::RequestBytes, record.request.wire_bytes);
    out.optional_integer(Field::ResponseBytes, record.response.wire_bytes);

    if let Some(raw) = &record.request.raw {
        out.bytes(Field::RequestRaw, raw);
    }
    if let Some(raw) = &record.response.raw {
        out.bytes(Field::ResponseRaw, raw);
    }
    out.duration_ms(record.duration_ms);
    out.direction(record.direction);
    out
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::ids::{SpanId, TraceId};
    use mcp_trace_core::record::Flags;

    use super::*;
    use crate::journal::reader::EntryReader;

    fn bytes_of(encoder: Encoder<'_>) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.append_to(&mut bytes, None);
        bytes
    }

    fn read_back(encoder: Encoder<'_>) -> Record {
        let mut reader = EntryReader::of_bytes(bytes_of(encoder).into(), None);
        reader.next_entry().unwrap().unwrap().to_record()
    }

    fn request_with(body: MessageBody<'_>) -> Encoder<'_> {
        let message = MessageContent {
            wire_bytes: 100,
            body,
            masked: true,
        };
        let start = RowStart {
            content: Some(RowContent::Request(message)),
            ..RowStart::default()
        };
        encode_entry(&JournalEntry::Start(start), &SessionStamp::default())
    }

    #[test]
    fn a_log_line_has_the_bytes_of_format_1() {
        let key = Key {
            trace: TraceId(1),
            span: SpanId(2),
        };
        let log = RowLog {
            key,
            time: 3,
            events: "[]",
        };
        let stamp = SessionStamp {
            session_id: "s",
            recording_id: Some("only for entries that begin a row"),
            ..SessionStamp::default()
        };

        let mut body = vec![2];
        body.extend(1_u128.to_le_bytes());
        body.extend(2_u64.to_le_bytes());
        body.extend(3_i64.to_le_bytes());
        body.extend(b"\x1e\x02\0\0\0[]");
        body.extend(b"\x02\x01\0\0\0s");
        let mut expected = vec![46, 0, 0, 0];
        expected.extend(crc32fast::hash(&body).to_le_bytes());
        expected.extend(body);

        let encoded = encode_entry(&JournalEntry::Log(log), &stamp);
        assert_eq!(bytes_of(encoded), expected);
    }

    #[test]
    fn a_cut_message_is_kept_as_raw_bytes_and_marked() {
        let record = read_back(request_with(MessageBody::Cut(b"{\"a")));

        assert_eq!(record.request.json, None);
        assert_eq!(record.request.raw.as_deref(), Some(&b"{\"a"[..]));
        assert_eq!(record.request.wire_bytes, Some(100));
        assert_eq!(record.flags.names(), ["request.masked", "request.cut"]);
    }

    #[test]
    fn an_omitted_message_keeps_only_its_size() {
        let record = read_back(request_with(MessageBody::Omitted));

        assert_eq!(record.request.bytes(), None);
        assert_eq!(record.request.wire_bytes, Some(100));
        assert_eq!(record.flags, Flags::of(Part::Request, Change::Omitted));
    }

    #[test]
    fn content_can_be_given_up_after_a_failed_write() {
        let mut encoder = request_with(MessageBody::Json(b"{}"));
        encoder.finish(None);
        encoder.reopen();
        assert!(encoder.omit_content());

        let record = read_back(encoder);
        assert_eq!(record.request.bytes(), None);
        assert!(record.flags.has(Part::Request, Change::Omitted));
    }

    #[test]
    fn attributes_join_in_the_order_heading_outcome_session() {
        let mut row = WholeRow::default();
        row.heading.attributes = Some(r#"{"a":1}"#);
        row.outcome.more_attributes = Some(r#"{"b":2}"#);
        let stamp = SessionStamp {
            more_attributes: Some(r#"{"c":3}"#),
            ..SessionStamp::default()
        };

        let record = read_back(encode_entry(&JournalEntry::Whole(row), &stamp));
        assert_eq!(record.attributes.unwrap(), r#"{"a":1,"b":2,"c":3}"#);
    }
}
