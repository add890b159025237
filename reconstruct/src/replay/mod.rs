//! Sends a session's or a routine's requests to a live server, and compares the replies and the
//! state.
//!
//! A [`Source`] gives a `script` of steps, and `plan` applies the [`Options`] to it. `run` carries it
//! out once, which gives a `trial`: all that came back. `learn` finds what varies between two trials,
//! and `judge` makes the [`Report`] of one. `replayer` puts those together, and `reproduce` uses it to
//! find the shortest script that fails.

mod changes;
mod error;
mod guard;
mod judge;
mod launch;
mod learn;
mod notes;
mod options;
mod plan;
mod replayer;
mod report;
pub mod reproduce;
mod run;
mod script;
mod secrets;
mod server;
mod setting;
mod source;
mod state;
mod trial;
mod update;
mod watched;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mcp_trace_core::error::Error;

pub use error::{NoAnswer, ReplayError};
pub use guard::Consent;
pub use launch::Launch;
pub use options::{Assignment, Options};
pub use plan::{dry_run, servers_needed};
pub use replayer::{Replayed, ReplayedServer, RunDetails, run};
pub use report::{Report, StepReport, StepVerdict};
pub use run::Observers;
pub use server::Target;
pub use source::Source;
pub use update::update;

pub use crate::replacement::Replacement;
use crate::session::Session;

/// A replay for a test. The server runs with a temporary store, and every recorded call is made
/// without asking.
///
/// Each run has a new, empty folder. `${TMP}` stands for it in a server's arguments and variables, in
/// a routine, and in the values of [`set`](Self::set) and [`replace`](Self::replace).
///
/// ```no_run
/// use std::process::Command;
/// use mcp_trace_reconstruct::Replay;
///
/// let mut server = Command::new("target/debug/notes");
/// server.args(["--dir", "${TMP}"]);
/// Replay::load("tests/bug.yaml")?.run(server)?.assert_matches();
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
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
    ///
    /// ```no_run
    /// # use std::process::Command;
    /// use mcp_trace_reconstruct::{Replay, Store};
    ///
    /// for session in Store::from_env()?.sessions("last")? {
    ///     let report = Replay::new(session).run(Command::new("target/debug/shop"))?;
    ///     println!("{report}");
    /// }
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn new(session: Session) -> Self {
        Self::of(Source::Session(Box::new(session)))
    }

    /// A replay of an export or a routine.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Replay;
    /// let replay = Replay::load("tests/checkout.yaml")?;
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read, or has a mistake. The error names the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Source::load(path.as_ref()).map(Self::of)
    }

    /// Leaves a key or a path out of the comparison, such as `created_at` or `state.world.clock`.
    /// A regular expression between slashes leaves out a part of a text, and `TOOL:` before a rule
    /// limits it to that tool.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Replay;
    /// let replay = Replay::load("tests/checkout.json")?
    ///     .ignore("created_at")
    ///     .ignore(r"search:/took \d+ ms/");
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn ignore(mut self, rule: impl Into<String>) -> Self {
        self.options.ignore.push(rule.into());
        self
    }

    /// Runs twice, and leaves out of the comparison just what differs between the two runs. An id must
    /// still be the same wherever it recurs.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Replay;
    /// let replay = Replay::load("tests/checkout.json")?.learn();
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn learn(mut self) -> Self {
        self.options.learn = true;
        self
    }

    /// Runs this command before each run, to put state outside the server back.
    ///
    /// ```no_run
    /// # use std::process::Command;
    /// # use mcp_trace_reconstruct::Replay;
    /// let mut seed = Command::new("cp");
    /// seed.args(["tests/shop.sqlite", "${TMP}"]);
    /// let replay = Replay::load("tests/checkout.yaml")?.reset(seed);
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn reset(mut self, command: Command) -> Self {
        self.options.reset = Some(Launch::new(command));
        self
    }

    /// Does not call this tool, and waives what is expected of it.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Replay;
    /// let replay = Replay::load("tests/checkout.yaml")?.skip("send_email");
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn skip(mut self, tool: impl Into<String>) -> Self {
        self.options.selection.skip.push(tool.into());
        self
    }

    /// Sets a tool's argument, named `TOOL.PATH`, or a routine's variable.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Replay;
    /// // The recording has the password masked.
    /// let replay = Replay::load("tests/checkout.json")?.set("log_in.password", "for-tests");
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn set(mut self, target: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.set.push(Assignment {
            target: target.into(),
            value: value.into(),
        });
        self
    }

    /// Replaces text in arguments and expected results, such as a directory that differs on this
    /// machine.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Replay;
    /// let replay = Replay::load("tests/notes.json")?.replace("/home/ann/notes", "${TMP}");
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn replace(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.options.replace.push(Replacement {
            old: old.into(),
            new: new.into(),
        });
        self
    }

    /// How long each answer may take. The default is 30 seconds.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Replay;
    /// use std::time::Duration;
    ///
    /// let replay = Replay::load("tests/import.yaml")?.timeout(Duration::from_secs(120));
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout;
        self
    }

    /// Starts the stdio server, replays, and ends it again. To start it twice or to fill in `${TMP}`,
    /// the command is made anew from its program, arguments, variables and directory.
    ///
    /// ```no_run
    /// # use std::process::Command;
    /// # use mcp_trace_reconstruct::Replay;
    /// let report = Replay::load("tests/checkout.yaml")?.run(Command::new("target/debug/shop"))?;
    /// report.assert_matches();
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the server cannot be started or does not shake hands. Whatever goes wrong later is in the
    /// report.
    pub fn run(&self, server: Command) -> Result<Report, Error> {
        self.run_against(&Target::Command(Box::new(Launch::new(server))))
    }

    /// The same for the export of a conversation, or a routine whose steps name their servers. Each name is that of
    /// a session's service, or a step's `server`.
    ///
    /// ```no_run
    /// # use std::process::Command;
    /// # use mcp_trace_reconstruct::Replay;
    /// let servers = [
    ///     ("shop", Command::new("target/debug/shop")),
    ///     ("stock", Command::new("target/debug/stock")),
    /// ];
    /// Replay::load("tests/checkout.yaml")?.run_with_servers(servers)?.assert_matches();
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also if a server that is needed is not among these.
    pub fn run_with_servers(
        &self,
        servers: impl IntoIterator<Item = (impl Into<String>, Command)>,
    ) -> Result<Report, Error> {
        let servers = servers.into_iter();
        let launches = servers.map(|(name, command)| (name.into(), Launch::new(command)));
        self.run_against(&Target::Servers(launches.collect()))
    }

    fn run_against(&self, target: &Target) -> Result<Report, Error> {
        let replayed = run(&self.source, &self.options, target, None, None).map_err(Error::new)?;
        Ok(replayed.report)
    }
}
