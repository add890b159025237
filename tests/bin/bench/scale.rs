//! The command on a large store.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use mcp_trace_core::ids::{Key, SpanId};
use mcp_trace_core::json;
use mcp_trace_core::record::{Direction, Kind, Payload, Record, Status};
use mcp_trace_core::units::{DAY, size_text};
use mcp_trace_exporter::files;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system;

use crate::payloads::Payloads;
use crate::{myself, quantile};

const TOOLS: [&str; 6] = [
    "read_file",
    "search",
    "list_issues",
    "write_file",
    "run_query",
    "get_page",
];

/// Sessions of calls with about 100 bytes of arguments and results of 100 bytes to 3 KiB, interleaved as a server's are.
fn traffic(payloads: &mut Payloads, sessions: usize, calls: i64, start: i64) -> Vec<Record> {
    let (ids, mut random): (Vec<_>, _) = (
        (0..sessions)
            .map(|_| SpanId::random().to_string())
            .collect(),
        fastrand::Rng::with_seed(start as u64),
    );
    let payload = |text: String| Payload {
        wire_bytes: Some(text.len() as i64),
        json: Some(text.into()),
        raw: None,
    };
    let mut call = |(number, session): (i64, &String)| {
        let (tool, start_time, duration) = (
            TOOLS[random.usize(..TOOLS.len())],
            start + number * 1_000_000 + random.i64(0..900_000),
            random.f64().powi(4) * 400.0,
        );
        let (query, text) = (
            json::quote(payloads.text(random.usize(20..180))),
            json::quote(payloads.text(100 + (random.f64().powi(2) * 2900.0) as usize)),
        );
        Record {
            key: Key::below(None),
            session_id: Some(session.as_str().into()),
            service_name: Some("bench".into()),
            writer_id: Some("bench".into()),
            seq: Some(2 * number + 1),
            end_seq: Some(2 * number + 2),
            start_time,
            end_time: Some(start_time + (duration * 1000.0) as i64),
            duration_ms: Some((duration * 1e6).round() / 1e6),
            kind: Kind::Request,
            name: format!("tools/call {tool}").into(),
            direction: Some(Direction::Inbound),
            method: Some("tools/call".into()),
            tool: Some(tool.into()),
            request_id: Some(number.to_string().into()),
            status: if random.u8(..50) == 0 {
                Status::Error
            } else {
                Status::Ok
            },
            request: payload(format!(
                r#"{{"jsonrpc":"2.0","id":{number},"method":"tools/call","params":{{"name":"{tool}","arguments":{{"query":{query}}}}}}}"#
            )),
            response: payload(format!(
                r#"{{"jsonrpc":"2.0","id":{number},"result":{{"content":[{{"type":"text","text":{text}}}],"isError":false}}}}"#
            )),
            attributes: Some(
                r#"{"network.transport":"pipe","mcp.protocol.version":"2025-11-25"}"#.into(),
            ),
            resource: Some(r#"{"service.name":"bench"}"#.into()),
            ..Record::default()
        }
    };
    (0..calls)
        .flat_map(|number| ids.iter().map(move |session| (number, session)))
        .map(&mut call)
        .collect()
}

fn median_ms(runs: usize, command: &mut Command) -> (f64, String) {
    let mut stderr = String::new();
    let mut time = |_| {
        let (start, output) = (Instant::now(), command.output().unwrap());
        stderr = String::from_utf8_lossy(&output.stderr).into();
        assert!(
            output.status.success() && !stderr.contains("mcp-trace:"),
            "{stderr}"
        );
        start.elapsed().as_secs_f64() * 1000.0
    };
    (
        quantile(&mut (0..runs).map(&mut time).collect::<Vec<_>>(), 0.5),
        stderr,
    )
}

fn time(dir: &Path, runs: usize, label: &str, arguments: &[&str]) {
    let (milliseconds, stderr) = median_ms(
        runs,
        &mut myself(
            &[&["--dir", dir.to_str().unwrap()], arguments].concat(),
            dir,
        ),
    );
    let peak: f64 = stderr
        .rsplit_once("peak ")
        .unwrap()
        .1
        .trim()
        .parse()
        .unwrap();
    println!("{label}: {milliseconds:.0} ms, {peak:.0} MiB");
}

pub fn diff() {
    let dir = tempfile::tempdir().unwrap();
    let a = traffic(&mut Payloads::new(), 1, 10_000, system::now() - DAY);
    let edited = |(at, row): (usize, &Record)| Record {
        key: Key::below(None),
        session_id: Some("edited".into()),
        response: a[at - usize::from(at % 50 == 7)].response.clone(),
        ..row.clone()
    };
    let b: Vec<_> = a
        .iter()
        .enumerate()
        .filter(|(at, _)| at % 200 != 3)
        .map(edited)
        .collect();
    let id = a[0].session().to_owned();
    StoreDir::new(dir.path())
        .add(a.into_iter().chain(b))
        .unwrap();
    time(
        dir.path(),
        3,
        "diff of two sessions of 10,000 calls, 250 of them different",
        &["diff", &id, "edited"],
    );
}

pub fn store(calls: usize) {
    const FILES: usize = 30 * 10;
    let (dir, mut payloads, today) = (
        tempfile::tempdir().unwrap(),
        Payloads::new(),
        system::now() / DAY * DAY,
    );
    let (dir, mut lines, mut trace) = (dir.path(), 0, String::new());
    for file in 0..FILES {
        let sessions = calls / 100 * (file + 1) / FILES - calls / 100 * file / FILES;
        let rows = traffic(
            &mut payloads,
            sessions,
            100,
            today - 30 * DAY + file as i64 * DAY / 10,
        );
        lines += rows
            .iter()
            .map(|row| {
                (row.request.wire_bytes.unwrap() + row.response.wire_bytes.unwrap() + 2) as u64
            })
            .sum::<u64>();
        trace = if file == FILES / 2 {
            rows[rows.len() / 2].key.trace.to_string()
        } else {
            trace
        };
        StoreDir::new(dir).add(rows).unwrap();
    }
    let size = |label| {
        println!(
            "{label}: {}, {:.2} times smaller than the messages",
            size_text(files::size_below(dir)),
            lines as f64 / files::size_below(dir) as f64
        )
    };
    println!("{calls} calls, {} as JSON Lines", size_text(lines));
    size("as servers write it");
    time(dir, 1, "compact", &["compact"]);
    size("compacted, with its index");
    time(dir, 9, "reconstruct TRACE_ID", &["reconstruct", &trace]);
    if let Ok(duckdb) = std::env::var("DUCKDB") {
        let files = format!("'{}/spans/*/*.parquet'", dir.display());
        let query = format!(
            "SET VARIABLE s = (SELECT session_id FROM {files} WHERE trace_id = '{trace}' LIMIT 1); SELECT * FROM {files} WHERE session_id = getvariable('s');"
        );
        println!(
            "the same two look-ups in DuckDB: {:.0} ms",
            median_ms(3, Command::new(duckdb).args(["-csv", "-c", &query])).0
        );
    }
    [&["list"][..], &["stats"], &["calls"], &["export", &trace]]
        .into_iter()
        .for_each(|arguments| time(dir, 3, arguments[0], arguments));
    time(dir, 1, "delete", &["delete", &trace, "--yes"]);
}
