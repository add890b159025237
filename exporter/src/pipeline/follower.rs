//! Reads one journal for OTLP, and saves how far its spans have been sent.

use mcp_trace_core::capture;
use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use super::retry::MAX_BATCH_BYTES;
use crate::files::{self, Durability};
use crate::journal::{Cursor, JournalDir, JournalOutput, JournalPosition, Liveness};
use crate::otlp::Route;

/// The cursor is saved only when no row is unsent, so each span is sent at least once.
pub(super) struct Follower {
    journal: JournalDir,
    /// The route of the journal's writer, which says which rows are sent, and how much of them.
    route: Route,
    cursor: Cursor,
    saved_position: JournalPosition,
    /// From where the saved cursor needs the journal.
    needs_from: JournalPosition,
    /// The rows between the saved position and the cursor that have yet to be sent.
    pub(super) unsent: Vec<Record>,
}

impl Follower {
    pub(super) fn new(journal: JournalDir, route: Route, cursor: Cursor) -> Self {
        Self {
            journal,
            route,
            saved_position: cursor.position,
            needs_from: cursor.needs_from(),
            cursor,
            unsent: Vec::new(),
        }
    }

    pub(super) fn route(&self) -> &Route {
        &self.route
    }

    pub(super) fn saved_position(&self) -> JournalPosition {
        self.saved_position
    }

    pub(super) fn needs_from(&self) -> JournalPosition {
        self.needs_from
    }

    /// Reads about one batch of rows, and returns whether it reached `end`. For a dead writer that
    /// is [`JournalPosition::FINISHED`], and the rows that it left open are read too.
    pub(super) fn read_batch(&mut self, end: JournalPosition) -> Result<bool> {
        let mut add_row = |mut record: Record| {
            if self.route.carries(&record) {
                capture::reduce(&mut record, self.route.capture);
                self.unsent.push(record);
            }
            Ok(())
        };

        let stretch = self.journal.stretch(self.cursor.position, end)?;
        let max_bytes = MAX_BATCH_BYTES as u64;
        let reached_end = self.cursor.read_batch(&stretch, max_bytes, &mut add_row)?;
        if reached_end && end == JournalPosition::FINISHED {
            for record in self.cursor.finish(&stretch, Liveness::Dead) {
                add_row(record)?;
            }
        }
        // The gaps among the rows tell of it.
        self.cursor.damage.clear();
        Ok(reached_end)
    }

    /// Saves the cursor, once the rows before it have been sent or given up.
    ///
    /// Even if that fails, the segments before it may go: a full disk is mended in no other way.
    /// Whoever then loads the older cursor misses them, and sends a gap.
    pub(super) fn save(&mut self) -> Result<()> {
        if self.saved_position == self.cursor.position {
            return Ok(());
        }
        let saved = self.write_cursor();
        if saved.is_ok() {
            self.saved_position = self.cursor.position;
        }
        self.needs_from = self.cursor.needs_from();
        saved
    }

    fn write_cursor(&mut self) -> Result<()> {
        let output = JournalOutput::Otlp;
        let durability = Durability::Process;
        let needed_before = self.cursor.needs_from();
        let had_checkpoint = needed_before != self.cursor.position;

        let saved = self
            .journal
            .prepare_to_save(output, &mut self.cursor, durability)?;
        let path = self.journal.cursor_path(output);
        files::replace(&path, &saved.encode(), durability)?;

        if had_checkpoint && self.cursor.needs_from() != needed_before {
            self.journal.remove_old_checkpoints(output, &self.cursor);
        }
        Ok(())
    }

    /// The place behind the rows that were read.
    pub(super) fn position(&self) -> JournalPosition {
        self.cursor.position
    }
}
