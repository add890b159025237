//! Kills, failing disks, limits, damaged files, and other processes that get in the way.

mod damage;
mod full_disk;
mod injected;
mod kills;
mod limits;
mod neighbours;
mod no_room;
mod upkeep;

use std::collections::HashSet;
use std::path::PathBuf;

use fastrand::Rng;
use mcp_trace_core::record::Record;

use crate::support::*;

/// Reads each file once, where `Sandbox::rows` reads it again for each of its sessions.
#[track_caller]
fn visit_rows(sandbox: &Sandbox, visit: impl FnMut(Record)) {
    let snapshot = sandbox.store().snapshot().unwrap();
    snapshot.visit_all(|_| {}, visit);
    assert_eq!(snapshot.problems(), [""; 0]);
}

#[track_caller]
fn assert_no_doubles(sandbox: &Sandbox) {
    let mut keys = HashSet::new();
    visit_rows(sandbox, |row| assert!(keys.insert(row.key), "{row:?}"));
}

/// The files of all journals whose names end like this.
fn journal_files(sandbox: &Sandbox, ending: &str) -> Vec<PathBuf> {
    let mut files = files_below(&sandbox.path("store/journal"));
    files.retain(|path| path.to_string_lossy().ends_with(ending));
    files.sort();
    files
}

/// A copy of a store whose writer is idle. It has no living writer, and so is what a kill leaves.
fn as_if_killed(sandbox: &Sandbox) -> Sandbox {
    let killed = Sandbox::new();
    for file in files_below(&sandbox.path("store")) {
        let name = file.strip_prefix(sandbox.path("")).unwrap();
        let copy = killed.path("").join(name);
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        // Windows reads no locked file, and a temporary one may have gone.
        let _ = std::fs::copy(&file, copy);
    }
    killed
}

/// Text that hardly compresses, and that no rule takes for a secret.
fn noise(seed: u64, bytes: usize) -> String {
    let mut random = Rng::with_seed(seed);
    let letter = |place| {
        if place % 8 == 7 {
            ' '
        } else {
            random.lowercase()
        }
    };
    (0..bytes).map(letter).collect()
}

/// Records a session of `echo` calls with these texts as their results, and returns its id.
fn record_texts(recorder: &mcp_trace::Recorder, texts: impl IntoIterator<Item = String>) -> String {
    let calls = texts.into_iter();
    record_calls(recorder, calls.map(|text| ("echo".into(), json!({}), text)))
}
