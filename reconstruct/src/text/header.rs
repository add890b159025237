//! The lines above a timeline: a session's figures, how it ended and what it lacks.

use std::collections::{BTreeMap, BTreeSet};

use mcp_trace_core::names;
use mcp_trace_core::record::Change;
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::{SessionStatus, Summary};

use super::brief::fields_text;
use super::{Style, Tone, clean, count, duration, event_text, fit, moment, shell_word, title};
use crate::session::{Evidence, Replica, Session};

const LABEL_COLUMNS: usize = 9;
/// A fact may wrap once, and is cut as if the screen had at least this width.
const MIN_WIDTH: usize = 80;
const MAX_EVENT_COLUMNS: usize = 80;
const MAX_SERVICES_COLUMNS: usize = 50;
/// The most calls that are named as unanswered when the server died.
const MAX_OPEN_CALLS: usize = 50;

/// A session's figures, and how it ended.
pub fn header(session: &Session, style: Style) -> String {
    let summary = session.summary();
    let mut lines = LabelledLines::new(style, LABEL_COLUMNS);

    let id = style.paint(Tone::Strong, session.id());
    lines.add("session", &format!("{id}  {}", clean(session.service())));
    if summary.is_from_client_tap {
        lines.add_fact("seen by", "the client");
    }
    lines.add_fact("server", summary.server.as_deref().unwrap_or_default());
    lines.add_fact("writers", &replicas_text(session));
    lines.add_fact("client", &client_text(session));
    lines.add_fact("user", summary.user.as_deref().unwrap_or_default());
    lines.add_fact("about", fields_text(&summary.metadata).trim());
    lines.add_fact("started", &start_text(summary.first, summary.last));
    lines.add_fact("traffic", &traffic_text(summary));

    for recording in &summary.recordings {
        let goal = recording.goal.as_deref().unwrap_or("not recorded");
        let name = recording.name.as_ref().unwrap_or(&recording.id);
        lines.add_fact("goal", &format!("{goal} (recording {name})"));
    }
    for (name, event) in session.last_events() {
        let text = fit(&event_text(&event.record), MAX_EVENT_COLUMNS);
        lines.add_fact("last", &format!("{name} at step {}: {text}", event.step));
    }

    let masked_rows = session.count_changed(Change::Masked);
    if masked_rows > 0 {
        lines.add_fact("masked", &count(masked_rows, "row"));
    }
    lines.add_fact("with", &companions_text(session));
    lines.add("status", &status_text(session, style));
    add_last_stderr(&mut lines, session);
    for reason in session.incomplete_reasons() {
        lines.add("lacking", &style.paint(Tone::Warning, reason));
    }
    lines.finish()
}

/// The lines of a header, each with a label in front.
pub(super) struct LabelledLines {
    style: Style,
    label_columns: usize,
    text: String,
}

impl LabelledLines {
    pub(super) fn new(style: Style, label_columns: usize) -> Self {
        Self {
            style,
            label_columns,
            text: String::new(),
        }
    }

    pub(super) fn finish(self) -> String {
        self.text
    }

    /// Adds a line whose text is already safe.
    pub(super) fn add(&mut self, label: &str, text: &str) {
        let label = format!("{label:<columns$}", columns = self.label_columns);
        self.text += &self.style.paint(Tone::Faint, label);
        self.text += text;
        self.text += "\n";
    }

    /// Adds a line of recorded text, unless that is empty.
    pub(super) fn add_fact(&mut self, label: &str, text: &str) {
        if !text.is_empty() {
            let columns = 2 * self.style.width.max(MIN_WIDTH);
            self.add(label, &fit(text, columns));
        }
    }
}

fn replicas_text(session: &Session) -> String {
    let describe = |replica: &Replica| match &replica.place {
        Some(place) => format!("{} ({place})", replica.label()),
        None => replica.label().to_owned(),
    };
    Vec::from_iter(session.replicas().iter().map(describe)).join(", ")
}

fn client_text(session: &Session) -> String {
    let mut parts = Vec::new();
    if let Some(client) = &session.summary().client {
        parts.push(client.clone());
    }
    if let Some(version) = session.protocol_version() {
        parts.push(format!("MCP {version}"));
    }
    parts.join(", ")
}

/// When something began, and how long it lasted.
pub fn start_text(first: Micros, last: Micros) -> String {
    let length = duration((last - first) as f64 / 1000.0);
    format!("{} UTC, lasting {length}", moment(first))
}

