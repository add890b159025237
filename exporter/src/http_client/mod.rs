//! The one HTTP client, for OTLP, buckets, back ends, replays and the proxy.
//!
//! A client serves the origin of one URL. It follows no redirect.

mod blocking;
mod proxy;
mod runtime;
mod tls;
mod url;

use std::fmt::{self, Display};

use http::Uri;
use hyper::body::Body;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use mcp_trace_core::error::Result;

pub use blocking::{BlockingClient, Reply};
pub use proxy::ProxyConnector;
pub(crate) use runtime::ClientRuntime;
pub(crate) use tls::{ClientIdentity, Tls};
pub use url::{is_same_origin, origin, parse_url, redirect_target, set_header};

/// The most redirects that a caller follows for one request.
pub const MAX_REDIRECTS: usize = 5;

/// A client for async code.
pub type AsyncClient<B> = Client<HttpsConnector<ProxyConnector>, B>;

/// The version of HTTP that a client speaks.
#[derive(Clone, Copy, Default, Debug)]
pub(crate) enum HttpVersion {
    #[default]
    Http1,
    /// HTTP/2 from the first byte, as gRPC requires.
    #[cfg(feature = "grpc")]
    Http2,
}

/// How a client connects.
#[derive(Default)]
pub(crate) struct ClientOptions {
    pub(crate) tls: Tls,
    pub(crate) version: HttpVersion,
}

/// Why a request got no reply, or not all of it.
#[derive(Debug)]
pub(crate) enum RequestError {
    /// The deadline passed.
    TimedOut,
    /// Anything else, such as a connection that was refused or closed.
    Failed(String),
}

impl Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut => f.write_str("no answer in time"),
            Self::Failed(reason) => f.write_str(reason),
        }
    }
}

impl std::error::Error for RequestError {}

/// An HTTP/1 client for the origin of this URL, which trusts the system's root certificates.
pub fn async_client<B: Body<Data: Send> + Send>(uri: &Uri) -> Result<AsyncClient<B>> {
    build_client(uri, &ClientOptions::default())
}

fn build_client<B: Body<Data: Send> + Send>(
    uri: &Uri,
    options: &ClientOptions,
) -> Result<AsyncClient<B>> {
    let mut tcp = HttpConnector::new();
    // The TLS connector around this one hands it `https` URLs too.
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tcp = ProxyConnector::from_env(tcp);

    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(options.tls.client_config(uri)?)
        .https_or_http();

    Ok(match options.version {
        HttpVersion::Http1 => {
            let connector = connector.enable_http1().wrap_connector(tcp);
            Client::builder(TokioExecutor::new()).build(connector)
        }
        #[cfg(feature = "grpc")]
        HttpVersion::Http2 => {
            let connector = connector.enable_http2().wrap_connector(tcp);
            Client::builder(TokioExecutor::new())
                .http2_only(true)
                .build(connector)
        }
    })
}

/// The causes of an error, joined by colons. The error itself is left out if it has any, since
/// hyper's outermost one says little.
pub fn describe(error: &dyn std::error::Error) -> String {
    let causes: Vec<String> = std::iter::successors(error.source(), |cause| cause.source())
        .map(ToString::to_string)
        .collect();
    if causes.is_empty() {
        return error.to_string();
    }
    causes.join(": ")
}

/// Whether a reply says that it is a web page.
pub(crate) fn is_html(headers: &http::HeaderMap) -> bool {
    let content_type = headers.get(http::header::CONTENT_TYPE);
    let content_type = content_type.and_then(|value| value.to_str().ok());
    content_type.is_some_and(|name| name.to_ascii_lowercase().contains("html"))
}
