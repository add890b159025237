//! The figures that `stats` gives, with each tool's course over time.

use std::ops::RangeInclusive;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::Snapshot;
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::query::stats::{Stats, ToolStats};
use mcp_trace_reconstruct::text;
use serde_json::{Value, json};

use super::calls::filter_of;
use super::parameters::Parameters;
use crate::render::stats::{error_rate_text, totals_line};

/// The number of periods in a tool's chart.
const CHART_PERIODS: i64 = 60;
/// About eleven years.
const MAX_HOURS: u32 = 100_000;
const HOUR: Micros = 3600 * units::SECOND;

/// The times are `since` and `until`, or else the last `hours`.
pub(super) fn figures(snapshot: &Snapshot, query: &Parameters) -> Result<Value> {
    let now = system::now();
    let mut filter = filter_of(query)?;
    if let Some(hours) = query.number::<u32>("hours")? {
        filter.times = now - i64::from(hours.clamp(1, MAX_HOURS)) * HOUR..=Micros::MAX;
    }

    let end = now.min(*filter.times.end());
    let start = match *filter.times.start() {
        0 => first_call(snapshot).unwrap_or(end),
        start => start,
    };
    let seconds = (end - start) / CHART_PERIODS / units::SECOND;
    let period = seconds.max(1) * units::SECOND;
    let stats = Stats::gather(snapshot, &filter, Some(period));

    // A call that comes later was not counted. One from a clock that runs ahead was.
    let counted = *filter.times.start()..=end.max(stats.latest_start);

    let mut view = json!(stats);
    // By way of its text, each duration has the digits that `stats` prints.
    let tools = serde_json::to_string(&stats.tools).context("cannot write the figures")?;
    view["tools"] = serde_json::from_str(&tools).context("cannot read the figures")?;
    for (index, tool) in stats.tools.iter().enumerate() {
        let tool_view = &mut view["tools"][index];
        tool_view["words"] = words_of(tool);
        for point in tool_view["series"].as_array_mut().into_iter().flatten() {
            describe_period(point, period, &counted);
        }
    }
    for (index, finding) in stats.unusual.iter().enumerate() {
        if let Some(times) = &finding.times {
            view["unusual"][index]["times"] = times_within(times, &counted);
        }
    }

    Ok(json!({
        "from": units::rfc3339(start / period * period),
        "to": units::rfc3339(end),
        "period_ms": period / 1000,
        "times": times_within(&counted, &counted),
        "totals": totals_line(&stats),
        "more_loops": stats.more_loops_text(),
        "stats": view,
    }))
}

/// When the store's first call began, or its first day if that had none.
fn first_call(snapshot: &Snapshot) -> Option<Micros> {
    let midnight_of = |day: &&str| units::parse_rfc3339(&format!("{day}T00:00:00Z"));
    let midnight = snapshot.file_days().first().and_then(midnight_of);
    let first_day = 0..=midnight.map_or(Micros::MAX, |midnight| midnight + units::DAY - 1);

    let mut first = None;
    snapshot.calls(first_day, |call| {
        first = Some(call.start_time.min(first.unwrap_or(Micros::MAX)));
    });
    first.or(midnight)
}

/// The figures as the table of `stats` writes them.
fn words_of(tool: &ToolStats) -> Value {
    let duration = |ms: Option<f32>| ms.map(|ms| text::duration(ms.into()));
    json!({
        "error_rate": error_rate_text(tool),
        "mean_ms": duration(tool.mean_ms),
        "p50_ms": duration(tool.p50_ms),
        "p95_ms": duration(tool.p95_ms),
        "max_ms": duration(tool.max_ms),
        "bytes": units::size_text(tool.bytes),
    })
}

/// Adds the words of a point in a series, and the times of its calls.
fn describe_period(point: &mut Value, period: Micros, counted: &RangeInclusive<Micros>) {
    let start = point["time"].as_str().and_then(units::parse_rfc3339);
    let start = start.unwrap_or_default();
    point["times"] = times_within(&(start..=start + period - 1), counted);
    point["words"] = json!({
        "time": text::moment(start),
        "mean_ms": point["mean_ms"].as_f64().map(text::duration),
        "max_ms": point["max_ms"].as_f64().map(text::duration),
    });
}

/// The `since` and `until` that ask for those of some calls that were counted. They are fixed times,
/// so that a figure leads to the same calls later on.
fn times_within(times: &RangeInclusive<Micros>, counted: &RangeInclusive<Micros>) -> Value {
    let since = *times.start().max(counted.start());
    let until = *times.end().min(counted.end());
    json!({
        "since": (since > 0).then(|| units::rfc3339(since)),
        "until": units::rfc3339(until),
    })
}
