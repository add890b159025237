//! What the environment says of all of a process's sessions: their conversation and their user.

use mcp_trace_core::conversation::{Claim, Rule};
use mcp_trace_core::environment::{Environment, IGNORED};
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::names;
use mcp_trace_core::units::parse_switch;
use serde_json::{Map, Value};

/// Nothing in it is masked yet.
pub(crate) struct Surroundings {
    /// The name that `MCP_TRACE_CONVERSATION` gives.
    pub(crate) conversation_name: Option<String>,
    /// The span that `TRACEPARENT` says the process was started in.
    pub(crate) parent: Option<Key>,
    /// Whether rows without a parent go into their conversation's trace.
    pub(crate) groups_traces: bool,
    pub(crate) user_by_variable: Option<String>,
    pub(crate) user_by_resource: Option<String>,
}

impl Surroundings {
    pub(super) fn read(env: &mut Environment<'_>, resource: &Map<String, Value>) -> Self {
        let parent = env.read("TRACEPARENT", IGNORED, parse_traceparent);
        let groups_traces = env.read("MCP_TRACE_GROUP_TRACES", IGNORED, parse_switch);
        let user_by_resource = resource.get(names::USER_ID).and_then(Value::as_str);
        Self {
            conversation_name: env.get("MCP_TRACE_CONVERSATION"),
            parent: parent.valid(),
            groups_traces: groups_traces.valid().unwrap_or(false),
            user_by_variable: env.get("MCP_TRACE_USER"),
            user_by_resource: user_by_resource.map(String::from),
        }
    }

    /// The claim that `TRACEPARENT` makes.
    pub(crate) fn claim_by_trace(&self) -> Option<Claim> {
        Some(Claim::by_trace(self.parent?.trace))
    }

    /// The span that a session's start goes beneath, if its conversation is that span's trace.
    pub(crate) fn parent_for(&self, claim: Option<&Claim>) -> Option<Key> {
        // Where traces are grouped, the conversation has one of its own.
        if claim?.rule != Rule::Traceparent || self.groups_traces {
            return None;
        }
        self.parent
    }
}

fn parse_traceparent(text: &str) -> Result<Key> {
    Key::from_traceparent(text).ok_or_else(|| Error::new("write it as 00-TRACE_ID-SPAN_ID-01"))
}
