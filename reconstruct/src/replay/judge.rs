//! Compares what came back in a run with what the script expects.

use mcp_trace_core::path::{Path, Segment};
use mcp_trace_core::record::Status;
use serde_json::Value;

use super::learn::Learned;
use super::report::{SkipReason, StepNote, StepReport, StepVerdict};
use super::script::{Role, Script, ScriptStep};
use super::secrets;
use super::setting::Setting;
use super::state::state_name;
use super::trial::{Answered, Outcome, StatePlace, TriedStep, Unanswered};
use crate::compare::state_path;
use crate::difference::{Difference, Ignored, differences};
use crate::lazy::Lazy;
use crate::routine::text_of;
use crate::session::turn::Turn;
use crate::tokens;
use crate::varying::Ids;

pub(super) struct Judge<'a> {
    setting: &'a Setting<'a>,
    script: &'a Script,
    /// Those of the run's pairs that count as ids.
    pub(super) ids: Ids,
    learned: Option<&'a Learned>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(setting: &'a Setting<'a>, ids: &Ids, learned: Option<&'a Learned>) -> Self {
        Self {
            setting,
            script: &setting.script,
            ids: ids.only(|pair| learned.map_or(pair.is_needed, |learned| learned.counts(pair))),
            learned,
        }
    }

    /// The report on the step at this index. It is not masked yet.
    pub(super) fn step(&self, index: usize, tried: &TriedStep) -> StepReport {
        let step = &self.script.steps[index];
        let mut report = StepReport::new(step.turn.step, StepVerdict::Matched);
        match &tried.outcome {
            Outcome::Skipped(reason) => {
                report.skip(reason.clone());
                if matches!(
                    reason,
                    SkipReason::UnsetVariable(_) | SkipReason::Unbound(_)
                ) {
                    report.fail(StepNote::NotSent {
                        reason: reason.clone(),
                        name: step.turn.name().to_owned(),
                    });
                }
            }
            Outcome::Unanswered(unanswered) => self.judge_silence(index, unanswered, &mut report),
            Outcome::Answered(answered) => {
                report.duration_ms = Some(answered.duration_ms);
                if matches!(step.role, Role::Compare) {
                    self.judge_reply(index, answered, &mut report);
                    self.judge_state(index, &tried.state, &mut report);
                } else {
                    report.verdict = StepVerdict::Setup;
                }
            }
        }
        if let Some(endings) = self.learned.and_then(|learned| learned.endings_of(index))
            && report.verdict == StepVerdict::Matched
        {
            report.fail(StepNote::Unsteady(endings));
        }
        report
    }

    fn judge_silence(&self, index: usize, unanswered: &Unanswered, report: &mut StepReport) {
        let step = &self.script.steps[index];
        let cause = unanswered.cause.clone();
        let is_answered_later = |(later, step): (usize, &ScriptStep)| {
            later > index && matches!(step.turn.status, Status::Ok | Status::Error)
        };
        let recorded_server_went_on = self.script.steps_of(step.server).any(is_answered_later);

        if step.turn.status != Status::Unfinished
            || (cause.is_server_gone() && recorded_server_went_on)
        {
            report.fail(StepNote::Unanswered(cause));
        } else if unanswered.came_late {
            report.fail(StepNote::AnsweredLate);
        } else {
            report.set_note(StepNote::UnansweredAgain(cause));
            if !matches!(step.role, Role::Compare) {
                report.verdict = StepVerdict::Setup;
            }
        }
    }

    /// The reply that a step expects in this run.
    pub(super) fn expected_reply(&self, index: usize) -> Option<Value> {
        let recorded = &self.script.steps[index].turn.reply.get()?;
        let to_live = self.ids.to_live(index);
        Some(match self.learned {
            Some(learned) => to_live.value(&learned.loosen_reply(index, recorded), ""),
            None => to_live.value(recorded, ""),
        })
    }

    /// Where an answer differs from the step's status and from this reply.
    pub(super) fn differences_from(
        &self,
        index: usize,
        expected: Option<Value>,
        answered: &Answered,
    ) -> Vec<Difference> {
        let step = &self.script.steps[index];
        let with = |status, reply: Option<Value>| Turn {
            method: step.turn.method.clone(),
            tool: step.turn.tool.clone(),
            status,
            reply: Lazy::held(reply),
            ..Turn::default()
        };
        let expected = with(step.turn.status, expected);
        let live = with(answered.status(), Some(step.listed_part(answered.reply())));
        secrets::masked_differences(
            &expected,
            &live,
            &self.ignored_at(index),
            &self.setting.redactor,
        )
    }

    fn judge_reply(&self, index: usize, answered: &Answered, report: &mut StepReport) {
        let step = &self.script.steps[index];
        report.add_differences(self.differences_from(index, self.expected_reply(index), answered));

        if let Some(note) = self.note_on_reused_id(report.differences()) {
            report.set_note(note);
        }
        if step.is_partial() {
            self.judge_parts(index, &answered.reply(), report);
        } else if answered.has_unchecked_task {
            report.set_note(StepNote::TaskNotCompared);
        } else if step.turn.reply.get().is_none() && step.turn.status != Status::Unfinished {
            report.set_note(StepNote::OnlyStatusCompared);
        }
    }

    /// Without it, a difference between two ids would look like one that should have been learned.
    fn note_on_reused_id(&self, found: &[Difference]) -> Option<StepNote> {
        for difference in found {
            if let Some(expected) = difference.a.as_ref().and_then(Value::as_str)
                && let Some(live) = difference.b.as_ref().and_then(Value::as_str)
            {
                let new_tokens = tokens::split(live)
                    .into_iter()
                    .filter(|token| !expected.contains(token));
                let mut pairs = new_tokens.flat_map(|token| self.ids.of_live(token));
                if let Some(pair) = pairs.find(|pair| pair.is_unmistakable()) {
                    return Some(StepNote::OtherId(self.script.steps[pair.since].turn.step));
                }
            }
        }
        None
    }

    /// A routine's `contains`, `matches` and `bind`, and an unexpected error's own words.
    fn judge_parts(&self, index: usize, reply: &Value, report: &mut StepReport) {
        let step = &self.script.steps[index];
        let text = text_of(reply);
        let under_expect =
            |key: &str| Path::from_iter(["expect", key].map(|key| Segment::Key(key.into())));

        let to_live = self.ids.to_live(index);
        for check in step
            .checks()
            .iter()
            .filter(|check| !check.holds(&text, to_live))
        {
            report.add_differences(vec![Difference {
                path: under_expect(check.kind.key()),
                a: Some(to_live.text(&check.wanted).into()),
                b: Some(text.as_str().into()),
            }]);
        }
        let says_nothing_of_text = step.turn.reply.get().is_none() && step.checks().is_empty();
        if report.verdict == StepVerdict::Mismatched && says_nothing_of_text && !text.is_empty() {
            report.set_note(StepNote::Said(self.setting.redactor.masked(&text)));
        }
        if let Some(binding) = step
            .bindings()
            .iter()
            .find(|binding| binding.value_in(reply).is_none())
        {
            report.fail(StepNote::NothingToBind(binding.clone()));
        }
    }

    /// The value that a place of the state should have in this run.
    pub(super) fn expected_state(&self, index: usize, place: &StatePlace) -> Option<Value> {
        let recorded = place.expected.as_ref()?;
        let to_live = self.ids.to_live(index);
        Some(match self.learned {
            Some(learned) => to_live.value(
                &learned.loosen_state(index, &place.path, recorded),
                place.key(),
            ),
            None => to_live.value(recorded, place.key()),
        })
    }

    fn judge_state(&self, index: usize, places: &[StatePlace], report: &mut StepReport) {
        let step = &self.script.steps[index];
        let ignored = self.ignored_at(index);
        for place in places {
            let path = state_path(&self.ids.to_live(index).path(&place.path));
            let Some(live) = &place.live else {
                if step.is_partial() && !ignored.covers_any_of(&path) {
                    report.fail(StepNote::StateUnknown(state_name(&place.path)));
                }
                continue;
            };

            let expected = self.expected_state(index, place);
            // A routine writes `null` for a value that is gone.
            if step.is_partial() && expected == Some(Value::Null) && live.value.is_none() {
                continue;
            }
            // A key that only looked like an id is another key.
            let live_path = state_path(&live.path);
            let has_same_key = live_path == path || ignored.covers_both(&path, &live_path);
            let live_value = if has_same_key {
                live.value.as_ref()
            } else {
                None
            };
            report.add_differences(differences(path, expected.as_ref(), live_value, &ignored));
        }
    }

    fn ignored_at(&self, index: usize) -> Ignored<'_> {
        self.script
            .ignore
            .for_call(self.script.steps[index].turn.name())
    }
}
