//! The way to one receiver: its URL, headers and certificates, and a client that is kept between
//! batches.

use std::fs::File;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri};
use mcp_trace_core::error::{Context, Result};

use crate::http_client::{
    self, BlockingClient, ClientIdentity, ClientOptions, HttpVersion, RequestError, Tls,
};
use crate::otlp::endpoint::{Endpoint, Protocol, Telemetry};
use crate::otlp::transport::Refusal;
use crate::system::lock;

const DEFAULT_HTTP_URL: &str = "http://localhost:4318";
const DEFAULT_GRPC_URL: &str = "http://localhost:4317";
const USER_AGENT: &str = concat!("mcp-trace/", env!("CARGO_PKG_VERSION"));
/// The header by which Tempo tells its tenants apart.
const TENANT_HEADER: &str = "x-scope-orgid";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 4 << 20;

/// Posts requests to a receiver. Where they go, and with which credentials, is decided here alone.
pub(super) struct ReceiverConnection {
    uri: Uri,
    label: String,
    headers: HeaderMap,
    options: ClientOptions,
    /// The content of its file, since one path may hold another account's tomorrow.
    client_certificate: Option<Vec<u8>>,
    timeout: Duration,
    /// The client of the last request, if that got a reply.
    idle_client: Mutex<Option<BlockingClient>>,
}

impl ReceiverConnection {
    /// Checks the settings. Nothing is sent, and no certificate is loaded, until the first request.
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self> {
        let (base, mut headers) =
            http_client::parse_url(&base_url(endpoint)).context("the OTLP endpoint")?;

        let origin = http_client::origin(&base);
        let mut url = format!("{origin}{}", request_path(endpoint, &base));
        let label = match endpoint.protocol {
            Protocol::Grpc => origin,
            Protocol::HttpProtobuf | Protocol::HttpJson => url.clone(),
        };
        // A query may hold a key, so the label goes without it.
        if let Some(query) = base.query() {
            url = format!("{url}?{query}");
        }
        let uri = url.parse().context(&label)?;

        http_client::set_header(&mut headers, "user-agent", USER_AGENT)?;
        for (name, value) in &endpoint.headers {
            http_client::set_header(&mut headers, name, value)?;
        }

        check_certificate_files(endpoint)?;
        let mut client_certificate = None;
        if let Some(path) = &endpoint.client_certificate {
            client_certificate = Some(std::fs::read(path).cannot("read", path)?);
        }
        Ok(Self {
            uri,
            label,
            headers,
            options: client_options(endpoint),
            client_certificate,
            timeout: endpoint.timeout.unwrap_or(DEFAULT_TIMEOUT),
            idle_client: Mutex::new(None),
        })
    }

    /// What messages call the receiver. It holds no credential.
    pub(super) fn label(&self) -> &str {
        &self.label
    }

    /// The address and the tenant. One address can serve several tenants, and a backlog must not
    /// reach the wrong one.
    pub(super) fn destination(&self) -> String {
        let tenant = self.headers.get(TENANT_HEADER);
        let tenant = tenant.and_then(|value| value.to_str().ok());
        format!("{} {}", self.label, tenant.unwrap_or_default())
    }

    /// All that may tell the receiver who is sending: the headers, the query and the certificate.
    pub(super) fn credentials(&self) -> Vec<u8> {
        let mut parts = Vec::new();
        for (name, value) in &self.headers {
            // Ours changes with each release, and the tenant is part of the destination.
            if name != http::header::USER_AGENT && name != TENANT_HEADER {
                parts.push([name.as_str().as_bytes(), b":", value.as_bytes()].concat());
            }
        }
        parts.sort();
        parts.extend(self.uri.query().map(Vec::from));
        parts.extend(self.client_certificate.clone());
        parts.join(&b'\n')
    }

