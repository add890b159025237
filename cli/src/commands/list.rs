//! `list`.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::query::listing::{self, SessionFilter};
use mcp_trace_reconstruct::text::{self};

use super::read;
use crate::Exit;
use crate::flags::{self, Format, Times};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub(crate) struct List {
    #[command(flatten)]
    times: Times,
    /// Only this service's sessions
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Only this user's sessions
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only sessions with this metadata
    #[arg(long, value_name = "KEY=VALUE", value_parser = flags::pair)]
    metadata: Vec<(String, String)>,
    /// Only sessions with an error
    #[arg(long)]
    errors: bool,
    /// Also the sessions without a call
    #[arg(long)]
    all: bool,
    /// The most sessions to show [default: 50 as text, all as JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl List {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let Self {
            times,
            service,
            user,
            metadata,
            errors,
            all,
            limit,
            format,
            output,
        } = self;
        let filter = SessionFilter {
            times: times.range(),
            service,
            user,
            metadata,
            errors_only: errors,
        };
        let mut sessions = read(store, |snapshot| Ok(snapshot.summaries()))?;
        sessions.retain(|session| filter.admits(session));
        let passing = sessions.len();
        sessions.retain(|session| all || listing::is_notable(session));
        let (idle, notable) = (passing - sessions.len(), sessions.len());
        sessions.truncate(limit.unwrap_or(if format == Format::Text {
            50
        } else {
            usize::MAX
        }));

        if format == Format::Json {
            output.write(|out| {
                write!(
                    out,
                    "{{\"format\":1,\"without_calls\":{idle},\"total\":{notable},\"sessions\":["
                )?;
                let lines = sessions.iter().enumerate().map(|(at, session)| {
                    (
                        if at == 0 { "" } else { "," },
                        listing::summary_json(session),
                    )
                });
                lines
                    .into_iter()
                    .try_for_each(|(comma, session)| write!(out, "{comma}\n{session}"))?;
                writeln!(out, "]}}")
            })?;
            sessions.is_empty().then(|| {
                output::tell(format_args!(
                    "No session to show in {}.",
                    store.dir().display()
                ))
            });
            return Ok(Exit::Success);
        }
        let mut report = match sessions.is_empty() {
            true => format!("No session to show in {}.\n", store.dir().display()),
            false => listing::session_table(&sessions, output.style()),
        };
        report.extend(
            (notable > sessions.len())
                .then(|| format!("{} more; --limit shows them.\n", notable - sessions.len())),
        );
        report.extend((idle > 0).then(|| {
            format!(
                "{} without a call; --all shows them.\n",
                text::count(idle, "session")
            )
        }));
        output.print(report).map(|()| Exit::Success)
    }
}
