//! From a recorded failure to the shortest routine that shows it.
//!
//! `target` chooses the call. Two runs up to it show whether it fails again, and what varies. The `search`
//! then has `shrink` leave calls out for as long as `failure` finds the same failure, keeping the `sources` of each
//! id. `write` makes the routine, which `check` runs once to see that it does what it should. The
//! `runner` makes all those runs.

mod check;
mod failure;
mod runner;
mod search;
mod shrink;
mod sources;
mod target;
mod write;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use mcp_trace_core::error::Error;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Status;

pub use failure::FailureKind;
pub use target::Aim;
pub use write::MARK;

use super::error::ReplayError;
use super::learn::Learned;
use super::options::Options;
use super::plan::plan;
use super::replayer::{let_the_clock_move_on, report_on};
use super::report::{Report, SkipReason};
use super::script::{Polls, Role, Script};
use super::secrets::masked_title;
use super::server::Target;
use super::setting::Setting;
use super::source::Source;
use super::trial::{Outcome, Trial};
use crate::session::turn::is_handshake;
use crate::text::Style;
use check::check_routine;
use failure::Failure;
use runner::{Runner, shortest_telling_wait};
use search::{Failing, Found, search};
use shrink::Steps;
use write::Runs;

/// Two runs come before the search, and two after it.
pub const MIN_RUNS: usize = 4;

/// How much may be tried.
pub struct Budget<'a> {
    /// The most runs, of all kinds. It is at least [`MIN_RUNS`].
    pub runs: usize,
    /// After this long, the search begins no other run.
    pub time: Duration,
    /// Ends the work once it is set.
    pub interruption: &'a AtomicBool,
}

/// How far the work has come, before each run.
pub struct Progress {
    /// The number of the run that begins, from 1.
    pub run: usize,
    /// How many calls it makes.
    pub calls: usize,
    /// The fewest that are known to fail.
    pub fewest: usize,
}

/// Why the search has ended before its end.
#[derive(Debug)]
pub enum Stop {
    /// It has made all the runs that it may.
    Runs,
    /// Its time is up.
    Time,
    /// The caller has asked for it.
    Interrupted,
    /// A run could not be made.
    Failed(Error),
}

/// What came of it.
pub enum Reproduction {
    /// The failure happens again.
    Written(Written),
    /// It does not, or not each time.
    NotAgain {
        /// In how many of the two runs it happened.
        times: usize,
        /// Where the run without it first differed from the recording, as lines of text.
        first_difference: String,
    },
}

/// A routine that shows the failure.
pub struct Written {
    /// Its YAML.
    pub text: String,
    /// The number of its calls.
    pub calls: usize,
    /// The number of runs that were made.
    pub runs: usize,
    /// What went wrong.
    pub kind: FailureKind,
    /// What came of the failing call, on one line.
    pub summary: String,
    /// Whether the last call may fail for want of one that was left out, and so after any fix too.
    pub may_lack_calls: bool,
    /// Why fewer calls might do.
    pub stop: Option<Stop>,
    /// Why the routine may not be the test that it should be.
    pub doubt: Option<String>,
}

/// A failure that has been chosen, and for which nothing has been run yet.
pub struct Reproducer<'a> {
    /// Its script ends with the target.
    setting: Setting<'a>,
}

impl<'a> Reproducer<'a> {
    /// Every tool may be called, so the caller asks first.
    pub fn new(
        source: &'a Source,
        options: &'a Options,
        target: &'a Target,
        aim: &Aim,
    ) -> Result<Self, ReplayError> {
        let mut script = plan(source, options, Polls::AreJoined)?;
        let index = target::choose(source, &script, aim)?;
        target::expect_silence_if_given_up(&mut script, index);
        script.steps.truncate(index + 1);
        let step = &script.steps[index];
        if let Role::Skip(reason) = &step.role {
            let message = format!("{} cannot be made again: {reason}", script.name_of(step));
            return Err(Error::new(message).into());
        }

        let mut setting = Setting::new(source, options, script, target, None)?;
        setting.wants_folder = true;
        Ok(Self { setting })
    }

    fn last_index(&self) -> usize {
        self.setting.script.steps.len() - 1
    }

    /// The failing call: its step, its server if there are several, and its title.
    pub fn target(&self) -> String {
        let step = &self.setting.script.steps[self.last_index()];
        let title = masked_title(&step.turn, &self.setting.redactor);
        format!("{}, {title}", self.setting.script.name_of(step))
    }

    /// The number of calls up to and including the failing one.
    pub fn calls(&self) -> usize {
        count_calls(&self.setting.script, &self.all_calls())
    }

