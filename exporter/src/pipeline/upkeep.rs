//! The upkeep thread, which finishes dead processes' journals, applies the retention and merges
//! small files.
//!
//! It never waits for another process: whatever is locked is left to whoever holds the lock. And it
//! works for others in someone's server, so each round has a budget.

use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_core::units;

use super::context::PipelineContext;
use super::recovery::Recovery;
use super::removal;
use crate::files::Contention;
use crate::journal::JournalDir;
use crate::monitor::Topic;
use crate::signal::Signal;
use crate::store::remove::Removal;
use crate::store::tidy::{self, MergeBudget, Merging};
use crate::store::{Retention, Upkeep};
use crate::system;

/// The time from new files to the next round. The first round begins at once.
const UPKEEP_DELAY: Duration = Duration::from_secs(60);
/// The pause after a round that used up its budget.
const BUSY_DELAY: Duration = Duration::from_secs(10);

/// What one round may do.
struct Budget {
    /// The journals that it looks at.
    journals: usize,
    /// The uncompressed bytes that it stores from them.
    recovered_bytes: u64,
    /// The tallies of grouped traces that it looks at.
    tallies: usize,
    merge: MergeBudget,
}

/// A flush waits for this round, so it is one that the shortest run can finish, and whose cost does
/// not grow with the store.
const FIRST_ROUND: Budget = Budget {
    journals: 16,
    recovered_bytes: 8 << 20,
    tallies: 64,
    merge: MergeBudget {
        files_opened: 64,
        time_to_open: Duration::from_millis(30),
        bytes: 8 << 20,
    },
};

const LATER_ROUND: Budget = Budget {
    journals: 256,
    recovered_bytes: 64 << 20,
    tallies: 20_000,
    merge: MergeBudget::USUAL,
};

/// Runs until the signal says stop.
pub(super) fn run(context: &PipelineContext, signal: &Signal, retention: &Retention) {
    // A journal that could not be created has been reported already.
    let _ = context.journal.dir().sync_header();

    let mut budget = &FIRST_ROUND;
    let mut delay = UPKEEP_DELAY;
    while let Some(round) = signal.next_round(delay) {
        delay = UPKEEP_DELAY;
        // Without a journal, the store has been removed or cannot be written.
        if context.journal.dir().exists() && do_round(context, retention, budget) {
            delay = BUSY_DELAY;
            signal.wake();
        }
        budget = &LATER_ROUND;
        signal.finish(round);
    }
}

/// Returns whether work is left. No step that fails keeps the next from being done.
fn do_round(context: &PipelineContext, retention: &Retention, budget: &Budget) -> bool {
    context.store.remove_unused_tallies(budget.tallies);
    context.store.remove_stale_recording_notes(budget.tallies);
    let journals_left = or_report(context, recover_some(context, budget));
    context.uploads.wake();
    let Some(upkeep) = or_report(context, Upkeep::begin(&context.store, Contention::Yield)) else {
        return journals_left;
    };

    if !retention.keeps_everything() {
        let applied = removal::apply_own_retention(&upkeep, retention, budget.merge);
        report_dropped_uploads(context, &or_report(context, applied));
    }

    let merging = tidy::merge_small_files(&upkeep, budget.merge);
    let Merging {
        has_merged,
        problems,
    } = or_report(context, merging);
    for problem in problems {
        context.monitor.report(Topic::Upkeep, problem);
    }
    journals_left || has_merged
}

fn report_dropped_uploads(context: &PipelineContext, removal: &Removal) {
    let dropped = removal.files.iter().filter(|file| file.is_waiting).count();
    if dropped > 0 {
        context.monitor.report(
            Topic::UploadLoss,
            format_args!(
                "the retention removed {} that had not gone up; `mcp-trace status` counts them",
                units::count(dropped, "file")
            ),
        );
        context.save_counters();
    }
}

/// Returns whether it ran out of bytes to store.
fn recover_some(context: &PipelineContext, budget: &Budget) -> Result<bool> {
    let mut paths = JournalDir::paths_in(context.store.dir())?;
    system::shuffle(&mut paths);
    paths.truncate(budget.journals);

    let mut recovery = Recovery::within(&context.store, budget.recovered_bytes);
    recovery.finish_each(&paths);
    let is_spent = recovery.is_spent();
    for problem in recovery.into_problems() {
        context.monitor.report(Topic::Upkeep, problem);
    }
    Ok(is_spent)
}

fn or_report<T: Default>(context: &PipelineContext, result: Result<T>) -> T {
    result.unwrap_or_else(|problem| {
        context.monitor.report(Topic::Upkeep, problem);
        T::default()
    })
}
