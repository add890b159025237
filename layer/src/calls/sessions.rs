//! Which session a message goes to, if it belongs to no call.
//!
//! A channel has a *default* session. A client's message may go to a *named* one instead, by the
//! application's rule or by a conversation id in its baggage.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use mcp_trace_core::units;
use mcp_trace_exporter::system::lock;

use super::baggage::Baggage;
use super::handshake::Handshake;
use super::message::TappedMessage;
use crate::config::RequestInfo;
use crate::pairing::MAX_NAME_BYTES;
use crate::session::{LiveSession, SessionEnding, SessionOrigin, SharedSessions};

/// The most named sessions that one channel holds open.
const MAX_NAMED_SESSIONS: usize = 256;

/// Who is at the other end of a channel.
pub(crate) struct Peer {
    /// The id of the channel's default session.
    pub(crate) session_id: String,
    pub(crate) session_origin: SessionOrigin,
    /// Mixed into the id of a conversation's session, so that a caller cannot get into another's
    /// session by naming the same conversation.
    pub(crate) conversation_namespace: String,
    pub(crate) access: HistoryAccess,
}

/// Whose history a caller may read with the recording tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HistoryAccess {
    /// All of the service's earlier runs, since it started this process.
    Service,
    /// Its own session, since it has a session or credentials.
    Session,
    /// Nobody's, since it cannot be told from other callers.
    #[cfg_attr(
        not(any(feature = "http", feature = "client")),
        allow(dead_code, reason = "only HTTP has anonymous callers")
    )]
    None,
}

pub(super) struct ChannelSessions {
    shared: Arc<SharedSessions>,
    first_peer: Peer,
    /// Takes the place of `first_peer` once the server has answered a handshake with a session id.
    issued_peer: OnceLock<Peer>,
    /// Opened when it is first needed, since all of a channel's messages may name other sessions.
    default_session: OnceLock<Arc<LiveSession>>,
    held: Mutex<HeldSessions>,
    pub(super) handshake: Handshake,
}

#[derive(Default)]
struct HeldSessions {
    named: HashMap<String, NamedSession>,
    /// A channel may be closed twice, and must leave its default session only once.
    has_left_default: bool,
}

struct NamedSession {
    session: Arc<LiveSession>,
    last_used: Instant,
    /// The number of the last exchange that it has inherited.
    last_inherited: u64,
}

impl ChannelSessions {
    pub(super) fn new(
        shared: Arc<SharedSessions>,
        peer: Peer,
        default_session: Option<Arc<LiveSession>>,
    ) -> Self {
        let default_session = match default_session {
            Some(session) => OnceLock::from(session),
            None => OnceLock::new(),
        };
        Self {
            shared,
            first_peer: peer,
            issued_peer: OnceLock::new(),
            default_session,
            held: Mutex::default(),
            handshake: Handshake::default(),
        }
    }

    pub(super) fn peer(&self) -> &Peer {
        self.issued_peer.get().unwrap_or(&self.first_peer)
    }

    pub(super) fn default_session(&self) -> &Arc<LiveSession> {
        self.default_session.get_or_init(|| {
            let peer = self.peer();
            self.shared
                .join_or_open(&peer.session_id, peer.session_origin, None, false)
        })
    }

    pub(super) fn is_behind_proxy(&self) -> bool {
        let session = self.default_session.get();
        session.is_some_and(|session| session.is_behind_proxy())
    }

    #[cfg(feature = "http")]
    pub(super) fn adopt_issued_session(&self, id: String) {
        self.default_session().rename(id.clone());
        let _ = self.issued_peer.set(Peer {
            session_id: id.clone(),
            session_origin: SessionOrigin::Header,
            conversation_namespace: id,
            access: HistoryAccess::Session,
        });
    }

    #[inline]
    pub(super) fn session_for(
        &self,
        message: &TappedMessage<'_>,
        baggage: Option<&Baggage<'_>>,
    ) -> Arc<LiveSession> {
        if message.is_from_client() {
            // A proxy knows nothing of the application's rule.
            if !self.is_behind_proxy()
                && let Some(id) = self.id_by_application(message)
            {
                return self.named_session(id, SessionOrigin::Application, baggage);
            }
            if let Some(id) = baggage.and_then(|baggage| self.id_by_baggage(baggage)) {
                return self.named_session(id, SessionOrigin::Baggage, baggage);
            }
        }
        self.default_session().clone()
    }

    #[inline]
    fn id_by_application(&self, message: &TappedMessage<'_>) -> Option<String> {
        let rule = self.shared.context.policy.session_rule.as_ref()?;
        let headers = match message.context.headers {
            Some(headers) => headers.for_application(),
            None => &[],
        };
        let id = rule(&RequestInfo {
            meta: message.envelope.meta,
            headers,
        })?;

        if id.is_empty() {
            return None;
        }
        Some(units::prefix(&id, MAX_NAME_BYTES).to_owned())
    }

    fn id_by_baggage(&self, baggage: &Baggage<'_>) -> Option<String> {
        let conversation = baggage.conversation()?;
        let namespace = &self.peer().conversation_namespace;
        let context = &self.shared.context;
        Some(context.derive_id(("baggage", namespace, conversation)))
    }

    #[cold]
    fn named_session(
        &self,
        id: String,
        origin: SessionOrigin,
        baggage: Option<&Baggage<'_>>,
    ) -> Arc<LiveSession> {
        let mut held = lock(&self.held);
        if !held.named.contains_key(&id)
            && held.named.len() >= MAX_NAMED_SESSIONS
            && let Some(idlest) = held.take_idlest()
        {
            idlest.leave(SessionEnding::orderly("too many sessions were open"));
        }

        let named = held.named.entry(id).or_insert_with_key(|id| {
            let claim = baggage.and_then(|baggage| baggage.claim(&self.shared.context));
            NamedSession {
                session: self
                    .shared
                    .join_or_open(id, origin, claim, self.is_behind_proxy()),
                last_used: Instant::now(),
                last_inherited: 0,
            }
        });
        named.last_used = Instant::now();
        named.last_inherited = self.handshake.pass_on(&named.session, named.last_inherited);
        named.session.clone()
    }

    pub(super) fn leave_all(&self, ending: SessionEnding<'_>) {
        let nothing = HeldSessions {
            named: HashMap::new(),
            has_left_default: true,
        };
        let held = std::mem::replace(&mut *lock(&self.held), nothing);

        for named in held.named.values() {
            named.session.leave(ending);
        }
        if !held.has_left_default
            && let Some(session) = self.default_session.get()
        {
            session.leave(ending);
        }
    }
}

impl HeldSessions {
    fn take_idlest(&mut self) -> Option<Arc<LiveSession>> {
        let (id, _) = self.named.iter().min_by_key(|(_, named)| named.last_used)?;
        let id = id.clone();
        Some(self.named.remove(&id)?.session)
    }
}
