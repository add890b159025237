//! Routines: a session boiled down to a YAML file that people edit.

mod edit;
mod write;

use std::collections::{BTreeMap, HashMap};

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{FORMAT, Status};
use mcp_trace_core::{bail, names};
use serde::Deserialize;
use serde_json::{Value, json};
use serde_saphyr::Spanned;

pub use write::{RoutineOptions, write_routine};

use crate::compare::Ignore;
use crate::replay::script::{Introduction, LATEST_WITH_HANDSHAKE, Script};
use crate::session::turn::Turn;
use mcp_trace_core::path::{Path, for_each_leaf};

const MAX_ROUTINE_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default, rename = "format")]
    _format: Option<u32>,
    name: Option<String>,
    #[serde(default, rename = "goal")]
    _goal: Option<String>,
    protocol: Option<String>,
    capabilities: Option<Value>,
    variables: Option<BTreeMap<String, Value>>,
    ignore: Option<Vec<String>>,
    steps: Vec<Spanned<Step>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    phase: Option<String>,
    #[serde(default, rename = "note")]
    _note: Option<String>,
    call: Option<String>,
    arguments: Option<serde_json::Map<String, Value>>,
    /// The `inputResponses` of a later round of a call.
    inputs: Option<Value>,
    /// What the client answers when the server asks, by method.
    answers: Option<BTreeMap<String, Vec<Value>>>,
    expect: Option<Expect>,
    state: Option<BTreeMap<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expect {
    text: Option<String>,
    content: Option<Vec<Value>>,
    structured: Option<Value>,
    /// `true` for a tool's own error, or a JSON-RPC error.
    error: Option<Value>,
}

impl Expect {
    fn outcome(&self) -> (Status, Option<Value>) {
        if let Some(error @ Value::Object(_)) = &self.error {
            return (Status::Error, Some(json!({"error": error})));
        }
        let content = self
            .text
            .as_ref()
            .map(|text| json!([{"type": "text", "text": text}]))
            .or(self.content.clone().map(Value::from));
        let result: serde_json::Map<_, _> = [
            ("content", content),
            ("structuredContent", self.structured.clone()),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key.into(), value?)))
        .collect();
        (
            if self.error == Some(true.into()) {
                Status::Error
            } else {
                Status::Ok
            },
            (!result.is_empty()).then(|| json!({"result": result})),
        )
    }
}

/// A routine as it was read.
pub struct Routine {
    text: String,
    document: Document,
}

fn line_of(step: &Spanned<Step>) -> usize {
    step.referenced.line() as usize
}

