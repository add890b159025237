//! Puts new expectations into a routine's text, and leaves its comments and its layout alone.

use std::collections::HashMap;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use serde_json::Value;

use super::write::{expect_lines, state_lines};
use super::{Routine, line_of};
use crate::replay::report::{Report, Verdict};

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// The end of the lines from `start` on that are indented at least this far. Comments behind them belong to what follows.
fn block_end(lines: &[String], start: usize, depth: usize) -> usize {
    let content = (start..lines.len())
        .filter(|&at| !lines[at].trim().is_empty() && !lines[at].trim().starts_with('#'));
    content
        .take_while(|&at| indentation(&lines[at]) >= depth)
        .last()
        .map_or(start, |at| at + 1)
}

/// Replaces or adds one key of the step whose first key is on line `first`.
fn set_block(lines: &mut Vec<String>, first: usize, key: &str, block: Vec<String>) -> Result<()> {
    let depth = lines[first].len() - lines[first].trim_start_matches([' ', '-']).len();
    if lines[first][depth..].starts_with(['{', '*', '[']) || lines[first].starts_with("steps") {
        bail!(
            "line {}: only a step with a key on each line can be updated",
            first + 1
        );
    }
    let end = block_end(lines, first + 1, depth);
    let has_key = |&at: &usize| {
        (at == first || indentation(&lines[at]) == depth)
            && lines[at]
                .get(depth..)
                .is_some_and(|rest| rest.starts_with(&format!("{key}:")))
    };
    let old = (first..end)
        .find(has_key)
        .map_or(end..end, |at| at..block_end(lines, at + 1, depth + 1));
    let mut new: Vec<_> = block
        .iter()
        .map(|line| format!("{}{line}", " ".repeat(depth)))
        .collect();
    if old.start == first {
        let rest = new
            .first()
            .map_or(format!("{key}:"), |line| line[depth..].to_owned());
        new.splice(
            ..new.len().min(1),
            [format!("{}{rest}", &lines[first][..depth])],
        );
    }
    lines.splice(old, new);
    Ok(())
}

impl Routine {
    pub(crate) fn updated(
        &self,
        report: &Report,
        given: &HashMap<String, String>,
        mask: &dyn Fn(String) -> String,
    ) -> Result<String> {
        let mut lines: Vec<_> = self.text.lines().map(String::from).collect();
        let names = self
            .document
            .variables
            .iter()
            .flatten()
            .map(|(name, _)| name);
        let values: Vec<_> = names
            .filter_map(|name| {
                Some((
                    name,
                    self.variable(name, given)?
                        .as_str()
                        .filter(|text| text.len() > 2)?
                        .to_owned(),
                ))
            })
            .collect();
        let with_variables = |block: Vec<String>| {
            let restore = |line: String| {
                values
                    .iter()
                    .fold(line, |line, (name, value)| match line.split_once(": \"") {
                        Some((key, rest)) => {
                            format!("{key}: \"{}", rest.replace(value, &format!("${{{name}}}")))
                        }
                        None => line,
                    })
            };
            block.into_iter().map(restore).collect()
        };
        // From the end, so that the lines of earlier steps stay where they were.
        for outcome in report
            .steps
            .iter()
            .rev()
            .filter(|step| step.verdict == Verdict::Mismatched)
        {
            let (Some((_, step)), Some(reply)) = (
                self.steps().find(|(number, _)| *number == outcome.step),
                &outcome.live,
            ) else {
                continue;
            };
            let first = line_of(step).saturating_sub(1).min(lines.len() - 1);
            let is_state = |difference: &&crate::compare::Difference| {
                difference.path.to_string().starts_with("state")
            };
            if outcome
                .differences
                .iter()
                .any(|difference| is_state(&difference))
            {
                set_block(
                    &mut lines,
                    first,
                    "state",
                    with_variables(state_lines(&outcome.live_state)),
                )?;
            }
            if !outcome
                .differences
                .iter()
                .all(|difference| is_state(&difference))
            {
                let reply: Value =
                    serde_json::from_str(&mask(reply.to_string())).unwrap_or_default();
                set_block(
                    &mut lines,
                    first,
                    "expect",
                    with_variables(expect_lines(&reply)),
                )?;
            }
        }
        let newline = if self.text.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        Self::parse(lines.join(newline) + newline)
            .map(|routine| routine.text)
            .context("its layout is too unusual to edit")
    }
}
