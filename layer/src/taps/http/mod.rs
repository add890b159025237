//! The tap for streamable HTTP: a tower layer that copies request and response bodies as they pass.
//!
//! An *exchange* is one HTTP request with its reply. `head` reads the request's headers, `caller`
//! finds which of the `clients` sent it, and `watchers` cut each `body` into messages, which
//! `exchange` records. `settling` ends the calls that get no answer, and `late` sees to a request that
//! is refused before it has arrived. `event_stream` has the older HTTP+SSE transport.

#[cfg(feature = "actix")]
mod actix;
mod body;
mod caller;
mod clients;
mod decoding;
mod event_stream;
mod exchange;
mod head;
mod late;
mod settling;
mod watchers;

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Extensions, Request, Response};
use http_body::Body;

#[cfg(all(feature = "actix", feature = "_any-rmcp"))]
pub(super) use actix::TICKET_HEADER;
#[cfg(feature = "actix")]
pub use actix::{ActixLayer, ActixService, actix_layer};
pub use body::TapBody;
#[cfg(any(feature = "_any-rmcp", feature = "_proxy"))]
pub(crate) use exchange::OpenedCalls;

use crate::running::RunningRecorder;
use crate::shield::shielded;
use crate::start;
use body::UnreadBody;
use clients::HttpClients;
use exchange::HttpExchange;
use head::AddressRule;

/// A tower layer that records MCP over streamable HTTP, and over the older HTTP+SSE.
/// Other requests pass through unrecorded.
///
/// Put it inside any compression layer. Credentials, cookies and other headers are never stored.
///
/// ```
/// use rmcp::transport::streamable_http_server::StreamableHttpService;
/// use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// let mcp = StreamableHttpService::<_, LocalSessionManager>::new(
///     || Ok(mcp_trace::traced(Server)),
///     Default::default(),
///     Default::default(),
/// );
/// let app: axum::Router = axum::Router::new()
///     .nest_service("/mcp", mcp)
///     .layer(mcp_trace::http_layer());
/// ```
pub fn http_layer() -> HttpLayer {
    HttpLayer {
        clients: Arc::default(),
        address_rule: Arc::new(socket_address),
    }
}

fn socket_address(extensions: &Extensions) -> Option<IpAddr> {
    extensions.get::<SocketAddr>().map(SocketAddr::ip)
}

/// What [`http_layer`] returns.
///
/// ```no_run
/// let layer: mcp_trace::HttpLayer = mcp_trace::http_layer();
/// let app: axum::Router = axum::Router::new().layer(layer);
/// ```
#[derive(Clone)]
pub struct HttpLayer {
    /// Set by the first request, so that the layer can be made before the subscriber is installed.
    /// It is set to `None` if recording is off.
    clients: Arc<OnceLock<Option<Arc<HttpClients>>>>,
    address_rule: Arc<AddressRule>,
}

impl std::fmt::Debug for HttpLayer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HttpLayer").finish_non_exhaustive()
    }
}

impl HttpLayer {
    pub(crate) fn for_recorder(recorder: Option<Arc<RunningRecorder>>) -> Self {
        let clients = recorder.map(HttpClients::new);
        Self {
            clients: Arc::new(OnceLock::from(clients)),
            address_rule: Arc::new(socket_address),
        }
    }

    /// Says where the client's IP address is, which helps to tell stateless callers apart. By
    /// default it is taken from `X-Forwarded-For`, else from a `SocketAddr` in the request's
    /// extensions.
    ///
    /// ```
    /// use axum::extract::ConnectInfo;
    /// use std::net::SocketAddr;
    ///
    /// let layer = mcp_trace::http_layer().client_address(|extensions| {
    ///     let info = extensions.get::<ConnectInfo<SocketAddr>>()?;
    ///     Some(info.ip())
    /// });
    /// ```
    #[must_use]
    pub fn client_address(
        self,
        address: impl Fn(&Extensions) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        Self {
            address_rule: Arc::new(address),
            ..self
        }
    }

    /// Ends every open session, as a proxy does when it stops.
    #[doc(hidden)]
    pub fn end_sessions(&self, reason: &str) {
        if let Some(Some(clients)) = self.clients.get() {
            clients.end_all(reason);
        }
    }

    /// `None` if the request is not to be recorded.
    fn begin_exchange(&self, head: &http::request::Parts) -> Option<Arc<HttpExchange>> {
        let clients = self
            .clients
            .get_or_init(|| start::installed_or_from_env().map(HttpClients::new))
            .as_ref()?;
        shielded(|| HttpExchange::begin(clients, head, &*self.address_rule))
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
///
/// ```no_run
/// use tower_layer::Layer;
/// # let mcp = axum::Router::<()>::new();
///
/// let recorded: mcp_trace::HttpService<_> = mcp_trace::http_layer().layer(mcp);
/// ```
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
        let (mut head, body) = request.into_parts();
        let exchange = self.layer.begin_exchange(&head);
        let (body, unread_body) = match &exchange {
            Some(exchange) => {
                head.extensions.insert(exchange.opened_calls.clone());
                watch_request(exchange, &head, body)
            }
            None => (TapBody::new(body, None), None),
        };

        let response = self.inner.call(Request::from_parts(head, body));
        Box::pin(async move {
            let (head, body) = response.await?.into_parts();
            let late_body = unread_body.and_then(|unread| unread.read_without_waiting(head.status));
            let watcher = shielded(|| match late_body {
                Some(late_body) => late::record_later(late_body, exchange?, &head),
                None => watchers::for_response(exchange?, &head),
            });
            Ok(Response::from_parts(head, TapBody::new(body, watcher)))
        })
    }
}

/// Returns the body to give to the service, and the way to get back what the service leaves of it.
fn watch_request<B: Body<Data = Bytes>>(
    exchange: &Arc<HttpExchange>,
    head: &http::request::Parts,
    body: B,
) -> (TapBody<B>, Option<UnreadBody<B>>) {
    let mut body = TapBody::new(body, watchers::for_request(exchange));

    // A service that refuses a call by its headers drops the body. To record that call too, we read
    // what the service left. But reading would answer `Expect: 100-continue` on the service's behalf.
    let waits_for_continue = head.headers.contains_key(http::header::EXPECT);
    let mut unread_body = None;
    if exchange.head.has_mcp_headers() && !waits_for_continue {
        unread_body = body.keep_if_dropped();
    }
    (body, unread_body)
}
