//! A temporary store, and ways to drive the command and the fixture servers against it.

mod messages;
mod peer;
mod sandbox;
mod web;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use messages::{call_message, handshake, record_calls};
pub use peer::Peer;
pub use sandbox::{Ran, Sandbox};
pub use serde_json::{Value, json};
pub use web::{Answer, http, open_http, serve};

pub const CLI: &str = env!("CARGO_BIN_EXE_mcp-trace-under-test");
pub const FIXTURE: &str = env!("CARGO_BIN_EXE_fixture");
pub const FAULTY: &str = env!("CARGO_BIN_EXE_faulty");
/// Makes a fixture outlive the end of its input.
pub const LINGER: (&str, &str) = ("FIXTURE_LINGER", "lingering");

/// Long enough for a busy machine. Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Names with their values: environment variables, or HTTP headers.
pub type Env<'a> = &'a [(&'a str, &'a str)];

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The items of an array. Any other value has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Whether the text is anywhere in the bytes.
pub fn holds(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

/// A number from the environment, with which a longer run of a test can be asked for.
pub fn setting(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(value) => value.parse().unwrap(),
        Err(_) => default,
    }
}

/// What cannot be read is left out, since a running server may remove a directory at any moment.
pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(dir) else {
        return Vec::new();
    };

    let mut files = Vec::new();
    for entry in entries.flatten() {
        let path = entry.path();
        if path.is_dir() {
            files.extend(files_below(&path));
        } else {
            files.push(path);
        }
    }
    files
}

pub fn copy_files(from: &Path, to: &Path) {
    for file in files_below(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(&file, &copy).unwrap();
    }
}

/// Whether a process runs. One that has ended and waits for its parent does not.
#[cfg(unix)]
pub fn is_running(pid: impl std::fmt::Display) -> bool {
    let output = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap();
    let state = output.stdout.trim_ascii().first();
    !matches!(state, None | Some(b'Z'))
}

/// Whether any process runs whose id a test's script wrote into this file.
#[cfg(unix)]
pub fn any_is_running(pid_file: &Path) -> bool {
    let pids = std::fs::read_to_string(pid_file).unwrap();
    pids.split_whitespace().any(is_running)
}

/// The bytes of all files below a directory, one after the other.
pub fn bytes_below(dir: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    for file in files_below(dir) {
        // A running server may have removed it meanwhile.
        bytes.extend(std::fs::read(file).unwrap_or_default());
    }
    bytes
}
