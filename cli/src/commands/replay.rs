//! `replay`.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Direction, Kind, Record};
use mcp_trace_core::redact::{Form, Redactor};
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::files;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::replay::{self, Options, Source, Target};
use mcp_trace_reconstruct::sources::{import, reference};
use mcp_trace_reconstruct::{Report, Session};
use serde_json::json;

use super::find;
use crate::Exit;
use crate::flags::{self, Headers, Steps};
use crate::output::{self, Output};

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    Junit,
}

#[derive(clap::Args)]
#[command(mut_arg("header", |header| header.requires("url").conflicts_with("command")))]
pub(crate) struct Replay {
    /// A session, or a routine file
    #[arg(value_name = "REF")]
    reference: String,
    /// Replay against this streamable HTTP endpoint
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    url: Option<String>,
    #[command(flatten)]
    headers: Headers,
    #[command(flatten)]
    steps: Steps,
    /// Do not run the calls before --from
    #[arg(long)]
    no_setup: bool,
    /// Call only the tools that the server marks read-only
    #[arg(long)]
    read_only: bool,
    /// Stop at the first step that differs
    #[arg(long)]
    stop_on_mismatch: bool,
    /// Show what would be sent, and start nothing
    #[arg(long, conflicts_with = "update")]
    dry_run: bool,
    /// How long each answer may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = flags::timeout)]
    timeout: Duration,
    /// Leave out this key or path, such as created_at or state.world.clock
    #[arg(long, value_name = "KEY|PATH", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Send another argument, or set a routine's variable with NAME=VALUE
    #[arg(long, value_name = "TOOL.PATH=VALUE", value_parser = flags::pair)]
    set: Vec<(String, String)>,
    /// Replace text in arguments and expected results
    #[arg(long, value_name = "OLD=NEW", value_parser = flags::pair)]
    replace: Vec<(String, String)>,
    /// Write the new results into the routine or export
    #[arg(long)]
    update: bool,
    /// Call tools that may be destructive without asking
    #[arg(short, long)]
    yes: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: ReportFormat,
    #[command(flatten)]
    output: Output,
    /// The stdio server to start
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn ask(tools: &[String]) -> Result<()> {
    output::tell(format_args!(
        "A replay has real effects, and the server does not mark these tools read-only or non-destructive:\n  {}",
        tools.join("\n  ")
    ));
    output::confirm("Call them?")
}

impl Replay {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        if self.update
            && !(self.replace.is_empty()
                && self.set.iter().all(|(target, _)| !target.contains('.')))
        {
            bail!(
                "--update would store the results of other arguments than the file's; change those in a routine instead"
            );
        }
        let file = reference::file_of(&self.reference);
        let (source, selection) = match file {
            Some(path) => (Source::load(path)?, self.steps.selection()),
            None if self.update => bail!(
                "--update changes a routine or an export; first write one with `mcp-trace export {} -o FILE`",
                self.reference
            ),
            None => {
                let mut found = find(store, &self.reference)?.single()?;
                let selection = found.narrow(self.steps.selection());
                (
                    Source::Session(
                        found
                            .sessions
                            .pop()
                            .ok_or_else(|| Error::new("that names no session"))?
                            .into(),
                    ),
                    selection,
                )
            }
        };
        let Self {
            no_setup,
            read_only,
            stop_on_mismatch,
            timeout,
            ..
        } = self;
        let (ignore, set, replace) = (self.ignore.clone(), self.set.clone(), self.replace.clone());
        let options = Options {
            selection,
            no_setup,
            read_only,
            stop_on_mismatch,
            timeout,
            ignore,
            set,
            replace,
        };
        let report = if self.dry_run {
            replay::dry_run(&source, &options)?
        } else {
            self.perform(store, &source, &options)?
        };

