//! OTLP over HTTP and gRPC, with the specification's rules on what to try again.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Uri};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;

use super::mapping::proto::trace::v1::ResourceSpans;
use super::mapping::write_otlp_json;
use super::{Endpoint, Protocol, Receipt, Refusal, Remote, Transport};
use crate::http_client::{self, BlockingClient, Tls};
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 4 << 20;

impl Endpoint {
    /// Checks the settings. Nothing is sent, and no certificate is loaded, until there is a span.
    pub fn connect(self) -> Result<Remote> {
        let grpc = self.protocol == Protocol::Grpc;
        if grpc && !cfg!(feature = "grpc") {
            bail!(
                "OTLP over gRPC needs the `grpc` feature of mcp-trace; or use http/protobuf, usually on port 4318"
            );
        }
        let base = match self.url.as_deref().map(str::trim) {
            None => format!("http://localhost:{}", if grpc { 4317 } else { 4318 }),
            Some(url) if grpc && !url.contains("://") => {
                format!("{}://{url}", if self.insecure { "http" } else { "https" })
            }
            Some(url) => url.into(),
        };
        let (mut uri, mut headers) = http_client::parse_url(&base).context("the OTLP endpoint")?;
        let path = match uri.path().trim_end_matches('/') {
            _ if grpc => "/opentelemetry.proto.collector.trace.v1.TraceService/Export".into(),
            path if self.url_is_exact || path.ends_with("/v1/traces") => uri.path().into(),
            path => format!("{path}/v1/traces"),
        };
        let origin = http_client::origin(&uri);
        let label = if grpc {
            origin.clone()
        } else {
            format!("{origin}{path}")
        };
        uri = format!(
            "{origin}{path}{}",
            uri.query()
                .map_or(String::new(), |query| format!("?{query}"))
        )
        .parse()
        .context(&label)?;

        let content_type = match self.protocol {
            Protocol::HttpProtobuf => "application/x-protobuf",
            Protocol::HttpJson => "application/json",
            Protocol::Grpc => "application/grpc",
        };
        let mut own = vec![
            ("content-type", content_type),
            (
                "user-agent",
                concat!("mcp-trace/", env!("CARGO_PKG_VERSION")),
            ),
        ];
        own.extend(grpc.then_some(("te", "trailers")));
        own.extend(self.gzip.then_some((
            if grpc {
                "grpc-encoding"
            } else {
                "content-encoding"
            },
            "gzip",
        )));
        for (name, value) in own.into_iter().chain(
            self.headers
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str())),
        ) {
            http_client::set_header(&mut headers, name, value)?;
        }
        let tls = Tls {
            roots: self.certificate.clone(),
            identity: self.client_certificate.clone().zip(self.client_key.clone()),
        };
        for path in [
            &self.certificate,
            &self.client_certificate,
            &self.client_key,
        ]
        .into_iter()
        .flatten()
        {
            std::fs::File::open(path).cannot("read", path)?;
        }
        // One address can serve several tenants, and a backlog must not reach the wrong one.
        let tenant = headers
            .get("x-scope-orgid")
            .and_then(|tenant| tenant.to_str().ok())
            .unwrap_or_default();
        let destination = format!("{label} {tenant}");
        Ok(Remote::new(
            &destination,
            label,
            Wire {
                endpoint: self,
                uri,
                headers,
                tls,
                client: None,
            },
        ))
    }
}

struct Wire {
    endpoint: Endpoint,
    uri: Uri,
    headers: HeaderMap,
    tls: Tls,
    client: Option<BlockingClient>,
}

impl Wire {
    fn body(&self, resource_spans: Vec<ResourceSpans>) -> std::io::Result<Vec<u8>> {
        let mut body = match self.endpoint.protocol {
            Protocol::HttpJson => write_otlp_json(&resource_spans).to_string().into_bytes(),
            _ => ExportTraceServiceRequest { resource_spans }.encode_to_vec(),
        };
        if self.endpoint.gzip {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&body)?;
            body = encoder.finish()?;
        }
        if self.endpoint.protocol == Protocol::Grpc {
            body.splice(
                ..0,
                [u8::from(self.endpoint.gzip)]
                    .into_iter()
                    .chain((body.len() as u32).to_be_bytes()),
            );
        }
        Ok(body)
    }

    fn exchange(&mut self, body: Vec<u8>) -> Result<http::Response<Bytes>> {
        let client = match self.client.take() {
            Some(client) => client,
            None => BlockingClient::new(
                &self.uri,
                &self.tls,
                self.endpoint.protocol == Protocol::Grpc,
            )?,
        };
        let timeout = self.endpoint.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let reply = client
            .send(Method::POST, &self.uri, self.headers.clone(), body, timeout)?
            .collect(MAX_REPLY_BYTES)?;
        // After a failure the next attempt gets new connections: a stalled one would otherwise be used again.
        self.client = Some(client);
        Ok(reply)
    }
}

impl Transport for Wire {
    fn send(&mut self, spans: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        let body = self
            .body(spans)
            .map_err(|error| Refusal::Final(error.to_string()))?;
        let had_connection = self.client.is_some();
        let reply = match had_connection.then(|| body.clone()) {
            // The runtime stands still between batches, so it learns only now that an idle connection was closed.
            Some(again) => self.exchange(body).or_else(|error| {
                if error.to_string().contains(http_client::TIMED_OUT) {
                    Err(error)
                } else {
                    self.exchange(again)
                }
            }),
            None => self.exchange(body),
        };
        let reply = reply.map_err(|error| Refusal::Later(error.to_string(), None))?;
        check_http(&reply)?;
        let partial = match self.endpoint.protocol {
            Protocol::HttpJson => return Ok(json_receipt(reply.body())),
            Protocol::HttpProtobuf => ExportTraceServiceResponse::decode(&reply.body()[..]),
            Protocol::Grpc => {
                check_grpc(reply.headers())?;
                ExportTraceServiceResponse::decode(reply.body().get(5..).unwrap_or_default())
            }
        };
        let partial = partial
            .unwrap_or_default()
            .partial_success
            .unwrap_or_default();
        Ok(Receipt {
            rejected: partial.rejected_spans.max(0) as u64,
            message: partial.error_message,
        })
    }
}

