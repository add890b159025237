//! `replay`: sends recorded or written requests to live servers, and reports what differs.

mod recording;

use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::replay::{
    self, Assignment, Consent, Options, Replacement, Replayed, RunDetails, Source, Target,
};
use mcp_trace_reconstruct::sources::{import, reference};
use mcp_trace_reconstruct::{Report, text};

use crate::exit::Exit;
use crate::flags::store::first_session;
use crate::flags::{BackendHeaders, LiveFlags, Lookup, Steps};
use crate::output::{self, Output};
use crate::render::report::{ReportFormat, explain, render};
use recording::Recordings;

#[derive(clap::Args)]
pub(crate) struct Replay {
    /// A session, a conversation, or a routine file
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    lookup: Lookup,
    #[command(flatten)]
    backend_headers: BackendHeaders,
    /// Replay against this streamable HTTP endpoint
    #[arg(long, value_name = "URL", conflicts_with_all = ["command", "config"])]
    url: Option<String>,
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
    /// Run twice, and leave out just what differs between the two runs
    #[arg(long, conflicts_with = "stop_on_mismatch")]
    learn: bool,
    /// Show what would be sent, and start nothing
    #[arg(long, conflicts_with = "update")]
    dry_run: bool,
    /// Write the new results into the routine or export
    #[arg(long)]
    update: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: ReportFormat,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    live: LiveFlags,
}

impl Replay {
    pub(crate) fn run(mut self, store: &StoreDir) -> Result<Exit> {
        self.lookup
            .keep_headers_for(self.url.as_deref(), &self.backend_headers);
        self.lookup.check()?;
        let file = reference::file_of(&self.reference);
        if self.update && file.is_none_or(import::is_parquet) {
            bail!(
                "--update changes a routine or an export; first write one with \
                 `mcp-trace export {} -o FILE`",
                self.reference
            );
        }

        let mut options = self.options();
        let source = match file {
            Some(path) => Source::load(path)?,
            None => self.stored_source(store, &mut options)?,
        };
        if self.update {
            self.check_arguments_stay(&source)?;
        }
        if self.dry_run {
            self.print(
                &replay::dry_run(&source, &options).map_err(explain)?,
                &source,
            )?;
            return Ok(Exit::Success);
        }

        let target = self.target(store, &source, &options)?;
        let ask = |tools: &[String]| ask_consent(tools, self.learn);
        let consent: Option<Consent<'_>> = if self.live.yes { None } else { Some(&ask) };
        let recordings = Recordings::default();
        let observers = |server, service: &str| recordings.observer_for(server, service);
        let Replayed {
            mut report,
            servers,
            redactor,
            details,
        } = replay::run(&source, &options, &target, consent, Some(&observers)).map_err(explain)?;
        // Only an update needs the details, and storing a large run needs their memory.
        let details = self.update.then_some(details);
        report.recorded_as = recordings.add_to(store, &servers, &redactor, self.url.is_some())?;
        self.print(&report, &source)?;

        if !report.compared_something() {
            bail!("no call was compared; the report says why each was skipped");
        }
        if let Some(details) = &details
            && let Some(path) = file
        {
            accept(path, &report, details)?;
            return Ok(Exit::Success);
        }
        Ok(if report.is_match() {
            Exit::Success
        } else {
            Exit::Difference
        })
    }

    fn print(&self, report: &Report, source: &Source) -> Result<()> {
        self.output.print(render(
            report,
            source.name(),
            self.format,
            self.output.style(),
        )?)
    }

    fn check_arguments_stay(&self, source: &Source) -> Result<()> {
        // A routine has a placeholder for the run's folder, and an export has not.
        let is_routine = matches!(source, Source::Routine(_));
        let is_harmless =
            |replacement: &Replacement| is_routine && replacement.leads_to_run_folder();
        if !self.live.variations.replace.iter().all(is_harmless)
            || self.live.set.iter().any(Assignment::is_for_argument)
        {
            bail!(
                "--update would store the results of other arguments than the file's; change those \
                 in a routine instead"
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
            learn: self.learn,
            ..self.live.options()
        }
    }

    /// If the reference names a recording, this narrows the selection to that part of its session.
    fn stored_source(&self, store: &StoreDir, options: &mut Options) -> Result<Source> {
        let found = self.lookup.find(store, &self.reference)?;
        let has_all_servers = found.is_conversation || self.live.config.is_some();
        if has_all_servers && found.sessions.len() > 1 {
            return Ok(Source::conversation(found.sessions));
        }
        let found = found.single()?;
        options.selection = found.narrow(self.steps.selection());
        Ok(Source::Session(Box::new(first_session(found.sessions)?)))
    }

    fn target(&self, store: &StoreDir, source: &Source, options: &Options) -> Result<Target> {
        if let Some(url) = &self.url {
            return Ok(Target::Url {
                url: url.clone(),
                headers: self.lookup.headers()?,
                store: store.clone(),
            });
        }
        match self.live.target(source, options)? {
            Some(target) => Ok(target),
            None => bail!(
                "say what to replay against: `-- COMMAND` for a stdio server, --config FILE for several, \
                 or --url URL"
            ),
        }
    }
}

fn ask_consent(tools: &[String], runs_twice: bool) -> Result<()> {
    output::tell(format_args!(
        "A replay has real effects, and the server does not mark these tools read-only or \
         non-destructive:\n  {}",
        tools.join("\n  ")
    ));
    output::confirm(if runs_twice {
        "Call them, in each of two runs?"
    } else {
        "Call them?"
    })
}

/// Writes the new results into the file that was replayed.
fn accept(path: &Path, report: &Report, details: &RunDetails<'_>) -> Result<()> {
    let changed = replay::update(path, report, details)?;
    if changed > 0 {
        let results = text::count(changed, "new result");
        output::tell(format_args!("Accepted {results} into {}.", path.display()));
    }
    Ok(())
}
