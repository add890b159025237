//! What recording costs a server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use mcp_trace_exporter::files::Contention;
use mcp_trace_exporter::record::{Change, Part};
use mcp_trace_exporter::store::Store;
use mcp_trace_exporter::{Projection, units};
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
    let app = axum::Router::new().fallback(count).layer(axum::extract::DefaultBodyLimit::max(20 << 20));
    let server = async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await };
    std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(server));
    url
});

type Figures = HashMap<String, f64>;

fn measure_in(store: &Path, variant: &str, settings: &Value) -> Figures {
    let mut settings = settings.clone();
    settings["variant"] = variant.into();
    let mut child = myself(&["child", &settings.to_string()], store);
    child.envs((variant == "usual").then(|| ("OTEL_EXPORTER_OTLP_ENDPOINT", RECEIVER.as_str())));
    let output = child.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    output.stdout.lines().flat_map(|line| serde_json::from_str::<Figures>(&line.unwrap()).unwrap()).collect()
}

/// Also counts the calls that were kept whole, kept without their content, or owned up to in a gap.
fn measure(variant: &str, settings: &Value) -> Figures {
    let (dir, before) = (tempfile::tempdir().unwrap(), RECEIVED.load(Relaxed));
    let mut figures = measure_in(dir.path(), variant, settings);
    let (mut whole, mut marked, store) = (RECEIVED.load(Relaxed) - before, 0.0, Store::new(dir.path()));
    store.recover(Contention::Wait);
    let snapshot = store.snapshot().unwrap();
    for summary in snapshot.summaries() {
        snapshot.visit_session(
            &summary.id,
            Projection::Only(&["session_id", "type", "name", "direction", "method", "flags", "data", "seq", "end_seq"]),
            |row| {
                let is_bare =
                    row.flags.has(Part::Request, Change::Omitted) || row.flags.has(Part::Response, Change::Omitted);
                whole += u64::from(row.is_call() && !is_bare);
                // A gap counts messages, and a call has two.
                marked += if row.is_call() && is_bare {
                    (row.seq.iter().count() + row.end_seq.iter().count()) as f64 / 2.0
                } else {
                    0.0
                };
                marked += row.data_value()["lost"].as_f64().filter(|_| row.is_event("gap")).unwrap_or(0.0) / 2.0;
            },
        );
    }
    figures.extend([("kept".into(), whole as f64), ("marked".into(), marked)]);
    figures
}

/// Each figure's lowest value over some runs, in which the variants take turns. Other work on the machine only adds.
fn compare<const N: usize>(runs: usize, variants: [&str; N], measure: impl Fn(&str) -> Figures) -> [Figures; N] {
    let all: Vec<_> = (0..runs).map(|_| variants.map(&measure)).collect();
    let lowest = |at: usize, key: &String| quantile(&mut all.iter().map(|run| run[at][key]).collect::<Vec<_>>(), 0.0);
    std::array::from_fn(|at| all[0][at].keys().map(|key| (key.clone(), lowest(at, key))).collect())
}

pub fn overhead() {
    println!(
        "| Transport | Payload | Bare call, µs | Median added, µs | p99 added, µs | CPU added, µs | Memory added, MiB | Calls kept |\n|---|---|---|---|---|---|---|---|"
    );
    for transport in ["stdio", "http"] {
        for (size, calls) in [(200, 5000), (1 << 10, 5000), (64 << 10, 600), (1 << 20, 30)] {
            let settings = json!({"transport": transport, "size": size, "calls": calls});
            let [bare, ours, usual] = compare(7, ["bare", "ours", "usual"], |variant| measure(variant, &settings));
            let added = |key: &str| format!("{:.1} / {:.1}", ours[key] - bare[key], usual[key] - bare[key]);
            let [kept, usually_kept] = [&ours, &usual].map(|figures| 100.0 * figures["kept"] / figures["calls"]);
            let columns = ["median_us", "p99_us", "cpu_us", "peak_mib"].map(added).join(" | ");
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
        ("1 KiB at full speed for 60 s", json!({"size": 1024, "seconds": 60})),
        ("64 KiB at 100 MB/s for 60 s", json!({"size": 65536, "seconds": 60, "bytes_per_second": 1e8})),
        ("1 MiB at full speed for 30 s", json!({"size": 1 << 20, "seconds": 30})),
        ("20 results of 20 MB", json!({"size": 200, "calls": 20, "reply": 20_000_000})),
        ("one call that logs 1,000,000 lines", json!({"size": 200, "calls": 1, "logs": 1_000_000})),
    ];
    for (name, settings) in loads {
        let mut brief = settings.clone();
        brief["seconds"] = 2.into();
        let (bare, ours) = (measure("bare", &brief), measure("ours", &settings));
        let [calls, kept, marked, median] = ["calls", "kept", "marked", "median_us"].map(|key| ours[key]);
        let (memory, exit) = (ours["peak_mib"] - bare["peak_mib"], ours["exit_us"] / 1000.0);
        println!(
            "{name}: {calls} sent, {kept} kept, {marked} marked as dropped; median {median:.0} µs, bare {:.0}; {memory:.0} MiB added; exit {exit:.0} ms",
            bare["median_us"]
        );
    }
}

pub fn life() {
    let dir = tempfile::tempdir().unwrap();
    let one_call = json!({"size": 1024, "calls": 1});
    measure_in(dir.path(), "ours", &one_call);
    let sample = Store::new(dir.path()).snapshot().unwrap().files().next().unwrap().1.to_owned();
    for number in 0..10_000 {
        let day = dir.path().join(format!("spans/date={}", units::day(number % 100 * units::DAY)));
        std::fs::create_dir_all(&day)
            .and_then(|()| std::fs::copy(&sample, day.join(format!("{number}.parquet"))))
            .unwrap();
    }
    let [bare, ours] = compare(11, ["bare", "ours"], |variant| measure_in(dir.path(), variant, &one_call));
    println!("start-up added with 10,000 files: {:.2} ms", (ours["startup_us"] - bare["startup_us"]) / 1000.0);
    let [usual_backlog] = compare(5, ["ours"], |variant| measure(variant, &json!({"size": 1024, "calls": 1000})));
    println!("exit after 1,000 calls of 1 KiB: {:.0} ms", usual_backlog["exit_us"] / 1000.0);
    println!(
        "CPU of an idle server in 10 s: {:.0} µs",
        measure("ours", &json!({"size": 1024, "calls": 1, "idle_seconds": 10}))["idle_cpu_us"]
    );
}

pub fn proxy() {
    let (dir, program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let params = json!({"name": "echo", "arguments": {"text": Payloads::new().text(512)}});
    let round_trip = |arguments: &[&str]| {
        let mut child = myself(arguments, dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (mut input, mut lines) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        let call = |id: u32| {
            let (request, start) = (
                format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})),
                Instant::now(),
            );
            input.write_all(request.as_bytes()).and_then(|()| lines.next().unwrap()).unwrap();
            micros(start.elapsed())
        };
        let median = quantile(&mut (0..20_000).map(call).collect::<Vec<_>>(), 0.5);
        drop(input);
        child.wait().unwrap();
        median
    };
    let (direct, proxied) = (
        round_trip(&["echo"]),
        round_trip(&["--dir", dir.path().to_str().unwrap(), "run", "--", program.to_str().unwrap(), "echo"]),
    );
    println!("round trip over pipes: {direct:.0} µs direct, {:.0} µs added by the proxy", proxied - direct);
}
