//! A journal's backlog: the spans in it that have yet to be sent over OTLP.

use std::ops::ControlFlow;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use crate::journal::{JournalDir, JournalOutput, JournalPosition, Liveness, SavedRoute};
use crate::otlp::Route;

/// What a journal's header keeps of a route, so that any process can tell which of its rows go
/// where.
pub(super) fn route_to_save(route: &Route, account: String) -> SavedRoute {
    SavedRoute {
        destination: route.destination.clone(),
        account: Some(account),
        label: route.label.clone(),
        capture: route.capture,
        ratio: route.ratio,
        max_value_chars: route.max_value_chars,
    }
}

/// The route that a journal's writer was given, if it had one.
pub(super) fn route_of(journal: &JournalDir) -> Option<Route> {
    let saved = journal.header.otlp.clone()?;
    Some(Route {
        destination: saved.destination,
        label: saved.label,
        capture: saved.capture,
        ratio: saved.ratio,
        max_value_chars: saved.max_value_chars,
    })
}

/// Where a journal's spans go, in words.
pub(super) fn endpoint(journal: &JournalDir) -> Option<String> {
    route_of(journal).map(|route| route.label)
}

/// Gives `visit` each row that has yet to be sent.
pub(super) fn visit(
    journal: &JournalDir,
    mut visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let Some(route) = route_of(journal) else {
        return Ok(());
    };
    let writer = journal.liveness();
    let mut cursor = journal.cursor(JournalOutput::Otlp)?;
    let stretch = journal.stretch(cursor.position, JournalPosition::FINISHED)?;

    cursor.read_to_end(&stretch, writer, |record| {
        if route.carries(&record) {
            visit(record)?;
        }
        Ok(())
    })
}

pub(super) fn count(journal: &JournalDir) -> Result<u64> {
    let mut spans = 0;
    visit(journal, |_| {
        spans += 1;
        Ok(())
    })?;
    Ok(spans)
}

/// Whether a dead writer left any span to send. Unlike [`count`], this stops at the first one.
pub(super) fn is_left_by_dead_writer(journal: &JournalDir) -> Result<bool> {
    let Some(route) = route_of(journal) else {
        return Ok(false);
    };
    let mut cursor = journal.cursor(JournalOutput::Otlp)?;
    let stretch = journal.stretch(cursor.position, JournalPosition::FINISHED)?;

    let reached_end = cursor.read_while(&stretch, |record| {
        if route.carries(&record) {
            Ok(ControlFlow::Break(()))
        } else {
            Ok(ControlFlow::Continue(()))
        }
    })?;
    if !reached_end {
        return Ok(true);
    }

    let open_rows = cursor.finish(&stretch, Liveness::Dead);
    Ok(open_rows.iter().any(|record| route.carries(record)))
}
