//! Prepares the command that starts a stdio server.

use std::ffi::{OsStr, OsString};
use std::io::PipeReader;
use std::path::Path;
use std::process::Command;

use mcp_trace::{Connection, proxied};
use mcp_trace_exporter::bucket;

use crate::clients::ServerLaunch;

/// The command for a program's name followed by its arguments.
pub(crate) fn program(words: &[impl AsRef<OsStr>]) -> Command {
    let mut words = words.iter().map(AsRef::as_ref);
    let name = words.next().unwrap_or_default();

    let mut command = Command::new(executable(name));
    command.args(words);
    command
}

/// The command for a server in a client's configuration.
pub(crate) fn command_of(launch: &ServerLaunch) -> Command {
    let mut command = program(&launch.command);
    command.envs(&launch.env);
    for name in &launch.unset {
        command.env_remove(name);
    }
    if let Some(dir) = &launch.cwd {
        command.current_dir(dir);
    }
    command
}

/// On Windows `npx` is `npx.cmd`, which only a search of the PATH finds.
fn executable(name: &OsStr) -> OsString {
    if cfg!(windows)
        && let Ok(path) = which::which(name)
    {
        return path.into();
    }
    name.to_owned()
}

/// Tells a server that has a tap of its own to join our session, in the same store, instead of
/// recording every message a second time.
pub(crate) fn share_session(
    server: &mut Command,
    server_stdin: &PipeReader,
    connection: &Connection,
    dir: Option<&Path>,
) {
    let Some(session) = connection.session_id() else {
        return;
    };
    let pipe = proxied::pipe_identity(server_stdin);
    server.env(proxied::VARIABLE, format!("{session}:{pipe}"));

    if let Some(dir) = dir {
        share_store(server, dir);
    }
}

/// Has a server record into the store that `--dir` names.
pub(crate) fn share_store(server: &mut Command, dir: &Path) {
    // The server may run in another directory than we do.
    match std::path::absolute(dir) {
        Ok(absolute) if !bucket::is_url(dir) => server.env("MCP_TRACE_DIR", absolute),
        _ => server.env("MCP_TRACE_DIR", dir),
    };
}
