//! `long`: the command's time and memory on one very large session.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::child::{RunningWorkload, count_calls, this_program};
use crate::meters::{millis, peak_mib_of};
use crate::scale::report;
use crate::workload::{KIB, Variant, Workload};

pub fn run() {
    let large_results = Workload {
        extra_result_bytes: Some(5_000_000),
        max_bytes_per_second: Some(2000.0),
        ..Workload::calls(100, 200)
    };
    measure("500,000 calls of 1 KiB", Workload::calls(500_000, KIB));
    measure("100 results of 5 MB", large_results);
}

fn measure(label: &str, workload: Workload) {
    println!("One session of {label}");
    let dir = tempfile::tempdir().unwrap();
    let store = &dir.path().join("store");
    let calls = RunningWorkload::start(workload, store).finish()["calls"];
    assert_eq!(count_calls(store)["kept"], calls);
    let id = mcp_trace_reconstruct::Store::open(store)
        .session_ids()
        .unwrap()
        .remove(0);

    let output = dir.path().join("output");
    let output = output.to_str().unwrap();
    for command in [
        "reconstruct",
        "reconstruct --format json",
        "state",
        "export",
        "export --format otlp",
        "export --format routine",
    ] {
        let mut arguments: Vec<&str> = command.split(' ').collect();
        arguments.extend([&id, "-o", output]);
        report(store, 1, command, &arguments);
    }
    report_viewer(store, &id);
    report(store, 1, "diff", &["diff", &id, &id, "-o", output]);
    report(store, 1, "mock", &["mock", &id]);

    let program = std::env::current_exe().unwrap();
    let bare = serde_json::to_string(&Variant::Bare).unwrap();
    let server = ["--", program.to_str().unwrap(), "stdio", &bare];
    let replay = |source| [&["replay", source, "--yes"][..], &server].concat();
    report(store, 1, "replay", &replay(&id));
}

/// From the start of `ui` until the whole timeline has come.
fn report_viewer(store: &Path, id: &str) {
    let start = Instant::now();
    let arguments = [
        "--dir",
        store.to_str().unwrap(),
        "ui",
        "--no-open",
        "--port",
        "0",
    ];
    let mut command = this_program(&arguments, store);
    let mut viewer = command.stdout(Stdio::piped()).spawn().unwrap();

    let mut link = String::new();
    let mut output = BufReader::new(viewer.stdout.take().unwrap());
    output.read_line(&mut link).unwrap();
    let (address, token) = link.trim()["http://".len()..].split_once("/?").unwrap();

    let mut stream = TcpStream::connect(address).unwrap();
    let request =
        format!("GET /page/timeline?ref={id}&{token} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");

    let time = millis(start.elapsed());
    println!("ui: {time:.0} ms, {:.0} MiB", peak_mib_of(viewer.id()));
    viewer.kill().unwrap();
    viewer.wait().unwrap();
}
