//! Finds loops: runs of calls, within a session, of one tool with the same arguments.

use std::cmp::Reverse;

use mcp_trace_exporter::store::CallFacts;

use super::findings::{Finding, FindingKind};
use super::map::ByName;

/// The fewest identical calls in a row that make a loop.
const MIN_LOOP_CALLS: u32 = 5;
/// The most loops that are kept in memory, of which the longest are reported.
const MAX_KEPT_LOOPS: usize = 10_000;
const MAX_REPORTED_LOOPS: usize = 20;

/// Follows the calls of every session, which must come in each session's order.
#[derive(Default)]
pub(super) struct LoopFinder {
    sessions: ByName<FollowedSession>,
    loops: Vec<FoundLoop>,
    /// With those that there was no room to keep.
    total_loops: usize,
}

#[derive(Default)]
struct FollowedSession {
    run: IdenticalCalls,
    has_counted_call: bool,
}

/// The run of identical calls that a session is in. A single call is a run too.
#[derive(Default)]
struct IdenticalCalls {
    tool: String,
    arguments_hash: u32,
    calls: u32,
    first_seq: u32,
    last_seq: u32,
    /// Whether it has been counted as a loop.
    is_counted: bool,
    /// Its position among the loops, once it is one.
    loop_position: Option<usize>,
}

impl IdenticalCalls {
    /// Adds a call to the run, or begins a new run with it.
    fn follow(&mut self, call: &CallFacts<'_>) {
        let has_arguments = call.arguments_hash != 0;
        let is_identical = self.arguments_hash == call.arguments_hash && self.tool == call.tool;
        let is_later = call.seq > self.last_seq;
        if !(has_arguments && is_identical && is_later) {
            // The name's memory is used again, since nearly every call begins a run.
            let mut tool = std::mem::take(&mut self.tool);
            call.tool.clone_into(&mut tool);
            *self = Self {
                tool,
                arguments_hash: call.arguments_hash,
                first_seq: call.seq,
                ..Self::default()
            };
        }
        self.calls += 1;
        self.last_seq = call.seq;
    }
}

struct FoundLoop {
    service: String,
    tool: String,
    session: String,
    first_seq: u32,
    calls: u32,
}

impl LoopFinder {
    /// Takes a call that the filter leaves out. It still ends a run of other calls.
    pub(super) fn pass_over(&mut self, call: &CallFacts<'_>) {
        let session = self.sessions.get_or_add(call.session);
        session.run.follow(call);
    }

    /// Takes a call that passes the filter.
    pub(super) fn count(&mut self, call: &CallFacts<'_>) {
        let session = self.sessions.get_or_add(call.session);
        session.has_counted_call = true;

        let run = &mut session.run;
        run.follow(call);
        if run.calls >= MIN_LOOP_CALLS && !run.is_counted {
            run.is_counted = true;
            self.total_loops += 1;
        }
        if let Some(position) = run.loop_position {
            self.loops[position].calls = run.calls;
        } else if run.calls >= MIN_LOOP_CALLS && self.loops.len() < MAX_KEPT_LOOPS {
            run.loop_position = Some(self.loops.len());
            self.loops.push(FoundLoop {
                service: call.service.into(),
                tool: call.tool.into(),
                session: call.session.into(),
                first_seq: run.first_seq,
                calls: run.calls,
            });
        }
    }

    /// The number of sessions with a call that passed the filter.
    pub(super) fn counted_sessions(&mut self) -> usize {
        let sessions = self.sessions.entries().iter();
        sessions
            .filter(|(_, session)| session.has_counted_call)
            .count()
    }

    /// The number of loops that are not among the findings.
    pub(super) fn unreported(&self) -> usize {
        self.total_loops.saturating_sub(MAX_REPORTED_LOOPS)
    }

    /// The longest loops, the longest first.
    pub(super) fn into_findings(mut self) -> Vec<Finding> {
        self.loops.sort_by_key(|found| Reverse(found.calls));
        self.loops.truncate(MAX_REPORTED_LOOPS);
        self.loops.into_iter().map(FoundLoop::describe).collect()
    }
}

impl FoundLoop {
    fn describe(self) -> Finding {
        let calls = self.calls;
        Finding {
            kind: FindingKind::Loop,
            service: self.service,
            tool: self.tool,
            session: Some(self.session),
            step: Some(self.first_seq),
            times: None,
            text: format!("called {calls} times in a row with the same arguments"),
        }
    }
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::record::Status;

    use super::*;

    fn call(session: &str, seq: u32, arguments_hash: u32) -> CallFacts<'_> {
        CallFacts {
            session,
            service: "game",
            tool: "look",
            start_time: seq.into(),
            duration_ms: None,
            status: Status::Ok,
            has_failed: false,
            is_from_client_tap: false,
            seq,
            bytes: 0,
            arguments_hash,
        }
    }

    #[test]
    fn a_loop_is_found_between_the_calls_of_other_sessions() {
        let mut finder = LoopFinder::default();
        for seq in 3..9 {
            finder.count(&call("stuck", seq, 7));
            finder.count(&call("moving", seq, seq));
        }
        assert_eq!(finder.counted_sessions(), 2);

        let findings = finder.into_findings();
        assert_eq!(findings.len(), 1);
        assert_eq!(findings[0].session.as_deref(), Some("stuck"));
        assert_eq!(findings[0].step, Some(3));
        assert!(findings[0].text.starts_with("called 6 times"));
    }

    #[test]
    fn a_call_that_is_left_out_ends_a_run() {
        let mut finder = LoopFinder::default();
        for seq in 1..9 {
            if seq == 4 {
                finder.pass_over(&call("a", seq, 8));
            } else {
                finder.count(&call("a", seq, 7));
            }
        }
        assert!(finder.into_findings().is_empty());
    }

    #[test]
    fn calls_whose_arguments_were_not_kept_make_no_loop() {
        let mut finder = LoopFinder::default();
        for seq in 1..9 {
            finder.count(&call("a", seq, 0));
        }
        assert!(finder.into_findings().is_empty());
    }
}
