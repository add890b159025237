//! `wrap` and `unwrap`: put the proxy into clients' configurations, and take it out again.

use std::path::{Path, PathBuf};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::count;

use crate::clients::{self, Action, ConfigFile, Location, Plan, Proxy};
use crate::exit::Exit;
use crate::flags::store::on_disk;
use crate::output::{self, Output};
use crate::render;

const SHARED_FILE_NOTE: &str = "  This file may be shared, and the new paths are this machine's. \
    Its backup will have its secrets too: keep that out of version control.\n";

#[derive(clap::Args)]
pub(crate) struct Wrap {
    /// A client's configuration [default: those of Claude Desktop, Claude Code, Cursor, VS Code and Codex]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

/// A file with what is to become of it.
struct PlannedFile {
    heading: String,
    is_of_project: bool,
    file: ConfigFile,
    plan: Plan,
}

/// The files that were looked at.
#[derive(Default)]
struct Survey {
    planned: Vec<PlannedFile>,
    problems: Vec<Error>,
}

impl Wrap {
    /// `dir` is the flag's value.
    pub(crate) fn run(self, action: Action, dir: Option<PathBuf>) -> Result<Exit> {
        let proxy = this_proxy(dir)?;
        let Survey {
            planned,
            mut problems,
        } = match &self.file {
            Some(path) => survey_file(path, action, &proxy)?,
            None => survey_usual_files(action, &proxy),
        };
        show(&planned, action)?;

        let changed_servers: usize = planned.iter().map(|one| one.plan.changed_servers()).sum();
        let servers = count(changed_servers, "server");
        if changed_servers == 0 {
            output::print("Nothing to change.\n")?;
        } else if self.dry_run {
            output::print(format_args!("Would change {servers}.\n"))?;
        } else {
            if !self.yes {
                output::confirm(&format!("Change {servers}?"))?;
            }
            problems.extend(apply(&planned, action)?);
        }

        output::warn(&problems);
        if !problems.is_empty() {
            bail!("{} had to be left alone", count(problems.len(), "file"));
        }
        Ok(Exit::Success)
    }
}

/// A client passes few variables on to its servers, so a store that was chosen goes into the entry.
fn this_proxy(dir: Option<PathBuf>) -> Result<Proxy> {
    let as_text = |path: &Path| match path.to_str() {
        Some(text) => Ok(text.to_owned()),
        None => bail!(
            "{} is not Unicode, as a configuration must be",
            path.display()
        ),
    };
    let program = std::env::current_exe().context("cannot find this program")?;

    let store = on_disk(StoreDir::chosen(dir)?)?;
    let is_default = StoreDir::default_dir().is_ok_and(|default| default == store.dir());
    Ok(Proxy {
        program: as_text(&program)?,
        dir: if is_default {
            None
        } else {
            Some(as_text(store.dir())?)
        },
    })
}

fn survey_file(path: &Path, action: Action, proxy: &Proxy) -> Result<Survey> {
    let planned = plan_file(path, action, proxy)?;
    if planned.plan.servers.is_none() {
        bail!(
            "{} lists no MCP servers: each must be under its name in mcpServers, servers, mcp.servers or mcp_servers",
            path.display()
        );
    }
    Ok(Survey {
        planned: vec![planned],
        problems: Vec::new(),
    })
}

/// One client's broken file does not keep the others from being changed.
fn survey_usual_files(action: Action, proxy: &Proxy) -> Survey {
    let locations = clients::usual_locations();
    let mut survey = Survey::default();
    for location in locations.iter().filter(|location| location.path.exists()) {
        match plan_file(&location.path, action, proxy) {
            Ok(planned) => survey.add(planned, location),
            Err(problem) => survey.problems.push(problem),
        }
    }

    if survey.planned.is_empty() && survey.problems.is_empty() {
        output::tell("No MCP server is in any of these files; name your client's as FILE:");
        for Location { client, path, .. } in &locations {
            output::tell(format_args!("  {} ({client})", path.display()));
        }
    }
    survey
}

impl Survey {
    fn add(&mut self, mut planned: PlannedFile, location: &Location) {
        let has_servers = planned.plan.servers.iter().flatten().next().is_some();
        // In the home directory, the user's files are also the project's.
        let is_known = self
            .planned
            .iter()
            .any(|known| known.file.is_same_file_as(&planned.file));
        if has_servers && !is_known {
            planned.heading += &format!(" ({})", location.client);
            planned.is_of_project = location.is_of_project;
            self.planned.push(planned);
        }
    }
}

fn plan_file(path: &Path, action: Action, proxy: &Proxy) -> Result<PlannedFile> {
    let file = ConfigFile::read(path)?;
    Ok(PlannedFile {
        heading: path.display().to_string(),
        is_of_project: false,
        plan: clients::plan(&file, action, proxy).cannot("change", path)?,
        file,
    })
}

fn show(planned: &[PlannedFile], action: Action) -> Result<()> {
    let style = Output::default().style();
    // Commands often have keys among their arguments.
    let redactor = Redactor::default();
    for one in planned {
        let mut text = render::wrapping::plan(&one.heading, &one.plan, action, &redactor, style);
        if one.is_of_project && action == Action::Wrap && one.plan.changed_servers() > 0 {
            text += SHARED_FILE_NOTE;
        }
        output::print(text + "\n")?;
    }
    Ok(())
}

/// Returns why some files could not be changed.
fn apply(planned: &[PlannedFile], action: Action) -> Result<Vec<Error>> {
    let backup_ending = match action {
        Action::Wrap => ".before-wrap.bak",
        Action::Unwrap => ".before-unwrap.bak",
    };
    let mut problems = Vec::new();
    let mut has_changed = false;
    for one in planned.iter().filter(|one| one.plan.changed_servers() > 0) {
        match one.file.replace(&one.plan.new_text, backup_ending) {
            Ok(backup) => {
                has_changed = true;
                output::print(render::wrapping::changed(&one.heading, &backup))?;
            }
            Err(problem) => problems.push(problem),
        }
    }

    if has_changed {
        output::print("Restart the client for this to take effect.\n")?;
    }
    if has_changed && action == Action::Wrap {
        output::print("After its next task: mcp-trace reconstruct last --conversation\n")?;
        warn_of_own_variables();
    }
    Ok(problems)
}

/// Someone who masks or encrypts in this shell would expect the same of the servers.
fn warn_of_own_variables() {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let ours: Vec<_> = names
        .filter(|name| name.starts_with("MCP_TRACE_") && name != "MCP_TRACE_DIR")
        .collect();
    if !ours.is_empty() {
        output::warn([format!(
            "a client does not pass {} on from this shell; put that into each entry's `env`",
            ours.join(" or ")
        )]);
    }
}
