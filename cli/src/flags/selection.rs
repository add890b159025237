//! `--from`, `--to`, `--only` and `--skip`, which choose a part of a session.

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::compare::TooDifferent;
use mcp_trace_reconstruct::session::{Interleaving, NameList, Selection, SelectionError};
use mcp_trace_reconstruct::sources::reference::Found;

use super::Times;

#[derive(clap::Args)]
pub(crate) struct Tools {
    /// Only these tools; in a session, these methods too
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Not these tools; in a session, not these methods either
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    skip: Vec<String>,
}

impl Tools {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            only: self.only.clone(),
            skip: self.skip.clone(),
            ..Selection::default()
        }
    }

    /// Refuses a tool that none of the sessions calls or lists.
    pub(crate) fn check<'a>(&self, sessions: impl IntoIterator<Item = &'a Session>) -> Result<()> {
        let sessions: Vec<_> = sessions.into_iter().collect();
        let checked = self.selection().check_sessions(&sessions);
        checked.map_err(explain_selection)
    }
}

#[derive(clap::Args)]
pub(crate) struct Steps {
    /// From this step or marker on
    #[arg(long, value_name = "STEP|MARKER")]
    from: Option<String>,
    /// Up to and including this step or marker
    #[arg(long, value_name = "STEP|MARKER")]
    to: Option<String>,
    #[command(flatten)]
    tools: Tools,
}

impl Steps {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            from: self.from.clone(),
            to: self.to.clone(),
            ..self.tools.selection()
        }
    }

    /// Refuses a tool that none of the sessions calls or lists.
    pub(crate) fn check(&self, sessions: &[Session]) -> Result<()> {
        self.tools.check(sessions)
    }
}

// All the ways to choose a part of what a REF names.
#[derive(clap::Args)]
pub(crate) struct Part {
    #[command(flatten)]
    steps: Steps,
    #[command(flatten)]
    times: Times,
}

impl Part {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            times: self.times.chosen_range(),
            ..self.steps.selection()
        }
    }

    /// Refuses what cannot apply to the sessions that were found.
    pub(crate) fn check(&self, found: &Found) -> Result<()> {
        let names_step = self.steps.from.is_some() || self.steps.to.is_some();
        if names_step && found.is_conversation && found.sessions.len() > 1 {
            bail!(
                "--from and --to name the steps of one session; cut a conversation with --since and --until"
            );
        }
        self.steps.check(&found.sessions)
    }

    /// Whether some tools or methods are left out.
    pub(crate) fn skips_calls(&self) -> bool {
        let tools = &self.steps.tools;
        !tools.only.is_empty() || !tools.skip.is_empty()
    }

    /// Selected sessions in one order, less what they hold only so that they can stand alone.
    pub(crate) fn merge<'a>(&self, sessions: &'a [Session]) -> Interleaving<'a> {
        let merged = Interleaving::new(sessions);
        match self.times.chosen_range() {
            Some(times) => merged.within(times),
            None => merged,
        }
    }
}

/// Says what is wrong with a selection, in terms of the flags that made it.
pub(crate) fn explain_selection(error: SelectionError) -> Error {
    match &error {
        SelectionError::UnknownStep(_) => error.into(),
        SelectionError::Backwards { from, to } => Error::new(format_args!(
            "--from is step {from}, which comes after --to at step {to}"
        )),
        SelectionError::UnknownTool { list, .. } => {
            let flag = match list {
                NameList::Only => "--only",
                NameList::Skip => "--skip",
            };
            Error::new(format_args!("{flag} {error}"))
        }
    }
}

/// Adds how to make two sessions small enough to compare.
pub(crate) fn explain_diff(error: TooDifferent) -> Error {
    Error::new(format_args!(
        "{error}; narrow them with --only, or export a part of each"
    ))
}
