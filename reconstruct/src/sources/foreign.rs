//! Makes one call of the several spans that other people's instrumentation has for it.
//!
//! A client and its server each make a span for a request, and a framework may wrap its SDK's in one of
//! its own. The one nearest to the server's work stays a message, and the others become plain spans.

use std::cmp::Reverse;

use mcp_trace_core::names;
use mcp_trace_core::record::{Change, Flags, Kind, Part, Payload, Record, Status};

use crate::session::nesting::{ancestors, find_parents};

/// Changes nothing in rows that are all our own, or that it has seen before.
pub fn join_spans(rows: &mut [Record]) {
    if !rows.iter().any(Record::is_foreign_message) {
        return;
    }
    let parents = find_parents(rows.iter());

    let doubles = find_doubles(rows, &parents);
    for double in &doubles {
        hand_over(rows, double);
    }
    for double in doubles.iter().rev() {
        if rows[double.of].writer_id.is_none() {
            rows[double.row].session_id = rows[double.of].session_id.clone();
        }
    }
    move_spans_to_their_calls(rows, &parents);
}

/// A payload that only a double has is handed on along a chain of them, so its far end comes first.
/// That is the outermost of a client's spans, and the innermost of a server's.
fn find_doubles(rows: &[Record], parents: &[Option<usize>]) -> Vec<Double> {
    let mut of_clients = Vec::new();
    let mut of_servers = Vec::new();
    for inner in 0..rows.len() {
        if rows[inner].kind.is_message()
            && let Some(outer) = message_around(rows, parents, inner)
            && let Some(double) = Double::among(rows, outer, inner)
        {
            if double.row == outer {
                of_clients.push(double);
            } else {
                of_servers.push(double);
            }
        }
    }

    let depth = |double: &Double| ancestors(parents, double.row).count();
    of_clients.sort_by_key(depth);
    of_servers.sort_by_key(|double| Reverse(depth(double)));
    of_servers.extend(of_clients);
    of_servers
}

/// A plain span that names no session has been given its trace for one.
fn move_spans_to_their_calls(rows: &mut [Record], parents: &[Option<usize>]) {
    for index in 0..rows.len() {
        let row = &rows[index];
        if row.kind == Kind::Span
            && row.session() == row.key.trace.to_string()
            && let Some(call) = message_around(rows, parents, index)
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
        if !outside.is_foreign_message() || !have_same_target(outside, inside) {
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

/// Whether nothing says that they ask for different things. A handler may call another tool.
fn have_same_target(a: &Record, b: &Record) -> bool {
    let target = |row: &Record| match &row.tool {
        Some(tool) => Some(tool.to_string()),
        None => row.attribute_text(names::RESOURCE_URI),
    };
    match (target(a), target(b)) {
        (Some(one), Some(other)) if one != other => false,
        _ => a.method == b.method,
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
    let without_content = row.clone();
    row.kind = Kind::Span;
    row.direction = None;

    let message = &mut rows[double.of];
    if message.attribute(names::FOREIGN).is_some() {
        fill_in_failure(message, without_content);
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

/// An SDK's span may know of no failure where the framework's around it does. But a client that has
/// given up says nothing about how its server did.
fn fill_in_failure(message: &mut Record, double: Record) {
    let is_same_side = is_client_span(message) == is_client_span(&double);
    let has_failed = message.status == Status::Error || is_same_side;
    if double.status == Status::Error && has_failed {
        message.status = Status::Error;
        message.error_type = message.error_type.take().or(double.error_type);
        message.error_message = message.error_message.take().or(double.error_message);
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
