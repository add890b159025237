//! The HTTP tap as actix-web middleware.
//!
//! It only translates: actix-web has heads and bodies of its own, and runs each worker's requests on
//! that worker's thread. All the rules are those of the tower layer.

mod bodies;
mod late;
mod tickets;

use std::future::{Ready, ready};
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{Payload, Service, ServiceRequest, ServiceResponse, Transform};
use actix_web::http::header::{CONTENT_LENGTH, HeaderMap};
use actix_web::http::{StatusCode, Version};
use actix_web::{Error, HttpMessage};
use mcp_trace_exporter::system::lock;

#[cfg(feature = "_any-rmcp")]
pub(crate) use tickets::{TICKET_HEADER, calls_for_ticket};

use super::body::{BodyWatcher, UnreadBody};
use super::clients::HttpClients;
use super::exchange::HttpExchange;
use super::{socket_address, watch_request, watchers};
use crate::running::RunningRecorder;
use crate::shield::shielded;
use crate::start;
use bodies::{Chunks, TappedChunks};
use tickets::Ticket;

/// Middleware that records MCP over HTTP on actix-web, by the rules of
/// [`http_layer`](crate::http_layer). This needs the `actix` feature.
///
/// Wrap it before any compression, so that it is inside that. For an rmcp server, also put
/// `mcp_trace::traced(handler)` into the service's factory.
///
/// ```
/// let app = actix_web::App::new().wrap(mcp_trace::actix_layer());
/// ```
pub fn actix_layer() -> ActixLayer {
    ActixLayer(())
}

/// What [`actix_layer`] returns.
///
/// ```
/// // Record one part of an application.
/// let layer: mcp_trace::ActixLayer = mcp_trace::actix_layer();
/// let mcp = actix_web::web::scope("/mcp").wrap(layer);
/// ```
#[derive(Clone, Debug)]
pub struct ActixLayer(());

impl<S, B> Transform<S, ServiceRequest> for ActixLayer
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error, Future: 'static>,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse<BoxBody>;
    type Error = Error;
    type Transform = ActixService<S>;
    type InitError = ();
    type Future = Ready<Result<ActixService<S>, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(ActixService {
            inner,
            clients: OnceLock::new(),
        }))
    }
}

/// The service that [`ActixLayer`] makes for one worker.
///
/// ```
/// // actix-web makes one in each worker, for an application with this middleware.
/// let server = actix_web::HttpServer::new(|| actix_web::App::new().wrap(mcp_trace::actix_layer()));
/// ```
pub struct ActixService<S> {
    inner: S,
    /// Set by the first request, and to `None` if recording is off.
    clients: OnceLock<Option<Arc<HttpClients>>>,
}

impl<S> std::fmt::Debug for ActixService<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ActixService").finish_non_exhaustive()
    }
}

/// Each worker builds the application anew, and a client's requests may reach any of them. So all
/// share one table of clients, for as long as any of them runs.
fn clients_of_all_workers(recorder: Arc<RunningRecorder>) -> Arc<HttpClients> {
    static SHARED: Mutex<Weak<HttpClients>> = Mutex::new(Weak::new());

    let mut shared = lock(&SHARED);
    if let Some(clients) = shared.upgrade()
        && Arc::ptr_eq(&clients.recorder, &recorder)
    {
        return clients;
    }
    let clients = HttpClients::new(recorder);
    *shared = Arc::downgrade(&clients);
    clients
}

/// A request that is being recorded, and has no reply yet.
struct WatchedRequest {
    exchange: Arc<HttpExchange>,
    unread_body: Option<UnreadBody<Chunks<Payload>>>,
    ticket: Ticket,
}

