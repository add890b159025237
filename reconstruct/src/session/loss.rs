//! The ways in which a session is less than all that happened.

use std::collections::BTreeSet;

use mcp_trace_core::names;
use mcp_trace_core::record::{Change, Kind, Record};
use serde_json::Value;

use super::Session;

/// How much of a session was lost or cut, by cause.
#[derive(Default)]
pub(crate) struct Loss {
    /// Records that were dropped while the journal could not be written.
    pub(crate) dropped_records: u64,
    /// Why records were lost that nobody could count.
    pub(crate) uncounted_losses: BTreeSet<String>,
    /// Steps that a writer counted and that are not here.
    pub(crate) missing_steps: u64,
    pub(crate) rows_without_content: u64,
    /// Whether that may be because someone else's instrumentation recorded none.
    pub(crate) has_foreign_messages: bool,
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
        let mut loss = Self {
            dropped_records: count_dropped(session),
            uncounted_losses: causes_of_uncounted(session),
            missing_steps: session.missing_steps(),
            rows_without_content: session.count_changed(Change::Omitted),
            cut_rows: session.count_changed(Change::Cut),
            ..Self::default()
        };
        for row in session.rows().iter() {
            loss.add(&row);
        }
        loss
    }

    fn add(&mut self, row: &Record) {
        match row.attribute_text(names::CUT_BY).as_deref() {
            Some("size") => self.spans_cut_for_size += 1,
            Some("backend") => self.spans_cut_by_backend += 1,
            Some("limit") => self.spans_cut_by_limit += 1,
            _ => {}
        }
        self.guessed_pairs += u64::from(row.is_pairing_guessed());
        self.has_foreign_messages |= row.is_foreign_message();
    }
}

/// The data of each gap, which says how many records it stands for if that is known.
fn gaps(session: &Session) -> impl Iterator<Item = Value> {
    let gaps = session
        .rows()
        .of_kind(Kind::Event)
        .filter(|row| row.is_event(names::GAP));
    gaps.map(|gap| gap.data_value())
}

fn count_dropped(session: &Session) -> u64 {
    gaps(session).filter_map(|gap| gap["lost"].as_u64()).sum()
}

fn causes_of_uncounted(session: &Session) -> BTreeSet<String> {
    let uncounted = gaps(session).filter(|gap| !gap["lost"].is_u64());
    let cause = |gap: Value| gap["reason"].as_str().unwrap_or("a gap says").to_owned();
    uncounted.map(cause).collect()
}
