//! The row that a timeline opens at.

use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::Record;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::session::{Row, is_failure};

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
        self.position_among(rows.iter().map(ShownRow::record), sessions)
    }

    /// The row that was asked for, else what went wrong, else the first call.
    pub(in crate::viewer) fn position_among(
        &self,
        rows: impl Iterator<Item = Row>,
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

        // Of the rows with the lowest rank, the first is the one.
        let rank_of = |row: &Record| {
            let is_span = Some(row.key.span) == self.span;
            let is_in_trace = is_in_trace(row);
            let kind = kinds.iter().position(|is_kind| is_kind(row));
            let may_be_shown_first = is_span || is_in_trace || kind.is_some();
            may_be_shown_first.then_some(Rank {
                is_other_span: !is_span,
                is_other_trace: !is_in_trace,
                kind: kind.unwrap_or(kinds.len()),
            })
        };
        let ranked = rows
            .enumerate()
            .filter_map(|(position, row)| Some((rank_of(&row)?, position)));
        ranked.min().map(|(_, position)| position)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_other_span: bool,
    is_other_trace: bool,
    /// Its place among the kinds of row that are worth a look.
    kind: usize,
}