    /// The tools and methods that may be called, in alphabetical order.
    pub fn names_called(&self) -> Vec<&str> {
        let calls = self.all_calls().into_iter();
        let mut names: Vec<_> = calls
            .map(|index| self.setting.script.steps[index].turn.name())
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// A sentence for each earlier call that no run makes, though the failure or its fix may need it.
    pub fn calls_left_out(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for step in &self.setting.script.steps {
            if let Role::Skip(reason) = &step.role
                && matches!(
                    reason,
                    SkipReason::Masked { .. }
                        | SkipReason::RequestCut { .. }
                        | SkipReason::RequestNotRecorded { .. }
                        | SkipReason::Cancelled
                )
            {
                let place = self.setting.script.name_of(step);
                let name = step.turn.name();
                sentences.push(format!("{place}, {name}, is left out: {reason}"));
            }
        }
        sentences
    }

    fn all_calls(&self) -> Steps {
        let steps = self.setting.script.steps.iter().enumerate();
        let calls =
            steps.filter(|(_, step)| step.role.is_sent() && !is_handshake(&step.turn.method));
        calls.map(|(index, _)| index).collect()
    }

    /// Makes the runs. `name` is that of the routine.
    pub fn run(
        &self,
        name: &str,
        budget: &Budget<'_>,
        progress: &dyn Fn(Progress),
    ) -> Result<Reproduction, ReplayError> {
        let setting = &self.setting;
        let mut all_calls = self.all_calls();
        let mut runner = Runner::new(setting, budget, progress, self.calls());
        let whole = runner.run(&all_calls)?;
        runner.wait = shortest_telling_wait(&setting.script, &whole);
        let_the_clock_move_on(&whole);
        let second = runner.run(&all_calls)?;
        let learned = Learned::from(setting, &whole, &second);

        let target = self.real_killer(&whole).unwrap_or(self.last_index());
        all_calls.retain(|&index| index <= target);
        let failure = Failure {
            setting,
            target,
            whole: &whole,
            learned: &learned,
        };
        let without_failure: Vec<_> = [&whole, &second]
            .into_iter()
            .filter(|trial| !failure.is_at_target_of(trial))
            .collect();
        if let Some(trial) = without_failure.first() {
            return Ok(Reproduction::NotAgain {
                times: 2 - without_failure.len(),
                first_difference: first_difference(&report_on(setting, trial, Some(&learned))),
            });
        }

        let all = Failing {
            steps: all_calls,
            trial: second,
        };
        let found = search(&mut runner, &failure, all);
        let written = write_and_check(name, &failure, found, &mut runner);
        Ok(Reproduction::Written(written))
    }

    /// Of several calls that were open at the server's death, the last need not be the one that killed
    /// it.
    fn real_killer(&self, whole: &Trial) -> Option<usize> {
        let steps = &self.setting.script.steps;
        let last = &steps[self.last_index()];
        let is_left_unsent = matches!(
            whole.steps[self.last_index()].outcome,
            Outcome::Skipped(SkipReason::ServerGone)
        );
        if last.turn.status != Status::Unfinished || !is_left_unsent {
            return None;
        }
        let mut own_steps = self.setting.script.steps_of(last.server);
        let (index, step) = own_steps.rfind(|&(index, _)| whole.steps[index].status().is_some())?;
        (step.turn.status == Status::Unfinished).then_some(index)
    }
}

fn write_and_check(
    name: &str,
    failure: &Failure<'_>,
    found: Found,
    runner: &mut Runner<'_>,
) -> Written {
    let Found {
        best,
        may_lack_calls,
        stop,
    } = found;
    // Without another run of just these steps, the whole run has to show what varies. That leaves more
    // open than need be.
    let mut again = None;
    if !matches!(stop, Some(Stop::Interrupted | Stop::Failed(_))) {
        let_the_clock_move_on(&best.trial);
        // The search may have taken a slow call for one that hangs.
        let short_wait = std::mem::replace(&mut runner.wait, failure.setting.options.timeout);
        again = runner.run(&best.steps).ok();
        runner.wait = short_wait;
    }
    let runs = Runs {
        setting: failure.setting,
        steps: &best.steps,
        target: failure.target,
        shortest: &best.trial,
        other: again.as_ref().unwrap_or(failure.whole),
    };
    let text = runs.to_routine(name);

    let doubt = match &again {
        None => Some("it has not been run".to_owned()),
        Some(again) if !failure.is_in(again) => {
            Some("these calls do not fail each time".to_owned())
        }
        Some(_) => check_routine(&text, failure.kind(), failure.setting, runner)
            .err()
            .map(|error| error.to_string()),
    };
    let doubt = doubt.or_else(|| newly_failing_call(failure, &best));
    Written {
        text,
        calls: runner.fewest,
        runs: runner.runs,
        kind: failure.kind(),
        summary: runs.summary(),
        may_lack_calls,
        stop,
        doubt,
    }
}

/// A call that succeeded in the recording, and that the routine expects to fail.
fn newly_failing_call(failure: &Failure<'_>, best: &Failing) -> Option<String> {
    let script = &failure.setting.script;
    for &index in best.steps.range(..failure.target) {
        let recorded = &script.steps[index].turn;
        let status = best.trial.steps[index].status();
        if recorded.status == Status::Ok && status == Some(Status::Error) {
            return Some(format!(
                "it expects {} to fail, which succeeded at {}. A call that it needs may be left \
                 out, or files may be left from earlier runs; --reset COMMAND puts those back",
                recorded.name(),
                script.name_of(&script.steps[index])
            ));
        }
    }
    None
}

/// A client lists the tools as a matter of course, so that is not counted.
fn count_calls(script: &Script, steps: &Steps) -> usize {
    let methods = steps.iter().map(|&index| &script.steps[index].turn.method);
    methods
        .filter(|method| !methods::is_listing(method))
        .count()
}

fn first_difference(report: &Report) -> String {
    match report.mismatched_steps().next() {
        Some(step) => format!(
            "step {}: {}\n{}",
            step.step,
            step.label(),
            step.details(Style::default())
        ),
        None => "no step, though the server ended in another way each time\n".to_owned(),
    }
}
