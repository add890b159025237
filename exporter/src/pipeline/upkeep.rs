//! The upkeep thread, which finishes dead processes' journals, merges small files and applies the
//! retention.
//!
//! It never waits for another process: whatever is locked is left to whoever holds the lock.

use std::time::Duration;

use mcp_trace_core::error::Result;

use super::context::PipelineContext;
use super::{recovery, removal};
use crate::files::Contention;
use crate::monitor::Topic;
use crate::signal::Signal;
use crate::store::{Retention, StoreDir, Upkeep, compact};

/// The time from new files to the next round. The first round begins at once.
const UPKEEP_DELAY: Duration = Duration::from_secs(60);

/// Runs until the signal says stop.
pub(super) fn run(context: &PipelineContext, signal: &Signal, retention: &Retention) {
    while let Some(round) = signal.next_round(UPKEEP_DELAY) {
        // Without a journal, the store has been removed or cannot be written.
        if context.journal.dir().exists() {
            for problem in recovery::finish_dead_journals(&context.store, Contention::Yield) {
                context.monitor.report(Topic::Upkeep, problem);
            }
            let tidied = signal.optional_step(|| merge_and_prune(&context.store, retention));
            if let Err(problem) = tidied {
                context.monitor.report(Topic::Upkeep, problem);
            }
        }
        signal.finish(round);
    }
}

fn merge_and_prune(store: &StoreDir, retention: &Retention) -> Result<()> {
    let Some(upkeep) = Upkeep::begin(store, Contention::Yield)? else {
        return Ok(());
    };
    compact::merge_small_files(&upkeep)?;
    if !retention.keeps_everything() {
        removal::apply_retention(&upkeep, retention)?;
    }
    Ok(())
}
