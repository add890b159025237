//! `serve`: a tap on the bytes, and each call handed from the transport to its handler.

use std::sync::Arc;

use mcp_trace_exporter::system::lock;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use super::sdk::model::{GetExtensions, JsonRpcMessage};
use super::sdk::service::{
    RunningService, RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage,
};
use super::sdk::transport::Transport;
use super::sdk::transport::async_rw::AsyncRwTransport;
use super::sdk::{RoleServer, Service, ServiceExt};
use super::{RmcpService, announce_origin};
use crate::running::RunningRecorder;
use crate::start;
use crate::taps::connection::Connection;
use crate::taps::rmcp::Served;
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
    S: RmcpService,
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    serve_with_ct(server, io, CancellationToken::new()).await
}

/// [`serve`] for a server that stops when a token is cancelled. It takes the place of
/// `server.serve_with_ct(io, token)`.
///
/// ```no_run
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let stop = tokio_util::sync::CancellationToken::new();
/// let running = mcp_trace::serve_with_ct(Server, rmcp::transport::stdio(), stop.clone()).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// Those of rmcp's own `serve_with_ct`, and no others.
pub async fn serve_with_ct<S, R, W>(
    server: S,
    io: (R, W),
    token: CancellationToken,
) -> Result<RunningService<RoleServer, Served<S>>, ServerInitializeError>
where
    S: RmcpService,
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    serve_with(start::installed_or_from_env(), server, io, token).await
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
    ///
    /// ```no_run
    /// use mcp_trace::prelude::*;
    /// # struct Server;
    /// # impl rmcp::ServerHandler for Server {}
    /// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
    /// let running = Server.serve_traced(rmcp::transport::stdio()).await?;
    /// # Ok(()) }
    /// ```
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

impl<S: RmcpService> ServeTraced for S {}

/// [`serve_with_ct`] with a given recorder, or with none.
pub(crate) async fn serve_with<S, R, W>(
    recorder: Option<Arc<RunningRecorder>>,
    server: S,
    io: (R, W),
    token: CancellationToken,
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
    Served(server).serve_with_ct(transport, token).await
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
        if let JsonRpcMessage::Request(request) = &message {
            announce_origin(&self.connection, request);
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
