//! A channel is where ids pair up: a stdio connection, or the exchanges of one HTTP client.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use mcp_trace_core::framing::Frame;
use mcp_trace_core::ids::Key;
use mcp_trace_core::json::{self, Object};
use mcp_trace_core::record::{Direction, Status};
use mcp_trace_core::{names, units};
use mcp_trace_exporter::otlp::parse_pairs;
use mcp_trace_exporter::system::lock;

use super::headers::{Header, Headers};
use super::pending::Pending;
use super::request::{Access, MAX_NAME_BYTES, Outcome, Request};
use crate::config::RequestInfo;
use crate::recorder::Sink;
use crate::session::{Ending, Session};
use mcp_trace_core::mcp::envelope::Envelope;

/// The most messages in a batch that get a row each. A longer one is kept whole, as one invalid message.
const MAX_BATCH: usize = 1000;
/// The most sessions that one channel holds open besides its own.
const MAX_GUESTS: usize = 256;

/// Who is at the other end.
pub(crate) struct Peer {
    /// The id and the rule of the channel's own session.
    pub(crate) session: (String, &'static str),
    /// What a conversation id is valid within, so that a caller cannot name its way into another's session.
    pub(crate) realm: String,
    pub(crate) access: Access,
}

/// What surrounds a message.
#[derive(Default)]
pub(crate) struct Exchange<'a> {
    /// Tells one HTTP request and its reply from the others. Zero elsewhere.
    pub(crate) number: u64,
    /// Whether a response here can only answer a request of the same exchange.
    pub(crate) answers_itself: bool,
    /// The call that a message from the server is known to come from.
    pub(crate) origin: Option<&'a Arc<Request>>,
    /// The beginning of the attributes, with the `network.*` ones, where they are not those of a pipe.
    pub(crate) network: Option<&'static str>,
    pub(crate) client_address: Option<IpAddr>,
    /// The span that was current when the message came in.
    pub(crate) ambient: Option<Key>,
    pub(crate) headers: Option<&'a Headers>,
}

impl Exchange<'_> {
    pub(super) fn header(&self, header: Header) -> Option<&str> {
        self.headers?.text(header)
    }
}

#[derive(Default)]
pub(super) struct State {
    pub(super) pending: Pending,
    guests: HashMap<String, (Arc<Session>, Instant)>,
    has_left_home: bool,
    pub(super) protocol_version: Option<String>,
    /// The client's and the server's name, each as it was last stored and for which session.
    senders: [Option<(u64, usize)>; 2],
    /// The calls that the server's next requests come from, by their ids' fingerprints.
    pub(super) origins: HashMap<u64, Arc<Request>>,
}

pub(crate) struct Channel {
    pub(super) sink: Arc<Sink>,
    peer: Peer,
    /// What takes the place of `peer` once the server has answered `initialize` with a session.
    established: OnceLock<Peer>,
    home: OnceLock<Arc<Session>>,
    /// Counts the client's requests, if a proxy and its server must agree on their ids.
    pub(super) numbering: Option<AtomicU64>,
    /// Whether the service is still to be named after what the server calls itself.
    takes_server_name: AtomicBool,
    pub(super) state: Mutex<State>,
}

/// A message on its way into the journal.
pub(super) struct Message<'a> {
    pub(super) frame: Frame<'a>,
    pub(super) envelope: &'a Envelope<'a>,
    pub(super) direction: Direction,
    pub(super) exchange: &'a Exchange<'a>,
    /// Its position in a batch.
    pub(super) batch: Option<usize>,
}

