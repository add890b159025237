//! The keys of a routine's file, and the mistakes that can be found in it without a server.

use std::collections::BTreeMap;

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::FORMAT;
use mcp_trace_core::{bail, units};
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use crate::client::LATEST_WITH_HANDSHAKE;
use crate::sources::import::TextLimit;

pub(crate) const ROUTINE_LIMIT: TextLimit = TextLimit {
    bytes: 64 << 20,
    advice: "a routine is for a few calls, so replay an export instead",
};

// The limits of the YAML parser, which keep a small file with many aliases from filling the memory.
const MAX_YAML_NODES: usize = 10_000_000;
const MAX_YAML_EVENTS: usize = 40_000_000;
const MAX_YAML_DEPTH: usize = 120;

/// The top level of the file. A field that begins with `_` is allowed there, and not read.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoutineFile {
    #[serde(default, rename = "format")]
    _format: Option<u32>,
    pub(super) name: Option<String>,
    #[serde(default, rename = "goal")]
    _goal: Option<String>,
    pub(super) protocol: Option<String>,
    pub(super) capabilities: Option<Value>,
    pub(super) variables: Option<BTreeMap<String, Value>>,
    pub(super) ignore: Option<Vec<String>>,
    steps: Vec<Spanned<StepKeys>>,
}

/// An item of `steps`: a phase or a call.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StepKeys {
    pub(super) phase: Option<String>,
    #[serde(default, rename = "note")]
    _note: Option<String>,
    pub(super) call: Option<String>,
    pub(super) arguments: Option<Map<String, Value>>,
    /// The `inputResponses` of a later round of a call.
    pub(super) inputs: Option<Value>,
    /// The results with which the client answers the server's requests, by method.
    pub(super) answers: Option<BTreeMap<String, Vec<Value>>>,
    pub(super) expect: Option<Expect>,
    pub(super) state: Option<BTreeMap<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expect {
    pub(super) text: Option<String>,
    pub(super) content: Option<Vec<Value>>,
    pub(super) structured: Option<Value>,
    /// `true` for a tool's own error, or a JSON-RPC error.
    pub(super) error: Option<Value>,
}

pub(super) struct NumberedStep<'a> {
    /// Its place in the list, from 1.
    pub(super) number: u64,
    /// The line that it begins on, from 1.
    pub(super) line: usize,
    pub(super) keys: &'a StepKeys,
}

impl RoutineFile {
    pub(super) fn parse(text: &str) -> Result<Self> {
        ROUTINE_LIMIT.check(text.len() as u64)?;
        // A later format has keys that we do not know, and the parser's complaint about those would
        // mislead.
        if let Some(format) = text.lines().find_map(stated_format)
            && format > FORMAT
        {
            bail!("it has format {format}, so upgrade mcp-trace to read it");
        }

        let options = serde_saphyr::options! {
            // In YAML 1.1 a country code of `no` would be a boolean.
            strict_booleans: true,
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_nodes: MAX_YAML_NODES,
                max_events: MAX_YAML_EVENTS,
                max_depth: MAX_YAML_DEPTH,
            },
        };
        let file: Self = serde_saphyr::from_str_with_options(text, options).map_err(Error::new)?;

        if let Some(version) = &file.protocol {
            check_version(version, text)?;
        }
        for step in file.numbered_steps() {
            if let Some(mistake) = step.keys.mistake() {
                bail!("line {}: {mistake}", step.line);
            }
        }
        Ok(file)
    }

    pub(super) fn numbered_steps(&self) -> impl Iterator<Item = NumberedStep<'_>> {
        (1..).zip(&self.steps).map(|(number, step)| NumberedStep {
            number,
            line: step.referenced.line() as usize,
            keys: &step.value,
        })
    }
}

impl StepKeys {
    fn mistake(&self) -> Option<&'static str> {
        if self.phase.is_none() && self.call.is_none() {
            return Some("a step needs `call: TOOL` or `phase: LABEL`");
        }
        if self.phase.is_some() && self.call.is_some() {
            return Some("a step has either `call` or `phase`; give each a `-` of its own");
        }

        let has_keys_of_call =
            self.arguments.is_some() || self.expect.is_some() || self.state.is_some();
        if self.phase.is_some() && has_keys_of_call {
            return Some("a phase takes only a `note`");
        }

        let error = self.expect.as_ref()?.error.as_ref()?;
        if !error.is_boolean() && !error.is_object() {
            return Some("`error` is true, or has a `code` and a `message`");
        }
        None
    }
}

/// The number on a line such as `format: 1  # a comment`.
fn stated_format(line: &str) -> Option<u32> {
    let value = line.strip_prefix("format:")?;
    let without_comment = value.split('#').next()?;
    without_comment.trim().parse().ok()
}

/// A protocol version is a date.
fn check_version(version: &str, text: &str) -> Result<()> {
    if units::parse_rfc3339(&format!("{version}T00:00:00Z")).is_some() {
        return Ok(());
    }
    let index = text.lines().position(|line| line.contains(version));
    let line = index.unwrap_or(0) + 1;
    bail!(
        "line {line}: {version:?} is no protocol version; write it like \"{LATEST_WITH_HANDSHAKE}\""
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let cases = [
            ("steps:\n- note: a\n", "line 2: a step needs"),
            (
                "steps:\n- call: a\n- {phase: a, call: b}\n",
                "line 3: a step has either",
            ),
            (
                "steps:\n- {phase: a, state: {}}\n",
                "line 2: a phase takes only",
            ),
            (
                "steps:\n- {call: a, expect: {error: bad}}\n",
                "line 2: `error` is true",
            ),
            (
                "steps: []\nprotocol: newest\n",
                "line 2: \"newest\" is no protocol",
            ),
            ("format: 99 # later\nunknown: 1\n", "it has format 99"),
        ];
        for (text, beginning) in cases {
            let error = RoutineFile::parse(text).err().unwrap().to_string();
            assert!(error.starts_with(beginning), "{error}");
        }
    }
}
