//! Carries the requests of `object_store` over our one HTTP client.
//!
//! Its own client would turn on a rustls provider for the whole application.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::Uri;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use mcp_trace_core::error::{Error, Result};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpService,
};
use tokio::time::timeout;

use crate::http_client::{self, AsyncClient};

/// How long a service may say nothing.
const PATIENCE: Duration = Duration::from_secs(30);
/// A request gets more time for its body, which may go up this slowly.
const MIN_BYTES_PER_SECOND: usize = 100_000;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Carrier::default()))
    }
}

/// Has a client for each scheme, so that no certificate is loaded unless it is needed.
#[derive(Default)]
struct Carrier {
    plain: OnceLock<Result<AsyncClient<HttpRequestBody>>>,
    secure: OnceLock<Result<AsyncClient<HttpRequestBody>>>,
}

impl Carrier {
    fn client_for(&self, uri: &Uri) -> Result<&AsyncClient<HttpRequestBody>, HttpError> {
        let slot = match uri.scheme_str() {
            Some("https") => &self.secure,
            _ => &self.plain,
        };
        let client = slot.get_or_init(|| http_client::async_client(uri));
        client
            .as_ref()
            .map_err(|error| failure(HttpErrorKind::Unknown, error))
    }
}

#[async_trait]
impl HttpService for Carrier {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let client = self.client_for(request.uri())?;
        let seconds_to_send = request.body().content_length() / MIN_BYTES_PER_SECOND;
        let time_limit = PATIENCE + Duration::from_secs(seconds_to_send as u64);

        let response = within(time_limit, client.request(request)).await?;
        let (head, body) = response.into_parts();
        // It would pass for any file that we ask after.
        if head.status.is_success() && http_client::is_html(&head.headers) {
            let problem = Error::new("the answer is a web page, so this is no bucket's endpoint");
            return Err(failure(HttpErrorKind::Unknown, &problem));
        }
        Ok(HttpResponse::from_parts(
            head,
            read_whole(body).await?.into(),
        ))
    }
}

// The trait asks for `Debug`.
impl fmt::Debug for Carrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Carrier").finish_non_exhaustive()
    }
}

async fn read_whole(mut body: Incoming) -> Result<Bytes, HttpError> {
    let mut bytes = Vec::new();
    while let Some(frame) = within(PATIENCE, async { body.frame().await.transpose() }).await? {
        if let Some(data) = frame.data_ref() {
            bytes.extend_from_slice(data);
        }
    }
    Ok(bytes.into())
}

/// Runs one step of an exchange. Each of our requests does no harm if it is made twice, so any
/// failure is of a kind that `object_store` tries again.
async fn within<T, E: std::error::Error>(
    time_limit: Duration,
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, HttpError> {
    match timeout(time_limit, step).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(failure(
            HttpErrorKind::Request,
            http_client::describe(&error),
        )),
        Err(_elapsed) => Err(failure(HttpErrorKind::Timeout, "no answer in time")),
    }
}

fn failure(kind: HttpErrorKind, reason: impl fmt::Display) -> HttpError {
    HttpError::new_boxed(kind, reason.to_string().into())
}
