//! Compares the state that a replay's server recorded with the expected one.

use std::collections::{BTreeSet, HashMap};

use super::plan::replace_in;
use super::report::Verdict;
use super::run::Run;
use super::script::Source;
use crate::Session;
use crate::compare::{differences, state_path};
use crate::replay::old_client::Link;
use crate::session::state::{StateWalk, outermost};

impl Run<'_> {
    pub(super) fn has_state(&self) -> bool {
        match self.source {
            Source::Session(session) => session
                .rows
                .iter()
                .any(|row| row.kind == mcp_trace_core::record::Kind::State),
            Source::Routine(_) => self
                .script
                .turns
                .iter()
                .any(|turn| !turn.expected_state.is_empty()),
        }
    }

    /// The server's own record of this run.
    pub(super) fn server_session(&self) -> Option<Session> {
        let snapshot = self.store.snapshot().ok()?;
        let id = match &self.client.link {
            Link::Process(_) => {
                snapshot
                    .summaries()
                    .into_iter()
                    .filter(|summary| summary.requests > 0)
                    .min_by_key(|summary| summary.first)?
                    .id
            }
            #[cfg(feature = "http")]
            Link::Http(http) => snapshot
                .traces(http.trace..=http.trace)
                .pop_first()?
                .1
                .pop_first()?,
        };
        Some(Session::new(snapshot.session(&id)))
    }

    /// Adds the differences in state to the steps. Returns the names of the states that the server did not record.
    pub(super) fn compare_state(&mut self, live: &Session) -> BTreeSet<String> {
        let live_turns: HashMap<_, _> = live
            .turns()
            .into_iter()
            .filter_map(|turn| {
                Some((
                    live.rows[turn.row]
                        .request_id
                        .as_deref()?
                        .parse::<u64>()
                        .ok()?,
                    turn,
                ))
            })
            .collect();
        let (mut live_walk, mut unrecorded) = (StateWalk::new(live), BTreeSet::new());
        let mut recorded_walk = if let Source::Session(session) = self.source {
            Some(StateWalk::new(session))
        } else {
            None
        };
        for (turn, step) in self.script.turns.iter().zip(&mut self.steps) {
            let mut touched = recorded_walk
                .as_mut()
                .map_or(Vec::new(), |walk| walk.advance(turn.settled_at));
            let Some(live_turn) = live_turns.get(&step.request_id) else {
                continue;
            };
            let live_touched = live_walk.advance(live_turn.settled_at);
            step.live_state = live_touched
                .iter()
                .filter_map(|path| Some((path.clone(), live_walk.states.get(path)?.cloned())))
                .collect();
            touched.extend(live_touched);
            let expected = match &recorded_walk {
                Some(walk) => outermost(touched)
                    .into_iter()
                    .filter_map(|path| Some((path.clone(), walk.states.get(&path)?.cloned())))
                    .collect(),
                None => turn.expected_state.clone(),
            };
            let mut found = Vec::new();
            for (path, mut value) in expected
                .into_iter()
                .filter(|_| step.verdict != Verdict::Setup)
            {
                let Some(actual) = live_walk.states.get(&path) else {
                    unrecorded.insert(
                        mcp_trace_core::path::Path(path.0.into_iter().take(1).collect())
                            .to_string(),
                    );
                    continue;
                };
                if let Some(value) = &mut value {
                    replace_in(
                        value,
                        if recorded_walk.is_some() {
                            &self.options.replace
                        } else {
                            &[]
                        },
                    );
                    self.handles
                        .apply(value, path.last_key().unwrap_or_default());
                }
                // A routine writes `null` for a value that is gone.
                let actual = actual.or(value
                    .as_ref()
                    .filter(|value| value.is_null() && turn.is_partial));
                found.extend(differences(
                    state_path(&path),
                    value.as_ref(),
                    actual,
                    &self.script.ignore,
                ));
            }
            step.differences
                .retain(|known| !found.iter().any(|new| new.path == known.path));
            step.add(found);
        }
        unrecorded
    }
}
