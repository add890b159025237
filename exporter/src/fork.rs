//! Finds out that this process is the forked child of the one that started a recorder.
//!
//! Such a child has none of the recorder's threads, may have inherited its mutexes locked, and
//! shares its open journal with the parent. So it must not touch any of them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use mcp_trace_core::ids;

use crate::system::{self, notice};

pub(crate) const CANNOT_RECORD: &str = "this process was forked after recording began, and \
    records nothing; build the recorder after the fork";

/// The forks that lie between the first process and this one. Asking the system for the process's
/// id would cost each message a system call.
static FORKS: AtomicU32 = AtomicU32::new(0);

pub(crate) struct ForkWatch {
    forks_at_start: u32,
    has_said_so: AtomicBool,
}

impl ForkWatch {
    pub(crate) fn start() -> Self {
        count_forks();
        let forks_at_start = FORKS.load(Relaxed);
        if forks_at_start > 0 {
            // A child would otherwise draw the same ids as its parent and its siblings.
            let process = format!("{} {}", std::process::id(), system::now());
            ids::reseed(ids::stable_hash(process.as_bytes()));
        }
        Self {
            forks_at_start,
            has_said_so: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(crate) fn is_in_child(&self) -> bool {
        FORKS.load(Relaxed) != self.forks_at_start
    }

    /// Says on stderr, the first time, that nothing is recorded.
    pub(crate) fn explain(&self) {
        if !self.has_said_so.swap(true, Relaxed) {
            notice(CANNOT_RECORD);
        }
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "only the C library is told of a fork")]
fn count_forks() {
    extern "C" fn count_in_child() {
        FORKS.fetch_add(1, Relaxed);
    }

    static REGISTERED: std::sync::Once = std::sync::Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler only changes an atomic number, which a child may do right after a
        // fork, whatever its parent's other threads were doing.
        unsafe { libc::pthread_atfork(None, None, Some(count_in_child)) };
    });
}

#[cfg(not(unix))]
fn count_forks() {}
