//! Cuts the bodies of an exchange into messages.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderName, Method, StatusCode};
use mcp_trace_core::framing::{Events, Gatherer};
use mcp_trace_core::mcp::envelope::Envelope;

use super::body::BodyWatcher;
use super::exchange::HttpExchange;
use super::head::EVENT_STREAM;

/// `None` if the request's body cannot hold messages.
pub(super) fn for_request(exchange: &Arc<HttpExchange>) -> Option<Box<dyn BodyWatcher>> {
    if exchange.head.method != Method::POST {
        return None;
    }
    Some(Box::new(RequestWatcher {
        exchange: exchange.clone(),
        body: Gatherer::default(),
    }))
}

/// Shows the reply's head to the exchange. `None` if the exchange has turned out not to be MCP.
pub(super) fn for_response(
    exchange: Arc<HttpExchange>,
    reply: &http::response::Parts,
) -> Option<Box<dyn BodyWatcher>> {
    let is_stream = header_value(reply, CONTENT_TYPE).starts_with(EVENT_STREAM.as_bytes());
    let is_mcp = exchange.begin_reply(reply, is_stream);
    if !is_mcp {
        return None;
    }

    let is_compressed = !matches!(header_value(reply, CONTENT_ENCODING), b"" | b"identity");
    let body = if is_compressed {
        ReplyBody::Compressed
    } else if is_stream {
        ReplyBody::Events(Events::default())
    } else {
        ReplyBody::Whole(Gatherer::default())
    };
    Some(Box::new(ReplyWatcher {
        exchange,
        status: reply.status,
        body,
    }))
}

/// Empty if the header is missing.
fn header_value(reply: &http::response::Parts, name: HeaderName) -> &[u8] {
    match reply.headers.get(name) {
        Some(value) => value.as_bytes(),
        None => b"",
    }
}

struct RequestWatcher {
    exchange: Arc<HttpExchange>,
    body: Gatherer,
}

impl BodyWatcher for RequestWatcher {
    fn data(&mut self, bytes: &[u8]) {
        self.body.push(bytes);
    }

    fn end(&mut self, last_bytes: &[u8]) {
        self.body
            .take(last_bytes, |body| self.exchange.record_request(body));
    }
}

enum ReplyBody {
    /// Server-sent events, each with a message.
    Events(Events),
    /// One message, or the text of an HTTP error.
    Whole(Gatherer),
    /// Nothing that we can read.
    Compressed,
}

struct ReplyWatcher {
    exchange: Arc<HttpExchange>,
    status: StatusCode,
    body: ReplyBody,
}

impl BodyWatcher for ReplyWatcher {
    fn data(&mut self, bytes: &[u8]) {
        match &mut self.body {
            ReplyBody::Events(events) => {
                events.feed(bytes, |data, id| self.exchange.record_event(data, id));
            }
            ReplyBody::Whole(body) => body.push(bytes),
            ReplyBody::Compressed => {}
        }
    }

    fn end(&mut self, last_bytes: &[u8]) {
        let ReplyBody::Whole(gatherer) = &mut self.body else {
            self.data(last_bytes);
            self.exchange.end_reply(self.status, b"");
            return;
        };

        gatherer.take(last_bytes, |body| {
            let is_message =
                body.length > 0 && (self.status.is_success() || Envelope::scan(body).is_json_rpc);
            if is_message {
                self.exchange.record_reply(body);
                self.exchange.end_reply(self.status, b"");
            } else {
                self.exchange.end_reply(self.status, body.bytes);
            }
        });
    }
}
