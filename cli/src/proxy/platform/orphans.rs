//! Linux: what a command leaves running, as a start script does with its server when a signal ends it.
//!
//! Such processes become our children, so that we can end them and know when they have gone.

use std::collections::HashSet;
use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::unix::is_init;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Even a killed process takes a while to go, and one that waits for a disk may never.
const TIME_TO_DIE: Duration = Duration::from_secs(1);

/// Has any later descendant whose parent ends become our child.
pub(crate) fn adopt_orphans() {
    let _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Asks them to end, and kills those that have not within the time.
pub(crate) fn end_orphans(patience: Duration) {
    if !signal_and_wait(Signal::TERM, patience) {
        signal_and_wait(Signal::KILL, TIME_TO_DIE);
    }
}

/// Returns whether no child is left.
fn signal_and_wait(signal: Signal, patience: Duration) -> bool {
    let deadline = Instant::now() + patience;
    if is_init() {
        // To the first process, group 1 means all others in its container.
        let _ = process::kill_process_group(Pid::INIT, signal);
    }

    let mut signalled = HashSet::new();
    while has_living_children() {
        if Instant::now() > deadline {
            return false;
        }
        // The end of one orphan may make its own children ours.
        for child in children() {
            if signalled.insert(child) {
                let _ = process::kill_process(child, signal);
            }
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

/// Lets go of those that have ended on the way.
fn has_living_children() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(None) => return true,
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Err(_) => return false,
        }
    }
}

/// The first process needs no list, and its `/proc` may have the ids of another namespace.
fn children() -> Vec<Pid> {
    if is_init() {
        return Vec::new();
    }
    let path = format!("/proc/self/task/{}/children", std::process::id());
    let ids = fs::read_to_string(path).unwrap_or_default();
    let numbers = ids.split_whitespace().filter_map(|id| id.parse().ok());
    numbers.filter_map(Pid::from_raw).collect()
}
