//! What two runs of one script show to vary.

use std::collections::{BTreeMap, HashSet};

use mcp_trace_core::path::Path;
use mcp_trace_core::record::Status;
use serde_json::Value;

use super::setting::Setting;
use super::trial::Trial;
use crate::difference::count_differences;
use crate::varying::{Clocks, Ids, Names, Pair, candidates_in, carry_placeholders, loosen};

/// Far beyond the numbers that a routine gives its own ids.
const FIRST_INNER_NAME: usize = 1 << 30;

pub(super) struct Learned {
    /// The recorded ids that were not the same in both runs.
    varying_ids: HashSet<String>,
    /// A placeholder for each known id. No other placeholder fits one of these, so an id that is wrong
    /// in a new way each time is not taken for something that may vary.
    names: Names,
    /// All that looks like an id in what the first run got.
    seen_in_first: HashSet<String>,
    steps: Vec<LearnedStep>,
}

#[derive(Default)]
struct LearnedStep {
    reply: Option<Loosened>,
    state: BTreeMap<Path, Loosened>,
    /// How it ended in each run, if not in the same way. That is never something which may vary.
    endings: Option<[Status; 2]>,
}

struct Loosened {
    /// What the first run gave, with placeholders.
    value: Value,
    /// The recorded times that none of those may stand for.
    deadlines: HashSet<String>,
    /// Whether the second run gave more than those cover.
    has_grown: bool,
}

impl Learned {
    pub(super) fn from(setting: &Setting<'_>, first: &Trial, second: &Trial) -> Self {
        let mut learned = Self {
            varying_ids: varying_ids(&first.ids, &second.ids),
            names: Names::default(),
            seen_in_first: first
                .values()
                .flat_map(|value| candidates_in(&value))
                .collect(),
            steps: Vec::new(),
        };
        let first_ids = first.ids.only(|pair| learned.counts(pair));
        let second_ids = second.ids.only(|pair| learned.counts(pair));
        learned.names = Names::of(&second_ids.only(Pair::is_unmistakable), FIRST_INNER_NAME);

        let recorded_clock = setting.recorded_clock();
        let clocks = Clocks {
            recording: recorded_clock.as_ref(),
            run: &first.clock(&setting.script),
        };
        for (index, step) in setting.script.steps.iter().enumerate() {
            let loosened = |recorded: Option<&Value>, a: &Value, b: &Value, key: &str| {
                let a = first_ids.to_recorded(index).value(a, key);
                let b = second_ids.to_recorded(index).value(b, key);
                let named_b = learned.named(index, &b);
                let value = loosen(&learned.named(index, &a), &named_b, clocks.run);
                Loosened {
                    has_grown: count_differences(&value, &named_b) > 0,
                    value,
                    deadlines: clocks.lost_deadlines(recorded.unwrap_or(&a), &a),
                }
            };
            let in_first = &first.steps[index];
            let in_second = &second.steps[index];

            let mut own = LearnedStep::default();
            if let Some(a) = in_first.status()
                && let Some(b) = in_second.status()
                && a != b
            {
                own.endings = Some([a, b]);
            } else if let Some(a) = in_first.answered()
                && let Some(b) = in_second.answered()
            {
                let recorded = step.turn.reply.get();
                own.reply = Some(loosened(recorded.as_ref(), &a.reply(), &b.reply(), ""));
            }
            for place in &in_second.state {
                let same_place = in_first.state.iter().find(|other| other.path == place.path);
                if let Some(a) = same_place.and_then(|other| other.live_value())
                    && let Some(b) = place.live_value()
                {
                    let value = loosened(place.expected.as_ref(), a, b, place.key());
                    own.state.insert(place.path.clone(), value);
                }
            }
            learned.steps.push(own);
        }
        learned
    }

    /// Whether a pair of a run's is an id.
    pub(super) fn counts(&self, pair: &Pair) -> bool {
        pair.is_needed || self.varying_ids.contains(&pair.recorded)
    }

    /// Whether something that looks like an id in the second run was in the first too.
    pub(super) fn is_steady(&self, text: &str) -> bool {
        self.seen_in_first.contains(text)
    }

    /// How the step ended in each run, if not in the same way.
    pub(super) fn endings_of(&self, step: usize) -> Option<[Status; 2]> {
        self.steps[step].endings
    }

    /// Whether the step's reply or state had more in the second run than in the first.
    pub(super) fn has_grown(&self, step: usize) -> bool {
        let LearnedStep { reply, state, .. } = &self.steps[step];
        reply
            .iter()
            .chain(state.values())
            .any(|part| part.has_grown)
    }

    /// A step's reply, with placeholders for its parts that vary. It has the recorded ids.
    pub(super) fn loosen_reply(&self, step: usize, reply: &Value) -> Value {
        self.carry(step, self.steps[step].reply.as_ref(), reply)
    }

    /// The same for a place of the state after the step.
    pub(super) fn loosen_state(&self, step: usize, path: &Path, value: &Value) -> Value {
        self.carry(step, self.steps[step].state.get(path), value)
    }

    fn carry(&self, step: usize, loosened: Option<&Loosened>, onto: &Value) -> Value {
        let Some(Loosened {
            value, deadlines, ..
        }) = loosened
        else {
            return onto.clone();
        };
        let carried = carry_placeholders(value, &self.named(step, onto), deadlines);
        self.names.to_ids(step).value(&carried, "")
    }

    fn named(&self, step: usize, value: &Value) -> Value {
        self.names.to_names(step).value(value, "")
    }
}

fn varying_ids(first: &Ids, second: &Ids) -> HashSet<String> {
    let mut varying = HashSet::new();
    for pair in second.pairs() {
        let mut in_first = first.of_recorded(&pair.recorded);
        if !in_first.any(|other| other.live == pair.live) {
            varying.insert(pair.recorded.clone());
        }
    }
    varying
}
