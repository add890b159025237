//! Writes a routine. Values are in JSON's syntax, which is YAML too and leaves no doubt about their types.

use std::collections::{BTreeMap, BTreeSet};

use mcp_trace_core::names::MASK;
use mcp_trace_core::record::{FORMAT, Kind, Status};
use serde_json::{Value, json};

use crate::compare::json_in;
use crate::session::state::StateWalk;
use crate::session::turn::is_read_only;
use crate::session::{data_text, marker_label};
use crate::{RECORDING_TOOLS, Session};
use mcp_trace_core::path::{Path, for_each_leaf};

/// What a routine leaves out.
#[derive(Clone, Copy, Default)]
pub struct RoutineOptions {
    /// The calls that failed.
    pub skip_failed: bool,
    /// The calls of tools that are marked read-only.
    pub skip_read_only: bool,
}

/// A value on one line. YAML allows fewer characters unescaped than JSON does.
fn flow(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(flow).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(members) => format!(
            "{{{}}}",
            members
                .iter()
                .map(|(key, value)| format!("{}: {}", word(key), flow(value)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        scalar => crate::text::clean(&scalar.to_string())
            .replace('\u{fffe}', "\\ufffe")
            .replace('\u{ffff}', "\\uffff"),
    }
}

/// A name, in quotes only if it needs them.
fn word(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    let is_keyword = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"]
        .contains(&text.to_ascii_lowercase().as_str());
    if is_plain && !is_keyword {
        text.into()
    } else {
        flow(&text.into())
    }
}

/// A recorded value, with what would read as a variable escaped.
fn literal(value: &Value) -> Value {
    let mut value = value.clone();
    for_each_leaf(&mut value, "", &mut |_, leaf| {
        if let Value::String(text) = leaf {
            *text = text.replace("${", "$${");
        }
    });
    value
}

fn block(key: &str, members: Vec<(String, Value)>) -> Vec<String> {
    let lines = members
        .iter()
        .map(|(name, value)| format!("  {}: {}", word(name), flow(&literal(value))));
    (!members.is_empty())
        .then(|| format!("{key}:"))
        .into_iter()
        .chain(lines)
        .collect()
}

/// The lines of `expect`, without the step's indentation.
pub(super) fn expect_lines(reply: &Value) -> Vec<String> {
    let result = &reply["result"];
    let (structured, content) = (result.get("structuredContent"), result.get("content"));
    let only_text = content.and_then(|content| {
        content[0]["text"]
            .as_str()
            .filter(|text| *content == json!([{"type": "text", "text": text}]))
    });
    let repeats_structure =
        structured.is_some() && only_text.and_then(json_in).as_ref() == structured;
    let members = [
        (
            "error",
            reply
                .get("error")
                .cloned()
                .or((result["isError"] == true).then_some(true.into())),
        ),
        (
            "text",
            only_text.filter(|_| !repeats_structure).map(Value::from),
        ),
        (
            "content",
            content
                .filter(|content| only_text.is_none() && **content != json!([]))
                .cloned(),
        ),
        ("structured", structured.cloned()),
    ];
    block(
        "expect",
        members
            .into_iter()
            .filter_map(|(key, value)| Some((key.into(), value?)))
            .collect(),
    )
}

/// The lines of `state`, without the step's indentation.
pub(super) fn state_lines(changes: &[(Path, Option<Value>)]) -> Vec<String> {
    block(
        "state",
        changes
            .iter()
            .map(|(path, value)| (path.to_string(), value.clone().unwrap_or_default()))
            .collect(),
    )
}

/// Makes a variable of each masked argument.
fn with_variables(arguments: &Value, variables: &mut BTreeSet<String>) -> Value {
    let mut arguments = literal(arguments);
    for_each_leaf(&mut arguments, "", &mut |key, leaf| {
        if let Some(text) = leaf.as_str().filter(|text| text.contains(MASK)) {
            // A variable may come from the environment, where `PWD` and `USER` mean something else.
            let name = format!(
                "MASKED_{}",
                key.to_ascii_uppercase()
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            );
            *leaf = text.replace(MASK, &format!("${{{name}}}")).into();
            variables.insert(name);
        }
    });
    arguments
}

/// A session, or a part of one, as a routine.
pub fn write_routine(session: &Session, options: RoutineOptions) -> String {
    let (tools, answers, mut walk) = (session.tools(), session.answers(), StateWalk::new(session));
    let (mut steps, mut variables) = (BTreeMap::<u64, Vec<String>>::new(), BTreeSet::new());
    for (step, _, row) in session
        .ordered_rows()
        .filter(|(.., row)| row.kind == Kind::Marker && row.data_value()["automatic"] != true)
    {
        let note = data_text(row, "note").map(|note| format!("note: {}", flow(&note.into())));
        steps.extend(marker_label(row).map(|label| {
            (
                step,
                [format!("phase: {}", flow(&label.into()))]
                    .into_iter()
                    .chain(note)
                    .collect(),
            )
        }));
    }
    for turn in session.turns() {
        walk.advance(turn.step);
        let touched = walk.advance(turn.settled_at);
        let is_left_out = (options.skip_failed && turn.status != Status::Ok)
            || (options.skip_read_only && is_read_only(&turn, &tools));
        let Some(tool) = turn
            .tool
            .as_deref()
            .filter(|tool| !is_left_out && !RECORDING_TOOLS.contains(tool))
        else {
            continue;
        };
        if matches!(turn.status, Status::Cancelled | Status::Pending) {
            continue;
        }
        let params = turn
            .params
            .clone()
            .unwrap_or(json!({"arguments": {"not_recorded": MASK}}));
        let mut lines = vec![format!("call: {}", word(tool))];
        let arguments = params.get("arguments").filter(|arguments| {
            arguments
                .as_object()
                .is_some_and(|members| !members.is_empty())
        });
        lines.extend(arguments.map(|arguments| {
            format!(
                "arguments: {}",
                flow(&with_variables(arguments, &mut variables))
            )
        }));
        lines.extend(
            params
                .get("inputResponses")
                .map(|inputs| format!("inputs: {}", flow(&literal(inputs)))),
        );
        let mut own_answers = BTreeMap::<String, Vec<Value>>::new();
        for (_, method, reply) in answers.iter().filter(|(step, method, _)| {
            (turn.step..=turn.settled_at).contains(step) && method != "ping"
        }) {
            own_answers
                .entry(method.clone())
                .or_default()
                .extend(reply.get("result").cloned());
        }
        lines.extend(block(
            "answers",
            own_answers
                .into_iter()
                .map(|(method, results)| (method, results.into()))
                .collect(),
        ));
        lines.extend(expect_lines(&turn.reply.unwrap_or(
            json!({"result": {"isError": turn.status == Status::Error}}),
        )));
        lines.extend(state_lines(
            &touched
                .into_iter()
                .filter_map(|path| Some((path.clone(), walk.states.get(&path)?.cloned())))
                .collect::<Vec<_>>(),
        ));
        steps.insert(turn.step, lines);
    }

    let (recording, introduction) = (session.summary.recordings.first(), session.introduction());
    let mut lines = vec![
        "# Run it with: mcp-trace replay THIS_FILE -- SERVER_COMMAND".to_owned(),
        format!("format: {FORMAT}"),
        format!(
            "name: {}",
            word(
                recording
                    .and_then(|recording| recording.name.as_deref())
                    .unwrap_or(session.service())
            )
        ),
        format!(
            "goal: {}",
            flow(
                &recording
                    .and_then(|recording| recording.goal.as_deref())
                    .unwrap_or_default()
                    .into()
            )
        ),
        format!("protocol: {}", flow(&introduction.version.into())),
    ];
    lines.extend(
        (introduction.capabilities != json!({}))
            .then(|| format!("capabilities: {}", flow(&introduction.capabilities))),
    );
    lines
        .push("variables:  # NAME: default, used as ${NAME}; --set NAME=VALUE overrules it".into());
    lines.extend(variables.iter().map(|name| {
        format!(
            "  {}:  # was masked; give it with --set or in the environment",
            word(name)
        )
    }));
    lines.push(
        "ignore: []  # keys or paths that may differ, such as created_at or state.world.clock"
            .into(),
    );
    lines.push(
        if steps.is_empty() {
            "steps: []"
        } else {
            "steps:"
        }
        .into(),
    );
    lines.extend(
        steps
            .into_values()
            .map(|step| format!("  - {}", step.join("\n    "))),
    );
    lines.join("\n") + "\n"
}
