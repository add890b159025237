//! A child process that speaks in lines, with the test as its MCP client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{handshake, wait_until};

/// The process is killed when this is dropped.
pub struct Peer {
    pub child: Child,
    /// Every whole line of its stdout that has been read.
    pub heard: Vec<String>,
    stdout: BufReader<ChildStdout>,
    /// A file, because a pipe that nobody reads would fill up.
    stderr: NamedTempFile,
    last_id: u64,
}

impl Peer {
    pub(super) fn spawn(mut command: Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self {
            child,
            heard: Vec::new(),
            stdout,
            stderr,
            last_id: 0,
        }
    }

    /// Shakes hands.
    pub fn greeted(mut self) -> Self {
        self.request("initialize", handshake());
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self
    }

    pub fn write(&mut self, bytes: &[u8]) {
        // Many tests let the process die, and then it takes no input.
        let _ = self.child.stdin.as_mut().unwrap().write_all(bytes);
    }

    pub fn send(&mut self, message: &Value) {
        self.write(format!("{message}\n").as_bytes());
    }

    /// `None` at the end, and for a line that a kill cut short.
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.stdout.read_line(&mut line).ok()?;

        let line = line.strip_suffix('\n')?;
        self.heard.push(line.into());
        Some(line.into())
    }

    /// The response with this id, or null if the server ends first. A request for roots is answered
    /// on the way.
    pub fn response(&mut self, id: &Value) -> Value {
        while let Some(line) = self.line() {
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            match message["method"].as_str() {
                Some("roots/list") => {
                    let result = json!({"roots": [{"uri": "file:///recorded"}]});
                    self.send(&json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
                }
                None if message["id"] == *id => return message,
                _ => {}
            }
        }
        Value::Null
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let id = json!(self.last_id);
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        self.response(&id)
    }

    /// The text of the result.
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        let response = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = &response["result"]["content"][0]["text"];
        text.as_str().unwrap_or_default().into()
    }

    /// Plays the game to its end in eight calls. The first walk north fails: the vault is locked.
    pub fn quest(&mut self) {
        self.call("look", json!({}));
        self.call("take", json!({"item": "lamp"}));
        self.call("go", json!({"direction": "north"}));
        self.call("go", json!({"direction": "down"}));
        self.call("take", json!({"item": "key"}));
        self.call("go", json!({"direction": "up"}));
        self.call("go", json!({"direction": "north"}));
        self.call("take", json!({"item": "treasure"}));
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// The address that the process announces on stderr.
    pub fn announced_url(&self) -> String {
        wait_until("an address is announced", || self.stderr().contains("/mcp"));
        let stderr = self.stderr();
        let url = stderr
            .split_whitespace()
            .find(|word| word.starts_with("http://"));
        url.unwrap().into()
    }

    /// Closes its input, reads the rest of its output, and waits for it to exit.
    pub fn close(&mut self) -> ExitStatus {
        self.child.stdin = None;
        while self.line().is_some() {}
        self.child.wait().unwrap()
    }

    pub fn kill(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }

    #[cfg(unix)]
    pub fn terminate(&mut self) -> ExitStatus {
        use rustix::process::{Pid, Signal, kill_process};

        // `wait` would close the input, and a server behind the proxy could end of that before the
        // signal reached it.
        let _input = self.child.stdin.take();
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.child.wait().unwrap()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
    }
}