        let mut text = String::new();
        match self.format {
            ReportFormat::Text => report
                .write(&mut text, self.output.style())
                .context("cannot write the report")?,
            ReportFormat::Json => text = report.to_json() + "\n",
            ReportFormat::Junit => text = report.to_junit(),
        }
        self.output.print(text)?;
        match file.filter(|_| self.update) {
            _ if self.dry_run || report.is_match() => Ok(Exit::Success),
            _ if !report.compared_something() => {
                bail!("no call was compared; the report says why each was skipped")
            }
            Some(path) => accept(path, &source, &options, &report),
            None => Ok(Exit::Difference),
        }
    }

    fn perform(&self, store: &StoreDir, source: &Source, options: &Options) -> Result<Report> {
        let target = match &self.url {
            Some(url) => Target::Url {
                url: url.clone(),
                headers: self.headers.pairs()?,
                store: store.clone(),
            },
            None if self.command.is_empty() => {
                bail!("say what to replay against: `-- COMMAND` for a stdio server, or --url URL")
            }
            None => Target::Command(super::program(&self.command).into()),
        };
        // Our own record of the run is kept only if the server makes none, which would have its state and logs too.
        let scratch = tempfile::tempdir().context("cannot make a temporary store")?;
        files::create_dir(&scratch.path().join("spans"))?;
        let variables = [
            ("MCP_TRACE_DIR", scratch.path().display().to_string()),
            ("OTEL_TRACES_EXPORTER", "none".into()),
        ];
        let service = if let Source::Session(session) = source {
            session.service()
        } else {
            source.name()
        };
        let recorder = mcp_trace::builder()
            .service_name(service)
            .build_with(&variables)?;
        let connection = recorder.connection();
        let observer = |direction: Direction, bytes: &[u8]| {
            drop(connection.feed(direction, &[bytes, b"\n"].concat()))
        };
        let mut report = replay::run(
            source,
            options,
            target,
            (!self.yes).then_some(&ask),
            &observer,
        )?;
        let own = connection.session_id();
        drop(connection);
        recorder.shutdown();

        let own = own
            .map(|id| {
                StoreDir::new(scratch.path())
                    .snapshot()
                    .map(|snapshot| Session::new(snapshot.session(&id)))
            })
            .transpose()?;
        if let Some(session) = report.server_session.as_ref().or(own.as_ref()) {
            let mut rows = if self.url.is_some() && report.server_session.is_some() {
                Vec::new()
            } else {
                session.rows().to_vec()
            };
            rows.extend(link(session, source.name()));
            match import::add_to(store, rows) {
                Ok(_) => report.recorded_as = Some(session.id().into()),
                Err(error) => output::warn([format!("the run is not recorded: {error}")]),
            }
        }
        Ok(report)
    }
}

/// The row that says what a session is a replay of. It has no place in the order, which its server may still add to.
fn link(session: &Session, original: &str) -> Option<Record> {
    let last = session.rows().last()?;
    Some(Record {
        key: Key::below(None),
        session_id: last.session_id.clone(),
        service_name: last.service_name.clone(),
        resource: last.resource.clone(),
        start_time: session.summary().last,
        end_time: Some(session.summary().last),
        duration_ms: Some(0.0),
        kind: Kind::Event,
        name: names::SESSION_INFO.into(),
        data: Some(
            json!({"metadata": {"replay_of": original}})
                .to_string()
                .into(),
        ),
        ..Record::default()
    })
}

fn accept(path: &Path, source: &Source, options: &Options, report: &Report) -> Result<Exit> {
    let mut redactor = Redactor::default();
    redactor
        .apply_setting(&std::env::var("MCP_TRACE_REDACT").unwrap_or_default())
        .context("MCP_TRACE_REDACT")?;
    let mask = |text: String| {
        redactor
            .mask(text.as_bytes(), Form::Json)
            .map_or(text, |masked| String::from_utf8_lossy(&masked).into())
    };
    replay::update(path, source, options, report, &mask)?;
    output::tell(format_args!(
        "Accepted {} into {}.",
        mcp_trace_reconstruct::text::count(report.mismatched(), "new result"),
        path.display()
    ));
    Ok(Exit::Success)
}
