//! What a mock has been asked, by all its clients together.

use std::collections::{HashMap, HashSet};

use mcp_trace_core::mcp::methods;

use super::faults::{Fault, FaultKind};
use super::questions::Question;
use super::recording::RecordedCall;
use crate::session::turn::is_handshake;
use crate::text::count;

/// The most calls that are named in one list.
const MAX_LISTED: usize = 20;

#[derive(Default)]
pub(super) struct Tally {
    /// The positions of the recorded calls that have been served.
    served: HashSet<usize>,
    missed: usize,
    first_missed: Vec<String>,
    calls_by_tool: HashMap<String, usize>,
}

/// How a mock's requests compare with the recorded ones.
pub struct Summary {
    /// The number of calls that the recording had no answer to.
    pub missed: usize,
    /// What there is to say, line by line.
    pub lines: Vec<String>,
}

impl Tally {
    /// Counts a call, and says what is to go wrong with it. A fault for this very call goes before one
    /// for all.
    pub(super) fn fault_for(&mut self, question: &Question, faults: &[Fault]) -> Option<FaultKind> {
        let tool = question.tool()?;
        let mut own_faults = faults.iter().filter(|fault| fault.tool == tool).peekable();
        own_faults.peek()?;

        let number = self.calls_by_tool.entry(tool.to_owned()).or_default();
        *number += 1;
        let applying = own_faults.filter(|fault| fault.nth.is_none_or(|nth| nth == *number));
        Some(applying.max_by_key(|fault| fault.nth)?.kind)
    }

    pub(super) fn note_served(&mut self, position: usize) {
        self.served.insert(position);
    }

    pub(super) fn note_missed(&mut self, question: &Question) {
        if !is_work(question) {
            return;
        }
        self.missed += 1;
        if self.first_missed.len() < MAX_LISTED {
            self.first_missed.push(question.title());
        }
    }

    pub(super) fn summary(&self, calls: &[RecordedCall], faults: &[Fault]) -> Summary {
        let mut lines = Vec::new();
        let heading = format!(
            "The mock missed {}, which the recording lacks:",
            count(self.missed, "call")
        );
        add_list(&mut lines, heading, &self.first_missed, self.missed);

        let mut never_made = 0;
        let mut first_never_made = Vec::new();
        for (position, call) in calls.iter().enumerate() {
            if !self.served.contains(&position)
                && let Some(question) = call.question.get()
                && is_work(&question)
                // How often a task is asked after is a matter of timing.
                && question.method() != methods::TASKS_GET
            {
                never_made += 1;
                if first_never_made.len() < MAX_LISTED {
                    first_never_made.push(format!("step {}: {}", call.step, question.title()));
                }
            }
        }
        let heading = format!(
            "Never made: {} of the recording:",
            count(never_made, "call")
        );
        add_list(&mut lines, heading, &first_never_made, never_made);

        for fault in faults {
            let made = self.calls_by_tool.get(&fault.tool).copied().unwrap_or(0);
            if made < fault.nth.unwrap_or(1) {
                lines.push(format!(
                    "The fault {fault} never came about: its tool got {}.",
                    count(made, "call")
                ));
            }
        }
        Summary {
            missed: self.missed,
            lines,
        }
    }
}

/// Whether a request is the agent's doing. Its SDK greets, pings and lists as it sees fit.
fn is_work(question: &Question) -> bool {
    let method = question.method();
    let is_housekeeping = [
        methods::PING,
        methods::SET_LOG_LEVEL,
        methods::SUBSCRIPTIONS_LISTEN,
    ]
    .contains(&method);
    !is_housekeeping && !is_handshake(method) && !methods::is_listing(method)
}

fn add_list(lines: &mut Vec<String>, heading: String, items: &[String], total: usize) {
    if total == 0 {
        return;
    }
    lines.push(heading);
    lines.extend(items.iter().map(|item| format!("  {item}")));
    if total > MAX_LISTED {
        lines.push(format!("  and {} more", total - MAX_LISTED));
    }
}
