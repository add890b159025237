//! SHIM: the whole file.
#![allow(dead_code, missing_docs)]

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::{Change, Record};
use serde_json::Value;

use crate::session::turn::Turn;
use crate::session::{NameList, Selection, SelectionError, Session};

impl Session {
    pub(crate) fn ordered_rows(&self) -> impl DoubleEndedIterator<Item = (u64, usize, &Record)> {
        self.numbered_rows()
            .map(|row| (row.step, row.index, row.record))
    }

    #[doc(hidden)]
    pub fn count(&self, change: Change) -> u64 {
        self.count_changed(change)
    }

    pub(crate) fn answers(&self) -> Vec<(u64, String, Value)> {
        let answers = self.client_answers().into_iter();
        answers.map(|a| (a.step, a.method, a.reply)).collect()
    }
}

impl Turn {
    pub(crate) fn title(&self) -> String {
        crate::text::turn_title(self)
    }
}

fn with_flags(error: SelectionError) -> Error {
    match &error {
        SelectionError::UnknownStep(_) => error.into(),
        SelectionError::Backwards { from, to } => Error::new(format_args!(
            "--from is step {from}, which comes after --to at step {to}"
        )),
        SelectionError::UnknownTool {
            list: NameList::Only,
            ..
        } => Error::new(format_args!("--only {error}")),
        SelectionError::UnknownTool { .. } => Error::new(format_args!("--skip {error}")),
    }
}

impl Selection {
    pub(crate) fn check_names(&self, known: impl Fn(&str) -> bool) -> Result<()> {
        self.check_tools(known).map_err(with_flags)
    }

    pub fn check_against<'a>(&self, sessions: impl Iterator<Item = &'a Session>) -> Result<()> {
        self.check_sessions(&sessions.collect::<Vec<_>>())
            .map_err(with_flags)
    }

    pub(crate) fn steps(
        &self,
        step_named: impl Fn(&str) -> Result<u64>,
    ) -> Result<std::ops::RangeInclusive<u64>> {
        self.step_range(step_named).map_err(with_flags)
    }

    pub(crate) fn apply(&self, session: Session) -> Result<Session> {
        self.cut(session).map_err(with_flags)
    }
}
