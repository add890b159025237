//! The log lines and the inner spans of a printed session, as rows.

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::{Key, SpanId, TraceId, stable_hash};
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Text};
use mcp_trace_core::units::Micros;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::UNKNOWN_WRITER;
use crate::document::raw::RawJson;
use crate::document::row::parse_time;
use crate::session::{InnerSpan, LogLine};

const MICROS_PER_MILLI: f64 = 1000.0;

/// Puts the log lines into a step's row, and returns the rows of the spans inside it.
pub(super) fn add_inside(row: &mut Record, logs: &RawJson, spans: &RawJson) -> Result<Vec<Record>> {
    row.events = events_column(parse_list(logs, "logs")?);
    let mut rows = Vec::new();
    add_spans(parse_list(spans, "spans")?, row.key, &mut rows);
    Ok(rows)
}

/// The rows of what happened outside any call.
pub(super) fn rows_outside_calls(
    session: &str,
    logs: &RawJson,
    spans: &RawJson,
) -> Result<Vec<Record>> {
    let mut outside: Vec<InnerSpan> = parse_list(spans, "spans")?;
    for line in parse_list::<LogLine>(logs, "logs")? {
        outside.push(InnerSpan {
            name: names::LOG.into(),
            time: line.time.clone(),
            duration_ms: Some(0.0),
            logs: vec![line],
            ..InnerSpan::default()
        });
    }

    // They become the children of a span that is not there.
    let hash = stable_hash(session.as_bytes()).max(1);
    let root = Key {
        trace: TraceId(u128::from(hash) << 64),
        span: SpanId(hash),
    };
    let mut rows = Vec::new();
    add_spans(outside, root, &mut rows);
    Ok(rows)
}

fn parse_list<T: DeserializeOwned>(list: &RawJson, name: &str) -> Result<Vec<T>> {
    match list {
        Some(json) => serde_json::from_str(json.get()).context(name),
        None => Ok(Vec::new()),
    }
}

/// Their ids follow from their parent's, so that a file which is read twice gives the same rows.
fn add_spans(spans: Vec<InnerSpan>, parent: Key, rows: &mut Vec<Record>) {
    for (position, span) in spans.into_iter().enumerate() {
        let hash = stable_hash(format!("{} {position}", parent.span).as_bytes());
        let key = Key {
            trace: parent.trace,
            span: SpanId(hash.max(1)),
        };
        let start_time = parse_time(&span.time).unwrap_or_default();
        let end_of = |millis: f64| start_time.saturating_add((millis * MICROS_PER_MILLI) as Micros);

        rows.push(Record {
            key,
            parent_span_id: Some(parent.span),
            writer_id: Some(UNKNOWN_WRITER.into()),
            start_time,
            end_time: span.duration_ms.map(end_of),
            duration_ms: span.duration_ms,
            kind: Kind::Span,
            name: span.name.into(),
            status: span.status,
            attributes: Some(Value::from(span.fields).to_string().into()),
            events: events_column(span.logs),
            ..Record::default()
        });
        add_spans(span.spans, key, rows);
    }
}

fn events_column(lines: Vec<LogLine>) -> Option<Text> {
    if lines.is_empty() {
        return None;
    }
    let events: Vec<_> = lines.into_iter().map(LogLine::into_event).collect();
    Some(json!(events).to_string().into())
}
