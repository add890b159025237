//! The sessions of a snapshot, and the conversations that they make up.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use mcp_trace_core::names;
use mcp_trace_core::units::Micros;

use super::Snapshot;
use crate::store::conversations::{self, ConversationSummary, TraceVisit};
use crate::store::day::DataFile;
use crate::store::index::{Arrival, Index};
use crate::store::summary::Summary;

impl Snapshot {
    /// Every session, the one with the latest activity first. Each has only its own claim to go by
    /// for its conversation.
    pub fn summaries(&self) -> Vec<Summary> {
        let files: Vec<_> = self.files.iter().collect();
        let mut summaries = self.summaries_in(&files);
        for summary in &mut summaries {
            self.discount_doubles(summary);
        }
        Summary::sort_latest_first(&mut summaries);
        summaries
    }

    /// Every conversation, the one with the latest activity first.
    pub fn conversations(&self) -> Vec<ConversationSummary> {
        let files: Vec<_> = self.files.iter().collect();
        conversations::group(self.summaries(), &self.visits_to_shared_traces(&files))
    }

    /// The conversations as far as the journals and the files of some days tell. That is quick in a
    /// large store, but the figures are not those of the whole.
    pub fn conversations_within(&self, times: &RangeInclusive<Micros>) -> Vec<ConversationSummary> {
        let files = self.files_within(times);
        conversations::group(
            self.summaries_in(&files),
            &self.visits_to_shared_traces(&files),
        )
    }

    /// The ids of the sessions that are replays, as far as the journals and the files of some days tell.
    pub fn replays_within(&self, times: &RangeInclusive<Micros>) -> HashSet<String> {
        let may_have_replay = |index: &mut Index| index.may_have_metadata(names::REPLAY_OF);
        let mut files = self.files_within(times);
        files.retain(|file| self.ask(file, may_have_replay) == Some(true));

        let mut replays = HashSet::new();
        for summary in self.summaries_in(&files) {
            if summary.metadata.contains_key(names::REPLAY_OF) {
                replays.insert(summary.id);
            }
        }
        replays
    }

    fn summaries_in(&self, files: &[&DataFile]) -> Vec<Summary> {
        let mut sessions = SummariesById::default();
        for file in files {
            for part in self.ask(file, Index::summaries).unwrap_or_default() {
                sessions.get_or_add(&part.id).merge(part);
            }
        }
        let has_journals = !self.store.is_in_bucket();
        for session in &mut sessions.summaries {
            // The journal of an idle server has no row, and its session is open all the same.
            let may_go_on = session
                .writers
                .iter()
                .any(|writer| self.has_journal_of(writer));
            session.has_lost_its_end = session.starts > session.ends && !may_go_on && has_journals;
        }
        self.visit_journal_rows(|record| {
            let session = sessions.get_or_add(record.session());
            session.has_lost_its_end = false;
            session.add(&record);
        });
        sessions.summaries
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

/// A summary is large, so they are kept in the list that is returned, and not as the map's values.
#[derive(Default)]
struct SummariesById {
    summaries: Vec<Summary>,
    positions: HashMap<String, usize>,
}

impl SummariesById {
    fn get_or_add(&mut self, id: &str) -> &mut Summary {
        if let Some(&position) = self.positions.get(id) {
            return &mut self.summaries[position];
        }
        let position = self.summaries.len();
        self.positions.insert(id.into(), position);
        self.summaries.push(Summary::default());
        &mut self.summaries[position]
    }
}
