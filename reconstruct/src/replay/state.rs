//! Compares the state that a replay's server recorded with the expected one.

use std::collections::{BTreeSet, HashMap};

use mcp_trace_core::path::Path;
use mcp_trace_core::record::Kind;
use serde_json::Value;

use super::handles::Handles;
use super::options::Replacement;
use super::report::{StepReport, StepVerdict};
use super::rules::replace_in_value;
use super::script::{Script, ScriptStep};
use super::source::Source;
use crate::compare::{Difference, differences, state_path};
use crate::routine::StateValue;
use crate::session::Session;
use crate::session::state::{StateWalk, States, outermost};

/// What it takes to know which state a run should have.
pub(super) struct StateCheck<'a> {
    pub(super) source: &'a Source,
    pub(super) script: &'a Script,
    pub(super) handles: &'a Handles,
    pub(super) replacements: &'a [Replacement],
}

impl StateCheck<'_> {
    /// Whether the source says anything about state.
    pub(super) fn is_needed(&self) -> bool {
        match self.source {
            Source::Session(session) => session.rows().iter().any(|row| row.kind == Kind::State),
            Source::Routine(_) => {
                let mut steps = self.script.steps.iter();
                steps.any(|step| !step.expected_state.is_empty())
            }
        }
    }

    /// Adds the differences in state to the reports, however often it is called. Returns the names
    /// of the states that the server had not recorded where they were expected.
    pub(super) fn compare(&self, live: &Session, reports: &mut [StepReport]) -> BTreeSet<String> {
        let settled_at = settling_steps(live);
        let mut live_walk = StateWalk::new(live);
        let mut recorded_walk = match self.source {
            Source::Session(session) => Some(StateWalk::new(session)),
            Source::Routine(_) => None,
        };

        let mut unrecorded = BTreeSet::new();
        for (step, report) in self.script.steps.iter().zip(reports) {
            let mut changed = match &mut recorded_walk {
                Some(walk) => walk.advance(step.turn.settled_at),
                None => Vec::new(),
            };
            let Some(&live_step) = report.request_id.and_then(|id| settled_at.get(&id)) else {
                continue;
            };
            let live_changed = live_walk.advance(live_step);
            report.live_state = StateValue::read_all(live_walk.states(), &live_changed);
            if report.verdict == StepVerdict::Setup {
                continue;
            }

            // A session is compared wherever either run changed something, and a routine where it
            // says.
            changed.extend(live_changed);
            let expectations = match &recorded_walk {
                Some(walk) => self.recorded_values(walk.states(), changed),
                None => step.expected_state.clone(),
            };

            let mut found = Vec::new();
            for expected in expectations {
                if let Some(actual) = live_walk.states().get(&expected.path) {
                    found.extend(self.differences_at(step, expected, actual));
                } else {
                    unrecorded.insert(state_name(&expected.path));
                }
            }
            report.add_differences_again(found);
        }
        unrecorded
    }

    fn recorded_values(&self, states: &States, changed: Vec<Path>) -> Vec<StateValue> {
        let mut values = StateValue::read_all(states, &outermost(changed));
        for expected in &mut values {
            if let Some(value) = &mut expected.value {
                replace_in_value(value, self.replacements);
            }
        }
        values
    }

    fn differences_at(
        &self,
        step: &ScriptStep,
        expected: StateValue,
        actual: Option<&Value>,
    ) -> Vec<Difference> {
        let StateValue { path, mut value } = expected;
        if let Some(value) = &mut value {
            self.handles
                .apply(value, path.last_key().unwrap_or_default());
        }

        // A routine writes `null` for a value that is gone.
        if step.is_partial && value == Some(Value::Null) && actual.is_none() {
            return Vec::new();
        }
        differences(
            state_path(&path),
            value.as_ref(),
            actual,
            &self.script.ignore,
        )
    }
}

/// For each request of the run, by its id, the step at which its effect on the state is complete.
fn settling_steps(live: &Session) -> HashMap<u64, u64> {
    let mut steps = HashMap::new();
    for turn in live.turns() {
        if let Some(id) = &live.row(turn.row).request_id
            && let Ok(id) = id.parse()
        {
            steps.insert(id, turn.settled_at);
        }
    }
    steps
}

/// A path into the state begins with a state's name.
fn state_name(path: &Path) -> String {
    let first_segment: Path = path.segments().iter().take(1).cloned().collect();
    first_segment.to_string()
}
