//! Sends a session's or a routine's requests to a live server, and compares the replies and the
//! state.
//!
//! A [`Source`] gives a script of steps. `plan` applies the [`Options`] to it, `run` carries it
//! out, and the [`Report`] says what came of each step.

mod error;
mod handles;
mod options;
mod plan;
mod report;
mod rules;
mod run;
mod script;
mod secrets;
mod server;
mod source;
mod state;
mod tools;
mod update;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mcp_trace_core::error::Error;

pub use error::{NoAnswer, ReplayError};
pub use options::{Assignment, Options, Replacement};
pub use plan::dry_run;
pub use report::{Report, StepReport, StepVerdict};
pub use run::run;
pub use server::Target;
pub use source::Source;
pub use tools::Consent;
pub use update::update;

use crate::session::Session;

/// A replay for a test. The server runs with a temporary store, and every recorded call is made
/// without asking.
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
        Self {
            source,
            options: Options::default(),
        }
    }

    /// A replay of a session from a store.
    pub fn new(session: Session) -> Self {
        Self::of(Source::Session(Box::new(session)))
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
        self.options.set.push(Assignment {
            target: target.into(),
            value: value.into(),
        });
        self
    }

    /// Replaces text in arguments and expected results, such as a directory that differs on this
    /// machine.
    pub fn replace(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.options.replace.push(Replacement {
            old: old.into(),
            new: new.into(),
        });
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
    /// If the server cannot be started or does not shake hands. Whatever goes wrong later is in the
    /// report.
    pub fn run(&self, server: Command) -> Result<Report, Error> {
        let target = Target::Command(Box::new(server));
        let no_observer = Box::new(|_: crate::client::Traffic<'_>| {});
        run(&self.source, &self.options, target, None, no_observer).map_err(Error::new)
    }
}
