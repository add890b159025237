//! What it takes on each system for a client not to notice the proxy: signals reach the server, and
//! the proxy ends as the server did. `flush` stands before a server in the same way.

#[cfg(target_os = "linux")]
mod orphans;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub(crate) use orphans::{adopt_orphans, end_orphans};
#[cfg(unix)]
pub(crate) use unix::{close_stdout, exit_like, spawn, was_asked_to_end};
#[cfg(windows)]
pub(crate) use windows::{close_stdout, exit_like, spawn, was_asked_to_end};

/// Only Linux lets a process adopt orphans.
#[cfg(not(target_os = "linux"))]
pub(crate) fn adopt_orphans() {}

#[cfg(not(target_os = "linux"))]
pub(crate) fn end_orphans(_patience: std::time::Duration) {}
