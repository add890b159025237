//! The call that this thread is running in.
//!
//! It is a thread-local and not a `tracing` span, because a span would show in the application's
//! logs.

use std::cell::RefCell;
use std::sync::Arc;

use super::{LiveCall, workers};

/// What made a call current, and will later say that it is no longer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EnteredBy {
    /// A closure or a future that runs inside the call.
    Scope,
    /// The application's `tracing` span with this id, which was made inside the call.
    Span(u64),
}

struct EnteredCall {
    entered_by: EnteredBy,
    call: Arc<LiveCall>,
}

thread_local! {
    /// The innermost call is last. Any use fails while the thread is being torn down.
    static ENTERED: RefCell<Vec<EnteredCall>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(crate) fn call() -> Option<Arc<LiveCall>> {
    let innermost = ENTERED.try_with(|entered| {
        // The panic hook asks too, and may have interrupted a change.
        let entered = entered.try_borrow().ok()?;
        Some(entered.last()?.call.clone())
    });
    innermost.ok().flatten().or_else(workers::tied_call)
}

#[inline]
pub(crate) fn enter(entered_by: EnteredBy, call: Arc<LiveCall>) {
    let _ = ENTERED.try_with(|entered| {
        entered.borrow_mut().push(EnteredCall { entered_by, call });
    });
}

#[inline]
pub(crate) fn exit(entered_by: EnteredBy) {
    // The call is handed out of the closure, so that it is dropped after the borrow has ended.
    let _left = ENTERED.try_with(|entered| {
        let mut entered = entered.borrow_mut();
        // Spans need not be left in the order in which they were entered.
        let index = entered
            .iter()
            .rposition(|call| call.entered_by == entered_by)?;
        Some(entered.remove(index))
    });
}
