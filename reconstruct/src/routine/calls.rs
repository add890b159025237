//! A routine's step as the request to send and the response to expect.

use mcp_trace_core::path::Path;
use mcp_trace_core::record::Status;
use serde_json::{Map, Value, json};

use super::StateValue;
use super::schema::{Expect, NumberedStep, StepKeys};
use super::variables::{VariableError, Variables};

/// A `call` step with its variables filled in.
pub(crate) struct RoutineCall {
    pub(crate) step: u64,
    pub(crate) tool: String,
    pub(crate) params: Value,
    pub(crate) answers: Vec<RoutineAnswer>,
    pub(crate) status: Status,
    /// `{"result": …}` or `{"error": …}`, with only the members that the step lists. `None` if it
    /// lists none.
    pub(crate) reply: Option<Value>,
    pub(crate) state: Vec<StateValue>,
    /// A variable without a value, in something that would be sent.
    pub(crate) unset_variable: Option<String>,
}

/// The result with which to answer a request of the server's.
pub(crate) struct RoutineAnswer {
    pub(crate) method: String,
    pub(crate) result: Value,
}

impl RoutineCall {
    pub(super) fn of_step(
        tool: &str,
        step: &NumberedStep<'_>,
        variables: &Variables<'_>,
    ) -> Result<Self, VariableError> {
        let no_expectation = Expect::default();
        let expect = step.keys.expect.as_ref().unwrap_or(&no_expectation);
        let mut call = Self {
            step: step.number,
            tool: tool.to_owned(),
            params: params(tool, step.keys),
            answers: answers(step.keys),
            status: expected_status(expect),
            reply: expected_reply(expect),
            state: expected_state(step.keys),
            unset_variable: None,
        };

        let mut unset = call.expand_expectations(variables);
        call.unset_variable = call.expand_what_is_sent(variables);
        unset.extend(call.unset_variable.clone());

        // A declared variable may lack a value, as that of a masked argument does. Any other is a
        // mistake.
        match unset.into_iter().find(|name| !variables.is_declared(name)) {
            Some(name) => Err(VariableError::Undefined {
                name,
                line: step.line,
            }),
            None => Ok(call),
        }
    }

    /// Returns the last variable that has no value.
    fn expand_what_is_sent(&mut self, variables: &Variables<'_>) -> Option<String> {
        let mut unset = Vec::new();
        for answer in &mut self.answers {
            unset.extend(variables.expand(&mut answer.result));
        }
        unset.extend(variables.expand(&mut self.params));
        unset.pop()
    }

    /// Returns variables that have no value.
    fn expand_expectations(&mut self, variables: &Variables<'_>) -> Vec<String> {
        let mut unset = Vec::new();
        if let Some(reply) = &mut self.reply {
            unset.extend(variables.expand(reply));
        }
        for expected in &mut self.state {
            if let Some(value) = &mut expected.value {
                unset.extend(variables.expand(value));
            }
        }
        unset
    }
}

fn params(tool: &str, keys: &StepKeys) -> Value {
    let arguments = keys.arguments.clone().unwrap_or_default();
    let mut params = json!({"name": tool, "arguments": arguments});
    if let Some(inputs) = &keys.inputs {
        params["inputResponses"] = inputs.clone();
    }
    params
}

fn answers(keys: &StepKeys) -> Vec<RoutineAnswer> {
    let mut answers = Vec::new();
    for (method, results) in keys.answers.iter().flatten() {
        for result in results {
            answers.push(RoutineAnswer {
                method: method.clone(),
                result: result.clone(),
            });
        }
    }
    answers
}

fn expected_status(expect: &Expect) -> Status {
    match expect.error {
        Some(Value::Bool(true) | Value::Object(_)) => Status::Error,
        _ => Status::Ok,
    }
}

fn expected_reply(expect: &Expect) -> Option<Value> {
    if let Some(Value::Object(error)) = &expect.error {
        return Some(json!({"error": error}));
    }

    let mut result = Map::new();
    if let Some(text) = &expect.text {
        result.insert("content".into(), json!([{"type": "text", "text": text}]));
    } else if let Some(content) = &expect.content {
        result.insert("content".into(), content.clone().into());
    }
    if let Some(structured) = &expect.structured {
        result.insert("structuredContent".into(), structured.clone());
    }

    if result.is_empty() {
        return None;
    }
    Some(json!({"result": result}))
}

fn expected_state(keys: &StepKeys) -> Vec<StateValue> {
    let entries = keys.state.iter().flatten();
    entries
        .map(|(path, value)| StateValue {
            path: Path::parse(path),
            value: Some(value.clone()),
        })
        .collect()
}
