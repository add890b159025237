//! How other threads wake a background thread and wait for it.
//!
//! The background thread works in rounds: it calls [`Signal::next_round`], does all that there is
//! to do, and calls [`Signal::finish`].
//!
//! Waking a thread takes longer than all else that is done for a request. So a thread that gets its
//! work from requests *polls* for a while after each round: it looks for work by itself. Only then
//! does it sleep with no timer, which costs an idle server nothing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::system::lock;

/// Longer than an agent usually thinks between two calls.
const POLLING_TIME: Duration = Duration::from_secs(30);
/// The least time between two looks that find no work.
const MIN_POLLING_INTERVAL: Duration = Duration::from_millis(500);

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
    /// Whether the thread will not see that unless it is woken.
    is_asleep: AtomicBool,
    polling_time: Duration,
    state: Mutex<SignalState>,
    changed: Condvar,
}

#[derive(Default)]
struct SignalState {
    is_hurried: bool,
    is_stopped: bool,
    has_had_round: bool,
    requests_made: u64,
    requests_served: u64,
    /// Since when the thread has been in a step that a flush need not see to its end.
    optional_step_since: Option<Instant>,
}

type LockedState<'a> = MutexGuard<'a, SignalState>;

impl SignalState {
    fn allows_waiting(&self) -> bool {
        !self.is_stopped && !self.is_hurried
    }
}

impl Signal {
    /// The signal of a thread that gets its work from requests.
    pub(crate) fn polling() -> Self {
        Self {
            polling_time: POLLING_TIME,
            ..Self::default()
        }
    }

    /// Says that there is work. All but the first call in a round cost one atomic load.
    #[inline]
    pub(crate) fn wake(&self) {
        if self.has_work.load(SeqCst) {
            return;
        }
        self.has_work.store(true, SeqCst);
        if self.is_asleep.load(SeqCst) {
            self.end_sleep();
        }
    }

    #[cold]
    fn end_sleep(&self) {
        // Taking the lock makes sure that the thread is not between its look at the flag and its
        // sleep.
        drop(lock(&self.state));
        self.changed.notify_all();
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

    /// Waits until there is work, and lets more gather. Two rounds are at least `delay` apart unless
    /// one is hurried. `None` means that the thread is to end.
    pub(crate) fn next_round(&self, delay: Duration) -> Option<WorkRound> {
        let mut state = lock(&self.state);
        let polls = state.has_had_round && !self.polling_time.is_zero();
        if polls {
            state = self.poll(state, delay);
        }
        if !polls || self.is_idle(&state) {
            state = self.sleep(state);
            state = self.pause(state, delay);
        }
        state.is_hurried = false;
        state.has_had_round = true;
        self.has_work.store(false, SeqCst);

        if state.is_stopped {
            return None;
        }
        Some(WorkRound {
            last_request: state.requests_made,
        })
    }

    fn is_idle(&self, state: &SignalState) -> bool {
        state.allows_waiting() && !self.has_work.load(SeqCst)
    }

    fn poll<'a>(&self, mut state: LockedState<'a>, delay: Duration) -> LockedState<'a> {
        let began = Instant::now();
        state = self.pause(state, delay);
        while self.is_idle(&state) && began.elapsed() < self.polling_time {
            state = self.pause(state, delay.max(MIN_POLLING_INTERVAL));
        }
        state
    }

    fn sleep<'a>(&self, state: LockedState<'a>) -> LockedState<'a> {
        // This comes before the look for work, and `wake` does the two the other way round. So one
        // of the threads sees what the other has done.
        self.is_asleep.store(true, SeqCst);
        let woken = self.changed.wait_while(state, |state| self.is_idle(state));
        self.is_asleep.store(false, SeqCst);
        woken.unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for this long, unless the thread is hurried or stopped.
    fn pause<'a>(&self, state: LockedState<'a>, time: Duration) -> LockedState<'a> {
        let (state, _) = self
            .changed
            .wait_timeout_while(state, time, |state| state.allows_waiting())
            .unwrap_or_else(PoisonError::into_inner);
        state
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

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    /// A signal whose thread has had one round.
    fn after_first_round(polling_time: Duration) -> Signal {
        let signal = Signal {
            polling_time,
            ..Signal::default()
        };
        signal.hurry();
        signal.next_round(Duration::ZERO).unwrap();
        signal
    }

    #[test]
    fn a_polling_thread_finds_work_that_nobody_woke_it_for() {
        let signal = after_first_round(Duration::MAX);
        thread::scope(|scope| {
            let waiting = scope.spawn(|| signal.next_round(Duration::from_millis(1)));
            signal.has_work.store(true, SeqCst);
            assert!(waiting.join().unwrap().is_some());
        });
    }

    #[test]
    fn a_thread_that_has_polled_in_vain_sleeps_until_it_is_woken() {
        let signal = after_first_round(Duration::from_nanos(1));
        thread::scope(|scope| {
            let waiting = scope.spawn(|| signal.next_round(Duration::from_millis(1)));
            while !signal.is_asleep.load(SeqCst) {
                thread::yield_now();
            }
            signal.wake();
            assert!(waiting.join().unwrap().is_some());
        });
    }
}
