//! Figures for each tool, and what is unusual against the tool's own history.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};

use mcp_trace_core::ids::stable_hash;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::files;
use mcp_trace_exporter::store::Projection;
use mcp_trace_exporter::store::{CallFacts, Snapshot};
use serde::Serialize;

use super::calls::CallFilter;
use crate::Session;
use crate::text::{self, Style, Tone};

/// The upper ends of the histogram's bars, in milliseconds. One more bar takes the rest.
const BOUNDS: [f32; 11] = [
    0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0,
];
/// The fewest calls that make a history, and the number that count as "the latest".
const HISTORY: usize = 20;
/// The fewest identical calls in a row that make a loop.
const LOOP: u32 = 5;
const MAX_FINDINGS: usize = 20;

/// One tool of one service.
#[derive(Serialize)]
pub struct ToolStats {
    service: String,
    tool: String,
    calls: u64,
    errors: u64,
    error_rate: f64,
    mean_ms: Option<f32>,
    p50_ms: Option<f32>,
    p95_ms: Option<f32>,
    max_ms: Option<f32>,
    bytes: u64,
    histogram: [u64; BOUNDS.len() + 1],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    series: Vec<Point>,
}

/// A tool's calls in one stretch of time.
#[derive(Serialize)]
struct Point {
    time: String,
    calls: u64,
    errors: u64,
    mean_ms: f64,
    max_ms: f32,
}

/// Something that stands out.
#[derive(Serialize)]
struct Finding {
    kind: &'static str,
    service: String,
    tool: String,
    session: Option<String>,
    step: Option<u32>,
    text: String,
}

#[derive(Serialize)]
struct Holdings {
    dir: String,
    files: usize,
    bytes: u64,
    first_day: Option<String>,
    last_day: Option<String>,
}

/// What `mcp-trace stats` reports.
#[derive(Serialize)]
pub struct Stats {
    format: u32,
    calls: u64,
    sessions: usize,
    histogram_bounds_ms: [f32; BOUNDS.len()],
    /// The most called first.
    pub tools: Vec<ToolStats>,
    unusual: Vec<Finding>,
    store: Holdings,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    calls: u64,
    errors: u64,
    total_ms: f64,
    max_ms: f32,
}

impl Counts {
    fn add(&mut self, failed: bool, duration_ms: f32) {
        (self.calls, self.errors) = (self.calls + 1, self.errors + u64::from(failed));
        (self.total_ms, self.max_ms) = (
            self.total_ms + f64::from(duration_ms),
            self.max_ms.max(duration_ms),
        );
    }

    fn rate(self) -> f64 {
        self.errors as f64 / self.calls.max(1) as f64
    }

    /// Whether a part of these calls fails far more often than the rest.
    fn jumps_in(self, part: Self) -> Option<String> {
        let rest = Self {
            calls: self.calls - part.calls,
            errors: self.errors - part.errors,
            ..self
        };
        let is_jump = rest.calls >= HISTORY as u64
            && part.errors >= 5
            && part.rate() >= 0.1 + 3.0 * rest.rate().min(0.2)
            && part.rate() > rest.rate() + 0.1;
        is_jump.then(|| {
            format!(
                "{} of {} calls failed, against {:.1}% otherwise",
                part.errors,
                part.calls,
                100.0 * rest.rate()
            )
        })
    }
}

#[derive(Default)]
struct Tally {
    all: Counts,
    bytes: u64,
    durations: Vec<f32>,
    periods: BTreeMap<i64, Counts>,
    latest: BinaryHeap<Reverse<(Micros, bool)>>,
    slowest: (String, u32),
}

/// The run of identical calls that a session is in.
#[derive(Default)]
struct Repeat {
    what: (u64, u32),
    count: u32,
    steps: (u32, u32),
    /// Its place among the findings, once it is one.
    finding: Option<usize>,
    /// Whether the filter has let any of the session's calls through.
    is_counted: bool,
}

