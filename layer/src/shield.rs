//! Keeps recording code from harming the server that it runs in.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs recording code, and returns the default value if that panics or cannot run.
///
/// It does not run inside other recording code. An application's callback or `Debug`
/// implementation may log, and would then wait for locks that its own thread holds.
#[inline]
pub(crate) fn shielded<T: Default>(work: impl FnOnce() -> T) -> T {
    // The flag cannot be read while the thread is being torn down.
    let was_inside = IS_INSIDE.try_with(|is_inside| is_inside.replace(true));
    if was_inside != Ok(false) {
        return T::default();
    }

    let result = catch_unwind(AssertUnwindSafe(work));
    IS_INSIDE.set(false);
    result.unwrap_or_default()
}
