//! Turns typed entries into fields.

use mcp_trace_core::record::{Change, Flags, Part, Status};

use super::entry::{Entry, Field, Op};
use super::rows::{
    DataContent, JournalEntry, MessageBody, MessageContent, RowContent, RowEnd, RowHeading, RowLog,
    RowOutcome, RowStart, SessionStamp, WholeRow,
};

pub(crate) fn entry<'a>(entry: &JournalEntry<'a>, stamp: &SessionStamp<'_>) -> Entry<'a> {
    let mut out = match entry {
        JournalEntry::Start(start) => row_start(start),
        JournalEntry::End(end) => row_end(end),
        JournalEntry::Whole(row) => whole_row(row),
        JournalEntry::Log(log) => row_log(log),
        JournalEntry::SessionRenamed { key, time } => Entry::new(Op::Update, *key, *time),
    };

    out.text(Field::Session, stamp.session_id);
    out.maybe(Field::User, stamp.user_id);
    if matches!(entry, JournalEntry::Start(_) | JournalEntry::Whole(_)) {
        out.maybe(Field::Recording, stamp.recording_id);
    }
    out.maybe_integer(Field::Seq, stamp.seq);
    out.maybe_integer(Field::EndSeq, stamp.end_seq);
    out.maybe(Field::MoreAttributes, stamp.more_attributes);
    out
}

fn row_start<'a>(start: &RowStart<'a>) -> Entry<'a> {
    let mut out = Entry::new(Op::Start, start.key, start.time);
    add_heading(&mut out, &start.heading);
    add_content(&mut out, start.content);
    out
}

fn row_end<'a>(end: &RowEnd<'a>) -> Entry<'a> {
    let mut out = Entry::new(Op::End, end.key, end.time);
    out.maybe(Field::Attributes, end.attributes);
    out.maybe(Field::Data, end.data);
    add_outcome(&mut out, &end.outcome);
    add_content(&mut out, end.content);
    out
}

fn whole_row<'a>(row: &WholeRow<'a>) -> Entry<'a> {
    let mut out = Entry::new(Op::Whole, row.key, row.time);
    add_heading(&mut out, &row.heading);
    out.maybe_integer(Field::EndTime, row.end_time);
    out.maybe(Field::Events, row.events);
    if row.request_lost {
        out.flags(Flags::of(Part::Request, Change::Omitted));
    }
    add_outcome(&mut out, &row.outcome);
    add_content(&mut out, row.content);
    out
}

fn row_log<'a>(log: &RowLog<'a>) -> Entry<'a> {
    let mut out = Entry::new(Op::Update, log.key, log.time);
    out.text(Field::Events, log.events);
    out
}

fn add_heading(out: &mut Entry<'_>, heading: &RowHeading<'_>) {
    out.kind(heading.kind);
    if let Some(direction) = heading.direction {
        out.direction(direction);
    }
    out.parent(heading.parent);
    out.text(Field::Name, heading.name);
    out.maybe(Field::Method, heading.method);
    out.maybe(Field::Tool, heading.tool);
    out.maybe(Field::RequestId, heading.request_id);
    out.maybe(Field::Attributes, heading.attributes);
    out.maybe(Field::Links, heading.links);
    out.maybe(Field::Data, heading.data);
}

fn add_outcome(out: &mut Entry<'_>, outcome: &RowOutcome<'_>) {
    if let Some(milliseconds) = outcome.duration_ms {
        out.duration_ms(milliseconds);
    }
    if outcome.status != Status::Ok {
        out.status(outcome.status);
    }
    out.maybe(Field::ErrorType, outcome.error_type);
    out.maybe(Field::ErrorMessage, outcome.error_message);
    out.maybe(Field::MoreAttributes, outcome.more_attributes);
}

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

fn add_content<'a>(out: &mut Entry<'a>, content: Option<RowContent<'a>>) {
    match content {
        Some(RowContent::Request(message)) => add_message(out, &REQUEST, message),
        Some(RowContent::Response(message)) => add_message(out, &RESPONSE, message),
        Some(RowContent::Data(data)) => add_data(out, data),
        None => {}
    }
}

fn add_message<'a>(out: &mut Entry<'a>, fields: &MessageFields, message: MessageContent<'a>) {
    out.integer(fields.wire_bytes, message.wire_bytes as i64);
    match message.body {
        MessageBody::Json(bytes) => {
            out.content(fields.json, bytes);
        }
        MessageBody::Raw(bytes) => {
            out.content(fields.raw, bytes);
        }
        MessageBody::Cut(bytes) => {
            out.flags(Flags::of(fields.part, Change::Cut));
            out.content(fields.raw, bytes);
        }
        MessageBody::Omitted => {
            out.flags(Flags::of(fields.part, Change::Omitted));
            return;
        }
    }
    if message.masked {
        out.flags(Flags::of(fields.part, Change::Masked));
    }
}

fn add_data<'a>(out: &mut Entry<'a>, data: DataContent<'a>) {
    let Some(json) = data.json else {
        out.flags(Flags::of(Part::Data, Change::Omitted));
        return;
    };
    out.content(Field::Data, json.as_bytes());
    if data.masked {
        out.flags(Flags::of(Part::Data, Change::Masked));
    }
    if data.repaired {
        out.flags(Flags::of(Part::Data, Change::Repaired));
    }
}
