//! A routine's step as the request to send and the response to expect.

use mcp_trace_core::mcp::methods;
use mcp_trace_core::path::Path;
use mcp_trace_core::record::Status;

use super::checks::{Binding, TextCheck};
use super::node::Node;
use super::schema::{Expect, NumberedStep, StepKeys};
use super::variables::{VariableError, Variables};
use super::{StateValue, raw_arguments};
use crate::placeholder::{self, Any};
use crate::raw_json::RawJson;

/// A `call` or `request` step with its variables filled in.
pub(crate) struct RoutineCall {
    pub(crate) step: u64,
    pub(crate) server: Option<String>,
    pub(crate) method: String,
    pub(crate) params: RawJson,
    pub(crate) answers: Vec<RoutineAnswer>,
    pub(crate) status: Status,
    /// `{"result": …}` or `{"error": …}`, with only the members that the step lists. `None` if it
    /// lists none.
    pub(crate) reply: Option<RawJson>,
    pub(crate) checks: Vec<TextCheck>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) state: Vec<StateValue>,
    /// A variable without a value, for lack of which the step cannot be sent or checked.
    pub(crate) unset_variable: Option<String>,
}

/// The result with which to answer a request of the server's.
#[derive(Clone)]
pub(crate) struct RoutineAnswer {
    pub(crate) method: String,
    pub(crate) result: RawJson,
}

impl RoutineCall {
    /// `source` is the routine's text.
    pub(super) fn of_step(
        step: &NumberedStep<'_>,
        source: &str,
        variables: &Variables<'_>,
    ) -> Result<Self, VariableError> {
        let keys = step.keys;
        let no_expectation = Expect::default();
        let expect = keys.expect.as_ref().unwrap_or(&no_expectation);
        let mut reader = StepReader {
            source,
            variables,
            unset: Vec::new(),
        };
        let mut call = Self {
            step: step.number,
            server: keys.server.clone(),
            method: keys.request.clone().unwrap_or(methods::TOOLS_CALL.into()),
            params: reader.params(keys),
            answers: reader.answers(keys),
            status: expected_status(expect),
            reply: reader.expected_reply(expect),
            checks: reader.checks(expect),
            bindings: bindings(keys),
            state: reader.expected_state(keys),
            unset_variable: None,
        };

        let line = step.line;
        let sent = call.params.to_text();
        if let Some(any) = placeholder::names_in(&sent)
            .into_iter()
            .find_map(Any::named)
        {
            let name = any.name().into();
            return Err(VariableError::NothingToSend { name, line });
        }
        // A declared variable may lack a value, as that of a masked argument does. Any other is a
        // mistake.
        if let Some(name) = reader
            .unset
            .iter()
            .find(|name| !variables.is_declared(name))
        {
            let name = name.clone();
            return Err(VariableError::Undefined { name, line });
        }
        call.unset_variable = reader.unset.into_iter().next();
        Ok(call)
    }
}

/// Turns a step's values into JSON, with the variables filled in.
struct StepReader<'a> {
    source: &'a str,
    variables: &'a Variables<'a>,
    /// The variables that have had no value.
    unset: Vec<String>,
}

impl StepReader<'_> {
    fn read(&mut self, node: &Node) -> RawJson {
        self.variables
            .expand(node.to_json(self.source), &mut self.unset)
    }

    fn read_text(&mut self, text: &str) -> RawJson {
        self.variables
            .expand(RawJson::from_text(text), &mut self.unset)
    }

    fn params(&mut self, keys: &StepKeys) -> RawJson {
        let mut params = match &keys.params {
            Some(params) => self.read(params),
            None => RawJson::empty_object(),
        };
        if let Some(tool) = &keys.call {
            params.set(&["name"], self.read_text(tool).as_bytes());
            params.set(&["arguments"], self.arguments(keys).as_bytes());
        }
        for (key, node) in [("inputResponses", &keys.inputs), ("task", &keys.task)] {
            if let Some(node) = node {
                params.set(&[key], self.read(node).as_bytes());
            }
        }
        params
    }

    fn arguments(&mut self, keys: &StepKeys) -> RawJson {
        if let Some(raw) = keys
            .raw_arguments
            .as_deref()
            .and_then(raw_arguments::decode)
        {
            return self.variables.expand(raw, &mut self.unset);
        }
        match &keys.arguments {
            Some(arguments) => self.read(arguments),
            None => RawJson::empty_object(),
        }
    }

    fn answers(&mut self, keys: &StepKeys) -> Vec<RoutineAnswer> {
        let mut answers = Vec::new();
        for (method, results) in keys.answers.iter().flatten() {
            for result in results {
                answers.push(RoutineAnswer {
                    method: method.clone(),
                    result: self.read(result),
                });
            }
        }
        answers
    }

    fn expected_reply(&mut self, expect: &Expect) -> Option<RawJson> {
        if let Some(error) = expect.error.as_ref().filter(|error| error.is_map()) {
            return Some(RawJson::object([("error", &self.read(error))]));
        }
        if !expect.has_whole_part() {
            return None;
        }

        let mut result = match &expect.result {
            Some(members) => self.read(members),
            None => RawJson::empty_object(),
        };
        if let Some(content) = self.expected_content(expect) {
            result.set(&["content"], content.as_bytes());
        }
        if let Some(structured) = &expect.structured {
            result.set(&["structuredContent"], self.read(structured).as_bytes());
        }
        Some(RawJson::object([("result", &result)]))
    }

    fn expected_content(&mut self, expect: &Expect) -> Option<RawJson> {
        if let Some(text) = &expect.text {
            return Some(text_content(
                &self.variables.expand_text(text, &mut self.unset),
            ));
        }
        if let Some(json) = &expect.json {
            return Some(text_content(&self.read(json).to_text()));
        }
        let items: Vec<_> = expect
            .content
            .as_ref()?
            .iter()
            .map(|item| self.read(item))
            .collect();
        Some(RawJson::list(&items))
    }

    fn checks(&mut self, expect: &Expect) -> Vec<TextCheck> {
        let mut checks = expect.checks(self.source);
        for check in &mut checks {
            check.wanted = self.variables.expand_text(&check.wanted, &mut self.unset);
        }
        checks
    }

    fn expected_state(&mut self, keys: &StepKeys) -> Vec<StateValue> {
        let mut values = Vec::new();
        for (path, value) in keys.state.iter().flatten() {
            values.push(StateValue {
                path: Path::parse(&self.variables.with_placeholders(path)),
                value: Some(self.read(value).to_value()),
            });
        }
        values
    }
}

/// The `content` of a result that is this one text.
pub(crate) fn text_content(text: &str) -> RawJson {
    let item = RawJson::object([
        ("type", &RawJson::from_text("text")),
        ("text", &RawJson::from_text(text)),
    ]);
    RawJson::list([&item])
}

fn expected_status(expect: &Expect) -> Status {
    match &expect.error {
        Some(error) if error.as_bool() != Some(false) => Status::Error,
        _ => Status::Ok,
    }
}

fn bindings(keys: &StepKeys) -> Vec<Binding> {
    let entries = keys.bind.iter().flatten();
    entries
        .map(|(name, from)| Binding {
            name: name.clone(),
            from: from.clone(),
        })
        .collect()
}
