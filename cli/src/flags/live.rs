//! The flags of the commands that send recorded calls to live servers: which servers, and what is sent.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_reconstruct::replay::{self, Assignment, Launch, Options, Source, Target};

use super::Variations;
use crate::clients::{ServerLaunch, ServerList};
use crate::proxy;

#[derive(clap::Args)]
pub(crate) struct LiveFlags {
    /// Start the servers as this client's configuration does
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub(crate) config: Option<PathBuf>,
    /// A shell command that puts outside state back before each run
    #[arg(long, value_name = "COMMAND")]
    pub(crate) reset: Option<String>,
    /// How long each answer may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = super::timeout)]
    timeout: Duration,
    #[command(flatten)]
    pub(crate) variations: Variations,
    /// Send another argument, or set a routine's variable with NAME=VALUE
    #[arg(long, value_name = "TOOL.PATH=VALUE", value_parser = assignment)]
    pub(crate) set: Vec<Assignment>,
    /// Call tools that may be destructive without asking
    #[arg(short, long)]
    pub(crate) yes: bool,
    /// The stdio server to start; ${TMP} is a new folder for each run
    #[arg(last = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

fn assignment(text: &str) -> Result<Assignment, &'static str> {
    let (target, value) = super::pair(text)?;
    Ok(Assignment { target, value })
}

impl LiveFlags {
    pub(crate) fn options(&self) -> Options {
        Options {
            timeout: self.timeout,
            reset: self
                .reset
                .as_deref()
                .map(|line| Launch::new(shell_command(line))),
            ignore: self.variations.rules(),
            set: self.set.clone(),
            replace: self.variations.replace.clone(),
            ..Options::default()
        }
    }

    /// `None` if the flags name no server.
    pub(crate) fn target(&self, source: &Source, options: &Options) -> Result<Option<Target>> {
        if self.config.is_some() {
            let servers = self.configured_servers(source, options)?.into_iter();
            let launches =
                servers.map(|(name, launch)| (name, Launch::new(proxy::command_of(&launch))));
            return Ok(Some(Target::Servers(launches.collect())));
        }
        if self.command.is_empty() {
            return Ok(None);
        }
        let launch = Launch::new(proxy::program(&self.command));
        Ok(Some(Target::Command(Box::new(launch))))
    }

    /// The servers of `--config` that the source talks to, under the names that it has for them.
    pub(crate) fn configured_servers(
        &self,
        source: &Source,
        options: &Options,
    ) -> Result<BTreeMap<String, ServerLaunch>> {
        let mut servers = BTreeMap::new();
        let Some(path) = &self.config else {
            return Ok(servers);
        };
        let list = ServerList::read(path)?;
        let listed = list.names();
        let needed = replay::servers_needed(source, options).map_err(Error::new)?;

        for names in &needed {
            let Some(own_name) = names.first() else {
                continue;
            };
            let entry = match names.iter().find(|name| listed.contains(&name.as_str())) {
                Some(name) => name,
                None if needed.len() == 1 && listed.len() == 1 => listed[0],
                None => bail!(
                    "{} has no server {own_name}; it has {}. Give an entry that name",
                    path.display(),
                    listed.join(", ")
                ),
            };
            let mut launch = list.launch(entry, Some("TMP"))?;
            launch.remove_proxy();
            self.move_to_tmp(&mut launch);
            servers.insert(own_name.clone(), launch);
        }
        Ok(servers)
    }

    /// Where the calls are sent to a temporary folder, the server must not work in the recorded one.
    fn move_to_tmp(&self, launch: &mut ServerLaunch) {
        for replacement in &self.variations.replace {
            if !replacement.leads_to_run_folder() {
                continue;
            }
            let moved = |text: &str| text.replace(&replacement.old, &replacement.new);
            for text in launch
                .command
                .iter_mut()
                .skip(1)
                .chain(launch.env.values_mut())
            {
                *text = moved(text);
            }
            if let Some(dir) = &mut launch.cwd {
                *dir = moved(&dir.to_string_lossy()).into();
            }
        }
    }
}

/// The program that runs a line of shell, and the argument that goes before the line.
pub(crate) const SHELL: [&str; 2] = if cfg!(windows) {
    ["cmd", "/C"]
} else {
    ["sh", "-c"]
};

fn shell_command(line: &str) -> Command {
    let [shell, flag] = SHELL;
    let mut command = Command::new(shell);
    command.args([flag, line]);
    command
}