/// That a session's conversation has others, and how to see them. Empty if it has none.
pub(super) fn companions_text(session: &Session) -> String {
    let companions = session.companions();
    if companions.is_empty() {
        return String::new();
    }
    let services: BTreeSet<_> = companions.iter().map(String::as_str).collect();
    let services = fit(&Vec::from_iter(services).join(", "), MAX_SERVICES_COLUMNS);
    let others = count(companions.len(), "other session");
    let id = shell_word(session.id());
    format!("{others} ({services}); see all with: mcp-trace reconstruct {id} --conversation")
}

pub(super) fn add_last_stderr(lines: &mut LabelledLines, session: &Session) {
    for line in session.last_stderr() {
        lines.add_fact("stderr", &line);
    }
}

/// A session's calls, errors and bytes.
pub fn traffic_text(summary: &Summary) -> String {
    let calls = count(summary.calls, "call");
    let call_errors = errors_text(summary.call_errors, "error", &summary.call_error_types);
    let mut text = format!(
        "{calls}, {call_errors}, {}",
        units::size_text(summary.bytes)
    );

    let other_errors = summary.errors.saturating_sub(summary.call_errors);
    if other_errors > 0 {
        let mut types = summary.error_types.clone();
        for (error_type, number) in &mut types {
            let of_calls = summary.call_error_types.get(error_type).unwrap_or(&0);
            *number = number.saturating_sub(*of_calls);
        }
        types.retain(|_, number| *number > 0);
        text += &format!("; {}", errors_text(other_errors, "other error", &types));
    }
    text
}

/// `3 errors (1 -32602, 2 tool_error)`
fn errors_text(total: u64, noun: &str, types: &BTreeMap<String, u64>) -> String {
    let total = count(total, noun);
    if types.is_empty() {
        return total;
    }
    let by_type: Vec<_> = types
        .iter()
        .map(|(error_type, number)| format!("{number} {error_type}"))
        .collect();
    format!("{total} ({})", by_type.join(", "))
}

/// How a session has ended, and in which call.
pub fn status_text(session: &Session, style: Style) -> String {
    let reason = session.summary().end_reason.as_deref();
    let reason = reason.unwrap_or("no reason is recorded");
    match session.status() {
        SessionStatus::Active => style.paint(Tone::Good, "active"),
        SessionStatus::Killed => {
            let text = format!("killed during {}: {reason}", open_calls_text(session));
            style.paint(Tone::Bad, text)
        }
        // A process cannot record the signal that ends it, which may have come from its client.
        _ if session.summary().has_crashed && reason == names::PROCESS_VANISHED => {
            let text = format!(
                "crashed, or was stopped by a signal: {reason} while its client was connected"
            );
            style.paint(Tone::Bad, text)
        }
        _ if session.summary().has_crashed => style.paint(Tone::Bad, format!("crashed: {reason}")),
        _ => format!("ended: {}", clean(reason)),
    }
}

/// The calls that were open at the death, and why the first is first.
fn open_calls_text(session: &Session) -> String {
    let suspects = session.suspects();
    let mut rows = suspects.rows.clone();
    // A client's tap has no suspects, since the death may be the client's own.
    if rows.is_empty() {
        let open = session
            .numbered_rows()
            .filter(|row| row.record.is_unanswered());
        rows = open.map(|row| row.index).collect();
    }
    if rows.is_empty() {
        return "a call that is not shown".into();
    }

    let mut calls = Vec::new();
    for &row in rows.iter().take(MAX_OPEN_CALLS) {
        let step = session.numbers_of(row).start.unwrap_or_default();
        let mut about = title(&session.row(row)).to_owned();
        if calls.is_empty()
            && rows.len() > 1
            && let Some(evidence) = suspects.evidence
        {
            about += &format!(", {}", evidence_text(evidence));
        }
        calls.push(format!("step {step} ({about})"));
    }
    if rows.len() > MAX_OPEN_CALLS {
        let more = rows.len() - MAX_OPEN_CALLS;
        calls.push(format!("and {more} more that --errors shows"));
    }
    calls.join(", ")
}

/// The outcome of a call that was open when the server died.
pub fn death_text(session: &Session, row: usize) -> String {
    let suspects = session.suspects();
    match suspects.evidence {
        _ if session.summary().unanswered == 1 => "unfinished: the server died here".into(),
        Some(evidence) if suspects.first() == Some(row) => {
            let why = evidence_text(evidence);
            format!("unfinished: the server most likely died in this call, {why}")
        }
        _ => "unfinished: open when the server died".into(),
    }
}

fn evidence_text(evidence: Evidence) -> &'static str {
    match evidence {
        Evidence::Panic => "which panicked",
        Evidence::OnlyCall => "which was the only one",
        Evidence::LastLog => "which logged last",
        Evidence::LatestStart => "which started last",
    }
}
