//! Makes one call of the several spans that other people's instrumentation has for it.
//!
//! A client and its server each make a span for a request, and a framework may wrap its SDK's in one of
//! its own. The one nearest to the server's work stays a message, and the others become plain spans.

use mcp_trace_core::names;
use mcp_trace_core::record::{Change, Flags, Kind, Part, Payload, Record, Status};

use crate::session::nesting::{ancestors, find_parents};

/// Changes nothing in rows that are all our own, or that it has seen before.
pub fn join_spans(rows: &mut [Record]) {
    if !rows.iter().any(Record::is_foreign_message) {
        return;
    }
    let parents = find_parents(rows);

    let mut doubles = Vec::new();
    for inner in 0..rows.len() {
        if rows[inner].kind.is_message()
            && let Some(outer) = message_around(rows, &parents, inner)
        {
            doubles.extend(Double::among(rows, outer, inner));
        }
    }
    // A payload that only a double has is handed on along a chain of them, from its far end.
    doubles.sort_by_key(|double| {
        let depth = ancestors(&parents, double.row).count() as i64;
        if is_client_span(&rows[double.row]) {
            depth
        } else {
            -depth
        }
    });
    for double in &doubles {
        hand_over(rows, double);
    }
    for double in doubles.iter().rev() {
        if rows[double.of].writer_id.is_none() {
            rows[double.row].session_id = rows[double.of].session_id.clone();
        }
    }

    // A plain span that names no session has been given its trace for one.
    for index in 0..rows.len() {
        let row = &rows[index];
        if row.kind == Kind::Span
            && row.session() == row.key.trace.to_string()
            && let Some(call) = message_around(rows, &parents, index)
            && rows[call].is_foreign_message()
        {
            rows[index].session_id = rows[call].session_id.clone();
        }
    }
}

/// A row that stands for the same message as another. Both are known by their indices.
struct Double {
    row: usize,
    of: usize,
}

impl Double {
    /// Which of two messages is a double, if one is. `inner` happened directly inside `outer`.
    fn among(rows: &[Record], outer: usize, inner: usize) -> Option<Self> {
        let outside = &rows[outer];
        let inside = &rows[inner];
        if outside.method != inside.method || !outside.is_foreign_message() {
            return None;
        }
        if is_client_span(outside) {
            return Some(Self {
                row: outer,
                of: inner,
            });
        }

        // A gateway passes a call on with a client's span, which is a message of its own.
        let is_same_request =
            inside.request_id.is_none() || inside.request_id == outside.request_id;
        if inside.is_foreign_message() && !is_client_span(inside) && is_same_request {
            return Some(Self {
                row: inner,
                of: outer,
            });
        }
        None
    }
}

fn is_client_span(row: &Record) -> bool {
    row.attribute_text(names::SPAN_KIND).as_deref() == Some("client")
}

/// Makes a double a plain span, and gives the message what only the double knew.
fn hand_over(rows: &mut [Record], double: &Double) {
    let row = &mut rows[double.row];
    let request = std::mem::take(&mut row.request);
    let response = std::mem::take(&mut row.response);
    let flags = std::mem::take(&mut row.flags);
    let error_message = row.error_message.clone();
    row.kind = Kind::Span;
    row.direction = None;

    let message = &mut rows[double.of];
    if message.attribute(names::FOREIGN).is_some() {
        if message.status == Status::Error && message.error_message.is_none() {
            message.error_message = error_message;
        }
        fill_in(
            &mut message.request,
            &mut message.flags,
            Part::Request,
            request,
            flags,
        );
        fill_in(
            &mut message.response,
            &mut message.flags,
            Part::Response,
            response,
            flags,
        );
    }
}

fn fill_in(
    own: &mut Payload,
    own_flags: &mut Flags,
    part: Part,
    other: Payload,
    other_flags: Flags,
) {
    if own.bytes().is_some() || other.bytes().is_none() {
        return;
    }
    *own = other;
    own_flags.unset(part, Change::Omitted);
    for change in other_flags.changes(part) {
        own_flags.set(part, change);
    }
}

/// The nearest message that a row happened inside.
fn message_around(rows: &[Record], parents: &[Option<usize>], row: usize) -> Option<usize> {
    ancestors(parents, row).find(|&ancestor| rows[ancestor].kind.is_message())
}
