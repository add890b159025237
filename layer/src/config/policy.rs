//! What is kept of each call, and what counts as a failure or as state.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::json;
use mcp_trace_core::path::Path;
use mcp_trace_core::{bail, pattern, units};

use super::request_info::RequestInfo;
use serde::Serialize;

const DEFAULT_CHECKPOINT_EVERY: u64 = 50;

const NO_SIZE_LIMIT: usize = usize::MAX;

/// Given a tool's name and the text of its result, says whether the call failed.
pub(crate) type FailureRule = Arc<dyn Fn(&str, &str) -> bool + Send + Sync>;

/// Names the session that a client's message belongs to.
pub(crate) type SessionRule = Arc<dyn Fn(&RequestInfo<'_>) -> Option<String> + Send + Sync>;

/// What is kept of one call and of all that happens inside it.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub(crate) capture: Capture,
    /// A larger request or result is cut to this size.
    pub(crate) max_bytes: usize,
}

/// The settings that are consulted for each call.
#[derive(Clone)]
pub(crate) struct Policy {
    /// The level for whatever has none of its own.
    pub(crate) capture: Capture,
    pub(crate) tool_capture: HashMap<String, Capture>,
    pub(crate) tool_max_bytes: HashMap<String, usize>,
    /// The tools and resource URIs whose results are recorded as state.
    pub(crate) watched: Vec<String>,
    /// The places that are left out of every state.
    ignored_state: Vec<Path>,
    pub(crate) failure_rules: Vec<FailureRule>,
    pub(crate) session_rule: Option<SessionRule>,
    /// The number of calls between two checkpoints of a recording. 0 is never.
    pub(crate) checkpoint_every: u64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            capture: Capture::default(),
            tool_capture: HashMap::new(),
            tool_max_bytes: HashMap::new(),
            watched: Vec::new(),
            ignored_state: Vec::new(),
            failure_rules: Vec::new(),
            session_rule: None,
            checkpoint_every: DEFAULT_CHECKPOINT_EVERY,
        }
    }
}

impl Policy {
    /// The allowance for a call of this tool, or for anything that is no tool call.
    #[inline]
    pub(crate) fn allowance(&self, tool: Option<&str>) -> Allowance {
        let Some(tool) = tool else {
            return Allowance {
                capture: self.capture,
                max_bytes: NO_SIZE_LIMIT,
            };
        };
        let capture = self.tool_capture.get(tool).copied();
        let max_bytes = self.tool_max_bytes.get(tool).copied();
        Allowance {
            capture: capture.unwrap_or(self.capture),
            max_bytes: max_bytes.unwrap_or(NO_SIZE_LIMIT),
        }
    }

    /// For a message that may be about any tool: no more content than the strictest tool allows.
    pub(crate) fn strictest_allowance(&self) -> Allowance {
        let mut capture = self.capture;
        for &tool_level in self.tool_capture.values() {
            // The message may as well be about another tool, so one that is off does not hide it.
            capture = capture.min(tool_level.max(Capture::Metadata));
        }
        Allowance {
            capture,
            max_bytes: NO_SIZE_LIMIT,
        }
    }

    /// A state's JSON text without the places that are ignored. `None` if it has no JSON form.
    pub(crate) fn state_as_json(&self, value: &(impl Serialize + ?Sized)) -> Option<String> {
        if self.ignored_state.is_empty() {
            return json::serialise(value);
        }
        let mut state = serde_json::to_value(value).ok()?;
        for path in &self.ignored_state {
            path.remove_from(&mut state);
        }
        Some(state.to_string())
    }

    /// The level of the tool that keeps the most.
    pub(super) fn highest_capture(&self) -> Capture {
        self.tool_capture
            .values()
            .copied()
            .fold(self.capture, Capture::max)
    }

    pub(super) fn records_nothing(&self) -> bool {
        let is_off = |level: &Capture| *level == Capture::Off;
        is_off(&self.capture) && self.tool_capture.values().all(is_off)
    }

    /// Sets the level for everything, and lowers each tool's own to it.
    pub(super) fn overrule(&mut self, capture: Capture) {
        self.capture = capture;
        for level in self.tool_capture.values_mut() {
            *level = capture.min(*level);
        }
    }

    /// Lowers every level to metadata at most.
    pub(super) fn keep_content_out(&mut self) {
        self.overrule(self.capture.min(Capture::Metadata));
    }

    /// Applies `LEVEL`, `TOOL=LEVEL` and `TOOL=SIZE`, separated by commas.
    pub(super) fn apply_capture_rules(&mut self, text: &str) -> Result<()> {
        let rules = text.split(',').filter(|rule| !rule.trim().is_empty());

        // A general level lowers the tools' own, so it goes first, wherever it is written.
        for rule in rules.clone() {
            if !rule.contains('=') {
                self.overrule(rule.parse()?);
            }
        }
        for rule in rules {
            if let Some((tool, limit)) = rule.rsplit_once('=') {
                self.apply_tool_limit(tool, limit)?;
            }
        }
        Ok(())
    }

    fn apply_tool_limit(&mut self, tool: &str, limit: &str) -> Result<()> {
        let name = tool.trim().to_owned();
        if let Ok(level) = limit.parse() {
            self.tool_capture.insert(name, level);
        } else if let Some(bytes) = units::parse_size(limit) {
            self.tool_max_bytes.insert(name, bytes as usize);
        } else {
            bail!(
                "{limit:?} is neither a capture level nor a size; \
                 write {tool}=metadata or {tool}=64KiB"
            );
        }
        Ok(())
    }

    pub(super) fn ignore_state(&mut self, path: &str) {
        self.ignored_state.push(Path::parse_with_slashes(path));
    }

    pub(super) fn add_failure_pattern(&mut self, pattern: &str) -> Result<()> {
        let regex = pattern::compile(pattern)
            .context(format_args!("{pattern:?} is no regular expression"))?;
        let rule = move |_tool: &str, text: &str| regex.is_match(text);
        self.failure_rules.push(Arc::new(rule));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(rules: &str) -> Policy {
        let mut policy = Policy::default();
        policy.apply_capture_rules(rules).unwrap();
        policy
    }

    #[test]
    fn a_tools_own_rule_wins_wherever_the_general_level_stands() {
        let policy = policy("search=full, metadata, fetch=1KiB");

        assert_eq!(policy.allowance(None).capture, Capture::Metadata);
        assert_eq!(policy.allowance(Some("search")).capture, Capture::Full);
        assert_eq!(policy.allowance(Some("fetch")).max_bytes, 1024);
    }

    #[test]
    fn a_tool_that_is_off_leaves_metadata_for_a_message_of_no_known_tool() {
        let allowance = policy("login=off").strictest_allowance();
        assert_eq!(allowance.capture, Capture::Metadata);
    }

    #[test]
    fn one_tool_is_enough_to_record() {
        assert!(policy("off").records_nothing());
        assert!(!policy("off,search=metadata").records_nothing());
    }
}
