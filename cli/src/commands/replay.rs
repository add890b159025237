//! `replay`: sends a session's or a routine's requests to a live server, and reports what differs.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use mcp_trace::{Connection, Recorder};
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Direction, Kind, Record};
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::client::{Observer, Traffic, on_one_line};
use mcp_trace_reconstruct::replay::{
    self, Assignment, Consent, Options, Replacement, Source, Target,
};
use mcp_trace_reconstruct::sources::{import, reference};
use mcp_trace_reconstruct::{Report, Session, text};
use serde_json::json;
use tempfile::TempDir;

use crate::exit::Exit;
use crate::flags::store::{find, first_session};
use crate::flags::{self, Headers, Steps};
use crate::output::{self, Output};
use crate::proxy;
use crate::render::report::{ReportFormat, explain, render};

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
    #[arg(long, value_name = "TOOL.PATH=VALUE", value_parser = assignment)]
    set: Vec<Assignment>,
    /// Replace text in arguments and expected results
    #[arg(long, value_name = "OLD=NEW", value_parser = replacement)]
    replace: Vec<Replacement>,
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

fn assignment(text: &str) -> Result<Assignment, &'static str> {
    let (target, value) = flags::pair(text)?;
    Ok(Assignment { target, value })
}

fn replacement(text: &str) -> Result<Replacement, &'static str> {
    let (old, new) = flags::pair(text)?;
    Ok(Replacement { old, new })
}

impl Replay {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let file = reference::file_of(&self.reference);
        if self.update {
            self.check_update(file)?;
        }

        let mut options = self.options();
        let source = match file {
            Some(path) => Source::load(path)?,
            None => self.stored_session(store, &mut options)?,
        };
        let report = if self.dry_run {
            replay::dry_run(&source, &options).map_err(explain)?
        } else {
            self.perform(store, &source, &options)?
        };
        let text = render(&report, source.name(), self.format, self.output.style())?;
        self.output.print(text)?;

        if self.dry_run || report.is_match() {
            return Ok(Exit::Success);
        }
        if !report.compared_something() {
            bail!("no call was compared; the report says why each was skipped");
        }
        if self.update
            && let Some(path) = file
        {
            accept(path, &source, &options, &report)?;
            return Ok(Exit::Success);
        }
        Ok(Exit::Difference)
    }

    fn check_update(&self, file: Option<&Path>) -> Result<()> {
        if !self.replace.is_empty() || self.set.iter().any(Assignment::is_for_argument) {
            bail!(
                "--update would store the results of other arguments than the file's; change those \
                 in a routine instead"
            );
        }
        if file.is_none() {
            bail!(
                "--update changes a routine or an export; first write one with \
                 `mcp-trace export {} -o FILE`",
                self.reference
            );
        }
        Ok(())
    }

    fn options(&self) -> Options {
        Options {
            selection: self.steps.selection(),
            no_setup: self.no_setup,
            read_only: self.read_only,
            stop_on_mismatch: self.stop_on_mismatch,
            timeout: self.timeout,
            ignore: self.ignore.clone(),
            set: self.set.clone(),
            replace: self.replace.clone(),
        }
    }

    /// If the reference names a recording, this narrows the selection to that part of its session.
    fn stored_session(&self, store: &StoreDir, options: &mut Options) -> Result<Source> {
        let found = find(store, &self.reference)?.single()?;
        options.selection = found.narrow(self.steps.selection());
        let session = first_session(found.sessions)?;
        Ok(Source::Session(Box::new(session)))
    }

    fn target(&self, store: &StoreDir) -> Result<Target> {
        if let Some(url) = &self.url {
            return Ok(Target::Url {
                url: url.clone(),
                headers: self.headers.pairs()?,
                store: store.clone(),
            });
        }
        if self.command.is_empty() {
            bail!("say what to replay against: `-- COMMAND` for a stdio server, or --url URL");
        }
        Ok(Target::Command(Box::new(proxy::program(&self.command))))
    }

    /// Replays, and adds the run to the store.
    fn perform(&self, store: &StoreDir, source: &Source, options: &Options) -> Result<Report> {
        let target = self.target(store)?;
        let consent: Option<Consent<'_>> = if self.yes { None } else { Some(&ask_consent) };

        let recording = ClientSideRecording::start(source)?;
        let observer = recording.observer();
        let mut report =
            replay::run(source, options, target, consent, observer).map_err(explain)?;
        let client_side = recording.finish()?;
        let client_side = client_side.map(|session| session.masked(report.redactor()));

        // The server's own record is the better one, since it has the state and the logs too.
        let Some(session) = report.server_session.as_ref().or(client_side.as_ref()) else {
            return Ok(report);
        };
        // An HTTP server's record was found in this very store.
        let is_stored = self.url.is_some() && report.server_session.is_some();
        let mut rows = Vec::new();
        if !is_stored {
            rows.extend_from_slice(session.rows());
        }
        rows.extend(link_to_original(session, source.name()));

        match import::add_to(store, rows) {
            Ok(_) => report.recorded_as = Some(session.id().to_owned()),
            Err(error) => output::warn([format!("the run is not recorded: {error}")]),
        }
        Ok(report)
    }
}

