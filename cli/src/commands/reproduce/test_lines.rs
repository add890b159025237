//! What to paste in order to run a new routine: a command, and a test for `cargo test`.

use std::collections::BTreeMap;
use std::path::Path;

use mcp_trace_core::error::Result;
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::replay::{Options, Source};
use mcp_trace_reconstruct::text::{clean, shell_word};

use crate::clients::ServerLaunch;
use crate::flags::{LiveFlags, SHELL};

pub(super) struct TestLines<'a> {
    flags: &'a LiveFlags,
    routine: String,
    /// By name, if they are from `--config`.
    configured: BTreeMap<String, ServerLaunch>,
    /// A server's arguments and variables may hold its credentials.
    redactor: Redactor,
}

impl<'a> TestLines<'a> {
    pub(super) fn new(
        flags: &'a LiveFlags,
        source: &Source,
        options: &Options,
        routine: &Path,
    ) -> Result<Self> {
        Ok(Self {
            flags,
            routine: routine.display().to_string(),
            configured: flags.configured_servers(source, options)?,
            redactor: system::masking_rules()?,
        })
    }

    /// `name` is the routine's.
    pub(super) fn text(&self, name: &str) -> String {
        let mut lines = vec![
            String::new(),
            "To run it:".into(),
            format!("  {}", self.command()),
        ];
        lines.push(String::new());
        lines.push(
            "To run it in `cargo test`, with mcp-trace-reconstruct as a dev-dependency:".into(),
        );
        lines.push(String::new());
        lines.push("#[test]".into());
        lines.push(format!(
            "fn {}() -> Result<(), mcp_trace_reconstruct::Error> {{",
            identifier("reproduces", name)
        ));
        lines.extend(self.test_body().iter().map(|line| format!("    {line}")));
        lines.push("}".into());
        lines
            .iter()
            .map(|line| clean(&self.redactor.masked(line)).into_owned() + "\n")
            .collect()
    }

    fn command(&self) -> String {
        let mut words = vec![
            "mcp-trace".to_owned(),
            "replay".into(),
            self.routine.clone(),
        ];
        if let Some(reset) = &self.flags.reset {
            words.extend(["--reset".into(), reset.clone()]);
        }
        if let Some(config) = &self.flags.config {
            words.extend(["--config".into(), config.display().to_string()]);
            // The routine has the new text already, but the configuration does not.
            for replacement in &self.flags.variations.replace {
                if replacement.leads_to_run_folder() {
                    words.extend([
                        "--replace".into(),
                        format!("{}={}", replacement.old, replacement.new),
                    ]);
                }
            }
        } else {
            words.push("--".into());
            words.extend(self.only_server().command);
        }
        let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        words.join(" ")
    }

    fn only_server(&self) -> ServerLaunch {
        let words = self.flags.command.iter();
        ServerLaunch {
            command: words
                .map(|word| word.to_string_lossy().into_owned())
                .collect(),
            ..ServerLaunch::default()
        }
    }

    fn test_body(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let run = if self.configured.len() > 1 {
            let mut pairs = Vec::new();
            for (name, launch) in &self.configured {
                let variable = identifier("server", name);
                lines.extend(self.command_lines(&variable, launch));
                pairs.push(format!("({name:?}, {variable})"));
            }
            format!("run_with_servers([{}])", pairs.join(", "))
        } else {
            let from_command = self.only_server();
            lines.extend(self.command_lines(
                "server",
                self.configured.values().next().unwrap_or(&from_command),
            ));
            "run(server)".to_owned()
        };

        if let Some(reset) = &self.flags.reset {
            let [shell, flag] = SHELL;
            lines.push(format!(
                "let mut reset = std::process::Command::new({shell:?});"
            ));
            lines.push(format!("reset.args([{flag:?}, {reset:?}]);"));
        }
        lines.push(format!(
            "mcp_trace_reconstruct::Replay::load({:?})?",
            self.routine
        ));
        if self.flags.reset.is_some() {
            lines.push("    .reset(reset)".into());
        }
        lines.push(format!("    .{run}?"));
        lines.push("    .assert_matches();".into());
        lines.push("Ok(())".into());
        lines
    }

    fn command_lines(&self, variable: &str, launch: &ServerLaunch) -> Vec<String> {
        let Some((program, arguments)) = launch.command.split_first() else {
            return Vec::new();
        };
        let mut lines = Vec::new();
        if !arguments.is_empty() {
            lines.push(format!("{variable}.args({arguments:?});"));
        }
        for (name, value) in &launch.env {
            let masked = self.redactor.mask_field(name, value);
            let value = masked.as_ref().map_or(value, |masked| &masked.content);
            lines.push(format!("{variable}.env({name:?}, {value:?});"));
        }
        for name in &launch.unset {
            lines.push(format!("{variable}.env_remove({name:?});"));
        }
        if let Some(dir) = &launch.cwd {
            lines.push(format!(
                "{variable}.current_dir({:?});",
                dir.display().to_string()
            ));
        }

        let binding = if lines.is_empty() { "let" } else { "let mut" };
        lines.insert(
            0,
            format!(
                "{binding} {variable} = std::process::Command::new({});",
                program_expression(program)
            ),
        );
        lines
    }
}

/// Cargo builds a package's own programs for its tests, and says where they are.
fn program_expression(program: &str) -> String {
    let path = Path::new(program);
    let profile = path.parent().and_then(Path::file_name);
    if profile.is_some_and(|profile| profile == "debug" || profile == "release")
        && let Some(name) = path.file_stem()
    {
        return format!("env!(\"CARGO_BIN_EXE_{}\")", name.display());
    }
    format!("{program:?}")
}

/// The first word keeps it from being a keyword, or from beginning with a digit.
fn identifier(first_word: &str, name: &str) -> String {
    let rest = name
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{first_word}_{rest}")
}
