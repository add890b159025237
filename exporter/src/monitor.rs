//! Counters, and the one line on stderr that each kind of trouble may cost.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::journal::Counters;
use crate::system::{lock, notice};

#[derive(Clone, Copy)]
pub(crate) enum Topic {
    Store,
    Upkeep,
    Delivery,
    Rejection,
    Backlog,
}

#[derive(Default)]
pub(crate) struct Monitor {
    counters: Mutex<Counters>,
    reported: AtomicU8,
}

impl Monitor {
    pub(crate) fn count(&self, update: impl FnOnce(&mut Counters)) {
        update(&mut lock(&self.counters));
    }

    pub(crate) fn counters(&self) -> Counters {
        lock(&self.counters).clone()
    }

    pub(crate) fn count_error(&self, error: impl Display) {
        self.count(|counters| {
            counters.errors += 1;
            counters.last_error = Some(error.to_string());
        });
    }

    /// Counts an error, and prints it if it is the first on its topic.
    pub(crate) fn report(&self, topic: Topic, error: impl Display) {
        self.count_error(&error);
        let bit = 1 << topic as u8;
        if self.reported.fetch_or(bit, Relaxed) & bit == 0 {
            notice(error);
        }
    }
}
