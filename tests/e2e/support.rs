//! A temporary store, and ways to drive the command and the fixture servers against it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use mcp_trace_core::record::Record;
use mcp_trace_exporter::store::StoreDir;
pub use serde_json::{Value, json};

pub const CLI: &str = env!("CARGO_BIN_EXE_mcp-trace-under-test");
pub const FIXTURE: &str = env!("CARGO_BIN_EXE_fixture");

pub type Env<'a> = &'a [(&'a str, &'a str)];

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts
        .iter()
        .for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

pub fn holds(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// On a file system where a busy server's journal is mapped, whichever holds the other temporary files.
    #[cfg(target_os = "linux")]
    pub fn in_memory() -> Self {
        Self(tempfile::tempdir_in("/dev/shm").unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn store(&self) -> StoreDir {
        StoreDir::new(self.path("store"))
    }

    pub fn builder(&self) -> mcp_trace::Builder {
        mcp_trace::builder().dir(self.path("store")).ignore_env()
    }

    pub fn command(&self, program: &str, arguments: &[&str], env: Env<'_>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| {
            ["MCP_TRACE", "OTEL_", "RUST_"]
                .iter()
                .any(|start| name.starts_with(start))
        }) {
            command.env_remove(name);
        }
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env("MCP_TRACE_DIR", self.path("store"))
            .envs(env.iter().copied());
        command
    }

    pub fn run_with(&self, arguments: &[&str], env: Env<'_>) -> Ran {
        let output = self
            .command(CLI, arguments, env)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran {
            code: output.status.code().unwrap_or(-1),
            out,
            err,
        }
    }

    /// Runs the command, which must exit with the code. Returns its stdout and then its stderr.
    #[track_caller]
    pub fn expect(&self, code: i32, arguments: &[&str], env: Env<'_>) -> String {
        let ran = self.run_with(arguments, env);
        assert_eq!(
            ran.code, code,
            "mcp-trace {arguments:?}\n{}{}",
            ran.out, ran.err
        );
        ran.out + &ran.err
    }

    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        self.expect(0, arguments, &[])
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let ran = self.run_with(&[arguments, &["--format", "json"]].concat(), &[]);
        serde_json::from_str(&ran.out).unwrap_or_else(|error| {
            panic!("mcp-trace {arguments:?}: {error}\n{}{}", ran.out, ran.err)
        })
    }

    #[track_caller]
    pub fn session(&self, reference: &str) -> Value {
        self.json(&["reconstruct", reference])["sessions"][0].take()
    }

    pub fn last_id(&self) -> String {
        self.session("last")["id"].as_str().unwrap().into()
    }

    /// Every row, doubles included, in the order of their start.
    pub fn rows(&self) -> Vec<Record> {
        let snapshot = self.store().snapshot().unwrap();
        let mut rows: Vec<_> = snapshot
            .summaries()
            .iter()
            .flat_map(|summary| snapshot.session(&summary.id))
            .collect();
        rows.sort_by_key(|row| (row.start_time, row.seq));
        assert_eq!(snapshot.problems(), [""; 0]);
        rows
    }

    pub fn calls(&self) -> Vec<Record> {
        self.rows().into_iter().filter(Record::is_call).collect()
    }

    pub fn parquet_files(&self) -> Vec<PathBuf> {
        files_below(&self.path("store/spans"))
            .into_iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "parquet"))
            .collect()
    }

    pub fn spawn(&self, program: &str, arguments: &[&str], env: Env<'_>) -> Peer {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        let mut command = self.command(program, arguments, env);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Peer {
            stdout: BufReader::new(child.stdout.take().unwrap()),
            child,
            stderr,
            next_id: 0,
            heard: Vec::new(),
        }
    }

    /// A fixture server that has shaken hands.
    pub fn server(&self, mode: &str, env: Env<'_>) -> Peer {
        self.spawn(FIXTURE, &[mode], env).greeted()
    }

    /// Plays the game's quest, with one failing call, and returns the session's id.
    pub fn play(&self, env: Env<'_>) -> String {
        let mut game = self.server("game", env);
        game.request("tools/list", json!({}));
        game.quest();
        game.close();
        self.last_id()
    }
}

/// A child process that speaks in lines.
pub struct Peer {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: tempfile::NamedTempFile,
    next_id: u64,
    pub heard: Vec<String>,
}

pub fn handshake() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}, "clientInfo": {"name": "tester", "version": "2"}})
}

pub fn call_message(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": "tools/call", "params": {"name": tool, "arguments": arguments}})
}

