//! Reads, for each step of a run, the places of the state that are to be compared.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use mcp_trace_core::path::{Path, Segment};
use mcp_trace_core::record::Kind;
use serde_json::{Map, Value, json};

use super::script::{Role, Script, ScriptStep};
use super::source::Source;
use super::trial::{Answered, StatePlace, TriedStep};
use super::watched::{self, WatchedStates};
use crate::compare::state_path;
use crate::replacement::{replace_in_key, replace_in_value};
use crate::routine::StateValue;
use crate::session::Session;
use crate::session::state::{StateWalk, outermost};
use crate::varying::IdFinder;

/// What it takes to know which state a run should have.
pub(super) struct StateReading<'a> {
    pub(super) source: &'a Source,
    pub(super) script: &'a Script,
}

impl StateReading<'_> {
    /// Whether the source says anything about state.
    pub(super) fn is_needed(&self) -> bool {
        let mut sessions = self.source.sessions().iter();
        let mut steps = self.script.steps.iter();
        sessions.any(|session| session.rows().has_kind(Kind::State))
            || steps.any(|step| !step.expected_state().is_empty())
    }

    /// Gives each step of one server its places, however often it is called. Returns a note for each
    /// of a session's states that could not always be compared.
    pub(super) fn read(
        &self,
        server: usize,
        record: Option<&Session>,
        tried_steps: &mut [TriedStep],
        finder: &mut IdFinder,
    ) -> Vec<String> {
        let session = self.script.servers[server]
            .session
            .map(|index| &self.source.sessions()[index]);
        let mut recorded_walk = session.map(StateWalk::new);
        let expected_names = self.names_in_routine();
        let mut live = LiveStates::new(record);

        let mut unknown = BTreeSet::new();
        for (index, step) in self.script.steps_of(server) {
            let recorded_changes = recorded_walk
                .as_mut()
                .map(|walk| walk.advance(step.turn.settled_at));
            let Some(tried) = tried_steps.get_mut(index) else {
                break;
            };
            let Some(answered) = tried.answered() else {
                continue;
            };

            let left_out = match (session, &recorded_walk) {
                (Some(session), Some(walk)) => {
                    watched::left_out_in_session(session, walk.states(), step)
                }
                _ if watched::name_of(step).is_some_and(|name| expected_names.contains(&*name)) => {
                    Some(watched::left_out_by_environment())
                }
                _ => None,
            };
            let live_changes = live.advance(step, answered, left_out.as_deref());
            tried.changed_state = live_changes
                .iter()
                .filter_map(|path| live.read(path))
                .collect();

            let mut expectations = match (&recorded_walk, recorded_changes) {
                (Some(walk), Some(paths)) => StateValue::read_all(walk.states(), &paths),
                _ => step.expected_state().to_vec(),
            };
            self.apply_replacements(&mut expectations);
            find_ids_in_new_keys(index, &expectations, &tried.changed_state, finder);
            if !matches!(step.role, Role::Compare) {
                expectations.clear();
            } else if let Some(walk) = &recorded_walk {
                // A session is compared wherever either run changed something, and a routine where it
                // says.
                let to_recorded = finder.ids().to_recorded(index);
                let paths = live_changes.iter().map(|path| to_recorded.path(path));
                self.add_places(&mut expectations, paths, walk);
            }

            tried.state = places(index, expectations, &live, finder);
            for place in tried.state.iter().filter(|place| place.live.is_none()) {
                let ignored = self.script.ignore.for_call(step.turn.name());
                if session.is_some() && !ignored.covers_any_of(&state_path(&place.path)) {
                    unknown.insert(state_name(&place.path));
                }
            }
        }
        notes_on(unknown, record.is_some())
    }

    /// The names of the states that a routine expects something of.
    fn names_in_routine(&self) -> HashSet<Cow<'_, str>> {
        let expectations = self
            .script
            .steps
            .iter()
            .flat_map(|step| step.expected_state());
        expectations
            .filter_map(|expected| Some(expected.path.segments().first()?.text()))
            .collect()
    }

    fn apply_replacements(&self, values: &mut [StateValue]) {
        let replacements = &self.script.replacements;
        for expected in values {
            expected.path = expected
                .path
                .with_keys(|key| replace_in_key(key, replacements));
            if let Some(value) = &mut expected.value {
                replace_in_value(value, replacements);
            }
        }
    }

    /// Adds what the recording has at these paths, and leaves only the outermost of all places.
    fn add_places(
        &self,
        expectations: &mut Vec<StateValue>,
        paths: impl Iterator<Item = Path>,
        walk: &StateWalk<'_>,
    ) {
        let known: BTreeSet<_> = expectations
            .iter()
            .map(|expected| expected.path.clone())
            .collect();
        let all = outermost(paths.chain(known.iter().cloned()).collect());
        expectations.retain(|expected| all.binary_search(&expected.path).is_ok());

        let new_paths: Vec<_> = all
            .into_iter()
            .filter(|path| !known.contains(path))
            .collect();
        let mut added = StateValue::read_all(walk.states(), &new_paths);
        self.apply_replacements(&mut added);
        expectations.append(&mut added);
        expectations.sort_by(|a, b| a.path.cmp(&b.path));
    }
}

