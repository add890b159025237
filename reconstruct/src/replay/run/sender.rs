//! Makes one step's request, with the ids of this run, and learns the new ids in its reply.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use mcp_trace_core::error::Error;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::mcp::outcome::Failure;
use mcp_trace_core::record::Status;
use mcp_trace_core::redact::Redactor;
use serde_json::Value;

use crate::client::Follower;
use crate::client::{Client, ClientError};
use crate::lazy::Stash;
use crate::placeholder;
use crate::raw_json::RawJson;
use crate::replay::error::{NoAnswer, ReplayError};
use crate::replay::report::SkipReason;
use crate::replay::script::{Role, Script, ScriptStep};
use crate::replay::setting::Setting;
use crate::replay::trial::{Answered, Outcome, Unanswered};
use crate::session::rounds::{asks_for_bare_round, started_task, task_asked_about};
use crate::session::turn::reply_of;
use crate::varying::IdFinder;

/// The members of `_meta` that would put a replay into the original's trace or conversation.
const TRACE_CONTEXT_KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// How long a request waits that got no answer in the recording either.
pub(in crate::replay) const SHORT_WAIT: Duration = Duration::from_secs(2);
/// The same right after another such request, when the server is most likely stuck.
const SHORTEST_WAIT: Duration = Duration::from_millis(300);

pub(super) struct Sender<'a> {
    setting: &'a Setting<'a>,
    script: &'a Script,
    pub(super) finder: IdFinder,
    /// For each server the `requestState` of its latest result, which the next round sends back.
    request_states: HashMap<usize, RawJson>,
    /// Those that have not answered their latest request.
    silent_servers: HashSet<usize>,
    silence_wait: Option<Duration>,
    /// For what was sent and what came back.
    stash: Stash,
}

