//! Which steps a step depends on, as far as the recording shows.

use std::collections::{HashMap, HashSet};

use mcp_trace_core::path::for_each_leaf;

use super::shrink::Steps;
use crate::difference::scalar_text;
use crate::replay::script::Script;
use crate::tokens;
use crate::varying::{Ids, Pair, candidates_in, for_each_text};

pub(super) struct Sources {
    /// For each step, the earlier ones whose replies made the ids that it sends.
    by_step: Vec<Vec<usize>>,
}

impl Sources {
    /// `ids` are those of a run of the whole script.
    pub(super) fn of(script: &Script, ids: &Ids) -> Self {
        // `None` for a value that the client brought along itself.
        let mut makers = HashMap::<String, Option<usize>>::new();
        let mut by_step = Vec::new();
        for (index, (step, params)) in script.steps.iter().zip(script.requests()).enumerate() {
            let mut sources = Vec::new();
            for candidate in candidates_in(&params) {
                let is_followed =
                    |pair: &&Pair| pair.is_needed && pair.since < index && pair.is_unmistakable();
                let followed = ids
                    .of_recorded(&candidate)
                    .rfind(is_followed)
                    .map(|pair| pair.since);
                let maker = *makers.entry(candidate).or_default();
                sources.extend(maker.or(followed));
            }
            sources.retain(|&source| !script.steps[source].is_initialize());
            by_step.push(sources);

            for candidate in step.turn.reply.get().iter().flat_map(candidates_in) {
                makers.entry(candidate).or_insert(Some(index));
            }
        }
        Self { by_step }
    }

    /// The steps with all that they depend on.
    pub(super) fn add_to(&self, mut steps: Steps) -> Steps {
        let mut unvisited = Vec::from_iter(steps.iter().copied());
        while let Some(step) = unvisited.pop() {
            for &source in &self.by_step[step] {
                if steps.insert(source) {
                    unvisited.push(source);
                }
            }
        }
        steps
    }
}

/// For each argument of the target, the first of these steps that has the same value as an argument
/// or as a word of its reply. That is likely the call which made the thing of that name.
pub(super) fn first_mentions(script: &Script, target: usize, steps: &[usize]) -> Steps {
    let mut unmentioned = argument_values(script, target);
    let mut mentions = Steps::new();
    for &index in steps {
        let mut mentioned = argument_values(script, index);
        if let Some(reply) = &script.steps[index].turn.reply.get() {
            for_each_text(reply, "", &mut |_, text| {
                mentioned.extend(tokens::split(text).into_iter().map(String::from));
            });
        }
        if !unmentioned.is_disjoint(&mentioned) {
            unmentioned.retain(|value| !mentioned.contains(value));
            mentions.insert(index);
        }
    }
    mentions
}

pub(super) fn has_arguments(script: &Script, step: usize) -> bool {
    !argument_values(script, step).is_empty()
}

pub(super) fn is_same_call(script: &Script, step: usize, other: usize) -> bool {
    script.steps[step].turn.name() == script.steps[other].turn.name()
        && argument_values(script, step) == argument_values(script, other)
}

fn argument_values(script: &Script, step: usize) -> HashSet<String> {
    let params = script.steps[step].turn.params.get().unwrap_or_default();
    let mut arguments = params.get("arguments").unwrap_or(&params["uri"]).clone();
    let mut values = HashSet::new();
    for_each_leaf(&mut arguments, "", &mut |_, leaf| {
        values.extend(scalar_text(leaf));
    });
    values
}
