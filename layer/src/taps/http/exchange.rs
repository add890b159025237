//! One HTTP request and its reply, and what their bodies and status mean for the calls in them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use http::{Method, StatusCode};
use mcp_trace_core::framing::Frame;
use mcp_trace_core::ids::{Key, stable_hash};
use mcp_trace_core::json;
use mcp_trace_core::mcp::SESSION_HEADER;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::record::Direction;

use super::caller::{self, SessionlessCaller};
use super::clients::{ClientKey, HttpClient, HttpClients};
use super::event_stream;
use super::head::{AddressRule, RequestHead};
use super::settling::{EndedExchange, ReplyEnding};
use crate::calls::{KnownHeader, LiveCall, MessageContext, is_initialize, otel};
use crate::session::SessionOrigin;
use crate::shield::shielded;

/// Zero is left for messages that belong to no exchange.
static NEXT_EXCHANGE_NUMBER: AtomicU64 = AtomicU64::new(1);

/// The calls that a request's body opened, once that has been read.
///
/// They travel in the HTTP request's extensions, which rmcp passes on to the handler.
#[derive(Clone, Default)]
pub(crate) struct OpenedCalls {
    calls: Arc<OnceLock<Vec<Arc<LiveCall>>>>,
}

impl OpenedCalls {
    fn get(&self) -> Option<&[Arc<LiveCall>]> {
        self.calls.get().map(Vec::as_slice)
    }

    /// Those of a request that has reached its handler.
    #[cfg(any(feature = "_any-rmcp", feature = "_proxy"))]
    pub(crate) fn of(request: &http::request::Parts) -> Option<Self> {
        let in_extensions = request.extensions.get::<Self>().cloned();
        #[cfg(all(feature = "actix", feature = "_any-rmcp"))]
        if in_extensions.is_none() {
            return super::actix::calls_for_ticket(&request.headers);
        }
        in_extensions
    }

    /// The call for a request in the body. Its id, as JSON, is asked for only in a batch.
    #[cfg(any(feature = "_any-rmcp", feature = "_proxy"))]
    pub(crate) fn find(&self, id: impl FnOnce() -> String) -> Option<Arc<LiveCall>> {
        let calls = self.get()?;
        if let [only] = calls {
            return Some(only.clone());
        }
        let id = id();
        let call = calls.iter().find(|call| call.has_id(id.as_bytes()))?;
        Some(call.clone())
    }
}

/// What has become of a request's body.
#[derive(PartialEq)]
enum RequestBody {
    Read,
    GivenUp,
}

pub(super) struct HttpExchange {
    pub(super) clients: Arc<HttpClients>,
    number: u64,
    pub(super) head: RequestHead,
    /// The OpenTelemetry span that was current when the request came in.
    ambient_span: Option<Key>,
    /// Set once the exchange has turned out to be MCP.
    client: OnceLock<Arc<HttpClient>>,
    /// For a handshake: the key to list the client under if the server gives it no session.
    handshake_key: OnceLock<ClientKey>,
    pub(super) opened_calls: OpenedCalls,
    /// Whether it is a post to an endpoint of the HTTP+SSE transport.
    is_to_endpoint: bool,
    /// Not set while the body may still come.
    request_body: OnceLock<RequestBody>,
    is_resumable: AtomicBool,
    has_ended: AtomicBool,
}

impl HttpExchange {
    /// `None` if the request cannot be MCP.
    pub(super) fn begin(
        clients: &Arc<HttpClients>,
        parts: &http::request::Parts,
        address_rule: &AddressRule,
    ) -> Option<Arc<Self>> {
        let head = RequestHead::read(parts, address_rule, &clients.recorder.context)?;
        let mut at_endpoint = None;
        if head.method == Method::POST && !head.has_session() {
            at_endpoint = event_stream::client_at(clients, &parts.uri);
        }
        Some(Arc::new(Self {
            is_to_endpoint: at_endpoint.is_some(),
            clients: clients.clone(),
            number: NEXT_EXCHANGE_NUMBER.fetch_add(1, Relaxed),
            head,
            ambient_span: otel::current_span(),
            client: at_endpoint.map(OnceLock::from).unwrap_or_default(),
            handshake_key: OnceLock::new(),
            opened_calls: OpenedCalls::default(),
            request_body: OnceLock::new(),
            is_resumable: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
        }))
    }

