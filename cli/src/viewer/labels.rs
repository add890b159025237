//! How the viewer names a row in each of its views. A kind and a status are also classes in the
//! style sheet.

use mcp_trace_core::record::{Direction, Kind, Record};
use mcp_trace_core::state::stored;
use mcp_trace_core::{json, names};
use mcp_trace_reconstruct::session::is_lifecycle_event;
use mcp_trace_reconstruct::{Session, text};

/// The most characters of a row's title in a list of steps.
pub(super) const MAX_TITLE_CHARS: usize = 60;
/// The most characters of the text beside that title.
pub(super) const MAX_DETAIL_CHARS: usize = 100;
/// The most places that the text of a state row names.
const MAX_PATCHED_PLACES: usize = 6;

/// With an arrow if the server sent it, and with its replica if the session had several.
pub(super) fn title_of(session: &Session, row: &Record) -> String {
    let mut title = text::clip(text::title(row), MAX_TITLE_CHARS);
    if row.direction == Some(Direction::Outbound) {
        title.insert_str(0, "← ");
    }
    if let Some(replica) = session.replica_of(row) {
        title.insert_str(0, &format!("[{}] ", text::clean(replica.label())));
    }
    title
}

pub(super) fn kind_of(row: &Record) -> &'static str {
    if row.is_call() {
        "call"
    } else if is_lifecycle_event(row) {
        "lifecycle"
    } else {
        row.kind.as_str()
    }
}

pub(super) fn status_of(session: &Session, row: &Record) -> &'static str {
    if session.died_during(row) {
        "fatal"
    } else if row.is_event(names::GAP) || row.is_crash() {
        "error"
    } else if row.is_refused_probe() {
        "declined"
    } else {
        row.status.as_str()
    }
}

/// How long a request or a span took. No other row is shown with a duration.
pub(super) fn duration_ms_of(row: &Record) -> Option<f64> {
    if matches!(row.kind, Kind::Request | Kind::Span) {
        row.duration_ms
    } else {
        None
    }
}

/// The places that a state row changes, as far as that shows without applying it.
pub(super) fn state_text(row: &Record) -> String {
    let Some(data) = row.data.as_deref() else {
        return "(not recorded)".into();
    };
    let Some(patch) = json::get(data.as_bytes(), &[stored::PATCH]) else {
        return "whole value".into();
    };

    let operations = json::elements(patch);
    let mut places = Vec::new();
    for operation in operations.iter().take(MAX_PATCHED_PLACES) {
        if let Some(pointer) = json::get(operation, &["path"]).and_then(json::text) {
            let dotted = pointer.trim_start_matches('/').replace('/', ".");
            // These are how a JSON Pointer writes a slash and a tilde in a key.
            places.push(dotted.replace("~1", "/").replace("~0", "~"));
        }
    }
    if operations.len() > MAX_PATCHED_PLACES {
        places.push(format!(
            "and {} more",
            operations.len() - MAX_PATCHED_PLACES
        ));
    }
    places.join(", ")
}
