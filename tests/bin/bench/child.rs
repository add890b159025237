//! Starting this program again as a child, and gathering what the child measured and stored.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_trace_core::record::{Change, Part, Record};
use mcp_trace_exporter::pipeline;
use mcp_trace_exporter::store::{Projection, StoreDir};

use crate::meters::median;
use crate::receiver;
use crate::workload::{Variant, Workload};

const OTLP_VARIABLE: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// Measurements by name. A child prints its own as lines of JSON.
pub type Figures = HashMap<String, f64>;

/// This program again, with none of the caller's settings for recording.
pub fn this_program(arguments: &[&str], store: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    for (name, _) in std::env::vars() {
        if name.starts_with("MCP_TRACE") || name.starts_with("OTEL_") {
            command.env_remove(name);
        }
    }

    StoreDir::new(store).create_temporary().unwrap();
    command.args(arguments).env("MCP_TRACE_DIR", store);
    command
}

/// This program as a server that is instrumented in this way.
pub fn server_program(arguments: &[&str], variant: Variant, store: &Path) -> Command {
    let mut command = this_program(arguments, store);
    match variant {
        Variant::Usual => command.env(OTLP_VARIABLE, receiver::url()),
        Variant::Encrypted => command.env("MCP_TRACE_KEY", STANDARD.encode([7; 32])),
        Variant::Unmasked => command.env("MCP_TRACE_REDACT", "off"),
        Variant::Off => command.env("MCP_TRACE_CAPTURE", "off"),
        Variant::Bare | Variant::Ours | Variant::Unmapped => &mut command,
    };
    // Whether glibc gives a large buffer back after each call is luck, and costs more than what is
    // being measured.
    command.env("MALLOC_TRIM_THRESHOLD_", "16777216");
    command.env("MALLOC_MMAP_THRESHOLD_", "4194304");
    command
}

/// A child that is running a workload.
pub struct RunningWorkload {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl RunningWorkload {
    pub fn start(workload: Workload, store: &Path) -> Self {
        let settings = serde_json::to_string(&workload).unwrap();
        let mut command = server_program(&["child", &settings], workload.variant, store);
        if workload.sends_otlp {
            command.env(OTLP_VARIABLE, receiver::url());
        }

        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, output }
    }

    pub fn begin_turn(&mut self) {
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(b"\n").unwrap();
    }

    /// Lets the child take a turn, and returns the median time of its calls in microseconds.
    pub fn take_turn(&mut self) -> f64 {
        self.begin_turn();
        loop {
            let figures = self
                .next_figures()
                .expect("the child ended during its turn");
            if let Some(time) = figures.get("turn_us") {
                return *time;
            }
        }
    }

    /// Lets the child run to its end, and returns the figures that have not been read yet.
    pub fn finish(mut self) -> Figures {
        self.process.stdin = None;
        let mut all = Figures::new();
        while let Some(figures) = self.next_figures() {
            all.extend(figures);
        }
        assert!(self.process.wait().unwrap().success());
        all
    }

    fn next_figures(&mut self) -> Option<Figures> {
        let line = self.output.next()?.unwrap();
        Some(serde_json::from_str(&line).unwrap())
    }
}

/// Runs a workload with a new store. The figures include those of [`count_calls`].
pub fn measure(workload: Workload) -> Figures {
    let store = tempfile::tempdir().unwrap();
    let mut figures = RunningWorkload::start(workload, store.path()).finish();
    figures.extend(count_calls(store.path()));
    figures
}

/// Each figure's median over some runs.
pub fn medians<'a>(runs: impl Iterator<Item = &'a Figures>) -> Figures {
    let mut samples = HashMap::<&String, Vec<f64>>::new();
    for (name, value) in runs.flatten() {
        samples.entry(name).or_default().push(*value);
    }
    samples
        .into_iter()
        .map(|(name, mut values)| (name.clone(), median(&mut values)))
        .collect()
}

const COLUMNS_FOR_COUNTING: [&str; 9] = [
    "session_id",
    "type",
    "name",
    "direction",
    "method",
    "flags",
    "data",
    "seq",
    "end_seq",
];

/// Counts the calls that a store has whole as `kept`, and those that it has without their content,
/// or only in the count of a gap, as `marked`.
pub fn count_calls(dir: &Path) -> Figures {
    let store = StoreDir::new(dir);
    pipeline::recover(&store);
    let snapshot = store.snapshot().unwrap();

    let mut whole_calls = 0;
    let mut marked_messages = 0;
    let mut count = |row: Record| {
        if row.is_event("gap") {
            marked_messages += row.data_value()["lost"].as_u64().unwrap_or(0);
        } else if row.is_call() && lacks_content(&row) {
            marked_messages += u64::from(row.seq.is_some()) + u64::from(row.end_seq.is_some());
        } else if row.is_call() {
            whole_calls += 1;
        }
    };
    for summary in snapshot.summaries() {
        snapshot.visit_session(
            &summary.id,
            Projection::Only(&COLUMNS_FOR_COUNTING),
            &mut count,
        );
    }

    // A gap counts messages, and a call has two.
    let marked_calls = marked_messages as f64 / 2.0;
    Figures::from([
        ("kept".into(), f64::from(whole_calls)),
        ("marked".into(), marked_calls),
    ])
}

fn lacks_content(call: &Record) -> bool {
    call.flags.has(Part::Request, Change::Omitted)
        || call.flags.has(Part::Response, Change::Omitted)
}
