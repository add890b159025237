//! Sessions as JSON. The export format is the timeline with each row's other columns added, so no payload is in it twice.

mod row;

use std::collections::BTreeMap;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::{
    Change, Direction, FORMAT, Kind, Part, Payload, Record, SpanEvent, Status, Text,
    parse_or_default,
};
use mcp_trace_core::{names, units};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub(crate) use row::Row;

use crate::Session;
use crate::session::{Step, has_failed};

/// How much is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// What `reconstruct` gives.
    Timeline,
    /// The same with only the steps that failed.
    Failures,
    /// Also what it takes to restore every row.
    Export,
}

pub(crate) type Raw = Option<Box<RawValue>>;

/// A step. Whatever a step lacks is left out.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub(crate) step: u64,
    time: String,
    #[serde(rename = "type")]
    pub(crate) kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    direction: Option<Direction>,
    pub(crate) trace_id: Option<TraceId>,
    pub(crate) span_id: Option<SpanId>,
    /// The step of the request that this answers, or that it happened inside.
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<u64>,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<String>,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Raw,
    /// The message's exact text, where white space around it or line breaks in it keep `message` from being that.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    raw_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub(crate) data: Raw,
    #[serde(skip_serializing_if = "Vec::is_empty", skip_deserializing)]
    logs: Vec<Log>,
    #[serde(skip_serializing_if = "Vec::is_empty", skip_deserializing)]
    spans: Vec<InnerSpan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) row: Option<Row>,
}

/// Keeps a `null` that is there apart from a member that is not.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Raw, D::Error> {
    Box::<RawValue>::deserialize(deserializer).map(Some)
}

/// A log line.
#[derive(Serialize)]
pub(crate) struct Log {
    pub(crate) time: String,
    pub(crate) level: Option<Value>,
    pub(crate) target: Option<Value>,
    pub(crate) message: String,
    pub(crate) fields: Map<String, Value>,
}

