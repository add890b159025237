//! What a mock serves, in one form for sessions and routines.

use std::collections::BTreeSet;
use std::time::Duration;

use mcp_trace_core::mcp::methods;
use serde_json::Value;

use super::questions::Question;
use crate::lazy::Lazy;
use crate::raw_json::RawJson;

/// Where a notification says which subscription it belongs to.
pub(super) const SUBSCRIPTION_ID: [&str; 3] =
    ["params", "_meta", "io.modelcontextprotocol/subscriptionId"];

pub(super) struct Recording {
    pub(super) calls: Vec<RecordedCall>,
    pub(super) server_name: String,
    pub(super) protocol_version: String,
    pub(super) capabilities: Value,
    /// The names of the tools that are called or listed.
    pub(super) tools: BTreeSet<String>,
    pub(super) warnings: Vec<String>,
}

pub(super) struct RecordedCall {
    pub(super) question: Lazy<Question>,
    /// 0 for a request that the session has only inherited.
    pub(super) step: u64,
    /// What the server sent besides the response.
    pub(super) messages: Vec<ServerMessage>,
    pub(super) ending: Ending,
    pub(super) duration: Duration,
}

pub(super) enum Ending {
    Response(Lazy<RawJson>),
    /// It is a subscription.
    StaysOpen {
        recorded_id: RawJson,
    },
    KillsServer,
    /// There is no response to give, for this reason.
    Missing(String),
}

/// A notification or a request of the server's.
#[derive(Clone)]
pub(super) struct ServerMessage {
    pub(super) method: String,
    pub(super) json: RawJson,
    /// How long after the beginning of the call it was sent.
    pub(super) after: Duration,
}

impl ServerMessage {
    pub(super) fn is_request(&self) -> bool {
        self.json.get(&["id"]).is_some()
    }

    /// The message for a call with these parameters. `None` if it would mean nothing to that client.
    pub(super) fn for_request(&self, params: &RawJson) -> Option<Self> {
        let mut message = self.clone();
        match self.method.as_str() {
            methods::CANCELLED => return None,
            methods::PROGRESS => {
                let token = RawJson::new(params.get(&["_meta", "progressToken"])?);
                message
                    .json
                    .replace_existing(&["params", "progressToken"], &token);
            }
            _ => {}
        }
        Some(message)
    }
}
