//! A managed server: its process, the client that talks to it, and the recording of both.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use mcp_trace::Connection;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::json;
use mcp_trace_core::record::Direction;
use mcp_trace_exporter::system::lock;
use mcp_trace_reconstruct::replay::{
    self, FIRST_STATELESS, Heard, Introduction, LATEST_WITH_HANDSHAKE, ServerProcess,
};
use mcp_trace_reconstruct::text;
use serde_json::{Value, json};

use super::config::Launch;

pub(super) struct Managed {
    pub(super) connection: Connection,
    pub(super) pid: u32,
    pub(super) started: Instant,
    pub(super) calls: AtomicU64,
    process: Mutex<ServerProcess>,
    introduction: OnceLock<Introduction>,
    next_id: AtomicU64,
    /// Who waits for each answer. `None` once no more can come.
    waiting: Mutex<Option<HashMap<u64, mpsc::Sender<Value>>>>,
    ending: OnceLock<String>,
    /// Notified when the server has closed its output.
    pub(super) gone: tokio::sync::Notify,
}

impl Managed {
    pub(super) fn start(
        launch: &Launch,
        connection: Connection,
        dir: Option<&Path>,
    ) -> Result<Arc<Self>> {
        let mut command = crate::proxy::program(&launch.command);
        command.envs(&launch.env);
        launch.cwd.as_ref().map(|cwd| command.current_dir(cwd));
        let (tell, heard) = mpsc::channel();
        let recording = connection.clone();
        let listener = move |heard| match heard {
            Heard::Stderr(line) => recording.stderr_line(&line),
            heard => {
                if let Heard::Message(bytes) = &heard {
                    recording.feed(Direction::Outbound, &[bytes, &b"\n"[..]].concat());
                }
                let _ = tell.send(heard);
            }
        };
        let process = ServerProcess::start(
            command,
            |command, stdin| crate::proxy::share_session(command, stdin, &connection, dir),
            listener,
        )?;
        let (calls, introduction, next_id, ending, gone) = Default::default();
        let (pid, started, waiting) = (
            process.pid(),
            Instant::now(),
            Mutex::new(Some(HashMap::new())),
        );
        let managed = Arc::new(Self {
            connection,
            pid,
            started,
            calls,
            process: process.into(),
            introduction,
            next_id,
            waiting,
            ending,
            gone,
        });
        let listening = managed.clone();
        std::thread::spawn(move || {
            while let Ok(Heard::Message(bytes)) = heard.recv() {
                listening.receive(&bytes);
            }
            *lock(&listening.waiting) = None;
            listening.gone.notify_one();
        });
        Ok(managed)
    }

    fn receive(&self, bytes: &[u8]) {
        let message: Value = json::repair(bytes)
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(id)) => {
                self.send(&replay::envelope(id, replay::default_answer(method)))
            }
            (None, Some(id)) => drop(
                id.as_u64()
                    .and_then(|id| lock(&self.waiting).as_mut()?.remove(&id))
                    .map(|waiter| waiter.send(message)),
            ),
            _ => {}
        }
    }

    fn send(&self, message: &impl ToString) {
        // Under one lock, so that the record has the order of the wire.
        let (process, text) = (lock(&self.process), message.to_string());
        self.connection
            .feed(Direction::Inbound, format!("{text}\n").as_bytes());
        process.send(text.as_bytes());
    }

    /// The server's whole response.
    pub(super) fn request(&self, method: &str, params: Value, timeout: Duration) -> Result<Value> {
        self.request_with(method, params, None, timeout)
    }

    /// The arguments stay text, since parsing them would round large numbers.
    pub(super) fn request_with(
        &self,
        method: &str,
        mut params: Value,
        arguments: Option<&str>,
        timeout: Duration,
    ) -> Result<Value> {
        let (id, (waiter, answer)) = (self.next_id.fetch_add(1, Relaxed) + 1, mpsc::channel());
        lock(&self.waiting)
            .as_mut()
            .map(|waiting| waiting.insert(id, waiter));
        self.introduction
            .get()
            .inspect(|introduction| introduction.complete(&mut params));
        let mut members = json::Object::default();
        params
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| _ = members.json(key, value));
        arguments.map(|arguments| {
            members.json("arguments", arguments.replace(['\n', '\r'], " ").trim())
        });
        let mut request = json::Object::default();
        self.send(
            &request
                .text("jsonrpc", "2.0")
                .json("id", id)
                .text("method", method)
                .json("params", members.finish())
                .finish(),
        );
        match answer.recv_timeout(timeout) {
            Ok(response) => Ok(response),
            Err(mpsc::RecvTimeoutError::Disconnected) => Err(Error::new(self.stop(false))),
            Err(mpsc::RecvTimeoutError::Timeout) => {
                lock(&self.waiting)
                    .as_mut()
                    .map(|waiting| waiting.remove(&id));
                if method != "initialize" {
                    self.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id, "reason": "timeout"}}));
                }
                bail!(
                    "the server gave no answer to {method} within {}; --timeout allows more",
                    text::duration(timeout.as_secs_f64() * 1000.0)
                )
            }
        }
    }

    /// `initialize` comes first: a server without a handshake refuses it at once, while an older one may ignore a
    /// `server/discover` for ever, or exit.
    pub(super) fn shake_hands(&self, timeout: Duration) -> Result<()> {
        let introduction = |version: &str| Introduction {
            version: version.into(),
            capabilities: json!({}),
        };
        let refusal = self.request(
            "initialize",
            introduction(LATEST_WITH_HANDSHAKE).handshake(),
            timeout,
        )?["error"]
            .take();
        if refusal.is_null() {
            self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
            return Ok(());
        }
        let _ = self.introduction.set(introduction(FIRST_STATELESS));
        match self
            .request("server/discover", json!({}), timeout)?
            .get("error")
        {
            Some(error) => bail!(
                "the server refused both initialize ({refusal}) and server/discover ({error})"
            ),
            None => Ok(()),
        }
    }

    /// Ends the server and its session, once. Returns how it ended.
    pub(super) fn stop(&self, was_asked: bool) -> &str {
        self.ending.get_or_init(|| {
            let mut process = lock(&self.process);
            let fate = format!(
                "the server {}",
                process
                    .stop()
                    .map_or("could not be waited for".into(), replay::describe_exit)
            );
            let last_words = process.last_words();
            self.connection.end(
                &if was_asked {
                    format!("stopped; {fate}")
                } else {
                    fate.clone()
                },
                !was_asked,
            );
            fate + &last_words
        })
    }
}
