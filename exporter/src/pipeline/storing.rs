//! The Parquet thread, which stores this process's rows every few seconds.

use std::time::Duration;

use mcp_trace_core::error::Result;

use super::context::PipelineContext;
use super::publish::publish_batch;
use crate::journal::{JournalOutput, JournalPosition};
use crate::monitor::Topic;
use crate::signal::Signal;

/// How long rows gather before they go to Parquet.
const GATHER_TIME: Duration = Duration::from_secs(5);

/// Runs until the signal says stop. It wakes `upkeep` whenever there may be new files to merge.
pub(super) fn run(context: &PipelineContext, signal: &Signal, upkeep: &Signal) {
    let mut stored_up_to = JournalPosition::START;
    while let Some(round) = signal.next_round(GATHER_TIME) {
        let end = context.journal.sealed_end();
        if end != stored_up_to {
            match store_rows(context, signal, end) {
                Ok(()) => stored_up_to = end,
                Err(error) => {
                    let problem = format_args!("{error}; rows wait in the journal");
                    context.monitor.report(Topic::Store, problem);
                    // Try again even if no more rows come.
                    signal.wake();
                }
            }
            upkeep.wake();
        }

        // The request path goes by the last answer, and never asks first.
        context.journal.room().check_disk_is_low();
        context.save_counters();
        signal.finish(round);
    }
}

/// Stores the rows before `end`, batch by batch.
fn store_rows(context: &PipelineContext, signal: &Signal, end: JournalPosition) -> Result<()> {
    let journal = &context.journal;
    let monitor = &context.monitor;

    // If someone removed the store, its rows went with it.
    while journal.dir().exists() && !signal.is_stopped() {
        let published = publish_batch(&context.store, journal.dir(), end)?;
        monitor.count(|counters| counters.rows_stored += published.rows);
        for damage in &published.damage {
            monitor.report(Topic::Upkeep, damage);
        }

        journal.remember_parquet_cursor(published.encoded_cursor);
        context.note_progress(JournalOutput::Parquet, published.position);
        if published.reached_end {
            break;
        }
    }
    Ok(())
}
