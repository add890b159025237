//! Windows, which has no signals to pass on. A client ends the proxy by force, and the server's job
//! ends with it.

use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

pub(crate) use mcp_trace_reconstruct::client::ProcessTree as Server;

use crate::exit::Exit;

pub(crate) fn spawn(command: Command, _time_to_end: Duration) -> io::Result<Server> {
    Server::spawn(command)
}

pub(crate) fn was_asked_to_end(_status: ExitStatus) -> bool {
    false
}

pub(crate) fn close_stdout() {}

pub(crate) fn exit_like(status: ExitStatus) -> Exit {
    // An exit code here has 32 bits, and `Exit` holds only 8.
    std::process::exit(status.code().unwrap_or(1))
}
