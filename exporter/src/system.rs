//! The clock, stderr and mutexes, used so that none of them can make a server panic.

use std::fmt::Display;
use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use mcp_trace_core::units::Micros;

/// The wall clock.
pub fn now() -> Micros {
    micros(SystemTime::now())
}

/// Times before the epoch count as the epoch.
pub(crate) fn micros(time: SystemTime) -> Micros {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_micros() as Micros)
}

/// Writes one line on stderr. Unlike `eprintln!`, it does not panic when stderr is closed.
pub fn notice(message: impl Display) {
    let line = message.to_string().replace(char::is_control, " ");
    let _ = std::io::stderr().write_all(format!("mcp-trace: {line}\n").as_bytes());
}

/// Locks a mutex even if a panic poisoned it: a recorder goes on rather than spread the panic.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
