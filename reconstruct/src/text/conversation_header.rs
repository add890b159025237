//! The lines above the timeline of several sessions: what joins them, and how each has ended.

use mcp_trace_core::conversation::Rule;
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::Change;
use mcp_trace_exporter::store::{ConversationSummary, Summary};

use super::header::{LabelledLines, add_last_stderr, companions_text, start_text, status_text};
use super::{Style, Tone, clean, count, fit, width};
use crate::session::Interleaving;

const LABEL_COLUMNS: usize = 14;
/// The most columns that a session's short name gets.
pub(super) const MAX_SERVER_COLUMNS: usize = 20;

/// Why some sessions are shown together.
#[derive(Clone, Copy)]
pub enum Subject {
    /// They are a conversation.
    Conversation,
    /// This trace passes through them.
    Trace(TraceId),
}

pub(super) fn conversation_header(
    merged: &Interleaving<'_>,
    subject: Subject,
    style: Style,
) -> String {
    let summary = merged.summary();
    let mut lines = LabelledLines::new(style, LABEL_COLUMNS);
    match subject {
        Subject::Conversation => {
            let id = style.paint(Tone::Strong, &summary.id);
            let name = clean(summary.name().unwrap_or_default());
            lines.add("conversation", format!("{id}  {name}").trim_end());
            lines.add_fact("known by", rule_text(&summary));
        }
        Subject::Trace(trace) => lines.add("trace", &style.paint(Tone::Strong, trace)),
    }

    lines.add_fact(
        "client",
        &distinct(&summary, |session| session.client.as_deref()),
    );
    lines.add_fact(
        "user",
        &distinct(&summary, |session| session.user.as_deref()),
    );
    lines.add_fact("started", &start_text(summary.first(), summary.last()));
    lines.add_fact("traffic", &total_traffic_text(&summary));
    let sessions = merged.sessions();
    let masked_rows: u64 = sessions
        .iter()
        .map(|one| one.count_changed(Change::Masked))
        .sum();
    if masked_rows > 0 {
        lines.add_fact("masked", &count(masked_rows, "row"));
    }

    lines.add_fact("guessed", &guess_text(merged).unwrap_or_default());
    add_sessions(&mut lines, merged, style);
    if let (Subject::Trace(_), Some(first)) = (subject, sessions.first()) {
        lines.add_fact("with", &companions_text(first));
    }
    lines.finish()
}

/// The calls and the errors of all sessions.
pub fn total_traffic_text(summary: &ConversationSummary) -> String {
    calls_and_errors(
        summary.total(|session| session.calls),
        summary.total(|session| session.call_errors),
        summary.total(|session| session.errors),
    )
}

/// What of the nesting is a guess, if anything is.
pub fn guess_text(merged: &Interleaving<'_>) -> Option<String> {
    let guessed = merged.guessed_parents();
    let requests = count(guessed, "request");
    (guessed > 0).then(|| format!("which span made {requests}, by what ran just before"))
}

/// What each session lacks, behind that session's short name.
pub fn labelled_reasons(merged: &Interleaving<'_>) -> Vec<String> {
    let mut reasons = Vec::new();
    for (session, label) in merged.sessions().iter().zip(merged.labels()) {
        for reason in session.incomplete_reasons() {
            reasons.push(format!("{label}: {reason}"));
        }
    }
    reasons
}

fn add_sessions(lines: &mut LabelledLines, merged: &Interleaving<'_>, style: Style) {
    let labels = padded_labels(merged);
    for (index, session) in merged.sessions().iter().enumerate() {
        if merged.is_all_repeated(index) {
            continue;
        }
        let figures = figures_text(&merged.summary_of(index));
        let status = status_text(session, style);
        let id = clean(session.id());
        lines.add(
            "session",
            &format!("{id}  {}  {figures}; {status}", labels[index]),
        );
        add_last_stderr(lines, session);
    }

    for (session, label) in merged.sessions().iter().zip(&labels) {
        for reason in session.incomplete_reasons() {
            let text = format!("{}: {reason}", label.trim_end());
            lines.add("lacking", &style.paint(Tone::Warning, text));
        }
    }
}

/// The sessions' short names, safe to show and all of one width.
pub(super) fn padded_labels(merged: &Interleaving<'_>) -> Vec<String> {
    let mut labels: Vec<_> = merged
        .labels()
        .iter()
        .map(|label| shorten_label(label))
        .collect();
    let shown = labels
        .iter()
        .enumerate()
        .filter(|(index, _)| !merged.is_all_repeated(*index));
    let columns = shown.map(|(_, label)| width(label)).max().unwrap_or(0);
    for label in &mut labels {
        *label += &" ".repeat(columns.saturating_sub(width(label)));
    }
    labels
}

/// The number behind a `#` stays, since it tells two sessions apart.
fn shorten_label(label: &str) -> String {
    match label.rsplit_once('#') {
        Some((name, number)) if number.parse::<u32>().is_ok() => {
            format!("{}#{number}", fit(name, MAX_SERVER_COLUMNS))
        }
        _ => fit(label, MAX_SERVER_COLUMNS),
    }
}

fn figures_text(session: &Summary) -> String {
    let figures = match (session.calls, session.errors) {
        (0, 0) => "no call of its own".into(),
        (calls, errors) => calls_and_errors(calls, session.call_errors, errors),
    };
    if session.is_from_client_tap {
        return format!("{figures}, as its client saw it");
    }
    figures
}

fn calls_and_errors(calls: u64, call_errors: u64, all_errors: u64) -> String {
    let mut text = format!("{}, {}", count(calls, "call"), count(call_errors, "error"));
    if all_errors > call_errors {
        text += &format!(", {}", count(all_errors - call_errors, "other error"));
    }
    text
}

fn rule_text(summary: &ConversationSummary) -> &'static str {
    match summary.claim.as_ref().map(|claim| claim.rule) {
        Some(Rule::Variable) => "MCP_TRACE_CONVERSATION",
        Some(Rule::Baggage) => "the client's baggage",
        Some(Rule::Traceparent) => "TRACEPARENT",
        Some(Rule::Client) => "the client's tap",
        Some(Rule::Process) => "the client's process",
        None if summary.sessions.len() > 1 => "the traces that its sessions share",
        None => "nothing: no other session is known to belong with this one",
    }
}

/// The values that the sessions have for one fact, each once.
fn distinct<'a>(
    summary: &'a ConversationSummary,
    fact: impl Fn(&'a Summary) -> Option<&'a str>,
) -> String {
    let mut values = Vec::new();
    for value in summary.sessions.iter().filter_map(fact) {
        if !values.contains(&value) {
            values.push(value);
        }
    }
    values.join(", ")
}
