//! `life`: what recording costs a server when it starts, sits idle and exits.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mcp_trace_core::units::{DAY, day};
use mcp_trace_exporter::files;

use crate::child::{RunningWorkload, measure};
use crate::meters::{median, millis};
use crate::receiver;
use crate::workload::{KIB, Variant, Workload};

const FILES_IN_STORE: i64 = 10_000;
const DAYS_IN_STORE: i64 = 100;
const START_UP_RUNS: usize = 11;
const EXIT_RUNS: usize = 5;
const DELIVERED_CALLS: u64 = 20;

/// The session's start, `initialize` and its notification.
const SPANS_BEFORE_FIRST_CALL: u64 = 3;

pub fn run() {
    println!(
        "start-up added with 10,000 files: {:.2} ms",
        start_up_added_us() / 1000.0
    );
    println!(
        "exit after 1,000 calls of 1 KiB: {:.0} ms",
        exit_us() / 1000.0
    );
    println!(
        "a finished call reaches the receiver within {:.0} ms",
        millis(longest_delivery())
    );
    println!("CPU of an idle server in 10 s: {:.0} µs", idle_cpu_us());
}

fn start_up_added_us() -> f64 {
    let store = tempfile::tempdir().unwrap();
    let start_up = |variant| {
        let workload = Workload::calls(1, KIB).with_variant(variant);
        RunningWorkload::start(workload, store.path()).finish()["startup_us"]
    };

    // The first run leaves the file that is then copied.
    start_up(Variant::Ours);
    fill_with_copies(store.path());

    let mut bare = Vec::new();
    let mut ours = Vec::new();
    for _ in 0..START_UP_RUNS {
        bare.push(start_up(Variant::Bare));
        ours.push(start_up(Variant::Ours));
    }
    median(&mut ours) - median(&mut bare)
}

fn fill_with_copies(store: &Path) {
    let original = first_entry(&first_entry(&store.join("spans")));
    for number in 0..FILES_IN_STORE {
        let date = day(number % DAYS_IN_STORE * DAY);
        let dir = store.join(format!("spans/date={date}"));
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::copy(&original, dir.join(format!("{number}.parquet"))).unwrap();
    }
}

/// The first entry of a directory that is not hidden, as a temporary file is.
fn first_entry(dir: &Path) -> PathBuf {
    let entries = files::list(dir).unwrap();
    let (_, path) = entries
        .into_iter()
        .find(|(name, _)| !name.starts_with('.'))
        .unwrap();
    path
}

fn exit_us() -> f64 {
    let mut times: Vec<f64> = (0..EXIT_RUNS)
        .map(|_| measure(Workload::calls(1000, KIB))["exit_us"])
        .collect();
    median(&mut times)
}

/// The longest that a call takes from its start to the receiver.
fn longest_delivery() -> Duration {
    let store = tempfile::tempdir().unwrap();
    // The extra call keeps the server from exiting, which would flush the last one measured.
    let workload = Workload {
        calls_per_turn: Some(1),
        sends_otlp: true,
        ..Workload::calls(DELIVERED_CALLS + 1, KIB)
    };
    let mut expected_spans = receiver::spans_received() + SPANS_BEFORE_FIRST_CALL;
    let mut server = RunningWorkload::start(workload, store.path());
    wait_for_spans(expected_spans);

    let mut longest = Duration::ZERO;
    for _ in 0..DELIVERED_CALLS {
        let began = Instant::now();
        server.begin_turn();
        expected_spans += 1;
        wait_for_spans(expected_spans);
        longest = longest.max(began.elapsed());
    }
    server.finish();
    longest
}

fn wait_for_spans(total: u64) {
    while receiver::spans_received() < total {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn idle_cpu_us() -> f64 {
    let workload = Workload {
        idle_seconds: Some(10),
        ..Workload::calls(1, KIB)
    };
    measure(workload)["idle_cpu_us"]
}
