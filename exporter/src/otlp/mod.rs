//! Sending spans from the journal, so that an outage only delays them.

mod config;
mod exporters;
pub mod mapping;
#[cfg(feature = "http")]
mod wire;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use config::{Endpoint, Protocol, Sampling, parse_pairs};

use crate::otlp::mapping::proto::trace::v1::ResourceSpans;
use mcp_trace_core::capture::Capture;
use mcp_trace_core::ids::stable_hash;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Status};

/// What a journal's header says about OTLP: enough for another process to go on, and no credential.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Route {
    /// A hash of the destination. A process with the same one takes over the backlog.
    pub(crate) destination: String,
    pub(crate) label: String,
    pub(crate) capture: Capture,
    /// The share of sessions that is sent.
    ratio: f64,
}

impl Route {
    pub(crate) fn carries(&self, record: &Record) -> bool {
        let sampled = Sampling(self.ratio).keeps(record.session());
        let good_ping = record.method.as_deref() == Some("ping")
            && record.kind == Kind::Request
            && record.status == Status::Ok;
        sampled
            && !good_ping
            && !(record.kind == Kind::Span && record.attribute(names::LOCAL).is_some())
    }
}

/// Why a batch was not taken.
pub(crate) enum Refusal {
    /// It may be taken later, and the receiver may have said when.
    Later(String, Option<Duration>),
    /// It may be taken in smaller parts.
    #[cfg_attr(
        not(feature = "http"),
        expect(dead_code, reason = "only a receiver can tell")
    )]
    TooLarge(String),
    /// It will never be taken.
    Final(String),
}

/// What a receiver that took a batch said about it.
#[derive(Default)]
pub(crate) struct Receipt {
    pub(crate) rejected: u64,
    pub(crate) message: String,
}

pub(crate) trait Transport: Send {
    fn send(&mut self, spans: Vec<ResourceSpans>) -> Result<Receipt, Refusal>;
}

/// Where spans are sent, and how much of them.
pub struct Remote {
    pub(crate) route: Route,
    pub(crate) transport: Box<dyn Transport>,
}

impl Remote {
    fn new(destination: &str, label: String, transport: impl Transport + 'static) -> Self {
        let destination = format!("{:016x}", stable_hash(destination.as_bytes()));
        Self {
            route: Route {
                destination,
                label,
                capture: Capture::Full,
                ratio: 1.0,
            },
            transport: Box::new(transport),
        }
    }

    /// Sends less content, or fewer sessions, than are stored.
    pub fn limited(mut self, capture: Capture, sampling: Sampling) -> Self {
        (self.route.capture, self.route.ratio) = (capture, sampling.0);
        self
    }
}
