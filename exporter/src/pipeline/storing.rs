//! The Parquet thread, which stores this process's rows every few seconds.

use std::time::Duration;

use mcp_trace_core::error::Result;

use super::context::PipelineContext;
use super::publish::{BATCH_BYTES, Publisher};
use crate::journal::{JournalOutput, JournalPosition};
use crate::monitor::Topic;
use crate::signal::Signal;

/// How long rows gather before they go to Parquet.
const GATHER_TIME: Duration = Duration::from_secs(5);

/// Runs until the signal says stop. It wakes `upkeep` whenever there may be new files to merge.
pub(super) fn run(context: &PipelineContext, signal: &Signal, upkeep: &Signal) {
    let journal = &context.journal;
    let mut publisher = Publisher::new(&context.store, journal.dir());
    let mut stored_up_to = JournalPosition::START;

    while let Some(round) = signal.next_round(GATHER_TIME) {
        journal.seal(signal);
        let end = journal.readable_end();
        let is_due = end != stored_up_to || journal.dir().lacks_cursor(JournalOutput::Parquet);

        // A journal that cannot be created has been reported already.
        if is_due && journal.dir().exists() {
            match store_rows(context, signal, &mut publisher, end) {
                Ok(()) => stored_up_to = end,
                Err(error) => {
                    let problem = format_args!("{error}; rows wait in the journal");
                    context.monitor.report(Topic::Store, problem);
                    // Try again even if no more rows come.
                    signal.wake();
                }
            }
            upkeep.wake();
            context.uploads.wake();
        }
        if journal.owes_entries() {
            signal.wake();
        }

        context.save_counters();
        signal.finish(round);
    }
}

/// Stores the rows before `end`, batch by batch.
fn store_rows(
    context: &PipelineContext,
    signal: &Signal,
    publisher: &mut Publisher<'_>,
    end: JournalPosition,
) -> Result<()> {
    let monitor = &context.monitor;
    while !signal.is_stopped() {
        let published = publisher.publish_batch(end, BATCH_BYTES)?;
        monitor.count(|counters| counters.rows_stored += published.rows);
        for damage in &published.damage {
            monitor.report(Topic::Upkeep, damage);
        }

        context.note_progress(JournalOutput::Parquet, published.needs_from);
        if published.reached_end {
            break;
        }
    }
    Ok(())
}
