//! The calls behind a figure of `stats`: one page of them, in some order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use mcp_trace_core::ids::stable_hash;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::Micros;
use mcp_trace_exporter::store::{CallFacts, Snapshot};

use super::calls::CallFilter;

/// Which calls come first.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum RankBy {
    Latest,
    Slowest,
    Largest,
}

/// A question for some of the calls that pass a filter.
pub struct Ranking {
    /// Only what an index can decide counts, as for `stats`.
    pub filter: CallFilter,
    /// Whether only the calls that count as errors are wanted.
    pub failed_only: bool,
    /// How long a call must have taken.
    pub min_duration_ms: Option<f32>,
    /// Which calls come first.
    pub order: RankBy,
    /// How many of the first calls are left out.
    pub offset: usize,
    /// The most calls that are returned.
    pub limit: usize,
}

/// The answer to a [`Ranking`].
pub struct RankedCalls<T> {
    /// The number of calls on all pages.
    pub total: usize,
    /// Those of this page.
    pub calls: Vec<T>,
}

/// Where a call stands. The greatest is the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Rank {
    /// What the order goes by, before the time.
    measure: Option<u32>,
    start_time: Micros,
    seq: u32,
    session_hash: u64,
}

impl Ranking {
    /// Each row goes through `keep`, as in [`CallFilter::latest`].
    pub fn page<T>(
        &self,
        snapshot: &Snapshot,
        keep: impl Fn(&Record, &CallFacts<'_>) -> T,
    ) -> RankedCalls<T> {
        let passes_filter = self.filter.by_facts(snapshot);
        let admits = |call: &CallFacts<'_>| {
            passes_filter(call)
                && (call.has_failed || !self.failed_only)
                && call.duration_ms >= self.min_duration_ms
        };

        let mut total = 0;
        let mut first_calls = BinaryHeap::new();
        snapshot.calls(self.filter.times.clone(), |call| {
            if admits(&call) {
                total += 1;
                first_calls.push(Reverse(self.rank_of(&call)));
                if first_calls.len() > self.offset.saturating_add(self.limit) {
                    first_calls.pop();
                }
            }
        });

        let mut position_by_rank = HashMap::new();
        let page = first_calls.into_sorted_vec().into_iter().skip(self.offset);
        for (position, Reverse(rank)) in page.enumerate() {
            position_by_rank.insert(rank, position);
        }

        let mut found = Vec::new();
        let position_of = |call: &CallFacts<'_>| position_by_rank.get(&self.rank_of(call));
        let is_on_page = |call: &CallFacts<'_>| admits(call) && position_of(call).is_some();
        snapshot.scan_calls(self.filter.times.clone(), is_on_page, |row| {
            if let Some(call) = CallFacts::of(&row) {
                found.push((position_of(&call), keep(&row, &call)));
            }
            *self.filter.times.start()
        });
        found.sort_by_key(|&(position, _)| position);

        RankedCalls {
            total,
            calls: found.into_iter().map(|(_, call)| call).collect(),
        }
    }

    fn rank_of(&self, call: &CallFacts<'_>) -> Rank {
        let measure = match self.order {
            RankBy::Latest => None,
            // The bits of positive floats are in the order of their values.
            RankBy::Slowest => call.duration_ms.map(|ms| ms.max(0.0).to_bits()),
            RankBy::Largest => Some(call.bytes),
        };
        Rank {
            measure,
            start_time: call.start_time,
            seq: call.seq,
            session_hash: stable_hash(call.session.as_bytes()),
        }
    }
}