fn entry<'a, V: Default>(map: &'a mut HashMap<String, V>, key: &str) -> &'a mut V {
    if !map.contains_key(key) {
        map.insert(key.into(), V::default());
    }
    map.get_mut(key)
        .unwrap_or_else(|| unreachable!("the key was just inserted"))
}

impl Tally {
    fn add(&mut self, call: &CallFacts<'_>, period: Micros) {
        let (failed, duration) = (call.has_failed, call.duration_ms.unwrap_or(0.0));
        if duration > self.all.max_ms {
            self.slowest = (call.session.into(), call.seq);
        }
        self.all.add(failed, duration);
        self.periods
            .entry(call.start_time.div_euclid(period))
            .or_default()
            .add(failed, duration);
        self.bytes += u64::from(call.bytes);
        self.durations.extend(call.duration_ms);
        if self.latest.len() < HISTORY {
            self.latest.push(Reverse((call.start_time, failed)));
        } else if let Some(mut oldest) = self
            .latest
            .peek_mut()
            .filter(|oldest| oldest.0.0 < call.start_time)
        {
            *oldest = Reverse((call.start_time, failed));
        }
    }

    fn finish(
        mut self,
        service: &str,
        tool: &str,
        series_period: Option<Micros>,
        unusual: &mut Vec<Finding>,
    ) -> ToolStats {
        let timed = self.durations.len();
        let mut quantile = |share: f64| {
            (timed > 0).then(|| {
                *self
                    .durations
                    .select_nth_unstable_by(
                        (timed as f64 * share).ceil() as usize - 1,
                        f32::total_cmp,
                    )
                    .1
            })
        };
        let [p50_ms, p95_ms, p99_ms, max_ms] = [0.5, 0.95, 0.99, 1.0].map(&mut quantile);
        let mut histogram = [0; BOUNDS.len() + 1];
        self.durations
            .iter()
            .for_each(|duration| histogram[BOUNDS.partition_point(|bound| bound < duration)] += 1);

        let mut note = |kind, place: Option<(String, u32)>, text| {
            unusual.push(Finding {
                kind,
                service: service.into(),
                tool: tool.into(),
                step: place.as_ref().map(|place| place.1),
                session: place.map(|place| place.0),
                text,
            });
        };
        // Among thousands of calls the slowest is always far above the 95th percentile.
        let usual = if timed >= 1000 { p99_ms } else { p95_ms };
        if let (Some(usual), Some(median), Some(max)) = (usual, p50_ms, max_ms)
            && timed >= HISTORY
            && max > 10.0 * usual
            && max > usual + 100.0
        {
            note(
                "slow_call",
                Some(self.slowest),
                format!(
                    "a call took {}, against a median of {}",
                    text::duration(max.into()),
                    text::duration(median.into())
                ),
            );
        }
        let mut latest = Counts::default();
        self.latest
            .iter()
            .for_each(|Reverse((_, failed))| latest.add(*failed, 0.0));
        let in_period = |(period, counts): (&i64, &Counts)| {
            Some(format!(
                "on {} {}",
                units::day(period * series_period.unwrap_or(units::DAY)),
                self.all.jumps_in(*counts)?
            ))
        };
        if let Some(text) = self
            .all
            .jumps_in(latest)
            .map(|text| format!("lately {text}"))
            .or_else(|| self.periods.iter().rev().find_map(in_period))
        {
            note("error_jump", None, text);
        }
        let point = |(period, counts): (&i64, &Counts)| {
            let Counts {
                calls,
                errors,
                total_ms,
                max_ms,
            } = *counts;
            Some(Point {
                time: units::rfc3339(period * series_period?),
                calls,
                errors,
                mean_ms: total_ms / calls as f64,
                max_ms,
            })
        };
        let (
            Counts {
                calls,
                errors,
                total_ms,
                ..
            },
            series,
        ) = (self.all, self.periods.iter().filter_map(point).collect());
        let mean_ms = (timed > 0).then(|| (total_ms / timed as f64) as f32);
        ToolStats {
            service: service.into(),
            tool: tool.into(),
            calls,
            errors,
            error_rate: self.all.rate(),
            mean_ms,
            p50_ms,
            p95_ms,
            max_ms,
            bytes: self.bytes,
            histogram,
            series,
        }
    }
}

