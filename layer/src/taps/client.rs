//! The tap for a client: a session for each of its connections, as the client saw it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mcp_trace_core::conversation::{Claim, Rule, TRACE_STATE_KEY};
use mcp_trace_core::framing::Frame;
use mcp_trace_core::ids::Key;
use mcp_trace_core::json;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::record::Direction;
use rmcp::RoleClient;
use rmcp::model::{ClientRequest, GetExtensions, GetMeta, JsonRpcMessage};
use rmcp::service::{OriginatingRequestId, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::{IntoTransport, Transport};
use serde::Serialize;

use crate::calls::{Channel, ChosenPosition, HistoryAccess, MessageContext, Peer};
use crate::logs::activity::{self, Sender};
use crate::running::RunningRecorder;
use crate::session::{LiveSession, SessionEnding, SessionOrigin, random_id};
use crate::shield::shielded;
use crate::start;

/// What each row's attributes begin with. The tap does not know what kind of transport it is on.
const FIRST_ATTRIBUTES: &str = r#"{"mcp_trace.client_tap":true"#;

/// Records what an rmcp client sends and receives, on any transport. This needs the `client`
/// feature.
///
/// Each request becomes a span beneath the span or the call that it is made in, and takes that
/// context along in its `_meta`.
///
/// ```no_run
/// use rmcp::ServiceExt;
/// # async fn run(transport: tokio::io::DuplexStream) -> Result<(), Box<dyn std::error::Error>> {
/// let server = ().serve(mcp_trace::client(transport)).await?;
/// let tools = server.list_all_tools().await?;
/// # Ok(()) }
/// ```
pub fn client<T, E, A>(transport: T) -> ClientTap<impl Transport<RoleClient, Error = E> + 'static>
where
    T: IntoTransport<RoleClient, E, A>,
    E: std::error::Error + Send + Sync + 'static,
    A: 'static,
{
    ClientTap::new(start::installed_or_from_env(), transport.into_transport())
}

/// The transport that [`client`] returns.
///
/// ```no_run
/// use rmcp::ServiceExt;
/// # async fn run(transport: tokio::io::DuplexStream) -> Result<(), Box<dyn std::error::Error>> {
/// let tap: mcp_trace::ClientTap<_> = mcp_trace::client(transport);
/// let server = ().serve(tap).await?;
/// # Ok(()) }
/// ```
pub struct ClientTap<T> {
    inner: T,
    /// `None` if recording is off.
    connection: Option<ClientConnection>,
    passes_context: bool,
}

impl<T> std::fmt::Debug for ClientTap<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ClientTap")
            .field("passes_context", &self.passes_context)
            .finish_non_exhaustive()
    }
}

impl<T> ClientTap<T> {
    fn new(recorder: Option<Arc<RunningRecorder>>, inner: T) -> Self {
        Self {
            inner,
            connection: shielded(|| recorder.map(ClientConnection::open)),
            passes_context: true,
        }
    }

