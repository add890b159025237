//! What a replay sends and expects, in one form for sessions and routines.

use std::collections::HashMap;

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Record, Status};
use serde_json::Value;

use super::error::ReplayError;
use super::report::SkipReason;
use super::source::Source;
use crate::client::{Answer, Introduction, RawJson, RecordedAnswers, is_stateless};
use crate::compare::Ignore;
use crate::routine::{GivenValues, Routine, RoutineCall, StateValue};
use crate::session::Session;
use crate::session::turn::Turn;

/// What is to become of a step.
#[derive(Clone)]
pub(super) enum Role {
    Compare,
    /// It is sent to reach a state, and not compared.
    Setup,
    Skip(SkipReason),
}

/// One request, and what should come of it.
pub(super) struct ScriptStep {
    /// The parsed request and the expected reply, which are compared and shown, but never sent.
    pub(super) turn: Turn,
    /// What is sent. `null` for a request without parameters, and `None` for one that was not
    /// recorded.
    params: Option<RawJson>,
    pub(super) role: Role,
    /// Whether only the members that the expected reply lists are compared, as in a routine.
    pub(super) is_partial: bool,
    /// A routine's variable that the request needs, and that has no value.
    pub(super) unset_variable: Option<String>,
    /// What a routine expects of the state. A session's own rows say that for it.
    pub(super) expected_state: Vec<StateValue>,
}

impl ScriptStep {
    pub(super) fn new(turn: Turn, params: Option<RawJson>) -> Self {
        let mut step = Self {
            turn,
            params: None,
            role: Role::Compare,
            is_partial: false,
            unset_variable: None,
            expected_state: Vec::new(),
        };
        if let Some(params) = params {
            step.set_params(params);
        }
        step
    }

    fn recorded(mut turn: Turn, row: &Record) -> Self {
        // A rule of the recorder's found this failure. The reply itself says that all is well, and
        // will again.
        if row.error_type.as_deref() == Some(names::ERROR_IN_TEXT) {
            turn.status = Status::Ok;
        }

        // A server may ignore a request that is not valid JSON. If it did, the repaired one is
        // sent, so that the replay does not end in a timeout.
        let request = if row.status == Status::Unfinished {
            row.request.json.as_deref().map(RawJson::new)
        } else {
            RawJson::from_payload(&row.request)
        };
        Self::new(turn, request.map(|request| request.part(&["params"])))
    }

    fn from_routine(call: RoutineCall) -> Self {
        let turn = Turn {
            step: call.step,
            method: methods::TOOLS_CALL.to_owned(),
            tool: Some(call.tool),
            reply: call.reply,
            status: call.status,
            ..Turn::default()
        };
        Self {
            is_partial: true,
            unset_variable: call.unset_variable,
            expected_state: call.state,
            ..Self::new(turn, Some(RawJson::from_value(&call.params)))
        }
    }

    pub(super) fn params(&self) -> Option<&RawJson> {
        self.params.as_ref()
    }

    pub(super) fn set_params(&mut self, params: RawJson) {
        self.turn.params = Some(params.to_value());
        self.params = Some(params);
    }

    pub(super) fn is_sent(&self) -> bool {
        !matches!(self.role, Role::Skip(_))
    }

    pub(super) fn is_initialize(&self) -> bool {
        self.turn.method == methods::INITIALIZE
    }
}

/// What the client said to a request of the server's.
pub(super) struct ScriptAnswer {
    step: u64,
    method: String,
    pub(super) answer: Answer,
}

pub(super) struct Script {
    pub(super) steps: Vec<ScriptStep>,
    pub(super) answers: Vec<ScriptAnswer>,
    pub(super) introduction: Introduction,
    /// The recorded definitions, by name.
    pub(super) tools: HashMap<String, Value>,
    pub(super) ignore: Ignore,
}

impl Script {
    pub(super) fn of(source: &Source, variables: &GivenValues) -> Result<Self, ReplayError> {
        match source {
            Source::Routine(routine) => Self::of_routine(routine, variables),
            Source::Session(session) => match variables.keys().next() {
                Some(name) => Err(ReplayError::NotAnArgument { name: name.clone() }),
                None => Ok(Self::of_session(session)),
            },
        }
    }

    fn of_session(session: &Session) -> Self {
        let introduction = Introduction::of_session(session);

        // A client may first try the kind of protocol that the server does not speak. That says
        // nothing about the server's work, and may get no answer at all.
        let failed_probe = if is_stateless(&introduction.version) {
            methods::INITIALIZE
        } else {
            methods::DISCOVER
        };
        let mut steps = Vec::new();
        for turn in session.turns() {
            if turn.method != failed_probe {
                let row = session.row(turn.row);
                steps.push(ScriptStep::recorded(turn, row));
            }
        }

        Self {
            steps,
            answers: answers_in(session),
            introduction,
            tools: session.tools(),
            ignore: Ignore::default(),
        }
    }

    fn of_routine(routine: &Routine, variables: &GivenValues) -> Result<Self, ReplayError> {
        let mut steps = Vec::new();
        let mut answers = Vec::new();
        for call in routine.calls(variables)? {
            for answer in &call.answers {
                answers.push(ScriptAnswer {
                    step: call.step,
                    method: answer.method.clone(),
                    answer: Answer::result(&answer.result),
                });
            }
            steps.push(ScriptStep::from_routine(call));
        }

        Ok(Self {
            steps,
            answers,
            introduction: routine.introduction(),
            tools: HashMap::new(),
            ignore: Ignore::new(routine.ignore_rules()),
        })
    }

    /// The answers to give, less those that were given during a step that is skipped. The roots
    /// hold for all steps.
    pub(super) fn answers_to_give(&self) -> RecordedAnswers {
        let mut answers = RecordedAnswers::default();
        for recorded in &self.answers {
            let mut steps = self.steps.iter();
            let during = steps.rfind(|step| step.turn.step <= recorded.step);
            if during.is_none_or(ScriptStep::is_sent) || recorded.method == methods::ROOTS_LIST {
                answers.push(&recorded.method, recorded.answer.clone());
            }
        }
        answers
    }
}

fn answers_in(session: &Session) -> Vec<ScriptAnswer> {
    let mut answers = Vec::new();
    for recorded in session.client_answers() {
        if let Some(step) = session.step(recorded.step)
            && let Some(response) = RawJson::from_payload(&session.row(step.row).response)
        {
            answers.push(ScriptAnswer {
                step: recorded.step,
                method: recorded.method,
                answer: Answer::from_response(&response),
            });
        }
    }
    answers
}
