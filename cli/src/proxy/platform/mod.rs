//! What it takes on each system for a client not to notice the proxy: signals reach the server, and
//! the proxy ends as the server did. `flush` stands before a server in the same way.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub(crate) use unix::{close_stdout, exit_like, spawn, was_asked_to_end};
#[cfg(windows)]
pub(crate) use windows::{close_stdout, exit_like, spawn, was_asked_to_end};
