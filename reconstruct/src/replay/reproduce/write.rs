//! Writes the shortest run that failed as a routine.

use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Status;
use serde_json::Value;

use super::failure::FailureKind;
use super::shrink::Steps;
use crate::client::Answer;
use crate::placeholder;
use crate::raw_json::RawJson;
use crate::replay::secrets::{masked_raw_params, masked_response};
use crate::replay::setting::Setting;
use crate::replay::trial::{Outcome, Trial};
use crate::routine::{Draft, DraftCall, RoutineAnswer, RoutineServer, text_of};
use crate::session::turn::reply_of;
use crate::text;
use crate::varying::{Clock, IdFinder, Ids, Names, loosen, times_in};

/// The comment on each line that a person has to correct.
pub const MARK: &str = "CORRECT THIS: it is what was seen";

const MAX_SUMMARY_CHARS: usize = 100;

/// Two runs with the steps to write, which show what varies in them.
pub(super) struct Runs<'a> {
    pub(super) setting: &'a Setting<'a>,
    pub(super) steps: &'a Steps,
    pub(super) target: usize,
    /// The routine has this run's values.
    pub(super) shortest: &'a Trial,
    pub(super) other: &'a Trial,
}

/// What one step of a run sent and got, with the placeholder for the run's folder.
struct Exchange {
    sent: Option<RawJson>,
    response: Option<RawJson>,
}

impl Exchange {
    fn of(trial: &Trial, index: usize) -> Self {
        let mut exchange = match &trial.steps[index].outcome {
            Outcome::Answered(answered) => Self {
                sent: answered.sent.get(),
                response: Some(answered.response()),
            },
            Outcome::Unanswered(unanswered) => Self {
                sent: unanswered.sent.clone(),
                response: None,
            },
            Outcome::Skipped(_) => Self {
                sent: None,
                response: None,
            },
        };
        let folder = trial
            .ids
            .only(|pair| placeholder::name_of(&pair.recorded) == Some(placeholder::TMP));
        for json in [&mut exchange.sent, &mut exchange.response]
            .into_iter()
            .flatten()
        {
            folder.to_recorded(index).apply_to_raw(json, "");
        }
        exchange
    }

    fn params(&self) -> Value {
        self.sent
            .as_ref()
            .map(RawJson::to_value)
            .unwrap_or_default()
    }

    fn reply(&self) -> Option<Value> {
        Some(reply_of(self.response.as_ref()?.to_value()))
    }
}