fn json_receipt(body: &[u8]) -> Receipt {
    let partial =
        &serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default()["partialSuccess"];
    let rejected = partial["rejectedSpans"]
        .to_string()
        .trim_matches('"')
        .parse()
        .unwrap_or(0);
    Receipt {
        rejected,
        message: partial["errorMessage"].as_str().unwrap_or_default().into(),
    }
}

/// `google.rpc.Status`, with the one kind of detail that matters here.
#[derive(Message)]
struct RpcStatus {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Detail>,
}

#[derive(Message)]
struct Detail {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint32, tag = "2")]
    nanos: u32,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn check_http(reply: &http::Response<Bytes>) -> Result<(), Refusal> {
    if reply.status().is_success() {
        return Ok(());
    }
    let detail = RpcStatus::decode(&reply.body()[..]).map(|status| status.message);
    let detail: String = detail
        .unwrap_or_else(|_| String::from_utf8_lossy(reply.body()).into())
        .chars()
        .take(200)
        .collect();
    let reason = format!("HTTP {} {}", reply.status(), detail.trim());
    Err(match reply.status().as_u16() {
        429 | 502..=504 => Refusal::Later(
            reason,
            header(reply.headers(), "retry-after").and_then(retry_after),
        ),
        413 => Refusal::TooLarge(reason),
        // The Collector answers an oversized body with 400.
        400 if detail.contains("too large") => Refusal::TooLarge(reason),
        401 | 403 => Refusal::Final(format!(
            "{reason}; set credentials in OTEL_EXPORTER_OTLP_HEADERS"
        )),
        _ => Refusal::Final(reason),
    })
}

fn retry_after(text: &str) -> Option<Duration> {
    text.trim()
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| {
            let time = chrono::DateTime::parse_from_rfc2822(text)
                .ok()?
                .timestamp_micros();
            Some(Duration::from_micros(
                (time - crate::system::now()).max(0) as u64
            ))
        })
}

fn check_grpc(trailers: &HeaderMap) -> Result<(), Refusal> {
    use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
    let message =
        percent_encoding::percent_decode_str(header(trailers, "grpc-message").unwrap_or_default());
    let code = header(trailers, "grpc-status").and_then(|code| code.parse::<u8>().ok());
    let reason = format!(
        "gRPC status {} {}",
        code.map_or("missing".into(), |c| c.to_string()),
        message.decode_utf8_lossy()
    );
    let delay = header(trailers, "grpc-status-details-bin").and_then(|details| {
        let status = RpcStatus::decode(
            &BASE64_STANDARD_NO_PAD
                .decode(details.trim_end_matches('='))
                .ok()?[..],
        )
        .ok()?;
        let retry = status
            .details
            .iter()
            .find(|detail| detail.type_url.ends_with("google.rpc.RetryInfo"))?;
        let delay = RetryInfo::decode(&retry.value[..])
            .ok()?
            .delay
            .unwrap_or_default();
        Some(
            Duration::from_secs(delay.seconds)
                .saturating_add(Duration::from_nanos(delay.nanos.into())),
        )
    });
    match (code, delay) {
        (Some(0), _) => Ok(()),
        // CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE, DATA_LOSS; RESOURCE_EXHAUSTED with a delay.
        (Some(1 | 4 | 10 | 11 | 14 | 15) | None, _) | (Some(8), Some(_)) => {
            Err(Refusal::Later(reason, delay))
        }
        (Some(8), None) => Err(Refusal::TooLarge(reason)),
        _ => Err(Refusal::Final(reason)),
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    fn grpc(code: &str, delay: Option<Delay>) -> Result<(), Refusal> {
        let mut trailers = HeaderMap::new();
        http_client::set_header(&mut trailers, "grpc-status", code).unwrap();
        if delay.is_some() {
            let type_url = "type.googleapis.com/google.rpc.RetryInfo".into();
            let details = vec![Detail {
                type_url,
                value: RetryInfo { delay }.encode_to_vec(),
            }];
            let status = BASE64_STANDARD.encode(
                RpcStatus {
                    message: String::new(),
                    details,
                }
                .encode_to_vec(),
            );
            http_client::set_header(&mut trailers, "grpc-status-details-bin", &status).unwrap();
        }
        check_grpc(&trailers)
    }

    #[test]
    fn an_exhausted_grpc_server_is_tried_again_only_if_it_says_when() {
        assert!(grpc("0", None).is_ok());
        assert!(matches!(grpc("14", None), Err(Refusal::Later(_, None))));
        assert!(matches!(grpc("3", None), Err(Refusal::Final(_))));
        assert!(matches!(grpc("8", None), Err(Refusal::TooLarge(_))));
        let throttled = grpc(
            "8",
            Some(Delay {
                seconds: 2,
                nanos: 500_000_000,
            }),
        );
        assert!(
            matches!(throttled, Err(Refusal::Later(_, Some(delay))) if delay == Duration::from_millis(2500))
        );
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(retry_after("3"), Some(Duration::from_secs(3)));
        assert_eq!(
            retry_after("Wed, 21 Oct 2015 07:28:00 GMT"),
            Some(Duration::ZERO)
        );
        assert_eq!(retry_after("soon"), None);
    }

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
