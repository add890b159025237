//! What a replay sends and expects, in one form for sessions, conversations and routines.

use std::collections::HashMap;

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::Status;
use serde_json::Value;

use super::error::ReplayError;
use super::report::SkipReason;
use super::source::Source;
use crate::client::{Answer, Introduction, is_stateless};
use crate::compare::Ignore;
use crate::lazy::{Lazy, Stash};
use crate::raw_json::RawJson;
use crate::replacement::Replacement;
use crate::routine::{Binding, GivenValues, Routine, RoutineCall, StateValue, TextCheck};
use crate::session::turn::Turn;
use crate::session::{Interleaving, Session, rounds};

/// What is to become of a step.
#[derive(Clone, Default)]
pub(super) enum Role {
    #[default]
    Compare,
    /// It is sent to reach a state, and not compared.
    Setup,
    Skip(SkipReason),
}

impl Role {
    pub(super) fn is_sent(&self) -> bool {
        !matches!(self, Self::Skip(_))
    }
}

/// One request, and what should come of it.
#[derive(Default)]
pub(super) struct ScriptStep {
    /// The position of its server in the script.
    pub(super) server: usize,
    /// The parsed request and the expected reply, which are compared and shown, but never sent.
    pub(super) turn: Turn,
    /// What is sent. `null` for a request without parameters, and nothing for one that was not
    /// recorded.
    params: Lazy<RawJson>,
    pub(super) role: Role,
    /// It is boxed to keep the many steps of a large session small.
    routine: Option<Box<RoutineParts>>,
}

/// What only a routine's step has.
struct RoutineParts {
    unset_variable: Option<String>,
    checks: Vec<TextCheck>,
    bindings: Vec<Binding>,
    expected_state: Vec<StateValue>,
}

impl ScriptStep {
    pub(super) fn new(server: usize, turn: Turn, params: RawJson, stash: &mut Stash) -> Self {
        let mut step = Self {
            server,
            turn,
            ..Self::default()
        };
        step.set_params(params, stash);
        step
    }

    fn recorded(server: usize, mut turn: Turn, session: &Session) -> Self {
        // A rule of the recorder's found this failure. The reply itself says that all is well, and
        // will again.
        if session.row(turn.row).error_type.as_deref() == Some(names::ERROR_IN_TEXT) {
            turn.status = Status::Ok;
        }
        turn.params = session.lazy(turn.row, |row| Some(RawJson::params_of(row)?.to_value()));

        let mut step = Self {
            server,
            params: session.lazy(turn.row, RawJson::params_of),
            turn,
            ..Self::default()
        };
        if let Some(params) = step.params() {
            step.take_tool_from(&params);
        }
        step
    }

    fn from_routine(server: usize, call: RoutineCall, stash: &mut Stash) -> Self {
        let turn = Turn {
            step: call.step,
            method: call.method,
            reply: stash.keep(call.reply.as_ref().map(RawJson::to_value)),
            status: call.status,
            ..Turn::default()
        };
        let parts = RoutineParts {
            unset_variable: call.unset_variable,
            checks: call.checks,
            bindings: call.bindings,
            expected_state: call.state,
        };
        Self {
            routine: Some(Box::new(parts)),
            ..Self::new(server, turn, call.params, stash)
        }
    }

    /// Whether it is a routine's, which compares only what it lists.
    pub(super) fn is_partial(&self) -> bool {
        self.routine.is_some()
    }

    /// A variable that the step needs, and that has no value.
    pub(super) fn unset_variable(&self) -> Option<&String> {
        self.routine.as_ref()?.unset_variable.as_ref()
    }

    pub(super) fn checks(&self) -> &[TextCheck] {
        self.routine.as_ref().map_or(&[], |parts| &parts.checks)
    }

    pub(super) fn checks_mut(&mut self) -> &mut [TextCheck] {
        self.routine
            .as_mut()
            .map_or(&mut [], |parts| &mut parts.checks)
    }

    pub(super) fn bindings(&self) -> &[Binding] {
        self.routine.as_ref().map_or(&[], |parts| &parts.bindings)
    }

    pub(super) fn expected_state(&self) -> &[StateValue] {
        self.routine
            .as_ref()
            .map_or(&[], |parts| &parts.expected_state)
    }

