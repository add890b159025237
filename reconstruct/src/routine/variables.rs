//! What each `${NAME}` in a routine stands for.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use mcp_trace_core::names;
use mcp_trace_core::path::for_each_leaf;
use mcp_trace_core::variables::{self, Escape, Piece};
use serde_json::Value;

use super::schema::RoutineFile;

/// A shorter value is too likely to turn up in a result by chance, so it is not written back as its
/// variable.
const MIN_RESTORED_BYTES: usize = 3;

/// What the variable for a masked argument begins with. A variable may come from the environment,
/// where `PWD` and `USER` mean something else.
pub(crate) const MASKED_VARIABLE_PREFIX: &str = "MASKED_";

/// The values that whoever runs a routine gives its variables, by name.
pub(crate) type GivenValues = HashMap<String, String>;

/// Why a routine's variables cannot be filled in.
#[derive(Debug)]
pub enum VariableError {
    /// A value was given for a variable that the routine does not use.
    Unused {
        /// The variable.
        name: String,
    },
    /// A step uses a variable that is not declared, and has no value.
    Undefined {
        /// The variable.
        name: String,
        /// The line that the step begins on.
        line: usize,
    },
}

impl fmt::Display for VariableError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unused { name } => write!(
                f,
                "{name} names no variable of the routine; for an argument write TOOL.PATH"
            ),
            Self::Undefined { name, line } => write!(
                f,
                "line {line}: ${{{name}}} is not under `variables`, set or in the environment; \
                 $${{ stands for ${{ itself"
            ),
        }
    }
}

/// `${NAME}`.
pub(super) fn reference_to(name: &str) -> String {
    format!("${{{name}}}")
}

pub(super) struct Variables<'a> {
    /// The routine's `variables`, with their defaults.
    declared: Option<&'a BTreeMap<String, Value>>,
    given: &'a GivenValues,
    asked_for: RefCell<BTreeSet<String>>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(file: &'a RoutineFile, given: &'a GivenValues) -> Self {
        Self {
            declared: file.variables.as_ref(),
            given,
            asked_for: RefCell::default(),
        }
    }

    pub(super) fn is_declared(&self, name: &str) -> bool {
        self.declared
            .is_some_and(|declared| declared.contains_key(name))
    }

    fn default_of(&self, name: &str) -> Option<&Value> {
        let default = self.declared?.get(name)?;
        if default.is_null() {
            None
        } else {
            Some(default)
        }
    }

    /// The given value, else the default, else the environment's.
    fn value_of(&self, name: &str) -> Option<Value> {
        let default = self.default_of(name);
        if let Some(text) = self.given.get(name) {
            // What is given is text. It is read as JSON only where the default shows that no string
            // is meant.
            if default.is_some_and(|default| !default.is_string())
                && let Ok(value) = serde_json::from_str(text)
            {
                return Some(value);
            }
            return Some(text.as_str().into());
        }
        if let Some(default) = default {
            return Some(default.clone());
        }
        std::env::var(name).ok().map(Value::from)
    }

    /// Fills in each variable. One that has no value becomes the mask, which matches anything, and
    /// the name of the last such variable is returned.
    pub(super) fn expand(&self, value: &mut Value) -> Option<String> {
        let mut unset = None;
        for_each_leaf(value, "", &mut |_, leaf| {
            if let Value::String(text) = leaf {
                *leaf = self.expand_text(text, &mut unset);
            }
        });
        unset
    }

    fn expand_text(&self, text: &str, unset: &mut Option<String>) -> Value {
        let pieces = variables::split(text, Escape::DoubleDollar);
        let mut expanded = String::new();
        for (index, piece) in pieces.iter().enumerate() {
            let name = match *piece {
                Piece::Variable(name) => name,
                Piece::Text(text) => {
                    expanded.push_str(text);
                    continue;
                }
            };

            self.asked_for.borrow_mut().insert(name.to_owned());
            let value = self.value_of(name).unwrap_or_else(|| {
                *unset = Some(name.to_owned());
                names::MASK.into()
            });
            // A variable that makes up the whole text keeps its type.
            if expanded.is_empty() && index + 1 == pieces.len() {
                return value;
            }
            match value {
                Value::String(text) => expanded.push_str(&text),
                other => expanded.push_str(&other.to_string()),
            }
        }
        expanded.into()
    }

    /// The variables that have been filled in so far, and had a value.
    pub(super) fn used(&self) -> Vec<UsedVariable> {
        let mut used = Vec::new();
        for name in self.asked_for.borrow().iter() {
            let Some(value) = self.value_of(name) else {
                continue;
            };
            used.push(UsedVariable {
                name: name.clone(),
                is_from_environment: !self.given.contains_key(name)
                    && self.default_of(name).is_none(),
                is_text: value.is_string(),
                value: match value {
                    Value::String(text) => text,
                    other => other.to_string(),
                },
            });
        }
        used
    }
}

/// A variable that a routine uses, with the value that it has in this run.
pub(crate) struct UsedVariable {
    pub(crate) name: String,
    pub(crate) value: String,
    is_text: bool,
    pub(crate) is_from_environment: bool,
}

/// Puts each variable back in the place of its value, so that the value is not written into the
/// routine. Any other `${` is escaped.
pub(super) fn restore(text: &str, variables: &[UsedVariable]) -> String {
    let mut restored = String::new();
    let mut rest = text;
    loop {
        let long_enough = variables
            .iter()
            .filter(|used| used.is_text && used.value.len() >= MIN_RESTORED_BYTES);
        let found = long_enough.filter_map(|used| Some((rest.find(&used.value)?, used)));
        let Some((at, used)) = found.min_by_key(|(at, used)| (*at, Reverse(used.value.len())))
        else {
            return restored + &rest.replace("${", "$${");
        };
        restored += &rest[..at].replace("${", "$${");
        restored += &reference_to(&used.name);
        rest = &rest[at + used.value.len()..];
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_given_value_takes_the_type_of_the_default() {
        let file = RoutineFile::parse("variables: {N: 1, S: a, NO_VALUE: }\nsteps: []").unwrap();
        let given = GivenValues::from([("N".into(), "2".into()), ("S".into(), "3".into())]);

        let mut value = json!(["${N}", "${S}", "n=${N}", "$${N}", "${NO_VALUE}"]);
        let unset = Variables::new(&file, &given).expand(&mut value);

        assert_eq!(value, json!([2, "3", "n=2", "${N}", names::MASK]));
        assert_eq!(unset.as_deref(), Some("NO_VALUE"));
    }
}
