//! How the request path and a background thread wake each other. An idle thread has no timer, and so costs nothing.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::system::lock;

#[derive(Default)]
pub(crate) struct Signal {
    has_work: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    hurry: bool,
    stop: bool,
    requested: u64,
    served: u64,
    /// Since when the thread has been in a step that a flush need not see to its end.
    optional_since: Option<Instant>,
}

/// A round of work, which serves all requests made before it began.
pub(crate) struct Round(u64);

impl Signal {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut lock(&self.state));
        self.changed.notify_all();
        result
    }

    fn wait_while(
        &self,
        timeout: Duration,
        waiting: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        self.changed
            .wait_timeout_while(lock(&self.state), timeout, waiting)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    /// Says that there is work. All but the first call in a round cost one load.
    pub(crate) fn wake(&self) {
        if !self.has_work.load(SeqCst) && !self.has_work.swap(true, SeqCst) {
            self.update(|_| ());
        }
    }

    /// Asks for a round now.
    pub(crate) fn hurry(&self) {
        self.update(|state| state.hurry = true);
    }

    /// Asks for a round now, and returns what to [`Self::wait_for`].
    pub(crate) fn request(&self) -> Round {
        self.update(|state| {
            (state.hurry, state.requested) = (true, state.requested + 1);
            Round(state.requested)
        })
    }

    /// Waits for a round until the deadline, or until an optional step has taken `patience`.
    pub(crate) fn wait_for(&self, round: &Round, deadline: Instant, patience: Duration) {
        let mut state = lock(&self.state);
        while state.served < round.0 && !state.stop {
            let limit = state
                .optional_since
                .map_or(deadline, |since| deadline.min(since + patience));
            let Some(left) = limit.checked_duration_since(Instant::now()) else {
                break;
            };
            state = self
                .changed
                .wait_timeout(state, left)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    /// Waits in the same way for the first round that was requested.
    pub(crate) fn wait_for_first(&self, deadline: Instant, patience: Duration) {
        self.wait_for(&Round(1), deadline, patience);
    }

    pub(crate) fn stop(&self) {
        self.update(|state| state.stop = true);
    }

    pub(crate) fn is_stopped(&self) -> bool {
        lock(&self.state).stop
    }

    /// Sleeps until there is work, then lets more gather for `delay`. `None` means stop.
    pub(crate) fn next_round(&self, delay: Duration) -> Option<Round> {
        let idle = |state: &mut State| !(state.stop || state.hurry || self.has_work.load(SeqCst));
        drop(self.changed.wait_while(lock(&self.state), idle));
        let mut state = self.wait_while(delay, |state| !(state.stop || state.hurry));
        state.hurry = false;
        self.has_work.store(false, SeqCst);
        (!state.stop).then_some(Round(state.requested))
    }

    pub(crate) fn finish(&self, round: &Round) {
        self.update(|state| state.served = state.served.max(round.0));
    }

    /// Runs a step that a flush waits for only briefly, such as a request to a collector.
    pub(crate) fn optional_step<T>(&self, step: impl FnOnce() -> T) -> T {
        self.update(|state| state.optional_since = Some(Instant::now()));
        let result = step();
        self.update(|state| state.optional_since = None);
        result
    }
}
