//! `fleet`: the requests and bytes that calls cost over OTLP and in a bucket of SeaweedFS, and what it
//! takes to read them there.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use mcp_trace_exporter::system;
use serde_json::Value;
use tempfile::TempDir;

use crate::child::this_program;
use crate::payloads::Payloads;
use crate::relay::Relay;
use crate::traffic;

const URL: &str = "s3://traces/bench";
const CREDENTIALS: [(&str, &str); 2] = [
    ("AWS_ACCESS_KEY_ID", "bench"),
    ("AWS_SECRET_ACCESS_KEY", "only-on-loopback"),
];
const CALLS_PER_SESSION: usize = 100;
const USERS: usize = 1000;
const BUSY_CALLS_PER_SECOND: usize = 10_000;
/// A server that has one call a second is watched for this many.
const QUIET_CALLS: usize = 60;

/// Records calls at a steady pace, wherever the environment says.
pub fn act_as_server(calls: usize, calls_per_second: usize) {
    let recorder = mcp_trace::builder().build().unwrap();
    let mut payloads = Payloads::new();
    // A server waits for a flush when its only client leaves, and a busy one always has another.
    let bystander = recorder.connection();
    bystander.inbound(introduction(USERS).as_bytes());
    let started = Instant::now();

    for (session, first) in (0..calls).step_by(CALLS_PER_SESSION).enumerate() {
        let length = CALLS_PER_SESSION.min(calls - first);
        let rows = traffic::generate(&mut payloads, 1, length as i64, system::now());
        let connection = recorder.connection();
        connection.inbound(introduction(session % USERS).as_bytes());

        for (number, row) in (first..).zip(rows) {
            let due = Duration::from_secs_f64(number as f64 / calls_per_second as f64);
            thread::sleep(due.saturating_sub(started.elapsed()));
            connection.inbound(row.request.bytes().unwrap());
            connection.outbound(row.response.bytes().unwrap());
        }
    }
    recorder.shutdown();
}

fn introduction(user: usize) -> String {
    let params = format!(r#"{{"_meta":{{"baggage":"user.id=user-{user}"}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/initialized","params":{params}}}"#)
}

pub fn run(calls: usize) {
    send_over_otlp(calls, "none");
    send_over_otlp(calls, "zstd");

    let bucket = Bucket::start();
    bucket.upload("s3://traces/quiet", QUIET_CALLS, 1);
    bucket.upload(URL, calls, BUSY_CALLS_PER_SECOND);
    bucket.report("compact", &["compact"]);

    std::fs::remove_dir_all(bucket.dir.path().join("cache")).unwrap();
    let listed = bucket.report(
        "list, with no index yet",
        &["list", "--all", "--format", "json"],
    );
    assert_eq!(count_calls(&listed), calls as u64);
    let user = "user-7";
    let of_user = bucket.report("list --user", &["list", "--user", user, "--format", "json"]);
    let of_user: Value = serde_json::from_str(&of_user).unwrap();
    let id = of_user["sessions"][0]["id"].as_str().unwrap();
    let by_id = bucket.report(
        "reconstruct SESSION_ID",
        &["reconstruct", id, "--format", "json"],
    );
    let by_id: Value = serde_json::from_str(&by_id).unwrap();
    let trace = by_id["sessions"][0]["timeline"][CALLS_PER_SESSION]["trace_id"]
        .as_str()
        .unwrap();

    let session = bucket.report(
        "reconstruct TRACE_ID",
        &["reconstruct", trace, "--format", "json"],
    );
    let session: Value = serde_json::from_str(&session).unwrap();
    assert_eq!(
        session["sessions"][0]["summary"]["calls"],
        CALLS_PER_SESSION
    );

    bucket.report("delete --user", &["delete", "--user", user, "--yes"]);
    std::fs::remove_dir_all(bucket.dir.path().join("cache")).unwrap();
    let rest = bucket.report(
        "list, with no index again",
        &["list", "--all", "--format", "json"],
    );
    assert!(listed.contains(&format!("\"{user}\"")) && !rest.contains(&format!("\"{user}\"")));
    println!("{} calls are left, and none of {user}", count_calls(&rest));
}

fn count_calls(listed: &str) -> u64 {
    let listed: Value = serde_json::from_str(listed).unwrap();
    let sessions = listed["sessions"].as_array().unwrap().iter();
    sessions
        .map(|session| session["calls"].as_u64().unwrap())
        .sum()
}

/// Runs a server and then a flush, as a container does.
fn serve(calls: usize, calls_per_second: usize, variables: &[(&str, &str)]) {
    let disk = tempfile::tempdir().unwrap();
    let store = disk.path().to_str().unwrap();
    let server = ["server", &calls.to_string(), &calls_per_second.to_string()];
    for arguments in [&server[..], &["--dir", store, "flush", "--timeout", "10m"]] {
        let mut command = this_program(arguments, disk.path());
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !stderr.contains("not delivered"),
            "{stderr}"
        );
    }
}

fn send_over_otlp(calls: usize, compression: &str) {
    let relay = Relay::to(crate::receiver::start_sink());
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*relay.url),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", compression),
    ];
    serve(calls, BUSY_CALLS_PER_SECOND, &variables);
    println!(
        "{calls} calls over OTLP, compression {compression}: {}",
        relay.take_traffic()
    );
}

/// SeaweedFS, behind a relay.
struct Bucket {
    dir: TempDir,
    process: Child,
    relay: Relay,
}

impl Bucket {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port().to_string());
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("interop/seaweedfs");
        let mut command = Command::new(script);
        command.arg(dir.path()).args(&ports).envs(CREDENTIALS);
        let process = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();

        let address = format!("127.0.0.1:{}", ports[0]);
        while TcpStream::connect(&address).is_err() {
            thread::sleep(Duration::from_millis(100));
        }
        Self {
            dir,
            process,
            relay: Relay::to(address),
        }
    }

    fn variables(&self) -> Vec<(&str, &str)> {
        [&CREDENTIALS[..], &[("AWS_ENDPOINT_URL", &self.relay.url)]].concat()
    }

    fn upload(&self, url: &str, calls: usize, calls_per_second: usize) {
        let mut variables = self.variables();
        variables.push(("MCP_TRACE_UPLOAD", url));
        serve(calls, calls_per_second, &variables);
        let traffic = self.relay.take_traffic();
        println!("{calls} calls uploaded, at {calls_per_second} a second: {traffic}");
    }

    /// Prints what a command takes, and returns its output.
    fn report(&self, label: &str, arguments: &[&str]) -> String {
        let mut command = this_program(&["--dir", URL], &self.dir.path().join("unused"));
        command.args(arguments).envs(self.variables());
        command.env("XDG_CACHE_HOME", self.dir.path().join("cache"));

        let started = Instant::now();
        let output = command.output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let seconds = started.elapsed().as_secs_f64();
        println!("{label}: {}, {seconds:.2} s", self.relay.take_traffic());
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
