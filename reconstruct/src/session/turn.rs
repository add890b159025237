//! A client's request with all that came of it: the unit that `diff`, `replay`, `mock` and routines
//! work on.

use std::collections::HashMap;

use mcp_trace_core::mcp::{methods, outcome};
use mcp_trace_core::record::{Change, Direction, Kind, Part, Payload, Record, Status};
use mcp_trace_core::{json, names};
use serde_json::{Value, json};

use super::rounds::started_task;
use super::{NumberedRow, Session};
use crate::exact;
use crate::lazy::Lazy;
use crate::raw_json::RawJson;

/// The tools that mcp-trace itself adds to a server. Their results are about the recording, and
/// differ on each run.
pub const RECORDING_TOOLS: [&str; 7] = [
    "start_session_recording",
    "stop_session_recording",
    "is_session_recording",
    "add_session_marker",
    "get_session_events",
    "get_command_history",
    "session_to_routine",
];

/// One request of the client, and what came of it.
#[derive(Clone, Default)]
pub(crate) struct Turn {
    /// The step of the request.
    pub(crate) step: u64,
    /// The step at which its effect on the state is taken to be complete: the last one before the
    /// next request, or its own response if that comes later.
    pub(crate) settled_at: u64,
    /// The index of its row in the session.
    pub(crate) row: usize,
    /// The row whose response is its reply. It is another where several rounds are one turn.
    pub(crate) reply_row: usize,
    pub(crate) method: String,
    pub(crate) tool: Option<String>,
    /// Nothing if the request was not kept.
    pub(crate) params: Lazy<Value>,
    /// `{"result": …}` or `{"error": …}`. Nothing if there was no response, or it was not kept.
    pub(crate) reply: Lazy<Value>,
    pub(crate) status: Status,
    pub(crate) duration_ms: Option<f64>,
    /// How the stored request differs from the one that was sent.
    pub(crate) damage: Option<Change>,
}

impl Turn {
    fn of(session: &Session, row: NumberedRow) -> Self {
        let record = row.record;
        let response_step = session.numbers_of(row.index).response;
        let method = record.method.as_deref().unwrap_or_default();
        let reply = session.lazy(row.index, |row| parse(&row.response).map(reply_of));

        // A row may have the outcome of a task, while a turn has that of its own reply.
        let mut status = record.status;
        if let Some(reply) = reply.get()
            && (method == methods::TASKS_GET || started_task(method, &reply).is_some())
        {
            status = outcome::status_of(&reply);
        }
        Self {
            step: row.step,
            settled_at: response_step.unwrap_or(row.step),
            row: row.index,
            reply_row: row.index,
            method: method.into(),
            tool: record.tool.as_deref().map(String::from),
            params: session.lazy(row.index, |row| parse(&row.request).map(params_of)),
            reply,
            status,
            duration_ms: record.duration_ms,
            damage: record.flags.changes(Part::Request).last(),
        }
    }

    /// The tool, else the method.
    pub(crate) fn name(&self) -> &str {
        self.tool.as_deref().unwrap_or(&self.method)
    }
}

/// See [`Session::turns`].
pub(super) fn turns(session: &Session) -> Vec<Turn> {
    let mut turns = Vec::new();
    for row in session.numbered_rows() {
        if !is_client_request(&row.record) || row.record.is_request_for(methods::PING) {
            continue;
        }
        if row.record.attribute(names::ANSWERED_BY_PROXY).is_some() {
            continue;
        }
        let turn = Turn::of(session, row);
        if turn.method == methods::TASKS_GET
            && let Some(reply) = turn.reply.get()
            && is_task_working(&turn.method, &reply)
        {
            continue;
        }
        turns.push(turn);
    }

    // A server may record a change of state just after it has answered.
    let mut next_request = u64::MAX;
    for turn in turns.iter_mut().rev() {
        turn.settled_at = turn.settled_at.max(next_request.saturating_sub(1));
        next_request = turn.step;
    }
    turns
}

/// What the client answered to one of the server's requests.
pub(crate) struct ClientAnswer {
    /// The step of the server's request.
    pub(crate) step: u64,
    pub(crate) method: String,
    pub(crate) response: RawJson,
}

impl ClientAnswer {
    /// `None` unless the row is a request of the server whose answer was kept.
    pub(super) fn of(row: NumberedRow) -> Option<Self> {
        let record = row.record;
        if record.kind != Kind::Request || record.direction != Some(Direction::Outbound) {
            return None;
        }
        Some(Self {
            step: row.step,
            method: record.method.as_deref()?.into(),
            response: RawJson::from_payload(&record.response)?,
        })
    }
}

/// See [`Session::tools`].
pub(super) fn listed_tools(session: &Session) -> HashMap<String, Value> {
    let mut definitions = Vec::new();
    for row in session.rows() {
        if row.holds_request_for(methods::TOOLS_LIST)
            && let Some(list) = row.response.get(&["result", "tools"])
        {
            let listed = json::elements(list.as_bytes());
            definitions.extend(listed.into_iter().map(<[u8]>::to_vec));
        }
    }
    tools_by_name(definitions)
}

/// Tool definitions by their names. Of two with one name, the later counts.
pub(crate) fn tools_by_name(
    definitions: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> HashMap<String, Value> {
    let mut by_name = HashMap::new();
    for definition in definitions {
        if let Some(tool) = json::nearest_value(definition.as_ref())
            && let Some(name) = tool["name"].as_str()
        {
            by_name.insert(name.to_owned(), tool);
        }
    }
    by_name
}

/// Whether a request is known to change nothing. A tool must say so in its definition.
pub(crate) fn is_read_only(turn: &Turn, tools: &HashMap<String, Value>) -> bool {
    if turn.method != methods::TOOLS_CALL {
        return methods::is_read_only(&turn.method);
    }
    let definition = tools.get(turn.name());
    definition.is_some_and(|tool| tool["annotations"]["readOnlyHint"] == true)
}

pub(crate) fn is_client_request(row: &Record) -> bool {
    row.kind == Kind::Request && row.direction == Some(Direction::Inbound)
}

/// Whether a method is one with which a client and a server get to know each other.
pub(crate) fn is_handshake(method: &str) -> bool {
    [methods::INITIALIZE, methods::INITIALIZED, methods::DISCOVER].contains(&method)
}

/// Whether a reply is that to a poll of a task that has not finished.
pub(crate) fn is_task_working(method: &str, reply: &Value) -> bool {
    method == methods::TASKS_GET && reply["result"]["status"] == "working"
}

/// A stored message as a value to compare. `None` if it was not kept as JSON.
pub(crate) fn parse(payload: &Payload) -> Option<Value> {
    exact::parse(payload.json.as_deref()?.as_bytes())
}

/// A request without its envelope.
fn params_of(mut request: Value) -> Value {
    request.get_mut("params").map_or(Value::Null, Value::take)
}

/// A response without its envelope.
pub(crate) fn reply_of(mut response: Value) -> Value {
    if let Some(error) = response.get_mut("error")
        && !error.is_null()
    {
        return json!({"error": error.take()});
    }
    json!({"result": response.get_mut("result").map(Value::take)})
}
