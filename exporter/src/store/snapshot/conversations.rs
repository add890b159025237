//! The conversations that the sessions of a snapshot make up.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use mcp_trace_core::units::Micros;

use super::Snapshot;
use crate::store::conversations::{self, ConversationSummary, TraceVisit};
use crate::store::day::DataFile;
use crate::store::index::{Arrival, Index};

impl Snapshot {
    /// Every conversation, the one with the latest activity first.
    pub fn conversations(&self) -> Vec<ConversationSummary> {
        let files: Vec<_> = self.files.iter().collect();
        conversations::group(self.summaries(), &self.visits_to_shared_traces(&files))
    }

    /// The conversations as far as the journals and the files of some days tell. That is quick in a
    /// large store, but the figures are not those of the whole.
    pub fn conversations_within(&self, times: &RangeInclusive<Micros>) -> Vec<ConversationSummary> {
        let files = self.files_within(times);
        let mut sessions = Vec::new();
        self.visit_summaries_in(&files, |session| sessions.push(session));
        conversations::group(sessions, &self.visits_to_shared_traces(&files))
    }

    /// Most traces are one call of one session. Only those that came from elsewhere may be shared.
    fn visits_to_shared_traces(&self, files: &[&DataFile]) -> Vec<TraceVisit> {
        let mut arrived = HashSet::new();
        for file in files {
            for arrival in self.ask(file, Index::arrivals).unwrap_or_default() {
                arrived.insert(arrival.trace);
            }
        }
        let mut visits = Vec::new();
        self.visit_journal_rows(|row| {
            arrived.extend(Arrival::of(&row).map(|arrival| arrival.trace));
            visits.push(TraceVisit::new(row.key.trace, row.session()));
        });
        if arrived.is_empty() {
            return Vec::new();
        }

        for file in files {
            let mut in_file = self.ask(file, Index::visits).unwrap_or_default();
            in_file.retain(|visit| arrived.contains(&visit.trace));
            visits.append(&mut in_file);
        }
        visits
    }
}
