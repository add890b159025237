//! The names of the MCP methods that a rule of ours depends on.
#![allow(missing_docs, reason = "the MCP specification describes each method")]

use crate::record::Record;

pub const INITIALIZE: &str = "initialize";
pub const DISCOVER: &str = "server/discover";
pub const PING: &str = "ping";
pub const TOOLS_CALL: &str = "tools/call";
pub const TOOLS_LIST: &str = "tools/list";
pub const PROMPTS_GET: &str = "prompts/get";
pub const RESOURCES_READ: &str = "resources/read";
pub const ROOTS_LIST: &str = "roots/list";
pub const SET_LOG_LEVEL: &str = "logging/setLevel";
pub const SUBSCRIPTIONS_LISTEN: &str = "subscriptions/listen";
pub const TASKS_GET: &str = "tasks/get";

pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";

/// Whether a request is about a task that an earlier call started.
pub fn is_about_task(method: &str) -> bool {
    method.starts_with("tasks/")
}

/// Whether a name that a user typed is a method, and not a tool.
pub fn is_method_name(name: &str) -> bool {
    name.contains('/') || name == INITIALIZE || name == PING
}

impl Record {
    /// Whether this row is a tool call.
    pub fn is_call(&self) -> bool {
        self.is_request_for(TOOLS_CALL)
    }
}
