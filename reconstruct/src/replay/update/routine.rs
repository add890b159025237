//! A routine's new expectations, written so that the next run meets them too: with the ids that the
//! later steps use, and with placeholders for what varies.

use std::collections::HashSet;

use mcp_trace_core::path::Path;
use serde_json::Value;

use crate::compare::state_path;
use crate::raw_json::RawJson;
use crate::replay::replayer::RunDetails;
use crate::replay::report::Report;
use crate::replay::script::Role;
use crate::replay::secrets::{mask_at, masked_response};
use crate::replay::trial::{Answered, StatePlace, TriedStep};
use crate::routine::{Routine, StateValue, StepUpdate, drop_repeated_text, text_of};
use crate::session::state::outermost;
use crate::session::turn::reply_of;
use crate::varying::{
    Clock, Ids, Names, Pair, candidates_in, carry_placeholders, open_readings, times_in,
};
use crate::{placeholder, tokens};

pub(super) fn updates(
    routine: &Routine,
    report: &Report,
    details: &RunDetails<'_>,
) -> Vec<StepUpdate> {
    let setting = &details.setting;
    let ids = ids_of(details);
    let first_number = placeholder::next_id_number(routine.text());
    let mut rewriter = Rewriter {
        routine,
        report,
        details,
        clock: clock_of(routine, details),
        names: Names::of(&ids.only(|pair| !pair.is_needed), first_number),
        ids,
    };

    let mut updates = Vec::new();
    for (index, tried) in details.trial.steps.iter().enumerate() {
        if matches!(setting.script.steps[index].role, Role::Compare)
            && let Some(answered) = tried.answered()
        {
            updates.extend(rewriter.update(index, tried, answered));
        }
    }
    updates
}

/// With no second run to show what varies, a word that looks random and has changed is taken for an id.
/// A long one is more likely a hash.
fn ids_of(details: &RunDetails<'_>) -> Ids {
    let looks_new = |pair: &Pair| {
        let is_short = pair.live.len() < tokens::HASH_BYTES;
        pair.is_unmistakable() && (is_short || tokens::is_random_uuid(&pair.live))
    };
    details.trial.ids.only(|pair| match &details.learned {
        Some(learned) => learned.counts(pair),
        None => pair.is_needed || looks_new(pair),
    })
}

/// Likewise, a new time that looks reckoned from the clock is taken for a reading.
fn clock_of(routine: &Routine, details: &RunDetails<'_>) -> Clock {
    let mut clock = details.trial.clock(&details.setting.script);
    if details.learned.is_none() {
        let mut times = times_in(&details.trial.values().collect());
        times.retain(|time| clock.looks_reckoned(time) && !routine.text().contains(time));
        clock.add_readings(times);
    }
    clock
}

struct Rewriter<'a> {
    routine: &'a Routine,
    report: &'a Report,
    details: &'a RunDetails<'a>,
    clock: Clock,
    ids: Ids,
    /// The placeholders for the ids that no request sends. The others stay as the routine has them.
    names: Names,
}

