//! Differences as text.

use std::fmt::{self, Write};
use std::time::Instant;

use mcp_trace_core::json::compare::changed_blocks;
use mcp_trace_core::path::Path;
use serde_json::Value;

use super::{AlignedStep, Diff, PairStatus};
use crate::difference::{ALIGNMENT_TIME, Difference, Ignored, differences};
use crate::exact;
use crate::text::{Style, Tone, clean, clip, count, shell_word};

/// The most differing steps that `Display` shows.
const DEFAULT_MAX_STEPS: usize = 50;
/// The most differences shown for one step.
const MAX_DIFFERENCES: usize = 12;
/// The most changed lines shown for one text.
const MAX_LINES: usize = 20;
const MAX_LINE_CHARS: usize = 200;
const MAX_VALUE_CHARS: usize = 120;
/// Two values that begin with more equal characters are shown from a later point,
const MAX_SHARED_CHARS: usize = 60;
/// which is this far before they diverge.
const CONTEXT_CHARS: usize = 20;
const MAX_SUGGESTED_RULES: usize = 10;

/// Differences stand beneath their step.
const INDENT: &str = "      ";

/// A diff as text.
pub struct DiffReport<'a> {
    /// What is shown.
    pub diff: &'a Diff,
    /// How it is shown.
    pub style: Style,
    /// The most differing steps to show.
    pub max_steps: usize,
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = DiffReport {
            diff: self,
            style: Style::default(),
            max_steps: DEFAULT_MAX_STEPS,
        };
        report.fmt(f)
    }
}

impl fmt::Display for DiffReport<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let diff = self.diff;
        writeln!(out, "A  {}", clean(&diff.id_a))?;
        writeln!(out, "B  {}\n", clean(&diff.id_b))?;

        if let Some(first) = diff.differing().next() {
            let heading = self.style.paint(Tone::Strong, "First divergence at");
            writeln!(out, "{heading} {}: {}\n", step_numbers(first), first.title)?;
        }
        for step in diff.differing().take(self.max_steps) {
            write_step(out, step, self.style)?;
        }
        let left_out = diff.differing_steps().saturating_sub(self.max_steps);
        if left_out > 0 {
            writeln!(out, "and {left_out} more; --limit shows them")?;
        }

        write_totals(out, diff)?;
        for caveat in &diff.caveats {
            let warning = format!("Not compared in {caveat}");
            writeln!(out, "{}", self.style.paint(Tone::Warning, warning))?;
        }
        for note in &diff.findings.unmatched {
            writeln!(out, "{}", self.style.paint(Tone::Warning, clean(note)))?;
        }
        if let Some(advice) = suggestion(&diff.findings.suggested_rules) {
            writeln!(out, "{advice}")?;
        }
        Ok(())
    }
}

/// `A step 4, B step 6`, behind the server if there are several.
fn step_numbers(step: &AlignedStep) -> String {
    let mut sides = Vec::new();
    if let Some(origin) = &step.origin {
        sides.push(clean(&origin.server).into_owned());
    }
    if let Some(number) = step.step_a {
        sides.push(format!("A step {number}"));
    }
    if let Some(number) = step.step_b {
        sides.push(format!("B step {number}"));
    }
    sides.join(", ")
}

fn write_step(out: &mut dyn Write, step: &AlignedStep, style: Style) -> fmt::Result {
    let label = match step.status {
        PairStatus::OnlyA => style.paint(Tone::Bad, "- only in A"),
        PairStatus::OnlyB => style.paint(Tone::Good, "+ only in B"),
        PairStatus::Changed | PairStatus::Same => style.paint(Tone::Warning, "~ changed  "),
    };
    writeln!(out, "{label}  {}: {}", step_numbers(step), step.title)?;
    write_differences(out, &step.differences, style)
}

fn write_totals(out: &mut dyn Write, diff: &Diff) -> fmt::Result {
    let same = diff.count(PairStatus::Same);
    if diff.is_empty() {
        let requests = count(same, "request");
        if diff.caveats.is_empty() {
            return writeln!(out, "No difference in {requests}.");
        }
        return writeln!(
            out,
            "No difference in what could be compared of {requests}."
        );
    }

    let changed = diff.count(PairStatus::Changed);
    let only_a = diff.count(PairStatus::OnlyA);
    let only_b = diff.count(PairStatus::OnlyB);
    writeln!(
        out,
        "\n{same} the same, {changed} changed, {only_a} only in A, {only_b} only in B"
    )
}

/// The advice on how to leave out what looks like times and random ids, if there are any.
pub(crate) fn suggestion(rules: &[String]) -> Option<String> {
    let flags: Vec<_> = rules
        .iter()
        .take(MAX_SUGGESTED_RULES)
        .map(|rule| format!("--ignore {}", shell_word(rule)))
        .collect();
    if flags.is_empty() {
        return None;
    }
    Some(format!(
        "Some of these look like times or random ids. To leave them out: {}",
        clean(&flags.join(" "))
    ))
}

