//! The client's end of streamable HTTP.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method, Uri};
use mcp_trace_core::error::Result;
use mcp_trace_core::framing::{Events, MAX_MESSAGE_BYTES};
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_exporter::http_client::{self, BlockingClient, Reply, Tls};
use mcp_trace_exporter::system::lock;
use serde_json::{Value, json};

use crate::replay::Heard;

const SESSION_HEADER: &str = "mcp-session-id";

pub(crate) struct HttpLink {
    client: BlockingClient,
    uri: Uri,
    headers: Arc<Mutex<HeaderMap>>,
    heard: mpsc::SyncSender<Heard>,
    timeout: Duration,
    /// All requests are in this trace, by which the server's own record of them is found.
    pub(crate) trace: TraceId,
}

/// A value as a header can carry it.
fn header_text(value: &Value) -> String {
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), String::from);
    let is_safe = text.bytes().all(|byte| (0x20..0x7F).contains(&byte))
        && text.trim() == text
        && !text.starts_with("=?base64?");
    if is_safe {
        text
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    }
}

/// The arguments that a tool's schema wants mirrored in headers.
fn mirrored(schema: &Value, arguments: &Value, headers: &mut Vec<(String, String)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(value) = arguments.get(name).filter(|value| !value.is_null()) {
            headers.extend(
                property["x-mcp-header"]
                    .as_str()
                    .map(|header| (format!("mcp-param-{header}"), header_text(value))),
            );
            mirrored(property, value, headers);
        }
    }
}

impl HttpLink {
    pub(crate) fn new(
        url: &str,
        given: &[(String, String)],
        timeout: Duration,
        heard: mpsc::SyncSender<Heard>,
    ) -> Result<Self> {
        let (uri, mut headers) = http_client::parse_url(url)?;
        let own = [
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        for (name, value) in own.into_iter().chain(
            given
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str())),
        ) {
            http_client::set_header(&mut headers, name, value)?;
        }
        let client = BlockingClient::new(&uri, &Tls::default(), false)?;
        Ok(Self {
            client,
            uri,
            headers: Arc::new(Mutex::new(headers)),
            heard,
            timeout,
            trace: TraceId::random(),
        })
    }

    pub(crate) fn send(
        &self,
        message: &Value,
        version: Option<&str>,
        tools: &HashMap<String, Value>,
    ) -> Result<()> {
        let (params, mut extra) = (
            &message["params"],
            vec![(
                "traceparent".into(),
                format!("00-{}-{}-01", self.trace, SpanId::random()),
            )],
        );
        extra.extend(version.map(|version| ("mcp-protocol-version".into(), version.into())));
        if let Some(method) = message["method"]
            .as_str()
            .filter(|_| version.is_some_and(crate::replay::script::is_stateless))
        {
            extra.push(("mcp-method".into(), header_text(&method.into())));
            extra.extend(
                ["name", "uri", "taskId"]
                    .iter()
                    .find_map(|key| params.get(key))
                    .map(|name| ("mcp-name".into(), header_text(name))),
            );
            let tool = params["name"]
                .as_str()
                .and_then(|name| tools.get(name))
                .filter(|_| method == "tools/call");
            tool.inspect(|tool| mirrored(&tool["inputSchema"], &params["arguments"], &mut extra));
        }
        let mut headers = lock(&self.headers).clone();
        extra
            .iter()
            .try_for_each(|(name, value)| http_client::set_header(&mut headers, name, value))?;

        let (client, uri, shared, heard) = (
            self.client.clone(),
            self.uri.clone(),
            self.headers.clone(),
            self.heard.clone(),
        );
        let (body, id) = (
            message.to_string().into_bytes(),
            message
                .get("id")
                .filter(|_| message.get("method").is_some())
                .cloned(),
        );
        // A little later than the caller's own timeout, which has the better message.
        let (timeout, is_request) = (self.timeout + Duration::from_secs(1), id.is_some());
        let post = move || {
            let reply = client
                .send(Method::POST, &uri, headers, body, timeout)
                .and_then(|reply| {
                    reply
                        .head
                        .headers
                        .get(SESSION_HEADER)
                        .map(|session| lock(&shared).insert(SESSION_HEADER, session.clone()));
                    read_reply(reply, id, &heard)
                });
            let _ = reply
                .map_err(|error| heard.send(Heard::End(format!("cannot be reached: {error}"))));
        };
        // A notification or an answer must have arrived before the next request is sent.
        if is_request {
            drop(std::thread::spawn(post))
        } else {
            post()
        }
        Ok(())
    }

    /// Opens the stream on which a server with a session may send its own requests.
    pub(crate) fn listen(&self) {
        let (client, uri, heard, headers) = (
            self.client.clone(),
            self.uri.clone(),
            self.heard.clone(),
            lock(&self.headers).clone(),
        );
        if headers.contains_key(SESSION_HEADER) {
            std::thread::spawn(move || {
                let reply = client
                    .send(
                        Method::GET,
                        &uri,
                        headers,
                        Vec::new(),
                        Duration::from_secs(86_400),
                    )
                    .ok();
                reply
                    .filter(|reply| reply.head.status.is_success())
                    .map(|reply| read_reply(reply, None, &heard))
            });
        }
    }

    pub(crate) fn close(&self) {
        let headers = lock(&self.headers).clone();
        if headers.contains_key(SESSION_HEADER) {
            let _ = self.client.send(
                Method::DELETE,
                &self.uri,
                headers,
                Vec::new(),
                Duration::from_secs(2),
            );
        }
    }
}

fn read_reply(mut reply: Reply, id: Option<Value>, heard: &mpsc::SyncSender<Heard>) -> Result<()> {
    if reply
        .head
        .headers
        .get("content-type")
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
    {
        let (mut events, mut buffer) = (Events::default(), vec![0; 64 << 10]);
        // A stream that breaks leaves the request unanswered, which the caller reports.
        while let Ok(length @ 1..) = reply.read(&mut buffer) {
            events.feed(&buffer[..length], |frame, _| {
                drop(heard.send(Heard::Message(frame.bytes.into())))
            });
        }
        return Ok(());
    }
    let (reply, Some(id)) = (reply.collect(MAX_MESSAGE_BYTES)?, id) else {
        return Ok(());
    };
    let answers_it =
        serde_json::from_slice::<Value>(reply.body()).is_ok_and(|body| body["id"] == id);
    let refusal = || {
        let text = crate::text::clip(String::from_utf8_lossy(reply.body()).trim(), 200);
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": reply.status().as_u16(), "message": format!("HTTP {} {text}", reply.status())}})
    };
    let _ = heard.send(Heard::Message(if answers_it {
        reply.body().to_vec()
    } else {
        refusal().to_string().into_bytes()
    }));
    Ok(())
}
