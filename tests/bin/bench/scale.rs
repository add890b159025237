//! `diff` and `store`: the command on long sessions and on a large store.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{DAY, size_text};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::{files, system};

use crate::child::this_program;
use crate::meters::{median, millis, peak_mib};
use crate::payloads::Payloads;
use crate::traffic;

const DAYS: i64 = 30;
const FILES_PER_DAY: i64 = 10;
const FILES: usize = (DAYS * FILES_PER_DAY) as usize;
const CALLS_PER_SESSION: usize = 100;
/// What is rightly said of the routine of a very large session.
const TOO_LARGE: &str = "this routine cannot be replayed";

/// Runs as the `mcp-trace` command, and then tells the peak of its memory.
pub fn act_as_command() {
    mcp_trace_cli::main();
    eprintln!("peak {}", peak_mib());
}

struct Timing {
    median_ms: f64,
    last_stderr: String,
}

fn time(command: &mut Command, runs: usize) -> Timing {
    let mut times = Vec::new();
    let mut stderr = String::new();
    for _ in 0..runs {
        let start = Instant::now();
        let output = command.output().unwrap();
        times.push(millis(start.elapsed()));

        stderr = String::from_utf8_lossy(&output.stderr).into();
        let is_problem = |line: &str| line.starts_with("mcp-trace:") && !line.contains(TOO_LARGE);
        assert!(output.status.success(), "{stderr}");
        assert!(!stderr.lines().any(is_problem), "{stderr}");
    }
    Timing {
        median_ms: median(&mut times),
        last_stderr: stderr,
    }
}

/// Prints the time and the memory that a command takes on a store.
pub fn report(store: &Path, runs: usize, label: &str, arguments: &[&str]) {
    let mut command = this_program(&["--dir", store.to_str().unwrap()], store);
    let timing = time(command.args(arguments), runs);

    let (_, peak) = timing.last_stderr.rsplit_once("peak ").unwrap();
    let peak: f64 = peak.trim().parse().unwrap();
    println!("{label}: {:.0} ms, {peak:.0} MiB", timing.median_ms);
}

pub fn diff() {
    let original = traffic::generate(&mut Payloads::new(), 1, 10_000, system::now() - DAY);
    let edited = edited_copy(&original);
    let original_id = original[0].session().to_owned();

    let store = tempfile::tempdir().unwrap();
    StoreDir::new(store.path())
        .add(original.into_iter().chain(edited))
        .unwrap();
    let label = "diff of two sessions of 10,000 calls, 250 of them different";
    report(store.path(), 3, label, &["diff", &original_id, "edited"]);
}

/// The session `edited`, which lacks one call in 200, and has another response to one in 50.
fn edited_copy(original: &[Record]) -> Vec<Record> {
    let mut edited = Vec::new();
    for (index, row) in original.iter().enumerate() {
        if index % 200 == 3 {
            continue;
        }
        let mut copy = row.clone();
        copy.key = Key::below(None);
        copy.session_id = Some("edited".into());
        if index % 50 == 7 {
            copy.response = original[index - 1].response.clone();
        }
        edited.push(copy);
    }
    edited
}

pub fn store(calls: usize) {
    let dir = tempfile::tempdir().unwrap();
    let store = dir.path();
    let FilledStore {
        json_lines_bytes,
        trace_id,
    } = fill(store, calls);

    println!(
        "{calls} calls, {} as JSON Lines",
        size_text(json_lines_bytes)
    );
    report_size(store, "as servers write it", json_lines_bytes);
    report(store, 1, "compact", &["compact"]);
    report_size(store, "compacted, with its index", json_lines_bytes);

    report(
        store,
        9,
        "reconstruct TRACE_ID",
        &["reconstruct", &trace_id],
    );
    if let Ok(duckdb) = std::env::var("DUCKDB") {
        report_duckdb(&duckdb, store, &trace_id);
    }
    for command in ["list", "stats", "calls"] {
        report(store, 3, command, &[command]);
    }
    report(store, 3, "export", &["export", &trace_id]);
    report(store, 1, "delete", &["delete", &trace_id, "--yes"]);
}

struct FilledStore {
    /// The size that its messages would have, one on each line.
    json_lines_bytes: u64,
    /// A trace from the middle of the store.
    trace_id: String,
}

/// Spreads the calls evenly over the files of the last days.
fn fill(store: &Path, calls: usize) -> FilledStore {
    let mut payloads = Payloads::new();
    let today = system::now() / DAY * DAY;
    let first_day = today - DAYS * DAY;
    let sessions_before = |file: usize| calls / CALLS_PER_SESSION * file / FILES;

    let mut json_lines_bytes = 0;
    let mut trace_id = String::new();
    for file in 0..FILES {
        let sessions = sessions_before(file + 1) - sessions_before(file);
        let start = first_day + file as i64 * DAY / FILES_PER_DAY;
        let rows = traffic::generate(&mut payloads, sessions, CALLS_PER_SESSION as i64, start);

        json_lines_bytes += rows.iter().map(bytes_as_two_lines).sum::<u64>();
        if file == FILES / 2 {
            trace_id = rows[rows.len() / 2].key.trace.to_string();
        }
        StoreDir::new(store).add(rows).unwrap();
    }
    FilledStore {
        json_lines_bytes,
        trace_id,
    }
}

fn bytes_as_two_lines(call: &Record) -> u64 {
    let messages = call.request.wire_bytes.unwrap() + call.response.wire_bytes.unwrap();
    messages as u64 + 2
}

fn report_size(store: &Path, label: &str, json_lines_bytes: u64) {
    let bytes = files::size_below(store);
    let ratio = json_lines_bytes as f64 / bytes as f64;
    println!(
        "{label}: {}, {ratio:.2} times smaller than the messages",
        size_text(bytes)
    );
}

/// Times DuckDB at what `reconstruct` does: from a trace to its session, and on to that session's
/// rows.
fn report_duckdb(duckdb: &str, store: &Path, trace_id: &str) {
    let files = format!("'{}/spans/*/*.parquet'", store.display());
    let query = format!(
        "SET VARIABLE s = (SELECT session_id FROM {files} WHERE trace_id = '{trace_id}' LIMIT 1); \
         SELECT * FROM {files} WHERE session_id = getvariable('s');"
    );
    let timing = time(Command::new(duckdb).args(["-csv", "-c", &query]), 3);
    println!(
        "the same two look-ups in DuckDB: {:.0} ms",
        timing.median_ms
    );
}
