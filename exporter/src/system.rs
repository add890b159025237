//! The clock, stderr, the environment and mutexes, used so that none of them can make a server panic.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use mcp_trace_core::error::Result;
use mcp_trace_core::redact::{RULES_VARIABLE, Redactor};
use mcp_trace_core::units::Micros;

/// The wall clock. A time before the epoch counts as the epoch.
pub fn now() -> Micros {
    match SystemTime::now().duration_since(UNIX_EPOCH) {
        Ok(since_epoch) => since_epoch.as_micros() as Micros,
        Err(_) => 0,
    }
}

/// Writes one line on stderr. Unlike `eprintln!`, it does not panic when stderr is closed.
pub fn notice(message: impl Display) {
    let text = message.to_string().replace(char::is_control, " ");
    let line = format!("mcp-trace: {text}\n");
    let _ = io::stderr().write_all(line.as_bytes());
}

/// A variable's value. One that is not Unicode is still set, and must not pass for unset.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().into_owned())
}

/// The rules for masking that the environment gives, for whatever is no recorder.
pub fn masking_rules() -> Result<Redactor> {
    Redactor::with_setting(variable(RULES_VARIABLE).as_deref())
}

/// Locks a mutex even if a panic poisoned it: a recorder goes on rather than spread the panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
