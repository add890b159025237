//! Counts the operations in the store, and decides which of them fails.

use std::cell::Cell;
use std::ffi::c_int;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub struct Operation {
    name: &'static str,
    path: PathBuf,
}

impl Operation {
    pub fn new(name: &'static str, path: PathBuf) -> Self {
        Self { name, path }
    }

    fn needs_room(&self) -> bool {
        match self.name {
            "create" | "mkdir" => !self.path.exists(),
            name => name == "write",
        }
    }
}

pub enum Verdict {
    Pass,
    Fail(c_int),
    WriteHalf,
}

static IS_DISK_FULL: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Deciding takes file operations of its own, which must pass.
    static IS_DECIDING: Cell<bool> = const { Cell::new(false) };
    /// Each thread counts for itself, so that the numbers do not depend on how threads take turns.
    static OPERATIONS: Cell<u64> = const { Cell::new(0) };
    static OWES_FAILURE: Cell<bool> = const { Cell::new(false) };
}

pub fn decide(describe: impl FnOnce() -> Operation) -> Verdict {
    if IS_DECIDING.replace(true) {
        return Verdict::Pass;
    }
    let operation = describe();
    let store = std::env::var_os("MCP_TRACE_DIR").unwrap();
    let verdict = if operation.path.starts_with(store) {
        decide_in_store(&operation)
    } else {
        Verdict::Pass
    };
    IS_DECIDING.set(false);
    verdict
}

fn decide_in_store(operation: &Operation) -> Verdict {
    OPERATIONS.set(OPERATIONS.get() + 1);
    let thread = fs::read_to_string("/proc/thread-self/comm").unwrap();
    let place = format!("{} {} ", thread.trim(), OPERATIONS.get());
    log(&place, operation);

    if OWES_FAILURE.take() || (IS_DISK_FULL.load(SeqCst) && operation.needs_room()) {
        return Verdict::Fail(libc::ENOSPC);
    }
    let fault = std::env::var("FAULT").unwrap_or_default();
    match fault.strip_prefix(&place) {
        Some("io") => Verdict::Fail(libc::EIO),
        Some("space") => run_out_of_room(operation),
        Some("full") => {
            IS_DISK_FULL.store(true, SeqCst);
            run_out_of_room(operation)
        }
        Some("missing") => {
            remove(operation);
            Verdict::Pass
        }
        _ => Verdict::Pass,
    }
}

fn run_out_of_room(operation: &Operation) -> Verdict {
    if operation.name != "write" {
        return Verdict::Fail(libc::ENOSPC);
    }
    OWES_FAILURE.set(true);
    Verdict::WriteHalf
}

/// Finished Parquet files stay, since removing one is just what pruning does.
fn remove(operation: &Operation) {
    let path = &operation.path;
    if path.extension().is_some_and(|ending| ending == "parquet") {
        return;
    }
    let is_journal = path.parent().is_some_and(|dir| dir.ends_with("journal"));
    if is_journal {
        let _ = fs::remove_dir_all(path);
    } else {
        let _ = fs::remove_file(path);
    }
}

fn log(place: &str, operation: &Operation) {
    let Some(path) = std::env::var_os("FAULT_LOG") else {
        return;
    };
    let line = format!("{place}{} {}\n", operation.name, operation.path.display());
    let file = OpenOptions::new().create(true).append(true).open(path);
    file.unwrap().write_all(line.as_bytes()).unwrap();
}
