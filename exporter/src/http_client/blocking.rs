//! The client for plain threads, and its replies.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::{HeaderMap, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::units::size_text;
use tokio::time::Instant;

use super::{AsyncClient, ClientOptions, ClientRuntime, RequestError, build_client};

/// A client for plain threads. It has a runtime of its own, which runs only while a thread waits
/// for a reply.
#[derive(Clone)]
pub struct BlockingClient {
    runtime: Arc<ClientRuntime>,
    client: AsyncClient<Full<Bytes>>,
}

impl BlockingClient {
    /// An HTTP/1 client for the origin of this URL, which trusts the system's root certificates.
    pub fn for_origin(uri: &Uri) -> Result<Self> {
        Self::with_options(uri, &ClientOptions::default())
    }

    pub(crate) fn with_options(uri: &Uri, options: &ClientOptions) -> Result<Self> {
        Ok(Self {
            runtime: Arc::new(ClientRuntime::start()?),
            client: build_client(uri, options)?,
        })
    }

    /// Sends a request and waits for the head of the reply. The timeout covers reading its body
    /// too.
    pub fn send(
        &self,
        method: Method,
        uri: &Uri,
        headers: HeaderMap,
        body: Vec<u8>,
        timeout: Duration,
    ) -> Result<Reply> {
        let mut request = Request::new(Bytes::from(body));
        *request.method_mut() = method;
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = headers;
        self.send_request(request, timeout).map_err(Error::new)
    }

    /// Like [`send`](Self::send), for a caller that acts on the kind of failure.
    pub(crate) fn send_request(
        &self,
        request: Request<Bytes>,
        timeout: Duration,
    ) -> Result<Reply, RequestError> {
        let deadline = Instant::now() + timeout;
        let exchange = async { self.client.request(request.map(Full::new)).await };
        let (head, body) = self.runtime.wait(deadline, exchange)?.into_parts();
        Ok(Reply {
            head,
            body,
            unread: Bytes::new(),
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
    /// What has arrived of the body, and has not been read.
    unread: Bytes,
    client: BlockingClient,
    deadline: Instant,
}

impl Reply {
    /// Reads the whole body, which must not pass the limit.
    pub fn collect(self, max_bytes: usize) -> Result<Response<Bytes>> {
        self.read_whole(max_bytes).map_err(Error::new)
    }

    /// Like [`collect`](Self::collect), for a caller that acts on the kind of failure.
    pub(crate) fn read_whole(mut self, max_bytes: usize) -> Result<Response<Bytes>, RequestError> {
        let mut body = Vec::new();
        while self.wait_for_bytes()? {
            if body.len() + self.unread.len() > max_bytes {
                let limit = size_text(max_bytes as u64);
                let reason = format!("the reply is larger than {limit}");
                return Err(RequestError::Failed(reason));
            }
            body.extend_from_slice(&self.unread);
            self.unread.clear();
        }
        Ok(Response::from_parts(self.head, body.into()))
    }

    /// Waits until there is something to read. Returns `false` at the end of the body.
    fn wait_for_bytes(&mut self) -> Result<bool, RequestError> {
        while self.unread.is_empty() {
            let next_frame = async { self.body.frame().await.transpose() };
            let Some(frame) = self.client.runtime.wait(self.deadline, next_frame)? else {
                return Ok(false);
            };
            match frame.into_data() {
                Ok(data) => self.unread = data,
                Err(frame) => {
                    let trailers = frame.into_trailers().unwrap_or_default();
                    self.head.headers.extend(trailers);
                }
            }
        }
        Ok(true)
    }
}

impl Read for Reply {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.wait_for_bytes().map_err(io::Error::other)? {
            return Ok(0);
        }
        let length = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
