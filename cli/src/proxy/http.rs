//! The HTTP proxy: a reverse proxy behind the same layer that a server would add.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::http::{Extensions, HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::http_client::{self, AsyncClient};

use super::RecorderFlags;
use crate::exit::Exit;
use crate::{local, output};

/// These describe one connection, and do not travel beyond it.
const HOP_BY_HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Serves at the address `listen` until the proxy is interrupted.
pub(super) fn run(url: &str, listen: &str, flags: RecorderFlags<'_>) -> Result<Exit> {
    let (uri, mut added_headers) = http_client::parse_url(url).context("--url")?;
    let listener = local::listen(listen)?;
    let address = local::address_of(&listener)?;
    let host_and_port = uri.authority().map(|authority| authority.as_str());
    let recorder = flags.start_recorder(host_and_port.unwrap_or("server"), Some(uri.path()))?;

    let origin = http_client::origin(&uri);
    let path = uri.path();
    output::tell(format_args!(
        "Recording at http://{address}{path} for {origin}{path}"
    ));

    // The header tells a server with a tap of its own that the request is recorded already. Only a
    // server on this machine can share the store, and so would record the same session again.
    if let Some(pass) = recorder.proxy_pass()
        && uri.host().is_some_and(local::is_loopback)
    {
        http_client::set_header(&mut added_headers, mcp_trace::proxied::HEADER, &pass)?;
    }

    let upstream = Arc::new(Upstream {
        client: http_client::async_client(&uri)?,
        uri,
        origin,
        added_headers,
        listens_on_loopback: address.ip().is_loopback(),
    });
    let layer = recorder.http_layer().client_address(client_address);
    let app = axum::Router::new()
        .fallback(move |request| async move { upstream.forward(request).await })
        .layer(layer.clone());
    local::serve(listener, app, local::interrupted())?;

    layer.end_sessions("the proxy was stopped");
    recorder.shutdown();
    Ok(Exit::Success)
}

fn client_address(extensions: &Extensions) -> Option<IpAddr> {
    let ConnectInfo(address) = extensions.get::<ConnectInfo<SocketAddr>>()?;
    Some(address.ip())
}

/// The server that the proxy stands in front of.
struct Upstream {
    client: AsyncClient<Body>,
    /// Its MCP endpoint.
    uri: Uri,
    /// The scheme, host and port of `uri`.
    origin: String,
    /// The credentials from its URL, and the proxy's pass.
    added_headers: HeaderMap,
    listens_on_loopback: bool,
}

impl Upstream {
    async fn forward(&self, mut request: Request) -> Response {
        let Some(target) = self.target_of(request.uri()) else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        *request.uri_mut() = target;
        self.rewrite_headers(request.headers_mut());

        match self.client.request(request).await {
            Ok(mut response) => {
                remove_hop_by_hop(response.headers_mut());
                response.map(Body::new)
            }
            Err(error) => {
                let cause = http_client::describe(&error);
                let message = format!("mcp-trace cannot reach {}: {cause}\n", self.origin);
                (StatusCode::BAD_GATEWAY, message).into_response()
            }
        }
    }

    /// Where a request goes. One for the endpoint gets the endpoint's query, which may hold a key.
    fn target_of(&self, requested: &Uri) -> Option<Uri> {
        let has_endpoint_path = requested.path() == "/" || requested.path() == self.uri.path();
        let source = if has_endpoint_path && requested.query().is_none() {
            &self.uri
        } else {
            requested
        };
        let path = source.path_and_query().map_or("/", |path| path.as_str());
        format!("{}{path}", self.origin).parse().ok()
    }

    fn rewrite_headers(&self, headers: &mut HeaderMap) {
        let host = local::header_text(headers, header::HOST).unwrap_or_default();
        let proxy_origin = format!("http://{host}");

        // A request that reaches loopback under a foreign name keeps its Host and gets no
        // credentials, so that the server's own guard against DNS rebinding still sees it.
        let is_foreign = self.listens_on_loopback && !local::is_loopback(host);
        if !is_foreign {
            headers.remove(header::HOST);
            headers.extend(self.added_headers.clone());
            if local::header_text(headers, header::ORIGIN) == Some(&proxy_origin)
                && let Ok(origin) = HeaderValue::from_str(&self.origin)
            {
                headers.insert(header::ORIGIN, origin);
            }
        }

        remove_hop_by_hop(headers);
        // A compressed reply could not be recorded.
        headers.remove(header::ACCEPT_ENCODING);
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP_HEADERS {
        headers.remove(name);
    }
}
