//! The one HTTP client, for OTLP, back ends, replays and the proxy.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::runtime::Runtime;
use tokio::time::{Instant, timeout_at};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};

pub(crate) const TIMED_OUT: &str = "no answer in time";

/// Reads an `http` or `https` URL. A user and password in it become a header, so that the URL can be shown.
pub fn parse_url(text: &str) -> Result<(Uri, HeaderMap)> {
    let valid = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|h| !h.is_empty())
    };
    let Some(uri) = text.trim().parse().ok().filter(valid) else {
        bail!(
            "{:?} is no URL; it must begin with http:// or https://",
            text.rsplit('@').next().unwrap_or_default()
        );
    };
    let mut headers = HeaderMap::new();
    if let Some((credentials, _)) = uri
        .authority()
        .and_then(|authority| authority.as_str().rsplit_once('@'))
    {
        let credentials: Vec<u8> = percent_encoding::percent_decode_str(credentials).collect();
        set_header(
            &mut headers,
            "authorization",
            &format!("Basic {}", BASE64_STANDARD.encode(credentials)),
        )?;
    }
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    Ok((
        format!("{}{path}", origin(&uri))
            .parse()
            .context("the URL")?,
        headers,
    ))
}

/// The scheme, host and port of a URL.
pub fn origin(uri: &Uri) -> String {
    let authority = uri
        .authority()
        .and_then(|authority| authority.as_str().rsplit('@').next());
    format!(
        "{}://{}",
        uri.scheme_str().unwrap_or("http"),
        authority.unwrap_or_default()
    )
}

/// Sets a header. The error does not repeat its value, which may be a credential.
pub fn set_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<()> {
    let name: HeaderName = name.trim().parse().context("a header's name")?;
    let value = HeaderValue::from_str(value.trim()).context(format_args!("the header {name}"))?;
    headers.insert(name, value);
    Ok(())
}

/// An error with all its causes: hyper's outermost one says little.
pub fn describe(error: &dyn std::error::Error) -> String {
    let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect();
    causes[usize::from(causes.len() > 1)..].join(": ")
}

/// Certificates in PEM files.
#[derive(Default)]
pub struct Tls {
    /// The roots to trust in place of the system's.
    pub roots: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

fn processor_suits_graviola() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("aes")
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("adx")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("pclmulqdq");
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("aes")
        && std::arch::is_aarch64_feature_detected!("sha2");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    false
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn own_provider() -> Option<CryptoProvider> {
    Some(rustls_graviola::default_provider())
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn own_provider() -> Option<CryptoProvider> {
    None
}

fn connector(uri: &Uri, tls: &Tls, http2: bool) -> Result<HttpsConnector<HttpConnector>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let secure = uri.scheme_str() == Some("https");
    let own = || {
        own_provider()
            .filter(|_| !secure || processor_suits_graviola())
            .map(Arc::new)
    };
    let Some(provider) = CryptoProvider::get_default().cloned().or_else(own) else {
        bail!(
            "the built-in TLS does not run on this processor; install a default rustls CryptoProvider in the application"
        );
    };
    let certificates = |path: &PathBuf| {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .cannot("read", path)
    };
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.roots {
        _ if !secure => Vec::new(),
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .context("TLS")?;
    let config = match (&tls.identity, config.with_root_certificates(roots)) {
        (Some((certificate, key)), config) => {
            let private_key = PrivateKeyDer::from_pem_file(key).cannot("read", key)?;
            config
                .with_client_auth_cert(certificates(certificate)?, private_key)
                .cannot("use", key)?
        }
        (None, config) => config.with_no_client_auth(),
    };
    let builder = HttpsConnectorBuilder::new()
        .with_tls_config(config)
        .https_or_http();
    Ok(match http2 {
        #[cfg(feature = "grpc")]
        true => builder.enable_http2().wrap_connector(tcp),
        _ => builder.enable_http1().wrap_connector(tcp),
    })
}

/// A client for async code.
pub type AsyncClient<B> = Client<HttpsConnector<HttpConnector>, B>;

/// A client for the origin of one URL, which follows no redirect and uses no proxy.
pub fn async_client<B: hyper::body::Body<Data: Send> + Send>(
    uri: &Uri,
    tls: &Tls,
    http2: bool,
) -> Result<AsyncClient<B>> {
    #[cfg_attr(not(feature = "grpc"), expect(unused_mut))]
    let mut builder = Client::builder(hyper_util::rt::TokioExecutor::new());
    #[cfg(feature = "grpc")]
    builder.http2_only(http2);
    Ok(builder.build(connector(uri, tls, http2)?))
}

/// A runtime that can be dropped anywhere, and without waiting for a stuck name look-up.
struct OwnRuntime(Option<Runtime>);

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// A client for plain threads, with a runtime of its own.
#[derive(Clone)]
pub struct BlockingClient {
    runtime: Arc<OwnRuntime>,
    client: AsyncClient<Full<Bytes>>,
}

impl BlockingClient {
    /// See [`async_client`].
    pub fn new(uri: &Uri, tls: &Tls, http2: bool) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context("cannot start a runtime")?;
        Ok(Self {
            runtime: Arc::new(OwnRuntime(Some(runtime))),
            client: async_client(uri, tls, http2)?,
        })
    }

    fn wait<T, E: std::error::Error>(
        &self,
        deadline: Instant,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let runtime = self
            .runtime
            .0
            .as_ref()
            .ok_or_else(|| Error::new("the client is closed"))?;
        let result = runtime.block_on(async { timeout_at(deadline, step).await });
        result
            .map_err(|_| Error::new(TIMED_OUT))?
            .map_err(|error| Error::new(describe(&error)))
    }

    /// Sends a request and waits for the head of the reply. The timeout covers reading its body too.
    pub fn send(
        &self,
        method: Method,
        uri: &Uri,
        headers: HeaderMap,
        body: Vec<u8>,
        timeout: Duration,
    ) -> Result<Reply> {
        let mut request = http::Request::new(Full::from(body));
        (
            *request.method_mut(),
            *request.uri_mut(),
            *request.headers_mut(),
        ) = (method, uri.clone(), headers);
        let deadline = Instant::now() + timeout;
        let (head, body) = self
            .wait(deadline, async { self.client.request(request).await })?
            .into_parts();
        Ok(Reply {
            head,
            body,
            chunk: Bytes::new(),
            client: self.clone(),
            deadline,
        })
    }
}

/// A reply whose body is read as it arrives.
pub struct Reply {
    /// The status and headers. Trailers join the headers when they arrive.
    pub head: http::response::Parts,
    body: Incoming,
    chunk: Bytes,
    client: BlockingClient,
    deadline: Instant,
}

impl Reply {
    /// Reads the whole body, which must not pass the limit.
    pub fn collect(mut self, max_bytes: usize) -> Result<http::Response<Bytes>> {
        let mut body = Vec::new();
        self.by_ref()
            .take(max_bytes as u64 + 1)
            .read_to_end(&mut body)
            .map_err(Error::new)?;
        if body.len() > max_bytes {
            bail!(
                "the reply is larger than {}",
                mcp_trace_core::units::size_text(max_bytes as u64)
            );
        }
        Ok(http::Response::from_parts(self.head, body.into()))
    }
}

impl Read for Reply {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let frame = self
                .client
                .wait(self.deadline, async { self.body.frame().await.transpose() });
            let Some(frame) = frame.map_err(io::Error::other)? else {
                return Ok(0);
            };
            match frame.into_data() {
                Ok(data) => self.chunk = data,
                Err(frame) => self
                    .head
                    .headers
                    .extend(frame.into_trailers().unwrap_or_default()),
            }
        }
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