    pub(super) fn params(&self) -> Option<RawJson> {
        self.params.get()
    }

    pub(super) fn set_params(&mut self, params: RawJson, stash: &mut Stash) {
        self.take_tool_from(&params);
        self.turn.params = stash.keep(params.to_value());
        self.params = stash.keep(params);
    }

    /// The step's tool is always the one that is sent, since that is what the guard must judge.
    fn take_tool_from(&mut self, params: &RawJson) {
        if self.turn.method == methods::TOOLS_CALL {
            // Servers differ in which of two names they take.
            let entries = params.entries();
            self.turn.tool = match entries.iter().filter(|(key, _)| key == "name").count() {
                1 => params.text_at(&["name"]),
                _ => None,
            };
        }
    }

    pub(super) fn is_initialize(&self) -> bool {
        self.turn.method == methods::INITIALIZE
    }

    /// As much of a reply as the step's expectation covers.
    pub(super) fn listed_part(&self, mut reply: Value) -> Value {
        if self.is_partial()
            && let Some(expected) = self.turn.reply.get()
        {
            for part in ["result", "error"] {
                if let Some(listed) = expected[part].as_object()
                    && let Some(Value::Object(members)) = reply.get_mut(part)
                {
                    members.retain(|key, _| listed.contains_key(key));
                }
            }
        }
        reply
    }
}

/// What the client said to a request of the server's.
pub(super) struct ScriptAnswer {
    pub(super) step: u64,
    pub(super) method: String,
    pub(super) answer: Answer,
}

/// One run of one server.
pub(super) struct ScriptServer {
    /// What a report calls it, such as `memory` or `memory#2`. `None` for the only server.
    pub(super) label: Option<String>,
    /// The names that a list of servers may have for it, the best first.
    pub(super) names: Vec<String>,
    /// The position of its session in the source, unless that is a routine.
    pub(super) session: Option<usize>,
    pub(super) introduction: Introduction,
    pub(super) answers: Vec<ScriptAnswer>,
    /// The recorded definitions, by name.
    pub(super) tools: HashMap<String, Value>,
}

impl ScriptServer {
    fn of_session(sessions: &[Session], index: usize, label: Option<String>) -> Self {
        let session = &sessions[index];
        let mut names = vec![session.server_label().to_owned()];
        let own_name = session
            .summary()
            .server
            .as_ref()
            .and_then(|server| server.rsplit_once(' '));
        names.extend(own_name.map(|(name, _version)| name.to_owned()));

        let answers = session
            .client_answers()
            .into_iter()
            .map(|recorded| ScriptAnswer {
                step: recorded.step,
                method: recorded.method,
                answer: Answer::from_response(&recorded.response),
            });
        Self {
            label,
            names,
            session: Some(index),
            introduction: Introduction::of_session(session),
            answers: answers.collect(),
            tools: session.tools(),
        }
    }

    pub(super) fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }
}

/// What becomes of the requests with which a client fetched a task's outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Polls {
    AreSteps,
    /// The call that started the task expects its outcome.
    AreJoined,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) steps: Vec<ScriptStep>,
    pub(super) servers: Vec<ScriptServer>,
    pub(super) ignore: Ignore,
    pub(super) replacements: Vec<Replacement>,
    /// For the requests and replies that are not those of a session.
    pub(super) stash: Stash,
}

impl Script {
    pub(super) fn of(
        source: &Source,
        variables: &GivenValues,
        polls: Polls,
    ) -> Result<Self, ReplayError> {
        if let Source::Routine(routine) = source {
            return Self::of_routine(routine, variables);
        }
        if let Some(name) = variables.keys().next() {
            return Err(ReplayError::NotAnArgument { name: name.clone() });
        }
        Ok(Self::of_sessions(source.sessions(), polls))
    }

