//! Routines: a session boiled down to a YAML file that people edit.

mod calls;
mod edit;
mod schema;
mod variables;
mod write;
mod yaml;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::path::Path;
use serde_json::Value;

pub(crate) use calls::RoutineCall;
pub(crate) use edit::StepUpdate;
pub(crate) use schema::ROUTINE_LIMIT;
pub use variables::VariableError;
pub(crate) use variables::{GivenValues, MASKED_VARIABLE_PREFIX, UsedVariable};
pub use write::{RoutineOptions, WrittenRoutine, write_routine};

use crate::client::{Introduction, LATEST_WITH_HANDSHAKE};
use crate::session::state::States;
use schema::RoutineFile;
use variables::Variables;

/// What is, or should be, at one place of the state. `None` is no value there.
#[derive(Clone, Debug)]
pub(crate) struct StateValue {
    pub(crate) path: Path,
    pub(crate) value: Option<Value>,
}

impl StateValue {
    /// What is at each of the paths, leaving out those in a state that is not known.
    pub(crate) fn read_all(states: &States, paths: &[Path]) -> Vec<Self> {
        let mut values = Vec::new();
        for path in paths {
            if let Some(value) = states.get(path) {
                values.push(Self {
                    path: path.clone(),
                    value: value.cloned(),
                });
            }
        }
        values
    }
}

/// A routine as it was read.
pub struct Routine {
    text: String,
    file: RoutineFile,
}

impl Routine {
    /// Reads a routine. A mistake is reported with its line.
    pub(crate) fn parse(text: String) -> Result<Self> {
        let file = RoutineFile::parse(&text)?;
        Ok(Self { text, file })
    }

    pub(crate) fn name(&self) -> &str {
        self.file.name.as_deref().unwrap_or("routine")
    }

    pub(crate) fn introduction(&self) -> Introduction {
        let version = self.file.protocol.as_deref();
        let mut introduction = Introduction::new(version.unwrap_or(LATEST_WITH_HANDSHAKE));
        if let Some(capabilities) = &self.file.capabilities {
            introduction.capabilities = capabilities.clone();
        }
        introduction
    }

    /// The keys and paths that may differ.
    pub(crate) fn ignore_rules(&self) -> &[String] {
        self.file.ignore.as_deref().unwrap_or_default()
    }

    /// The step that a number or a phase's label names.
    pub(crate) fn step_named(&self, name: &str) -> Result<u64> {
        for step in self.file.numbered_steps() {
            let label = step.keys.phase.as_deref();
            let has_label = label.is_some_and(|label| label.eq_ignore_ascii_case(name));
            if has_label || name.parse() == Ok(step.number) {
                return Ok(step.number);
            }
        }
        let count = self.file.numbered_steps().count();
        bail!("{name:?} is neither a phase nor one of the routine's {count} steps")
    }

    /// The calls, with the variables filled in.
    pub(crate) fn calls(&self, given: &GivenValues) -> Result<Vec<RoutineCall>, VariableError> {
        for name in given.keys() {
            if !self.text.contains(&variables::reference_to(name)) {
                return Err(VariableError::Unused { name: name.clone() });
            }
        }

        self.calls_with(&Variables::new(&self.file, given))
    }

    /// The variables that the calls use, with their values.
    pub(crate) fn variables(&self, given: &GivenValues) -> Vec<UsedVariable> {
        let variables = Variables::new(&self.file, given);
        // A mistake is for `calls` to report.
        let _ = self.calls_with(&variables);
        variables.used()
    }

    fn calls_with(&self, variables: &Variables<'_>) -> Result<Vec<RoutineCall>, VariableError> {
        let mut calls = Vec::new();
        for step in self.file.numbered_steps() {
            if let Some(tool) = &step.keys.call {
                calls.push(RoutineCall::of_step(tool, &step, variables)?);
            }
        }
        Ok(calls)
    }

    /// The routine's text with new expectations. The updates must be in the order of their steps.
    pub(crate) fn updated(&self, updates: &[StepUpdate], given: &GivenValues) -> Result<String> {
        edit::apply(&self.text, &self.file, updates, &self.variables(given))
    }
}
