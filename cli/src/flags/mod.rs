//! The flags and arguments that mean one thing in every command.
//!
//! The libraries know no flags. Where an error of theirs is cured with one, a function here adds
//! it.

// The groups of flags have plain comments, since clap would put a doc comment into a command's
// help.

mod backend;
mod comparison;
mod conversation;
mod live;
mod selection;
pub(crate) mod store;
mod times;
mod variations;

use std::time::Duration;

use mcp_trace_core::units;

pub(crate) use backend::{BackendHeaders, Lookup};
pub(crate) use comparison::Comparison;
pub(crate) use conversation::Widening;
pub(crate) use live::{LiveFlags, SHELL};
use selection::explain_diff;
pub(crate) use selection::{Part, Steps, Tools, explain_selection};
pub(crate) use times::{Times, When, when};
pub(crate) use variations::Variations;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// Reads `KEY=VALUE`.
pub(crate) fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err("it needs something on the left of an ="),
    }
}

/// Reads a length of time, which must have a unit.
pub(crate) fn age(text: &str) -> Result<Duration, &'static str> {
    units::parse_duration(text).ok_or("write it with a unit, like 30s, 12h or 30d")
}

/// Reads a length of time. A bare number is seconds.
pub(crate) fn timeout(text: &str) -> Result<Duration, &'static str> {
    age(text).or_else(|_| age(&format!("{text}s")))
}

/// Reads a number of bytes, which must have a unit.
pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    units::parse_size(text).ok_or("write it with a unit, like 500MB or 5GiB")
}
