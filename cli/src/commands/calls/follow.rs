//! `mcp-trace calls --follow`: prints each call once, when it finishes.
//!
//! The store is searched by when calls started, but they are printed when they end. So each look at
//! the store goes back to the start of the oldest call that was still open at the look before.

use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::Key;
use mcp_trace_core::names;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::units::{Micros, SECOND};
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::query::calls::CallFilter;

use crate::flags::store::read;
use crate::output::Output;

/// How often the store is looked at, and how far back each look goes at least.
struct Pace {
    interval: Duration,
    overlap: Micros,
}

/// A call reaches the journal a moment after it is timed.
const ON_DISK: Pace = Pace {
    interval: Duration::from_millis(250),
    overlap: 5 * SECOND,
};
/// Each look costs a request, and a call shows only once its file has gone up.
const IN_BUCKET: Pace = Pace {
    interval: Duration::from_secs(2),
    overlap: 300 * SECOND,
};

/// Prints the latest `limit` calls, and then each new one until the output is closed.
pub(super) fn follow(
    store: &StoreDir,
    filter: &CallFilter,
    limit: usize,
    output: &Output,
    line_of: &dyn Fn(&Record) -> String,
) -> Result<()> {
    let pace = if store.is_in_bucket() {
        IN_BUCKET
    } else {
        ON_DISK
    };
    let mut follower = Follower::new(filter, line_of, pace.overlap);
    let history = read(store, |snapshot| Ok(follower.history(snapshot, limit)))?;
    let history = follower.take_lines(history);

    // The closure can only fail with an error of the output, so one of the store is kept here.
    let mut outcome = Ok(());
    output.write(|out| {
        print_lines(out, &history)?;
        loop {
            // The snapshot is closed before printing, so that a slow reader holds up no compaction.
            let lines = match store.read(|snapshot| Ok(follower.look(snapshot))) {
                Ok(look) => follower.move_on(look),
                Err(error) => {
                    outcome = Err(error);
                    return Ok(());
                }
            };
            print_lines(out, &lines)?;
            std::thread::sleep(pace.interval);
        }
    })?;
    outcome
}

/// A call whose task is still running has a response, but not yet its outcome.
fn is_open(call: &Record) -> bool {
    call.status == Status::Pending || call.attribute(names::INTERIM).is_some()
}

fn print_lines(out: &mut dyn Write, lines: &[String]) -> io::Result<()> {
    for line in lines {
        writeln!(out, "{line}")?;
    }
    out.flush()
}

/// What one look at the store must know of the look before.
struct Follower<'a> {
    filter: &'a CallFilter,
    line_of: &'a dyn Fn(&Record) -> String,
    began: Micros,
    overlap: Micros,
    /// The earliest start that the next look must cover.
    look_from: Micros,
    /// The calls that were open at the last look.
    open: HashSet<Key>,
    /// The calls that the last look found finished. They are printed, and may be found again.
    printed: HashSet<Key>,
}

/// What one look has found. It may be made again, so it changes nothing by itself.
struct Look {
    calls: Vec<Option<FinishedCall>>,
    still_open: HashSet<Key>,
    next_look_from: Micros,
}

struct FinishedCall {
    key: Key,
    /// `None` if it is printed already.
    line: Option<String>,
}

impl<'a> Follower<'a> {
    fn new(
        filter: &'a CallFilter,
        line_of: &'a dyn Fn(&Record) -> String,
        overlap: Micros,
    ) -> Self {
        let began = system::now();
        Self {
            filter,
            line_of,
            began,
            overlap,
            look_from: began,
            open: HashSet::new(),
            printed: HashSet::new(),
        }
    }

    /// Those among the latest calls that have finished.
    fn history(&self, snapshot: &Snapshot, limit: usize) -> Vec<Option<FinishedCall>> {
        self.filter
            .latest(snapshot, limit, |call| self.finished(call))
    }

    /// Finds the calls that have finished since the last look.
    fn look(&self, snapshot: &Snapshot) -> Look {
        let mut next_look_from = system::now() - self.overlap;
        let mut still_open = HashSet::new();
        snapshot.visit_journal_rows(|row| {
            if row.is_call() && is_open(&row) {
                next_look_from = next_look_from.min(row.start_time);
                still_open.insert(row.key);
            }
        });

        let times = &self.filter.times;
        let window = CallFilter {
            times: self.look_from.max(*times.start())..=*times.end(),
            ..self.filter.clone()
        };
        let calls = window.latest(snapshot, usize::MAX, |call| {
            let is_history = call.start_time < self.began && !self.open.contains(&call.key);
            if is_history {
                None
            } else {
                self.finished(call)
            }
        });

        Look {
            calls,
            still_open,
            next_look_from,
        }
    }

    /// Returns the lines to print for a look.
    fn move_on(&mut self, look: Look) -> Vec<String> {
        self.look_from = look.next_look_from;
        self.open = look.still_open;
        self.take_lines(look.calls)
    }

    fn finished(&self, call: &Record) -> Option<FinishedCall> {
        if is_open(call) {
            return None;
        }
        let line = if self.printed.contains(&call.key) {
            None
        } else {
            Some((self.line_of)(call))
        };
        Some(FinishedCall {
            key: call.key,
            line,
        })
    }

    /// Returns the lines to print, and remembers just these calls as printed.
    fn take_lines(&mut self, calls: Vec<Option<FinishedCall>>) -> Vec<String> {
        self.printed.clear();
        let mut lines = Vec::new();
        for call in calls.into_iter().flatten() {
            self.printed.insert(call.key);
            lines.extend(call.line);
        }
        lines
    }
}
