//! One client's connection to the server, on any transport that carries lines or whole messages.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::conversation::Claim;
use mcp_trace_core::names;
use mcp_trace_core::record::Direction;
use mcp_trace_exporter::system::lock;
use serde::Serialize;

use super::recorded_connection::RecordedConnection;
use crate::call::Call;
use crate::calls::{Channel, HistoryAccess, Peer};
use crate::proxied::Departure;
use crate::running::RunningRecorder;
use crate::session::{SessionEnding, SessionOrigin, SessionScope};
use crate::shield::shielded;
use crate::{ancestry, logs, start};

/// Records one client's session from the bytes that pass, for a transport that has no tap of its
/// own.
///
/// Clones share the session. It ends, and is flushed, when the last one is dropped.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let _recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
/// let connection = mcp_trace::Connection::new();
/// let request = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look"}}"#;
/// for call in connection.inbound(request) {
///     call.in_scope(|| mcp_trace::state("room", "cellar"));
/// }
/// connection.outbound(br#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Connection {
    /// `None` if recording is off.
    recorded: Option<Arc<RecordedConnection>>,
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Connection")
            .field(&self.session_id())
            .finish()
    }
}

impl Connection {
    /// Starts a session with the installed recorder, else with one set up by the environment.
    ///
    /// ```no_run
    /// // One for each client, as when a socket has been accepted.
    /// let connection = mcp_trace::Connection::new();
    /// ```
    #[expect(
        clippy::new_without_default,
        reason = "starting a session is more than a default value"
    )]
    pub fn new() -> Self {
        Self::open(start::installed_or_from_env(), HistoryAccess::Session)
    }

    pub(crate) fn open(recorder: Option<Arc<RunningRecorder>>, access: HistoryAccess) -> Self {
        let Some(recorder) = recorder else {
            return Self { recorded: None };
        };
        // A client that may read the service's history is one that has started this process.
        let is_stdio = access == HistoryAccess::Service;
        let claim = if is_stdio { claim_of_client() } else { None };
        let channel = new_channel(&recorder, access, claim);
        let session = channel.default_session();
        session.announce(Some(SessionOrigin::Connection));
        // Such a client ends its server by closing the connection first.
        if is_stdio {
            session.expect_ending(SessionEnding::crash(names::PROCESS_VANISHED));
        }
        Self::with_channel(recorder, channel)
    }

    /// The connection of a proxy, whose server may have a tap too.
    pub(crate) fn open_for_proxy(
        recorder: Option<Arc<RunningRecorder>>,
        unnamed_command: Option<&str>,
    ) -> Self {
        let Some(recorder) = recorder else {
            return Self { recorded: None };
        };
        let channel = new_channel(&recorder, HistoryAccess::Service, claim_of_client());
        let channel = channel.into_proxy(unnamed_command);
        let session = channel.default_session();
        session.announce(Some(SessionOrigin::Connection));
        session.follow_shared_recording();
        Self::with_channel(recorder, channel)
    }

    fn with_channel(recorder: Arc<RunningRecorder>, channel: Channel) -> Self {
        let recorded = RecordedConnection::new(recorder, channel);
        Self {
            recorded: Some(Arc::new(recorded)),
        }
    }

    /// Takes bytes from the client, before the server acts on them. Returns the calls that they
    /// opened.
    ///
    /// Give it one whole message at a time, or any pieces of a stream in which each message ends
    /// with a newline.
    ///
    /// ```
    /// # fn handle(_: &[u8]) {}
    /// fn on_message(connection: &mcp_trace::Connection, message: &[u8]) {
    ///     match connection.inbound(message).first() {
    ///         Some(call) => call.in_scope(|| handle(message)),
    ///         None => handle(message),
    ///     }
    /// }
    /// ```
    pub fn inbound(&self, bytes: &[u8]) -> Vec<Call> {
        let mut calls = Vec::new();
        self.if_recording(|connection| {
            connection.take_message_or_piece(Direction::Inbound, bytes, &mut |call| {
                calls.push(Call::new(call));
            });
        });
        calls
    }

    /// Takes bytes for the client, before they are sent, in the same way.
    ///
    /// ```
    /// use std::io::{self, Write};
    ///
    /// fn send(connection: &mcp_trace::Connection, socket: &mut impl Write, line: &[u8]) -> io::Result<()> {
    ///     connection.outbound(line);
    ///     socket.write_all(line)
    /// }
    /// ```
    pub fn outbound(&self, bytes: &[u8]) {
        self.if_recording(|connection| {
            connection.take_message_or_piece(Direction::Outbound, bytes, &mut |_| {});
        });
    }

    /// The session's id, which `mcp-trace reconstruct` takes. `None` if recording is off.
    ///
    /// ```no_run
    /// if let Some(session) = mcp_trace::Connection::new().session_id() {
    ///     eprintln!("see it with: mcp-trace reconstruct {session}");
    /// }
    /// ```
    pub fn session_id(&self) -> Option<String> {
        let connection = self.recorded.as_ref()?;
        Some(connection.channel.default_session().id())
    }

    /// Takes a piece of a stream of lines. Returns the last call that it opened.
    #[doc(hidden)]
    pub fn feed(&self, direction: Direction, bytes: &[u8]) -> Option<Call> {
        let mut last_call = None;
        self.if_recording(|connection| {
            let mut stream = lock(connection.stream(direction));
            connection.take_piece(direction, &mut stream, bytes, &mut |call| {
                last_call = Some(Call::new(call));
            });
        });
        last_call
    }

    /// Takes a whole request that the proxy answers itself.
    #[cfg(feature = "_proxy")]
    pub(crate) fn inbound_for_proxy(&self, line: &[u8]) -> Call {
        let mut call = Call::OUTSIDE;
        self.if_recording(|connection| {
            connection.take_for_proxy(line, &mut |live| call = Call::new(live));
        });
        call
    }

    /// Records the line that a stream broke off in. Returns the call that it opened.
    #[doc(hidden)]
    pub fn break_off(&self, direction: Direction) -> Option<Call> {
        let mut last_call = None;
        self.if_recording(|connection| {
            connection.break_off(direction, &mut |call| last_call = Some(Call::new(call)));
        });
        last_call
    }

    /// Records a line of the server's stderr.
    #[doc(hidden)]
    pub fn stderr_line(&self, line: &[u8]) {
        self.if_recording(|connection| {
            let scope = SessionScope::top(connection.channel.default_session().clone());
            let line = String::from_utf8_lossy(line);
            logs::record_stderr(&scope, &line, &mut lock(&connection.stderr));
        });
    }

    /// Whether the store has log lines, and unencrypted. If not, no other file may have them.
    #[doc(hidden)]
    pub fn keeps_text_in_the_clear(&self) -> bool {
        let Some(connection) = &self.recorded else {
            return false;
        };
        let context = &connection.recorder.context;
        let capture = context.policy.allowance(None).capture;
        capture.keeps(ContentKind::Text, || false) && !context.pipeline.store().is_encrypting()
    }

    /// Ends the session as a proxy saw its server end, and flushes.
    #[doc(hidden)]
    pub fn end(&self, reason: &str, departure: Departure) {
        self.if_recording(|connection| connection.close(SessionEnding { reason, departure }));
    }

    /// Whether a proxy around this process records the messages.
    pub(crate) fn is_behind_proxy(&self) -> bool {
        let connection = self.recorded.as_ref();
        connection.is_some_and(|connection| connection.channel.default_session().is_behind_proxy())
    }

    /// Takes a message from the client that an SDK has parsed. Returns the call that it opened.
    pub(crate) fn inbound_message(&self, message: &impl Serialize) -> Option<Call> {
        self.inbound(&self.to_json(message)?).pop()
    }

    /// Takes a message for the client that an SDK has yet to write.
    pub(crate) fn outbound_message(&self, message: &impl Serialize) {
        if let Some(bytes) = self.to_json(message) {
            self.outbound(&bytes);
        }
    }

    /// `None` if recording is off, and for what the SDK could not send either.
    fn to_json(&self, message: &impl Serialize) -> Option<Vec<u8>> {
        self.recorded.as_ref()?;
        serde_json::to_vec(message).ok()
    }

    /// Says that the client may send more, so that closing would be the server's doing.
    pub(super) fn expect_input(&self) {
        if let Some(connection) = &self.recorded {
            connection.expects_input.store(true, Relaxed);
        }
    }

    /// Says that the client has closed its end, after which it is no failure if the process exits.
    pub(super) fn note_end_of_input(&self) {
        self.if_recording(|connection| {
            if connection.expects_input.swap(false, Relaxed) {
                let reason = "the process ended after the client had closed the connection";
                let session = connection.channel.default_session();
                session.expect_ending(SessionEnding::abrupt(reason));
            }
        });
    }

    /// Says which call the server's request comes from, before that request's bytes are written.
    #[cfg(feature = "rmcp")]
    pub(super) fn announce_request(&self, id: &[u8], origin_id: &[u8]) {
        self.if_recording(|connection| connection.channel.announce_request(id, origin_id));
    }

    fn if_recording(&self, work: impl FnOnce(&RecordedConnection)) {
        if let Some(connection) = &self.recorded {
            shielded(|| work(connection));
        }
    }
}

/// The claim of the process at the other end of stdio.
fn claim_of_client() -> Option<Claim> {
    Some(Claim::by_process(&ancestry::client_identity()?))
}

fn new_channel(recorder: &RunningRecorder, access: HistoryAccess, claim: Option<Claim>) -> Channel {
    let session = recorder.process_session.connect(claim);
    let peer = Peer {
        session_id: session.id(),
        session_origin: SessionOrigin::Connection,
        conversation_namespace: session.id(),
        access,
    };
    Channel::new(&recorder.shared_sessions, peer, Some(session))
}