impl Peer {
    pub fn greeted(mut self) -> Self {
        self.request("initialize", handshake());
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let _ = self.child.stdin.as_mut().unwrap().write_all(bytes);
    }

    pub fn send(&mut self, message: &Value) {
        self.write(format!("{message}\n").as_bytes());
    }

    /// `None` at the end, and for a line that a kill cut short.
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.stdout.read_line(&mut line).ok()?;
        self.heard.push(line.strip_suffix('\n')?.into());
        self.heard.last().cloned()
    }

    /// The response with this id, or null if the server ends first. A request for roots is answered on the way.
    pub fn response(&mut self, id: &Value) -> Value {
        while let Some(line) = self.line() {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            match message["method"].as_str() {
                Some("roots/list") => self.send(
                    &json!({"jsonrpc": "2.0", "id": message["id"], "result": {"roots": [{"uri": "file:///recorded"}]}}),
                ),
                None if message["id"] == *id => return message,
                _ => {}
            }
        }
        Value::Null
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        self.send(
            &json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}),
        );
        self.response(&self.next_id.into())
    }

    /// The text of the result.
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        let response = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        response["result"]["content"][0]["text"]
            .as_str()
            .unwrap_or_default()
            .into()
    }

    pub fn quest(&mut self) {
        self.call("look", json!({}));
        for word in ["lamp", "north", "down", "key", "up", "north", "treasure"] {
            let (tool, key) = if ["north", "down", "up"].contains(&word) {
                ("go", "direction")
            } else {
                ("take", "item")
            };
            self.call(tool, json!({key: word}));
        }
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub fn close(&mut self) -> ExitStatus {
        self.child.stdin = None;
        while self.line().is_some() {}
        self.child.wait().unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }

    #[cfg(unix)]
    pub fn terminate(&mut self) -> ExitStatus {
        // `wait` would close the input, and a server behind the proxy could end of that before the signal reached it.
        let _input = self.child.stdin.take();
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        self.child.wait().unwrap()
    }

    /// The address that the process announces on stderr.
    pub fn announced_url(&self) -> String {
        wait_until("an address is announced", || self.stderr().contains("/mcp"));
        self.stderr()
            .split_whitespace()
            .find(|word| word.starts_with("http://"))
            .unwrap()
            .into()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Whether a process runs. One that has ended and waits for its parent does not.
#[cfg(unix)]
pub fn is_running(pid: impl std::fmt::Display) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap()
        .stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

/// Records a session in this process: for each call its tool, arguments and result text.
pub fn record_calls(
    recorder: &mcp_trace::Recorder,
    calls: impl IntoIterator<Item = (String, Value, String)>,
) -> String {
    let connection = recorder.connection();
    for (id, (tool, arguments, text)) in calls.into_iter().enumerate() {
        connection.inbound(call_message(id, &tool, arguments).to_string().as_bytes());
        connection.outbound(
            json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": text}]}})
                .to_string()
                .as_bytes(),
        );
    }
    connection.session_id().unwrap()
}

pub struct Answer {
    pub status: u16,
    pub session: Option<String>,
    pub body: String,
}

pub fn open_http(
    method: &str,
    url: &str,
    headers: Env<'_>,
    body: &str,
) -> mcp_trace_exporter::http_client::Reply {
    use mcp_trace_exporter::http_client;
    let (uri, mut all) = http_client::parse_url(url).unwrap();
    let usual = [
        ("content-type", "application/json"),
        ("accept", "application/json, text/event-stream"),
    ];
    usual
        .iter()
        .chain(headers)
        .for_each(|(name, value)| http_client::set_header(&mut all, name, value).unwrap());
    let client = http_client::BlockingClient::new(&uri, &Default::default(), false).unwrap();
    client
        .send(
            method.parse().unwrap(),
            &uri,
            all,
            body.into(),
            Duration::from_secs(60),
        )
        .unwrap()
}

pub fn http(method: &str, url: &str, headers: Env<'_>, body: impl ToString) -> Answer {
    let reply = open_http(method, url, headers, &body.to_string())
        .collect(1 << 30)
        .unwrap();
    let session = reply
        .headers()
        .get("mcp-session-id")
        .map(|id| id.to_str().unwrap().into());
    Answer {
        status: reply.status().as_u16(),
        session,
        body: String::from_utf8_lossy(reply.body()).into(),
    }
}

/// Serves on loopback until the tests end, and returns the origin.
pub fn serve(app: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let server =
        async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(server)
    });
    origin
}
