//! Sends a session's or a routine's requests to a live server, and compares the replies and the state.

mod handles;
mod old_client; // SHIM
mod plan;
pub(crate) mod report;
mod run;
pub(crate) mod script;
mod state;
mod update;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mcp_trace_core::error::Error;

pub use crate::replay::old_client::process::{Heard, ServerProcess, describe_exit, read_lines};
pub use crate::replay::old_client::{Observer, Target, default_answer, envelope};
pub use report::Report;
pub use run::{Consent, dry_run, run};
pub use script::{FIRST_STATELESS, Introduction, LATEST_WITH_HANDSHAKE, Source, is_stateless};
pub use update::update;

use crate::Session;
use crate::session::trim::Selection;

/// The flags of `mcp-trace replay`.
#[allow(missing_docs, reason = "each is the flag of the same name")]
pub struct Options {
    pub selection: Selection,
    pub no_setup: bool,
    pub read_only: bool,
    pub stop_on_mismatch: bool,
    pub timeout: Duration,
    pub ignore: Vec<String>,
    pub set: Vec<(String, String)>,
    pub replace: Vec<(String, String)>,
}

/// A replay for a test. The server runs with a temporary store, and every recorded call is made without asking.
#[must_use]
pub struct Replay {
    source: Source,
    options: Options,
}

impl std::fmt::Debug for Replay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Replay").field(&self.source.name()).finish()
    }
}

impl Replay {
    fn of(source: Source) -> Self {
        let (selection, ignore, set, replace) = Default::default();
        let timeout = Duration::from_secs(30);
        Self {
            source,
            options: Options {
                selection,
                no_setup: false,
                read_only: false,
                stop_on_mismatch: false,
                timeout,
                ignore,
                set,
                replace,
            },
        }
    }

    /// A replay of a session from a store.
    pub fn new(session: Session) -> Self {
        Self::of(Source::Session(session.into()))
    }

    /// A replay of an export or a routine.
    ///
    /// # Errors
    /// If the file cannot be read, or has a mistake. The error names the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Source::load(path.as_ref()).map(Self::of)
    }

    /// Leaves a key or a path out of the comparison, such as `created_at` or `state.world.clock`.
    pub fn ignore(mut self, rule: impl Into<String>) -> Self {
        self.options.ignore.push(rule.into());
        self
    }

    /// Sets a tool's argument, named `TOOL.PATH`, or a routine's variable.
    pub fn set(mut self, target: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.set.push((target.into(), value.into()));
        self
    }

    /// Replaces text in arguments and expected results, such as a directory that differs on this machine.
    pub fn replace(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.options.replace.push((old.into(), new.into()));
        self
    }

    /// How long each answer may take. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout;
        self
    }

    /// Starts the stdio server, replays, and ends it again.
    ///
    /// # Errors
    /// If the server cannot be started or does not shake hands. Whatever goes wrong later is in the report.
    pub fn run(&self, server: Command) -> Result<Report, Error> {
        run(
            &self.source,
            &self.options,
            Target::Command(server.into()),
            None,
            &|_, _| (),
        )
    }
}
