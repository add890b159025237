//! `quiet` and `pipes`: servers in processes of their own, called over real pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use crate::child::{Figures, server_program};
use crate::driver::distinct_requests;
use crate::meters::{median, micros};
use crate::server::HANDSHAKE;
use crate::workload::{KIB, Variant, Workload};

/// The first two are what the others are compared with.
const VARIANTS: [Variant; 5] = [
    Variant::Bare,
    Variant::Usual,
    Variant::Ours,
    Variant::Encrypted,
    Variant::Unmapped,
];

/// An agent thinks between two calls, and meanwhile the server drops out of the processor's caches.
const PAUSE: Duration = Duration::from_secs(6);
/// Servers differ by where their memory happens to lie, and fewer than these are too noisy.
const QUIET_SERVERS: usize = 16;
const CALLS_PER_QUIET_SERVER: usize = 12;

const BUSY_RUNS: usize = 5;
const BUSY_ROUNDS: usize = 100;
const CALLS_PER_TURN: usize = 400;

struct PipedServer {
    process: Child,
    output: BufReader<ChildStdout>,
    line: String,
}

impl PipedServer {
    fn start(variant: Variant, stores: &Path) -> Self {
        let setting = serde_json::to_string(&variant).unwrap();
        let store = stores.join(variant.name());
        let mut process = server_program(&["stdio", &setting], variant, &store)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();

        let mut server = Self {
            output: BufReader::new(process.stdout.take().unwrap()),
            process,
            line: String::new(),
        };
        server.call(HANDSHAKE);
        server
    }

    /// Returns the microseconds from the request to its response.
    fn call(&mut self, request: &str) -> f64 {
        let input = self.process.stdin.as_mut().unwrap();
        self.line.clear();

        let start = Instant::now();
        input.write_all(request.as_bytes()).unwrap();
        self.output.read_line(&mut self.line).unwrap();
        let time = micros(start.elapsed());

        assert!(self.line.contains(r#""result""#), "{}", self.line);
        time
    }

    /// Returns the microseconds of CPU time that the server has used.
    fn finish(mut self) -> f64 {
        self.process.stdin = None;
        let figures: Figures = serde_json::from_reader(self.output).unwrap();
        assert!(self.process.wait().unwrap().success());
        figures["cpu_us"]
    }
}

fn requests() -> Vec<String> {
    distinct_requests(&Workload {
        payload_bytes: KIB,
        is_all_source: true,
        ..Workload::default()
    })
}

/// Calls each of many servers in turn, evenly spread over the pause.
pub fn quiet() {
    let stores = tempfile::tempdir().unwrap();
    let requests = requests();
    let mut groups: Vec<_> = (0..QUIET_SERVERS)
        .map(|_| VARIANTS.map(|variant| PipedServer::start(variant, stores.path())))
        .collect();

    // A server's very first call also has code read from its file.
    for server in groups.iter_mut().flatten() {
        server.call(&requests[0]);
    }

    let gap = PAUSE / (QUIET_SERVERS * VARIANTS.len()) as u32;
    let mut due = Instant::now() + PAUSE;
    let mut times = VARIANTS.map(|_| Vec::new());
    for round in 0..CALLS_PER_QUIET_SERVER {
        for (number, group) in groups.iter_mut().enumerate() {
            let request = &requests[round * QUIET_SERVERS + number];
            for (server, times) in group.iter_mut().zip(&mut times) {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                times.push(server.call(request));
                due += gap;
            }
        }
    }

    for server in groups.into_iter().flatten() {
        server.finish();
    }
    print_table("Median call", times);
}

/// Calls one server of each kind at full speed, in short turns.
pub fn busy() {
    let requests = requests();
    let mut times = VARIANTS.map(|_| Vec::new());
    let mut cpu_times = VARIANTS.map(|_| Vec::new());

    for _ in 0..BUSY_RUNS {
        let stores = tempfile::tempdir().unwrap();
        let mut servers = VARIANTS.map(|variant| PipedServer::start(variant, stores.path()));
        for turn in requests
            .chunks_exact(CALLS_PER_TURN)
            .cycle()
            .take(BUSY_ROUNDS)
        {
            for (server, times) in servers.iter_mut().zip(&mut times) {
                times.extend(turn.iter().map(|request| server.call(request)));
            }
        }
        for (server, cpu_times) in servers.into_iter().zip(&mut cpu_times) {
            cpu_times.push(server.finish() / (BUSY_ROUNDS * CALLS_PER_TURN) as f64);
        }
    }
    print_table("Median call", times);
    print_table("CPU for each call", cpu_times);
}

/// `samples` are in the order of [`VARIANTS`].
fn print_table(figure: &str, samples: [Vec<f64>; VARIANTS.len()]) {
    let medians = samples.map(|mut samples| median(&mut samples));
    let [bare, usual, ..] = medians;

    println!("| Server | {figure}, µs | Added, µs | As a share of the usual set-up's |");
    println!("|---|---|---|---|");
    for (variant, value) in VARIANTS.iter().zip(medians) {
        let added = value - bare;
        let share = added / (usual - bare);
        println!(
            "| {} | {value:.1} | {added:.1} | {share:.2} |",
            variant.name()
        );
    }
}