    /// Records the request's body, if that is MCP.
    pub(super) fn record_request(&self, body: Frame<'_>) {
        let is_too_late = self.request_body.set(RequestBody::Read).is_err();
        if is_too_late {
            return;
        }
        let envelope = Envelope::scan(body);
        if !self.is_to_endpoint && !self.is_mcp(body, &envelope) {
            return;
        }
        let client = self.client.get_or_init(|| self.find_client(&envelope));
        if self.head.has_session() {
            client.end_overdue_exchanges();
        }

        let context = MessageContext {
            exchange: self.number,
            ambient_span: self.ambient_span,
            ..self.common_context()
        };
        let mut calls = Vec::new();
        let mut on_request = |call| calls.push(call);
        let channel = &client.channel;
        channel.record_scanned(
            Direction::Inbound,
            body,
            &envelope,
            &context,
            &mut on_request,
        );
        let _ = self.opened_calls.calls.set(calls);
    }

    /// Stops waiting for the body of a refused request. If it has not come, the headers alone
    /// decide whether the refusal is recorded.
    pub(super) fn give_up_on_request(&self) {
        let is_missing = self.request_body.set(RequestBody::GivenUp).is_ok();
        if is_missing && self.head.is_plainly_mcp() {
            let no_message = Envelope::default();
            self.client.get_or_init(|| self.find_client(&no_message));
        }
    }

    fn is_request_missing(&self) -> bool {
        let was_read = self.request_body.get() == Some(&RequestBody::Read);
        self.head.method == Method::POST && !was_read
    }

    fn is_mcp(&self, body: Frame<'_>, envelope: &Envelope<'_>) -> bool {
        if envelope.is_json_rpc {
            return true;
        }
        let is_json_rpc = |item: &&[u8]| json::get(item, &["jsonrpc"]).is_some();
        if envelope.is_batch && json::elements(body.bytes).iter().any(is_json_rpc) {
            return true;
        }
        // A broken body is kept only if the headers leave no doubt. Another route's body may hold
        // anything.
        let head = &self.head;
        head.accepts_events && head.is_json && (head.has_mcp_prefixed_header || !envelope.is_json)
    }

    fn find_client(&self, message: &Envelope<'_>) -> Arc<HttpClient> {
        if let Some(key) = self.session_key() {
            return caller::client_with_session(&self.clients, key);
        }
        let caller = SessionlessCaller::identify(&self.clients, &self.head, message);
        if is_initialize(message) {
            let _ = self.handshake_key.set(caller.key);
            caller.new_client()
        } else {
            caller.known_client()
        }
    }

    fn session_key(&self) -> Option<ClientKey> {
        let header = self.head.headers.bytes(KnownHeader::Session)?;
        caller::session_key(&self.clients, header)
    }

    /// Acts on the reply's status and headers. Returns whether its body is to be recorded.
    pub(super) fn begin_reply(&self, reply: &http::response::Parts, is_stream: bool) -> bool {
        if self.head.method == Method::DELETE
            && reply.status.is_success()
            && let Some(key) = self.session_key()
        {
            self.clients.end(key, "the client ended it");
        }

        // A GET has no body that could show it to be MCP, but the stream in reply does.
        if self.head.method == Method::GET
            && is_stream
            && let Some(key) = self.session_key()
        {
            self.adopt_client(caller::client_with_session(&self.clients, key));
        }

        let Some(client) = self.client.get() else {
            return false;
        };
        if let Some(handshake_key) = self.handshake_key.get() {
            self.finish_handshake(client, *handshake_key, reply);
        }
        true
    }

    /// For a GET, whose reply alone shows whose it is.
    pub(super) fn adopt_client(&self, client: Arc<HttpClient>) {
        let _ = self.client.set(client);
    }

    /// Whether a reply with this status only says that the request has arrived. On HTTP+SSE any success
    /// does.
    pub(super) fn is_receipt(&self, status: StatusCode) -> bool {
        status == StatusCode::ACCEPTED || (self.is_to_endpoint && status.is_success())
    }