fn ask_consent(tools: &[String]) -> Result<()> {
    output::tell(format_args!(
        "A replay has real effects, and the server does not mark these tools read-only or \
         non-destructive:\n  {}",
        tools.join("\n  ")
    ));
    output::confirm("Call them?")
}

/// Our own record of a run's messages, for a server that makes none. It goes to a temporary store.
struct ClientSideRecording {
    connection: Connection,
    recorder: Recorder,
    dir: TempDir,
}

impl ClientSideRecording {
    fn start(source: &Source) -> Result<Self> {
        let dir = tempfile::tempdir().context("cannot make a temporary store")?;
        StoreDir::new(dir.path()).create_temporary()?;

        let service = match source {
            Source::Session(session) => session.service(),
            Source::Routine(_) => source.name(),
        };
        let recorder = mcp_trace::builder()
            .service_name(service)
            .force_dir(dir.path())
            .force_no_export()
            .build()?;
        Ok(Self {
            connection: recorder.connection(),
            recorder,
            dir,
        })
    }

    fn observer(&self) -> Observer {
        let connection = self.connection.clone();
        Box::new(move |traffic| match traffic {
            Traffic::Sent(message) => feed_line(&connection, Direction::Inbound, message),
            Traffic::Received(message) => feed_line(&connection, Direction::Outbound, message),
            Traffic::Stderr(_) | Traffic::Closed => {}
        })
    }

    /// `None` if recording is off.
    fn finish(self) -> Result<Option<Session>> {
        let id = self.connection.session_id();
        drop(self.connection);
        self.recorder.shutdown();

        let Some(id) = id else {
            return Ok(None);
        };
        let snapshot = StoreDir::new(self.dir.path()).snapshot()?;
        Ok(Some(Session::new(snapshot.session(&id))))
    }
}

/// A connection reads lines, and a message over HTTP may have line breaks in it.
fn feed_line(connection: &Connection, direction: Direction, message: &[u8]) {
    let mut line = on_one_line(message);
    line.push(b'\n');
    connection.feed(direction, &line);
}

/// The row that says what a session is a replay of. It has no step number, since the server may
/// still be handing those out.
fn link_to_original(session: &Session, original: &str) -> Option<Record> {
    let last = session.rows().last()?;
    let time = session.summary().last;
    let data = json!({"metadata": {names::REPLAY_OF: original}});
    Some(Record {
        key: Key::below(None),
        session_id: last.session_id.clone(),
        service_name: last.service_name.clone(),
        resource: last.resource.clone(),
        start_time: time,
        end_time: Some(time),
        duration_ms: Some(0.0),
        kind: Kind::Event,
        name: names::SESSION_INFO.into(),
        data: Some(data.to_string().into()),
        ..Record::default()
    })
}

/// Writes the new results into the file that was replayed.
fn accept(path: &Path, source: &Source, options: &Options, report: &Report) -> Result<()> {
    replay::update(path, source, options, report)?;
    output::tell(format_args!(
        "Accepted {} into {}.",
        text::count(report.mismatched(), "new result"),
        path.display()
    ));
    Ok(())
}
