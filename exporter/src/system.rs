//! The clock, stderr, the environment, limits and mutexes, used so that none of them can make a
//! server panic.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::SpanId;
use mcp_trace_core::redact::{RULES_VARIABLE, Redactor};
use mcp_trace_core::units::Micros;

/// A wait that is over within this time is not worth a word.
pub const SILENT_WAIT: Duration = Duration::from_millis(700);

/// The wall clock. A time before the epoch counts as the epoch.
#[inline]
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
    if stderr_has_room(line.len()) {
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

/// Runs `wait`, and says on stderr what it waits for unless it is soon over.
pub fn waiting_for<T>(what: impl Display, wait: impl FnOnce() -> T) -> T {
    let line = format!("waiting for {what}");
    let (_still_waiting, end_of_wait) = mpsc::channel::<()>();
    let _ = thread::Builder::new().spawn(move || {
        if end_of_wait.recv_timeout(SILENT_WAIT) == Err(RecvTimeoutError::Timeout) {
            notice(line);
        }
    });
    wait()
}

/// The size that this process may give a file, as `ulimit -f` sets it. A write past it does not
/// just fail: the signal SIGXFSZ ends the process.
pub fn max_file_bytes() -> u64 {
    #[cfg(unix)]
    if let Some(bytes) = rustix::process::getrlimit(rustix::process::Resource::Fsize).current {
        return bytes;
    }
    u64::MAX
}

/// Stderr may be a file, to which [`max_file_bytes`] applies as to any other.
#[cfg(unix)]
fn stderr_has_room(bytes: usize) -> bool {
    use rustix::fs::{FileType, fstat};

    let Ok(status) = fstat(io::stderr()) else {
        return true;
    };
    let is_file = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile;
    !is_file || status.st_size as u64 + bytes as u64 <= max_file_bytes()
}

#[cfg(not(unix))]
fn stderr_has_room(_bytes: usize) -> bool {
    true
}

/// Puts items in a random order. Work that only gets through the first few then gets to all in time.
pub(crate) fn shuffle<T>(items: &mut [T]) {
    items.sort_by_cached_key(|_| SpanId::random());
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
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
