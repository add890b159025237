//! The client's end of streamable HTTP.

mod headers;

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, Method, Uri};
use mcp_trace_core::error::Result;
use mcp_trace_core::framing::{Events, MAX_MESSAGE_BYTES};
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::json;
use mcp_trace_core::mcp::SESSION_HEADER;
use mcp_trace_core::mcp::methods;
use mcp_trace_exporter::http_client::{self, BlockingClient, Reply};
use mcp_trace_exporter::system::lock;

use super::error::ClientError;
use super::message::Answer;
use super::traffic::Inbox;
use crate::text;

use headers::Header;
pub(super) use headers::message_headers;

/// An HTTP request times out this much later than the MCP request in it, whose error says more.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// The stream of the server's own requests is meant to stay open.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

const END_SESSION_TIMEOUT: Duration = Duration::from_secs(2);

/// How many characters of a body that is no response are shown.
const REFUSAL_CHARS: usize = 200;

const READ_BUFFER_BYTES: usize = 64 << 10;

/// A clone is a handle to the same session, for another thread.
#[derive(Clone)]
pub(super) struct HttpTransport {
    client: BlockingClient,
    uri: Uri,
    /// The headers of every request. The session's id joins them once the server has given one.
    common_headers: Arc<Mutex<HeaderMap>>,
    inbox: Inbox,
    timeout: Duration,
    trace: TraceId,
}

impl HttpTransport {
    pub(super) fn new(
        url: &str,
        given_headers: &[(String, String)],
        timeout: Duration,
        inbox: Inbox,
    ) -> Result<Self> {
        let (uri, mut headers) = http_client::parse_url(url)?;
        let accepted = "application/json, text/event-stream";
        http_client::set_header(&mut headers, "content-type", "application/json")?;
        http_client::set_header(&mut headers, "accept", accepted)?;
        for (name, value) in given_headers {
            http_client::set_header(&mut headers, name, value)?;
        }

        Ok(Self {
            client: BlockingClient::for_origin(&uri)?,
            uri,
            common_headers: Arc::new(Mutex::new(headers)),
            inbox,
            timeout: timeout + TIMEOUT_MARGIN,
            trace: TraceId::random(),
        })
    }

    /// All requests are in this trace, by which the server's own record of them is found.
    pub(super) fn trace(&self) -> TraceId {
        self.trace
    }

    /// Posts a message. What comes back, or the failure to reach the server, goes to the inbox.
    pub(super) fn send(&self, message: &[u8], own_headers: &[Header]) -> Result<()> {
        let mut headers = lock(&self.common_headers).clone();
        let traceparent = format!("00-{}-{}-01", self.trace, SpanId::random());
        http_client::set_header(&mut headers, "traceparent", &traceparent)?;
        for header in own_headers {
            http_client::set_header(&mut headers, &header.name, &header.value)?;
        }

        let body = message.to_vec();
        let method = json::get(message, &["method"]).and_then(json::text);
        if method.is_some()
            && let Some(id) = json::get(message, &["id"])
        {
            let transport = self.clone();
            let id = id.to_vec();
            std::thread::spawn(move || transport.post(headers, body, Some(&id)));
            return Ok(());
        }

        // A notification or a response must have arrived before the next request is sent, so it
        // gets no thread.
        self.post(headers, body, None);
        if method.as_deref() == Some(methods::INITIALIZED) {
            self.listen();
        }
        Ok(())
    }

    fn post(&self, headers: HeaderMap, body: Vec<u8>, request_id: Option<&[u8]>) {
        if let Err(cause) = self.try_post(headers, body, request_id) {
            self.inbox.end(ClientError::Unreachable(cause));
        }
    }

    fn try_post(&self, headers: HeaderMap, body: Vec<u8>, request_id: Option<&[u8]>) -> Result<()> {
        let reply = self
            .client
            .send(Method::POST, &self.uri, headers, body, self.timeout)?;
        if let Some(session) = reply.head.headers.get(SESSION_HEADER) {
            lock(&self.common_headers).insert(SESSION_HEADER, session.clone());
        }
        if is_event_stream(&reply) {
            self.read_events(reply);
            return Ok(());
        }

        let reply = reply.collect(MAX_MESSAGE_BYTES)?;
        let Some(id) = request_id else {
            return Ok(());
        };
        let is_json = json::repair(reply.body()).is_some();
        if is_json && json::get(reply.body(), &["id"]) == Some(id) {
            self.inbox.message(reply.body());
        } else {
            let refusal = refusal(reply.status(), reply.body());
            self.inbox.message(&refusal.to_response(id));
        }
        Ok(())
    }

    /// A stream that breaks leaves its request unanswered, which then times out.
    fn read_events(&self, mut reply: Reply) {
        let mut events = Events::default();
        let mut buffer = vec![0; READ_BUFFER_BYTES];
        while let Ok(length @ 1..) = reply.read(&mut buffer) {
            events.feed(&buffer[..length], |event, _| {
                self.inbox.message(event.bytes)
            });
        }
    }

    /// Opens the stream on which a server with a session may send its own requests.
    fn listen(&self) {
        let transport = self.clone();
        std::thread::spawn(move || {
            if let Some(reply) = transport.send_in_session(Method::GET, LISTEN_TIMEOUT)
                && reply.head.status.is_success()
                && is_event_stream(&reply)
            {
                transport.read_events(reply);
            }
        });
    }

    pub(super) fn end_session(&self) {
        self.send_in_session(Method::DELETE, END_SESSION_TIMEOUT);
    }

    /// Sends a request with no body, if the server has given us a session.
    fn send_in_session(&self, method: Method, timeout: Duration) -> Option<Reply> {
        let headers = lock(&self.common_headers).clone();
        if !headers.contains_key(SESSION_HEADER) {
            return None;
        }
        self.client
            .send(method, &self.uri, headers, Vec::new(), timeout)
            .ok()
    }
}

fn is_event_stream(reply: &Reply) -> bool {
    let content_type = reply.head.headers.get("content-type");
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"))
}

/// The error that stands in for a body that does not answer the request.
fn refusal(status: http::StatusCode, body: &[u8]) -> Answer {
    let body = text::clip(String::from_utf8_lossy(body).trim(), REFUSAL_CHARS);
    Answer::error(status.as_u16().into(), &format!("HTTP {status} {body}"))
}