    /// Posts a body with the headers that describe it, and reads the whole reply. A receiver that
    /// gives none may do so later.
    pub(super) fn post(
        &self,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, Refusal> {
        headers.extend(self.headers.clone());
        let mut request = Request::new(body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = headers;

        self.send(request).map_err(Refusal::later)
    }

    fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, RequestError> {
        let idle_client = lock(&self.idle_client).take();
        if let Some(client) = idle_client {
            match self.send_with(client, request.clone()) {
                Ok(reply) => return Ok(reply),
                Err(RequestError::TimedOut) => return Err(RequestError::TimedOut),
                // A client's runtime stands still between batches, so it learns only now that the
                // receiver has closed an idle connection. That is no outage: open a new one.
                Err(RequestError::Failed(_)) => {}
            }
        }

        let client = BlockingClient::with_options(&self.uri, &self.options)
            .map_err(|error| RequestError::Failed(error.to_string()))?;
        self.send_with(client, request)
    }

    /// Keeps the client only after a reply: a stalled connection would otherwise be used again.
    fn send_with(
        &self,
        client: BlockingClient,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, RequestError> {
        let reply = client.send_request(request, self.timeout)?;
        let reply = reply.read_whole(MAX_REPLY_BYTES)?;
        *lock(&self.idle_client) = Some(client);
        Ok(reply)
    }
}

/// The URL that was set, or the default one. Only gRPC may leave out the scheme.
fn base_url(endpoint: &Endpoint) -> String {
    let is_grpc = endpoint.protocol == Protocol::Grpc;
    match endpoint.url.as_deref().map(str::trim) {
        None if is_grpc => DEFAULT_GRPC_URL.into(),
        None => DEFAULT_HTTP_URL.into(),
        Some(address) if is_grpc && !address.contains("://") => {
            let scheme = if endpoint.insecure { "http" } else { "https" };
            format!("{scheme}://{address}")
        }
        Some(url) => url.into(),
    }
}

fn request_path(endpoint: &Endpoint, base: &Uri) -> String {
    if endpoint.protocol == Protocol::Grpc {
        return grpc_path(endpoint.telemetry).into();
    }
    let path = endpoint.telemetry.http_path();
    let prefix = base.path().trim_end_matches('/');
    if endpoint.url_is_exact || prefix.ends_with(path) {
        return base.path().into();
    }
    format!("{prefix}{path}")
}

fn grpc_path(telemetry: Telemetry) -> &'static str {
    match telemetry {
        Telemetry::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        Telemetry::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    }
}

/// Reports a wrong path at the start, and not with the first span.
fn check_certificate_files(endpoint: &Endpoint) -> Result<()> {
    let paths = [
        &endpoint.certificate,
        &endpoint.client_certificate,
        &endpoint.client_key,
    ];
    for path in paths.into_iter().flatten() {
        File::open(path).cannot("read", path)?;
    }
    Ok(())
}

fn client_options(endpoint: &Endpoint) -> ClientOptions {
    let identity = match (&endpoint.client_certificate, &endpoint.client_key) {
        (Some(certificate), Some(key)) => Some(ClientIdentity {
            certificate: certificate.clone(),
            key: key.clone(),
        }),
        _ => None,
    };
    let tls = Tls {
        roots: endpoint.certificate.clone(),
        identity,
    };
    let version = match endpoint.protocol {
        #[cfg(feature = "grpc")]
        Protocol::Grpc => HttpVersion::Http2,
        _ => HttpVersion::Http1,
    };
    ClientOptions { tls, version }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_has_the_whole_path_and_no_credential() {
        let label = |url: &str, url_is_exact| {
            let endpoint = Endpoint {
                url: Some(url.into()),
                url_is_exact,
                ..Endpoint::default()
            };
            endpoint.connect().map(|remote| remote.route.label)
        };
        assert_eq!(
            label("https://me:secret@host/otlp/?key=secret", false).unwrap(),
            "https://host/otlp/v1/traces"
        );
        assert_eq!(label("http://host:1/in", true).unwrap(), "http://host:1/in");
        assert!(
            label("host:4318", false)
                .unwrap_err()
                .to_string()
                .contains("http://")
        );
    }
}
