//! The pieces of a routine's text. Values are in JSON's syntax, which is YAML too and leaves no
//! doubt about their types.

use mcp_trace_core::mcp::outcome;
use mcp_trace_core::path::for_each_leaf;
use mcp_trace_core::record::Status;
use serde_json::{Value, json};

use super::StateValue;
use super::variables::{UsedVariable, restore};
use crate::compare::json_in;
use crate::text;

/// Words that some YAML reader takes for something other than a string.
const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

/// A value on one line.
pub(super) fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(inline).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(members) => {
            let members: Vec<_> = members
                .iter()
                .map(|(key, value)| format!("{}: {}", name(key), inline(value)))
                .collect();
            format!("{{{}}}", members.join(", "))
        }
        // YAML allows fewer characters unescaped than JSON does.
        scalar => text::clean(&scalar.to_string())
            .replace('\u{fffe}', "\\ufffe")
            .replace('\u{ffff}', "\\uffff"),
    }
}

pub(super) fn quoted(text: &str) -> String {
    inline(&text.into())
}

/// A name, in quotes only if it needs them.
pub(super) fn name(text: &str) -> String {
    let is_plain_char = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    let is_plain =
        text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(is_plain_char);
    let is_keyword = KEYWORDS.contains(&text.to_ascii_lowercase().as_str());
    if is_plain && !is_keyword {
        text.to_owned()
    } else {
        quoted(text)
    }
}

/// A recorded value, in which whatever would read as a variable is escaped.
pub(super) fn without_variables(value: &Value) -> Value {
    with_only(&[], value)
}

/// The same, with these variables in the place of their values.
fn with_only(variables: &[UsedVariable], value: &Value) -> Value {
    let mut value = value.clone();
    for_each_leaf(&mut value, "", &mut |_, leaf| {
        if let Value::String(text) = leaf {
            *text = restore(text, variables);
        }
    });
    value
}

/// A key with a line below it for each member.
pub(super) struct Block {
    key: &'static str,
    members: Vec<(String, Value)>,
}

impl Block {
    pub(super) fn new(key: &'static str) -> Self {
        Self {
            key,
            members: Vec::new(),
        }
    }

    /// The `expect` that a reply, `{"result": …}` or `{"error": …}`, meets.
    pub(super) fn expect(reply: &Value) -> Self {
        let mut block = Self::new("expect");
        let result = &reply["result"];
        if let Some(error) = reply.get("error") {
            block.add("error", error);
        } else if outcome::status_of(reply) == Status::Error {
            block.add("error", &Value::Bool(true));
        }

        let structured = result.get("structuredContent");
        if let Some(content) = result.get("content") {
            block.add_content(content, structured);
        }
        if let Some(structured) = structured {
            block.add("structured", structured);
        }
        block
    }

    fn add_content(&mut self, content: &Value, structured: Option<&Value>) {
        if let Some(text) = only_text(content) {
            let repeats_structure = structured.is_some() && json_in(text).as_ref() == structured;
            if !repeats_structure {
                self.add("text", &text.into());
            }
        } else if *content != json!([]) {
            self.add("content", content);
        }
    }

    /// The `state` that these values meet. A value that is gone is written `null`.
    pub(super) fn state(values: &[StateValue]) -> Self {
        let mut block = Self::new("state");
        for StateValue { path, value } in values {
            block.add(&path.to_string(), value.as_ref().unwrap_or(&Value::Null));
        }
        block
    }

    pub(super) fn add(&mut self, key: &str, value: &Value) {
        self.members.push((key.to_owned(), value.clone()));
    }

    pub(super) fn key(&self) -> &'static str {
        self.key
    }

    /// The lines, without the step's indentation. A block without members has none.
    pub(super) fn into_lines(self) -> Vec<String> {
        self.into_lines_with(&[])
    }

    /// The same, with these variables in the place of their values.
    pub(super) fn into_lines_with(self, variables: &[UsedVariable]) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, value) in &self.members {
            let value = inline(&with_only(variables, value));
            lines.push(format!("  {}: {value}", name(key)));
        }
        if !lines.is_empty() {
            lines.insert(0, format!("{}:", self.key));
        }
        lines
    }
}

/// The text of content that is one item of text, and nothing else.
fn only_text(content: &Value) -> Option<&str> {
    let text = content[0]["text"].as_str()?;
    let is_all = *content == json!([{"type": "text", "text": text}]);
    is_all.then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_quoted_only_if_yaml_would_misread_it() {
        assert_eq!(name("world.gold"), "world.gold");
        assert_eq!(name("No"), r#""No""#);
        assert_eq!(name("7up"), r#""7up""#);
    }

    #[test]
    fn text_that_only_repeats_the_structure_is_left_out() {
        let content = json!([{"type": "text", "text": r#"{"a":"${B}"}"#}]);
        let reply = json!({"result": {"content": content, "structuredContent": {"a": "${B}"}}});
        assert_eq!(
            Block::expect(&reply).into_lines(),
            ["expect:", r#"  structured: {a: "$${B}"}"#]
        );
    }
}
