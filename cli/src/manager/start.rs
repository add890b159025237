//! `server start`: starts a manager in the background, and waits until its server is ready.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::text;

use super::daemon::{StartReply, StartRequest};
use super::registry::Registration;
use super::{api_client, detach};
use crate::clients::{ServerLaunch, ServerList};
use crate::{flags, output};

#[derive(clap::Args)]
pub(crate) struct StartArgs {
    /// What the server is called in later commands
    name: String,
    /// The client's configuration to look NAME up in
    #[arg(
        long,
        value_name = "FILE",
        default_value = ".mcp.json",
        conflicts_with = "command"
    )]
    config: PathBuf,
    /// Begin a recording with this goal
    #[arg(long, value_name = "TEXT")]
    goal: Option<String>,
    /// Add the tools with which an agent starts recordings and reads its history
    #[arg(long)]
    tools: bool,
    /// How long the handshake may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = flags::timeout)]
    timeout: Duration,
    /// The stdio server to start
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl StartArgs {
    pub(super) fn run(self, store: &StoreDir, dir: Option<&Path>) -> Result<()> {
        let registration = Registration::new(store, &self.name)?;
        let launch = if self.command.is_empty() {
            ServerList::read(&self.config)?.launch(&self.name, None)?
        } else {
            ServerLaunch {
                command: self.command,
                ..ServerLaunch::default()
            }
        };
        let request = StartRequest {
            launch,
            goal: self.goal,
            adds_tools: self.tools,
            handshake_timeout: self.timeout,
        };

        let mut manager = spawn_manager(&self.name, dir)?;
        if let Some(stdin) = manager.stdin.take() {
            serde_json::to_writer(stdin, &request).context("cannot reach the manager")?;
        }
        let what = format_args!("{} to start and shake hands", self.name);
        let reply = system::waiting_for(what, || read_reply(&mut manager))?;
        for line in reply.notices {
            system::notice(line);
        }
        if let Some(error) = reply.error {
            let _ = manager.wait();
            bail!("{error}");
        }
        announce(&registration)
    }
}

/// Runs this same program as `server manage NAME`.
fn spawn_manager(name: &str, dir: Option<&Path>) -> Result<Child> {
    let this_program = std::env::current_exe().context("cannot find this program")?;
    let mut command = Command::new(this_program);
    command.args(["server", "manage", name]);
    if let Some(dir) = dir {
        command.arg("--dir").arg(dir);
    }
    detach::prepare(&mut command);

    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start a manager")
}

fn read_reply(manager: &mut Child) -> Result<StartReply> {
    let mut line = String::new();
    if let Some(stdout) = manager.stdout.take() {
        // If this fails the line is no reply, which is the error below.
        let _ = BufReader::new(stdout).read_line(&mut line);
    }
    serde_json::from_str(&line).context("the manager ended without a word")
}

/// Says that the server is ready, and shows the two ways to call it.
fn announce(registration: &Registration) -> Result<()> {
    let health = api_client::health(registration, api_client::TIMEOUT)?;
    let name = registration.name();
    let pid = &health["pid"];
    let port = &health["port"];
    let session = health["session"].as_str().unwrap_or("not recorded");
    let header = text::shell_word(&format!("@{}", registration.header_path().display()));

    let lines = [
        format!("{name} is ready: pid {pid}, port {port}, session {session}\n"),
        format!(
            "  mcp-trace server call {} TOOL '{{}}'\n",
            text::shell_word(name)
        ),
        format!("  curl -H {header} http://127.0.0.1:{port}/health\n"),
    ];
    output::print(lines.concat())
}
