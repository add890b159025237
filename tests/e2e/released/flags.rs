//! Every command, argument and flag of the release, as its help shows them.

use serde_json::Map;

use super::comparison::breaches;
use super::recordings::{assert_as_in_release, assert_as_released, program};
use crate::support::{Sandbox, Value, json};

/// An entry of a help section starts at most this far in. A line further in continues one.
const MAX_ENTRY_INDENT: usize = 6;

/// The entries below a heading such as `Options:`, each joined into one line.
fn entries(help: &str, heading: &str) -> Vec<String> {
    let section = help
        .lines()
        .skip_while(|line| *line != heading)
        .skip(1)
        .take_while(|line| line.is_empty() || line.starts_with(' '));

    let mut entries: Vec<String> = Vec::new();
    for line in section.filter(|line| !line.trim().is_empty()) {
        let indent = line.len() - line.trim_start().len();
        match entries.last_mut() {
            Some(entry) if indent > MAX_ENTRY_INDENT => *entry += &format!("  {}", line.trim()),
            _ => entries.push(line.trim().into()),
        }
    }
    entries
}

/// An entry without its description, as in `-o, --output <FILE>`.
fn syntax(entry: &str) -> &str {
    entry.split("  ").next().unwrap()
}

/// The text of a note such as `[default: 50]`.
fn note<'a>(entry: &'a str, label: &str) -> Option<&'a str> {
    let (_, rest) = entry.split_once(&format!("[{label}: "))?;
    rest.split(']').next()
}

/// The default and the choices of an argument or a flag. Choices are keys, so that a new one
/// passes.
fn describe_value(entry: &str) -> Value {
    let mut description = json!({});

    // A default of several words is an explanation, which may be reworded.
    if let Some(default) = note(entry, "default")
        && !default.contains(' ')
    {
        description["default"] = json!(default);
    }
    if let Some(choices) = note(entry, "possible values") {
        for choice in choices.split(',') {
            description["choices"][choice.trim()] = json!(true);
        }
    }
    description
}

fn describe_flags(help: &str) -> Map<String, Value> {
    let mut flags = Map::new();
    for entry in entries(help, "Options:") {
        let mut flag = describe_value(&entry);
        let mut rest = syntax(&entry);
        if let Some((short, long)) = rest.split_once(", ") {
            flag["short"] = json!(short);
            rest = long;
        }

        let (name, value) = rest.split_once(' ').unwrap_or((rest, ""));
        flag["value"] = match value.chars().next() {
            None => json!("none"),
            Some('[') => json!("optional"),
            Some(_) => json!("required"),
        };
        flags.insert(name.into(), flag);
    }
    flags
}

/// Arguments go by their position. One that was required may become optional, but not the reverse.
fn describe_arguments(help: &str) -> Map<String, Value> {
    let mut arguments = Map::new();
    for (position, entry) in entries(help, "Arguments:").iter().enumerate() {
        let mut argument = describe_value(entry);
        if entry.starts_with('[') {
            argument["optional"] = json!(true);
        }
        if syntax(entry).ends_with("...") {
            argument["repeats"] = json!(true);
        }
        arguments.insert(position.to_string(), argument);
    }
    arguments
}

fn describe_command(sandbox: &Sandbox, words: &[&str]) -> Value {
    let mut command = sandbox.command(&program(), words, &[]);
    let output = command.arg("-h").output().unwrap();
    assert!(output.status.success(), "mcp-trace {words:?} -h");
    let help = String::from_utf8(output.stdout).unwrap();

    let mut subcommands = Map::new();
    for entry in entries(&help, "Commands:") {
        let name = syntax(&entry);
        if name != "help" {
            let description = describe_command(sandbox, &[words, &[name]].concat());
            subcommands.insert(name.into(), description);
        }
    }
    json!({
        "arguments": describe_arguments(&help),
        "flags": describe_flags(&help),
        "commands": subcommands,
    })
}

#[test]
fn every_released_command_and_flag_is_still_there() {
    assert_as_released("flags", &describe_command(&Sandbox::new(), &[]), &[]);
}

#[test]
fn every_command_and_flag_of_0_2_0_is_still_there() {
    let described = describe_command(&Sandbox::new(), &[]);
    assert_as_in_release("0.2.0", "flags", &described, &[]);
}

#[test]
fn a_new_flag_or_choice_passes_and_a_changed_or_missing_one_fails() {
    let flags = |lines: &str| Value::from(describe_flags(&format!("Options:\n{lines}\n")));
    let released = flags("  -f, --format <F>  How [default: a] [possible values: a, b]");

    let compatible = [
        "  -f, --format <F>  Reworded [default: a] [possible values: a, b, c]\n      --new  More",
        "  -f, --format <F>\n          On the next line [default: a] [possible values: a, b]",
    ];
    for lines in compatible {
        assert_eq!(breaches(&released, &flags(lines)), [""; 0]);
    }

    let incompatible = [
        "  -f, --form <F>  How [default: a] [possible values: a, b]",
        "      --format <F>  How [default: a] [possible values: a, b]",
        "  -f, --format  How [default: a] [possible values: a, b]",
        "  -f, --format <F>  How [default: b] [possible values: a, b]",
        "  -f, --format <F>  How [default: a] [possible values: a]",
    ];
    for lines in incompatible {
        assert_eq!(breaches(&released, &flags(lines)).len(), 1, "{lines}");
    }
}
