//! Reads environment variables, and collects what is wrong with them.
//!
//! A bad variable must not keep a server from starting. It becomes a problem to report, which says
//! what happens instead.

use std::fmt::Display;

use mcp_trace_core::error::{Error, Result};

/// The consequence of a bad variable that has no safer reading.
pub(super) const IGNORED: &str = "it is ignored";

/// Gives a variable's value by its name.
pub(super) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) struct Environment<'a> {
    lookup: Lookup<'a>,
    problems: Vec<Error>,
}

/// What came of parsing a variable.
pub(super) enum Reading<T> {
    Unset,
    Valid(T),
    /// The problem has been noted.
    Invalid,
}

impl<T> Reading<T> {
    pub(super) fn valid(self) -> Option<T> {
        match self {
            Self::Valid(value) => Some(value),
            Self::Unset | Self::Invalid => None,
        }
    }

    pub(super) fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid)
    }
}

impl<'a> Environment<'a> {
    pub(super) fn new(lookup: Lookup<'a>) -> Self {
        Self {
            lookup,
            problems: Vec::new(),
        }
    }

    /// A variable's value. One that is blank counts as unset.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let value = (self.lookup)(name)?;
        non_blank(&value)
    }

    /// The items of a variable that is a list with commas.
    pub(super) fn list(&self, name: &str) -> Vec<String> {
        let text = self.get(name).unwrap_or_default();
        text.split(',').filter_map(non_blank).collect()
    }

    /// Parses a variable if it is set. `consequence` tells the user what happens if that fails.
    pub(super) fn read<T>(
        &mut self,
        name: &str,
        consequence: &str,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Reading<T> {
        let Some(text) = self.get(name) else {
            return Reading::Unset;
        };
        match parse(&text) {
            Ok(value) => Reading::Valid(value),
            Err(problem) => {
                self.note_problem(format_args!("{name}: {problem}"), consequence);
                Reading::Invalid
            }
        }
    }

    pub(super) fn note_problem(&mut self, problem: impl Display, consequence: &str) {
        let problem = Error::new(format_args!("{problem}; {consequence}"));
        self.problems.push(problem);
    }

    pub(super) fn into_problems(self) -> Vec<Error> {
        self.problems
    }
}

/// The text without the spaces around it, if anything is left.
pub(super) fn non_blank(text: &str) -> Option<String> {
    match text.trim() {
        "" => None,
        trimmed => Some(trimmed.to_owned()),
    }
}
