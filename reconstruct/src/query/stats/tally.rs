//! Adds up the calls of one tool.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::CallFacts;
use serde::Serialize;

use super::counts::{CallCounts, MIN_HISTORY};
use super::findings::{Finding, FindingKind};
use crate::text;

/// The upper ends of the histogram's bars. One more bar takes the rest.
pub(super) const HISTOGRAM_BOUNDS_MS: [f32; 11] = [
    0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0,
];
const HISTOGRAM_BARS: usize = HISTOGRAM_BOUNDS_MS.len() + 1;

/// The number of calls that "lately" stands for.
const RECENT_CALLS: usize = 20;

/// How many times as long as is usual a slow call takes.
const SLOW_FACTOR: f32 = 10.0;
/// How much longer it takes at least, since nobody minds a millisecond.
const SLOW_MARGIN_MS: f32 = 100.0;
/// From this many calls on, "usual" is the 99th percentile. Among thousands of calls the slowest is
/// always far above the 95th.
const MANY_CALLS: usize = 1000;

/// The figures of one tool of one service. The durations are `None` if no call has ended.
#[derive(Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct ToolStats {
    pub service: String,
    pub tool: String,
    pub calls: u64,
    pub errors: u64,
    pub error_rate: f64,
    pub mean_ms: Option<f32>,
    pub p50_ms: Option<f32>,
    pub p95_ms: Option<f32>,
    pub max_ms: Option<f32>,
    pub bytes: u64,
    /// The number of calls by their duration, the fastest first.
    pub histogram: [u64; HISTOGRAM_BARS],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    series: Vec<PeriodStats>,
}

impl ToolStats {
    pub(super) fn most_called_first(&self, other: &Self) -> Ordering {
        let by_calls = other.calls.cmp(&self.calls);
        by_calls
            .then_with(|| self.service.cmp(&other.service))
            .then_with(|| self.tool.cmp(&other.tool))
    }
}

/// A tool's calls in one period of time. The durations are `None` if no call has ended.
#[derive(Serialize)]
struct PeriodStats {
    time: String,
    calls: u64,
    errors: u64,
    mean_ms: Option<f64>,
    max_ms: Option<f32>,
}

#[derive(Clone, Copy)]
pub(super) struct ToolName<'a> {
    pub(super) service: &'a str,
    pub(super) tool: &'a str,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RecentCall {
    start_time: Micros,
    has_failed: bool,
}

/// What is kept of a tool's calls. Only the durations grow with their number.
#[derive(Default)]
pub(super) struct ToolTally {
    all: CallCounts,
    /// By the number of days since the Unix epoch.
    days: BTreeMap<i64, CallCounts>,
    /// The same by the periods of a series, if one is wanted.
    periods: BTreeMap<i64, CallCounts>,
    bytes: u64,
    /// Of the calls that have ended, in no order.
    durations_ms: Vec<f32>,
    /// The oldest is on top, to be replaced.
    recent: BinaryHeap<Reverse<RecentCall>>,
    slowest_session: String,
    slowest_seq: u32,
}

impl ToolTally {
    /// Adds a call. `series_period` is the length of the periods of a series.
    pub(super) fn add(&mut self, call: &CallFacts<'_>, series_period: Option<Micros>) {
        if call.duration_ms > self.all.max_ms {
            self.slowest_session = call.session.into();
            self.slowest_seq = call.seq;
        }
        self.all.add(call.has_failed, call.duration_ms);

        let on_day = self.days.entry(call.start_time.div_euclid(units::DAY));
        on_day.or_default().add(call.has_failed, call.duration_ms);
        if let Some(period) = series_period {
            let in_period = self.periods.entry(call.start_time.div_euclid(period));
            in_period
                .or_default()
                .add(call.has_failed, call.duration_ms);
        }

        self.bytes += u64::from(call.bytes);
        self.durations_ms.extend(call.duration_ms);
        self.keep_if_recent(RecentCall {
            start_time: call.start_time,
            has_failed: call.has_failed,
        });
    }

    fn keep_if_recent(&mut self, call: RecentCall) {
        if self.recent.len() < RECENT_CALLS {
            self.recent.push(Reverse(call));
        } else if let Some(mut top) = self.recent.peek_mut() {
            let Reverse(oldest) = &*top;
            if oldest.start_time < call.start_time {
                *top = Reverse(call);
            }
        }
    }