impl Rewriter<'_> {
    fn update(
        &mut self,
        index: usize,
        tried: &TriedStep,
        answered: &Answered,
    ) -> Option<StepUpdate> {
        let step = &self.details.setting.script.steps[index];
        let report = &self.report.steps()[index];
        let response = if report.differs_in_reply() {
            Some(self.response(index, answered))
        } else {
            self.loosened_response(index, answered)
        };
        let state = if report.differs_in_state() {
            Some(self.state(index, tried, &tried.changed_state))
        } else {
            self.loosened_state(index, tried)
        };

        if response.is_none() && state.is_none() {
            return None;
        }
        let text = text_of(&answered.reply());
        let checks = step.checks().iter();
        Some(StepUpdate {
            step: step.turn.step,
            response,
            checks_held: checks
                .map(|check| check.holds(&text, self.ids.to_live(index)))
                .collect(),
            state,
        })
    }

    /// A reply that has matched is rewritten if two runs have shown it to vary, or if it has this very
    /// second or day in it. One that matched by a rule to ignore something is left as it is.
    fn loosened_response(&mut self, index: usize, answered: &Answered) -> Option<RawJson> {
        let step = &self.details.setting.script.steps[index];
        let old = &step.turn.reply.get()?;
        let seen = self
            .ids
            .to_recorded(index)
            .value(&step.listed_part(answered.reply()), "");
        if self.details.learned.is_none() && seen != *old {
            return None;
        }
        let new = self.response(index, answered);
        (step.listed_part(reply_of(new.to_value())) != *old).then_some(new)
    }

    /// The same for the state.
    fn loosened_state(&mut self, index: usize, tried: &TriedStep) -> Option<Vec<StateValue>> {
        let step = &self.details.setting.script.steps[index];
        let is_written = |path: &Path, value: Option<Value>| {
            let value = Some(value.unwrap_or_default());
            step.expected_state()
                .iter()
                .any(|old| old.path == *path && old.value == value)
        };
        let is_as_seen = |place: &StatePlace| {
            let seen = place
                .live_value()
                .map(|live| self.ids.to_recorded(index).value(live, place.key()));
            is_written(&place.path, seen)
        };
        if self.details.learned.is_none() && !tried.state.iter().all(is_as_seen) {
            return None;
        }
        let new = self.state(index, tried, &[]);
        let is_same = new
            .iter()
            .all(|new| is_written(&new.path, new.value.clone()));
        if is_same { None } else { Some(new) }
    }

    fn response(&mut self, index: usize, answered: &Answered) -> RawJson {
        let step = &self.details.setting.script.steps[index];
        let mut response = answered.response();
        self.ids.to_recorded(index).apply_to_raw(&mut response, "");
        // Once the structure has the routine's placeholders, the text would no longer be seen to repeat it.
        let old = step.turn.reply.get();
        let old = old.as_ref();
        if old.is_none_or(|old| old["result"]["content"].is_null()) {
            drop_repeated_text(&mut response);
        }

        let seen = reply_of(response.to_value());
        let mut reply = seen.clone();
        if let Some(learned) = &self.details.learned {
            reply = learned.loosen_reply(index, &reply);
        }
        let reply = self.loosened(index, "", old, reply);
        // Only the bytes themselves have the server's order of keys.
        if reply != seen {
            response = RawJson::from_value(&reply);
        }
        masked_response(&step.turn.method, response, &self.details.setting.redactor)
    }

    /// The places that the routine lists, and these others.
    fn state(&mut self, index: usize, tried: &TriedStep, others: &[StateValue]) -> Vec<StateValue> {
        let listed = tried.state.iter().filter_map(|place| place.live.as_ref());
        let all: Vec<_> = listed.chain(others).collect();

        let mut values = Vec::new();
        for live_path in outermost(all.iter().map(|place| place.path.clone()).collect()) {
            let path = self.ids.to_recorded(index).path(&live_path);
            let live = all.iter().find(|place| place.path == live_path);
            let live = live.and_then(|place| place.value.as_ref());
            let value = live.map(|value| self.state_value(index, tried, &path, value));
            self.name_new_ids(index, &path.to_string().into());
            values.push(StateValue {
                path: self.names.to_names(index).path(&path),
                value,
            });
        }
        // A state that the user has waived stays as it is written.
        for place in tried.state.iter().filter(|place| place.live.is_none()) {
            values.push(StateValue {
                path: place.path.clone(),
                value: place.expected.clone(),
            });
        }
        values
    }

    fn state_value(&mut self, index: usize, tried: &TriedStep, path: &Path, live: &Value) -> Value {
        let key = path.last_key().unwrap_or_default();
        let mut value = self.ids.to_recorded(index).value(live, key);
        if let Some(learned) = &self.details.learned {
            value = learned.loosen_state(index, path, &value);
        }
        let old = tried.state.iter().find(|place| place.path == *path);
        let mut value = self.loosened(
            index,
            key,
            old.and_then(|place| place.expected.as_ref()),
            value,
        );
        mask_at(
            state_path(path).segments(),
            &mut value,
            &self.details.setting.redactor,
        );
        value
    }

    /// With the old expectation's placeholders, and with new ones for what one run can tell will not
    /// come again: its own times, and new UUIDs.
    fn loosened(
        &mut self,
        index: usize,
        key: &str,
        old: Option<&Value>,
        mut value: Value,
    ) -> Value {
        if let Some(old) = old {
            value = carry_placeholders(old, &value, &HashSet::new());
        }
        self.name_new_ids(index, &value);
        let named = self.names.to_names(index).value(&value, key);
        open_readings(&named, &self.clock)
    }

    fn name_new_ids(&mut self, index: usize, value: &Value) {
        let mut candidates = Vec::from_iter(candidates_in(value));
        candidates.sort();
        for candidate in candidates {
            let learned = self.details.learned.as_ref();
            let is_steady = learned.is_some_and(|learned| learned.is_steady(&candidate));
            let is_written = self.routine.text().contains(&candidate);
            if tokens::is_random_uuid(&candidate) && !is_steady && !is_written {
                self.names.add(&candidate, index);
            }
        }
    }
}
