//! A report as text: a line for each step, then a summary.

use std::fmt::{self, Write};

use super::Report;
use super::note::StepNote;
use super::step::{StepReport, StepVerdict};
use crate::text::{self, Style, Tone, clean};

pub(super) fn write_report(out: &mut dyn Write, report: &Report, style: Style) -> fmt::Result {
    write_steps(out, &report.steps, style)?;
    writeln!(out)?;
    if let Some(first) = report.mismatched_steps().next() {
        write_first_mismatch(out, first, style)?;
    }
    write_totals(out, report)?;
    write_notes(out, report)
}

fn write_steps(out: &mut dyn Write, steps: &[StepReport], style: Style) -> fmt::Result {
    let mut last_reason = None;
    for step in steps {
        writeln!(out, "{}", step_line(step, style).trim_end())?;

        // Many steps may be skipped for one reason, which is given once.
        if let Some(StepNote::Skipped(reason)) = step.note() {
            if last_reason == Some(reason) {
                continue;
            }
            last_reason = Some(reason);
        }
        out.write_str(&step.details(style))?;
    }
    Ok(())
}

fn step_line(step: &StepReport, style: Style) -> String {
    let number = match step.step {
        0 => String::new(),
        number => number.to_string(),
    };
    let verdict = match step.verdict {
        StepVerdict::Matched => style.paint(Tone::Good, "match   "),
        StepVerdict::Mismatched => style.paint(Tone::Bad, "MISMATCH"),
        StepVerdict::Skipped => style.paint(Tone::Warning, "skipped "),
        StepVerdict::Setup => style.paint(Tone::Faint, "setup   "),
        StepVerdict::Planned => style.paint(Tone::Faint, "planned "),
    };
    let duration = step.duration_ms.map(text::duration).unwrap_or_default();
    let duration = style.paint(Tone::Faint, duration);
    format!("{number:>4}  {verdict}  {}  {duration}", step.label())
}

fn write_first_mismatch(out: &mut dyn Write, step: &StepReport, style: Style) -> fmt::Result {
    let heading = style.paint(Tone::Strong, "First mismatch at");
    write!(out, "{heading} step {}: {}", step.step, step.label())?;
    if let Some(difference) = step.differences.first() {
        write!(out, ", at {}", clean(&difference.path.to_string()))?;
    }
    writeln!(out)
}

fn write_totals(out: &mut dyn Write, report: &Report) -> fmt::Result {
    let skipped = report.skipped();
    let planned = report.count(StepVerdict::Planned);
    if planned > 0 {
        let setup = report.count(StepVerdict::Setup);
        return writeln!(
            out,
            "Dry run: {planned} to compare, {setup} for setup, {skipped} skipped"
        );
    }

    let matched = report.matched();
    let mismatched = report.mismatched();
    let rate = match report.match_rate() {
        // Rounded down, so that one mismatch in thousands does not read as 100%.
        Some(rate) => format!("{}% match", (rate * 1000.0).floor() / 10.0),
        None => "nothing was compared".to_owned(),
    };
    writeln!(
        out,
        "{matched} matched, {mismatched} mismatched, {skipped} skipped: {rate}"
    )
}

fn write_notes(out: &mut dyn Write, report: &Report) -> fmt::Result {
    let mut notes = [&report.notes.remarks[..], &report.notes.advice].concat();
    match report.recorded_as.as_slice() {
        [] => {}
        [id] => notes.push(format!("This run is recorded as session {id}.")),
        ids => notes.push(format!(
            "This run is recorded as the sessions {}.",
            ids.join(", ")
        )),
    }

    for note in notes {
        writeln!(out, "{}", clean(&note))?;
    }
    Ok(())
}