    /// Notes that an event of the reply had an id.
    pub(super) fn note_resumable(&self) {
        self.is_resumable.store(true, Relaxed);
    }

    /// Lists a new client under the session that the server gave it, or else as a plain caller.
    fn finish_handshake(
        &self,
        client: &Arc<HttpClient>,
        caller_key: ClientKey,
        reply: &http::response::Parts,
    ) {
        let header = reply.headers.get(SESSION_HEADER);
        let session_key = header.and_then(|id| caller::session_key(&self.clients, id.as_bytes()));
        let session = client.channel.default_session();

        if let Some(key) = session_key {
            client.channel.adopt_issued_session(key.to_id());
            session.announce(Some(SessionOrigin::Header));
            self.clients.replace(key, client.clone());
        } else {
            session.announce(None);
            self.clients.replace(caller_key, client.clone());
        }
    }

    /// Records an event of the reply's stream, unless it is an earlier one that is sent again.
    pub(super) fn record_event(&self, data: Frame<'_>, event_id: Option<&str>) {
        if let Some(client) = self.client.get()
            && let Some(event_id) = event_id
        {
            // Ids are meant to be unique in a session, but not every server's are. So the length
            // counts too, and only a resumed stream is taken to repeat an event.
            let hash = stable_hash(event_id.as_bytes()) ^ data.length;
            let is_resumed = self.head.headers.bytes(KnownHeader::LastEventId).is_some();
            if is_resumed && client.was_sent(hash) {
                return;
            }
            client.note_sent(hash);
        }
        self.record_reply(data);
    }

    /// Records a message of the server's.
    pub(super) fn record_reply(&self, frame: Frame<'_>) {
        let Some(client) = self.client.get() else {
            return;
        };

        let mut context = self.common_context();
        // The stream of a GET may carry the answer to any request of the session.
        if self.head.method == Method::POST {
            context.exchange = self.number;
            context.is_reply_to_exchange = true;
            if let Some([only_call]) = self.opened_calls.get() {
                context.origin = Some(only_call);
            }
        }
        let channel = &client.channel;
        channel.record(Direction::Outbound, frame, &context, &mut |_| {});
    }

    fn common_context(&self) -> MessageContext<'_> {
        MessageContext {
            first_attributes: Some(self.head.network_attributes),
            client_address: self.head.client_address,
            headers: Some(&self.head.headers),
            ..MessageContext::default()
        }
    }

    /// Settles the calls that the reply has left without an answer. Only the first call counts.
    pub(super) fn end_reply(&self, ending: ReplyEnding<'_>) {
        let Some(client) = self.client.get() else {
            return;
        };
        if self.has_ended.swap(true, Relaxed) {
            return;
        }

        let calls = self.opened_calls.get().unwrap_or_default();
        let refusal = match ending {
            ReplyEnding::Whole { status, other_text } if !status.is_success() => {
                Some((status, other_text))
            }
            _ => None,
        };
        // The usual case needs no search of the channel's requests.
        if refusal.is_none() && calls.iter().all(|call| call.is_over()) {
            return;
        }
        let ended = EndedExchange {
            context: &self.clients.recorder.context,
            client,
            number: self.number,
            has_requests: !calls.is_empty(),
            is_request_missing: self.is_request_missing(),
            is_in_session: self.is_to_endpoint || self.head.has_session(),
            is_receipt: matches!(ending, ReplyEnding::Whole { status, .. } if self.is_receipt(status)),
            is_resumable: self.is_resumable.load(Relaxed),
        };
        ended.settle(ending);

        // A 404 that carries a JSON-RPC error, and so no other text, may be about the method.
        if let Some((StatusCode::NOT_FOUND, [_, ..])) = refusal
            && let Some(key) = self.session_key()
        {
            let reason = "the server does not know the session";
            self.clients.end(key, reason);
        }
    }
}

impl Drop for HttpExchange {
    fn drop(&mut self) {
        shielded(|| self.end_reply(ReplyEnding::Dropped));
    }
}
