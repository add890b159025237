//! Reads one journal for the OTLP thread, and saves how far its spans have been sent.

use mcp_trace_core::capture;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::record::Record;

use super::retry::MAX_BATCH_BYTES;
use crate::journal::{Cursor, JournalDir, JournalOutput, JournalPosition, Liveness};
use crate::otlp::Route;

/// The cursor is saved only when no row is unsent, so each span is sent at least once.
pub(super) struct Follower {
    journal: JournalDir,
    /// The route of the journal's writer, which says which rows are sent, and how much of them.
    route: Route,
    cursor: Cursor,
    saved_position: JournalPosition,
    /// The rows between the saved position and the cursor that have yet to be sent.
    pub(super) unsent: Vec<Record>,
}

impl Follower {
    pub(super) fn new(journal: JournalDir, route: Route, cursor: Cursor) -> Self {
        Self {
            journal,
            route,
            saved_position: cursor.position,
            cursor,
            unsent: Vec::new(),
        }
    }

    pub(super) fn saved_position(&self) -> JournalPosition {
        self.saved_position
    }

    /// Reads about one batch of rows, and returns whether it reached `end`. For a dead writer that
    /// is [`JournalPosition::FINISHED`], and the rows that it left open are read too.
    pub(super) fn read_batch(&mut self, end: JournalPosition) -> Result<bool> {
        let mut add_row = |mut record: Record| {
            if self.route.carries(&record) {
                capture::reduce(&mut record, self.route.capture);
                self.unsent.push(record);
            }
        };

        let segments = self.journal.segments(self.cursor.position, end)?;
        let reached_end = self
            .cursor
            .read_batch(&segments, MAX_BATCH_BYTES, |record| {
                add_row(record);
                Ok(())
            })?;
        if reached_end && end == JournalPosition::FINISHED {
            for record in self.cursor.finish(Liveness::Dead) {
                add_row(record);
            }
        }
        Ok(reached_end)
    }

    /// Saves the cursor, once the rows before it have been sent or given up.
    pub(super) fn save(&mut self) -> Result<()> {
        if self.saved_position == self.cursor.position {
            return Ok(());
        }
        let encoded = self.cursor.encode();
        self.journal.save_cursor(JournalOutput::Otlp, &encoded)?;
        self.saved_position = self.cursor.position;

        // Open rows would otherwise each keep alive the whole chunk of the journal that they were
        // read from.
        self.cursor = self
            .journal
            .decode_cursor(encoded)
            .ok_or_else(|| Error::new("cannot read a cursor back"))?;
        Ok(())
    }
}
