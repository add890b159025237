//! The row that a timeline opens at.

use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::Record;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::session::is_failure;

use super::ShownRow;

/// What the timeline was asked for by.
#[derive(Default)]
pub(in crate::viewer) struct Focus {
    pub(in crate::viewer) trace: Option<TraceId>,
    pub(in crate::viewer) span: Option<SpanId>,
    /// In the first session.
    pub(in crate::viewer) step: Option<u64>,
}

impl Focus {
    pub(super) fn position_in(&self, rows: &[ShownRow<'_>], sessions: &[Session]) -> Option<usize> {
        if let Some(step) = self.step {
            let is_step =
                |row: &ShownRow<'_>| row.session.numbers_of(row.id.row).start == Some(step);
            return rows.iter().position(is_step);
        }
        let records: Vec<_> = rows.iter().map(|row| row.record).collect();
        self.position_among(&records, sessions)
    }

    /// The row that was asked for, else what went wrong, else the first call.
    pub(in crate::viewer) fn position_among(
        &self,
        rows: &[&Record],
        sessions: &[Session],
    ) -> Option<usize> {
        let suspect_of = |session: &Session| Some(session.row(session.suspects().first()?).key);
        let suspects: Vec<_> = sessions.iter().filter_map(suspect_of).collect();

        let is_in_trace = |row: &Record| Some(row.key.trace) == self.trace;
        let is_suspect = |row: &Record| suspects.contains(&row.key);
        let is_failed_call = |row: &Record| row.is_call() && row.has_failed();
        // The most telling first.
        let kinds: [&dyn Fn(&Record) -> bool; 5] = [
            &is_suspect,
            &Record::is_unanswered,
            &is_failed_call,
            &is_failure,
            &Record::is_call,
        ];

        let first =
            |is_wanted: &dyn Fn(&Record) -> bool| rows.iter().position(|row| is_wanted(row));
        if let Some(span) = self.span
            && let Some(position) = first(&|row| row.key.span == span)
        {
            return Some(position);
        }
        if let Some(first_in_trace) = first(&is_in_trace) {
            let in_trace =
                |is_kind: &&dyn Fn(&Record) -> bool| first(&|row| is_in_trace(row) && is_kind(row));
            return kinds.iter().find_map(in_trace).or(Some(first_in_trace));
        }
        kinds.into_iter().find_map(first)
    }
}
