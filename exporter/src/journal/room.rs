//! How much room a journal has left.
//!
//! Its *cap* is a fixed size, or less if that is all that its disk has above the reserve. Either
//! way things are given up in the same order: the backlog at half of the cap, content at seven
//! eighths, and rows at the whole.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::files::DiskSpace;
use crate::signal::Signal;

/// The usual cap on a journal whose disk has room.
pub(crate) const MAX_JOURNAL_BYTES: u64 = 2 << 30;

/// Asking the disk is too slow to do for each entry. It is asked after this many bytes, or after an
/// eighth of its reserve if that is less.
const MAX_UNMEASURED_BYTES: u64 = 1 << 20;
const MEASUREMENTS_PER_RESERVE: u64 = 8;
/// However full the disk, spans that are just on their way to a collector are no backlog.
const MIN_BACKLOG_BYTES: u64 = 256 << 10;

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
    max_bytes: u64,
    /// Hurried whenever the backlog may be too large.
    backlog_thread: Arc<Signal>,
    used: AtomicU64,

    // These go by the last measurement.
    cap: AtomicU64,
    is_exhausted: AtomicBool,
    /// What `used` may grow to before the next one.
    measure_at: AtomicU64,
}

impl Room {
    pub(super) fn new(disk: PathBuf, max_bytes: u64, backlog_thread: Arc<Signal>) -> Self {
        Self {
            disk,
            max_bytes,
            backlog_thread,
            used: AtomicU64::new(0),
            cap: AtomicU64::new(max_bytes),
            is_exhausted: AtomicBool::new(false),
            measure_at: AtomicU64::new(0),
        }
    }

    pub(super) fn cap(&self) -> u64 {
        self.cap.load(Relaxed)
    }

    pub(super) fn bytes_left(&self) -> u64 {
        self.cap().saturating_sub(self.used.load(Relaxed))
    }

    /// The most that spans may take while they wait for a collector.
    pub(crate) fn max_backlog_bytes(&self) -> u64 {
        let least = MIN_BACKLOG_BYTES.min(self.max_bytes / 2);
        (self.cap() / 2).max(least)
    }

    #[inline]
    pub(super) fn take(&self, bytes: u64) {
        self.used.fetch_add(bytes, Relaxed);
    }

    pub(super) fn give_back(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
        self.measure();
    }

    /// Whether not even an essential entry may be written.
    pub(super) fn is_exhausted(&self) -> bool {
        self.is_exhausted.load(Relaxed)
    }

    /// Asks the disk how much room it has.
    #[cold]
    pub(crate) fn measure(&self) {
        self.go_by(DiskSpace::at(&self.disk));
    }

    fn go_by(&self, disk: DiskSpace) {
        let used = self.used.load(Relaxed);
        let ours = (used + disk.free).saturating_sub(disk.reserve);
        self.cap.store(ours.min(self.max_bytes), Relaxed);
        self.is_exhausted.store(disk.for_finishing() == 0, Relaxed);

        let step = MAX_UNMEASURED_BYTES.min(disk.reserve / MEASUREMENTS_PER_RESERVE);
        let step = step.min(self.max_bytes / MEASUREMENTS_PER_RESERVE);
        self.measure_at.store(used + step, Relaxed);

        if used > self.max_backlog_bytes() {
            self.backlog_thread.hurry();
        }
    }

    /// What has to be given up of an entry of this size.
    #[inline]
    pub(super) fn pressure(&self, entry_bytes: usize) -> Pressure {
        let entry_bytes = entry_bytes as u64;
        let is_due = self.used.load(Relaxed) + entry_bytes >= self.measure_at.load(Relaxed);
        // A disk that is too full is asked each time, so that all is kept as soon as it has room.
        let is_disk_too_full =
            self.cap() < self.max_bytes && self.known_pressure(entry_bytes) != Pressure::None;
        if is_due || is_disk_too_full {
            self.measure();
        }
        self.known_pressure(entry_bytes)
    }

    #[inline]
    fn known_pressure(&self, entry_bytes: u64) -> Pressure {
        let used = self.used.load(Relaxed);
        let cap = self.cap();
        if used >= cap {
            Pressure::Rows
        } else if used + entry_bytes >= cap / 8 * 7 {
            Pressure::Content
        } else {
            Pressure::None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// A journal of 70 MiB, on a disk whose reserve is 10 MiB.
    fn room_with_free(free: u64) -> Room {
        let room = Room::new(PathBuf::new(), MAX_JOURNAL_BYTES, Arc::default());
        room.take(70 * MIB);
        room.go_by(DiskSpace {
            free,
            reserve: 10 * MIB,
        });
        room
    }

    #[test]
    fn a_filling_disk_costs_the_backlog_then_content_then_rows() {
        let roomy = room_with_free(100 * MIB);
        assert!(roomy.max_backlog_bytes() > 70 * MIB);

        let filling = room_with_free(50 * MIB);
        assert!(filling.max_backlog_bytes() < 70 * MIB);
        assert_eq!(filling.known_pressure(100), Pressure::None);

        let nearly_full = room_with_free(15 * MIB);
        assert_eq!(nearly_full.known_pressure(100), Pressure::Content);

        let at_reserve = room_with_free(10 * MIB);
        assert_eq!(at_reserve.known_pressure(100), Pressure::Rows);
        assert!(!at_reserve.is_exhausted());
        assert!(room_with_free(5 * MIB).is_exhausted());
    }

    #[test]
    fn one_large_entry_cannot_reach_into_the_reserve() {
        let room = room_with_free(50 * MIB);
        assert_eq!(room.known_pressure(41 * MIB), Pressure::Content);
    }
}
