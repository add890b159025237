//! What recording costs a server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mcp_trace_core::record::{Change, Part};
use mcp_trace_core::units;
use mcp_trace_exporter::files::Contention;
use mcp_trace_exporter::store::Projection;
use mcp_trace_exporter::store::StoreDir;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use serde_json::{Value, json};

use crate::payloads::Payloads;
use crate::{micros, myself, quantile};

static RECEIVED: AtomicU64 = AtomicU64::new(0);

/// Where the usual set-up sends to: a receiver that counts spans, with the Collector's limit of 20 MiB.
static RECEIVER: LazyLock<String> = LazyLock::new(|| {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let count = async |body: axum::body::Bytes| {
        let request: ExportTraceServiceRequest = prost::Message::decode(body).unwrap();
        RECEIVED.fetch_add(
            request
                .resource_spans
                .iter()
                .flat_map(|group| &group.scope_spans)
                .map(|scoped| scoped.spans.len() as u64)
                .sum(),
            Relaxed,
        );
    };
    let app = axum::Router::new()
        .fallback(count)
        .layer(axum::extract::DefaultBodyLimit::max(20 << 20));
    let server =
        async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(server)
    });
    url
});

type Figures = HashMap<String, f64>;

fn start(store: &Path, variant: &str, settings: &Value) -> Child {
    let mut settings = settings.clone();
    settings["variant"] = variant.into();
    let mut child = myself(&["child", &settings.to_string()], store);
    child.envs(
        (variant == "usual" || settings["otlp"] == true)
            .then(|| ("OTEL_EXPORTER_OTLP_ENDPOINT", RECEIVER.as_str())),
    );
    // Whether glibc gives a large buffer back after each call is luck, and costs more than what is being measured.
    child.envs([
        ("MALLOC_TRIM_THRESHOLD_", "16777216"),
        ("MALLOC_MMAP_THRESHOLD_", "4194304"),
    ]);
    child
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn figures_of(line: std::io::Result<String>) -> Figures {
    serde_json::from_str(&line.unwrap()).unwrap()
}

fn measure_in(store: &Path, variant: &str, settings: &Value) -> Figures {
    let output = start(store, variant, settings).wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout.lines().flat_map(figures_of).collect()
}

fn measure(variant: &str, settings: &Value) -> Figures {
    let dir = tempfile::tempdir().unwrap();
    measure_in(dir.path(), variant, settings)
        .into_iter()
        .chain(count_calls(dir.path()))
        .collect()
}

/// The calls that were kept whole, and those kept without their content or owned up to in a gap.
fn count_calls(dir: &Path) -> Figures {
    let (mut whole, mut marked, store) = (0, 0.0, StoreDir::new(dir));
    store.recover(Contention::Wait);
    let snapshot = store.snapshot().unwrap();
    for summary in snapshot.summaries() {
        snapshot.visit_session(
            &summary.id,
            Projection::Only(&[
                "session_id",
                "type",
                "name",
                "direction",
                "method",
                "flags",
                "data",
                "seq",
                "end_seq",
            ]),
            |row| {
                let is_bare = row.flags.has(Part::Request, Change::Omitted)
                    || row.flags.has(Part::Response, Change::Omitted);
                whole += u64::from(row.is_call() && !is_bare);
                // A gap counts messages, and a call has two.
                marked += if row.is_call() && is_bare {
                    (row.seq.iter().count() + row.end_seq.iter().count()) as f64 / 2.0
                } else {
                    0.0
                };
                marked += row.data_value()["lost"]
                    .as_f64()
                    .filter(|_| row.is_event("gap"))
                    .unwrap_or(0.0)
                    / 2.0;
            },
        );
    }
    [("kept".into(), whole as f64), ("marked".into(), marked)].into()
}

/// Each figure's median over some runs.
fn median_of<const N: usize>(runs: usize, run: impl Fn() -> [Figures; N]) -> [Figures; N] {
    let all: Vec<_> = (0..runs).map(|_| run()).collect();
    let median = |at: usize, key: &String| {
        quantile(
            &mut all.iter().map(|run| run[at][key]).collect::<Vec<_>>(),
            0.5,
        )
    };
    std::array::from_fn(|at| {
        all[0][at]
            .keys()
            .map(|key| (key.clone(), median(at, key)))
            .collect()
    })
}

/// Runs the bare server, ours and the usual set-up side by side. They take short turns, so that whatever else slows the
/// machine slows all three, and each turn is compared with the bare server's of the same round.
fn take_turns(transport: &str, size: u64, turn: u64, rounds: u64) -> [Figures; 3] {
    let (dir, received) = (tempfile::tempdir().unwrap(), RECEIVED.load(Relaxed));
    let settings =
        json!({"transport": transport, "size": size, "turn": turn, "calls": turn * rounds});
    let mut children = ["bare", "ours", "usual"].map(|variant| {
        let mut child = start(dir.path(), variant, &settings);
        let lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(figures_of);
        (child, lines)
    });
    let round = |_| {
        children.each_mut().map(|(child, lines)| {
            child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
            lines
                .find_map(|figures| figures.get("turn_us").copied())
                .unwrap()
        })
    };
    let turns: Vec<_> = (0..rounds).map(round).collect();
    let mut all = children.map(|(mut child, lines)| {
        let figures: Figures = lines.flatten().collect();
        assert!(child.wait().unwrap().success());
        figures
    });
    for (at, figures) in all.iter_mut().enumerate() {
        let mut added: Vec<_> = turns.iter().map(|round| round[at] - round[0]).collect();
        figures.insert("median_added".into(), quantile(&mut added, 0.5));
    }
    for (at, key) in [1, 2]
        .into_iter()
        .flat_map(|at| ["p99_us", "cpu_us", "peak_mib"].map(|key| (at, key)))
    {
        let added = all[at][key] - all[0][key];
        all[at].insert(key.into(), added);
    }
    all[1].extend(count_calls(dir.path()));
    all[2].insert("kept".into(), (RECEIVED.load(Relaxed) - received) as f64);
    all
}

pub fn overhead() {
    println!(
        "| Transport | Payload | Bare call, µs | Median added, µs | p99 added, µs | CPU added, µs | Memory added, MiB | Calls kept |\n|---|---|---|---|---|---|---|---|"
    );
    for transport in ["stdio", "http"] {
        for (size, turn, rounds) in [
            (200, 400, 50),
            (1 << 10, 400, 50),
            (64 << 10, 40, 40),
            (1 << 20, 5, 12),
        ] {
            let [bare, ours, usual] = median_of(5, || take_turns(transport, size, turn, rounds));
            let added = |key: &str| format!("{:.1} / {:.1}", ours[key], usual[key]);
            let [kept, usually_kept] =
                [&ours, &usual].map(|figures| 100.0 * figures["kept"] / figures["calls"]);
            let columns = ["median_added", "p99_us", "cpu_us", "peak_mib"]
                .map(added)
                .join(" | ");
            println!(
                "| {transport} | {} | {:.1} | {columns} | {kept:.0}% / {usually_kept:.0}% |",
                units::size_text(size),
                bare["median_us"]
            );
        }
    }
}

pub fn sustained() {
    let loads = [
        (
            "1 KiB at full speed for 60 s",
            json!({"size": 1024, "seconds": 60}),
        ),
        (
            "64 KiB at 100 MB/s for 60 s",
            json!({"size": 65536, "seconds": 60, "bytes_per_second": 1e8}),
        ),
        (
            "1 MiB at full speed for 30 s",
            json!({"size": 1 << 20, "seconds": 30}),
        ),
        (
            "64 KiB with no server for 1 s",
            json!({"transport": "none", "size": 65536, "seconds": 1}),
        ),
        (
            "64 KiB with no server for 10 s",
            json!({"transport": "none", "size": 65536, "seconds": 10}),
        ),
        (
            "20 results of 20 MB",
            json!({"size": 200, "calls": 20, "reply": 20_000_000}),
        ),
        (
            "one call that logs 1,000,000 lines",
            json!({"size": 200, "calls": 1, "logs": 1_000_000}),
        ),
    ];
    for (name, settings) in loads {
        let mut brief = settings.clone();
        (brief["seconds"], brief["transport"]) = (2.into(), "stdio".into());
        let (bare, ours) = (measure("bare", &brief), measure("ours", &settings));
        let [calls, kept, marked, median, p99] =
            ["calls", "kept", "marked", "median_us", "p99_us"].map(|key| ours[key]);
        let (memory, exit) = (
            ours["peak_mib"] - bare["peak_mib"],
            ours["exit_us"] / 1000.0,
        );
        println!(
            "{name}: {calls} sent, {kept} kept, {marked} marked as dropped; median {median:.0} µs, p99 {p99:.0} µs; {memory:.0} MiB added; exit {exit:.0} ms"
        );
    }
}

pub fn life() {
    let dir = tempfile::tempdir().unwrap();
    let one_call = json!({"size": 1024, "calls": 1});
    measure_in(dir.path(), "ours", &one_call);
    let sample = StoreDir::new(dir.path())
        .snapshot()
        .unwrap()
        .files()
        .next()
        .unwrap()
        .1
        .to_owned();
    for number in 0..10_000 {
        let day = dir.path().join(format!(
            "spans/date={}",
            units::day(number % 100 * units::DAY)
        ));
        std::fs::create_dir_all(&day)
            .and_then(|()| std::fs::copy(&sample, day.join(format!("{number}.parquet"))))
            .unwrap();
    }
    let [bare, ours] = median_of(11, || {
        ["bare", "ours"].map(|variant| measure_in(dir.path(), variant, &one_call))
    });
    println!(
        "start-up added with 10,000 files: {:.2} ms",
        (ours["startup_us"] - bare["startup_us"]) / 1000.0
    );
    let [usual_backlog] = median_of(5, || {
        [measure("ours", &json!({"size": 1024, "calls": 1000}))]
    });
    println!(
        "exit after 1,000 calls of 1 KiB: {:.0} ms",
        usual_backlog["exit_us"] / 1000.0
    );
    println!(
        "a finished call reaches the receiver within {:.0} ms",
        longest_delivery().as_secs_f64() * 1000.0
    );
    println!(
        "CPU of an idle server in 10 s: {:.0} µs",
        measure(
            "ours",
            &json!({"size": 1024, "calls": 1, "idle_seconds": 10})
        )["idle_cpu_us"]
    );
}

/// The longest that any of 20 calls takes from its start to the receiver.
fn longest_delivery() -> Duration {
    let (dir, mut expected) = (tempfile::tempdir().unwrap(), RECEIVED.load(Relaxed));
    let mut child = start(
        dir.path(),
        "ours",
        &json!({"size": 1024, "calls": 21, "turn": 1, "otlp": true}),
    );
    let mut wait_for = |spans| {
        expected += spans;
        while RECEIVED.load(Relaxed) < expected {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    // The session's start, `initialize` and its notification.
    wait_for(3);
    let deliver = |_| {
        let began = Instant::now();
        child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        wait_for(1);
        began.elapsed()
    };
    let longest = (0..20).map(deliver).max().unwrap();
    child.wait().unwrap();
    longest
}

pub fn proxy() {
    let (dir, program) = (
        tempfile::tempdir().unwrap(),
        std::env::current_exe().unwrap(),
    );
    let params = json!({"name": "echo", "arguments": {"text": Payloads::new().text(512)}});
    let round_trip = |arguments: &[&str]| {
        let mut child = myself(arguments, dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (mut input, mut lines) = (
            child.stdin.take().unwrap(),
            BufReader::new(child.stdout.take().unwrap()).lines(),
        );
        let call = |id: u32| {
            let (request, start) = (
                format!(
                    "{}\n",
                    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
                ),
                Instant::now(),
            );
            input
                .write_all(request.as_bytes())
                .and_then(|()| lines.next().unwrap())
                .unwrap();
            micros(start.elapsed())
        };
        let median = quantile(&mut (0..20_000).map(call).collect::<Vec<_>>(), 0.5);
        drop(input);
        child.wait().unwrap();
        median
    };
    let (direct, proxied) = (
        round_trip(&["echo"]),
        round_trip(&[
            "--dir",
            dir.path().to_str().unwrap(),
            "run",
            "--",
            program.to_str().unwrap(),
            "echo",
        ]),
    );
    println!(
        "round trip over pipes: {direct:.0} µs direct, {:.0} µs added by the proxy",
        proxied - direct
    );
}
