//! How much room a journal has left, under its cap and on its disk.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The usual cap on a journal. Content is given up at seven eighths of it, and rows at the whole.
pub(crate) const MAX_JOURNAL_BYTES: u64 = 2 << 30;

/// The share of a disk that is left to the application, up to [`MAX_DISK_RESERVE_BYTES`].
const DISK_RESERVE_DIVISOR: u64 = 50;
const MAX_DISK_RESERVE_BYTES: u64 = 256 << 20;

/// What the journal is giving up.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pressure {
    /// Nothing.
    None,
    /// Payloads, state and other content.
    Content,
    /// Everything that does not close a row.
    Rows,
}

pub(crate) struct Room {
    /// A directory on the journal's disk.
    disk: PathBuf,
    cap: u64,
    used: AtomicU64,
    /// What the last check found. Asking the disk is too slow to do for each entry.
    disk_was_low: AtomicBool,
}

impl Room {
    pub(super) fn new(disk: PathBuf, cap: u64) -> Self {
        Self {
            disk,
            cap,
            used: AtomicU64::new(0),
            disk_was_low: AtomicBool::new(false),
        }
    }

    pub(crate) fn cap(&self) -> u64 {
        self.cap
    }

    pub(super) fn take(&self, bytes: u64) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub(super) fn give_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    pub(super) fn disk_was_low(&self) -> bool {
        self.disk_was_low.load(Relaxed)
    }

    /// Finds out whether the disk is down to its reserve, and remembers the answer.
    pub(crate) fn check_disk_is_low(&self) -> bool {
        let is_low = fs4::statvfs(&self.disk).is_ok_and(|space| {
            let reserve = (space.total_space() / DISK_RESERVE_DIVISOR).min(MAX_DISK_RESERVE_BYTES);
            space.available_space() < reserve
        });
        self.disk_was_low.store(is_low, Relaxed);
        is_low
    }

    pub(super) fn pressure(&self) -> Pressure {
        let used = self.used.load(Relaxed);
        if used >= self.cap {
            return Pressure::Rows;
        }
        if used >= self.cap / 8 * 7 {
            return Pressure::Content;
        }
        // A disk that was low is asked again, so that content is kept as soon as there is room for
        // it.
        if self.disk_was_low() && self.check_disk_is_low() {
            return Pressure::Content;
        }
        Pressure::None
    }
}