impl Runs<'_> {
    pub(super) fn to_routine(&self, name: &str) -> String {
        let script = &self.setting.script;
        let own: Vec<_> = self
            .steps
            .iter()
            .map(|&index| Exchange::of(self.shortest, index))
            .collect();
        let other: Vec<_> = self
            .steps
            .iter()
            .map(|&index| Exchange::of(self.other, index))
            .collect();
        let requests: Vec<_> = own.iter().map(Exchange::params).collect();
        let ids = varying_ids(&own, &other, &requests);
        let variation = Variation {
            names: Names::of(&ids, 1),
            ids,
            clock: self.clock(&requests),
        };

        let mut servers = Vec::new();
        for &index in self.steps {
            if !servers.contains(&script.steps[index].server) {
                servers.push(script.steps[index].server);
            }
        }
        let mut draft = Draft::new(name, &self.goal(), self.routine_servers(&servers));
        draft.ignore(&self.setting.options.ignore);
        let mut replacements = self.setting.options.replace.iter();
        if replacements.any(|replacement| replacement.leads_to_run_folder()) {
            draft.note_moved_folder();
        }

        for (position, &index) in self.steps.iter().enumerate() {
            let step = &script.steps[index];
            let redactor = &self.setting.redactor;
            let response = variation.response(position, &own[position], &other[position]);
            let mut call = DraftCall {
                server: servers
                    .iter()
                    .position(|&server| server == step.server)
                    .unwrap_or(0),
                method: &step.turn.method,
                tool: step.turn.tool.clone(),
                params: Some(masked_raw_params(
                    variation.params(position, &own[position]),
                    redactor,
                )),
                answers: self.answers_of(index),
                response: response
                    .map(|response| masked_response(&step.turn.method, response, redactor)),
                status: Status::Ok,
                state: Vec::new(),
                remark: None,
            };
            if index == self.target && self.kind() == FailureKind::WrongValue {
                call.remark = Some(MARK);
            } else if index == self.target {
                draft.add_comment(&format!(
                    "This call must succeed. What happened: {}",
                    self.summary()
                ));
                call.response = None;
            }
            draft.add_call(&call);
        }
        draft.to_string()
    }

    /// Two runs in one minute agree on "in ten minutes". The recording does not.
    fn clock(&self, requests: &[Value]) -> Clock {
        let steps = self.setting.script.steps.iter();
        let recorded = times_in(&steps.filter_map(|step| step.turn.reply.get()).collect());
        let live = times_in(&self.shortest.values().collect());

        let mut clock = Clock::new(&self.shortest.times, requests.iter().cloned());
        clock.add_readings(live.difference(&recorded).cloned());
        clock
    }

    fn kind(&self) -> FailureKind {
        FailureKind::of(self.setting.script.steps[self.target].turn.status)
    }

    fn goal(&self) -> String {
        let turn = &self.setting.script.steps[self.target].turn;
        let source = self.setting.source.name();
        format!(
            "{} works, as it did not at step {} of {source}",
            turn.name(),
            turn.step
        )
    }

    /// What came of the target, on one line.
    pub(super) fn summary(&self) -> String {
        // The other run has waited the whole timeout.
        let summary = match &self.other.steps[self.target].outcome {
            Outcome::Unanswered(unanswered) => unanswered.cause.what_happened(""),
            _ => Exchange::of(self.shortest, self.target)
                .reply()
                .as_ref()
                .map(text_of)
                .unwrap_or_default(),
        };
        let masked = self
            .setting
            .redactor
            .masked(&placeholder::as_written(&summary));
        text::clip(&masked, MAX_SUMMARY_CHARS)
    }

    fn routine_servers(&self, positions: &[usize]) -> Vec<RoutineServer> {
        let servers = positions
            .iter()
            .map(|&position| &self.setting.script.servers[position]);
        servers
            .map(|server| RoutineServer {
                name: server.label.clone(),
                introduction: server.introduction.clone(),
            })
            .collect()
    }

    /// Those that were given during a step. A server's first step gets the roots that no later one
    /// does.
    fn answers_of(&self, index: usize) -> Vec<RoutineAnswer> {
        let script = &self.setting.script;
        let server = script.steps[index].server;
        let first_step = self
            .steps
            .iter()
            .copied()
            .find(|&step| script.steps[step].server == server);

        let mut answers = Vec::new();
        for recorded in &script.servers[server].answers {
            let mut step = script
                .step_of_answer(server, recorded)
                .filter(|step| self.steps.contains(step));
            if recorded.method == methods::ROOTS_LIST {
                step = step.or(first_step);
            }
            if let Answer::Result(result) = &recorded.answer
                && step == Some(index)
            {
                answers.push(RoutineAnswer {
                    method: recorded.method.clone(),
                    result: masked_raw_params(result.clone(), &self.setting.redactor),
                });
            }
        }
        answers
    }
}

/// The ids that differ between two runs. The first run stands in the place of the recording.
fn varying_ids(own: &[Exchange], other: &[Exchange], requests: &[Value]) -> Ids {
    let mut finder = IdFinder::new(requests.iter().cloned(), Ids::default());
    for (position, (own, other)) in own.iter().zip(other).enumerate() {
        finder.note_unchanged(&requests[position], &other.params());
        if let Some(own) = own.reply()
            && let Some(other) = other.reply()
        {
            finder.search(position, "", &own, &other);
        }
    }
    finder.into_ids()
}

/// What varies between the two runs.
struct Variation {
    ids: Ids,
    /// A placeholder for each of the first run's ids.
    names: Names,
    clock: Clock,
}

impl Variation {
    fn params(&self, position: usize, own: &Exchange) -> RawJson {
        let mut params = own.sent.clone().unwrap_or_else(RawJson::null);
        self.names.to_names(position).apply_to_raw(&mut params, "");
        params
    }

    fn response(&self, position: usize, own: &Exchange, other: &Exchange) -> Option<RawJson> {
        let to_names = self.names.to_names(position);
        let first = to_names.value(&own.reply()?, "");
        let second = match other.reply() {
            Some(reply) => to_names.value(&self.ids.to_recorded(position).value(&reply, ""), ""),
            None => first.clone(),
        };
        let loosened = loosen(&first, &second, &self.clock);
        if loosened != first {
            return Some(RawJson::from_value(&loosened));
        }
        // Only the bytes themselves have the server's order of keys.
        let mut response = own.response.clone()?;
        to_names.apply_to_raw(&mut response, "");
        Some(response)
    }
}
