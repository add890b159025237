//! Writes a session, or a conversation, as a routine.

use std::collections::HashSet;
use std::fmt;

use mcp_trace_core::error::Result;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Status};

use super::StateValue;
use super::calls::RoutineAnswer;
use super::draft::{Draft, DraftCall, RoutineServer};
use crate::client::Introduction;
use crate::raw_json::RawJson;
use crate::session::state::StateWalk;
use crate::session::turn::{ClientAnswer, RECORDING_TOOLS, Turn, is_read_only};
use crate::session::{Interleaving, RowId, Session, data_text, marker_label, rounds};

/// What a routine leaves out.
#[derive(Clone, Copy, Default)]
pub struct RoutineOptions {
    /// The calls that failed.
    pub skip_failed: bool,
    /// The calls of tools that are marked read-only.
    pub skip_read_only: bool,
}

/// A routine that has been made from a session. `Display` gives its YAML.
pub struct WrittenRoutine {
    draft: Draft,
    /// How many of each session's calls it has.
    pub calls: Vec<u64>,
}

impl WrittenRoutine {
    /// Fails if it is too large to be replayed.
    pub fn check_size(&self) -> Result<()> {
        self.draft.check_size()
    }
}

impl fmt::Display for WrittenRoutine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.draft.fmt(out)
    }
}

/// A call that goes into the routine, without its messages.
struct ChosenCall {
    /// The position of its server in the routine.
    server: usize,
    turn: Turn,
    answers: Vec<RoutineAnswer>,
    state: Vec<StateValue>,
}

impl ChosenCall {
    fn to_draft(&self, session: &Session) -> DraftCall<'static> {
        let row = session.row(self.turn.row);
        let is_error_in_text = row.error_type.as_deref() == Some(names::ERROR_IN_TEXT);
        DraftCall {
            server: self.server,
            method: methods::TOOLS_CALL,
            tool: self.turn.tool.clone(),
            params: RawJson::params_of(&row),
            answers: self.answers.clone(),
            response: rounds::raw_response(session, &self.turn),
            status: if is_error_in_text {
                Status::Ok
            } else {
                self.turn.status
            },
            state: self.state.clone(),
            remark: None,
        }
    }
}

/// A session, or a part of one, as a routine.
pub fn write_routine(session: &Session, options: RoutineOptions) -> WrittenRoutine {
    write_conversation(std::slice::from_ref(session), options)
}

/// Sessions as one routine. If there are several, each step names its server.
pub fn write_conversation(sessions: &[Session], options: RoutineOptions) -> WrittenRoutine {
    let merged = Interleaving::new(sessions);
    let own_requests: HashSet<_> = merged.own_requests().into_iter().collect();

    let mut calls_by_session = Vec::new();
    let mut servers = Vec::new();
    for (index, (session, label)) in sessions.iter().zip(merged.labels()).enumerate() {
        let mut calls = calls_of(session, servers.len(), options);
        calls.retain(|call| {
            own_requests.contains(&RowId {
                session: index,
                row: call.turn.row,
            })
        });
        if !calls.is_empty() || sessions.len() == 1 {
            servers.push(RoutineServer {
                name: Some(label),
                introduction: Introduction::of_session(session),
            });
        }
        calls_by_session.push(calls);
    }

    if let [only] = servers.as_mut_slice() {
        only.name = None;
    }

    let mut draft = begin_draft(sessions, servers);
    for merged_step in merged.steps() {
        let id = RowId {
            session: merged_step.session,
            row: merged_step.step.row,
        };
        let calls = &calls_by_session[id.session];
        match calls.binary_search_by_key(&merged_step.step.number, |call| call.turn.step) {
            Ok(position) => draft.add_call(&calls[position].to_draft(merged.session_of(id))),
            Err(_) => add_if_phase(&mut draft, &merged.row(id)),
        }
    }
    let counts = calls_by_session.iter().map(|calls| calls.len() as u64);
    WrittenRoutine {
        draft,
        calls: counts.collect(),
    }
}

fn begin_draft(sessions: &[Session], servers: Vec<RoutineServer>) -> Draft {
    let mut recordings = sessions
        .iter()
        .flat_map(|session| &session.summary().recordings);
    let recording = recordings.next();
    let name = recording.and_then(|recording| recording.name.as_deref());
    let goal = recording.and_then(|recording| recording.goal.as_deref());
    let default_name = match sessions {
        [only] => only.service(),
        _ => "conversation",
    };
    Draft::new(
        name.unwrap_or(default_name),
        goal.unwrap_or_default(),
        servers,
    )
}

/// A session's tool calls, in the order of their steps.
fn calls_of(session: &Session, server: usize, options: RoutineOptions) -> Vec<ChosenCall> {
    let tools = session.tools();
    let mut answers = session.client_answers();
    let mut walk = StateWalk::new(session);

    let mut calls = Vec::new();
    for turn in rounds::join_tasks(session, rounds::join_bare_rounds(session.turns())) {
        // What changed before the call began is not the call's doing.
        walk.advance(turn.step);
        let changed_paths = walk.advance(turn.settled_at);

        let is_left_out = turn
            .tool
            .as_deref()
            .is_none_or(|tool| RECORDING_TOOLS.contains(&tool))
            || matches!(turn.status, Status::Cancelled | Status::Pending)
            || (options.skip_failed && turn.status != Status::Ok)
            || (options.skip_read_only && is_read_only(&turn, &tools));
        if is_left_out {
            continue;
        }

        calls.push(ChosenCall {
            server,
            answers: take_answers(&turn, &mut answers),
            state: StateValue::read_all(walk.states(), &changed_paths),
            turn,
        });
    }
    calls
}

/// The results that the client gave the server during a call, and its roots if it gave them before.
fn take_answers(turn: &Turn, answers: &mut Vec<ClientAnswer>) -> Vec<RoutineAnswer> {
    let belongs = |answer: &mut ClientAnswer| {
        let is_in_time = answer.step >= turn.step || answer.method == methods::ROOTS_LIST;
        is_in_time && answer.step <= turn.settled_at
    };
    let mut taken = Vec::new();
    for ClientAnswer {
        method, response, ..
    } in answers.extract_if(.., belongs)
    {
        if let Some(result) = response.get(&["result"]) {
            let result = RawJson::new(result);
            taken.push(RoutineAnswer { method, result });
        }
    }
    taken
}

/// A marker that someone set is a phase.
fn add_if_phase(draft: &mut Draft, row: &Record) {
    if row.kind == Kind::Marker
        && row.data_value()["automatic"] != true
        && let Some(label) = marker_label(row)
    {
        draft.add_phase(&label, data_text(row, "note").as_deref());
    }
}
