//! Puts the text of a new routine together, step by step.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mcp_trace_core::error::Result;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::names::MASK;
use mcp_trace_core::record::{FORMAT, Status};
use serde_json::{Value, json};

use super::calls::RoutineAnswer;
use super::schema::{LATEST_FORMAT, ROUTINE_LIMIT};
use super::variables::{MASKED_VARIABLE_PREFIX, reference_to};
use super::yaml::{self, Block};
use super::{StateValue, raw_arguments};
use crate::client::Introduction;
use crate::lazy::{Lazy, Stash};
use crate::raw_json::RawJson;
use crate::text::clean;

/// One request, and what is to be expected of it.
pub(crate) struct DraftCall<'a> {
    /// The position of its server among the draft's.
    pub(crate) server: usize,
    pub(crate) method: &'a str,
    pub(crate) tool: Option<String>,
    /// `None` if the request was not kept.
    pub(crate) params: Option<RawJson>,
    pub(crate) answers: Vec<RoutineAnswer>,
    /// Without one, only the status is expected.
    pub(crate) response: Option<RawJson>,
    pub(crate) status: Status,
    pub(crate) state: Vec<StateValue>,
    /// A comment for the end of each line of its expectation.
    pub(crate) remark: Option<&'a str>,
}

/// A server, and how the client speaks to it.
#[derive(Clone)]
pub(crate) struct RoutineServer {
    /// `None` for the only server.
    pub(crate) name: Option<String>,
    pub(crate) introduction: Introduction,
}

pub(crate) struct Draft {
    name: String,
    goal: String,
    servers: Vec<RoutineServer>,
    /// The text of each step or comment.
    steps: Vec<Lazy<String>>,
    step_bytes: u64,
    stash: Stash,
    /// The variables that stand for masked arguments.
    variables: BTreeSet<String>,
    ignore: Vec<String>,
    /// Whether a client's configuration has a folder of its own where the steps have `${TMP}`.
    has_moved_folder: bool,
    needs_format_2: bool,
}

impl Draft {
    pub(crate) fn new(name: &str, goal: &str, servers: Vec<RoutineServer>) -> Self {
        let is_unusual =
            |server: &RoutineServer| server.name.is_some() || server.introduction.skips_handshake;
        Self {
            name: name.to_owned(),
            goal: goal.to_owned(),
            has_moved_folder: false,
            needs_format_2: servers.iter().any(is_unusual),
            servers,
            steps: Vec::new(),
            step_bytes: 0,
            stash: Stash::default(),
            variables: BTreeSet::new(),
            ignore: Vec::new(),
        }
    }

    /// Format 1 would take a pattern, or a rule for one tool, for a key.
    pub(crate) fn ignore(&mut self, rules: &[String]) {
        self.needs_format_2 |= rules
            .iter()
            .any(|rule| rule.starts_with('/') || rule.contains(':'));
        self.ignore.extend_from_slice(rules);
    }

    pub(super) fn add_phase(&mut self, label: &str, note: Option<&str>) {
        let mut lines = vec![format!("phase: {}", yaml::quoted(label))];
        if let Some(note) = note {
            lines.push(format!("note: {}", yaml::quoted(note)));
        }
        self.add_step(&lines);
    }

    /// A comment above the next step.
    pub(crate) fn add_comment(&mut self, text: &str) {
        self.add_text(format!("  # {}\n", clean(text)));
    }

    pub(crate) fn add_call(&mut self, call: &DraftCall<'_>) {
        let mut lines = self.request_lines(call);
        if let Some(server) = &self.servers[call.server].name {
            lines.insert(0, format!("server: {}", yaml::name(server)));
        }
        lines.extend(self.lines_of(&answers_block(&call.answers)));

        let expect = match &call.response {
            Some(response) => Block::expect(call.method, response),
            None => Block::expect_status(call.status),
        };
        for line in self.lines_of(&expect) {
            match call.remark {
                Some(remark) if line.starts_with(' ') => lines.push(format!("{line}  # {remark}")),
                _ => lines.push(line),
            }
        }
        lines.extend(self.lines_of(&Block::state(&call.state)));
        self.add_step(&lines);
    }

    fn add_step(&mut self, lines: &[String]) {
        self.add_text(format!("  - {}\n", lines.join("\n    ")));
    }

    fn add_text(&mut self, text: String) {
        self.step_bytes += text.len() as u64;
        self.steps.push(self.stash.keep(text));
    }

    /// Why the routine could not be read again, if its size is a reason.
    pub(super) fn check_size(&self) -> Result<()> {
        ROUTINE_LIMIT.check(self.step_bytes)
    }

    fn lines_of(&mut self, block: &Block) -> Vec<String> {
        self.needs_format_2 |= block.needs_format_2;
        block.lines(&[])
    }

    fn request_lines(&mut self, call: &DraftCall<'_>) -> Vec<String> {
        // A request that was not kept gets a variable too, so that it fails until someone fills it in.
        let not_recorded = RawJson::from_value(&json!({"arguments": {"not_recorded": MASK}}));
        let mut params = yaml::with_only(&[], call.params.as_ref().unwrap_or(&not_recorded));
        params.remove(&[], "_meta");
        params.remove(&[], "requestState");
        self.replace_masks_with_variables(&mut params);
        self.needs_format_2 |= yaml::has_placeholder(&params);

        let Some(tool) = &call.tool else {
            self.needs_format_2 = true;
            let mut lines = vec![format!("request: {}", yaml::name(call.method))];
            if !params.entries().is_empty() {
                lines.push(format!(
                    "params: {}",
                    yaml::inline(&yaml::writable(&params))
                ));
            }
            return lines;
        };

        let mut lines = vec![format!("call: {}", yaml::name(&tool.replace("${", "$${")))];
        lines.extend(self.arguments_line(&params.part(&["arguments"])));
        if let Some(inputs) = params.get(&["inputResponses"]) {
            lines.push(format!(
                "inputs: {}",
                yaml::inline(&yaml::writable(&RawJson::new(inputs)))
            ));
        }
        let task = params.part(&["task"]);
        if !task.is_null() {
            self.needs_format_2 = true;
            lines.push(format!("task: {}", yaml::inline(&yaml::writable(&task))));
        }
        lines
    }