/// How what is at a path has changed, as the indented lines that `diff` would print.
pub fn change_lines(path: &Path, old: Option<&Value>, new: Option<&Value>, style: Style) -> String {
    let mut found = differences(path.clone(), old, new, &Ignored::default());
    // A comparison passes over some changes, such as that from a value to its mask.
    if found.is_empty() {
        found.push(Difference {
            path: path.clone(),
            a: old.cloned(),
            b: new.cloned(),
        });
    }
    let mut lines = String::new();
    // Writing to a string cannot fail.
    let _ = write_differences(&mut lines, &found, style);
    lines
}

/// Writes the differences of one step, indented.
pub(crate) fn write_differences(
    out: &mut dyn Write,
    differences: &[Difference],
    style: Style,
) -> fmt::Result {
    for difference in differences.iter().take(MAX_DIFFERENCES) {
        let path = difference.path.to_string();
        write!(out, "{INDENT}{}:", clean(&path))?;
        match changed_lines(difference) {
            Some(lines) => write_changed_lines(out, &lines, style)?,
            None => write_values(out, difference, style)?,
        }
    }

    let left_out = differences.len().saturating_sub(MAX_DIFFERENCES);
    if left_out > 0 {
        writeln!(
            out,
            "{INDENT}and {left_out} more; --format json has them all"
        )?;
    }
    Ok(())
}

/// Writes both sides. Long ones begin shortly before the first character in which they differ.
fn write_values(out: &mut dyn Write, difference: &Difference, style: Style) -> fmt::Result {
    let a = value_text(difference.a.as_ref());
    let b = value_text(difference.b.as_ref());

    let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > MAX_SHARED_CHARS {
        shared - CONTEXT_CHARS
    } else {
        0
    };

    let a = style.paint(Tone::Bad, excerpt(&a, skipped));
    let b = style.paint(Tone::Good, excerpt(&b, skipped));
    writeln!(out, " {a} → {b}")
}

fn value_text(value: Option<&Value>) -> String {
    match value {
        Some(value) => exact::to_text(value),
        None => "(nothing)".into(),
    }
}

fn excerpt(text: &str, skipped_chars: usize) -> String {
    if skipped_chars == 0 {
        return clip(text, MAX_VALUE_CHARS);
    }
    let rest: String = text.chars().skip(skipped_chars).collect();
    clip(&format!("…{rest}"), MAX_VALUE_CHARS)
}

/// A line that only one of two texts has.
struct ChangedLine<'a> {
    is_in_a: bool,
    /// Counted from 1, in its own text.
    number: usize,
    text: &'a str,
}

/// `None` unless both sides are texts, and one has several lines.
fn changed_lines(difference: &Difference) -> Option<Vec<ChangedLine<'_>>> {
    let a: Vec<_> = difference.a.as_ref()?.as_str()?.split('\n').collect();
    let b: Vec<_> = difference.b.as_ref()?.as_str()?.split('\n').collect();
    if a.len() == 1 && b.len() == 1 {
        return None;
    }

    let mut changed = Vec::new();
    for block in changed_blocks(&a, &b, Instant::now() + ALIGNMENT_TIME) {
        for index in block.old {
            changed.push(ChangedLine {
                is_in_a: true,
                number: index + 1,
                text: a[index],
            });
        }
        for index in block.new {
            changed.push(ChangedLine {
                is_in_a: false,
                number: index + 1,
                text: b[index],
            });
        }
    }
    Some(changed)
}

fn write_changed_lines(
    out: &mut dyn Write,
    lines: &[ChangedLine<'_>],
    style: Style,
) -> fmt::Result {
    writeln!(out)?;
    for line in lines.iter().take(MAX_LINES) {
        let text = format!("{:>5} {}", line.number, clip(line.text, MAX_LINE_CHARS));
        let text = if line.is_in_a {
            style.paint(Tone::Bad, format!("-{text}"))
        } else {
            style.paint(Tone::Good, format!("+{text}"))
        };
        writeln!(out, "{INDENT}{text}")?;
    }

    let left_out = lines.len().saturating_sub(MAX_LINES);
    if left_out > 0 {
        writeln!(out, "{INDENT}and {left_out} more lines")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::path::Path;

    use super::*;

    fn written(a: &str, b: &str) -> String {
        let difference = Difference {
            path: Path::key("text"),
            a: Some(a.into()),
            b: Some(b.into()),
        };
        let mut text = String::new();
        write_differences(&mut text, &[difference], Style::default()).unwrap();
        text
    }

    #[test]
    fn a_text_of_several_lines_shows_only_those_that_changed() {
        assert_eq!(
            written("one\ntwo\nthree", "one\n2\nthree"),
            "      text:\n      -    2 two\n      +    2 2\n"
        );
    }

    #[test]
    fn long_values_are_shown_from_shortly_before_they_diverge() {
        let shared = "x".repeat(100);
        let context = "x".repeat(CONTEXT_CHARS);
        assert_eq!(
            written(&format!("{shared}a"), &format!("{shared}b")),
            format!("      text: …{context}a\" → …{context}b\"\n")
        );
    }
}
