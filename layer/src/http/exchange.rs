//! One HTTP request and its response: whose they are, and what their bodies and status mean for the calls in them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use mcp_trace_core::framing::{Events, Frame, Gatherer};
use mcp_trace_core::ids::{Key, SpanId, stable_hash};
use mcp_trace_core::json::{self, Object};
use mcp_trace_core::record::{Direction, Status};
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::lock;
use opentelemetry::trace::TraceContextExt;

use super::body::Watcher;
use super::clients::{Client, Clients, IDLE_LIMIT};
use super::head::{AddressRule, EVENT_STREAM, Head};
use crate::call::key_of;
use crate::recorder::shielded;
use crate::session::{Scope, Session, random_id};
use crate::wire::{Access, Channel, Exchange, Header, Outcome, Peer, Request};
use mcp_trace_core::mcp::envelope::Envelope;

fn id_of(key: u64) -> String {
    SpanId(key).to_string()
}

/// The call of a request in the body. It travels in the HTTP request's extensions, which rmcp passes on.
#[cfg(feature = "rmcp")]
pub(crate) fn request_in(
    extensions: &http::Extensions,
    id: impl FnOnce() -> String,
) -> Option<Arc<Request>> {
    match &extensions.get::<Requests>()?.0.get()?[..] {
        [only] => Some(only.clone()),
        batch => {
            let id = id();
            batch
                .iter()
                .find(|request| request.has_id(id.as_bytes()))
                .cloned()
        }
    }
}

/// The requests in a body.
#[derive(Clone, Default)]
pub(super) struct Requests(Arc<OnceLock<Vec<Arc<Request>>>>);

pub(super) struct HttpExchange {
    clients: Arc<Clients>,
    number: u64,
    head: Head,
    ambient: Option<Key>,
    client: OnceLock<Arc<Client>>,
    /// For an `initialize`: the key to file the client under if the server gives it no session.
    newcomer: OnceLock<u64>,
    requests: Requests,
    has_ended: AtomicBool,
}

impl HttpExchange {
    /// `None` if the request cannot be MCP.
    pub(super) fn begin(
        clients: &Arc<Clients>,
        parts: &http::request::Parts,
        address: &AddressRule,
    ) -> Option<Arc<Self>> {
        static NUMBERS: AtomicU64 = AtomicU64::new(1);
        let head = Head::read(parts, address, &clients.core.sink)?;
        let ambient = opentelemetry::Context::map_current(|context| {
            context
                .has_active_span()
                .then(|| key_of(context.span().span_context()))
                .flatten()
        });
        let (client, newcomer, requests, has_ended) = Default::default();
        let (clients, number) = (clients.clone(), NUMBERS.fetch_add(1, Relaxed));
        Some(Arc::new(Self {
            clients,
            number,
            head,
            ambient,
            client,
            newcomer,
            requests,
            has_ended,
        }))
    }

    pub(super) fn has_mcp_headers(&self) -> bool {
        self.head.accepts_events || self.head.has_mcp_header
    }

    pub(super) fn requests(&self) -> Requests {
        self.requests.clone()
    }

    fn key_of_session(&self, id: Option<&[u8]>) -> Option<u64> {
        id.filter(|id| !id.is_empty())
            .map(|id| self.clients.core.sink.keyed_hash(("header", id)))
    }

    fn session_key(&self) -> Option<u64> {
        self.key_of_session(self.head.headers.bytes(Header::Session))
    }

    fn client_of_session(&self) -> Option<Arc<Client>> {
        let key = self.session_key()?;
        // An id that was not seen being issued may be one that several callers made up alike.
        let peer = || Peer {
            session: (id_of(key), "header"),
            realm: id_of(key),
            access: Access::None,
        };
        Some(self.clients.find(key, || {
            Channel::new(self.clients.core.sink.clone(), peer(), None)
        }))
    }

