//! The names of the MCP methods that a rule of ours depends on.
#![allow(missing_docs, reason = "the MCP specification describes each method")]

use crate::names;
use crate::record::{Direction, Record};

pub const INITIALIZE: &str = "initialize";
pub const DISCOVER: &str = "server/discover";
pub const PING: &str = "ping";
pub const TOOLS_CALL: &str = "tools/call";
pub const TOOLS_LIST: &str = "tools/list";
pub const PROMPTS_GET: &str = "prompts/get";
pub const RESOURCES_READ: &str = "resources/read";
pub const ROOTS_LIST: &str = "roots/list";
pub const CREATE_MESSAGE: &str = "sampling/createMessage";
pub const ELICIT: &str = "elicitation/create";
pub const SET_LOG_LEVEL: &str = "logging/setLevel";
pub const SUBSCRIPTIONS_LISTEN: &str = "subscriptions/listen";
pub const TASKS_GET: &str = "tasks/get";
pub const TASKS_RESULT: &str = "tasks/result";

pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";

/// The requests that change nothing outside their own session.
const READ_ONLY: [&str; 19] = [
    INITIALIZE,
    DISCOVER,
    PING,
    TOOLS_LIST,
    PROMPTS_GET,
    RESOURCES_READ,
    SET_LOG_LEVEL,
    SUBSCRIPTIONS_LISTEN,
    TASKS_GET,
    TASKS_RESULT,
    "completion/complete",
    "prompts/list",
    "resources/list",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "tasks/cancel",
    "tasks/list",
    "tasks/update",
];

/// Whether the specification says that a request changes nothing outside its session. A server's
/// own method may do anything.
pub fn is_read_only(method: &str) -> bool {
    READ_ONLY.contains(&method)
}

/// Whether the specification has a client send this method.
pub fn is_standard(method: &str) -> bool {
    is_read_only(method) || [TOOLS_CALL, INITIALIZED, CANCELLED, PROGRESS].contains(&method)
}

/// Whether a request asks what a server has to offer.
pub fn is_listing(method: &str) -> bool {
    method.ends_with("/list")
}

/// Whether a request is more than what a client sends to connect, to stay connected and to look
/// around.
pub fn is_work(method: &str) -> bool {
    let connection = [
        INITIALIZE,
        PING,
        DISCOVER,
        SET_LOG_LEVEL,
        SUBSCRIPTIONS_LISTEN,
    ];
    !connection.contains(&method) && !is_listing(method)
}

/// Whether a message with this method expects no answer.
pub fn is_notification(method: &str) -> bool {
    method.starts_with("notifications/")
}

/// Which way a message with this method travels. `None` if either side may send it.
pub fn direction_of(method: &str) -> Option<Direction> {
    match method {
        PING | CANCELLED | PROGRESS => None,
        _ if is_task_status(method) || is_about_task(method) => None,
        ROOTS_LIST | CREATE_MESSAGE | ELICIT => Some(Direction::Outbound),
        INITIALIZED | "notifications/roots/list_changed" => Some(Direction::Inbound),
        _ if is_notification(method) => Some(Direction::Outbound),
        _ => Some(Direction::Inbound),
    }
}

/// Whether a notification gives the status of a task.
pub fn is_task_status(method: &str) -> bool {
    method.starts_with("notifications/tasks")
}

/// Whether a request is about a task that an earlier call started.
#[inline]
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

    /// Whether this is a message that someone else's instrumentation recorded.
    pub fn is_foreign_message(&self) -> bool {
        self.kind.is_message() && self.attribute(names::FOREIGN).is_some()
    }
}