    /// The shortest duration that this share of the calls does not exceed.
    fn quantile_ms(&mut self, share: f64) -> Option<f32> {
        let durations = &mut self.durations_ms;
        if durations.is_empty() {
            return None;
        }
        let rank = (durations.len() as f64 * share).ceil() as usize - 1;
        let (_, duration, _) = durations.select_nth_unstable_by(rank, f32::total_cmp);
        Some(*duration)
    }

    fn histogram(&self) -> [u64; HISTOGRAM_BARS] {
        let mut bars = [0; HISTOGRAM_BARS];
        for duration in &self.durations_ms {
            // Counting has no branch to guess wrong, as a search has.
            let bar = HISTOGRAM_BOUNDS_MS
                .iter()
                .filter(|bound| *bound < duration)
                .count();
            bars[bar] += 1;
        }
        bars
    }

    fn series(&self, period: Micros) -> Vec<PeriodStats> {
        let mut series = Vec::new();
        for (period_number, counts) in &self.periods {
            series.push(PeriodStats {
                time: units::rfc3339(period_number * period),
                calls: counts.calls,
                errors: counts.errors,
                mean_ms: counts.mean_ms(),
                max_ms: counts.max_ms,
            });
        }
        series
    }

    pub(super) fn figures(
        &mut self,
        name: ToolName<'_>,
        series_period: Option<Micros>,
    ) -> ToolStats {
        ToolStats {
            service: name.service.into(),
            tool: name.tool.into(),
            calls: self.all.calls,
            errors: self.all.errors,
            error_rate: self.all.error_rate(),
            mean_ms: self.all.mean_ms().map(|mean| mean as f32),
            p50_ms: self.quantile_ms(0.5),
            p95_ms: self.quantile_ms(0.95),
            max_ms: self.all.max_ms,
            bytes: self.bytes,
            histogram: self.histogram(),
            series: series_period.map_or(Vec::new(), |period| self.series(period)),
        }
    }

    /// The slowest call, if it took far longer than is usual.
    pub(super) fn slow_call(&mut self, name: ToolName<'_>) -> Option<Finding> {
        let ended_calls = self.durations_ms.len();
        if ended_calls < MIN_HISTORY {
            return None;
        }
        let usual_share = if ended_calls >= MANY_CALLS {
            0.99
        } else {
            0.95
        };
        let usual = self.quantile_ms(usual_share)?;
        let slowest = self.all.max_ms?;
        let is_slow = slowest > SLOW_FACTOR * usual && slowest > usual + SLOW_MARGIN_MS;
        if !is_slow {
            return None;
        }

        let slowest = text::duration(slowest.into());
        let median = text::duration(self.quantile_ms(0.5)?.into());
        Some(Finding {
            kind: FindingKind::SlowCall,
            service: name.service.into(),
            tool: name.tool.into(),
            session: Some(self.slowest_session.clone()),
            step: Some(self.slowest_seq),
            times: None,
            text: format!("a call took {slowest}, against a median of {median}"),
        })
    }

    /// The latest stretch of calls that failed far more often than the others.
    pub(super) fn error_jump(&self, name: ToolName<'_>) -> Option<Finding> {
        let jump = self.recent_jump().or_else(|| self.jump_on_day())?;
        Some(Finding {
            kind: FindingKind::ErrorJump,
            service: name.service.into(),
            tool: name.tool.into(),
            session: None,
            step: None,
            times: Some(jump.times),
            text: jump.text,
        })
    }

    fn recent_jump(&self) -> Option<ErrorJump> {
        let mut recent = CallCounts::default();
        for Reverse(call) in &self.recent {
            recent.add(call.has_failed, None);
        }
        let jump = self.all.describe_jump_in(&recent)?;

        let starts = || self.recent.iter().map(|Reverse(call)| call.start_time);
        Some(ErrorJump {
            times: starts().min()?..=starts().max()?,
            text: format!("lately {jump}"),
        })
    }

    fn jump_on_day(&self) -> Option<ErrorJump> {
        for (day_number, counts) in self.days.iter().rev() {
            if let Some(jump) = self.all.describe_jump_in(counts) {
                let midnight = day_number * units::DAY;
                return Some(ErrorJump {
                    times: midnight..=midnight + units::DAY - 1,
                    text: format!("on {} {jump}", units::day(midnight)),
                });
            }
        }
        None
    }
}

/// A stretch of calls that failed far more often than the others.
struct ErrorJump {
    /// When they started.
    times: RangeInclusive<Micros>,
    text: String,
}