impl<S> ActixService<S> {
    /// `None` if the request is not to be recorded.
    fn watch(&self, request: &mut ServiceRequest) -> Option<WatchedRequest> {
        let find_clients = || start::installed_or_from_env().map(clients_of_all_workers);
        let clients = self.clients.get_or_init(find_clients).as_ref()?;
        let head = request_head(request)?;
        let exchange = shielded(|| HttpExchange::begin(clients, &head, &socket_address))?;

        let length = stated_length(request.headers());
        let body = Chunks::new(request.take_payload(), length);
        let (body, unread_body) = watch_request(&exchange, &head, body);
        request.set_payload(TappedChunks::into_payload(body));

        let ticket = Ticket::issue(exchange.opened_calls.clone(), request.headers_mut());
        Some(WatchedRequest {
            exchange,
            unread_body,
            ticket,
        })
    }
}

impl<S, B> Service<ServiceRequest> for ActixService<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error, Future: 'static>,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse<BoxBody>;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Error>>>>;

    actix_web::dev::forward_ready!(inner);

    fn call(&self, mut request: ServiceRequest) -> Self::Future {
        let watched = self.watch(&mut request);
        let response = self.inner.call(request);
        Box::pin(async move {
            let response = response.await.map(ServiceResponse::map_into_boxed_body);
            let Some(watched) = watched else {
                return response;
            };
            match response {
                Ok(response) => Ok(watched.watch_reply(response)),
                Err(error) => {
                    watched.record_refusal(&error);
                    Err(error)
                }
            }
        })
    }
}

impl WatchedRequest {
    fn watch_reply(self, response: ServiceResponse) -> ServiceResponse {
        let head = reply_head(response.status(), response.headers());
        let (watcher, ticket) = self.into_watcher(&head);
        response.map_body(|_, body| bodies::watch_reply(body, watcher, ticket))
    }

    /// Middleware refuses a request with an error, which becomes a reply only outside us.
    fn record_refusal(self, error: &Error) {
        let status = error.as_response_error().status_code();
        let (watcher, _) = self.into_watcher(&reply_head(status, &HeaderMap::new()));
        if let Some(mut watcher) = watcher {
            shielded(|| watcher.end(error.to_string().as_bytes()));
        }
    }

    fn into_watcher(self, reply: &http::response::Parts) -> (Option<Box<dyn BodyWatcher>>, Ticket) {
        let unread = self.unread_body;
        let late_body = unread.and_then(|unread| unread.read_without_waiting(reply.status));
        let watcher = shielded(|| match late_body {
            Some(late_body) => Some(late::record_later(late_body, self.exchange, reply)),
            None => watchers::for_response(self.exchange, reply),
        });
        (watcher, self.ticket)
    }
}

fn stated_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

fn request_head(request: &ServiceRequest) -> Option<http::request::Parts> {
    let (mut head, ()) = http::Request::new(()).into_parts();
    head.method = request.method().as_str().parse().ok()?;
    head.uri = request.uri().to_string().parse().ok()?;
    head.version = match request.version() {
        Version::HTTP_10 => http::Version::HTTP_10,
        Version::HTTP_2 => http::Version::HTTP_2,
        _ => http::Version::HTTP_11,
    };
    head.headers = translate_headers(request.headers());
    if let Some(address) = request.peer_addr() {
        head.extensions.insert(address);
    }
    Some(head)
}

fn reply_head(status: StatusCode, headers: &HeaderMap) -> http::response::Parts {
    let (mut head, ()) = http::Response::new(()).into_parts();
    head.status = http::StatusCode::from_u16(status.as_u16()).unwrap_or_default();
    head.headers = translate_headers(headers);
    head
}

/// actix-web is on an earlier version of the `http` crate.
fn translate_headers(headers: &HeaderMap) -> http::HeaderMap {
    let mut translated = http::HeaderMap::new();
    for (name, value) in headers {
        if let Ok(name) = http::HeaderName::from_bytes(name.as_ref())
            && let Ok(value) = http::HeaderValue::from_bytes(value.as_bytes())
        {
            translated.append(name, value);
        }
    }
    translated
}
