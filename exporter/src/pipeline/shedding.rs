//! The backlog thread, which gives up the oldest spans when they take too much room.
//!
//! The OTLP thread cannot do that itself: a slow collector keeps it waiting for seconds, in which
//! the journal would go on to give up content.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use mcp_trace_core::error::Result;

use super::context::PipelineContext;
use super::follower::Follower;
use crate::journal::JournalOutput;
use crate::monitor::Topic;
use crate::signal::Signal;
use crate::system::lock;

/// Runs until the signal says stop. The journal hurries it whenever it may be needed.
pub(super) fn run(context: &PipelineContext, signal: &Signal, own: &Mutex<Follower>) {
    while let Some(round) = signal.next_round(Duration::ZERO) {
        if let Err(error) = make_room(context, &mut lock(own)) {
            context.monitor.report(Topic::Store, error);
        }
        signal.finish(round);
    }
}

fn make_room(context: &PipelineContext, own: &mut Follower) -> Result<()> {
    let journal = &context.journal;
    let max_bytes = journal.room().max_backlog_bytes();
    if journal.bytes_behind(own.saved_position()) <= max_bytes {
        return Ok(());
    }

    let end = journal.readable_end();
    let mut reached_end = false;
    loop {
        let dropped = std::mem::take(&mut own.unsent).len();
        count_dropped(context, dropped, "there is no more room to keep spans");
        if reached_end || journal.bytes_behind(own.position()) <= max_bytes {
            break;
        }
        reached_end = own.read_batch(end)?;
    }

    let saved = own.save();
    context.note_progress(JournalOutput::Otlp, own.needs_from());
    context.save_counters();
    saved
}

pub(super) fn count_dropped(context: &PipelineContext, spans: usize, reason: impl Display) {
    if spans == 0 {
        return;
    }
    let route = context.journal.dir().header.otlp.as_ref();
    let endpoint = route.map_or("", |route| &route.label);
    let monitor = &context.monitor;
    monitor.count(|counters| counters.backlog_dropped += spans as u64);
    monitor.report(
        Topic::Backlog,
        format_args!("{reason} for {endpoint}; the oldest are being dropped"),
    );
}