    /// Leaves every message as it is, for a server that is not to learn of your traces. If that
    /// server records into the same store, each call is then there twice.
    ///
    /// ```no_run
    /// use rmcp::ServiceExt;
    /// # async fn run(transport: tokio::io::DuplexStream) -> Result<(), Box<dyn std::error::Error>> {
    /// let server = ().serve(mcp_trace::client(transport).without_context()).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn without_context(mut self) -> Self {
        self.passes_context = false;
        self
    }

    fn if_recording(&self, work: impl FnOnce(&ClientConnection)) {
        if let Some(connection) = &self.connection {
            shielded(|| work(connection));
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for ClientTap<T> {
    type Error = T::Error;

    fn name() -> Cow<'static, str> {
        T::name()
    }

    fn send(
        &mut self,
        mut message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.if_recording(|connection| connection.record_sent(&mut message, self.passes_context));
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.inner.receive().await;
        self.if_recording(|connection| match &message {
            Some(message) => {
                connection.record(Direction::Outbound, message, MessageContext::default())
            }
            None => connection.close(SessionEnding::abrupt("the server closed the connection")),
        });
        message
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        // The client may exit as soon as this is done, before anything is dropped.
        self.if_recording(|connection| connection.close(SessionEnding::orderly(CLOSED)));
        self.inner.close()
    }
}

const CLOSED: &str = "the client closed the connection";

struct ClientConnection {
    recorder: Arc<RunningRecorder>,
    channel: Channel,
    is_closed: AtomicBool,
}

impl ClientConnection {
    fn open(recorder: Arc<RunningRecorder>) -> Self {
        activity::note_client();
        let of_process = recorder.process_session.connect_as_client();
        let claim = of_process.map(|claim| Claim::new(Rule::Client, claim.id));

        let origin = SessionOrigin::ClientTap;
        let session = LiveSession::open(recorder.context.clone(), random_id(), origin, claim);
        session.announce(None);
        let peer = Peer {
            session_id: session.id(),
            session_origin: origin,
            conversation_namespace: session.id(),
            access: HistoryAccess::None,
        };
        Self {
            channel: Channel::new(&recorder.shared_sessions, peer, Some(session)),
            recorder,
            is_closed: AtomicBool::new(false),
        }
    }

    fn record_sent(&self, message: &mut TxJsonRpcMessage<RoleClient>, passes_context: bool) {
        let JsonRpcMessage::Request(envelope) = message else {
            self.record(Direction::Inbound, message, MessageContext::default());
            return;
        };
        let request = &mut envelope.request;

        let stated = StatedContext::of(request);
        let sender = activity::find_sender(&self.recorder, handled_id(request).as_deref());
        let position = self.choose_position(&stated, sender.as_ref());
        if passes_context {
            let session = self.channel.default_session();
            let meta = request.get_meta_mut();
            meta.set_traceparent(position.key.traceparent(session.is_sampled()));

            // A gateway's request is in the conversation of the call that it serves.
            let claim = sender
                .as_ref()
                .and_then(|sender| sender.scope.session.claim());
            if let Some(claim) = claim.or_else(|| session.claim()) {
                meta.set_tracestate(stated.trace_state_with(&claim));
            }
        }

        let user = sender.and_then(|sender| sender.scope.session.user_id());
        let context = MessageContext {
            position: Some(position),
            user: user.as_deref(),
            ..MessageContext::default()
        };
        self.record(Direction::Inbound, message, context);
    }

    /// A parent that the application has put into the request wins.
    fn choose_position(&self, stated: &StatedContext, sender: Option<&Sender>) -> ChosenPosition {
        let of_sender = sender.and_then(|sender| sender.scope.parent);
        let parent = stated.parent.or(of_sender);
        let parent = parent.or_else(|| self.channel.default_session().trace_root());
        ChosenPosition {
            key: Key::below(parent),
            parent,
            is_guessed: stated.parent.is_none() && sender.is_some_and(|sender| sender.is_guessed),
            max_capture: sender.map(|sender| sender.scope.allowance.capture),
        }
    }

    fn record(&self, direction: Direction, message: &impl Serialize, context: MessageContext<'_>) {
        // What cannot be written as JSON cannot be sent either, and the transport will say so.
        let Ok(bytes) = serde_json::to_vec(message) else {
            return;
        };
        let context = MessageContext {
            first_attributes: Some(FIRST_ATTRIBUTES),
            ..context
        };
        self.channel
            .record(direction, Frame::of(&bytes), &context, &mut |_| {});
    }

    fn close(&self, ending: SessionEnding<'_>) {
        let was_closed = self.is_closed.swap(true, Relaxed);
        if was_closed {
            return;
        }
        self.channel.close(ending);

        let pipeline = &self.recorder.context.pipeline;
        let is_process_idle = self.recorder.process_session.disconnect_as_client();
        if is_process_idle {
            pipeline.flush();
        } else {
            // Waiting for a flush could hold up another request on the same thread.
            pipeline.hurry();
        }
    }
}

impl Drop for ClientConnection {
    fn drop(&mut self) {
        shielded(|| self.close(SessionEnding::orderly(CLOSED)));
    }
}

/// The id of the request whose handler sends this one, as JSON.
fn handled_id(request: &ClientRequest) -> Option<Vec<u8>> {
    let OriginatingRequestId(id) = request.extensions().get()?;
    serde_json::to_vec(id).ok()
}

/// The trace context that the application has put into a request.
struct StatedContext {
    parent: Option<Key>,
    trace_state: String,
}

impl StatedContext {
    /// rmcp has two places for `_meta`, which come together only in the JSON.
    fn of(request: &ClientRequest) -> Self {
        let bytes = serde_json::to_vec(request).unwrap_or_default();
        let envelope = Envelope::scan(Frame::of(&bytes));
        let traceparent = envelope.traceparent.and_then(json::text);
        let trace_state = envelope.tracestate.and_then(json::text);
        Self {
            parent: traceparent.and_then(|text| Key::from_traceparent(&text)),
            trace_state: trace_state.unwrap_or_default().into_owned(),
        }
    }

    /// W3C has the member that was changed go first.
    fn trace_state_with(&self, claim: &Claim) -> String {
        let own_beginning = format!("{TRACE_STATE_KEY}=");
        let mut members = vec![format!("{own_beginning}{}", claim.id)];
        for member in self.trace_state.split(',').map(str::trim) {
            if !member.is_empty() && !member.starts_with(&own_beginning) {
                members.push(member.to_owned());
            }
        }
        members.join(",")
    }
}
