//! Reads environment variables, and collects what is wrong with them.
//!
//! A bad variable must not keep a server from starting. It becomes a problem to report, which says
//! what happens instead.

use std::fmt::Display;

use crate::error::{Error, Result};

/// The consequence of a bad variable that has no safer reading.
pub const IGNORED: &str = "it is ignored";

/// Gives a variable's value by its name.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Some variables, and what has been found wrong with them so far.
pub struct Environment<'a> {
    lookup: Lookup<'a>,
    problems: Vec<Error>,
}

/// What came of parsing a variable.
pub enum Reading<T> {
    /// It is not set, or is blank.
    Unset,
    /// Its value.
    Valid(T),
    /// The problem has been noted.
    Invalid,
}

impl<T> Reading<T> {
    /// The value, if there is one.
    pub fn valid(self) -> Option<T> {
        match self {
            Self::Valid(value) => Some(value),
            Self::Unset | Self::Invalid => None,
        }
    }

    /// Whether it is set to something that is not understood.
    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid)
    }
}

impl<'a> Environment<'a> {
    /// The variables that `lookup` gives.
    pub fn new(lookup: Lookup<'a>) -> Self {
        Self {
            lookup,
            problems: Vec::new(),
        }
    }

    /// What gives the variables, for a reader that notes no problems.
    pub fn lookup(&self) -> Lookup<'a> {
        self.lookup
    }

    /// A variable's value. One that is blank counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = (self.lookup)(name)?;
        non_blank(&value)
    }

    /// The items of a variable that is a list with commas.
    pub fn list(&self, name: &str) -> Vec<String> {
        let text = self.get(name).unwrap_or_default();
        text.split(',').filter_map(non_blank).collect()
    }

    /// Parses a variable if it is set. `consequence` tells the user what happens if that fails.
    pub fn read<T>(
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

    /// Notes a problem, and what happens because of it.
    pub fn note_problem(&mut self, problem: impl Display, consequence: &str) {
        let problem = Error::new(format_args!("{problem}; {consequence}"));
        // Spans and metrics read some of the same variables.
        let is_known = |known: &Error| known.to_string() == problem.to_string();
        if !self.problems.iter().any(is_known) {
            self.problems.push(problem);
        }
    }

    /// The problems, in the order in which they were met.
    pub fn into_problems(self) -> Vec<Error> {
        self.problems
    }
}

/// The text without the spaces around it, if anything is left.
pub fn non_blank(text: &str) -> Option<String> {
    match text.trim() {
        "" => None,
        trimmed => Some(trimmed.to_owned()),
    }
}
