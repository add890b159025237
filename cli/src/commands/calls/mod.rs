//! `mcp-trace calls`: the latest tool calls, across sessions.

mod follow;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::units::DAY;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::query::calls::{CallFilter, call_json};

use super::nothing;
use crate::exit::Exit;
use crate::flags::store::read;
use crate::flags::{self, Format, Times, Tools, When};
use crate::output::{self, Output};
use crate::render;

// The flags that `calls` and `stats` share. As a doc comment, clap would show this in their help.
#[derive(clap::Args)]
pub(super) struct CallFlags {
    #[command(flatten)]
    times: Times,
    /// Only this UTC day
    #[arg(long, value_name = "DATE", value_parser = flags::when)]
    #[arg(conflicts_with_all = ["since", "until"])]
    day: Option<When>,
    /// Only this service's calls
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    #[command(flatten)]
    tools: Tools,
    /// Include the calls that replays made
    #[arg(long)]
    replays: bool,
}

impl CallFlags {
    /// What to add to the news that no call has passed.
    pub(super) fn explain_nothing(&self, store: &StoreDir) -> Result<String> {
        // The command has reported any damage already.
        let sessions = store.read(|snapshot| Ok(snapshot.summaries()))?;
        let services = sessions.iter().map(|session| &session.service);
        let service = nothing::unknown_service(self.service.as_deref(), services);
        let tools = self.tools.selection().only;
        let tools: Vec<_> = tools.iter().map(String::as_str).collect();
        Ok(service + &nothing::unknown_tools(&tools, &sessions))
    }

    pub(super) fn to_filter(&self) -> CallFilter {
        let times = match self.day {
            Some(day) => {
                let midnight = day.first - day.first % DAY;
                midnight..=midnight + DAY - 1
            }
            None => self.times.range(),
        };
        CallFilter {
            times,
            service: self.service.clone(),
            tools: self.tools.selection(),
            with_replays: self.replays,
            ..CallFilter::default()
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Calls {
    #[command(flatten)]
    flags: CallFlags,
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
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Calls {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let filter = CallFilter {
            status: self.status.as_deref().and_then(Status::parse),
            text: self.grep.clone(),
            ..self.flags.to_filter()
        };
        let style = self.output.style();
        let line_of = |call: &Record| match self.format {
            Format::Json => call_json(call),
            Format::Text => render::calls::line(call, style),
        };

        if self.follow {
            follow::follow(store, &filter, self.limit, &self.output, &line_of)?;
            return Ok(Exit::Success);
        }

        let lines = read(store, |snapshot| {
            Ok(filter.latest(snapshot, self.limit, line_of))
        })?;
        if lines.is_empty() {
            let dir = store.name();
            let why = self.flags.explain_nothing(store)?;
            output::tell(format_args!("No call to show in {dir}.{why}"));
        }
        self.print(&lines)?;
        Ok(Exit::Success)
    }

    fn print(&self, lines: &[String]) -> Result<()> {
        self.output.write(|out| match self.format {
            Format::Json => {
                writeln!(out, r#"{{"format":1,"calls":["#)?;
                writeln!(out, "{}]}}", lines.join(",\n"))
            }
            Format::Text => {
                for line in lines {
                    writeln!(out, "{line}")?;
                }
                Ok(())
            }
        })
    }
}
