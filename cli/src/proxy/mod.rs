//! `run`: records a server that nobody can change, by standing between it and its client.

mod http;
mod launch;
pub(crate) mod platform;
mod pump;
mod service_name;
mod stdio;
mod tools;

use std::ffi::OsString;
use std::path::Path;

use mcp_trace::Recorder;
use mcp_trace_core::error::Result;

use crate::exit::Exit;

pub(crate) use launch::{command_of, program, share_session, share_store};

#[derive(clap::Args)]
pub(crate) struct Run {
    /// The service's name [default: what the server calls itself, else the command]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    name: Option<String>,
    /// Stand in front of this HTTP endpoint instead of a command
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
    /// Add the tools with which an agent starts recordings and reads its history
    #[arg(long)]
    tools: bool,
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
        let flags = RecorderFlags {
            dir,
            service_name: self.name.as_deref(),
        };
        match (&self.url, &self.listen) {
            (Some(upstream), Some(listen)) => http::run(upstream, listen, flags, self.tools),
            _ => stdio::run(&self.command, flags, self.tools),
        }
    }
}

/// The flags that overrule the environment when the command records a server.
#[derive(Clone, Copy)]
pub(crate) struct RecorderFlags<'a> {
    pub(crate) dir: Option<&'a Path>,
    pub(crate) service_name: Option<&'a str>,
}

impl RecorderFlags<'_> {
    /// Starts a recorder that is otherwise set up as a server's own would be. `guessed_from` is the
    /// command or the URL that the default name comes from, unless the user has chosen that name.
    pub(crate) fn start_recorder(
        self,
        default_service_name: &str,
        guessed_from: Option<&str>,
    ) -> Result<Recorder> {
        let mut builder = mcp_trace::builder().service_name(default_service_name);
        if let Some(source) = guessed_from
            && !self.is_service_named()
        {
            builder = builder.service_source(source);
        }
        if let Some(dir) = self.dir {
            builder = builder.force_dir(dir);
        }
        if let Some(name) = self.service_name {
            builder = builder.force_service_name(name);
        }
        builder.build()
    }

    /// Whether the user has named the service, by the flag or by the variable.
    fn is_service_named(self) -> bool {
        let has_variable = std::env::var("OTEL_SERVICE_NAME").is_ok_and(|name| !name.is_empty());
        self.service_name.is_some() || has_variable
    }
}
