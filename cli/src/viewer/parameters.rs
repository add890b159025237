//! What stands behind the `?` of a request.

use std::ops::RangeInclusive;
use std::str::FromStr;

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::units::Micros;

use crate::flags::{self, Times, When};

/// Names with their values. A name may come several times, and an empty value is none.
pub(super) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub(super) fn new(mut pairs: Vec<(String, String)>) -> Self {
        pairs.retain(|(_, value)| !value.is_empty());
        Self(pairs)
    }

    /// Every value of a name, with its white space.
    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let with_name = self.0.iter().filter(move |(other, _)| other == name);
        with_name.map(|(_, value)| value.as_str())
    }

    /// A name that must match exactly, such as a user's.
    pub(super) fn exact(&self, name: &str) -> Option<String> {
        self.all(name).next().map(String::from)
    }

    /// Empty if it is not there.
    pub(super) fn text<'a>(&'a self, name: &'a str) -> &'a str {
        self.all(name).next().unwrap_or_default().trim()
    }

    /// The `ref`, with its white space, which may be a part of an id.
    pub(super) fn reference(&self) -> &str {
        self.all("ref").next().unwrap_or_default()
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        match self.text(name) {
            "" => Ok(None),
            text => match text.parse() {
                Ok(number) => Ok(Some(number)),
                Err(_) => Err(Error::new(format_args!("{name} must be a number"))),
            },
        }
    }

    /// `since` and `until`, read as the flags of those names are.
    pub(super) fn times(&self) -> Result<RangeInclusive<Micros>> {
        Ok(Times::new(self.when("since")?, self.when("until")?).range())
    }

    fn when(&self, name: &str) -> Result<Option<When>> {
        match self.text(name) {
            "" => Ok(None),
            text => flags::when(text).map(Some).context(name),
        }
    }
}
