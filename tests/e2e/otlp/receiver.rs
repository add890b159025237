//! An OTLP receiver on loopback, whose replies a test can script.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use mcp_trace_core::record::Record;
use mcp_trace_exporter::otlp::mapping::from_resource_spans;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::support::{serve, wait_until};

pub struct Reply {
    status: StatusCode,
    body: Vec<u8>,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status: StatusCode::from_u16(status).unwrap(),
            body: Vec::new(),
        }
    }

    pub fn saying(status: u16, words: &str) -> Self {
        Self {
            body: words.into(),
            ..Self::empty(status)
        }
    }

    pub fn accepting(body: Vec<u8>) -> Self {
        Self {
            status: StatusCode::OK,
            body,
        }
    }
}

#[derive(Default)]
pub struct ReceiverState {
    /// Makes it answer every request with 503.
    pub is_down: bool,
    /// Makes it answer a larger request with 413.
    pub max_bytes: Option<usize>,
    /// The replies to give before accepting.
    script: VecDeque<Reply>,

    /// The bodies that it accepted.
    pub bodies: Vec<Bytes>,
    /// The number of requests, refused ones included.
    pub requests: usize,
    /// The headers of the latest request.
    pub headers: HeaderMap,
}

impl ReceiverState {
    fn receive(&mut self, headers: HeaderMap, body: Bytes) -> Reply {
        self.requests += 1;
        self.headers = headers;

        if self.is_down {
            return Reply::empty(503);
        }
        if self.max_bytes.is_some_and(|limit| body.len() > limit) {
            return Reply::empty(413);
        }

        let reply = self.script.pop_front().unwrap_or(Reply::empty(200));
        if reply.status == StatusCode::OK {
            self.bodies.push(body);
        }
        reply
    }
}

pub struct Receiver {
    pub url: String,
    pub state: Arc<Mutex<ReceiverState>>,
}

impl Receiver {
    pub fn start() -> Self {
        let state = Arc::<Mutex<ReceiverState>>::default();
        let handler_state = state.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| {
            let reply = handler_state.lock().unwrap().receive(headers, body);
            (reply.status, reply.body)
        };

        let app = axum::Router::new()
            .route("/v1/traces", axum::routing::post(receive))
            .layer(DefaultBodyLimit::disable());
        Self {
            url: serve(app),
            state,
        }
    }

    /// Forgets all that it was told and sent, and gives these replies next.
    pub fn start_over_with(&self, script: Vec<Reply>) {
        *self.state.lock().unwrap() = ReceiverState {
            script: script.into(),
            ..ReceiverState::default()
        };
    }

    fn requests(&self) -> Vec<ExportTraceServiceRequest> {
        let state = self.state.lock().unwrap();
        state
            .bodies
            .iter()
            .map(|body| ExportTraceServiceRequest::decode(body.clone()).unwrap())
            .collect()
    }

    pub fn spans(&self) -> Vec<Span> {
        self.requests()
            .into_iter()
            .flat_map(|request| request.resource_spans)
            .flat_map(|group| group.scope_spans)
            .flat_map(|scoped| scoped.spans)
            .collect()
    }

    pub fn rows(&self) -> Vec<Record> {
        self.requests()
            .into_iter()
            .flat_map(|request| from_resource_spans(request.resource_spans))
            .collect()
    }

    /// Waits for the end of a session, and returns all rows.
    pub fn wait_for_end(&self) -> Vec<Record> {
        wait_until("the session's end arrives", || {
            self.rows().iter().any(|row| row.is_event("session.end"))
        });
        self.rows()
    }

    /// Like [`Self::wait_for_end`], and returns only the calls.
    pub fn wait_for_calls(&self) -> Vec<Record> {
        let mut rows = self.wait_for_end();
        rows.retain(Record::is_call);
        rows
    }
}
