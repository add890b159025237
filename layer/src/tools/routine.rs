//! `session_to_routine`: a recording or a session as a routine, a page at a time.

use mcp_trace_core::error::Result;
use mcp_trace_core::{bail, units};
use mcp_trace_exporter::store::{Snapshot, Summary};
use mcp_trace_reconstruct::routine::{RoutineOptions, write_routine};
use mcp_trace_reconstruct::sources::reference::Found;
use mcp_trace_reconstruct::sources::stored_session::read_session;
use mcp_trace_reconstruct::{Session, text};

use super::MAX_NAME_CHARS;
use super::arguments::Arguments;
use super::caller::Caller;

/// Replies go into a model's context, so a longer routine comes in pages.
const PAGE_BYTES: usize = 16 << 10;

pub(super) fn write_page(caller: &Caller<'_>, arguments: &Arguments) -> Result<String> {
    let snapshot = caller.snapshot()?;
    let found = find_recording(caller, &snapshot, arguments.string("recording"))?;
    let options = RoutineOptions {
        skip_failed: arguments.is_true("skip_failed"),
        skip_read_only: arguments.is_true("skip_read_only"),
    };
    let mut routine = String::new();
    for part in found.trimmed()? {
        routine += &write_routine(&part, options).to_string();
    }

    let pages = split_into_pages(&routine, PAGE_BYTES);
    let number = arguments.number("page").unwrap_or(1).max(1) as usize;
    let Some(page) = pages.get(number - 1) else {
        bail!("the routine has {}", text::count(pages.len(), "page"));
    };
    if number == pages.len() {
        return Ok(page.to_string());
    }
    let next = number + 1;
    let total = pages.len();
    Ok(format!("{page}# continued on page {next} of {total}\n"))
}

/// The recording with this id or name. Without one it is the latest recording of the caller's
/// session, or else that whole session.
fn find_recording(caller: &Caller<'_>, snapshot: &Snapshot, wanted: Option<&str>) -> Result<Found> {
    let own_session = read_session(snapshot, &caller.session_id());
    let session = match wanted {
        Some(wanted) if latest_recording(own_session.summary(), Some(wanted)).is_none() => {
            earlier_session_with(caller, snapshot, &caller.service_name(snapshot), wanted)?
        }
        _ => own_session,
    };
    Ok(Found {
        recording: latest_recording(session.summary(), wanted),
        sessions: vec![session],
        ..Found::default()
    })
}

/// Another session of the service that has the recording, and that the caller may read.
fn earlier_session_with(
    caller: &Caller<'_>,
    snapshot: &Snapshot,
    service: &str,
    wanted: &str,
) -> Result<Session> {
    if caller.may_read_service() {
        for summary in snapshot.summaries() {
            if summary.service != service || latest_recording(&summary, Some(wanted)).is_none() {
                continue;
            }
            let session = read_session(snapshot, &summary.id);
            // A session over HTTP is someone else's.
            if !session.rows().iter().any(|row| row.is_over_http()) {
                return Ok(session);
            }
        }
    }
    let name = text::clip(wanted, MAX_NAME_CHARS);
    bail!("you have no recording {name:?}")
}

/// The id of a session's latest recording, or of the latest with the wanted id or name.
fn latest_recording(summary: &Summary, wanted: Option<&str>) -> Option<String> {
    let found = summary.recordings.iter().rfind(|recording| match wanted {
        Some(wanted) => recording.id == wanted || recording.name.as_deref() == Some(wanted),
        None => true,
    })?;
    Some(found.id.clone())
}

/// Each page ends with a whole line, unless one line is longer than a page.
fn split_into_pages(text: &str, max_bytes: usize) -> Vec<&str> {
    let mut pages = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let fitting = units::prefix(rest, max_bytes);
        let is_last_page = fitting.len() == rest.len();
        let length = match fitting.rfind('\n') {
            Some(line_break) if !is_last_page => line_break + 1,
            _ => fitting.len(),
        };
        pages.push(&rest[..length]);
        rest = &rest[length..];
    }
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_end_at_lines_where_they_can() {
        assert_eq!(split_into_pages("a\nbc\nd\ne", 6), ["a\nbc\n", "d\ne"]);
        assert_eq!(split_into_pages("abcde\n", 4), ["abcd", "e\n"]);
        assert!(split_into_pages("", 4).is_empty());
    }
}
