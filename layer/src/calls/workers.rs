//! Calls that are tied to a task or a thread, for handlers that no tap of ours can wrap.
//!
//! A *worker* is a tokio task, or outside any task a thread. Once tied to a call, all that it does is
//! in that call until the call is over.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::thread::ThreadId;

use mcp_trace_exporter::system::lock;

use super::LiveCall;

/// Calls that are over are cleared out when the table has grown to this size, or has doubled.
const FIRST_CLEARING: usize = 64;

/// Spares the servers that never tie a call the lock.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static TIES: LazyLock<Mutex<Ties>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Worker {
    Task(tokio::task::Id),
    Thread(ThreadId),
}

impl Worker {
    fn current() -> Self {
        match tokio::task::try_id() {
            Some(task) => Self::Task(task),
            None => Self::Thread(std::thread::current().id()),
        }
    }
}

#[derive(Default)]
struct Ties {
    /// A call lives while it waits for its answer, so it need not be kept alive here.
    calls: HashMap<Worker, Vec<Weak<LiveCall>>>,
    size_after_clearing: usize,
}

impl Ties {
    fn clear_if_due(&mut self) {
        if self.calls.len() < FIRST_CLEARING.max(2 * self.size_after_clearing) {
            return;
        }
        let is_alive = |call: &Weak<LiveCall>| call.strong_count() > 0;
        self.calls.retain(|_, calls| calls.iter().any(is_alive));
        self.size_after_clearing = self.calls.len();
    }
}

/// Ties the worker that runs this code to a call.
pub(crate) fn tie_to(call: &Arc<LiveCall>) {
    IS_IN_USE.store(true, Relaxed);
    let mut ties = lock(&TIES);
    ties.clear_if_due();

    let calls = ties.calls.entry(Worker::current()).or_default();
    calls.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(call));
    calls.push(Arc::downgrade(call));
}

/// The call of the worker that runs this code. A worker that takes turns among several open calls
/// has none, since any choice would be a guess.
#[inline]
pub(super) fn tied_call() -> Option<Arc<LiveCall>> {
    if !IS_IN_USE.load(Relaxed) {
        return None;
    }
    let tied = lock(&TIES).calls.get(&Worker::current())?.clone();
    let calls = tied.iter().filter_map(Weak::upgrade);
    let mut open_calls = calls.filter(|call| !call.is_over());
    let call = open_calls.next()?;
    open_calls.next().is_none().then_some(call)
}
