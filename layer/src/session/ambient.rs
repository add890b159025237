//! Where things go that happen outside any call: to the process's one stdio session, else to a session of its own.

use std::sync::{Arc, Mutex};

use mcp_trace_exporter::system::lock;

use super::{Ending, Session, random_id};
use crate::proxied;
use crate::recorder::Sink;

pub(crate) struct Ambient {
    sink: Arc<Sink>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The process's own session. A first connection takes it over, with whatever was logged during start-up.
    own: Option<Arc<Session>>,
    /// The session of the only connection. It stays after that has closed, for what is logged on the way out.
    only: Option<Arc<Session>>,
    open_connections: usize,
    has_had_tap: bool,
    /// Whether there have been two clients at once, or HTTP. From then on no client's session stands for the process.
    serves_many: bool,
}

impl Ambient {
    pub(crate) fn new(sink: Arc<Sink>) -> Self {
        Self {
            sink,
            state: Mutex::default(),
        }
    }

    fn new_session(&self, state: &State, rule: &str) -> Arc<Session> {
        match proxied::session_id().filter(|_| !state.has_had_tap) {
            Some(id) => Session::behind_proxy(self.sink.clone(), id),
            None => Session::open(self.sink.clone(), random_id(), rule),
        }
    }

    pub(crate) fn session(&self) -> Arc<Session> {
        let mut state = lock(&self.state);
        if let Some(session) = state.only.as_ref().or(state.own.as_ref()) {
            return session.clone();
        }
        let session = self.new_session(&state, "process");
        if state.serves_many {
            session.announce(None);
        }
        state.own.insert(session).clone()
    }

    /// The session for a new connection, which is its one holder.
    pub(crate) fn connect(&self) -> Arc<Session> {
        let mut state = lock(&self.state);
        state.serves_many |= state.open_connections > 0;
        let inherited = if state.serves_many {
            None
        } else {
            state.own.take()
        };
        let session = inherited.unwrap_or_else(|| self.new_session(&state, "connection"));
        state.only = (!state.serves_many).then(|| session.clone());
        (state.open_connections, state.has_had_tap) = (state.open_connections + 1, true);
        session
    }

    /// Returns whether no other client can be waiting for this process.
    pub(crate) fn disconnect(&self) -> bool {
        let mut state = lock(&self.state);
        state.open_connections -= 1;
        state.open_connections == 0 && !state.serves_many
    }

    #[cfg(feature = "http")]
    pub(crate) fn serve_many(&self) {
        let mut state = lock(&self.state);
        (state.serves_many, state.has_had_tap, state.only) = (true, true, None);
        state.own.as_ref().inspect(|session| session.announce(None));
    }

    pub(crate) fn has_had_tap(&self) -> bool {
        lock(&self.state).has_had_tap
    }

    pub(crate) fn end(&self, reason: &str) {
        lock(&self.state).own.take().inspect(|session| {
            session.leave(Ending {
                reason,
                died: false,
            })
        });
    }
}
