//! A client's request with all that came of it: the unit that `diff`, `replay`, `mock` and routines work on.

use std::collections::HashMap;

use mcp_trace_core::json;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Change, Direction, Kind, Part, Payload, Record, Status};
use serde_json::{Value, json};

use crate::Session;
use mcp_trace_core::path::Path;

#[derive(Clone, Default)]
pub(crate) struct Turn {
    pub(crate) step: u64,
    /// The last step before the next request that does not overlap it: where its effect on the state is complete.
    pub(crate) settled_at: u64,
    pub(crate) row: usize,
    pub(crate) method: String,
    pub(crate) tool: Option<String>,
    /// `None` if the request was not kept.
    pub(crate) params: Option<Value>,
    /// `{"result": …}` or `{"error": …}`. `None` if there was no response, or it was not kept.
    pub(crate) reply: Option<Value>,
    pub(crate) status: Status,
    pub(crate) duration_ms: Option<f64>,
    /// How the stored request differs from the one that was sent.
    pub(crate) damage: Option<Change>,
    /// For a routine: whether only the members of the result that it lists are compared.
    pub(crate) is_partial: bool,
    /// For a routine: a variable in the arguments that has no value.
    pub(crate) unset_variable: Option<String>,
    /// For a routine: what it expects at places of the state.
    pub(crate) expected_state: Vec<(Path, Option<Value>)>,
}

pub(crate) fn parse(payload: &Payload) -> Option<Value> {
    serde_json::from_str(payload.json.as_deref()?).ok()
}

/// A response without its envelope.
pub(crate) fn reply_of(mut response: Value) -> Value {
    match response.get_mut("error").filter(|error| !error.is_null()) {
        Some(error) => json!({"error": error.take()}),
        None => json!({"result": response.get_mut("result").map(Value::take)}),
    }
}

pub(crate) fn status_of(reply: &Value) -> Status {
    if reply.get("error").is_some() || reply["result"]["isError"] == true {
        Status::Error
    } else {
        Status::Ok
    }
}

pub(crate) fn is_task_working(method: &str, reply: &Value) -> bool {
    method == "tasks/get" && reply["result"]["status"] == "working"
}

impl Turn {
    fn of(session: &Session, step: u64, at: usize) -> Self {
        let row = &session.rows[at];
        let params = parse(&row.request)
            .map(|mut request| request.get_mut("params").map_or(Value::Null, Value::take));
        Self {
            step,
            settled_at: session.numbers[at].1.unwrap_or(step),
            row: at,
            method: row.method.as_deref().unwrap_or_default().into(),
            tool: row.tool.as_deref().map(String::from),
            params,
            reply: parse(&row.response).map(reply_of),
            status: row.status,
            duration_ms: row.duration_ms,
            damage: row.flags.changes(Part::Request).last(),
            ..Self::default()
        }
    }

    /// The tool, else the method.
    pub(crate) fn name(&self) -> &str {
        self.tool.as_deref().unwrap_or(&self.method)
    }

    /// The name with the arguments, for a report.
    pub(crate) fn title(&self) -> String {
        let shown = match (&self.params, &self.tool) {
            (Some(params), Some(_)) => params.get("arguments"),
            (Some(params), None) => params.get("uri").or(params.get("name")),
            (None, _) => None,
        };
        let shown = shown
            .filter(|shown| **shown != json!({}))
            .map_or(String::new(), |shown| format!(" {shown}"));
        crate::text::clip(&format!("{}{shown}", self.name()), 100)
    }
}

pub(crate) fn is_client_request(row: &Record) -> bool {
    row.kind == Kind::Request && row.direction == Some(Direction::Inbound)
}

impl Session {
    /// The client's requests, less those whose number depends on timing alone: pings, and polls of a working task.
    pub(crate) fn turns(&self) -> Vec<Turn> {
        let requests = self
            .ordered_rows()
            .filter(|(.., row)| is_client_request(row) && row.method.as_deref() != Some("ping"));
        let mut turns: Vec<_> = requests
            .map(|(step, at, _)| Turn::of(self, step, at))
            .collect();
        turns.retain(|turn| {
            !turn
                .reply
                .as_ref()
                .is_some_and(|reply| is_task_working(&turn.method, reply))
        });
        let mut next = u64::MAX;
        for turn in turns.iter_mut().rev() {
            (turn.settled_at, next) = (turn.settled_at.max(next.saturating_sub(1)), turn.step);
        }
        turns
    }

    /// The latest definition of each tool.
    pub(crate) fn tools(&self) -> HashMap<String, Value> {
        let lists = self
            .rows
            .iter()
            .filter(|row| row.is_request_for("tools/list"))
            .filter_map(|row| row.response.get(&["result", "tools"]));
        tools_by_name(
            lists
                .flat_map(|list| json::elements(list.as_bytes()))
                .filter_map(|tool| serde_json::from_slice(tool).ok()),
        )
    }

    /// The client's answers to the server's requests, in order, each with the method that it answers.
    pub(crate) fn answers(&self) -> Vec<(u64, String, Value)> {
        let asked = self.ordered_rows().filter(|(.., row)| {
            row.kind == Kind::Request && row.direction == Some(Direction::Outbound)
        });
        asked
            .filter_map(|(step, _, row)| {
                Some((
                    step,
                    row.method.as_deref()?.into(),
                    reply_of(parse(&row.response)?),
                ))
            })
            .collect()
    }
}

pub(crate) fn tools_by_name(tools: impl IntoIterator<Item = Value>) -> HashMap<String, Value> {
    tools
        .into_iter()
        .filter_map(|tool| Some((tool["name"].as_str()?.into(), tool)))
        .collect()
}

pub(crate) fn is_read_only(turn: &Turn, tools: &HashMap<String, Value>) -> bool {
    turn.method != methods::TOOLS_CALL
        || tools
            .get(turn.name())
            .is_some_and(|tool| tool["annotations"]["readOnlyHint"] == true)
}

/// The tools that mcp-trace itself adds to a server. Their results are about the recording, and differ on each run.
pub const RECORDING_TOOLS: [&str; 7] = [
    "start_session_recording",
    "stop_session_recording",
    "is_session_recording",
    "add_session_marker",
    "get_session_events",
    "get_command_history",
    "session_to_routine",
];
