//! The `mcp-trace` command. It is a library only so that the end-to-end tests can build it; none of
//! this is API.

mod clients;
mod commands;
mod exit;
mod flags;
mod local;
mod manager;
mod output;
mod proxy;
mod render;
mod viewer;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;

use clients::Action;
use exit::{ERROR_STATUS, Exit};
use flags::store::on_disk;

/// A flight recorder for MCP servers: see exactly what happened, and run it again.
#[derive(Parser)]
#[command(name = "mcp-trace", bin_name = "mcp-trace", version, after_help = AFTER_HELP)]
struct Cli {
    /// The store: a directory, or s3://BUCKET/PREFIX for a command that records no server [default: MCP_TRACE_DIR, else mcp-trace in the platform's data directory]
    #[arg(long, global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
A REF is a session id, a trace id, a prefix of either, a traceparent, a Jaeger link, a recording, a conversation, an exported file, or `last`.
Exit status: 0 for success, 1 for a difference, a failed call or a secret found, 2 for an error.";

#[derive(Subcommand)]
enum Command {
    /// List sessions or conversations, the latest first
    List(commands::list::List),
    /// Print the timeline of a session or a conversation
    Reconstruct(commands::reconstruct::Reconstruct),
    /// Print a session's state at any step
    State(commands::state::State),
    /// Open the viewer in a browser
    Ui(viewer::Ui),
    /// List tool calls across sessions
    Calls(commands::calls::Calls),
    /// Show figures for each tool, and what is unusual
    Stats(commands::stats::Stats),
    /// Print DuckDB views over the store, or run a query on them
    Sql(commands::sql::Sql),
    /// Compare two sessions step by step
    Diff(commands::diff::Diff),
    /// Send recorded requests, or a routine's, to a server, and compare the replies
    Replay(commands::replay::Replay),
    /// Turn a failure into the shortest routine that shows it
    Reproduce(commands::reproduce::Reproduce),
    /// Serve recorded replies, or a routine's, as an MCP server
    Mock(commands::mock::Mock),
    /// Write a session to a file, or send it over OTLP
    Export(commands::export::Export),
    /// Add exports, Parquet files or other people's spans to the store
    Import(commands::import::Import),
    /// Record any server, as a transparent proxy
    Run(proxy::Run),
    /// Put the proxy before each stdio server in a client's configuration
    Wrap(commands::wrap::Wrap),
    /// Take the proxy out of a client's configuration again
    Unwrap(commands::wrap::Wrap),
    /// Keep a stdio server alive between shell commands
    #[command(subcommand)]
    Server(manager::Server),
    /// Show the store, and each writer's backlog and last error
    Status(commands::status::Status),
    /// Deliver what ended servers have left; or run a server, and do so when it has ended
    Flush(commands::flush::Flush),
    /// Let a backlog be sent with other credentials, after a key was rotated, or to another bucket
    Release(commands::release::Release),
    /// Report the secrets that the store or a file holds in the clear
    Scan(commands::scan::Scan),
    /// Make a key for an encrypted store
    #[command(subcommand)]
    Key(commands::key::Key),
    /// Merge each day's small files, and encrypt them if there is a key
    Compact,
    /// Remove old days, or shrink the store to a size
    Prune(commands::prune::Prune),
    /// Remove a session, a conversation or all of a user's sessions, for good
    Delete(commands::delete::Delete),
    /// Print a completion script for a shell
    Completions {
        /// Your shell
        shell: clap_complete::Shell,
    },
}

fn run(cli: Cli) -> Result<Exit> {
    // `run` and `server` record as a server does, where only the default directory is pruned by
    // itself. So they are told whether `--dir` was given.
    let store = || StoreDir::chosen(cli.dir.clone());
    match cli.command {
        Command::List(command) => command.run(&store()?),
        Command::Reconstruct(command) => command.run(&store()?),
        Command::State(command) => command.run(&store()?),
        Command::Ui(command) => command.run(&store()?, cli.dir.as_deref()),
        Command::Calls(command) => command.run(&store()?),
        Command::Stats(command) => command.run(&store()?),
        Command::Sql(command) => command.run(&store()?),
        Command::Diff(command) => command.run(&store()?),
        Command::Replay(command) => command.run(&store()?),
        Command::Reproduce(command) => command.run(&store()?),
        Command::Mock(command) => command.run(&store()?),
        Command::Export(command) => command.run(&store()?),
        Command::Import(command) => command.run(&store()?),
        Command::Run(command) => command.run(cli.dir.as_deref()),
        Command::Wrap(command) => command.run(Action::Wrap, cli.dir.clone()),
        Command::Unwrap(command) => command.run(Action::Unwrap, cli.dir.clone()),
        Command::Server(command) => command.run(&on_disk(store()?)?, cli.dir.as_deref()),
        Command::Status(command) => command.run(&store()?),
        Command::Flush(command) => command.run(cli.dir.clone()),
        Command::Release(command) => command.run(&on_disk(store()?)?),
        Command::Scan(command) => command.run(&store()?),
        Command::Key(command) => command.run(),
        Command::Compact => commands::compact::compact(&store()?),
        Command::Prune(command) => command.run(&store()?),
        Command::Delete(command) => command.run(&store()?),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mcp-trace", &mut script);
    output::print(String::from_utf8_lossy(&script))?;
    Ok(Exit::Success)
}

/// Runs the command line.
pub fn main() -> ExitCode {
    #[cfg(unix)]
    survive_limit_on_files();

    match run(Cli::parse()) {
        Ok(exit) => exit.into(),
        Err(error) => {
            output::tell(format_args!("mcp-trace: {error}"));
            ExitCode::from(ERROR_STATUS)
        }
    }
}

/// Has a write past `ulimit -f` merely fail. The signal is caught, since a server would inherit one
/// that is ignored.
#[cfg(unix)]
fn survive_limit_on_files() {
    let was_raised = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, was_raised);
}