    /// A caller without a session is known by its credentials, its client and its address.
    fn client_of_caller(&self, envelope: &Envelope<'_>) -> Arc<Client> {
        let (
            sink,
            Head {
                headers, address, ..
            },
        ) = (&self.clients.core.sink, &self.head);
        let credentials = [Header::Authorization, Header::XApiKey, Header::ApiKey]
            .map(|name| headers.bytes(name));
        let is_handshake = envelope.method == Some(b"\"initialize\"");
        // After a handshake the client's name is not sent again.
        let client_info = envelope.sender.filter(|_| !is_handshake);
        let key = sink.keyed_hash((
            "caller",
            credentials,
            client_info,
            headers.bytes(Header::UserAgent),
            address,
        ));
        let peer = |id| match credentials.iter().any(Option::is_some) {
            true => Peer {
                session: (id, "caller"),
                realm: sink.derive_id(("credentials", credentials)),
                access: Access::Session,
            },
            false => Peer {
                session: (id, "caller"),
                realm: id_of(key),
                access: Access::None,
            },
        };
        if is_handshake {
            let _ = self.newcomer.set(key);
            let session = Session::open(sink.clone(), random_id(), "caller");
            return Client::new(Channel::new(
                sink.clone(),
                peer(session.id()),
                Some(session),
            ));
        }
        // A return after the idle limit falls in a later period, and replicas that see one caller begin agree on the id.
        let period = || system::now() / IDLE_LIMIT.as_micros() as i64;
        self.clients.find(key, || {
            Channel::new(sink.clone(), peer(sink.derive_id((key, period()))), None)
        })
    }

    fn surroundings(&self, direction: Direction) -> Exchange<'_> {
        let is_reply = direction == Direction::Outbound && self.head.method == Method::POST;
        let only_request = self
            .requests
            .0
            .get()
            .filter(|requests| is_reply && requests.len() == 1)
            .and_then(|requests| requests.first());
        Exchange {
            number: if direction == Direction::Inbound || is_reply {
                self.number
            } else {
                0
            },
            answers_itself: is_reply,
            origin: only_request,
            network: Some(self.head.network),
            client_address: self.head.address,
            ambient: self.ambient.filter(|_| direction == Direction::Inbound),
            headers: Some(&self.head.headers),
        }
    }

    fn record_request(&self, frame: Frame<'_>) {
        let envelope = Envelope::scan(frame);
        let is_batch = envelope.is_batch
            && json::elements(frame.bytes)
                .iter()
                .any(|item| json::get(item, &["jsonrpc"]).is_some());
        // A broken body is kept only if the headers leave no doubt: another route's may hold anything.
        let is_meant_as_mcp = self.head.accepts_events && self.head.is_json;
        if !(envelope.is_json_rpc
            || is_batch
            || (is_meant_as_mcp && (self.head.has_mcp_header || !envelope.is_json)))
        {
            return;
        }
        let client = self.client.get_or_init(|| {
            self.client_of_session()
                .unwrap_or_else(|| self.client_of_caller(&envelope))
        });
        let mut opened = Vec::new();
        client.channel.record_scanned(
            Direction::Inbound,
            frame,
            &envelope,
            &self.surroundings(Direction::Inbound),
            &mut |request| opened.push(request),
        );
        let _ = self.requests.0.set(opened);
    }

    pub(super) fn request_tap(self: Arc<Self>) -> Option<Box<dyn Watcher>> {
        (self.head.method == Method::POST).then(|| {
            Box::new(RequestBody {
                exchange: self,
                body: Gatherer::default(),
            }) as _
        })
    }

    pub(super) fn response_tap(
        self: Arc<Self>,
        head: &http::response::Parts,
    ) -> Option<Box<dyn Watcher>> {
        let header = |name| {
            head.headers
                .get(name)
                .map(HeaderValue::as_bytes)
                .unwrap_or_default()
        };
        let is_stream = header(CONTENT_TYPE).starts_with(EVENT_STREAM.as_bytes());
        match (&self.head.method, self.session_key()) {
            (&Method::DELETE, Some(key)) if head.status.is_success() => {
                self.clients.end(key, "the client ended it")
            }
            (&Method::GET, _) if is_stream => drop(self.client.set(self.client_of_session()?)),
            _ => {}
        }
        let client = self.client.get()?;
        if let Some(caller) = self.newcomer.get() {
            let given = self.key_of_session(
                head.headers
                    .get("mcp-session-id")
                    .map(HeaderValue::as_bytes),
            );
            if let Some(key) = given {
                client.channel.become_session(id_of(key));
            }
            client
                .channel
                .home()
                .announce(given.as_ref().map(|_| "header"));
            self.clients
                .replace(given.unwrap_or(*caller), client.clone());
        }
        let is_readable = matches!(header(CONTENT_ENCODING), b"" | b"identity");
        let body = if is_stream {
            Reply::Events(Events::default())
        } else {
            Reply::Whole(Gatherer::default())
        };
        Some(Box::new(ResponseBody {
            status: head.status,
            body: if is_readable { body } else { Reply::Compressed },
            exchange: self,
        }))
    }

    fn record_reply(&self, frame: Frame<'_>) {
        self.client.get().inspect(|client| {
            client.channel.record(
                Direction::Outbound,
                frame,
                &self.surroundings(Direction::Outbound),
                &mut drop,
            )
        });
    }

    /// Settles the calls that got no JSON-RPC answer.
    fn end(&self, status: Option<StatusCode>, text: &[u8]) {
        let Some(client) = self
            .client
            .get()
            .filter(|_| !self.has_ended.swap(true, Relaxed))
        else {
            return;
        };
        let (channel, session_key) = (&client.channel, self.session_key());
        match status {
            Some(status) if !status.is_success() => {
                let scope = || Scope::top(channel.home().clone());
                let text = String::from_utf8_lossy(&text[..text.len().min(8192)]);
                let message = format!("HTTP {status} {}", channel.mask_text(text.trim()))
                    .trim()
                    .to_owned();
                let refused = || {
                    let mut outcome = Outcome::failure(status.as_str(), Some(message.clone()));
                    outcome
                        .attributes
                        .json("http.response.status_code", status.as_u16());
                    outcome
                };
                if !channel.end_exchange(self.number, refused)
                    && self.requests.0.get().is_none_or(Vec::is_empty)
                {
                    scope().event(
                        "http.error",
                        &Object::default()
                            .json("status", status.as_u16())
                            .text("text", &message)
                            .finish(),
                    );
                }
                if let Some(key) =
                    session_key.filter(|_| status == StatusCode::NOT_FOUND && !text.is_empty())
                {
                    self.clients
                        .end(key, "the server does not know the session");
                }
            }
            // Within a session a stream may break off and be resumed. Without one, closing it is how a client cancels.
            _ if session_key.is_some() => {}
            _ if self
                .requests
                .0
                .get()
                .is_some_and(|requests| requests.iter().all(|request| request.is_over())) => {}
            _ => {
                let (status, why) = status
                    .map_or((Status::Cancelled, "the client disconnected"), |_| {
                        (Status::Unfinished, "the reply ended, or is compressed")
                    });
                channel.end_exchange(self.number, || Outcome::without_answer(status, why));
            }
        }
    }
}

