//! OTLP over gRPC, through tonic and the client that `opentelemetry-proto` generates.
//!
//! tonic frames, compresses and decodes. Its own `Channel` is not used, for two reasons. Its TLS
//! would turn on a rustls provider for the whole application. And it reports a broken connection
//! or a proxy's HTTP error as a gRPC status, often as one that must not be tried again.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
#[cfg(feature = "metrics")]
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
#[cfg(feature = "metrics")]
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, metrics_service_client::MetricsServiceClient,
};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use percent_encoding::percent_decode;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;
use tonic::codegen::Service;
use tonic::{Code, Status};

use super::connection::ReceiverConnection;
use super::replies;
use crate::otlp::endpoint::Compression;
use crate::otlp::transport::{Receipt, Refusal, Transport};

const CODE_HEADER: &str = "grpc-status";
const MESSAGE_HEADER: &str = "grpc-message";
const DETAILS_HEADER: &str = "grpc-status-details-bin";

/// Sends each batch as one call of `TraceService/Export`.
pub(crate) struct GrpcTransport {
    pub(super) connection: ReceiverConnection,
    pub(super) compression: Option<Compression>,
}

impl Transport for GrpcTransport {
    fn send(&mut self, resource_spans: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        let call = ExportCall::over(&self.connection);
        let mut client = TraceServiceClient::new(&call);
        if let Some(compression) = self.compression {
            client = client.send_compressed(encoding_of(compression));
        }

        let request = ExportTraceServiceRequest { resource_spans };
        let response = futures_executor::block_on(client.export(request));
        if let Some(refusal) = call.refusal.take() {
            return Err(refusal);
        }
        match response {
            Ok(response) => Ok(replies::receipt(response.into_inner())),
            // The status was `OK`, so the batch was taken, though the reply cannot be decoded.
            Err(_) => Ok(Receipt::default()),
        }
    }
}

#[cfg(feature = "metrics")]
impl GrpcTransport {
    pub(super) fn send_metrics(&self, request: ExportMetricsServiceRequest) -> Result<(), Refusal> {
        let call = ExportCall::over(&self.connection);
        let mut client = MetricsServiceClient::new(&call);
        if let Some(compression) = self.compression {
            client = client.send_compressed(encoding_of(compression));
        }

        // The SDK calls this inside an executor, and `futures_executor` refuses to run inside another.
        // The call has nothing to wait for, since our connection blocks.
        if client.export(request).now_or_never().is_none() {
            return Err(Refusal::later("the call did not finish"));
        }
        call.refusal.take().map_or(Ok(()), Err)
    }
}

fn encoding_of(compression: Compression) -> CompressionEncoding {
    match compression {
        Compression::Gzip => CompressionEncoding::Gzip,
        Compression::Zstd => CompressionEncoding::Zstd,
    }
}

/// Carries one call of tonic's over our connection.
struct ExportCall<'a> {
    connection: &'a ReceiverConnection,
    /// Why the batch was not taken. tonic would pass on only a `Status`.
    refusal: Cell<Option<Refusal>>,
}

impl<'a> ExportCall<'a> {
    fn over(connection: &'a ReceiverConnection) -> Self {
        Self {
            connection,
            refusal: Cell::new(None),
        }
    }

    /// Returns the framed message of the reply, if the status is `OK`. It blocks the thread, which
    /// runs no other future.
    async fn exchange(&self, request: Request<Body>) -> Result<Bytes, Refusal> {
        let (head, body) = request.into_parts();
        let body = match body.collect().await {
            Ok(body) => body.to_bytes(),
            Err(status) => return Err(Refusal::Final(status.message().into())),
        };

        let reply = self.connection.post(head.headers, body)?;
        replies::check_http_status(&reply)?;

        let (head, message) = reply.into_parts();
        let Some(status) = read_status(&head.headers) else {
            // Something on the way has cut the reply short.
            return Err(Refusal::later("gRPC status missing"));
        };
        replies::check_grpc_status(&status)?;
        Ok(message)
    }
}

impl<'a> Service<Request<Body>> for &'a ExportCall<'a> {
    type Response = Response<Body>;
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Status>> + 'a>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let call = *self;
        Box::pin(async move {
            match call.exchange(request).await {
                Ok(message) => successful_response(message),
                Err(refusal) => {
                    call.refusal.set(Some(refusal));
                    Err(Status::aborted("the batch was not taken"))
                }
            }
        })
    }
}

/// A reply for tonic to decode: the message, and then the status `OK` as trailers.
fn successful_response(message: Bytes) -> Result<Response<Body>, Status> {
    let mut trailers = HeaderMap::new();
    Status::ok("").add_header(&mut trailers)?;
    let body = Full::new(message).with_trailers(async { Some(Ok(trailers)) });
    Ok(Response::new(Body::new(body)))
}

/// The status in a reply's headers and trailers. tonic's own reader will not do: it takes a
/// malformed code or message for a final refusal, and panics on details that are not base64.
fn read_status(headers: &HeaderMap) -> Option<Status> {
    let code: u8 = headers.get(CODE_HEADER)?.to_str().ok()?.parse().ok()?;
    let message = headers.get(MESSAGE_HEADER).map(HeaderValue::as_bytes);
    let details = headers.get(DETAILS_HEADER).and_then(decode_details);
    Some(Status::with_details(
        Code::from_i32(code.into()),
        percent_decode(message.unwrap_or_default()).decode_utf8_lossy(),
        details.unwrap_or_default(),
    ))
}

/// gRPC allows base64 with or without padding.
fn decode_details(header: &HeaderValue) -> Option<Bytes> {
    let text = header.to_str().ok()?.trim_end_matches('=');
    let details = BASE64_STANDARD_NO_PAD.decode(text).ok()?;
    Some(details.into())
}
