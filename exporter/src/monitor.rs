//! Counters, and the one line on stderr that each kind of trouble may cost.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use crate::system::{lock, notice};

/// What a recorder has done so far.
///
/// ```
/// # use mcp_trace_exporter::pipeline as mcp_trace;
/// // For a health check, with what `Recorder::counters` gives.
/// fn has_kept_everything(counters: &mcp_trace::Counters) -> bool {
///     counters.dropped == 0 && counters.content_dropped == 0
/// }
/// ```
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counters {
    /// Rows written to Parquet.
    pub rows_stored: u64,
    /// Messages, states, markers, events and logs that could not be journaled at all.
    pub dropped: u64,
    /// Rows that were kept without their content, for lack of room.
    pub content_dropped: u64,
    /// Spans that the receiver or exporter accepted.
    pub spans_exported: u64,
    /// Spans that it refused for good.
    pub spans_rejected: u64,
    /// Spans given up because the backlog was too large or too old.
    pub backlog_dropped: u64,
    /// Failed writes, failed sends and bad settings.
    pub errors: u64,
    /// The latest of those errors.
    pub last_error: Option<String>,
}

/// A kind of trouble. Only the first error of each kind is printed.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// The journal or the store cannot be written.
    Store,
    /// Recovery, merging or retention met a problem, or damage was skipped.
    Upkeep,
    /// The receiver of spans cannot be reached.
    Delivery,
    /// It refused spans for good.
    Rejection,
    /// Spans that waited for it were given up.
    Backlog,
    /// A dead writer's spans wait for their own credentials.
    HeldBacklog,
    /// The bucket cannot be reached.
    Upload,
    /// Files were removed before they had gone up to it.
    UploadLoss,
    /// Metrics cannot be sent.
    Metrics,
}

#[derive(Default)]
pub(crate) struct Monitor {
    counters: Mutex<Counters>,
    /// A bit for each [`Topic`] that has had its line.
    printed_topics: AtomicU16,
}

impl Monitor {
    pub(crate) fn count(&self, update: impl FnOnce(&mut Counters)) {
        update(&mut lock(&self.counters));
    }

    pub(crate) fn counters(&self) -> Counters {
        lock(&self.counters).clone()
    }

    pub(crate) fn count_error(&self, error: impl Display) {
        let mut counters = lock(&self.counters);
        counters.errors += 1;
        counters.last_error = Some(error.to_string());
    }

    /// Counts an error, and prints it if it is the first on its topic.
    pub(crate) fn report(&self, topic: Topic, error: impl Display) {
        self.count_error(&error);
        self.mention(topic, error);
    }

    /// Prints a line if it is the first on its topic.
    pub(crate) fn mention(&self, topic: Topic, line: impl Display) {
        let topic_bit = 1 << topic as u8;
        let printed_before = self.printed_topics.fetch_or(topic_bit, Relaxed);
        if printed_before & topic_bit == 0 {
            notice(line);
        }
    }
}
