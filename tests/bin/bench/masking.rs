//! `masking`: what the default rules cost, and `corpus`: how much source code they change.

use std::collections::HashSet;
use std::path::Path;
use std::time::Instant;

use mcp_trace_core::redact::{Form, Redactor};
use mcp_trace_exporter::files;
use serde_json::{Value, json};

use crate::overhead;
use crate::workload::MIB;

/// Texts that make a rule read far, or start again and again, when they are repeated.
const HOSTILE: [&str; 16] = [
    "token=",
    "password=a(",
    "password: \"",
    "secret=a,",
    "'token','",
    "name=token ",
    "<password>",
    "eyJ0aGlzIGlz-",
    "/eyJ0aGlzIGlz",
    "sk-A1",
    "a://b:",
    "Bearer ",
    "curl -u ",
    "-----BEGIN PRIVATE KEY-----",
    "pass\\\\\\\\",
    "\\u0041",
];

const SOURCE_ENDINGS: [&str; 10] = [
    "py", "rs", "js", "mjs", "cjs", "ts", "mts", "cts", "json", "md",
];
const TEST_NAMES: [&str; 7] = [
    "test",
    "tests",
    "testdata",
    "__tests__",
    "idle_test",
    "benches",
    "spec",
];

pub fn run() {
    overhead::run_on_source_code();

    println!("\n| Repeated text | ms for 1 MiB | ms for 8 MiB |\n|---|---|---|");
    let redactor = Redactor::default();
    for piece in HOSTILE {
        let milliseconds = [MIB, 8 * MIB].map(|bytes| {
            let message = json!([piece.repeat(bytes / piece.len())]).to_string();
            let started = Instant::now();
            redactor.mask(message.as_bytes(), Form::Json);
            started.elapsed().as_secs_f64() * 1000.0
        });
        println!(
            "| `{piece}` | {:.0} | {:.0} |",
            milliseconds[0], milliseconds[1]
        );
    }
}

#[derive(Default)]
struct LineCounts {
    all: usize,
    changed: usize,
}

/// Prints one row for all the source files below these directories.
pub fn corpus(name: &str, dirs: &[&str]) {
    let mut counts = LineCounts::default();
    for dir in dirs {
        count_below(Path::new(dir), &Redactor::default(), &mut counts);
    }
    let share = counts.changed as f64 * 10_000.0 / counts.all as f64;
    println!(
        "| {name} | {} | {} | {share:.2} |",
        counts.all, counts.changed
    );
}

fn count_below(dir: &Path, redactor: &Redactor, counts: &mut LineCounts) {
    for (name, path) in files::list(dir).unwrap() {
        let is_test = name.split('.').any(|part| TEST_NAMES.contains(&part))
            || name.starts_with("test_")
            || name.contains("_test");
        // Python's own directory has other people's packages in it too.
        if is_test || name == "site-packages" || path.is_symlink() {
            continue;
        }
        if path.is_dir() {
            count_below(&path, redactor, counts);
        } else if SOURCE_ENDINGS.contains(&name.rsplit('.').next().unwrap())
            && let Ok(text) = std::fs::read_to_string(&path)
        {
            count_lines(&text, redactor, counts);
        }
    }
}

/// Masks a file as the result of a tool that has read it.
fn count_lines(text: &str, redactor: &Redactor, counts: &mut LineCounts) {
    counts.all += text.lines().count();
    let Some(masked) = redactor.mask_text(&json!([text]).to_string(), Form::Json) else {
        return;
    };
    let masked: Value = serde_json::from_str(&masked.content).unwrap();
    let kept: HashSet<&str> = masked[0].as_str().unwrap().lines().collect();
    counts.changed += text.lines().filter(|line| !kept.contains(line)).count();
}
