//! `serve`: a tap on the bytes, and each call handed from the transport to its handler.

use std::borrow::Cow;
use std::sync::Arc;

use mcp_trace_exporter::system::lock;
use rmcp::model::{
    ClientNotification, ClientRequest, GetExtensions, JsonRpcMessage, ProtocolVersion, ServerResult,
};
use rmcp::service::{
    MaybeSendFuture, NotificationContext, OriginatingRequestId, RequestContext, RunningService,
    RxJsonRpcMessage, ServerInitializeError, ServiceRole, TxJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, Service};
use tokio::io::{AsyncRead, AsyncWrite};

use super::run_handler;
use crate::call::Call;
use crate::running::RunningRecorder;
use crate::start;
use crate::taps::connection::Connection;
use crate::taps::stream::{self, LatestCall};

/// Serves an rmcp server on a pair of byte streams, and records it. It takes the place of
/// `server.serve(io)`.
///
/// ```no_run
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// mcp_trace::serve(Server, rmcp::transport::stdio()).await?.waiting().await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// Those of rmcp's own `serve`, and no others.
pub async fn serve<S, R, W>(
    server: S,
    io: (R, W),
) -> Result<RunningService<RoleServer, Served<S>>, ServerInitializeError>
where
    S: Service<RoleServer>,
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    serve_with(start::installed_or_from_env(), server, io).await
}

/// [`serve`] as a method, for the middle of a chain: `.serve(stdio())` becomes
/// `.serve_traced(stdio())`.
///
/// ```no_run
/// use mcp_trace::prelude::*;
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// Server.serve_traced(rmcp::transport::stdio()).await?.waiting().await?;
/// # Ok(()) }
/// ```
pub trait ServeTraced: Service<RoleServer> + Sized {
    /// See [`serve`].
    fn serve_traced<R, W>(
        self,
        io: (R, W),
    ) -> impl Future<Output = Result<RunningService<RoleServer, Served<Self>>, ServerInitializeError>>
    where
        R: AsyncRead + Send + Unpin + 'static,
        W: AsyncWrite + Send + Unpin + 'static,
    {
        serve(self, io)
    }
}

impl<S: Service<RoleServer>> ServeTraced for S {}

/// [`serve`] with a given recorder, or with none.
pub(crate) async fn serve_with<S, R, W>(
    recorder: Option<Arc<RunningRecorder>>,
    server: S,
    io: (R, W),
) -> Result<RunningService<RoleServer, Served<S>>, ServerInitializeError>
where
    S: Service<RoleServer>,
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    let (reader, writer) = stream::tap(recorder, io);
    let connection = reader.connection().clone();
    let latest_call = reader.latest_call().clone();
    let transport = CallTransport {
        inner: AsyncRwTransport::new(reader, writer),
        connection,
        latest_call,
    };
    rmcp::serve_server(Served(server), transport).await
}

/// Puts each call with its request on the way to the handler, and tells the connection which call
/// each of the server's own requests comes from.
struct CallTransport<T> {
    inner: T,
    connection: Connection,
    /// The tap gives rmcp one line at a time, so this is the call of the message just parsed.
    latest_call: LatestCall,
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for CallTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message
            && let Some(OriginatingRequestId(origin)) = request.request.extensions().get()
            && let Ok(id) = serde_json::to_vec(&request.id)
            && let Ok(origin_id) = serde_json::to_vec(origin)
        {
            self.connection.announce_request(&id, &origin_id);
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let mut message = self.inner.receive().await?;
        let call = lock(&self.latest_call).take();
        if let Some(call) = call
            && let JsonRpcMessage::Request(request) = &mut message
        {
            request.request.extensions_mut().insert(call);
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}

/// The server inside what [`serve`] returns. It dereferences to yours.
#[derive(Debug)]
pub struct Served<S>(S);

impl<S> std::ops::Deref for Served<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

#[warn(clippy::missing_trait_methods)]
impl<S: Service<RoleServer>> Service<RoleServer> for Served<S> {
    fn handle_request(
        &self,
        mut request: ClientRequest,
        mut context: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<ServerResult, ErrorData>> + MaybeSendFuture + '_ {
        // During the handshake rmcp copies the request's extensions to the context, and after it
        // moves them. The server is to find our addition in neither.
        let in_context = context.extensions.remove::<Call>();
        let in_request = request.extensions_mut().remove::<Call>();
        let call = in_context.or(in_request).and_then(Call::into_live);

        run_handler(call, move || self.0.handle_request(request, context))
    }

    fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> impl Future<Output = Result<(), ErrorData>> + MaybeSendFuture + '_ {
        self.0.handle_notification(notification, context)
    }

    fn get_info(&self) -> <RoleServer as ServiceRole>::Info {
        self.0.get_info()
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.0.supported_protocol_versions()
    }
}
