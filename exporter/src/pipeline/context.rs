//! What the request path and the background threads have in common.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::journal::{Journal, JournalOutput, JournalPosition};
use crate::monitor::Monitor;
use crate::signal::Signal;
use crate::store::StoreDir;
use crate::system::lock;

pub(super) struct PipelineContext {
    pub(super) store: StoreDir,
    pub(super) journal: Journal,
    pub(super) monitor: Arc<Monitor>,
    /// The signal of the upload thread. Without a bucket, nobody listens to it.
    pub(super) uploads: Signal,
    positions: Mutex<OutputPositions>,
}

/// How far each output has come. One that is not in use has finished, and so holds no segment back.
struct OutputPositions {
    parquet: JournalPosition,
    otlp: JournalPosition,
    metrics: JournalPosition,
}

impl PipelineContext {
    pub(super) fn new(store: StoreDir, journal: Journal, monitor: Arc<Monitor>) -> Self {
        let header = &journal.dir().header;
        let mut positions = OutputPositions {
            parquet: JournalPosition::FINISHED,
            otlp: JournalPosition::FINISHED,
            metrics: JournalPosition::FINISHED,
        };
        if header.parquet {
            positions.parquet = JournalPosition::START;
        }
        if header.otlp.is_some() {
            positions.otlp = JournalPosition::START;
        }

        Self {
            store,
            journal,
            monitor,
            uploads: Signal::default(),
            positions: Mutex::new(positions),
        }
    }

    /// Notes how far an output has come, and removes the segments that no output needs any more.
    pub(super) fn note_progress(&self, output: JournalOutput, position: JournalPosition) {
        let mut positions = lock(&self.positions);
        match output {
            JournalOutput::Parquet => positions.parquet = position,
            JournalOutput::Otlp => positions.otlp = position,
        }
        self.remove_passed_segments(positions);
    }

    /// The same for the metrics, which have no cursor on the disk.
    pub(super) fn note_measured(&self, position: JournalPosition) {
        let mut positions = lock(&self.positions);
        positions.metrics = position;
        self.remove_passed_segments(positions);
    }

    fn remove_passed_segments(&self, positions: MutexGuard<'_, OutputPositions>) {
        let passed_by_all = positions.parquet.min(positions.otlp).min(positions.metrics);
        drop(positions);

        self.journal.remove_segments_before(passed_by_all);
    }

    /// Puts the counters where `mcp-trace status` finds them.
    pub(super) fn save_counters(&self) {
        self.journal.dir().save_counters(&self.monitor.counters());
    }
}
