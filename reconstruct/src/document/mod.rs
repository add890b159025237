//! Sessions as JSON.
//!
//! A session is a head, with its figures, and a timeline, with an entry for each step. An export is
//! the same with each row's other columns added, so that no payload is in it twice.

mod entry;
mod printed;
mod raw;
mod row;
mod summary;

use std::io::{self, Write};

use mcp_trace_core::record::{FORMAT, Kind, Text};
use mcp_trace_core::units::Micros;
use mcp_trace_exporter::store::SessionStatus;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use entry::{TimelineEntry, error_of};
pub(crate) use printed::{PrintedSession, has_made_up_id};
pub(crate) use raw::RawJson;
pub(crate) use row::ExportedRow;
pub use summary::{conversation_json, session_summary_json, summary_json};

use crate::session::{Activity, InnerSpan, Interleaving, LogLine, Session, Step, is_failure};
use raw::raw_json;

/// How much of a session is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Every step.
    Timeline,
    /// Only the steps that failed.
    Failures,
    /// Every step, and what it takes to restore every row.
    Export,
}

impl Detail {
    fn shows(self, session: &Session, step: &Step) -> bool {
        self != Self::Failures || is_failure(&session.row(step.row))
    }
}

impl Session {
    /// The session as `mcp-trace reconstruct --format json` gives it: one item of that document's
    /// `sessions`.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// let json: serde_json::Value = serde_json::from_str(&session.to_json())?;
    /// println!("{} calls", json["summary"]["calls"]);
    /// # Ok(()) }
    /// ```
    pub fn to_json(&self) -> String {
        let mut bytes = Vec::new();
        // Writing to a vector cannot fail.
        let _ = write_session(&mut bytes, self, Detail::Timeline);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// Writes one document. Each step has a line of its own, so that two such files compare well.
pub fn write_json(out: &mut dyn Write, sessions: &[Session], detail: Detail) -> io::Result<()> {
    write_format_and_sessions(out, sessions, detail)?;
    out.write_all(b"}\n")
}

/// The same, with the figures of the sessions together, and the order of all their steps.
pub fn write_merged_json(
    out: &mut dyn Write,
    merged: &Interleaving<'_>,
    detail: Detail,
) -> io::Result<()> {
    write_format_and_sessions(out, merged.sessions(), detail)?;
    let mut conversation = conversation_json(&merged.summary());
    conversation["guessed_parents"] = merged.guessed_parents().into();
    write!(out, ",\n\"conversation\":{conversation},\"timeline\":[")?;

    let mut steps = merged.steps();
    steps.retain(|one| detail.shows(&merged.sessions()[one.session], &one.step));
    for (position, one) in steps.iter().enumerate() {
        begin_item(out, position)?;
        let session = merged.sessions()[one.session].id();
        write!(
            out,
            "{}",
            json!({"session": session, "step": one.step.number})
        )?;
    }
    out.write_all(b"\n]}\n")
}

/// Writes a document but for its closing brace.
fn write_format_and_sessions(
    out: &mut dyn Write,
    sessions: &[Session],
    detail: Detail,
) -> io::Result<()> {
    write!(out, "{{\"format\":{FORMAT},\"sessions\":[")?;
    for (position, session) in sessions.iter().enumerate() {
        begin_item(out, position)?;
        write_session(out, session, detail)?;
    }
    out.write_all(b"]")
}

/// Writes a line for each session, each followed by a line for each of its steps.
pub fn write_json_lines(
    out: &mut dyn Write,
    sessions: &[Session],
    detail: Detail,
) -> io::Result<()> {
    for session in sessions {
        let head = head_json(session, detail)?;
        writeln!(out, "{{\"format\":{FORMAT},\"session\":{head}}}")?;
        for entry in entries(session, detail) {
            serde_json::to_writer(&mut *out, &entry)?;
            out.write_all(b"\n")?;
        }
    }
    Ok(())
}

fn write_session(out: &mut dyn Write, session: &Session, detail: Detail) -> io::Result<()> {
    // The timeline is the last member of the head's object, and is written entry by entry.
    let head = head_json(session, detail)?;
    let open_head = head.strip_suffix('}').unwrap_or(&head);
    write!(out, "{open_head},\"timeline\":[")?;

    for (position, entry) in entries(session, detail).enumerate() {
        begin_item(out, position)?;
        serde_json::to_writer(&mut *out, &entry)?;
    }
    out.write_all(b"\n]}")
}

/// Begins the line of a list's item.
fn begin_item(out: &mut dyn Write, position: usize) -> io::Result<()> {
    if position > 0 {
        out.write_all(b",")?;
    }
    out.write_all(b"\n")
}

fn entries(session: &Session, detail: Detail) -> impl Iterator<Item = TimelineEntry> {
    let mut resource = None;
    if detail == Detail::Export {
        resource = shared_resource(session);
    }
    let is_shown = move |step: &&Step| detail.shows(session, step);

    session.steps().iter().filter(is_shown).map(move |step| {
        let mut entry = TimelineEntry::of(session, step);
        if detail == Detail::Export && !step.is_response {
            entry.row = Some(ExportedRow::of(&session.row(step.row), resource.as_ref()));
        }
        entry
    })
}

/// The OpenTelemetry resource that an export states once, for all rows that have it. `None` if a
/// row has no resource, since that row would get this one when it is imported.
fn shared_resource(session: &Session) -> Option<Text> {
    let rows = session.rows();
    if rows.iter().any(|row| row.resource.is_none()) {
        return None;
    }
    rows.iter().next()?.resource.clone()
}

/// A session without its timeline.
#[derive(Serialize)]
struct SessionHead<'a> {
    id: &'a str,
    service: &'a str,
    status: SessionStatus,
    complete: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<String>,
    summary: Value,
    /// Those outside any call.
    logs: Vec<LogLine>,
    /// Those outside any call.
    spans: Vec<InnerSpan>,
    /// Only in an export.
    #[serde(skip_serializing_if = "Option::is_none")]
    resource: RawJson,
    /// Only in an export: the rows that are no steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<Vec<ExportedRow>>,
}

impl<'a> SessionHead<'a> {
    fn of(session: &'a Session) -> Self {
        let reasons = session.incomplete_reasons();
        let activity = Activity::outside_calls(session, Micros::MIN..Micros::MAX);
        Self {
            id: session.id(),
            service: session.service(),
            status: session.status(),
            complete: reasons.is_empty(),
            reasons,
            summary: session_summary_json(session),
            logs: activity.logs,
            spans: activity.spans,
            resource: None,
            rows: None,
        }
    }

    fn of_export(session: &'a Session) -> Self {
        let resource = shared_resource(session);
        let resource = resource.as_ref();
        let spans = session.rows().of_kind(Kind::Span);
        let rows = spans.map(|row| ExportedRow::of(&row, resource)).collect();
        Self {
            resource: raw_json(resource),
            rows: Some(rows),
            ..Self::of(session)
        }
    }
}

fn head_json(session: &Session, detail: Detail) -> serde_json::Result<String> {
    if detail != Detail::Export {
        return serde_json::to_string(&SessionHead::of(session));
    }
    // An export must read the same after it was imported and exported again. So its head says only
    // what the rows say, and not what a part still knows of the session that it was cut from.
    let as_imported = session.by_rows_alone();
    serde_json::to_string(&SessionHead::of_export(&as_imported))
}
