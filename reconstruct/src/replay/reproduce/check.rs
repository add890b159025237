//! Runs a routine that has just been written, to see that it is the test that it should be.

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::Status;
use serde_json::Value;

use super::failure::FailureKind;
use super::first_difference;
use super::runner::Runner;
use crate::replay::guard::Guard;
use crate::replay::options::Options;
use crate::replay::plan::plan;
use crate::replay::replayer::report_on;
use crate::replay::report::{Report, StepVerdict};
use crate::replay::script::{Polls, Script};
use crate::replay::setting::Setting;
use crate::replay::source::Source;
use crate::routine::Routine;
use crate::varying::{Clock, times_in};

/// Fails with the reason for a doubt. `setting` is that of the recording.
pub(super) fn check_routine(
    text: &str,
    kind: FailureKind,
    setting: &Setting<'_>,
    runner: &mut Runner<'_>,
) -> Result<()> {
    let source = Source::Routine(Box::new(Routine::parse(text.to_owned())?));
    let options = Options::default();
    let mut script = plan(&source, &options, Polls::AreSteps).context("it cannot be run")?;
    let mut steps = script.steps.iter();
    if let Some(name) = steps.find_map(|step| step.unset_variable()) {
        bail!(
            "it has not been run, since it needs a value for {name}. A secret is never written into \
             it: put a made-up one under its `variables`, or set {name} in the environment"
        );
    }
    // That spares a long wait for a server that is known to keep silent.
    if let Some(last) = script.steps.last_mut()
        && kind == FailureKind::NoAnswer
    {
        last.turn.status = Status::Unfinished;
    }

    let roles = script.roles();
    let routine = Setting {
        source: &source,
        options: setting.options,
        script,
        target: setting.target,
        redactor: setting.redactor.clone(),
        guard: Guard::new(None),
        wants_folder: true,
    };
    let trial = runner
        .run_in(&routine, roles, runner.fewest)
        .context("it could not be run")?;
    check_verdicts(&report_on(&routine, &trial, None), kind)?;
    check_times(&routine.script, &trial.clock(&routine.script))
}

/// One for an error must fail at its last step alone. The others must pass, since here they expect the
/// wrong value, or no answer.
fn check_verdicts(report: &Report, kind: FailureKind) -> Result<()> {
    for (index, step) in report.steps().iter().enumerate() {
        let must_fail = kind == FailureKind::Error && index + 1 == report.steps().len();
        let has_failed = step.verdict == StepVerdict::Mismatched;
        if has_failed && !must_fail {
            let difference = first_difference(report);
            bail!("when it was run, it differed at {}", difference.trim_end());
        }
        if must_fail && !has_failed {
            bail!("when it was run, it passed");
        }
    }
    Ok(())
}

/// No run of today can show whether a date is fixed, or 30 days from whenever it is asked for.
fn check_times(script: &Script, clock: &Clock) -> Result<()> {
    let steps = script.steps.iter();
    let expected: Value = steps.filter_map(|step| step.turn.reply.get()).collect();
    let times = times_in(&expected).into_iter();
    if let Some(time) = times.filter(|time| clock.may_be_reckoned(time)).min() {
        bail!(
            "it expects {time}; if that moves with the day of the run, write ${{any:time}} there"
        );
    }
    Ok(())
}