/// What came of a request, through all its rounds.
struct Asked {
    response: RawJson,
    has_unchecked_task: bool,
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        setting: &'a Setting<'a>,
        finder: IdFinder,
        silence_wait: Option<Duration>,
    ) -> Self {
        Self {
            setting,
            script: &setting.script,
            finder,
            request_states: HashMap::new(),
            silent_servers: HashSet::new(),
            silence_wait,
            stash: Stash::default(),
        }
    }

    /// Sends the step at this index. `roles` says which of the later ones will be sent too.
    pub(super) fn perform(
        &mut self,
        client: &Client,
        index: usize,
        roles: &[Role],
    ) -> Result<Outcome, ReplayError> {
        let step = &self.script.steps[index];
        let sent = self.params_to_send(index, step);
        if let Some(sent) = &sent {
            if let Some(name) = placeholder::names_in(&sent.to_text()).first() {
                return Ok(Outcome::Skipped(SkipReason::Unbound((*name).to_owned())));
            }
            let recorded = step.turn.params.get().unwrap_or_default();
            self.finder.note_unchanged(&recorded, &sent.to_value());
        }

        let expected = step.turn.reply.get();
        let started = Instant::now();
        let asked = match self.ask(client, index, roles, sent.as_ref(), expected.as_ref()) {
            Ok(asked) => asked,
            Err(cause) => {
                self.silent_servers.insert(step.server);
                return self.no_answer(client, step, sent, cause, started.elapsed());
            }
        };
        let duration_ms = started.elapsed().as_secs_f64() * 1000.0;
        let response = asked.response;
        self.silent_servers.remove(&step.server);
        check_handshake(step, &response, &self.setting.redactor)?;
        match response.get(&["result", "requestState"]) {
            Some(state) => self.request_states.insert(step.server, RawJson::new(state)),
            None => self.request_states.remove(&step.server),
        };

        let reply = reply_of(response.to_value());
        for binding in step.bindings() {
            if let Some(value) = binding.value_in(&reply) {
                self.finder.ids_mut().bind(&binding.name, &value, index);
            }
        }
        if let Some(expected) = &expected {
            self.finder
                .search(index, "", expected, &step.listed_part(reply));
        }
        Ok(Outcome::Answered(Answered {
            duration_ms,
            sent: self.stash.keep(sent),
            response: self.stash.keep(response),
            request_id: client.last_request_id(),
            has_unchecked_task: asked.has_unchecked_task,
        }))
    }

    fn ask(
        &self,
        client: &Client,
        index: usize,
        roles: &[Role],
        params: Option<&RawJson>,
        expected: Option<&Value>,
    ) -> Result<Asked, ClientError> {
        let step = &self.script.steps[index];
        let follower = Follower::new(client, self.timeout_of(client, index));
        let method = &step.turn.method;

        // Where the recorded client gave up on the rounds, so does the replay.
        let mut response = if expected.is_some_and(asks_for_bare_round) {
            follower.ask(method, params)?
        } else {
            follower.ask_through_rounds(method, params)?
        };

        let recorded_task = expected.and_then(|expected| started_task(method, expected));
        let mut has_unchecked_task = false;
        let reply = reply_of(response.to_value());
        if let Some(task) = started_task(method, &reply)
            && !recorded_task.is_some_and(|task| self.is_asked_about_later(task, index, roles))
        {
            // Later steps count on what the task does, so it is waited for in any case.
            let outcome = follower.outcome_of(task, &reply);
            has_unchecked_task = recorded_task.is_some();
            if !has_unchecked_task {
                response = outcome?;
            }
        }
        Ok(Asked {
            response,
            has_unchecked_task,
        })
    }

    fn is_asked_about_later(&self, task: &Value, index: usize, roles: &[Role]) -> bool {
        let mut later = self.script.steps.iter().zip(roles).skip(index + 1);
        later.any(|(step, role)| {
            role.is_sent() && task_asked_about(&step.turn).as_ref() == Some(task)
        })
    }

    fn timeout_of(&self, client: &Client, index: usize) -> Duration {
        let step = &self.script.steps[index];
        let timeout = self.setting.options.timeout;
        if step.turn.status != Status::Unfinished {
            return timeout;
        }
        let is_stuck = self.silent_servers.contains(&step.server);
        let is_last = index + 1 == self.script.steps.len();
        if let Some(wait) = self.silence_wait
            && (is_last || !is_stuck)
        {
            return timeout.min(wait);
        }
        if is_stuck {
            return timeout.min(SHORTEST_WAIT);
        }
        // The first request also waits for the server to start.
        let is_first = client.last_request_id() == 0;
        timeout.min(if is_first { SHORT_WAIT * 2 } else { SHORT_WAIT })
    }

    /// The recorded bytes, changed only where this run has to differ from the recorded one.
    fn params_to_send(&self, index: usize, step: &ScriptStep) -> Option<RawJson> {
        let recorded = step.params().filter(|params| !params.is_null())?;
        let mut params = recorded.clone();
        self.finder
            .ids()
            .to_live(index)
            .apply_to_raw(&mut params, "");
        // The guard has judged this tool and no other.
        if step.turn.method == methods::TOOLS_CALL {
            params.replace_existing(&["name"], &recorded.part(&["name"]));
        }

        for key in TRACE_CONTEXT_KEYS {
            params.remove(&["_meta"], key);
        }
        if let Some(state) = self.request_states.get(&step.server)
            && params.get(&["inputResponses"]).is_some()
            && params.get(&["requestState"]).is_none()
        {
            params.set(&["requestState"], state.as_bytes());
        }
        Some(params)
    }

    fn no_answer(
        &self,
        client: &Client,
        step: &ScriptStep,
        sent: Option<RawJson>,
        cause: ClientError,
        waited: Duration,
    ) -> Result<Outcome, ReplayError> {
        let cause = NoAnswer::new(cause, client, &self.setting.redactor);

        // A server that does not even shake hands is not one that behaves differently.
        let is_first = client.last_request_id() == 1 && step.turn.tool.is_none();
        if is_first && step.turn.status != Status::Unfinished {
            return Err(ReplayError::NothingReplayed(
                cause.of_server(self.script.label_of(step)),
            ));
        }
        Ok(Outcome::Unanswered(Box::new(Unanswered {
            sent,
            cause,
            waited,
            request_id: client.last_request_id(),
            came_late: false,
        })))
    }
}

fn check_handshake(
    step: &ScriptStep,
    response: &RawJson,
    redactor: &Redactor,
) -> Result<(), Error> {
    let must_succeed = step.is_initialize() && step.turn.status == Status::Ok;
    if must_succeed && Failure::of_bytes(response.as_bytes()).is_some() {
        let error = redactor.masked(&response.part(&["error"]).to_text());
        mcp_trace_core::bail!("nothing was replayed: the server refused the handshake: {error}");
    }
    Ok(())
}
