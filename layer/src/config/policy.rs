//! What is kept of each call, and what counts as a failure or as state.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::{bail, units};

use crate::wire::RequestInfo;

pub(crate) type FailureRule = Arc<dyn Fn(&str, &str) -> bool + Send + Sync>;
pub(crate) type SessionRule = Arc<dyn Fn(&RequestInfo<'_>) -> Option<String> + Send + Sync>;

/// What is kept of one call and of all that happens inside it.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub(crate) capture: Capture,
    pub(crate) max_bytes: usize,
}

impl Allowance {
    pub(crate) fn keeps_content(self) -> bool {
        self.capture > Capture::Metadata
    }
}

#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub(crate) capture: Capture,
    pub(crate) tool_capture: HashMap<String, Capture>,
    pub(crate) tool_max_bytes: HashMap<String, usize>,
    pub(crate) watched: Vec<String>,
    /// Each a list of keys, where `*` is any.
    pub(crate) ignored_state: Vec<Vec<String>>,
    pub(crate) failure_rules: Vec<FailureRule>,
    pub(crate) session_rule: Option<SessionRule>,
    pub(crate) checkpoint_every: u64,
}

impl Policy {
    pub(crate) fn allowance(&self, tool: Option<&str>) -> Allowance {
        let capture = tool
            .and_then(|tool| self.tool_capture.get(tool))
            .copied()
            .unwrap_or(self.capture);
        Allowance {
            capture,
            max_bytes: tool
                .and_then(|tool| self.tool_max_bytes.get(tool))
                .copied()
                .unwrap_or(usize::MAX),
        }
    }

    /// For a message that may be about any tool: no more content than the strictest tool allows.
    pub(crate) fn strictest_allowance(&self) -> Allowance {
        let levels = self
            .tool_capture
            .values()
            .map(|level| Capture::Metadata.max(*level));
        Allowance {
            capture: levels.fold(self.capture, Ord::min),
            max_bytes: usize::MAX,
        }
    }

    /// Sets the level for everything, and lowers each tool's own to it.
    pub(crate) fn overrule(&mut self, capture: Capture) {
        self.capture = capture;
        self.tool_capture
            .values_mut()
            .for_each(|level| *level = capture.min(*level));
    }

    /// Reads `LEVEL`, `TOOL=LEVEL` and `TOOL=SIZE`, separated by commas.
    pub(crate) fn read_capture(&mut self, text: &str) -> Result<()> {
        let (for_tools, levels): (Vec<_>, Vec<_>) = text
            .split(',')
            .filter(|rule| !rule.trim().is_empty())
            .partition(|rule| rule.contains('='));
        for level in levels {
            self.overrule(level.parse()?);
        }
        for (tool, rule) in for_tools
            .into_iter()
            .filter_map(|rule| rule.rsplit_once('='))
        {
            match (rule.parse(), units::parse_size(rule)) {
                (Ok(level), _) => drop(self.tool_capture.insert(tool.trim().into(), level)),
                (_, Some(bytes)) => drop(
                    self.tool_max_bytes
                        .insert(tool.trim().into(), bytes as usize),
                ),
                _ => bail!(
                    "{rule:?} is neither a capture level nor a size; write {tool}=metadata or {tool}=64KiB"
                ),
            }
        }
        Ok(())
    }

    pub(crate) fn ignore_state(&mut self, path: &str) {
        let parts = path
            .trim()
            .split(['.', '/', '[', ']'])
            .filter(|part| !part.is_empty() && *part != "$");
        self.ignored_state.push(parts.map(String::from).collect());
    }

    pub(crate) fn add_failure_pattern(&mut self, pattern: &str) -> Result<()> {
        let pattern = mcp_trace_core::pattern::compile(pattern)
            .context(format_args!("{pattern:?} is no regular expression"))?;
        self.failure_rules
            .push(Arc::new(move |_, text| pattern.is_match(text)));
        Ok(())
    }
}
