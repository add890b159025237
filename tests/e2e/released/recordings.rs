//! Compares what the command gives with what the release gave, or makes such a recording.
//!
//! `tests/fixtures/release-0.1.0/README.md` says how to add one.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::comparison::{breaches, mark_as_varying};
use crate::support::{CLI, Value};

/// Names the released binary, to run in place of ours and to make the missing recordings from.
const RELEASED_BINARY: &str = "RELEASED_BINARY";

/// The path of the `mcp-trace` to run.
pub fn program() -> String {
    std::env::var(RELEASED_BINARY).unwrap_or_else(|_| CLI.into())
}

/// Fails unless `current` has all that the recording has. `varying` has the paths of the values
/// that differ from run to run.
#[track_caller]
pub fn assert_as_released(name: &str, current: &Value, varying: &[&str]) {
    assert_as_in_release("0.1.0", name, current, varying);
}

/// The same for what a later release added.
#[track_caller]
pub fn assert_as_in_release(release: &str, name: &str, current: &Value, varying: &[&str]) {
    let path = recording_path(release, name);
    if std::env::var_os(RELEASED_BINARY).is_some() && !path.exists() {
        record(&path, current.clone(), varying);
    }

    let text = std::fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let mut released: Value = serde_json::from_str(&text).unwrap();
    for varying_path in varying {
        mark_as_varying(&mut released, varying_path);
    }
    let found = breaches(&released, current);
    assert!(
        found.is_empty(),
        "{name} is not as released:\n{}",
        found.join("\n")
    );
}

fn recording_path(release: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/release-{release}/{name}.json"))
}

fn record(path: &Path, mut value: Value, varying: &[&str]) {
    for varying_path in varying {
        mark_as_varying(&mut value, varying_path);
    }
    let mut file = std::fs::File::create_new(path).unwrap();
    writeln!(file, "{value}").unwrap();
}
