//! What a report says of a run as a whole: all that was not compared, and what could be done about
//! the differences.

use std::collections::BTreeSet;

use mcp_trace_core::names::MASK;
use mcp_trace_core::path::Path;
use serde_json::Value;

use super::judge::Judge;
use super::learn::Learned;
use super::report::{StepReport, StepVerdict};
use super::setting::Setting;
use super::trial::Trial;
use crate::compare::{Side, Survey, Viewpoint, comparable_reply, state_path, suggestion};
use crate::difference::{Difference, Ignored, differences, scalar_text};
use crate::lazy::Lazy;
use crate::session::turn::Turn;
use crate::varying::Clock;
use crate::{placeholder, text, tokens};

const MAX_LISTED_PLACES: usize = 8;

/// A run that has been judged.
pub(super) struct Verdicts<'a> {
    pub(super) setting: &'a Setting<'a>,
    pub(super) trial: &'a Trial,
    pub(super) judge: &'a Judge<'a>,
    pub(super) learned: Option<&'a Learned>,
    pub(super) reports: &'a [StepReport],
}

/// The sentences below a report's totals.
#[derive(Default, Debug)]
pub(super) struct Notes {
    /// In every format.
    pub(super) remarks: Vec<String>,
    /// Only for a reader of the text.
    pub(super) advice: Vec<String>,
}