impl From<SpanEvent> for Log {
    fn from(
        SpanEvent {
            time,
            name,
            attributes: mut fields,
        }: SpanEvent,
    ) -> Self {
        Self {
            time,
            level: fields.remove("level"),
            target: fields.remove("target"),
            message: name,
            fields,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct InnerSpan {
    name: String,
    time: String,
    status: Status,
    duration_ms: Option<f64>,
    fields: Map<String, Value>,
    logs: Vec<Log>,
    spans: Vec<InnerSpan>,
}

/// JSON text on one line. Line breaks can only stand between its tokens.
pub(crate) fn raw(text: &Option<Text>) -> Raw {
    RawValue::from_string(text.as_deref()?.replace(['\n', '\r'], " ")).ok()
}

fn owned(text: &Option<Text>) -> Option<String> {
    text.as_deref().map(String::from)
}

pub(crate) fn error_of(row: &Record) -> Option<Value> {
    row.error_type
        .as_ref()
        .map(|kind| json!({"type": &**kind, "message": row.error_message.as_deref()}))
}

impl Entry {
    pub(crate) fn of(session: &Session, step: &Step) -> Self {
        let row = &session.rows[step.row];
        let is_answer = step.is_response || row.kind == Kind::Response;
        let payload = if is_answer {
            &row.response
        } else {
            &row.request
        };
        let part = if is_answer {
            Part::Response
        } else if row.kind.is_message() {
            Part::Request
        } else {
            Part::Data
        };
        let call = if step.is_response {
            Some(step.row)
        } else {
            session.call_of(step.row)
        };
        let (logs, spans) = if step.is_response {
            Default::default()
        } else {
            inside(session, step.row)
        };
        let message = raw(&payload.json);
        Self {
            step: step.number,
            time: units::rfc3339(step.time),
            kind: if step.is_response {
                Kind::Response
            } else {
                row.kind
            },
            direction: row.direction.map(|direction| {
                if step.is_response {
                    direction.opposite()
                } else {
                    direction
                }
            }),
            trace_id: Some(row.key.trace),
            span_id: Some(row.key.span),
            call: call.and_then(|call| session.numbers[call].0),
            name: row.name.to_string(),
            method: owned(&row.method),
            tool: owned(&row.tool),
            status: row.status,
            error: error_of(row),
            duration_ms: row.duration_ms.filter(|_| {
                row.kind == Kind::Request
                    && (step.is_response || session.numbers[step.row].1.is_none())
            }),
            flags: row
                .flags
                .changes(part)
                .map(|change| format!("{}.{}", part.as_str(), change.as_str()))
                .collect(),
            text: owned(&payload.json)
                .filter(|text| message.as_ref().is_none_or(|message| message.get() != text)),
            message,
            raw_base64: payload
                .raw
                .as_ref()
                .map(|bytes| BASE64_STANDARD.encode(bytes)),
            data: raw(&row.data),
            logs,
            spans,
            row: None,
        }
    }

    /// Puts the entry's message back into a payload. `None` if its base64 is damaged.
    pub(crate) fn restore(&self, payload: &mut Payload) -> Option<()> {
        payload.json = self
            .text
            .as_deref()
            .or(self.message.as_ref().map(|message| message.get()))
            .map(Text::from);
        payload.raw = self
            .raw_base64
            .as_ref()
            .map(|text| BASE64_STANDARD.decode(text))
            .transpose()
            .ok()?
            .map(Into::into);
        Some(())
    }
}

fn describe_spans(
    session: &Session,
    rows: impl Iterator<Item = usize>,
    mut logs: Vec<Log>,
) -> (Vec<Log>, Vec<InnerSpan>) {
    let mut spans = Vec::new();
    for (at, row) in rows
        .map(|at| (at, &session.rows[at]))
        .filter(|(_, row)| row.kind == Kind::Span)
    {
        let (own_logs, own_spans) = inside(session, at);
        if row.name == names::LOG && own_spans.is_empty() {
            logs.extend(own_logs);
        } else {
            let (name, time, fields) = (
                row.name.to_string(),
                units::rfc3339(row.start_time),
                parse_or_default(&row.attributes),
            );
            spans.push(InnerSpan {
                name,
                time,
                status: row.status,
                duration_ms: row.duration_ms,
                fields,
                logs: own_logs,
                spans: own_spans,
            });
        }
    }
    logs.sort_by(|a, b| a.time.cmp(&b.time));
    (logs, spans)
}

/// The logs and the spans inside a row.
pub(crate) fn inside(session: &Session, row: usize) -> (Vec<Log>, Vec<InnerSpan>) {
    describe_spans(
        session,
        session.children[row].iter().copied(),
        session.rows[row]
            .span_events()
            .into_iter()
            .map(Log::from)
            .collect(),
    )
}

/// The logs and the spans outside any call that began within a time.
pub(crate) fn outside_calls(
    session: &Session,
    times: std::ops::Range<i64>,
) -> (Vec<Log>, Vec<InnerSpan>) {
    let [first, end] = [times.start, times.end]
        .map(|time| session.rows.partition_point(|row| row.start_time < time));
    describe_spans(
        session,
        (first..end).filter(|&at| session.parents[at].is_none()),
        Vec::new(),
    )
}

/// The last of each kind of event that the application or its client recorded.
pub(crate) fn last_events(session: &Session) -> BTreeMap<&str, (u64, &Record)> {
    let events = session
        .ordered_rows()
        .filter(|(.., row)| row.kind == Kind::Event && !names::LIFECYCLE.contains(&&*row.name));
    events
        .map(|(step, _, row)| (&*row.name, (step, row)))
        .collect()
}

/// A session's figures: what `list` gives, and what takes the whole session to know.
pub(crate) fn summary(session: &Session) -> Value {
    let mut summary = crate::query::listing::summary_json(&session.summary);
    let event = |(kind, (step, row)): (&str, (u64, &Record))| {
        (kind.into(), json!({"step": step, "data": row.data_value()}))
    };
    summary["last_events"] = last_events(session)
        .into_iter()
        .map(event)
        .collect::<Map<_, _>>()
        .into();
    summary["masked"] = session.count(Change::Masked).into();
    summary["protocol_version"] = session.protocol_version().into();
    summary
}

impl Session {
    pub(crate) fn protocol_version(&self) -> Option<String> {
        self.ordered_rows()
            .rev()
            .filter(|(.., row)| row.status == Status::Ok)
            .find_map(|(.., row)| row.attribute_text(names::PROTOCOL_VERSION))
    }

    fn resource(&self) -> Option<Text> {
        self.rows
            .first()
            .filter(|_| self.rows.iter().all(|row| row.resource.is_some()))?
            .resource
            .clone()
    }
}

/// A session without its timeline.
#[derive(Serialize)]
struct Head<'a> {
    id: &'a str,
    service: &'a str,
    status: crate::SessionStatus,
    complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<String>,
    summary: Value,
    logs: Vec<Log>,
    spans: Vec<InnerSpan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: Raw,
    /// The rows that are no steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<Vec<Row>>,
}

fn head(session: &Session, detail: Detail) -> io::Result<String> {
    // A part knows less of its session once it is imported, and an export must read the same before and after.
    let is_export = detail == Detail::Export;
    let as_imported = is_export.then(|| Session::new(session.rows.clone()));
    let session = as_imported.as_ref().unwrap_or(session);
    let (reasons, resource) = (session.incomplete_reasons(), session.resource());
    let (logs, spans) = outside_calls(session, i64::MIN..i64::MAX);
    let rows = is_export.then(|| {
        session
            .rows
            .iter()
            .filter(|row| row.kind == Kind::Span)
            .map(|row| Row::of(row, &resource))
            .collect()
    });
    let (id, service, status, complete) = (
        session.id(),
        session.service(),
        session.status(),
        reasons.is_empty(),
    );
    let resource = raw(&resource).filter(|_| is_export);
    Ok(serde_json::to_string(&Head {
        id,
        service,
        status,
        complete,
        reasons,
        summary: summary(session),
        logs,
        spans,
        resource,
        rows,
    })?)
}

fn entries(session: &Session, detail: Detail) -> impl Iterator<Item = Entry> {
    let resource = session.resource();
    let is_shown =
        move |step: &&Step| detail != Detail::Failures || has_failed(&session.rows[step.row]);
    session
        .steps
        .iter()
        .filter(is_shown)
        .map(move |step| Entry {
            row: (detail == Detail::Export && !step.is_response)
                .then(|| Row::of(&session.rows[step.row], &resource)),
            ..Entry::of(session, step)
        })
}

pub(crate) fn write_session(
    out: &mut dyn Write,
    session: &Session,
    detail: Detail,
) -> io::Result<()> {
    let head = head(session, detail)?;
    write!(out, "{},\"timeline\":[", &head[..head.len() - 1])?;
    for (at, entry) in entries(session, detail).enumerate() {
        out.write_all(if at == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut *out, &entry)?;
    }
    out.write_all(b"\n]}")
}

/// Writes one document, with a line for each step so that it diffs well.
pub fn write_json(out: &mut dyn Write, sessions: &[Session], detail: Detail) -> io::Result<()> {
    write!(out, "{{\"format\":{FORMAT},\"sessions\":[")?;
    for (at, session) in sessions.iter().enumerate() {
        out.write_all(if at == 0 { b"\n" } else { b",\n" })?;
        write_session(out, session, detail)?;
    }
    out.write_all(b"]}\n")
}

/// Writes a line for each session, each followed by a line for each of its steps.
pub fn write_json_lines(
    out: &mut dyn Write,
    sessions: &[Session],
    detail: Detail,
) -> io::Result<()> {
    for session in sessions {
        writeln!(
            out,
            "{{\"format\":{FORMAT},\"session\":{}}}",
            head(session, detail)?
        )?;
        for entry in entries(session, detail) {
            serde_json::to_writer(&mut *out, &entry)?;
            out.write_all(b"\n")?;
        }
    }
    Ok(())
}
