//! `server`: keeps a stdio server alive between shell commands.
//!
//! Each server has a manager: a background process (`daemon`) that is the server's MCP client
//! (`managed`), records the session, and offers an HTTP API on loopback (`api`). The subcommands
//! find a manager through files in the store (`registry`) and send it requests (`api_client`).

mod api;
mod api_client;
mod call;
mod daemon;
mod detach;
mod list;
mod managed;
mod registry;
mod running;
mod start;
mod stop;

use std::path::Path;

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;

use crate::exit::Exit;
use registry::Registration;

pub(crate) use registry::{exit_reports, remove_exit_reports};

#[derive(clap::Subcommand)]
pub(crate) enum Server {
    /// Start a server in the background, and return once it is ready
    Start(start::StartArgs),
    /// Call a tool, or without one list the tools
    Call(call::CallArgs),
    /// Put a marker into the server's session
    Mark {
        /// The server
        name: String,
        /// What the marker is called, for --at, --from and --to
        label: String,
        /// More to say about it
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// List the running servers
    List(list::ListArgs),
    /// End a server, and print its session's summary
    Stop {
        /// The server
        name: String,
    },
    // The manager process itself, which `start` runs in the background.
    #[command(hide = true)]
    Manage { name: String },
}

impl Server {
    /// `dir` is the value of `--dir`, which a manager needs as it was given.
    pub(crate) fn run(self, store: &StoreDir, dir: Option<&Path>) -> Result<Exit> {
        match self {
            Self::Start(args) => args.run(store, dir)?,
            Self::Call(args) => return args.run(store),
            Self::Mark { name, label, note } => {
                let registration = Registration::new(store, &name)?;
                api_client::add_marker(&registration, &label, note.as_deref())?;
            }
            Self::List(args) => args.run(store)?,
            Self::Stop { name } => stop::run(store, &name)?,
            Self::Manage { name } => daemon::run(Registration::new(store, &name)?, dir)?,
        }
        Ok(Exit::Success)
    }
}
