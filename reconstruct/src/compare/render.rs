//! Differences as text.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use serde_json::Value;

use super::{AlignedStep, Diff, Difference, Verdict};
use crate::text::{Style, Tone, clean, clip};

const MAX_DIFFERENCES: usize = 12;
const MAX_LINES: usize = 20;

/// Two long texts from shortly before the first character in which they differ.
fn from_divergence(a: &str, b: &str) -> [String; 2] {
    let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > 60 { shared - 20 } else { 0 };
    [a, b].map(|text| {
        clip(
            &format!(
                "{}{}",
                if skipped > 0 { "…" } else { "" },
                text.chars().skip(skipped).take(200).collect::<String>()
            ),
            120,
        )
    })
}

pub(crate) fn write_differences(
    out: &mut dyn Write,
    differences: &[Difference],
    style: Style,
) -> fmt::Result {
    for difference in differences.iter().take(MAX_DIFFERENCES) {
        let path = clean(&difference.path.to_string()).into_owned();
        let Some(lines) = difference.changed_lines() else {
            let [a, b] = [&difference.a, &difference.b]
                .map(|side| side.as_ref().map_or("(nothing)".into(), Value::to_string));
            let [a, b] = from_divergence(&a, &b);
            writeln!(
                out,
                "      {path}: {} → {}",
                style.paint(Tone::Bad, a),
                style.paint(Tone::Good, b)
            )?;
            continue;
        };
        writeln!(out, "      {path}:")?;
        for (sign, number, line) in lines.iter().take(MAX_LINES) {
            writeln!(
                out,
                "      {}",
                style.paint(
                    if *sign == '-' { Tone::Bad } else { Tone::Good },
                    format_args!("{sign}{number:>5} {}", clip(line, 200))
                )
            )?;
        }
        if lines.len() > MAX_LINES {
            writeln!(out, "      and {} more lines", lines.len() - MAX_LINES)?;
        }
    }
    if differences.len() > MAX_DIFFERENCES {
        writeln!(
            out,
            "      and {} more; --format json has them all",
            differences.len() - MAX_DIFFERENCES
        )?;
    }
    Ok(())
}

pub(super) fn suggested_rules<'a>(
    differences: impl Iterator<Item = &'a Difference>,
) -> BTreeSet<String> {
    differences.filter_map(Difference::suggested_rule).collect()
}

/// The flags to paste for what looks like times and random ids.
pub(crate) fn suggestion<'a>(differences: impl Iterator<Item = &'a Difference>) -> Option<String> {
    let flags: Vec<_> = suggested_rules(differences)
        .iter()
        .take(10)
        .map(|rule| format!("--ignore {}", crate::text::shell_word(rule)))
        .collect();
    (!flags.is_empty()).then(|| {
        format!(
            "Some of these look like times or random ids. To leave them out: {}",
            clean(&flags.join(" "))
        )
    })
}

impl AlignedStep {
    fn place(&self) -> String {
        let side =
            |(name, step): (&str, Option<u64>)| step.map(|step| format!("{name} step {step}"));
        [("A", self.step_a), ("B", self.step_b)]
            .into_iter()
            .filter_map(side)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Diff {
    /// The report, showing up to `limit` differing steps.
    #[doc(hidden)]
    pub fn write(&self, out: &mut dyn Write, style: Style, limit: usize) -> fmt::Result {
        writeln!(
            out,
            "A  {}\nB  {}\n",
            clean(&self.ids[0]),
            clean(&self.ids[1])
        )?;
        if let Some(first) = self.differing().next() {
            writeln!(
                out,
                "{} {}: {}\n",
                style.paint(Tone::Strong, "First divergence at"),
                first.place(),
                first.title
            )?;
        }
        for step in self.differing().take(limit) {
            let (tone, label) = match step.kind {
                Verdict::OnlyA => (Tone::Bad, "- only in A"),
                Verdict::OnlyB => (Tone::Good, "+ only in B"),
                _ => (Tone::Warning, "~ changed  "),
            };
            writeln!(
                out,
                "{}  {}: {}",
                style.paint(tone, label),
                step.place(),
                step.title
            )?;
            write_differences(out, &step.differences, style)?;
        }
        if self.differing_steps() > limit {
            writeln!(
                out,
                "and {} more; --limit shows them",
                self.differing_steps() - limit
            )?;
        }
        let count = |kind| self.steps.iter().filter(|step| step.kind == kind).count();
        let [same, changed, only_a, only_b] = [
            Verdict::Same,
            Verdict::Changed,
            Verdict::OnlyA,
            Verdict::OnlyB,
        ]
        .map(count);
        match self.is_empty() {
            true => writeln!(
                out,
                "No difference in {}.",
                crate::text::count(same, "request")
            )?,
            false => writeln!(
                out,
                "\n{same} the same, {changed} changed, {only_a} only in A, {only_b} only in B"
            )?,
        }
        self.caveats.iter().try_for_each(|caveat| {
            writeln!(
                out,
                "{}",
                style.paint(Tone::Warning, format_args!("Not compared in {caveat}"))
            )
        })?;
        suggestion(self.steps.iter().flat_map(|step| &step.differences))
            .map_or(Ok(()), |advice| writeln!(out, "{advice}"))
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, Style::default(), 50)
    }
}
