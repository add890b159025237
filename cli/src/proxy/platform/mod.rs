//! What it takes on each system for a client not to notice the proxy: signals reach the server, and
//! the proxy ends as the server did.

#[cfg(not(unix))]
mod other;
#[cfg(unix)]
mod unix;

#[cfg(not(unix))]
pub(super) use other::{close_stdout, exit_like, spawn, stop_forwarding_signals};
#[cfg(unix)]
pub(super) use unix::{close_stdout, exit_like, spawn, stop_forwarding_signals};
