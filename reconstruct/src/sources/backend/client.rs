//! Asks a back end's HTTP API for JSON.

use std::time::Duration;

use http::{HeaderMap, Method, StatusCode, Uri};
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_exporter::http_client::{self, BlockingClient};
use mcp_trace_exporter::system::waiting_for;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::error::BackendError;
use crate::text::clip;

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 1 << 30;
/// How much of a refusal's body goes into the error.
const MAX_EXPLANATION_CHARS: usize = 300;

pub(super) struct BackendClient {
    client: BlockingClient,
    base_url: String,
    headers: HeaderMap,
}

impl BackendClient {
    pub(super) fn new(url: &str, given: &[(String, String)]) -> Result<Self, BackendError> {
        let (uri, mut headers) = http_client::parse_url(url).map_err(BackendError::InvalidUrl)?;
        http_client::set_header(&mut headers, "accept", "application/json")?;
        for (name, value) in given {
            http_client::set_header(&mut headers, name, value)?;
        }

        let origin = http_client::origin(&uri);
        Ok(Self {
            client: BlockingClient::for_origin(&uri)?,
            base_url: format!("{origin}{}", path_of_api(uri.path())),
            headers,
        })
    }

    /// The URL that the API's paths are added to. It holds no credential.
    pub(super) fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The JSON documents of a reply. "Not found" has none.
    pub(super) fn get(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<Value>, BackendError> {
        let base_url = &self.base_url;
        let uri = self.uri_for(path, query)?;
        let reply = waiting_for(format_args!("{base_url} to answer"), || {
            let headers = self.headers.clone();
            let reply = self
                .client
                .send(Method::GET, &uri, headers, Vec::new(), TIMEOUT)?;
            reply.collect(MAX_REPLY_BYTES)
        });
        let reply = reply.context(format_args!("cannot ask {base_url}"))?;

        let status = reply.status();
        match status {
            StatusCode::OK => {
                let documents = parse_documents(reply.body());
                Ok(documents.context(format_args!("{base_url}{path} gave no JSON"))?)
            }
            StatusCode::NOT_FOUND => Ok(Vec::new()),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let explanation = explanation(reply.body());
                let message = format!("{base_url} answered {status}: {explanation}");
                Err(BackendError::Unauthorized(Error::new(message)))
            }
            _ => {
                let explanation = explanation(reply.body());
                let message = format!("{base_url}{path} answered {status}: {explanation}");
                Err(BackendError::Other(Error::new(message)))
            }
        }
    }

    fn uri_for(&self, path: &str, query: &[(&str, &str)]) -> Result<Uri> {
        let mut url = format!("{}{path}", self.base_url);
        let mut separator = '?';
        for (name, value) in query {
            let value = utf8_percent_encode(value, NON_ALPHANUMERIC);
            url.push_str(&format!("{separator}{name}={value}"));
            separator = '&';
        }
        url.parse().context(&self.base_url)
    }
}

/// Jaeger streams a long answer as several documents. It answers a path that is not part of its
/// API with a web page, which has none.
fn parse_documents(body: &[u8]) -> serde_json::Result<Vec<Value>> {
    if !body.trim_ascii_start().starts_with(b"{") {
        return Ok(Vec::new());
    }
    serde_json::Deserializer::from_slice(body)
        .into_iter()
        .collect()
}

fn explanation(body: &[u8]) -> String {
    clip(String::from_utf8_lossy(body).trim(), MAX_EXPLANATION_CHARS)
}

/// An address that was copied from a browser ends with one of Jaeger's pages.
fn path_of_api(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    match path.rsplit_once("/trace/") {
        Some((base, id)) if id.chars().all(|digit| digit.is_ascii_hexdigit()) => base,
        _ => path.trim_end_matches("/search"),
    }
}
