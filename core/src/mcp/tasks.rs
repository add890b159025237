//! Tasks: calls that are answered at once with a handle, and whose outcome comes later.
//!
//! MCP has had two forms of them. In 2025-11-25 the handle is `result.task`, and the outcome comes
//! from `tasks/result`. In the extension the handle is the result itself, and a poll's result holds
//! the outcome.

use super::envelope::Envelope;
use super::outcome::{Failure, is_failure};
use crate::framing::Frame;
use crate::json;

/// The error type of a task that has failed without a JSON-RPC error.
const TASK_FAILED: &str = "task_failed";

/// What a message says of a task.
pub enum TaskState<'a> {
    /// It is working, or waits for input.
    Running,
    /// It is over, and this is the envelope of its outcome.
    Over(Box<Envelope<'a>>),
    /// It has succeeded, but only `tasks/result` has its result, which may be a tool's error.
    Completed,
    /// It has failed, but only `tasks/result` says how.
    Failed(Failure),
    /// Its client has given it up.
    Cancelled,
}

impl<'a> TaskState<'a> {
    /// `None` unless the message is a handle, a poll's result or a notification of a status.
    #[inline]
    pub fn of(message: &Envelope<'a>) -> Option<Self> {
        message.task_id?;
        let body = message.body?;
        let task = json::get(body, &["task"]).unwrap_or(body);
        json::get(task, &["taskId"])?;

        // A task has `result` or `error` among its members, just as a response does.
        let outcome = Envelope::scan(Frame::of(task));
        let state = match &*json::text(json::get(task, &["status"])?)? {
            "failed" if !is_failure(&outcome) => Self::Failed(bare_failure(task)),
            "completed" if !outcome.is_response() => Self::Completed,
            "completed" | "failed" => Self::Over(Box::new(outcome)),
            "cancelled" => Self::Cancelled,
            _ => Self::Running,
        };
        Some(state)
    }
}

fn bare_failure(task: &[u8]) -> Failure {
    let message = json::get(task, &["statusMessage"]).and_then(json::text);
    Failure {
        error_type: TASK_FAILED.into(),
        message: Some(message.as_deref().unwrap_or("the task failed").into()),
        code: None,
    }
}
