//! State that is the result of a tool or a resource. A replay sees those results itself, so for this
//! kind of state the server needs neither the layer nor a proxy.

use std::collections::BTreeMap;

use mcp_trace_core::framing::Frame;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::path::{self, Path};
use mcp_trace_core::record::Status;
use mcp_trace_core::state::watched::{IGNORE_VARIABLE, state_in};
use mcp_trace_exporter::system;
use serde_json::Value;

use super::script::ScriptStep;
use super::trial::Answered;
use crate::difference::{Ignored, differences};
use crate::session::Session;
use crate::session::state::States;

/// The latest value of each.
#[derive(Default)]
pub(super) struct WatchedStates {
    by_name: BTreeMap<String, Value>,
}

impl WatchedStates {
    /// Takes a step's result as the state of its name, without these places. Returns the state's
    /// path if it changed.
    pub(super) fn take(
        &mut self,
        name: &str,
        answered: &Answered,
        left_out: &[Path],
    ) -> Option<Path> {
        if answered.status() != Status::Ok {
            return None;
        }
        let mut value = state_of(answered.response().as_bytes())?;
        for path in left_out {
            path.remove_from(&mut value);
        }
        if self.by_name.get(name) == Some(&value) {
            return None;
        }
        self.by_name.insert(name.to_owned(), value);
        Some(Path::key(name))
    }

    /// As [`States::get`].
    pub(super) fn get(&self, path: &Path) -> Option<Option<&Value>> {
        let (name, rest) = path.segments().split_first()?;
        Some(path::get(self.by_name.get(&*name.text())?, rest))
    }
}

fn state_of(response: &[u8]) -> Option<Value> {
    state_in(&Envelope::scan(Frame::of(response)))
}

/// The name of the state that a step's result would be.
pub(super) fn name_of(step: &ScriptStep) -> Option<String> {
    if step.turn.method == methods::RESOURCES_READ {
        return step.params()?.text_at(&["uri"]);
    }
    step.turn.tool.clone()
}

/// The places that the recorder left out of a watched result. `None` unless the recorded state of
/// that name is this step's result.
pub(super) fn left_out_in_session(
    session: &Session,
    states: &States,
    step: &ScriptStep,
) -> Option<Vec<Path>> {
    let row = session.row(step.turn.reply_row);
    let state = states.get(&Path::key(&name_of(step)?))??;
    let result = state_of(row.response.bytes()?)?;

    let mut left_out = left_out_by_environment();
    for difference in differences(
        Path::default(),
        Some(&result),
        Some(state),
        &Ignored::default(),
    ) {
        if difference.b.is_some() {
            return None;
        }
        left_out.push(difference.path.with_any_index());
    }
    left_out.sort();
    left_out.dedup();
    Some(left_out)
}

/// The places that a recorder would leave out now.
pub(super) fn left_out_by_environment() -> Vec<Path> {
    let list = system::variable(IGNORE_VARIABLE).unwrap_or_default();
    list.split(',').map(Path::parse_with_slashes).collect()
}
