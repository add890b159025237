//! The caller's changes to what is sent and expected. Each leaves the bytes around it as they were
//! recorded.

use mcp_trace_core::json;
use mcp_trace_core::path::{Path, Segment};
use mcp_trace_core::record::Change;
use serde_json::json;

use super::error::ReplayError;
use super::options::Assignment;
use super::script::{Script, ScriptStep};
use crate::lazy::Stash;
use crate::raw_json::RawJson;
use crate::replacement::{Replacement, replace_in_raw, replace_in_text, replace_in_value};
use crate::routine::CheckKind;
use crate::{exact, placeholder};

/// Replaces text in the requests, the answers to the server and the expectations. Recorded state is
/// read later, and so the script keeps the replacements.
pub(super) fn replace_in_script(script: &mut Script, replacements: Vec<Replacement>) {
    if replacements.is_empty() {
        return;
    }
    for step in &mut script.steps {
        // What does not change stays in its row, and takes no room in the stash.
        if let Some(recorded) = step.params() {
            let mut params = recorded.clone();
            replace_in_raw(&mut params, &replacements);
            if params != recorded {
                step.set_params(params, &mut script.stash);
            }
        }
        if let Some(recorded) = step.turn.reply.get() {
            let mut reply = recorded.clone();
            replace_in_value(&mut reply, &replacements);
            if reply != recorded {
                step.turn.reply = script.stash.keep(reply);
            }
        }
        for check in step.checks_mut() {
            if check.kind == CheckKind::Contains {
                replace_in_text(&mut check.wanted, &replacements);
            }
        }
    }
    for recorded in script
        .servers
        .iter_mut()
        .flat_map(|server| &mut server.answers)
    {
        replace_in_raw(recorded.answer.body_mut(), &replacements);
    }
    script.replacements = replacements;
}

/// Gives the argument `TOOL.PATH` its value in every call of that tool.
pub(super) fn set_argument(
    script: &mut Script,
    assignment: &Assignment,
) -> Result<(), ReplayError> {
    let mut is_set = false;
    for step in &mut script.steps {
        if let Some(tool) = &step.turn.tool
            && let Some(after_tool) = assignment.target.strip_prefix(tool.as_str())
            && let Some(path) = after_tool.strip_prefix('.')
        {
            is_set |= set_in_step(
                step,
                &Path::parse(path),
                &placeholder::with_tmp(&assignment.value),
                &mut script.stash,
            );
        }
    }

    if !is_set {
        let target = assignment.target.clone();
        return Err(ReplayError::NoSuchCall { target });
    }
    Ok(())
}

/// Returns whether the arguments have room for the path.
fn set_in_step(step: &mut ScriptStep, path: &Path, value: &str, stash: &mut Stash) -> bool {
    let mut params = match step.params() {
        Some(params) => params,
        None => RawJson::from_value(&json!({"name": step.turn.tool})),
    };
    let segments: Vec<_> = path.segments().iter().map(Segment::text).collect();
    let mut keys = vec!["arguments"];
    keys.extend(segments.iter().map(|segment| &**segment));

    let replaces_string = params.get(&keys).is_some_and(|old| old.starts_with(b"\""));
    let is_set = params.set(&keys, as_json(value, replaces_string).as_bytes());
    step.set_params(params, stash);

    // Nothing else is known of these arguments, so what is given is all of them.
    if matches!(step.turn.damage, Some(Change::Cut | Change::Omitted)) {
        step.turn.damage = None;
    }
    is_set
}

/// A text that reads as JSON is that JSON, unless it replaces a string and would be none.
fn as_json(text: &str, replaces_string: bool) -> String {
    let is_json = exact::parse_valid(text.as_bytes()).is_some();
    let is_string = text.trim().starts_with('"');
    if is_json && (is_string || !replaces_string) {
        text.trim().to_owned()
    } else {
        json::quote(text)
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
}