impl Drop for HttpExchange {
    fn drop(&mut self) {
        shielded(|| self.end(None, b""));
    }
}

struct RequestBody {
    exchange: Arc<HttpExchange>,
    body: Gatherer,
}

impl Watcher for RequestBody {
    fn data(&mut self, bytes: &[u8]) {
        self.body.push(bytes);
    }

    fn end(&mut self, last: &[u8]) {
        self.body
            .take(last, |frame| self.exchange.record_request(frame));
    }
}

enum Reply {
    Events(Events),
    Whole(Gatherer),
    Compressed,
}

struct ResponseBody {
    exchange: Arc<HttpExchange>,
    status: StatusCode,
    body: Reply,
}

impl Watcher for ResponseBody {
    fn data(&mut self, bytes: &[u8]) {
        match (&mut self.body, self.exchange.client.get()) {
            (Reply::Events(events), Some(client)) => events.feed(bytes, |frame, id| {
                // Ids are meant to be unique in a session, but only a resumed stream repeats an event.
                let id = id.map(|id| stable_hash(id.as_bytes()) ^ frame.length);
                let is_resumed = self
                    .exchange
                    .head
                    .headers
                    .bytes(Header::LastEventId)
                    .is_some();
                if !id.is_some_and(|id| is_resumed && lock(&client.sent_events).get(id).is_some()) {
                    id.inspect(|id| lock(&client.sent_events).insert(*id, ()));
                    self.exchange.record_reply(frame);
                }
            }),
            (Reply::Whole(body), _) => body.push(bytes),
            _ => {}
        }
    }

    fn end(&mut self, last: &[u8]) {
        let Reply::Whole(body) = &mut self.body else {
            self.data(last);
            return self.exchange.end(Some(self.status), b"");
        };
        let (exchange, status) = (&self.exchange, self.status);
        body.take(last, |frame| {
            let is_message =
                frame.length > 0 && (status.is_success() || Envelope::scan(frame).is_json_rpc);
            if is_message {
                exchange.record_reply(frame);
            }
            exchange.end(Some(status), if is_message { b"" } else { frame.bytes });
        });
    }
}