/// Turns each finding's `seq` into the timeline's step. They differ where several processes wrote the session.
fn number_steps(snapshot: &Snapshot, findings: &mut [Finding]) {
    const CONTENT: &[&str] = &[
        "request",
        "response",
        "request_raw",
        "response_raw",
        "data",
        "events",
    ];
    let ids: BTreeSet<_> = findings
        .iter()
        .filter_map(|finding| finding.session.clone())
        .collect();
    for id in ids {
        let mut rows = Vec::new();
        snapshot.visit_session(&id, Projection::Without(CONTENT), |row| rows.push(row));
        let session = Session::new(rows);
        for Finding { step, tool, .. } in findings
            .iter_mut()
            .filter(|finding| finding.session.as_ref() == Some(&id))
        {
            let is_it =
                |row: &Record| row.seq == step.map(i64::from) && row.tool.as_deref() == Some(tool);
            *step = session
                .ordered_rows()
                .find(|(.., row)| is_it(row))
                .map(|(number, ..)| number as u32)
                .or(*step);
        }
    }
}

impl Stats {
    /// With a `series_period`, each tool also gets its figures over time, in stretches of that length.
    pub fn gather(snapshot: &Snapshot, filter: &CallFilter, series_period: Option<Micros>) -> Self {
        let mut services = HashMap::<String, HashMap<String, Tally>>::new();
        let (mut repeats, mut loops) = (
            HashMap::<String, Repeat>::new(),
            Vec::<(u32, Finding)>::new(),
        );
        snapshot.calls(filter.times.clone(), |call| {
            let (repeat, what) = (
                entry(&mut repeats, call.session),
                (stable_hash(call.tool.as_bytes()), call.arguments_hash),
            );
            if repeat.what != what || call.arguments_hash == 0 || call.seq <= repeat.steps.1 {
                *repeat = Repeat {
                    what,
                    count: 0,
                    steps: (call.seq, call.seq),
                    finding: None,
                    ..*repeat
                };
            }
            (repeat.count, repeat.steps.1) = (repeat.count + 1, call.seq);
            if !filter.admits_facts(&call) {
                return;
            }
            repeat.is_counted = true;
            entry(entry(&mut services, call.service), call.tool)
                .add(&call, series_period.unwrap_or(units::DAY));
            if repeat.count >= LOOP && (repeat.finding.is_some() || loops.len() < 10_000) {
                let place = *repeat.finding.get_or_insert_with(|| {
                    let (service, tool, session) = (
                        call.service.into(),
                        call.tool.into(),
                        Some(call.session.into()),
                    );
                    loops.push((
                        0,
                        Finding {
                            kind: "loop",
                            service,
                            tool,
                            session,
                            step: Some(repeat.steps.0),
                            text: String::new(),
                        },
                    ));
                    loops.len() - 1
                });
                loops[place].0 = repeat.count;
            }
        });
        let (mut tools, mut unusual) = (Vec::new(), Vec::new());
        for (service, tallies) in services {
            tools.extend(
                tallies.into_iter().map(|(tool, tally)| {
                    tally.finish(&service, &tool, series_period, &mut unusual)
                }),
            );
        }
        tools.sort_by(|a, b| (b.calls, &a.service, &a.tool).cmp(&(a.calls, &b.service, &b.tool)));
        unusual.sort_by(|a, b| (a.kind, &a.service, &a.tool).cmp(&(b.kind, &b.service, &b.tool)));
        loops.sort_by_key(|(count, _)| Reverse(*count));
        let describe = |(count, finding): (u32, Finding)| Finding {
            text: format!("called {count} times in a row with the same arguments"),
            ..finding
        };
        unusual.extend(loops.into_iter().take(MAX_FINDINGS).map(describe));
        number_steps(snapshot, &mut unusual);

        let days: Vec<_> = snapshot.files().map(|(day, ..)| day.to_owned()).collect();
        let (dir, bytes) = (
            snapshot.dir().display().to_string(),
            files::size_below(snapshot.dir()),
        );
        let (first_day, last_day, calls) = (
            days.first().cloned(),
            days.last().cloned(),
            tools.iter().map(|tool| tool.calls).sum(),
        );
        let store = Holdings {
            dir,
            files: days.len(),
            bytes,
            first_day,
            last_day,
        };
        let sessions = repeats
            .values()
            .filter(|session| session.is_counted)
            .count();
        Self {
            format: 1,
            calls,
            sessions,
            histogram_bounds_ms: BOUNDS,
            tools,
            unusual,
            store,
        }
    }