impl Routine {
    /// Reads a routine. A mistake is reported with its line.
    pub(crate) fn parse(text: String) -> Result<Self> {
        if text.len() > MAX_ROUTINE_BYTES {
            bail!("a routine may have 64 MiB at most; replay an export instead");
        }
        let format = text.lines().find_map(|line| {
            line.strip_prefix("format:")?
                .split('#')
                .next()?
                .trim()
                .parse::<u32>()
                .ok()
        });
        if let Some(format) = format.filter(|format| *format > FORMAT) {
            bail!("it has format {format}, so upgrade mcp-trace to read it");
        }
        // In YAML 1.1 a country code of `no` would be a boolean.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            with_snippet: false,
            budget: serde_saphyr::budget! { max_nodes: 10_000_000, max_events: 40_000_000, max_depth: 120 },
        };
        let document: Document =
            serde_saphyr::from_str_with_options(&text, options).map_err(Error::new)?;
        let is_date = |text: &str| {
            mcp_trace_core::units::parse_rfc3339(&format!("{text}T00:00:00Z")).is_some()
        };
        if let Some(version) = document
            .protocol
            .as_ref()
            .filter(|version| !is_date(version))
        {
            let line = 1 + text
                .lines()
                .position(|line| line.contains(version.as_str()))
                .unwrap_or(0);
            bail!(
                "line {line}: {version:?} is no protocol version; write it like \"{LATEST_WITH_HANDSHAKE}\""
            );
        }
        for step in &document.steps {
            let Step {
                phase,
                call,
                arguments,
                expect,
                state,
                ..
            } = &step.value;
            let mistake = match (
                phase,
                call,
                expect.as_ref().and_then(|expect| expect.error.as_ref()),
            ) {
                (None, None, _) => "a step needs `call: TOOL` or `phase: LABEL`",
                (Some(_), Some(_), _) => {
                    "a step has either `call` or `phase`; give each a `-` of its own"
                }
                (Some(_), ..) if arguments.is_some() || expect.is_some() || state.is_some() => {
                    "a phase takes only a `note`"
                }
                (.., Some(error)) if !error.is_boolean() && !error.is_object() => {
                    "`error` is true, or has a `code` and a `message`"
                }
                _ => continue,
            };
            bail!("line {}: {mistake}", line_of(step));
        }
        Ok(Self { text, document })
    }

    pub(crate) fn name(&self) -> &str {
        self.document.name.as_deref().unwrap_or("routine")
    }

    /// Each step with its number, which is its place in the list.
    fn steps(&self) -> impl Iterator<Item = (u64, &Spanned<Step>)> {
        (1..).zip(&self.document.steps)
    }

    pub(crate) fn step_named(&self, name: &str) -> Result<u64> {
        let is_named = |(number, step): &(u64, &Spanned<Step>)| {
            name.parse() == Ok(*number)
                || step
                    .value
                    .phase
                    .as_ref()
                    .is_some_and(|phase| phase.eq_ignore_ascii_case(name))
        };
        let unknown = || {
            Error::new(format_args!(
                "{name:?} is neither a phase nor one of the routine's {} steps",
                self.document.steps.len()
            ))
        };
        self.steps()
            .find(is_named)
            .map(|(number, _)| number)
            .ok_or_else(unknown)
    }

    /// A variable's value: from `--set`, else its default, else the environment.
    fn variable(&self, name: &str, given: &HashMap<String, String>) -> Option<Value> {
        let default = self
            .document
            .variables
            .as_ref()
            .and_then(|variables| variables.get(name))
            .filter(|value| !value.is_null());
        let typed = |text: &String| {
            default
                .filter(|value| !value.is_string())
                .and_then(|_| serde_json::from_str(text).ok())
                .unwrap_or(text.as_str().into())
        };
        given
            .get(name)
            .map(typed)
            .or(default.cloned())
            .or_else(|| std::env::var(name).ok().map(Value::from))
    }

    /// Fills in each `${NAME}`; `$${` stands for `${` itself. Returns a name that has no value.
    fn expand(&self, value: &mut Value, given: &HashMap<String, String>) -> Option<String> {
        let mut unset = None;
        for_each_leaf(value, "", &mut |_, leaf| {
            let Some(mut rest) = leaf.as_str().filter(|text| text.contains("${")) else {
                return;
            };
            let mut expanded = String::new();
            while let Some((before, after)) = rest.split_once("${") {
                let (Some((name, behind)), false) = (after.split_once('}'), before.ends_with('$'))
                else {
                    (expanded, rest) = (
                        expanded + before.strip_suffix('$').unwrap_or(before) + "${",
                        after,
                    );
                    continue;
                };
                let value = self.variable(name, given).unwrap_or_else(|| {
                    unset = Some(name.to_owned());
                    names::MASK.into()
                });
                if expanded.is_empty() && before.is_empty() && behind.is_empty() {
                    return *leaf = value;
                }
                (expanded, rest) = (
                    expanded
                        + before
                        + &value
                            .as_str()
                            .map_or_else(|| value.to_string(), String::from),
                    behind,
                );
            }
            *leaf = (expanded + rest).into();
        });
        unset
    }

    pub(crate) fn script(&self, given: &HashMap<String, String>) -> Result<Script> {
        if let Some(name) = given
            .keys()
            .find(|name| !self.text.contains(&format!("${{{name}}}")))
        {
            bail!(
                "--set {name}=… names no variable of the routine; for an argument write --set TOOL.PATH=VALUE"
            );
        }
        let (mut turns, mut answers) = (Vec::new(), Vec::new());
        for (number, spanned) in self.steps() {
            let step @ Step {
                call: Some(tool), ..
            } = &spanned.value
            else {
                continue;
            };
            let mut params =
                json!({"name": tool, "arguments": step.arguments.clone().unwrap_or_default()});
            step.inputs
                .as_ref()
                .inspect(|inputs| params["inputResponses"] = (*inputs).clone());
            let (status, mut reply) = step.expect.as_ref().unwrap_or(&Expect::default()).outcome();
            let mut expected_state: Vec<_> = step
                .state
                .iter()
                .flatten()
                .map(|(path, value)| (Path::parse(path), Some(value.clone())))
                .collect();
            let mut own_answers: Vec<_> = (step.answers.iter().flatten())
                .flat_map(|(method, results)| {
                    results
                        .iter()
                        .map(|result| (number, method.clone(), json!({"result": result})))
                })
                .collect();
            let sent = own_answers
                .iter_mut()
                .map(|(.., answer)| answer)
                .chain([&mut params]);
            let unset_variable = sent.filter_map(|value| self.expand(value, given)).last();
            let expectations = reply.iter_mut().chain(
                expected_state
                    .iter_mut()
                    .filter_map(|(_, value)| value.as_mut()),
            );
            let unset: Vec<_> = expectations
                .filter_map(|value| self.expand(value, given))
                .chain(unset_variable.clone())
                .collect();
            if let Some(name) = unset.iter().find(|name| {
                self.document
                    .variables
                    .as_ref()
                    .is_none_or(|known| !known.contains_key(*name))
            }) {
                bail!(
                    "line {}: ${{{name}}} is not under `variables`, in --set or in the environment; $${{ stands for ${{ itself",
                    line_of(spanned)
                );
            }
            answers.append(&mut own_answers);
            let (method, tool, params) =
                (methods::TOOLS_CALL.into(), Some(tool.clone()), Some(params));
            turns.push(Turn {
                step: number,
                method,
                tool,
                params,
                reply,
                status,
                expected_state,
                unset_variable,
                is_partial: true,
                ..Turn::default()
            });
        }
        let Document {
            protocol,
            capabilities,
            ignore,
            ..
        } = &self.document;
        let introduction = Introduction {
            version: protocol.clone().unwrap_or(LATEST_WITH_HANDSHAKE.into()),
            capabilities: capabilities.clone().unwrap_or(json!({})),
        };
        Ok(Script {
            turns,
            introduction,
            answers,
            tools: HashMap::new(),
            ignore: Ignore::new(ignore.iter().flatten()),
        })
    }
}