/// A path may end in an id that no reply has shown. It is then among the keys that the step added to
/// the live state.
fn find_ids_in_new_keys(
    step: usize,
    expectations: &[StateValue],
    changed: &[StateValue],
    finder: &mut IdFinder,
) {
    for expected in expectations {
        let live_path = finder.ids().to_live(step).path(&expected.path);
        if let [parent @ .., Segment::Key(key)] = live_path.segments()
            && let Some(value) = &expected.value
            && changed.iter().all(|place| place.path != live_path)
        {
            let mut siblings = Map::new();
            for place in changed {
                if let [own_parent @ .., Segment::Key(own_key)] = place.path.segments()
                    && let Some(own_value) = &place.value
                    && own_parent == parent
                {
                    siblings.insert(own_key.clone(), own_value.clone());
                }
            }
            finder.search(step, "", &json!({key: value}), &siblings.into());
        }
    }
}

fn places(
    step: usize,
    expectations: Vec<StateValue>,
    live: &LiveStates<'_>,
    finder: &mut IdFinder,
) -> Vec<StatePlace> {
    let mut places = Vec::new();
    for StateValue { path, value } in expectations {
        let place = StatePlace {
            live: live.read(&finder.ids().to_live(step).path(&path)),
            path,
            expected: value,
        };
        if let Some(expected) = &place.expected
            && let Some(live) = place.live_value()
        {
            finder.search(step, place.key(), expected, live);
        }
        places.push(place);
    }
    places
}

fn notes_on(unknown_states: BTreeSet<String>, has_record: bool) -> Vec<String> {
    if !has_record && !unknown_states.is_empty() {
        return vec![format!(
            "State was not compared ({}): the server has no mcp-trace layer, or records to another store.",
            Vec::from_iter(unknown_states).join(", ")
        )];
    }
    let note = |name| {
        format!(
            "The state {name} was not compared at every step: this run had not recorded it there."
        )
    };
    unknown_states.into_iter().map(note).collect()
}

/// The states of a live server: those in its own record, and else those that its results stand for.
struct LiveStates<'a> {
    walk: Option<StateWalk<'a>>,
    /// For each request of the run, by its id, the step at which its effect on the state is complete.
    settled_at: HashMap<u64, u64>,
    watched: WatchedStates,
}

impl<'a> LiveStates<'a> {
    fn new(record: Option<&'a Session>) -> Self {
        let mut settled_at = HashMap::new();
        if let Some(record) = record {
            for turn in record.turns() {
                if let Some(id) = &record.row(turn.row).request_id
                    && let Ok(id) = id.parse()
                {
                    settled_at.insert(id, turn.settled_at);
                }
            }
        }
        Self {
            walk: record.map(StateWalk::new),
            settled_at,
            watched: WatchedStates::default(),
        }
    }

    /// Moves past a step, and returns the places that it changed. With `left_out`, the step's result is
    /// a state.
    fn advance(
        &mut self,
        step: &ScriptStep,
        answered: &Answered,
        left_out: Option<&[Path]>,
    ) -> Vec<Path> {
        let mut changed = Vec::new();
        if let Some(walk) = &mut self.walk
            && let Some(&settled_at) = self.settled_at.get(&answered.request_id)
        {
            changed = walk.advance(settled_at);
        }
        if let Some(left_out) = left_out
            && let Some(name) = watched::name_of(step)
            && self.own(&Path::key(&name)).is_none()
        {
            changed.extend(self.watched.take(&name, answered, left_out));
        }
        changed
    }

    fn own(&self, path: &Path) -> Option<Option<&Value>> {
        self.walk.as_ref()?.states().get(path)
    }

    /// `None` if the state is not known.
    fn read(&self, path: &Path) -> Option<StateValue> {
        let value = self.own(path).or_else(|| self.watched.get(path))?;
        Some(StateValue {
            path: path.clone(),
            value: value.cloned(),
        })
    }
}

/// A path into the state begins with a state's name.
pub(super) fn state_name(path: &Path) -> String {
    let first_segment: Path = path.segments().iter().take(1).cloned().collect();
    first_segment.to_string()
}