    /// The report, with up to `limit` tools.
    pub fn to_text(&self, style: Style, limit: usize) -> String {
        let row = |tool: &ToolStats| {
            let tallest = tool.histogram.iter().copied().max().unwrap_or(0).max(1);
            let bar = |count: &u64| {
                ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█']
                    [(count * 8).div_ceil(tallest) as usize]
            };
            let times = [tool.mean_ms, tool.p50_ms, tool.p95_ms, tool.max_ms]
                .map(|ms| (None, ms.map_or("-".into(), |ms| text::duration(ms.into()))));
            let names = [
                (None, text::clip(&tool.service, 24)),
                (Some(Tone::Strong), text::clip(&tool.tool, 40)),
                (None, tool.calls.to_string()),
            ];
            let errors = (
                (tool.errors > 0).then_some(Tone::Bad),
                format!("{:.1}%", 100.0 * tool.error_rate),
            );
            names
                .into_iter()
                .chain([errors])
                .chain(times)
                .chain([
                    (None, units::size_text(tool.bytes)),
                    (Some(Tone::State), tool.histogram.iter().map(bar).collect()),
                ])
                .collect()
        };
        let headings = [
            "SERVICE",
            "TOOL",
            ">CALLS",
            ">ERRORS",
            ">MEAN",
            ">P50",
            ">P95",
            ">MAX",
            ">BYTES",
            "0.1ms … 10s",
        ];
        let mut report = text::table(
            style,
            &headings,
            &self.tools.iter().take(limit).map(row).collect::<Vec<_>>(),
        );
        if self.tools.len() > limit {
            report += &format!(
                "and {}; --limit shows them\n",
                text::count(self.tools.len() - limit, "more tool")
            );
        }
        report += if self.unusual.is_empty() {
            ""
        } else {
            "\nUnusual:\n"
        };
        for Finding {
            tool,
            session,
            step,
            text,
            ..
        } in &self.unusual
        {
            let place = session
                .as_ref()
                .zip(*step)
                .map_or(String::new(), |(session, step)| {
                    format!(" (session {session}, step {step})")
                });
            report += &format!(
                "  {}: {}\n",
                style.paint(Tone::Warning, text::clip(tool, 40)),
                text::clean(&format!("{text}{place}"))
            );
        }
        let Holdings {
            dir,
            files,
            bytes,
            first_day,
            last_day,
        } = &self.store;
        let days = first_day
            .as_ref()
            .zip(last_day.as_ref())
            .map_or(String::new(), |(first, last)| {
                format!(", {first} to {last}")
            });
        let (calls, sessions, files) = (
            text::count(self.calls, "call"),
            text::count(self.sessions, "session"),
            text::count(*files, "Parquet file"),
        );
        report
            + &format!(
                "\n{calls} in {sessions}. {} holds {} in {files}{days}.\n",
                text::clean(dir),
                units::size_text(*bytes)
            )
    }
}
