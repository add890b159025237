//! The tool calls of a snapshot, found through each file's index.

use std::ops::RangeInclusive;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros};

use super::Snapshot;
use crate::store::columns::Projection;
use crate::store::day::DataFile;
use crate::store::index::{CallFacts, Index};

impl Snapshot {
    /// Gives `visit` the facts of each tool call that started within the times, the oldest day
    /// first. One that both a client and its server recorded comes once.
    pub fn calls(&self, times: RangeInclusive<Micros>, mut visit: impl FnMut(CallFacts<'_>)) {
        for file in self.files_within(&times) {
            let Some(calls) = self.ask(file, Index::calls) else {
                continue;
            };
            for call in calls.iter() {
                if times.contains(&call.start_time) && !self.is_double(&call) {
                    visit(call);
                }
            }
        }
        self.visit_journal_rows(|record| {
            if let Some(call) = CallFacts::of(&record)
                && times.contains(&call.start_time)
                && !self.is_double(&call)
            {
                visit(call);
            }
        });
    }

    /// Gives `visit` the whole row of each call that started within the times and that `admits`
    /// accepts: those in journals, then day by day backwards.
    ///
    /// `visit` returns the earliest start that it still wants, so a search for the latest calls
    /// ends once it has enough. A file is read only if its index shows a call that is wanted.
    pub fn scan_calls(
        &self,
        times: RangeInclusive<Micros>,
        admits: impl Fn(&CallFacts<'_>) -> bool,
        visit: impl FnMut(Record) -> Micros,
    ) {
        let files = self.files_within(&times);
        let mut scan = CallScan {
            earliest: *times.start(),
            latest: *times.end(),
            admits: |call: &CallFacts<'_>| admits(call) && !self.is_double(call),
            visit,
        };
        self.visit_journal_rows(|record| scan.offer(record));

        for file in files.into_iter().rev() {
            if file.day < units::day(scan.earliest.max(0)) {
                break;
            }
            let has_wanted_call = self
                .ask(file, Index::calls)
                .is_some_and(|calls| calls.iter().any(|call| scan.wants(&call)));
            if has_wanted_call && let Err(problem) = scan.read_file(file) {
                self.note_problem(&problem);
            }
        }
    }
}

/// How far [`Snapshot::scan_calls`] has narrowed its times.
struct CallScan<A, V> {
    earliest: Micros,
    latest: Micros,
    admits: A,
    visit: V,
}

impl<A, V> CallScan<A, V>
where
    A: Fn(&CallFacts<'_>) -> bool,
    V: FnMut(Record) -> Micros,
{
    fn wants(&self, call: &CallFacts<'_>) -> bool {
        (self.earliest..=self.latest).contains(&call.start_time) && (self.admits)(call)
    }

    fn offer(&mut self, record: Record) {
        let is_wanted = CallFacts::of(&record).is_some_and(|call| self.wants(&call));
        if is_wanted {
            let still_wanted_from = (self.visit)(record);
            self.earliest = self.earliest.max(still_wanted_from);
        }
    }

    fn read_file(&mut self, file: &DataFile) -> Result<()> {
        file.open()?
            .scan(Projection::All, |_, record| self.offer(record))
    }
}
