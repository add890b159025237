//! A gRPC receiver with a rate limit, which it words as Tempo 2 does: with the status that others use
//! for "too large", and no advice to try again.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Full};
use mcp_trace_core::record::Record;
use mcp_trace_exporter::otlp::mapping::from_resource_spans;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use crate::support::*;

const BYTES_PER_SECOND: f64 = 2e6;
/// A flag and a length come before each gRPC message.
const FRAME_HEADER: [u8; 5] = [0; 5];
const GRPC: (&str, &str) = ("content-type", "application/grpc");

struct LimitedReceiver {
    /// The bytes that it would take now. They grow back, up to a second's worth.
    allowance: f64,
    last_request: Instant,
    refusals: usize,
    rows: Vec<Record>,
}

impl LimitedReceiver {
    fn receive(&mut self, body: Bytes) -> Response {
        let earned = self.last_request.elapsed().as_secs_f64() * BYTES_PER_SECOND;
        self.allowance = (self.allowance + earned).min(BYTES_PER_SECOND);
        self.last_request = Instant::now();

        let bytes = body.len();
        if bytes as f64 > self.allowance {
            self.refusals += 1;
            let words = format!(
                "RATE_LIMITED: ingestion rate limit (local: 2000000 bytes/s, burst: 2000000 bytes) \
                 exceeded while adding {bytes} bytes for user single-tenant"
            );
            return [GRPC, ("grpc-status", "8"), ("grpc-message", &words)].into_response();
        }

        self.allowance -= bytes as f64;
        let request = ExportTraceServiceRequest::decode(&body[FRAME_HEADER.len()..]).unwrap();
        self.rows
            .extend(from_resource_spans(request.resource_spans));
        accepted()
    }
}

fn accepted() -> Response {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from(0));
    let empty_message = Full::new(Bytes::from_static(&FRAME_HEADER));
    let body = empty_message.with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
    ([GRPC], Body::new(body)).into_response()
}

#[test]
fn a_rate_limit_delays_spans_and_cuts_none() {
    let receiver = Arc::new(Mutex::new(LimitedReceiver {
        allowance: 0.0,
        last_request: Instant::now(),
        refusals: 0,
        rows: Vec::new(),
    }));
    let shared = receiver.clone();
    let receive = async move |body: Bytes| shared.lock().unwrap().receive(body);
    let url = serve(
        axum::Router::new()
            .fallback(receive)
            .layer(DefaultBodyLimit::disable()),
    );

    let sandbox = Sandbox::new();
    let builder = sandbox.builder().otlp_endpoint(&url);
    let recorder = builder
        .otlp_protocol(mcp_trace::Protocol::Grpc)
        .build()
        .unwrap();
    let call = |n| ("t".into(), json!({"n": n}), "x".repeat(3000));
    record_calls(&recorder, (0..2502).map(call));
    wait_until("all spans are accepted", || {
        recorder.counters().spans_exported == 2504
    });

    let receiver = receiver.lock().unwrap();
    assert!(receiver.refusals > 0);
    assert_eq!(receiver.rows.len(), 2504);
    assert!(receiver.rows.iter().all(|row| row.flags.names().is_empty()));
}
