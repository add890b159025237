//! Writes a session as a routine.

use std::collections::{BTreeMap, BTreeSet};

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names::MASK;
use mcp_trace_core::path::for_each_leaf;
use mcp_trace_core::record::{FORMAT, Kind, Record, Status};
use serde_json::{Value, json};

use super::StateValue;
use super::variables::{MASKED_VARIABLE_PREFIX, reference_to};
use super::yaml::{self, Block};
use crate::client::Introduction;
use crate::session::state::StateWalk;
use crate::session::turn::{ClientAnswer, RECORDING_TOOLS, Turn, is_read_only};
use crate::session::{Session, data_text, marker_label};

/// What a routine leaves out.
#[derive(Clone, Copy, Default)]
pub struct RoutineOptions {
    /// The calls that failed.
    pub skip_failed: bool,
    /// The calls of tools that are marked read-only.
    pub skip_read_only: bool,
}

/// A routine that has been made from a session.
pub struct WrittenRoutine {
    /// Its YAML.
    pub text: String,
    /// How many of the session's calls it has.
    pub calls: u64,
}

/// A session, or a part of one, as a routine.
pub fn write_routine(session: &Session, options: RoutineOptions) -> WrittenRoutine {
    let mut draft = Draft::default();
    draft.add_phases(session);
    draft.add_calls(session, options);

    let calls = draft.calls;
    let mut lines = heading_lines(session);
    lines.extend(draft.into_lines());
    WrittenRoutine {
        text: lines.join("\n") + "\n",
        calls,
    }
}

/// A routine's steps and variables, as they are gathered.
#[derive(Default)]
struct Draft {
    /// The lines of each step, by its number in the session.
    steps: BTreeMap<u64, Vec<String>>,
    /// The variables that stand for masked arguments.
    variables: BTreeSet<String>,
    calls: u64,
}

impl Draft {
    fn add_phases(&mut self, session: &Session) {
        for row in session.numbered_rows() {
            if let Some(lines) = phase_lines(row.record) {
                self.steps.insert(row.step, lines);
            }
        }
    }

    fn add_calls(&mut self, session: &Session, options: RoutineOptions) {
        let tools = session.tools();
        let answers = session.client_answers();
        let mut walk = StateWalk::new(session);

        for turn in session.turns() {
            // What changed before the call began is not the call's doing.
            walk.advance(turn.step);
            let changed_paths = walk.advance(turn.settled_at);

            let Some(tool) = turn.tool.as_deref() else {
                continue;
            };
            let is_left_out = RECORDING_TOOLS.contains(&tool)
                || matches!(turn.status, Status::Cancelled | Status::Pending)
                || (options.skip_failed && turn.status != Status::Ok)
                || (options.skip_read_only && is_read_only(&turn, &tools));
            if is_left_out {
                continue;
            }

            let state = StateValue::read_all(walk.states(), &changed_paths);
            let mut lines = self.request_lines(tool, &turn);
            lines.extend(answers_block(&turn, &answers).into_lines());
            lines.extend(expect_block(&turn).into_lines());
            lines.extend(Block::state(&state).into_lines());
            self.steps.insert(turn.step, lines);
            self.calls += 1;
        }
    }

    fn request_lines(&mut self, tool: &str, turn: &Turn) -> Vec<String> {
        // A request that was not kept gets a variable too, so that it is skipped until someone
        // fills it in.
        let not_recorded = json!({"arguments": {"not_recorded": MASK}});
        let params = turn.params.as_ref().unwrap_or(&not_recorded);
        let mut lines = vec![format!("call: {}", yaml::name(tool))];

        let arguments = &params["arguments"];
        if arguments
            .as_object()
            .is_some_and(|members| !members.is_empty())
        {
            let mut arguments = yaml::without_variables(arguments);
            self.replace_masks_with_variables(&mut arguments);
            lines.push(format!("arguments: {}", yaml::inline(&arguments)));
        }
        if let Some(inputs) = params.get("inputResponses") {
            let inputs = yaml::without_variables(inputs);
            lines.push(format!("inputs: {}", yaml::inline(&inputs)));
        }
        lines
    }