impl Channel {
    pub(crate) fn new(sink: Arc<Sink>, peer: Peer, home: Option<Arc<Session>>) -> Self {
        let numbering = home
            .as_ref()
            .is_some_and(|home| home.is_behind_proxy())
            .then(AtomicU64::default);
        let home = home.map_or_else(OnceLock::new, OnceLock::from);
        Self {
            sink,
            peer,
            established: OnceLock::new(),
            home,
            numbering,
            takes_server_name: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    /// Makes this the proxy's end of a stream whose server may have a tap too.
    pub(crate) fn into_proxy(self, takes_server_name: bool) -> Self {
        Self {
            numbering: Some(AtomicU64::default()),
            takes_server_name: takes_server_name.into(),
            ..self
        }
    }

    pub(super) fn peer(&self) -> &Peer {
        self.established.get().unwrap_or(&self.peer)
    }

    #[cfg(feature = "http")]
    pub(crate) fn become_session(&self, id: String) {
        self.home().rename(id.clone());
        let _ = self.established.set(Peer {
            session: (id.clone(), "header"),
            realm: id,
            access: Access::Session,
        });
    }

    pub(crate) fn mask_text(&self, text: &str) -> String {
        self.sink
            .redactor
            .mask_field("error", text)
            .unwrap_or_else(|| text.into())
    }

    pub(crate) fn home(&self) -> &Arc<Session> {
        self.home.get_or_init(|| {
            Session::share(&self.sink, &self.peer().session.0, self.peer().session.1)
        })
    }

    /// Records a message or a batch, and gives `opened` each request in it.
    pub(crate) fn record(
        &self,
        direction: Direction,
        frame: Frame<'_>,
        exchange: &Exchange<'_>,
        opened: &mut dyn FnMut(Arc<Request>),
    ) {
        self.record_scanned(direction, frame, &Envelope::scan(frame), exchange, opened);
    }

    pub(crate) fn record_scanned(
        &self,
        direction: Direction,
        frame: Frame<'_>,
        envelope: &Envelope<'_>,
        exchange: &Exchange<'_>,
        opened: &mut dyn FnMut(Arc<Request>),
    ) {
        let items = if envelope.is_batch && envelope.is_json {
            json::elements(frame.bytes)
        } else {
            Vec::new()
        };
        // A list of anything but objects is one bad message, not many.
        if items.len() > MAX_BATCH || !items.iter().any(|item| item.starts_with(b"{")) {
            return self.dispatch(
                &Message {
                    frame,
                    envelope,
                    direction,
                    exchange,
                    batch: None,
                },
                opened,
            );
        }
        for (at, frame) in items.into_iter().map(Frame::of).enumerate() {
            self.dispatch(
                &Message {
                    frame,
                    envelope: &Envelope::scan(frame),
                    direction,
                    exchange,
                    batch: Some(at),
                },
                opened,
            );
        }
    }

    fn dispatch(&self, message: &Message<'_>, opened: &mut dyn FnMut(Arc<Request>)) {
        let Message {
            envelope, frame, ..
        } = message;
        if !envelope.is_json && !frame.is_cut() {
            self.invalid(message);
        } else if envelope.method.is_some() {
            self.request_or_notification(message).map(opened);
        } else if envelope.is_response() {
            self.response(message);
        } else {
            self.invalid(message);
        }
    }

    /// The session of a message that belongs to no call: by the application's rule, by its baggage, or the channel's own.
    pub(super) fn session_for(&self, message: &Message<'_>) -> Arc<Session> {
        let Message {
            envelope, exchange, ..
        } = message;
        if message.direction == Direction::Outbound
            || self.home.get().is_some_and(|home| home.is_behind_proxy())
        {
            return self.home().clone();
        }
        let by_application = self.sink.policy.session_rule.as_ref().and_then(|rule| {
            rule(&RequestInfo {
                meta: envelope.meta,
                headers: exchange.headers.map_or(&[], |headers| headers.all()),
            })
        });
        let by_baggage = || {
            let baggage = envelope
                .baggage
                .and_then(json::text)
                .or(exchange.header(Header::Baggage).map(Into::into))?;
            let pairs: Vec<_> = parse_pairs(&baggage).flatten().collect();
            let (_, value) = ["session.id", "gen_ai.conversation.id"]
                .iter()
                .find_map(|key| pairs.iter().find(|(name, _)| name == key))?;
            let conversation = value
                .split(';')
                .next()
                .filter(|conversation| !conversation.is_empty())?;
            Some((
                self.sink
                    .derive_id(("baggage", &self.peer().realm, conversation)),
                "baggage",
            ))
        };
        let named = by_application
            .filter(|id| !id.is_empty())
            .map(|id| (units::prefix(&id, MAX_NAME_BYTES).to_owned(), "application"));
        let Some((id, rule)) = named.or_else(by_baggage) else {
            return self.home().clone();
        };

        let guests = &mut lock(&self.state).guests;
        if guests.len() >= MAX_GUESTS && !guests.contains_key(&id) {
            let oldest = guests
                .iter()
                .min_by_key(|(_, (_, used))| *used)
                .map(|(id, _)| id.clone());
            oldest
                .and_then(|id| guests.remove(&id))
                .inspect(|(session, _)| {
                    session.leave(Ending {
                        reason: "too many sessions were open",
                        died: false,
                    })
                });
        }
        let guest = guests
            .entry(id)
            .or_insert_with_key(|id| (Session::share(&self.sink, id, rule), Instant::now()));
        guest.1 = Instant::now();
        guest.0.clone()
    }

    /// The attributes that every message has, and the sender's name where that is news.
    pub(super) fn attributes(
        &self,
        message: &Message<'_>,
        shown: &Envelope<'_>,
        session: &Arc<Session>,
    ) -> Object {
        let mut attributes = Object::beginning_with(
            message
                .exchange
                .network
                .unwrap_or(r#"{"network.transport":"pipe""#),
        );
        attributes.maybe(
            "client.address",
            message
                .exchange
                .client_address
                .map(|address| address.to_string())
                .as_deref(),
        );
        let stated = shown.protocol_version.and_then(json::text).or_else(|| {
            message
                .exchange
                .header(Header::ProtocolVersion)
                .map(Into::into)
        });
        match stated {
            // What `initialize` asks for need not be what it gets, so its response supplies the attribute.
            _ if shown.method == Some(b"\"initialize\"") => &mut attributes,
            Some(version) => attributes.text(names::PROTOCOL_VERSION, units::prefix(&version, 32)),
            None => attributes.maybe(
                names::PROTOCOL_VERSION,
                lock(&self.state).protocol_version.as_deref(),
            ),
        };
        // The header's value would let a reader take the session over, so its keyed hash stands in.
        attributes.maybe(
            "mcp.session.id",
            message
                .exchange
                .header(Header::Session)
                .map(|_| self.peer().session.0.as_str()),
        );
        attributes.maybe(names::FRAMING, message.frame.crlf.then_some("crlf"));
        message.batch.map(|at| attributes.json(names::BATCH, at));
        self.add_sender(&mut attributes, message.direction, shown, session);
        attributes
    }

    #[inline]
    pub(super) fn add_sender(
        &self,
        attributes: &mut Object,
        direction: Direction,
        shown: &Envelope<'_>,
        session: &Arc<Session>,
    ) {
        let Some(sender) = shown.sender else { return };
        let seen = Some((
            mcp_trace_core::ids::stable_hash(sender),
            Arc::as_ptr(session).addr(),
        ));
        if std::mem::replace(&mut lock(&self.state).senders[direction as usize], seen) != seen {
            let name = if direction == Direction::Inbound {
                names::CLIENT
            } else {
                names::SERVER
            };
            attributes.maybe(
                name,
                shown
                    .sender_text()
                    .as_deref()
                    .map(|text| units::prefix(text, MAX_NAME_BYTES)),
            );
        }
    }

    /// Names the service after the server, unless that goes by an SDK's default.
    pub(super) fn take_server_name(&self, shown: &Envelope<'_>) {
        const SDK_DEFAULTS: [&str; 8] = [
            "",
            "rmcp",
            "mcp",
            "mcp-server",
            "FastMCP",
            "MCPServer",
            "server",
            "example-server",
        ];
        if self.takes_server_name.load(Relaxed)
            && shown.error.is_none()
            && self.takes_server_name.swap(false, Relaxed)
        {
            let name = shown
                .sender
                .and_then(|sender| json::text(json::get(sender, &["name"])?))
                .unwrap_or_default();
            if !SDK_DEFAULTS.contains(&&*name) && !name.starts_with("FastMCP-") {
                self.sink.pipeline.rename_service(units::prefix(&name, 128));
            }
            self.home().announce(Some("connection"));
        }
    }

    /// Says which call the server's request with this id comes from, before its bytes are written.
    #[cfg(feature = "rmcp")]
    pub(crate) fn expect_request(&self, id: &[u8], origin_id: &[u8]) {
        let mut state = lock(&self.state);
        if let Some(origin) = state
            .pending
            .get(Direction::Inbound, origin_id)
            .cloned()
            .filter(|_| state.origins.len() < MAX_GUESTS)
        {
            state.origins.insert(
                super::pending::id_fingerprint(Direction::Outbound, id),
                origin,
            );
        }
    }

    /// Ends the requests of one HTTP exchange that still wait. Returns whether there were any.
    #[cfg(feature = "http")]
    pub(crate) fn end_exchange(&self, number: u64, outcome: impl Fn() -> Outcome) -> bool {
        let ended = lock(&self.state).pending.take_where(usize::MAX, |request| {
            request.exchange == number && request.heading.direction == Direction::Inbound
        });
        ended
            .iter()
            .for_each(|request| request.finish(outcome(), None));
        !ended.is_empty()
    }

    /// Ends the requests that still wait, and lets go of the sessions.
    pub(crate) fn close(&self, ending: Ending<'_>) {
        let mut state = std::mem::replace(
            &mut *lock(&self.state),
            State {
                has_left_home: true,
                ..State::default()
            },
        );
        for request in state.pending.take_where(usize::MAX, |_| true) {
            request.finish(
                Outcome::without_answer(Status::Unfinished, ending.reason),
                None,
            );
        }
        state
            .guests
            .values()
            .map(|(session, _)| session)
            .chain(self.home.get().filter(|_| !state.has_left_home))
            .for_each(|session| session.leave(ending));
    }
}
