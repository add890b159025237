//! `proxy`: what `mcp-trace run` adds to a round trip over pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::child::this_program;
use crate::meters::{median, micros};
use crate::payloads::Payloads;

const CALLS: u32 = 20_000;
const ARGUMENT_BYTES: usize = 512;

pub fn run() {
    let store = tempfile::tempdir().unwrap();
    let program = std::env::current_exe().unwrap();
    let params =
        json!({"name": "echo", "arguments": {"text": Payloads::new().text(ARGUMENT_BYTES)}});
    let through_proxy = [
        "--dir",
        store.path().to_str().unwrap(),
        "run",
        "--",
        program.to_str().unwrap(),
        "echo",
    ];

    let direct = median_round_trip_us(this_program(&["echo"], store.path()), &params);
    let proxied = median_round_trip_us(this_program(&through_proxy, store.path()), &params);
    let added = proxied - direct;
    println!("round trip over pipes: {direct:.0} µs direct, {added:.0} µs added by the proxy");
}

fn median_round_trip_us(mut server: Command, params: &Value) -> f64 {
    server
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut process = server.spawn().unwrap();
    let mut input = process.stdin.take().unwrap();
    let mut responses = BufReader::new(process.stdout.take().unwrap()).lines();

    let mut times = Vec::new();
    for id in 0..CALLS {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let line = format!("{request}\n");

        let start = Instant::now();
        input.write_all(line.as_bytes()).unwrap();
        responses.next().unwrap().unwrap();
        times.push(micros(start.elapsed()));
    }

    drop(input);
    process.wait().unwrap();
    median(&mut times)
}

/// The cheapest server there is: it answers each call with the call's own parameters.
pub fn echo() {
    for line in std::io::stdin().lines() {
        let request = line.unwrap();
        let response = request.replacen(r#""method":"tools/call","params""#, r#""result""#, 1);
        println!("{response}");
    }
}
