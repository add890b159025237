//! How many log lines an open row takes as its own events.

use std::sync::Mutex;

use mcp_trace_exporter::system::lock;

/// An open row is held in memory, so this bounds what logging inside one call can cost.
const MAX_LOG_BYTES_IN_ROW: usize = 32 << 10;

/// The room that a row has left for log lines. A line that does not fit gets a row of its own.
pub(crate) struct LogRoom {
    bytes_left: Mutex<usize>,
}

impl LogRoom {
    pub(crate) fn new(row_is_open: bool) -> Self {
        let bytes = if row_is_open { MAX_LOG_BYTES_IN_ROW } else { 0 };
        Self {
            bytes_left: Mutex::new(bytes),
        }
    }

    /// Calls `add` if a line of this size fits, and returns whether it did. The row cannot be
    /// closed in the meantime.
    pub(crate) fn add_if_fits(&self, bytes: usize, add: impl FnOnce()) -> bool {
        let mut bytes_left = lock(&self.bytes_left);
        *bytes_left = bytes_left.saturating_sub(bytes);
        if *bytes_left == 0 {
            return false;
        }
        add();
        true
    }

    /// Must come before the row's end is written: a line added after that would be lost.
    pub(crate) fn close(&self) {
        *lock(&self.bytes_left) = 0;
    }
}
