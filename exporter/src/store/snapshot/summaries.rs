//! The summary of each session of a snapshot, put together from its parts in files and journals.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use mcp_trace_core::names;
use mcp_trace_core::units::Micros;

use super::Snapshot;
use crate::store::day::DataFile;
use crate::store::index::{Index, IndexedSummaries, session_key};
use crate::store::summary::Summary;

impl Snapshot {
    /// Every session, the one with the latest activity first. Each has only its own claim to go by
    /// for its conversation.
    pub fn summaries(&self) -> Vec<Summary> {
        let mut summaries = Vec::new();
        self.visit_summaries(|summary| summaries.push(summary));
        Summary::sort_latest_first(&mut summaries);
        summaries
    }

    /// Gives `visit` the same summaries, in no order. In a large store this is far quicker, as long as
    /// few of them are kept.
    pub fn visit_summaries(&self, mut visit: impl FnMut(Summary)) {
        let files: Vec<_> = self.files.iter().collect();
        self.visit_summaries_in(&files, |mut summary| {
            self.discount_doubles(&mut summary);
            visit(summary);
        });
    }

    /// The ids of the sessions that are replays, as far as the journals and the files of some days tell.
    pub fn replays_within(&self, times: &RangeInclusive<Micros>) -> HashSet<String> {
        let may_have_replay = |index: &mut Index| index.may_have_metadata(names::REPLAY_OF);
        let mut files = self.files_within(times);
        files.retain(|file| self.ask(file, may_have_replay) == Some(true));

        let mut replays = HashSet::new();
        self.visit_summaries_in(&files, |summary| {
            if summary.metadata.contains_key(names::REPLAY_OF) {
                replays.insert(summary.id);
            }
        });
        replays
    }

    /// Gives `visit` each session, as far as the journals and these files tell.
    pub(super) fn visit_summaries_in(&self, files: &[&DataFile], mut visit: impl FnMut(Summary)) {
        let mut in_files = Vec::new();
        for file in files {
            in_files.extend(self.ask(file, Index::summaries));
        }
        let in_journals = self.summaries_in_journals();
        let mut parts_to_come = count_parts(&in_files, &in_journals);

        // A session is held only until its last part has come.
        let mut waiting = HashMap::<String, Summary>::new();
        for mut session in in_files.iter().flat_map(IndexedSummaries::iter) {
            let to_come = parts_to_come.entry(session_key(&session.id)).or_default();
            *to_come = to_come.saturating_sub(1);
            if let Some(mut earlier) = waiting.remove(&session.id) {
                earlier.merge(session);
                session = earlier;
            }
            if *to_come == 0 {
                visit(self.check_for_lost_end(session));
            } else {
                waiting.insert(session.id.clone(), session);
            }
        }
        // A session with rows in a journal goes on there, so it has not lost its end.
        for (id, part) in in_journals {
            let mut session = waiting.remove(&id).unwrap_or_default();
            session.merge(part);
            visit(session);
        }
        // Where two ids have one key, its count has reached zero only for the one that came last.
        for session in waiting.into_values() {
            visit(self.check_for_lost_end(session));
        }
    }

    fn summaries_in_journals(&self) -> HashMap<String, Summary> {
        let mut sessions = HashMap::<String, Summary>::new();
        self.visit_journal_rows(|row| {
            sessions.entry(row.session().into()).or_default().add(&row);
        });
        sessions
    }

    /// For a session that has no row in a journal.
    fn check_for_lost_end(&self, mut session: Summary) -> Summary {
        let has_journals = !self.store.is_in_bucket();
        // The journal of an idle server has no row, and its session is open all the same.
        let mut writers = session.writers.iter();
        let may_go_on = writers.any(|writer| self.has_journal_of(writer));
        session.has_lost_its_end = session.starts > session.ends && !may_go_on && has_journals;
        session
    }
}

/// The number of parts that there are for each session's key.
fn count_parts(
    in_files: &[IndexedSummaries],
    in_journals: &HashMap<String, Summary>,
) -> HashMap<u64, u32> {
    let keys_in_files = in_files.iter().flat_map(IndexedSummaries::keys);
    let keys_in_journals = in_journals.keys().map(|id| session_key(id));
    let mut counts = HashMap::new();
    for key in keys_in_files.chain(keys_in_journals) {
        *counts.entry(key).or_default() += 1;
    }
    counts
}
