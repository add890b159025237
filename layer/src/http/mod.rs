//! The tap for streamable HTTP: a tower layer that copies request and response bodies as they pass.

mod body;
mod clients;
mod exchange;
mod head;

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
use head::AddressRule;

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
    let address =
        Arc::new(|extensions: &Extensions| extensions.get::<SocketAddr>().map(SocketAddr::ip));
    HttpLayer {
        clients: Arc::default(),
        address,
    }
}

impl Recorder {
    /// Like [`http_layer`], for this recorder.
    pub fn http_layer(&self) -> HttpLayer {
        let layer = http_layer();
        layer
            .clients
            .get_or_init(|| self.core.clone().map(Clients::new));
        layer
    }
}

/// What [`http_layer`] returns.
#[derive(Clone)]
pub struct HttpLayer {
    /// Set by the first request, so that the layer can be made before the subscriber is installed.
    clients: Arc<OnceLock<Option<Arc<Clients>>>>,
    address: Arc<AddressRule>,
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
    pub fn client_address(
        self,
        address: impl Fn(&Extensions) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        Self {
            address: Arc::new(address),
            ..self
        }
    }

    /// Ends every open session, as a proxy does when it stops.
    #[doc(hidden)]
    pub fn end_sessions(&self, reason: &str) {
        self.clients
            .get()
            .into_iter()
            .flatten()
            .for_each(|clients| clients.end_all(reason));
    }
}

impl<S> tower_layer::Layer<S> for HttpLayer {
    type Service = HttpService<S>;

    fn layer(&self, inner: S) -> HttpService<S> {
        HttpService {
            inner,
            layer: self.clone(),
        }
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
    S: tower_service::Service<
            Request<TapBody<In>>,
            Response = Response<Out>,
            Future: Send + 'static,
        >,
    In: Body<Data = Bytes> + Send + 'static,
    Out: Body<Data = Bytes> + Send,
{
    type Response = Response<TapBody<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>> + Send>>;

    fn poll_ready(&mut self, task: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(task)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let clients = self
            .layer
            .clients
            .get_or_init(|| Recorder::find_or_start().core.map(Clients::new));
        let (mut head, body) = request.into_parts();
        let exchange =
            shielded(|| HttpExchange::begin(clients.as_ref()?, &head, &*self.layer.address));
        let mut body = TapBody::new(body, exchange.clone().and_then(HttpExchange::request_tap));
        // Reading what the service left would answer `Expect: 100-continue` on its behalf.
        let is_expected = !head.headers.contains_key(http::header::EXPECT);
        let unread = exchange
            .as_ref()
            .filter(|exchange| is_expected && exchange.has_mcp_headers())
            .and_then(|_| body.keep_if_unread());
        exchange
            .as_ref()
            .map(|exchange| head.extensions.insert(exchange.requests()));
        let response = self.inner.call(Request::from_parts(head, body));
        Box::pin(async move {
            let (head, body) = response.await?.into_parts();
            if let Some(unread) = unread {
                unread.read_to_end().await;
            }
            let tap = shielded(|| exchange?.response_tap(&head));
            Ok(Response::from_parts(head, TapBody::new(body, tap)))
        })
    }
}
