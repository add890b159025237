//! The metrics thread, which reads this process's finished rows for their durations.
//!
//! Its cursor is never saved. Metrics are of a running process, so nobody takes them over from a dead one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use super::context::PipelineContext;
use crate::journal::Cursor;
use crate::monitor::Topic;
use crate::otlp::{DurationMetrics, MetricsSettings};
use crate::signal::Signal;

/// How long rows gather before they are read.
const GATHER_TIME: Duration = Duration::from_millis(500);

/// Runs until the signal says stop. A round for which `is_flush_wanted` is set ends with an export.
pub(super) fn run(
    context: &PipelineContext,
    signal: &Signal,
    is_flush_wanted: &AtomicBool,
    settings: MetricsSettings,
) {
    let mut cursor = context.journal.dir().cursor_at_start();
    let mut meter = Meter {
        context,
        settings: Some(settings),
        metrics: None,
    };

    while let Some(round) = signal.next_round(GATHER_TIME) {
        let flushes = is_flush_wanted.swap(false, SeqCst);
        if let Err(error) = meter.read_rows(&mut cursor) {
            context.monitor.report(Topic::Metrics, error);
        }
        if flushes && let Some(metrics) = &meter.metrics {
            signal.optional_step(|| metrics.flush());
        }
        if context.journal.owes_entries() {
            signal.wake();
        }
        signal.finish(round);
    }
}

struct Meter<'a> {
    context: &'a PipelineContext,
    /// Until the first row comes.
    settings: Option<MetricsSettings>,
    metrics: Option<DurationMetrics>,
}

impl Meter<'_> {
    fn read_rows(&mut self, cursor: &mut Cursor) -> Result<()> {
        let journal = &self.context.journal;
        let stretch = journal
            .dir()
            .stretch(cursor.position, journal.readable_end())?;
        cursor.read_batch(&stretch, u64::MAX, &mut |row| {
            self.add(&row);
            Ok(())
        })?;
        // The other outputs tell of it.
        cursor.damage.clear();
        self.context.note_measured(cursor.position);
        Ok(())
    }

    fn add(&mut self, row: &Record) {
        if let Some(settings) = self.settings.take() {
            let monitor = &self.context.monitor;
            match DurationMetrics::start(settings, row, monitor.clone()) {
                Ok(metrics) => self.metrics = Some(metrics),
                Err(error) => monitor.report(Topic::Metrics, error),
            }
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.add(row);
        }
    }
}
