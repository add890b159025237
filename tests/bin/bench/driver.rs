//! The client's side of a workload: it makes the calls and times each.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::meters::{cpu_time, median, micros};
use crate::payloads::Payloads;
use crate::workload::{MIB, Transport, Workload};

/// The distinct requests take more than a compressor's window, so that no request is stored as a
/// copy of an earlier one.
const DISTINCT_PAYLOAD_BYTES: usize = 8 * MIB;
const MIN_DISTINCT_REQUESTS: usize = 8;
const MAX_DISTINCT_REQUESTS: usize = 8000;

const MAX_SAMPLED_TIMES: usize = 1 << 16;

pub struct TimedCalls {
    pub count: u64,
    /// The times of some of the calls, spread evenly over the run.
    pub sampled_us: Vec<f64>,
    /// The CPU time that the process had used before the first call.
    pub cpu_before: Duration,
}

/// Tells the parent process one figure.
pub fn print_figure(name: &str, value: f64) {
    println!("{}", json!({name: value}));
}

/// Makes the workload's calls. `call` sends one request and waits for its response.
pub async fn drive(workload: &Workload, mut call: impl AsyncFnMut(&[u8])) -> TimedCalls {
    let requests = distinct_requests(workload);
    let max_calls = workload.max_calls.unwrap_or(u64::MAX);
    let max_duration = workload
        .max_seconds
        .map_or(Duration::MAX, Duration::from_secs);

    let mut turn = workload.calls_per_turn.map(Turn::new);
    let mut sample = Sample::default();
    let mut count = 0;
    let began = Instant::now();
    let cpu_before = cpu_time();

    while count < max_calls && began.elapsed() < max_duration {
        if let Some(turn) = &turn {
            turn.wait_if_new();
        }
        if let Some(rate) = workload.max_bytes_per_second {
            let bytes_sent = count as f64 * workload.payload_bytes as f64;
            let due = Duration::from_secs_f64(bytes_sent / rate);
            std::thread::sleep(due.saturating_sub(began.elapsed()));
        }

        let start = Instant::now();
        call(requests[count as usize % requests.len()].as_bytes()).await;
        let time = micros(start.elapsed());

        sample.add(count, time);
        if let Some(turn) = &mut turn {
            turn.add(time);
        }
        count += 1;
    }
    TimedCalls {
        count,
        sampled_us: sample.times,
        cpu_before,
    }
}

pub fn distinct_requests(workload: &Workload) -> Vec<String> {
    let mut payloads = Payloads::new();
    if workload.is_all_source {
        payloads.leave_records_out();
    }
    let count = DISTINCT_PAYLOAD_BYTES / workload.payload_bytes;
    let count = count.clamp(MIN_DISTINCT_REQUESTS, MAX_DISTINCT_REQUESTS);
    (1..=count)
        .map(|id| request_line(workload, id, payloads.text(workload.payload_bytes / 2)))
        .collect()
}

fn request_line(workload: &Workload, id: usize, text: &str) -> String {
    let mut params = json!({"name": "echo", "arguments": {"text": text}});
    if let Some(lines) = workload.log_lines_per_call {
        params["arguments"]["logs"] = lines.into();
    }
    if let Some(bytes) = workload.extra_result_bytes {
        params["arguments"]["reply"] = bytes.into();
    }
    if workload.transport == Transport::Http {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
    }

    let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
    format!("{request}\n")
}

/// A run of calls that the parent starts with a line on stdin, and whose median it is then told.
struct Turn {
    calls: usize,
    times: Vec<f64>,
}

impl Turn {
    fn new(calls: u64) -> Self {
        Self {
            calls: calls as usize,
            times: Vec::new(),
        }
    }

    fn wait_if_new(&self) {
        if self.times.is_empty() {
            std::io::stdin().lines().next();
        }
    }

    fn add(&mut self, time: f64) {
        self.times.push(time);
        if self.times.len() == self.calls {
            let mut times = std::mem::take(&mut self.times);
            print_figure("turn_us", median(&mut times));
        }
    }
}

/// The times of calls that are spread evenly over a run, in bounded memory.
#[derive(Default)]
struct Sample {
    times: Vec<f64>,
    /// How often every second time has been dropped to make room.
    halvings: u32,
}

impl Sample {
    fn add(&mut self, call_number: u64, time: f64) {
        if call_number.is_multiple_of(1 << self.halvings) {
            self.times.push(time);
        }
        if self.times.len() == MAX_SAMPLED_TIMES {
            self.times = self.times.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }
}
