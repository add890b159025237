//! The tap for streamable HTTP: a tower layer that copies request and response bodies as they pass.

mod body;
mod clients;
mod exchange;

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Extensions, Request, Response};
use http_body::Body;

pub use body::TapBody;
#[cfg(feature = "rmcp")]
pub(crate) use exchange::request_in;

use crate::recorder::{Recorder, shielded};
use clients::Clients;
use exchange::HttpExchange;

/// How much of a request is read before the service sees it. A service that refuses a request by its headers never reads
/// the body, and the refused call would go unrecorded.
const READ_AHEAD_BYTES: usize = 1 << 20;

type AddressRule = fn(&Extensions) -> Option<IpAddr>;

/// A tower layer that records MCP over streamable HTTP. Other requests pass through unrecorded.
///
/// Put it inside any compression layer. Credentials, cookies and other headers are never stored.
///
/// ```
/// use rmcp::transport::streamable_http_server::{StreamableHttpService, session::local::LocalSessionManager};
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// let mcp = StreamableHttpService::<_, LocalSessionManager>::new(
///     || Ok(mcp_trace::traced(Server)),
///     Default::default(),
///     Default::default(),
/// );
/// let app: axum::Router = axum::Router::new().nest_service("/mcp", mcp).layer(mcp_trace::http_layer());
/// ```
pub fn http_layer() -> HttpLayer {
    HttpLayer { clients: Arc::default(), address: |extensions| extensions.get::<SocketAddr>().map(SocketAddr::ip) }
}

impl Recorder {
    /// Like [`http_layer`], for this recorder.
    pub fn http_layer(&self) -> HttpLayer {
        let layer = http_layer();
        layer.clients.get_or_init(|| self.core.clone().map(Clients::new));
        layer
    }
}

/// What [`http_layer`] returns.
#[derive(Clone)]
pub struct HttpLayer {
    /// Set by the first request, so that the layer can be made before the subscriber is installed.
    clients: Arc<OnceLock<Option<Arc<Clients>>>>,
    address: AddressRule,
}

impl std::fmt::Debug for HttpLayer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HttpLayer").finish_non_exhaustive()
    }
}

impl HttpLayer {
    /// Says where the client's IP address is, which helps to tell stateless callers apart. By default it is taken from
    /// `X-Forwarded-For`, else from a `SocketAddr` in the request's extensions.
    ///
    /// ```
    /// use axum::extract::ConnectInfo;
    /// let layer = mcp_trace::http_layer()
    ///     .client_address(|extensions| extensions.get::<ConnectInfo<std::net::SocketAddr>>().map(|info| info.ip()));
    /// ```
    #[must_use]
    pub fn client_address(self, address: fn(&Extensions) -> Option<IpAddr>) -> Self {
        Self { address, ..self }
    }

    /// Ends every open session, as a proxy does when it stops.
    #[doc(hidden)]
    pub fn end_sessions(&self, reason: &str) {
        self.clients.get().into_iter().flatten().for_each(|clients| clients.end_all(reason));
    }
}

impl<S> tower_layer::Layer<S> for HttpLayer {
    type Service = HttpService<S>;

    fn layer(&self, inner: S) -> HttpService<S> {
        HttpService { inner, layer: self.clone() }
    }
}

/// The service that [`HttpLayer`] makes.
#[derive(Clone, Debug)]
pub struct HttpService<S> {
    inner: S,
    layer: HttpLayer,
}

impl<S, In, Out> tower_service::Service<Request<In>> for HttpService<S>
where
    S: tower_service::Service<Request<TapBody<In>>, Response = Response<Out>, Future: Send> + Clone + Send + 'static,
    In: Body<Data = Bytes, Error: Send> + Send + 'static,
    Out: Body<Data = Bytes>,
{
    type Response = Response<TapBody<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, task: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(task)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        // The service that was found ready goes with this request, and a clone stays.
        let spare = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, spare);
        let clients = self.layer.clients.get_or_init(|| Recorder::find_or_start().core.map(Clients::new)).clone();
        let (mut head, body) = request.into_parts();
        let address = (self.layer.address)(&head.extensions);
        let exchange = shielded(|| HttpExchange::begin(clients?, &head, address));
        Box::pin(async move {
            let mut body = TapBody::new(body, exchange.clone().and_then(HttpExchange::request_tap));
            // Reading would answer `Expect: 100-continue` on the service's behalf, and would stall a stream.
            let is_small = body.size_hint().upper().is_some_and(|bytes| bytes <= READ_AHEAD_BYTES as u64);
            if is_small
                && exchange.as_ref().is_some_and(|exchange| exchange.has_mcp_headers())
                && !head.headers.contains_key(http::header::EXPECT)
            {
                body.read_ahead(READ_AHEAD_BYTES).await;
            }
            exchange.as_ref().map(|exchange| head.extensions.insert(exchange.requests()));
            let (head, body) = inner.call(Request::from_parts(head, body)).await?.into_parts();
            let tap = shielded(|| exchange?.response_tap(&head));
            Ok(Response::from_parts(head, TapBody::new(body, tap)))
        })
    }
}
