//! `list`, `reconstruct` and `state`.

use mcp_trace_exporter::bail;
use mcp_trace_exporter::error::{Error, Result};
use mcp_trace_exporter::store::Store;
use mcp_trace_reconstruct::backend;
use mcp_trace_reconstruct::document::{self, Detail};
use mcp_trace_reconstruct::listing::{self, SessionFilter};
use mcp_trace_reconstruct::reference::{self, Found};
use mcp_trace_reconstruct::text::{self, Timeline};
use serde_json::json;

use super::{find, read};
use crate::Exit;
use crate::flags::{self, Format, Headers, Steps, Times};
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
    pub(crate) fn run(self, store: &Store) -> Result<Exit> {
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

#[derive(clap::Args)]
#[command(mut_arg("header", |header| header.requires("backend")))]
pub(crate) struct Reconstruct {
    #[arg(value_name = "REF", default_value = "last")]
    reference: String,
    /// Print whole payloads, and every log line
    #[arg(long)]
    full: bool,
    /// Only the steps that failed
    #[arg(long)]
    errors: bool,
    #[command(flatten)]
    steps: Steps,
    /// Fetch the session from Jaeger or Tempo at this address instead of the store
    #[arg(long, value_name = "URL")]
    backend: Option<String>,
    #[command(flatten)]
    headers: Headers,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Reconstruct {
    fn fetch(&self, url: &str) -> Result<Found> {
        let Some(trace) = reference::trace_id_of(&self.reference) else {
            bail!(
                "--backend needs a whole trace id, and {:?} is none",
                self.reference
            )
        };
        let sessions = backend::fetch(url, &self.headers.pairs()?, trace, &|spans| {
            output::progress(format_args!("fetched {spans} spans"))
        });
        output::progress("");
        Ok(Found {
            sessions: sessions?,
            trace: Some(trace),
            recording: None,
        })
    }

    pub(crate) fn run(self, store: &Store) -> Result<Exit> {
        let found = self
            .backend
            .as_ref()
            .map_or_else(|| find(store, &self.reference), |url| self.fetch(url))?;
        let (trace, style) = (found.trace, self.output.style());
        self.steps
            .selection()
            .check_against(found.sessions.iter())?;
        let sessions = found.select(self.steps.selection())?;
        self.output.write(|out| match self.format {
            Format::Json => document::write_json(
                out,
                &sessions,
                if self.errors {
                    Detail::Failures
                } else {
                    Detail::Timeline
                },
            ),
            Format::Text => sessions.iter().enumerate().try_for_each(|(at, session)| {
                write!(
                    out,
                    "{}{}",
                    if at == 0 { "" } else { "\n" },
                    Timeline {
                        session,
                        style,
                        full: self.full,
                        errors_only: self.errors,
                        trace
                    }
                )
            }),
        })?;
        Ok(Exit::Success)
    }
}

#[derive(clap::Args)]
pub(crate) struct State {
    #[arg(value_name = "REF", default_value = "last")]
    reference: String,
    /// The state once this step or marker had happened [default: the end]
    #[arg(long, value_name = "STEP|MARKER")]
    at: Option<String>,
    /// Only the value of the state with this name
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Both are JSON: text is indented, and json is one line
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl State {
    pub(crate) fn run(self, store: &Store) -> Result<Exit> {
        let found = find(store, &self.reference)?.single()?;
        let at = self.at.or(found.narrow(Default::default()).to);
        let session = found
            .sessions
            .first()
            .ok_or_else(|| Error::new("that names no session"))?;
        let step = at.map_or(Ok(session.last_step()), |at| session.step_named(&at))?;
        let (mut states, unknown) = (session.state_at(step), session.unknown_states_at(step));
        output::warn(unknown.iter().map(|name| {
            format!(
                "the state {name} is not known at step {step}: a change was lost or not recorded"
            )
        }));
        output::warn(
            (session.count(mcp_trace_exporter::record::Change::Masked) > 0
                && json!(states)
                    .to_string()
                    .contains(mcp_trace_exporter::names::MASK))
            .then_some("parts of the state were masked"),
        );
        if states.is_empty() && unknown.is_empty() {
            output::tell(format_args!(
                "Session {} has no state at step {step}. A server records it with mcp_trace::state, or MCP_TRACE_WATCH.",
                session.id()
            ));
        }
        let value = match &self.name {
            Some(name) => states.remove(name).ok_or_else(|| {
                Error::new(format_args!(
                    "there is no state {name:?} at step {step}; there is {:?}",
                    states.keys()
                ))
            })?,
            None => json!(states),
        };
        // Escaping more than JSON must keeps it both valid and safe for a terminal.
        let text = if self.format == Format::Json {
            value.to_string()
        } else {
            format!("{value:#}")
        };
        self.output
            .write(|out| {
                text.lines()
                    .try_for_each(|line| writeln!(out, "{}", text::clean(line)))
            })
            .map(|()| Exit::Success)
    }
}
