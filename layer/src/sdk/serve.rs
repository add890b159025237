//! `serve`: a tap on the bytes, and each call handed from the transport to its handler.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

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

use crate::call::Call;
use crate::connection::Connection;
use crate::recorder::Recorder;

/// Serves an rmcp server on a pair of byte streams, and records it. It takes the place of `server.serve(io)`.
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
    Recorder::find_or_start().serve(server, io).await
}

/// [`serve`] as a method, for the middle of a chain: `.serve(stdio())` becomes `.serve_traced(stdio())`.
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

impl Recorder {
    /// Like [`serve`], for this recorder.
    ///
    /// # Errors
    /// Those of rmcp's own `serve`, and no others.
    pub async fn serve<S, R, W>(
        &self,
        server: S,
        io: (R, W),
    ) -> Result<RunningService<RoleServer, Served<S>>, ServerInitializeError>
    where
        S: Service<RoleServer>,
        R: AsyncRead + Send + Unpin + 'static,
        W: AsyncWrite + Send + Unpin + 'static,
    {
        let (reader, writer) = self.tap(io);
        let (connection, latest) = reader.shared();
        rmcp::serve_server(
            Served(server),
            CallTransport {
                inner: AsyncRwTransport::new(reader, writer),
                connection,
                latest,
            },
        )
        .await
    }
}

struct CallTransport<T> {
    inner: T,
    connection: Connection,
    /// The tap gives rmcp one line at a time, so this is the call of the message that rmcp has just parsed.
    latest: Arc<Mutex<Option<Call>>>,
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for CallTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message
            && let Some(OriginatingRequestId(origin)) = request.request.extensions().get()
            && let (Ok(id), Ok(origin)) =
                (serde_json::to_vec(&request.id), serde_json::to_vec(origin))
        {
            self.connection.expect_request(&id, &origin);
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let mut message = self.inner.receive().await?;
        if let (JsonRpcMessage::Request(request), Some(call)) =
            (&mut message, lock(&self.latest).take())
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
        // During the handshake rmcp copies the extensions, and after it moves them.
        let call = context
            .extensions
            .remove()
            .or(request.extensions_mut().remove())
            .unwrap_or(Call(None));
        super::handle(call, move || self.0.handle_request(request, context))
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
