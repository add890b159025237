//! `calls`.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::query::calls::{self, CallFilter};

use super::read;
use crate::Exit;
use crate::flags::{self, Format, Times, Tools, When};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub(super) struct Filter {
    #[command(flatten)]
    times: Times,
    /// Only this UTC day
    #[arg(long, value_name = "DATE", value_parser = flags::when, conflicts_with_all = ["since", "until"])]
    day: Option<When>,
    /// Only this service's calls
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    #[command(flatten)]
    tools: Tools,
}

impl Filter {
    pub(super) fn build(self) -> CallFilter {
        let whole_day = |day: When| day.first - day.first % mcp_trace_core::units::DAY;
        let times = self.day.map(whole_day).map_or(self.times.range(), |start| {
            start..=start + mcp_trace_core::units::DAY - 1
        });
        CallFilter {
            times,
            service: self.service,
            tools: self.tools.selection(),
            ..CallFilter::default()
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Calls {
    #[command(flatten)]
    filter: Filter,
    /// Only calls that ended so
    #[arg(long, value_parser = ["ok", "error", "cancelled", "unfinished", "pending"])]
    status: Option<String>,
    /// Only calls with exactly this text, case included, in the request or the response
    #[arg(long, value_name = "TEXT")]
    grep: Option<String>,
    /// Go on printing calls as they finish; as JSON, one on each line
    #[arg(short, long)]
    follow: bool,
    /// How many of the latest calls to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Calls {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let Self {
            filter,
            status,
            grep,
            follow,
            limit,
            format,
            output,
        } = self;
        let (filter, style) = (
            CallFilter {
                status: status.as_deref().and_then(Status::parse),
                text: grep,
                ..filter.build()
            },
            output.style(),
        );
        let line = |row: &Record| {
            if format == Format::Json {
                calls::call_json(row)
            } else {
                calls::call_line(row, style)
            }
        };
        if follow {
            return follow_calls(store, &filter, limit, &output, &line).map(|()| Exit::Success);
        }
        let lines = read(store, |snapshot| Ok(filter.latest(snapshot, limit, line)))?;
        if lines.is_empty() {
            output::tell(format_args!(
                "No call to show in {}.",
                store.dir().display()
            ));
        }
        match format {
            Format::Json => output.print(format_args!(
                "{{\"format\":1,\"calls\":[\n{}]}}\n",
                lines.join(",\n")
            ))?,
            Format::Text => {
                output.write(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))?
            }
        }
        Ok(Exit::Success)
    }
}

fn follow_calls(
    store: &StoreDir,
    filter: &CallFilter,
    limit: usize,
    output: &Output,
    line: &dyn Fn(&Record) -> String,
) -> Result<()> {
    const POLL: Duration = Duration::from_millis(250);
    /// A call is journaled a moment after its end is timed, so each look reaches back this far.
    const OVERLAP: i64 = 5 * mcp_trace_core::units::SECOND;
    let began = mcp_trace_exporter::system::now();
    let is_over = |row: &Record| row.status != Status::Pending;
    let history = read(store, |snapshot| {
        Ok(filter.latest(snapshot, limit, |row| {
            (row.key, is_over(row).then(|| line(row)))
        }))
    })?;
    let mut failure = None;
    output.write(|out: &mut dyn Write| {
        history
            .iter()
            .filter_map(|(_, line)| line.as_ref())
            .try_for_each(|line| writeln!(out, "{line}"))?;
        let mut shown: HashSet<_> = history
            .iter()
            .filter(|(_, line)| line.is_some())
            .map(|(key, _)| *key)
            .collect();
        let (mut from, mut waiting) = (began, HashSet::new());
        loop {
            out.flush()?;
            let (now, snapshot) = match store.snapshot() {
                Ok(snapshot) => (mcp_trace_exporter::system::now(), snapshot),
                Err(error) => {
                    failure = Some(error);
                    return Ok(());
                }
            };
            // A call that is open keeps the window open back to its start.
            let mut open = Vec::new();
            snapshot.journal_rows(|row, _| {
                open.extend((row.is_call() && !is_over(&row)).then_some((row.start_time, row.key)))
            });
            let window = CallFilter {
                times: from.max(*filter.times.start())..=*filter.times.end(),
                ..filter.clone()
            };
            let is_new = |row: &Record| {
                is_over(row) && (row.start_time >= began || waiting.contains(&row.key))
            };
            let found = window.latest(&snapshot, usize::MAX, |row| {
                (
                    row.key,
                    is_new(row),
                    (is_new(row) && !shown.contains(&row.key)).then(|| line(row)),
                )
            });
            drop(snapshot);
            found
                .iter()
                .filter_map(|(.., line)| line.as_ref())
                .try_for_each(|line| writeln!(out, "{line}"))?;
            shown = found
                .iter()
                .filter(|(_, is_new, _)| *is_new)
                .map(|(key, ..)| *key)
                .collect();
            from = open
                .iter()
                .map(|(time, _)| *time)
                .fold(now - OVERLAP, i64::min);
            waiting = open.into_iter().map(|(_, key)| key).collect();
            out.flush()?;
            std::thread::sleep(POLL);
        }
    })?;
    failure.map_or(Ok(()), Err)
}