impl Verdicts<'_> {
    pub(super) fn notes(&self) -> Notes {
        let mut notes = Notes {
            remarks: self.trial.notes.clone(),
            advice: Vec::new(),
        };
        for session in self.setting.source.sessions() {
            for reason in session.incomplete_reasons() {
                notes.remarks.push(format!(
                    "Not replayed or compared in session {}: {reason}.",
                    session.id()
                ));
            }
        }
        notes.remarks.extend(self.note_on_masks());
        notes
            .remarks
            .extend(self.learned.map(|learned| self.note_on(learned)));

        let findings = self.survey().finish();
        notes.remarks.extend(findings.unmatched);
        notes.advice.extend(suggestion(&findings.suggested_rules));
        if self.learned.is_none() && self.differences().any(may_vary) {
            notes.advice.push(
                "If ids or times vary from run to run, --learn finds out which by running twice."
                    .into(),
            );
        }
        if self.may_have_kept_things() {
            notes.advice.push(
                "If the server keeps things from one run to the next, --reset COMMAND gives each run \
                 the same start."
                    .into(),
            );
        }
        notes
    }

    /// Whether a step that differs had more in the second run than in the first, or ended in another way.
    fn may_have_kept_things(&self) -> bool {
        let Some(learned) = self.learned else {
            return false;
        };
        let is_unsteady = |index: usize| {
            self.reports[index].verdict == StepVerdict::Mismatched
                && (learned.has_grown(index) || learned.endings_of(index).is_some())
        };
        self.setting.options.reset.is_none() && self.compared().any(is_unsteady)
    }

    fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.reports.iter().flat_map(StepReport::differences)
    }

    /// The indices of the steps whose replies were compared.
    fn compared(&self) -> impl Iterator<Item = usize> {
        (0..self.reports.len()).filter(|&index| {
            let is_compared = matches!(
                self.reports[index].verdict,
                StepVerdict::Matched | StepVerdict::Mismatched
            );
            is_compared && self.trial.steps[index].answered().is_some()
        })
    }

    fn note_on_masks(&self) -> Option<String> {
        let mut masks = 0;
        for index in self.compared() {
            let in_state = self.trial.steps[index]
                .state
                .iter()
                .map(|place| &place.expected);
            let reply = self.setting.script.steps[index].turn.reply.get();
            for value in in_state.chain([&reply]).flatten() {
                masks += value.to_string().matches(MASK).count();
            }
        }
        (masks > 0).then(|| format!("Not compared: {}.", text::count(masks, "masked value")))
    }

    fn note_on(&self, learned: &Learned) -> String {
        let mut places = BTreeSet::new();
        let mut add_places = |index: usize, root: Path, recorded: &Value, loosened: &Value| {
            for difference in differences(root, Some(recorded), Some(loosened), &Ignored::default())
            {
                places.insert(name_of_place(
                    &difference.path,
                    self.setting.script.steps[index].turn.name(),
                ));
            }
        };
        for index in self.compared() {
            if let Some(recorded) = comparable_reply(&self.setting.script.steps[index].turn) {
                add_places(
                    index,
                    Path::default(),
                    &recorded,
                    &learned.loosen_reply(index, &recorded),
                );
            }
            for place in &self.trial.steps[index].state {
                if let Some(recorded) = &place.expected {
                    add_places(
                        index,
                        state_path(&place.path),
                        recorded,
                        &learned.loosen_state(index, &place.path, recorded),
                    );
                }
            }
        }

        let pairs = self.judge.ids.pairs().iter();
        let ids = pairs
            .filter(|pair| placeholder::name_of(&pair.recorded).is_none())
            .count();
        let mut note = format!("Learned from two runs: {} followed", text::count(ids, "id"));
        if !places.is_empty() {
            let listed: Vec<_> = places
                .iter()
                .take(MAX_LISTED_PLACES)
                .map(String::as_str)
                .collect();
            note += &format!(
                "; not compared are the parts that vary in {}",
                listed.join(", ")
            );
        }
        if places.len() > MAX_LISTED_PLACES {
            note += &format!(" and {} more places", places.len() - MAX_LISTED_PLACES);
        }
        self.setting.redactor.masked(&note) + "."
    }

    fn survey(&self) -> Survey<'_> {
        let script = &self.setting.script;
        let mut survey = Survey::new(&script.ignore, self.differences());
        if !survey.is_open() {
            return survey;
        }

        let live_clock = self.trial.clock(script);
        let recorded_clock = self.setting.recorded_clock();
        let recorded_clock = recorded_clock.unwrap_or_else(|| Clock::new(&(0..=0), []));

        for index in self.compared() {
            let step = &script.steps[index];
            let tried = &self.trial.steps[index];
            let mut see = |side, root: Path, value: Option<&Value>| {
                let clock = if side == Side::A {
                    &recorded_clock
                } else {
                    &live_clock
                };
                let call = step.turn.name();
                survey.see(
                    &Viewpoint { side, clock, call },
                    root,
                    value.unwrap_or(&Value::Null),
                );
            };
            let live = Turn {
                reply: Lazy::held(tried.answered().map(|answered| answered.reply())),
                ..Turn::default()
            };
            see(
                Side::A,
                Path::default(),
                comparable_reply(&step.turn).as_ref(),
            );
            see(Side::B, Path::default(), comparable_reply(&live).as_ref());
            for place in &tried.state {
                see(Side::A, state_path(&place.path), place.expected.as_ref());
                see(Side::B, state_path(&place.path), place.live_value());
            }
        }
        survey
    }
}

/// A place's key alone, since the same thing tends to stand in many lists and results.
fn name_of_place(path: &Path, call: &str) -> String {
    match path.last_key() {
        Some("text") | None => format!("the text of {call}"),
        Some(key) if tokens::looks_random(key) || placeholder::has_any(key) => {
            "a value under an id".to_owned()
        }
        Some(key) => placeholder::as_written(key),
    }
}

/// Whether each side has a time or an id that the other lacks.
fn may_vary(difference: &Difference) -> bool {
    let [a, b] = [&difference.a, &difference.b].map(|side| {
        let value = side.as_ref().unwrap_or(&Value::Null);
        scalar_text(value).unwrap_or_else(|| value.to_string())
    });
    let has_own = |own: &str, other: &str| {
        let is_made_up = |token: &str| tokens::is_time(token) || tokens::looks_random(token);
        let in_other: BTreeSet<_> = tokens::split(other).into_iter().collect();
        tokens::split(own)
            .into_iter()
            .any(|token| is_made_up(token) && !in_other.contains(token))
    };
    has_own(&a, &b) && has_own(&b, &a)
}
