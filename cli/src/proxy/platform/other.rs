//! Windows, which has no signals to pass on.

use std::io;
use std::process::{Child, Command, ExitStatus};

use crate::exit::Exit;

pub(crate) fn spawn(mut command: Command) -> io::Result<Child> {
    command.spawn()
}

pub(crate) fn stop_forwarding_signals() {}

pub(crate) fn close_stdout() {}

pub(crate) fn exit_like(status: ExitStatus) -> Exit {
    // An exit code here has 32 bits, and `Exit` holds only 8.
    std::process::exit(status.code().unwrap_or(1))
}
