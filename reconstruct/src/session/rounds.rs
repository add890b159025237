//! Calls that take several requests: a task that is asked after, or a call that the server wants
//! again with nothing but its `requestState`. How many requests that takes is a matter of timing, so
//! only the outcome counts.

use mcp_trace_core::mcp::{methods, outcome};
use serde_json::Value;

use super::Session;
use super::turn::{Turn, reply_of};
use crate::lazy::Lazy;
use crate::raw_json::RawJson;

/// Whether a reply asks for the same request again, and for no input.
pub(crate) fn asks_for_bare_round(reply: &Value) -> bool {
    let result = &reply["result"];
    let questions = result["inputRequests"].as_object();
    result["resultType"] == "input_required"
        && !result["requestState"].is_null()
        && questions.is_none_or(|questions| questions.is_empty())
}

/// The id of the task that a call's reply stands for.
pub(crate) fn started_task<'a>(method: &str, reply: &'a Value) -> Option<&'a Value> {
    let result = &reply["result"];
    if methods::is_about_task(method) {
        None
    } else if result["resultType"] == "task" {
        result.get("taskId")
    } else {
        result["task"].get("taskId")
    }
}

/// The outcome in a response to `tasks/get`, as a response of its own. Before the extension, a task's
/// outcome came only from `tasks/result`.
pub(crate) fn outcome_in_poll(response: &RawJson) -> Option<RawJson> {
    for key in ["error", "result"] {
        if let Some(outcome) = response.get(&["result", key])
            && outcome != b"null"
        {
            return Some(RawJson::object([(key, &RawJson::new(outcome))]));
        }
    }
    None
}

/// The recorded bytes of the response that gave a turn its reply.
pub(crate) fn raw_response(session: &Session, turn: &Turn) -> Option<RawJson> {
    let row = session.row(turn.reply_row);
    let response = RawJson::from_payload(&row.response)?;
    if turn.reply_row != turn.row && row.is_request_for(methods::TASKS_GET) {
        return outcome_in_poll(&response);
    }
    Some(response)
}

/// Gives each call the reply of its last bare round, and drops those rounds.
pub(crate) fn join_bare_rounds(turns: Vec<Turn>) -> Vec<Turn> {
    let mut joined: Vec<Turn> = Vec::new();
    let mut waiting: Vec<WaitingCall> = Vec::new();
    for turn in turns {
        let reply = turn.reply.get().unwrap_or_default();
        let call = match take_earlier_round(&mut waiting, &joined, &turn) {
            Some(first) => {
                take_outcome(&mut joined, first, turn);
                first
            }
            None => {
                joined.push(turn);
                joined.len() - 1
            }
        };
        if asks_for_bare_round(&reply) {
            let state = reply["result"]["requestState"].clone();
            waiting.push(WaitingCall { call, state });
        }
    }
    joined
}

/// A call whose latest reply asks for a bare round.
struct WaitingCall {
    /// The position of its turn.
    call: usize,
    state: Value,
}

/// The position of the call that a turn is the next round of.
fn take_earlier_round(
    waiting: &mut Vec<WaitingCall>,
    calls: &[Turn],
    turn: &Turn,
) -> Option<usize> {
    if waiting.is_empty() {
        return None;
    }
    let params = turn.params.get()?;
    let state = params.get("requestState")?;
    let asked_for_it =
        |one: &WaitingCall| one.state == *state && calls[one.call].name() == turn.name();
    let position = waiting.iter().rposition(asked_for_it)?;
    Some(waiting.remove(position).call)
}

/// Gives each call that started a task the task's outcome, and drops the requests that fetched it.
/// A task that the client cancelled or gave input to stays as it was.
pub(crate) fn join_tasks(session: &Session, turns: Vec<Turn>) -> Vec<Turn> {
    let is_fetch =
        |turn: &Turn| [methods::TASKS_GET, methods::TASKS_RESULT].contains(&&*turn.method);
    let steered_tasks: Vec<Value> = turns
        .iter()
        .filter(|turn| !is_fetch(turn))
        .filter_map(task_asked_about)
        .collect();

    let mut joined = Vec::new();
    let mut started: Vec<StartedTask> = Vec::new();
    for mut turn in turns {
        let asked_about = task_asked_about(&turn);
        let task = asked_about.and_then(|id| started.iter().rfind(|task| task.id == id));
        if let Some(task) = task {
            if turn.method == methods::TASKS_RESULT || keep_only_outcome(session, &mut turn) {
                take_outcome(&mut joined, task.call, turn);
            }
            continue;
        }

        if let Some(reply) = turn.reply.get()
            && let Some(id) = started_task(&turn.method, &reply)
            && !steered_tasks.contains(id)
        {
            started.push(StartedTask {
                id: id.clone(),
                call: joined.len(),
            });
        }
        joined.push(turn);
    }
    joined
}

struct StartedTask {
    id: Value,
    /// The position of the turn that started it.
    call: usize,
}

pub(crate) fn task_asked_about(turn: &Turn) -> Option<Value> {
    if !methods::is_about_task(&turn.method) {
        return None;
    }
    turn.params.get()?.get("taskId").cloned()
}

/// Makes the outcome in a poll's reply its whole reply. Returns false if there is none.
fn keep_only_outcome(session: &Session, poll: &mut Turn) -> bool {
    let Some(response) = raw_response(session, poll).and_then(|poll| outcome_in_poll(&poll)) else {
        return false;
    };
    let reply = reply_of(response.to_value());
    poll.status = outcome::status_of(&reply);
    poll.reply = Lazy::held(reply);
    true
}

fn take_outcome(turns: &mut [Turn], call: usize, last: Turn) {
    let has_calls_between = call + 1 < turns.len();
    let call = &mut turns[call];
    call.reply = last.reply;
    call.reply_row = last.reply_row;
    call.status = last.status;
    if !has_calls_between {
        call.settled_at = last.settled_at;
    }
}