    fn of_sessions(sessions: &[Session], polls: Polls) -> Self {
        let merged = Interleaving::new(sessions);
        let mut turns: Vec<Vec<Turn>> = Vec::new();
        for session in sessions {
            let mut own_turns = turns_to_replay(session, polls);
            own_turns.sort_unstable_by_key(|turn| turn.row);
            turns.push(own_turns);
        }

        let labels = merged.labels();
        let mut script = Self::default();
        for id in merged.own_requests() {
            let own_turns = &turns[id.session];
            let Ok(position) = own_turns.binary_search_by_key(&id.row, |turn| turn.row) else {
                continue;
            };
            let turn = own_turns[position].clone();
            let known = script
                .servers
                .iter()
                .position(|server| server.session == Some(id.session));
            let server = known.unwrap_or(script.servers.len());
            if known.is_none() {
                let label = Some(labels[id.session].clone());
                script
                    .servers
                    .push(ScriptServer::of_session(sessions, id.session, label));
            }
            script
                .steps
                .push(ScriptStep::recorded(server, turn, merged.session_of(id)));
        }
        if let [only] = script.servers.as_mut_slice() {
            only.label = None;
        }
        script
    }

    fn of_routine(routine: &Routine, variables: &GivenValues) -> Result<Self, ReplayError> {
        let mut script = Self {
            ignore: Ignore::new(routine.ignore_rules())?,
            ..Self::default()
        };
        for server in routine.servers() {
            let label = server.name.as_deref().unwrap_or(routine.name());
            script.servers.push(ScriptServer {
                names: vec![without_number(label).to_owned()],
                label: server.name,
                session: None,
                introduction: server.introduction,
                answers: Vec::new(),
                tools: HashMap::new(),
            });
        }

        for call in routine.calls(variables)? {
            let mut servers = script.servers.iter();
            let server = servers
                .position(|server| server.label == call.server)
                .unwrap_or(0);
            for answer in &call.answers {
                script.servers[server].answers.push(ScriptAnswer {
                    step: call.step,
                    method: answer.method.clone(),
                    answer: Answer::Result(answer.result.clone()),
                });
            }
            let step = ScriptStep::from_routine(server, call, &mut script.stash);
            script.steps.push(step);
        }
        Ok(script)
    }

    /// The steps of one server, with their indices.
    pub(super) fn steps_of(
        &self,
        server: usize,
    ) -> impl DoubleEndedIterator<Item = (usize, &ScriptStep)> {
        let steps = self.steps.iter().enumerate();
        steps.filter(move |(_, step)| step.server == server)
    }

    /// The index of the step during which a server was given an answer.
    pub(super) fn step_of_answer(&self, server: usize, answer: &ScriptAnswer) -> Option<usize> {
        let (index, _) = self
            .steps_of(server)
            .rfind(|(_, step)| step.turn.step <= answer.step)?;
        Some(index)
    }

    /// The parameters of each step.
    pub(super) fn requests(&self) -> impl Iterator<Item = Value> {
        let steps = self.steps.iter();
        steps.map(|step| step.turn.params.get().unwrap_or_default())
    }

    pub(super) fn roles(&self) -> Vec<Role> {
        self.steps.iter().map(|step| step.role.clone()).collect()
    }

    /// What a message calls a step: `step 3`, or `step memory:3` among several servers.
    pub(super) fn name_of(&self, step: &ScriptStep) -> String {
        match self.label_of(step) {
            Some(server) => format!("step {server}:{}", step.turn.step),
            None => format!("step {}", step.turn.step),
        }
    }

    pub(super) fn label_of(&self, step: &ScriptStep) -> Option<&str> {
        self.servers[step.server].label.as_deref()
    }
}

fn turns_to_replay(session: &Session, polls: Polls) -> Vec<Turn> {
    // A client may first try the kind of protocol that the server does not speak. That says nothing
    // about the server's work, and may get no answer at all.
    let failed_probe = if is_stateless(&Introduction::of_session(session).version) {
        methods::INITIALIZE
    } else {
        methods::DISCOVER
    };
    let mut turns = rounds::join_bare_rounds(session.turns());
    turns.retain(|turn| turn.method != failed_probe);
    match polls {
        Polls::AreSteps => turns,
        Polls::AreJoined => rounds::join_tasks(session, turns),
    }
}

/// `memory#2` is a second run of the server `memory`.
fn without_number(label: &str) -> &str {
    match label.rsplit_once('#') {
        Some((name, number)) if number.parse::<u32>().is_ok() => name,
        _ => label,
    }
}
