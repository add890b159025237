//! `run`: records a server that nobody can change, by standing between it and its client.

mod http;
mod stdio;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use mcp_trace::{Connection, Recorder, proxied};
use mcp_trace_core::error::Result;

use crate::Exit;

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The service's name [default: what the server calls itself, else the command]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Stand in front of this streamable HTTP endpoint instead of a command
    #[arg(
        long,
        value_name = "UPSTREAM",
        requires = "listen",
        conflicts_with = "command"
    )]
    url: Option<String>,
    /// Where to listen for --url: a port of loopback, or HOST:PORT
    #[arg(
        long,
        value_name = "ADDR",
        requires = "url",
        conflicts_with = "command"
    )]
    listen: Option<String>,
    /// The stdio server to start
    #[arg(
        trailing_var_arg = true,
        value_name = "COMMAND",
        required_unless_present = "url"
    )]
    command: Vec<OsString>,
}

impl Run {
    pub(crate) fn run(self, dir: Option<&Path>) -> Result<Exit> {
        let takes_server_name = self.name.is_none()
            && std::env::var("OTEL_SERVICE_NAME")
                .unwrap_or_default()
                .is_empty();
        let recorder = |fallback: &str| recorder(dir, self.name.as_deref(), fallback);
        match self.url.as_ref().zip(self.listen.as_ref()) {
            Some((upstream, listen)) => http::run(upstream, listen, recorder),
            None => stdio::run(
                crate::commands::program(&self.command),
                dir,
                &recorder(&name_of(&self.command))?,
                takes_server_name,
            ),
        }
    }
}

/// A recorder set up as a server's is, except that flags overrule the environment.
pub(crate) fn recorder(
    dir: Option<&Path>,
    name: Option<&str>,
    fallback_name: &str,
) -> Result<Recorder> {
    let mut builder = mcp_trace::builder().service_name(fallback_name);
    if let Some(dir) = dir {
        builder = builder.force_dir(dir);
    }
    if let Some(name) = name {
        builder = builder.force_service_name(name);
    }
    builder.build()
}

/// The program's name or, behind an interpreter or a package runner, that of what it runs.
fn name_of(command: &[OsString]) -> String {
    const RUNNERS: [&str; 12] = [
        "npx", "node", "bun", "bunx", "deno", "uv", "uvx", "pipx", "python", "python3", "run",
        "env",
    ];
    let stems = || {
        command.iter().filter_map(|word| {
            Path::new(word)
                .file_stem()?
                .to_str()
                .filter(|_| !word.to_string_lossy().contains('='))
        })
    };
    stems()
        .find(|stem| !RUNNERS.contains(stem) && !stem.starts_with('-'))
        .or(stems().next())
        .unwrap_or("server")
        .into()
}

/// Tells a server with a tap of its own to join the proxy's session, in the same store, instead of recording it again.
pub(crate) fn invite(
    server: &mut Command,
    its_stdin: &std::io::PipeReader,
    connection: &Connection,
    dir: Option<&Path>,
) {
    if let Some(session) = connection.session_id() {
        server.env(
            proxied::VARIABLE,
            format!("{session}:{}", proxied::pipe_identity(its_stdin)),
        );
        dir.map(|dir| {
            server.env(
                "MCP_TRACE_DIR",
                std::path::absolute(dir).unwrap_or(dir.into()),
            )
        });
    }
}
