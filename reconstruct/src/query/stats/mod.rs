//! Figures for each tool, and what is unusual against the tool's own history.
//!
//! One pass over the calls in the store's indexes feeds a tally for each tool (`tally.rs`) and a
//! search for loops (`loops.rs`).

mod counts;
mod findings;
mod loops;
mod map;
mod tally;

use mcp_trace_core::units::{Micros, count};
use mcp_trace_exporter::store::Snapshot;
use serde::Serialize;

pub use findings::Finding;
pub use tally::ToolStats;

use super::calls::CallFilter;
use loops::LoopFinder;
use map::ByName;
use tally::{HISTOGRAM_BOUNDS_MS, ToolName, ToolTally};

/// The version of the report's JSON.
const FORMAT: u32 = 1;

/// The report on a store's calls.
#[derive(Serialize)]
pub struct Stats {
    format: u32,
    /// The number of calls that passed the filter.
    pub calls: u64,
    /// The number of sessions that those belong to.
    pub sessions: usize,
    /// When the last of them began.
    #[serde(skip)]
    pub latest_start: Micros,
    histogram_bounds_ms: &'static [f32],
    /// The most called first.
    pub tools: Vec<ToolStats>,
    /// Jumps in errors, then slow calls, then loops.
    pub unusual: Vec<Finding>,
    /// The number of shorter loops, which are not among those.
    pub more_loops: usize,
    /// The whole store, whatever the filter.
    pub store: StoreSize,
}

/// How much a store holds.
#[derive(Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct StoreSize {
    pub dir: String,
    /// The number of Parquet files.
    pub files: usize,
    /// The size of everything in the directory.
    pub bytes: u64,
    pub first_day: Option<String>,
    pub last_day: Option<String>,
}

impl StoreSize {
    fn of(snapshot: &Snapshot) -> Self {
        let days = snapshot.file_days();
        Self {
            dir: snapshot.store().name(),
            files: days.len(),
            bytes: snapshot.store_bytes(),
            first_day: days.first().map(|&day| day.to_owned()),
            last_day: days.last().map(|&day| day.to_owned()),
        }
    }
}

/// By service, and then by tool.
type Tallies = ByName<ByName<ToolTally>>;

impl Stats {
    /// What to say of the loops that are not reported, if there are any.
    pub fn more_loops_text(&self) -> Option<String> {
        let loops = count(self.more_loops, "more loop");
        (self.more_loops > 0).then(|| format!("and {loops}; choose a tool or a time to see them"))
    }

    /// With a `series_period`, each tool also gets its figures over time, in periods of that
    /// length.
    pub fn gather(snapshot: &Snapshot, filter: &CallFilter, series_period: Option<Micros>) -> Self {
        let mut tallies = Tallies::default();
        let mut loops = LoopFinder::default();
        let mut latest_start = 0;
        let admits = filter.by_facts(snapshot);
        snapshot.calls(filter.times.clone(), |call| {
            if admits(&call) {
                let tools = tallies.get_or_add(call.service);
                tools.get_or_add(call.tool).add(&call, series_period);
                loops.count(&call);
                latest_start = latest_start.max(call.start_time);
            } else {
                loops.pass_over(&call);
            }
        });

        let mut tools = Vec::new();
        let mut unusual = Vec::new();
        for (service, tallies) in tallies.entries() {
            for (tool, tally) in tallies.entries() {
                let name = ToolName { service, tool };
                unusual.extend(tally.slow_call(name));
                unusual.extend(tally.error_jump(name));
                tools.push(tally.figures(name, series_period));
            }
        }
        tools.sort_by(ToolStats::most_called_first);
        unusual.sort_by(Finding::by_kind_and_tool);

        let sessions = loops.counted_sessions();
        let more_loops = loops.unreported();
        unusual.extend(loops.into_findings());
        findings::number_steps(snapshot, &mut unusual);

        Self {
            format: FORMAT,
            calls: tools.iter().map(|tool| tool.calls).sum(),
            sessions,
            latest_start,
            histogram_bounds_ms: &HISTOGRAM_BOUNDS_MS,
            tools,
            unusual,
            more_loops,
            store: StoreSize::of(snapshot),
        }
    }
}
