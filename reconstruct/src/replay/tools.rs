//! Which calls may be made, going by the annotations of their tools.

use std::collections::{BTreeSet, HashMap};

use mcp_trace_core::error::Result;
use serde_json::Value;

use super::report::SkipReason;
use super::script::{Role, ScriptStep};
use crate::session::turn::{Turn, is_read_only};

/// Asks whether these tools, which may change or destroy things, may be called. An error says no.
pub type Consent<'a> = &'a dyn Fn(&[String]) -> Result<()>;

/// As in MCP, a tool counts as destructive unless it says otherwise.
pub(super) fn may_destroy(turn: &Turn, tools: &HashMap<String, Value>) -> bool {
    let is_marked_harmless = tools
        .get(turn.name())
        .is_some_and(|tool| tool["annotations"]["destructiveHint"] == false);
    !is_read_only(turn, tools) && !is_marked_harmless
}

pub(super) fn skip_all_but_read_only(steps: &mut [ScriptStep], tools: &HashMap<String, Value>) {
    for step in steps {
        if step.is_sent() && !is_read_only(&step.turn, tools) {
            step.role = Role::Skip(SkipReason::NotReadOnly);
        }
    }
}

/// The names of the tools that the steps call and that need consent, in order.
pub(super) fn destructive_tools(
    steps: &[ScriptStep],
    tools: &HashMap<String, Value>,
) -> Vec<String> {
    let mut names = BTreeSet::new();
    for step in steps {
        if step.is_sent() && may_destroy(&step.turn, tools) {
            names.insert(step.turn.name().to_owned());
        }
    }
    names.into_iter().collect()
}
