//! The HTTP proxy: a reverse proxy behind the same layer that a server would add.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use mcp_trace::Recorder;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::http_client::{self, AsyncClient, Tls};

use crate::{Exit, local, output};

/// The largest body that is read before it is passed on.
const MAX_GATHERED_BYTES: usize = 1 << 20;

/// These describe one connection, and do not travel beyond it.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

struct Upstream {
    client: AsyncClient<Body>,
    uri: Uri,
    own_headers: HeaderMap,
    is_private: bool,
}

pub(super) fn run(
    url: &str,
    listen: &str,
    recorder: impl FnOnce(&str) -> Result<Recorder>,
) -> Result<Exit> {
    let ((uri, mut own_headers), listener) = (
        http_client::parse_url(url).context("--url")?,
        local::listen(listen)?,
    );
    let (address, recorder) = (
        local::address_of(&listener)?,
        recorder(
            uri.authority()
                .map_or("server", |authority| authority.as_str()),
        )?,
    );
    output::tell(format_args!(
        "Recording at http://{address}{} for {}{}",
        uri.path(),
        http_client::origin(&uri),
        uri.path()
    ));
    // Only a server on this machine can share the store, and so record the same session again.
    if let Some(pass) = recorder
        .proxy_pass()
        .filter(|_| uri.host().is_some_and(local::is_loopback))
    {
        http_client::set_header(&mut own_headers, mcp_trace::proxied::HEADER, &pass)?;
    }
    let upstream = Arc::new(Upstream {
        client: http_client::async_client(&uri, &Tls::default(), false)?,
        uri,
        own_headers,
        is_private: address.ip().is_loopback(),
    });
    let layer = recorder.http_layer().client_address(|extensions| {
        extensions
            .get::<ConnectInfo<SocketAddr>>()
            .map(|info| info.ip())
    });
    let app = axum::Router::new()
        .fallback(move |request| async move { upstream.forward(request).await })
        .layer(layer.clone());
    local::serve(listener, app, local::interrupted())?;
    layer.end_sessions("the proxy was stopped");
    recorder.shutdown();
    Ok(Exit::Success)
}

impl Upstream {
    async fn forward(&self, mut request: Request) -> Response {
        let origin = http_client::origin(&self.uri);
        // The upstream's own address may have a query, with a key in it.
        let is_endpoint = ["/", self.uri.path()].contains(&request.uri().path())
            && request.uri().query().is_none();
        let path = if is_endpoint {
            &self.uri
        } else {
            request.uri()
        }
        .path_and_query()
        .map_or("/", |path| path.as_str());
        let Ok(uri) = format!("{origin}{path}").parse() else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        *request.uri_mut() = uri;

        let headers = request.headers_mut();
        // A foreign Host is passed on as it is, so that the server's own guard against DNS rebinding still sees it.
        let host = local::header_text(headers, header::HOST)
            .unwrap_or_default()
            .to_owned();
        if local::is_loopback(&host) || !self.is_private {
            headers.remove(header::HOST);
            headers.extend(self.own_headers.clone());
            let is_own_origin =
                local::header_text(headers, header::ORIGIN) == Some(&format!("http://{host}"));
            HeaderValue::from_str(&origin)
                .ok()
                .filter(|_| is_own_origin)
                .map(|origin| headers.insert(header::ORIGIN, origin));
        }
        // A compressed reply could not be recorded.
        HOP_BY_HOP
            .into_iter()
            .chain(["accept-encoding"])
            .for_each(|name| drop(headers.remove(name)));
        // An upstream may refuse a call by its headers, and the call must have been recorded when that answer comes.
        let is_small = request
            .body()
            .size_hint()
            .exact()
            .is_some_and(|bytes| (1..=MAX_GATHERED_BYTES as u64).contains(&bytes));
        if is_small && !request.headers().contains_key(header::EXPECT) {
            match axum::body::to_bytes(std::mem::take(request.body_mut()), MAX_GATHERED_BYTES).await
            {
                Ok(bytes) => *request.body_mut() = bytes.into(),
                Err(_) => return StatusCode::BAD_REQUEST.into_response(),
            }
        }
        match self.client.request(request).await {
            Ok(mut response) => {
                HOP_BY_HOP
                    .into_iter()
                    .for_each(|name| drop(response.headers_mut().remove(name)));
                response.map(Body::new)
            }
            Err(error) => (
                StatusCode::BAD_GATEWAY,
                format!(
                    "mcp-trace cannot reach {origin}: {}\n",
                    http_client::describe(&error)
                ),
            )
                .into_response(),
        }
    }
}
