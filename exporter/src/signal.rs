//! How other threads wake a background thread and wait for it. An idle thread has no timer, and so
//! costs nothing.
//!
//! The background thread works in rounds: it calls [`Signal::next_round`], does all that there is
//! to do, and calls [`Signal::finish`].

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::system::lock;

/// A round of work, which serves all requests that were made before it began.
#[derive(Clone, Copy)]
pub(crate) struct WorkRound {
    last_request: u64,
}

impl WorkRound {
    /// The round that serves a signal's first request.
    pub(crate) const FIRST: Self = Self { last_request: 1 };
}

#[derive(Default)]
pub(crate) struct Signal {
    /// Outside the mutex, because the request path sets it for every entry.
    has_work: AtomicBool,
    state: Mutex<SignalState>,
    changed: Condvar,
}

#[derive(Default)]
struct SignalState {
    is_hurried: bool,
    is_stopped: bool,
    requests_made: u64,
    requests_served: u64,
    /// Since when the thread has been in a step that a flush need not see to its end.
    optional_step_since: Option<Instant>,
}

impl SignalState {
    fn allows_waiting(&self) -> bool {
        !self.is_stopped && !self.is_hurried
    }
}

impl Signal {
    /// Says that there is work. All but the first call in a round cost one atomic load.
    pub(crate) fn wake(&self) {
        if self.has_work.load(SeqCst) {
            return;
        }
        let had_work = self.has_work.swap(true, SeqCst);
        if !had_work {
            // Taking the lock makes sure that the thread is not between its look at the flag and
            // its sleep.
            drop(lock(&self.state));
            self.changed.notify_all();
        }
    }

    /// Asks for a round now.
    pub(crate) fn hurry(&self) {
        lock(&self.state).is_hurried = true;
        self.changed.notify_all();
    }

    /// Asks for a round now, and returns what to [`Self::wait_for`].
    pub(crate) fn request(&self) -> WorkRound {
        let mut state = lock(&self.state);
        state.is_hurried = true;
        state.requests_made += 1;
        let last_request = state.requests_made;
        drop(state);

        self.changed.notify_all();
        WorkRound { last_request }
    }

    /// Waits for a round until the deadline, or until an [optional step](Self::optional_step) has
    /// taken `patience`.
    pub(crate) fn wait_for(&self, round: WorkRound, deadline: Instant, patience: Duration) {
        let mut state = lock(&self.state);
        while state.requests_served < round.last_request && !state.is_stopped {
            let limit = match state.optional_step_since {
                Some(since) => deadline.min(since + patience),
                None => deadline,
            };
            let Some(time_left) = limit.checked_duration_since(Instant::now()) else {
                return;
            };
            (state, _) = self
                .changed
                .wait_timeout(state, time_left)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Tells the thread to end.
    pub(crate) fn stop(&self) {
        lock(&self.state).is_stopped = true;
        self.changed.notify_all();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        lock(&self.state).is_stopped
    }

    /// Sleeps until there is work, then lets more gather for `delay`. `None` means that the thread
    /// is to end.
    pub(crate) fn next_round(&self, delay: Duration) -> Option<WorkRound> {
        let is_idle =
            |state: &mut SignalState| state.allows_waiting() && !self.has_work.load(SeqCst);
        let state = self
            .changed
            .wait_while(lock(&self.state), is_idle)
            .unwrap_or_else(PoisonError::into_inner);

        let (mut state, _) = self
            .changed
            .wait_timeout_while(state, delay, |state| state.allows_waiting())
            .unwrap_or_else(PoisonError::into_inner);
        state.is_hurried = false;
        self.has_work.store(false, SeqCst);

        if state.is_stopped {
            return None;
        }
        Some(WorkRound {
            last_request: state.requests_made,
        })
    }

    /// Releases those who wait for the round.
    pub(crate) fn finish(&self, round: WorkRound) {
        let mut state = lock(&self.state);
        state.requests_served = state.requests_served.max(round.last_request);
        drop(state);

        self.changed.notify_all();
    }

    /// Runs a step that a flush waits for only briefly, such as a request to a collector.
    pub(crate) fn optional_step<T>(&self, step: impl FnOnce() -> T) -> T {
        self.set_optional_step_since(Some(Instant::now()));
        let result = step();
        self.set_optional_step_since(None);
        result
    }

    fn set_optional_step_since(&self, since: Option<Instant>) {
        lock(&self.state).optional_step_since = since;
        self.changed.notify_all();
    }
}
