//! The ways in which a session is less than all that happened.

use std::collections::BTreeSet;

use mcp_trace_core::names;
use mcp_trace_core::record::{Change, Record};
use serde_json::Value;

use super::Session;

/// How much of a session was lost or cut, by cause.
pub(crate) struct Loss {
    /// Records that were dropped while the journal could not be written.
    pub(crate) dropped_records: u64,
    /// Why records were lost that nobody could count.
    pub(crate) uncounted_losses: BTreeSet<String>,
    /// Steps that a writer counted and that are not here.
    pub(crate) missing_steps: u64,
    pub(crate) rows_without_content: u64,
    pub(crate) cut_rows: u64,
    /// Spans that the exporter cut, to stay within the size that the OTLP receiver takes.
    pub(crate) spans_cut_for_size: u64,
    pub(crate) spans_cut_by_backend: u64,
    /// Spans that the exporter cut, because a variable limits the length of values.
    pub(crate) spans_cut_by_limit: u64,
    /// Requests that may have been given another's response.
    pub(crate) guessed_pairs: u64,
}

impl Loss {
    pub(crate) fn of(session: &Session) -> Self {
        Self {
            dropped_records: count_dropped(session),
            uncounted_losses: causes_of_uncounted(session),
            missing_steps: session.missing_steps(),
            rows_without_content: session.count_changed(Change::Omitted),
            cut_rows: session.count_changed(Change::Cut),
            spans_cut_for_size: count_cut_by(session, "size"),
            spans_cut_by_backend: count_cut_by(session, "backend"),
            spans_cut_by_limit: count_cut_by(session, "limit"),
            guessed_pairs: count_guessed_pairs(session),
        }
    }
}

/// The data of each gap, which says how many records it stands for if that is known.
fn gaps(session: &Session) -> impl Iterator<Item = Value> {
    let gaps = session.rows().iter().filter(|row| row.is_event(names::GAP));
    gaps.map(Record::data_value)
}

fn count_dropped(session: &Session) -> u64 {
    gaps(session).filter_map(|gap| gap["lost"].as_u64()).sum()
}

fn causes_of_uncounted(session: &Session) -> BTreeSet<String> {
    let uncounted = gaps(session).filter(|gap| !gap["lost"].is_u64());
    let cause = |gap: Value| gap["reason"].as_str().unwrap_or("a gap says").to_owned();
    uncounted.map(cause).collect()
}

fn count_cut_by(session: &Session, cause: &str) -> u64 {
    let rows = session.rows().iter();
    let causes = rows.filter_map(|row| row.attribute_text(names::CUT_BY));
    causes.filter(|found| found == cause).count() as u64
}

fn count_guessed_pairs(session: &Session) -> u64 {
    let rows = session.rows().iter();
    rows.filter(|row| row.is_pairing_guessed()).count() as u64
}
