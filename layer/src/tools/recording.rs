//! The tools that mark out a stretch of work: recordings and markers.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_reconstruct::text;
use serde_json::{Value, json};

use super::MAX_ITEM_CHARS;
use super::arguments::Arguments;
use super::caller::Caller;
use crate::session::Recording;

const MAX_GOAL_CHARS: usize = 500;

pub(super) fn start(caller: &Caller<'_>, arguments: &Arguments) -> Result<Value> {
    if let Some(Recording { id, .. }) = caller.recording() {
        bail!("the recording {id} is under way; stop it first");
    }
    let goal = arguments.required_text("goal")?;
    let recording = caller.start_recording(goal, arguments.text("name"));
    Ok(describe_current(recording))
}

pub(super) fn stop(caller: &Caller<'_>) -> Result<Value> {
    let Some(recording) = caller.stop_recording() else {
        bail!("no recording is under way");
    };
    Ok(describe(recording, false))
}

pub(super) fn status(caller: &Caller<'_>) -> Value {
    describe_current(caller.recording())
}

pub(super) fn add_marker(caller: &Caller<'_>, arguments: &Arguments) -> Result<Value> {
    let label = arguments.required_text("label")?;
    caller.add_marker(label, arguments.text("note"));
    Ok(json!({"marked": true}))
}

fn describe_current(recording: Option<Recording>) -> Value {
    match recording {
        Some(recording) => describe(recording, true),
        None => json!({"recording": false}),
    }
}

fn describe(recording: Recording, is_under_way: bool) -> Value {
    let name = recording.name.map(|name| text::clip(&name, MAX_ITEM_CHARS));
    json!({
        "recording": is_under_way,
        "ref": recording.id,
        "name": name,
        "goal": text::clip(&recording.goal, MAX_GOAL_CHARS),
        "calls": recording.calls,
        "errors": recording.errors,
    })
}
