//! Carries the exporter's requests over our connection, which has the address, the credentials and the
//! certificates, and says what went wrong.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};

use crate::monitor::{Monitor, Topic};
use crate::otlp::network::MetricsTransport;

pub(super) struct MetricsSender {
    transport: MetricsTransport,
    monitor: Arc<Monitor>,
}

impl MetricsSender {
    pub(super) fn new(transport: MetricsTransport, monitor: Arc<Monitor>) -> Self {
        Self { transport, monitor }
    }
}

#[async_trait]
impl HttpClient for MetricsSender {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // The HTTP client's own spans and logs would reach the application's layers, and come back to us.
        let muted = tracing::Dispatch::none();
        let sent =
            tracing::dispatcher::with_default(&muted, || self.transport.send(request.into_body()));
        if let Err(error) = sent {
            self.monitor.report(Topic::Metrics, &error);
            return Err(error.into());
        }
        Ok(Response::new(Bytes::new()))
    }
}

// The trait asks for `Debug`, and a derived one would print credentials.
impl fmt::Debug for MetricsSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricsSender").finish_non_exhaustive()
    }
}
