//! What the request path and the background threads have in common.

use std::sync::{Arc, Mutex};

use crate::journal::{Journal, Output, Position};
use crate::monitor::Monitor;
use crate::store::StoreDir;
use crate::system::lock;

pub(super) struct PipelineContext {
    pub(super) store: StoreDir,
    pub(super) journal: Journal,
    pub(super) monitor: Arc<Monitor>,
    positions: Mutex<OutputPositions>,
}

/// How far each output has come. One that is not in use has finished, and so holds no segment back.
struct OutputPositions {
    parquet: Position,
    otlp: Position,
}

impl PipelineContext {
    pub(super) fn new(store: StoreDir, journal: Journal, monitor: Arc<Monitor>) -> Self {
        let header = &journal.dir().header;
        let mut positions = OutputPositions {
            parquet: Position::FINISHED,
            otlp: Position::FINISHED,
        };
        if header.parquet {
            positions.parquet = Position::START;
        }
        if header.otlp.is_some() {
            positions.otlp = Position::START;
        }

        Self {
            store,
            journal,
            monitor,
            positions: Mutex::new(positions),
        }
    }

    /// Notes how far an output has come, and removes the segments that no output needs any more.
    pub(super) fn note_progress(&self, output: Output, position: Position) {
        let mut positions = lock(&self.positions);
        match output {
            Output::Parquet => positions.parquet = position,
            Output::Otlp => positions.otlp = position,
        }
        let passed_by_all = positions.parquet.min(positions.otlp);
        drop(positions);

        self.journal.remove_segments_before(passed_by_all);
    }

    /// Puts the counters where `mcp-trace status` finds them.
    pub(super) fn save_counters(&self) {
        self.journal.dir().save_counters(&self.monitor.counters());
    }
}
