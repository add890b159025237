//! Accepts a replay's results as the expected ones, by rewriting the file that was replayed.

mod export;
mod routine;

use std::path::Path;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::files::{self, Durability};

use super::replayer::RunDetails;
use super::report::{Report, StepNote, StepVerdict};
use super::source::Source;
use crate::sources::import;

/// Rewrites the routine or the export at `path`, and returns how many of its steps have changed. Each
/// new response is masked as the recorder would mask it.
pub fn update(path: &Path, report: &Report, details: &RunDetails<'_>) -> Result<usize> {
    let refusal = format!("{} was not updated", path.display());
    check_all_are_known(report, details).context(&refusal)?;

    let old = import::read_text(path)?;
    let mut changed_steps = report.mismatched();
    let new = if let Source::Routine(routine) = details.setting.source {
        let updates = routine::updates(routine, report, details);
        changed_steps = updates.len();
        let given = details.setting.options.variable_values();
        routine
            .updated(&updates, &given)
            .context(&refusal)?
            .into_bytes()
    } else {
        export::export_like(&old, &export::updated_sessions(report, details)?)
            .cannot("write", path)?
    };
    if changed_steps == 0 {
        return Ok(0);
    }
    if count_masks(&new) < count_masks(old.as_bytes()) {
        bail!(
            "{refusal}: the new results would show values that it masks; set MCP_TRACE_REDACT to the \
             rules that it was exported with, or export the new run"
        );
    }

    let permissions = path.metadata().cannot("read", path)?.permissions();
    files::replace(path, &new, Durability::PowerCut)?;
    std::fs::set_permissions(path, permissions).cannot("write", path)?;
    Ok(changed_steps)
}

/// Fails if a step would still fail afterwards, since there is no result to accept for it.
fn check_all_are_known(report: &Report, details: &RunDetails<'_>) -> Result<()> {
    let learned = details.learned.as_ref();
    for (index, step_report) in report.steps().iter().enumerate() {
        if step_report.verdict != StepVerdict::Mismatched {
            continue;
        }
        let step = step_report.step;
        if let Some(endings) = learned.and_then(|learned| learned.endings_of(index)) {
            bail!("step {step}: {}", StepNote::Unsteady(endings));
        }
        if learned.is_some_and(|learned| learned.has_grown(index)) {
            bail!(
                "step {step} gave more in the second run than in the first; give each run the same \
                 start with --reset COMMAND"
            );
        }
        match step_report.note() {
            Some(StepNote::Unanswered(_) | StepNote::AnsweredLate) => {
                bail!("step {step} got no answer")
            }
            Some(
                note @ (StepNote::NotSent { .. }
                | StepNote::NothingToBind(_)
                | StepNote::StateUnknown(_)),
            ) => {
                bail!("step {step}: {note}")
            }
            _ => {}
        }
    }
    Ok(())
}

fn count_masks(text: &[u8]) -> usize {
    memchr::memmem::find_iter(text, names::MASK).count()
}
