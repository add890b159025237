//! The timeline: a header, then a line for each step, with what happened inside a call beneath it.

mod writer;

use std::fmt;

use mcp_trace_core::ids::TraceId;

use super::conversation_header::{Subject, conversation_header};
use super::{Style, header};
use crate::session::{Interleaving, RowId, Session, is_failure};
use writer::TimelineWriter;

/// One session, or several together, as text.
pub struct Timeline<'a> {
    /// What is shown.
    pub merged: &'a Interleaving<'a>,
    /// Why the sessions are shown together, with a column for the server. `None` for one session.
    pub subject: Option<Subject>,
    /// How it is shown.
    pub style: Style,
    /// Whether payloads are whole, and every log line and change of state is shown.
    pub full: bool,
    /// Whether only failures are shown.
    pub errors_only: bool,
    /// Whether some tools have been left out of the sessions.
    pub lacks_calls: bool,
    /// The trace to highlight.
    pub trace: Option<TraceId>,
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timeline = Timeline {
            merged: &Interleaving::new(std::slice::from_ref(self)),
            subject: None,
            style: Style::default(),
            full: false,
            errors_only: false,
            lacks_calls: false,
            trace: None,
        };
        timeline.fmt(f)
    }
}

impl fmt::Display for Timeline<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let merged = self.merged;
        let Some(first) = merged.sessions().first() else {
            return Ok(());
        };
        let header = match self.subject {
            Some(subject) => conversation_header(merged, subject, self.style),
            None => header(first, self.style),
        };
        writeln!(out, "{header}")?;

        let mut rows = merged.top_level();
        if rows.is_empty() {
            return writeln!(out, "Nothing began in that time.");
        }
        if self.errors_only {
            rows.retain(|&row| contains_failure(merged, row));
            if rows.is_empty() {
                return writeln!(out, "No step failed.");
            }
        }

        let mut writer = TimelineWriter::new(out, self, first.summary().first);
        for row in rows {
            writer.write_row(row, 0)?;
        }
        Ok(())
    }
}

/// Whether a row, or any row inside it, failed.
fn contains_failure(merged: &Interleaving<'_>, row: RowId) -> bool {
    let mut children = merged.children_of(row).into_iter();
    is_failure(&merged.row(row)) || children.any(|child| contains_failure(merged, child))
}
