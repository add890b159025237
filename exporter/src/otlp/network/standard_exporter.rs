//! `http/protobuf` through the exporter of `opentelemetry-otlp`, for `mcp-trace export --otlp`.
//!
//! A server must not compile this unasked. Cargo's features are shared by a whole build, and that crate
//! picks its default protocol by its features. Ours would switch an application's own exporter
//! from gRPC to HTTP.

use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use mcp_trace_core::error::{Context, Result};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use opentelemetry_sdk::trace::SpanExporter;

use super::connection::ReceiverConnection;
use super::http::{Encoding, HttpTransport};
use crate::otlp::endpoint::Compression;
use crate::otlp::mapping::sdk;
use crate::otlp::transport::{Receipt, Refusal, Transport};
use crate::system::lock;

/// The exporter, with a client of ours beneath it.
pub(super) struct StandardExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    client: Arc<ObservingClient>,
}

impl StandardExporter {
    pub(super) fn new(
        connection: ReceiverConnection,
        compression: Option<Compression>,
    ) -> Result<Self> {
        let url = connection.label().to_owned();
        let client = Arc::new(ObservingClient {
            transport: HttpTransport {
                connection,
                encoding: Encoding::Protobuf,
                compression,
            },
            outcome: Mutex::new(None),
        });

        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
            .with_endpoint(url)
            .with_shared_http_client(client.clone())
            // The caller tries again, and can halve a batch that is too large.
            .with_retry_policy(RetryPolicy::disabled())
            .build()
            .context("cannot set up the OTLP exporter")?;
        Ok(Self { exporter, client })
    }
}

impl Transport for StandardExporter {
    fn send(&mut self, batch: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        let Some(resource) = sdk::resource_if_lossless(&batch) else {
            return self.client.transport.send_batch(batch);
        };

        self.exporter.set_resource(&resource);
        let result = futures_executor::block_on(self.exporter.export(sdk::to_span_data(batch)));

        let outcome = lock(&self.client.outcome).take();
        match (outcome, result) {
            (Some(outcome), _) => outcome,
            (None, Err(error)) => Err(Refusal::Final(error.to_string())),
            (None, Ok(())) => Err(Refusal::Final("the exporter made no request".into())),
        }
    }
}

/// Sends the exporter's requests, and keeps what the exporter would hide: the status,
/// `Retry-After` and partial success.
struct ObservingClient {
    transport: HttpTransport,
    /// How the last request ended.
    outcome: Mutex<Option<Result<Receipt, Refusal>>>,
}

#[async_trait]
impl HttpClient for ObservingClient {
    /// Only the request's body is used. The exporter adds the headers of `OTEL_*` variables
    /// whatever it is told, and those may be the credentials of another receiver.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let outcome = self.transport.send_encoded(request.into_body());
        let is_taken = outcome.is_ok();
        *lock(&self.outcome) = Some(outcome);

        if !is_taken {
            return Err("the batch was not taken".into());
        }
        Ok(Response::new(Bytes::new()))
    }
}

// The trait asks for `Debug`, and a derived one would print credentials.
impl fmt::Debug for ObservingClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ObservingClient").finish_non_exhaustive()
    }
}
