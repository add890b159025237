//! A small MCP client that sends what it is given, and answers the server's own requests from the record.

#[cfg(feature = "http")]
pub(crate) mod http;
pub(crate) mod process;

use std::collections::{HashMap, VecDeque};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Direction;
use serde_json::{Value, json};

use crate::replay::old_client::process::{Heard, ServerProcess, describe_exit};
use crate::session::turn::{reply_of, tools_by_name};

/// Sees each message of a replay, in order to record it.
pub type Observer<'a> = &'a dyn Fn(Direction, &[u8]);

/// What a replay is run against.
pub enum Target {
    /// A stdio server.
    Command(Box<Command>),
    /// A server on streamable HTTP.
    #[cfg(feature = "http")]
    Url {
        /// Its MCP endpoint.
        url: String,
        /// What is sent with each request.
        headers: Vec<(String, String)>,
        /// The store that it may be recording to.
        store: mcp_trace_exporter::store::StoreDir,
    },
}

pub(crate) enum Link {
    Process(ServerProcess),
    #[cfg(feature = "http")]
    Http(Box<http::HttpLink>),
}

pub(crate) struct Client<'a> {
    pub(crate) link: Link,
    pub(crate) heard: mpsc::Receiver<Heard>,
    pub(crate) observer: Observer<'a>,
    pub(crate) timeout: Duration,
    pub(crate) version: Option<String>,
    /// The live server's tools, once it has listed them.
    pub(crate) tools: HashMap<String, Value>,
    pub(crate) answers: HashMap<String, VecDeque<Value>>,
    /// Lines on stdout that are no messages: how many, and the first.
    pub(crate) noise: Option<(u64, String)>,
    pub(crate) next_id: u64,
}

/// The answer of a client that has nothing on record: yes to a ping, and no to the rest.
pub fn default_answer(method: &str) -> Value {
    match method {
        "ping" => json!({"result": {}}),
        _ => {
            json!({"error": {"code": -32601, "message": format!("this client has no answer to {method}")}})
        }
    }
}

/// A reply in its envelope.
pub fn envelope(id: &Value, mut reply: Value) -> Value {
    (reply["jsonrpc"], reply["id"]) = ("2.0".into(), id.clone());
    reply
}

impl Client<'_> {
    pub(crate) fn send(&self, message: &Value) -> Result<(), String> {
        let bytes = message.to_string().into_bytes();
        (self.observer)(Direction::Inbound, &bytes);
        match &self.link {
            Link::Process(process) => process.send(&bytes),
            #[cfg(feature = "http")]
            Link::Http(http) => {
                http.send(message, self.version.as_deref(), &self.tools)
                    .map_err(|error| error.to_string())?;
                (message["method"] == "notifications/initialized").then(|| http.listen());
            }
        }
        Ok(())
    }

    /// Returns the reply without its envelope, or what became of the server.
    pub(crate) fn request(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.next_id += 1;
        let mut request = json!({"jsonrpc": "2.0", "id": self.next_id, "method": method});
        if !params.is_null() {
            request["params"] = params;
        }
        self.send(&request)?;
        let deadline = Instant::now() + self.timeout;
        loop {
            let left = deadline.checked_duration_since(Instant::now());
            match left.and_then(|left| self.heard.recv_timeout(left).ok()) {
                Some(Heard::Message(bytes)) => {
                    if let Some(reply) = self.receive(&bytes)? {
                        self.learn(method, &reply)?;
                        return Ok(reply);
                    }
                }
                Some(Heard::Stderr(_)) => {}
                Some(Heard::End(reason)) => return Err(self.obituary(reason)),
                None => {
                    let waited = crate::text::duration(self.timeout.as_secs_f64() * 1000.0);
                    return Err(self.obituary(format!(
                        "gave no answer within {waited}; --timeout allows more"
                    )));
                }
            }
        }
    }

    fn receive(&mut self, bytes: &[u8]) -> Result<Option<Value>, String> {
        (self.observer)(Direction::Outbound, bytes);
        let repaired = || serde_json::from_str(&mcp_trace_core::json::repair(bytes)?).ok();
        let message = serde_json::from_slice(bytes)
            .ok()
            .or_else(repaired)
            .filter(|message: &Value| message.get("jsonrpc").is_some());
        let Some(message) = message else {
            if !bytes.trim_ascii().is_empty() {
                self.noise
                    .get_or_insert_with(|| {
                        (0, crate::text::clip(&String::from_utf8_lossy(bytes), 100))
                    })
                    .0 += 1;
            }
            return Ok(None);
        };
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(id)) => {
                // The last recorded answer serves again, as a client's list of roots would.
                let recorded = self.answers.get_mut(method).and_then(|queue| {
                    if queue.len() > 1 {
                        queue.pop_front()
                    } else {
                        queue.front().cloned()
                    }
                });
                self.send(&envelope(
                    id,
                    recorded.unwrap_or_else(|| default_answer(method)),
                ))
                .map(|()| None)
            }
            (Some(_), None) => Ok(None),
            (None, id) => Ok(id
                .is_none_or(|id| id.is_null() || *id == self.next_id)
                .then(|| reply_of(message))),
        }
    }

    fn learn(&mut self, method: &str, reply: &Value) -> Result<(), String> {
        match (method, reply.get("result")) {
            ("initialize", Some(result)) => {
                self.version = result["protocolVersion"].as_str().map(String::from);
                return self
                    .send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
            }
            ("tools/list", Some(result)) => self.tools.extend(tools_by_name(
                result["tools"].as_array().cloned().unwrap_or_default(),
            )),
            _ => {}
        }
        Ok(())
    }

    fn obituary(&mut self, reason: String) -> String {
        let mut text = format!("the server {reason}");
        #[cfg_attr(not(feature = "http"), expect(irrefutable_let_patterns))]
        if let Link::Process(process) = &mut self.link {
            if let Some(status) = process.wait(Duration::from_millis(300)) {
                text = format!("the server {}", describe_exit(status));
            }
            text += &process.last_words();
        }
        text
    }
}