    fn arguments_line(&mut self, arguments: &RawJson) -> Option<String> {
        if arguments.is_null() || (arguments.is_object() && arguments.entries().is_empty()) {
            return None;
        }
        if !raw_arguments::are_needed_for(arguments) {
            return Some(format!("arguments: {}", yaml::inline(arguments)));
        }
        self.needs_format_2 = true;
        Some(format!(
            "raw_arguments: {}",
            yaml::quoted(&raw_arguments::encode(arguments))
        ))
    }

    fn replace_masks_with_variables(&mut self, params: &mut RawJson) {
        params.edit_leaves("", |key, leaf| {
            if let Value::String(text) = leaf
                && text.contains(MASK)
            {
                let name = variable_for_masked(key);
                *text = text.replace(MASK, &reference_to(&name));
                self.variables.insert(name);
            }
        });
    }

    /// The comments are for the person who edits the file.
    fn lines_before_steps(&self) -> Vec<String> {
        let mut lines = self.heading_lines();
        lines.push(
            "variables:  # NAME: default, used as ${NAME}; --set NAME=VALUE overrules it".into(),
        );
        for name in &self.variables {
            let name = yaml::name(name);
            lines.push(format!(
                "  {name}:  # was masked; give it with --set or in the environment"
            ));
        }
        let rules = yaml::inline(&RawJson::from_value(&json!(self.ignore)));
        lines.push(format!(
            "ignore: {rules}  # keys, paths or /patterns/ that may differ, such as created_at"
        ));
        lines
    }

    /// Notes that the run's own folder stands where the recording had another.
    pub(crate) fn note_moved_folder(&mut self) {
        self.has_moved_folder = true;
    }

    /// The routine up to `variables`.
    fn heading_lines(&self) -> Vec<String> {
        let has_names = self.servers.iter().any(|server| server.name.is_some());
        let target = if has_names && self.has_moved_folder {
            "--config SERVERS_FILE --replace 'FOLDER_IN_THAT_FILE=${TMP}'"
        } else if has_names {
            "--config SERVERS_FILE"
        } else {
            "-- SERVER_COMMAND"
        };
        let format = if self.needs_format_2 {
            LATEST_FORMAT
        } else {
            FORMAT
        };
        let mut lines = vec![
            format!("# Run it with: mcp-trace replay THIS_FILE {target}"),
            format!("format: {format}"),
            format!("name: {}", yaml::name(&self.name)),
            format!("goal: {}", yaml::quoted(&self.goal)),
        ];
        let Some(RoutineServer {
            introduction: usual,
            ..
        }) = self.servers.first()
        else {
            return lines;
        };

        lines.push(format!("protocol: {}", yaml::quoted(&usual.version)));
        if usual.capabilities != json!({}) {
            let capabilities = yaml::inline(&RawJson::from_value(&usual.capabilities));
            lines.push(format!("capabilities: {capabilities}"));
        }
        if usual.skips_handshake {
            lines.push("handshake: false".into());
        }
        lines.extend(servers_block(&self.servers, usual).lines(&[]));
        lines
    }
}

/// The routine's YAML.
impl fmt::Display for Draft {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.lines_before_steps() {
            writeln!(out, "{line}")?;
        }
        if self.steps.is_empty() {
            return writeln!(out, "steps: []");
        }
        writeln!(out, "steps:")?;
        for text in self.steps.iter().filter_map(Lazy::get) {
            out.write_str(&text)?;
        }
        Ok(())
    }
}

/// The servers to which the client did not introduce itself in the usual way.
fn servers_block(servers: &[RoutineServer], usual: &Introduction) -> Block {
    let mut block = Block::new("servers");
    for RoutineServer { name, introduction } in servers {
        let mut keys = json!({});
        if introduction.version != usual.version {
            keys["protocol"] = introduction.version.as_str().into();
        }
        if introduction.capabilities != usual.capabilities {
            keys["capabilities"] = introduction.capabilities.clone();
        }
        if introduction.skips_handshake != usual.skips_handshake {
            keys["handshake"] = (!introduction.skips_handshake).into();
        }
        if let Some(name) = name
            && introduction != usual
        {
            block.add(name, &RawJson::from_value(&keys));
        }
    }
    block
}

fn answers_block(answers: &[RoutineAnswer]) -> Block {
    let mut by_method = BTreeMap::<&str, Vec<RawJson>>::new();
    for answer in answers {
        if answer.method != methods::PING {
            let results = by_method.entry(&answer.method).or_default();
            results.push(yaml::writable(&answer.result));
        }
    }

    let mut block = Block::new("answers");
    for (method, results) in by_method {
        block.add(method, &RawJson::list(&results));
    }
    block
}

fn variable_for_masked(key: &str) -> String {
    let upper = key.to_ascii_uppercase();
    let name = upper.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{MASKED_VARIABLE_PREFIX}{name}")
}
