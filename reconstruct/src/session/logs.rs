//! What the application did between the steps: its log lines and its own spans.

use std::ops::Range;

use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, SpanEvent, Status, parse_or_default};
use mcp_trace_core::units::{self, Micros};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Session;

/// One line that the application logged.
#[derive(Serialize, Deserialize)]
pub struct LogLine {
    /// RFC 3339.
    pub(crate) time: String,
    pub(crate) level: Option<Value>,
    target: Option<Value>,
    pub(crate) message: String,
    pub(crate) fields: Map<String, Value>,
}

impl LogLine {
    /// The lines that are stored in a row itself.
    pub(crate) fn all_in(row: &Record) -> Vec<Self> {
        row.span_events().into_iter().map(Self::of).collect()
    }

    fn of(event: SpanEvent) -> Self {
        let mut fields = event.attributes;
        Self {
            time: event.time,
            level: fields.remove("level"),
            target: fields.remove("target"),
            message: event.name,
            fields,
        }
    }

    /// The line as a row stores it.
    pub(crate) fn into_event(self) -> SpanEvent {
        let mut attributes = self.fields;
        attributes.extend(self.level.map(|level| ("level".into(), level)));
        attributes.extend(self.target.map(|target| ("target".into(), target)));
        SpanEvent {
            time: self.time,
            name: self.message,
            attributes,
        }
    }
}

/// Whether a row is there only to hold log lines that no other row could take.
pub fn is_log_row(row: &Record) -> bool {
    row.kind == Kind::Span && row.name == names::LOG
}

fn visit_texts(logs: &[LogLine], spans: &[InnerSpan], visit: &mut impl FnMut(&str)) {
    for log in logs {
        visit(
            log.level
                .as_ref()
                .and_then(Value::as_str)
                .unwrap_or_default(),
        );
        visit(&log.message);
        visit_fields(&log.fields, visit);
    }
    for span in spans {
        visit(&span.name);
        visit_fields(&span.fields, visit);
        visit_texts(&span.logs, &span.spans, visit);
    }
}

fn visit_fields(fields: &Map<String, Value>, visit: &mut impl FnMut(&str)) {
    for (key, value) in fields {
        match value {
            Value::String(text) => visit(&format!("{key}={text}")),
            _ => visit(&format!("{key}={value}")),
        }
    }
}

/// One of the application's own spans, with all that happened inside it.
#[derive(Default, Serialize, Deserialize)]
pub struct InnerSpan {
    pub(crate) name: String,
    pub(crate) time: String,
    pub(crate) status: Status,
    pub(crate) duration_ms: Option<f64>,
    pub(crate) fields: Map<String, Value>,
    pub(crate) logs: Vec<LogLine>,
    pub(crate) spans: Vec<InnerSpan>,
}

/// The log lines and the spans at one level of nesting.
#[derive(Default)]
pub struct Activity {
    /// In the order of their times.
    pub logs: Vec<LogLine>,
    /// In the order of their start times.
    pub spans: Vec<InnerSpan>,
}

impl Activity {
    /// What happened inside a row.
    pub fn inside(session: &Session, row: usize) -> Self {
        let own_logs = LogLine::all_in(&session.row(row));
        let children = session.children_of(row).iter().copied();
        Self::gather(session, own_logs, children)
    }

    /// What began at these times, outside any call.
    pub fn outside_calls(session: &Session, times: Range<Micros>) -> Self {
        let rows = session.rows();
        let first = rows.count_before(times.start);
        let end = rows.count_before(times.end);
        let roots = (first..end).filter(|&row| session.parent_of(row).is_none());
        Self::gather(session, Vec::new(), roots)
    }

    /// Gives `visit` each message, name and field, at any depth.
    pub fn for_each_text(&self, visit: &mut impl FnMut(&str)) {
        visit_texts(&self.logs, &self.spans, visit);
    }

    /// The given lines, and the lines and spans that these rows hold.
    fn gather(
        session: &Session,
        mut logs: Vec<LogLine>,
        rows: impl Iterator<Item = usize>,
    ) -> Self {
        let mut spans = Vec::new();
        for index in rows {
            let facts = session.facts_of(index);
            if facts.kind != Kind::Span || facts.is_plumbing {
                continue;
            }
            let row = &*session.row(index);

            let inner = Self::inside(session, index);
            if is_log_row(row) && inner.spans.is_empty() {
                logs.extend(inner.logs);
                continue;
            }
            spans.push(InnerSpan {
                name: row.name.to_string(),
                time: units::rfc3339(row.start_time),
                status: row.status,
                duration_ms: row.duration_ms,
                fields: parse_or_default(&row.attributes),
                logs: inner.logs,
                spans: inner.spans,
            });
        }

        logs.sort_by(|a, b| a.time.cmp(&b.time));
        Self { logs, spans }
    }
}