    fn replace_masks_with_variables(&mut self, arguments: &mut Value) {
        for_each_leaf(arguments, "", &mut |key, leaf| {
            if let Value::String(text) = leaf
                && text.contains(MASK)
            {
                let name = variable_for_masked(key);
                *text = text.replace(MASK, &reference_to(&name));
                self.variables.insert(name);
            }
        });
    }

    /// The routine from `variables` on. Its comments are for the person who edits the file.
    fn into_lines(self) -> Vec<String> {
        let mut lines = vec![
            "variables:  # NAME: default, used as ${NAME}; --set NAME=VALUE overrules it"
                .to_owned(),
        ];
        for name in &self.variables {
            let name = yaml::name(name);
            lines.push(format!(
                "  {name}:  # was masked; give it with --set or in the environment"
            ));
        }
        lines.push(
            "ignore: []  # keys or paths that may differ, such as created_at or state.world.clock"
                .to_owned(),
        );

        if self.steps.is_empty() {
            lines.push("steps: []".to_owned());
            return lines;
        }
        lines.push("steps:".to_owned());
        for step_lines in self.steps.into_values() {
            lines.push(format!("  - {}", step_lines.join("\n    ")));
        }
        lines
    }
}

/// The routine up to `variables`.
fn heading_lines(session: &Session) -> Vec<String> {
    let recording = session.summary().recordings.first();
    let name = recording.and_then(|recording| recording.name.as_deref());
    let goal = recording.and_then(|recording| recording.goal.as_deref());
    let introduction = Introduction::of_session(session);

    let mut lines = vec![
        "# Run it with: mcp-trace replay THIS_FILE -- SERVER_COMMAND".to_owned(),
        format!("format: {FORMAT}"),
        format!("name: {}", yaml::name(name.unwrap_or(session.service()))),
        format!("goal: {}", yaml::quoted(goal.unwrap_or_default())),
        format!("protocol: {}", yaml::quoted(&introduction.version)),
    ];
    if introduction.capabilities != json!({}) {
        let capabilities = yaml::inline(&introduction.capabilities);
        lines.push(format!("capabilities: {capabilities}"));
    }
    lines
}

/// The step for a marker that someone set. `None` for any other row.
fn phase_lines(row: &Record) -> Option<Vec<String>> {
    if row.kind != Kind::Marker || row.data_value()["automatic"] == true {
        return None;
    }
    let mut lines = vec![format!("phase: {}", yaml::quoted(&marker_label(row)?))];
    if let Some(note) = data_text(row, "note") {
        lines.push(format!("note: {}", yaml::quoted(&note)));
    }
    Some(lines)
}

/// The results that the client gave the server during a call.
fn answers_block(turn: &Turn, answers: &[ClientAnswer]) -> Block {
    let mut by_method = BTreeMap::<&str, Vec<Value>>::new();
    for answer in answers {
        let is_during_call = (turn.step..=turn.settled_at).contains(&answer.step);
        if is_during_call && answer.method != methods::PING {
            let results = by_method.entry(&answer.method).or_default();
            results.extend(answer.reply.get("result").cloned());
        }
    }

    let mut block = Block::new("answers");
    for (method, results) in by_method {
        block.add(method, &results.into());
    }
    block
}

fn expect_block(turn: &Turn) -> Block {
    match &turn.reply {
        Some(reply) => Block::expect(reply),
        None => Block::expect(&json!({"result": {"isError": turn.status == Status::Error}})),
    }
}

fn variable_for_masked(key: &str) -> String {
    let upper = key.to_ascii_uppercase();
    let name = upper.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{MASKED_VARIABLE_PREFIX}{name}")
}
