//! The caller's changes to what is sent and expected. Each leaves the bytes around it as they were
//! recorded.

use mcp_trace_core::json;
use mcp_trace_core::path::{Path, Segment, for_each_leaf};
use mcp_trace_core::record::Change;
use serde_json::{Value, json};

use super::error::ReplayError;
use super::options::{Assignment, Replacement};
use super::script::{Script, ScriptStep};
use crate::client::RawJson;
use crate::compare::json_in;

/// Replaces text in the requests, the answers to the server and the expectations.
pub(super) fn replace_in_script(script: &mut Script, replacements: &[Replacement]) {
    if replacements.is_empty() {
        return;
    }
    for step in &mut script.steps {
        if let Some(mut params) = step.params().cloned() {
            replace_in_raw(&mut params, replacements);
            step.set_params(params);
        }
        if let Some(reply) = &mut step.turn.reply {
            replace_in_value(reply, replacements);
        }
        for expected in &mut step.expected_state {
            if let Some(value) = &mut expected.value {
                replace_in_value(value, replacements);
            }
        }
    }
    for recorded in &mut script.answers {
        replace_in_raw(recorded.answer.body_mut(), replacements);
    }
}

pub(super) fn replace_in_value(value: &mut Value, replacements: &[Replacement]) {
    for_each_leaf(value, "", &mut |_, leaf| {
        replace_in_leaf(leaf, replacements)
    });
}

fn replace_in_raw(json: &mut RawJson, replacements: &[Replacement]) {
    json.edit_leaves("", |_, leaf| replace_in_leaf(leaf, replacements));
}

fn replace_in_leaf(leaf: &mut Value, replacements: &[Replacement]) {
    let Value::String(text) = leaf else {
        return;
    };
    for Replacement { old, new } in replacements {
        if json_in(text).is_some() {
            // In JSON inside a string, a Windows path has its backslashes doubled.
            *text = text.replace(&old.replace('\\', r"\\"), &new.replace('\\', r"\\"));
        } else {
            *text = text.replace(old, new);
        }
    }
}

/// Gives the argument `TOOL.PATH` its value in every call of that tool.
pub(super) fn set_argument(
    steps: &mut [ScriptStep],
    assignment: &Assignment,
) -> Result<(), ReplayError> {
    let mut is_set = false;
    for step in steps {
        if let Some(tool) = &step.turn.tool
            && let Some(after_tool) = assignment.target.strip_prefix(tool.as_str())
            && let Some(path) = after_tool.strip_prefix('.')
        {
            is_set |= set_in_step(step, &Path::parse(path), &assignment.value);
        }
    }

    if !is_set {
        let target = assignment.target.clone();
        return Err(ReplayError::NoSuchCall { target });
    }
    Ok(())
}

/// Returns whether the arguments have room for the path.
fn set_in_step(step: &mut ScriptStep, path: &Path, value: &str) -> bool {
    let mut params = match step.params() {
        Some(params) => params.clone(),
        None => RawJson::from_value(&json!({"name": step.turn.tool})),
    };
    let segments: Vec<_> = path.segments().iter().map(Segment::text).collect();
    let mut keys = vec!["arguments"];
    keys.extend(segments.iter().map(|segment| &**segment));

    let replaces_string = params.get(&keys).is_some_and(|old| old.starts_with(b"\""));
    let is_set = params.set(&keys, as_json(value, replaces_string).as_bytes());
    step.set_params(params);

    // Nothing else is known of these arguments, so what is given is all of them.
    if matches!(step.turn.damage, Some(Change::Cut | Change::Omitted)) {
        step.turn.damage = None;
    }
    is_set
}

/// A text that reads as JSON is that JSON, unless it replaces a string and would be none.
fn as_json(text: &str, replaces_string: bool) -> String {
    match serde_json::from_str::<Value>(text) {
        Ok(value) if value.is_string() || !replaces_string => text.trim().to_owned(),
        _ => json::quote(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_value_is_json_unless_it_replaces_a_string() {
        assert_eq!(as_json("1.10", false), "1.10");
        assert_eq!(as_json("1.10", true), r#""1.10""#);
        assert_eq!(as_json(r#""a""#, true), r#""a""#);
        assert_eq!(as_json("a b", false), r#""a b""#);
    }

    #[test]
    fn a_windows_path_is_found_in_json_inside_a_string() {
        let replacement = Replacement {
            old: r"C:\old".into(),
            new: r"D:\new".into(),
        };
        let mut value = json!([r"C:\old", r#"{"dir":"C:\\old"}"#]);
        replace_in_value(&mut value, &[replacement]);
        assert_eq!(value, json!([r"D:\new", r#"{"dir":"D:\\new"}"#]));
    }
}
