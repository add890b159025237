//! Sends rows through a transport, in batches that are sized in bytes. `retry` decides what follows
//! a refusal.

use std::time::Duration;

use mcp_trace_core::ids::SpanId;
use mcp_trace_core::record::Record;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;

use super::retry::{self, BatchLimits, BatchSize, Outage, RetryDecision};
use crate::otlp::Transport;
use crate::otlp::mapping::{group_spans, limit_values, to_span};

/// What became of the spans that are done with.
#[derive(Default)]
pub(super) struct SpanTally {
    pub(super) accepted: u64,
    pub(super) rejected: u64,
    /// The last thing that the receiver held against any of them.
    pub(super) complaint: Option<String>,
}

impl SpanTally {
    fn add(&mut self, spans: u64, rejected: u64, complaint: String) {
        // A receiver may claim to have rejected more than it was sent.
        let rejected = rejected.min(spans);
        self.accepted += spans - rejected;
        self.rejected += rejected;
        if rejected > 0 || !complaint.is_empty() {
            self.complaint = Some(complaint);
        }
    }
}

struct SpanBatch {
    spans: Vec<ResourceSpans>,
    size: BatchSize,
}

/// Sends rows until none is left or there is an outage. A row is taken out once it is accepted or
/// rejected for good.
pub(super) fn send_rows(
    transport: &mut dyn Transport,
    rows: &mut Vec<Record>,
    mut limits: BatchLimits,
    tally: &mut SpanTally,
) -> Result<(), Outage> {
    while !rows.is_empty() {
        let SpanBatch { spans, size } = first_batch(rows, limits);
        let sent = size.spans as u64;

        match transport.send(spans) {
            Ok(receipt) => tally.add(sent, receipt.rejected, receipt.message),
            Err(refusal) => match retry::decide(refusal, size, limits) {
                RetryDecision::Later(outage) => return Err(outage),
                RetryDecision::Smaller(smaller) => {
                    limits = smaller;
                    continue;
                }
                RetryDecision::Never(reason) => tally.add(sent, sent, reason),
            },
        }

        rows.drain(..size.spans);
        limits = limits.for_next_batch();
    }
    Ok(())
}

/// Turns as many of the first rows into spans as the limits allow, and at least one.
fn first_batch(rows: &[Record], limits: BatchLimits) -> SpanBatch {
    let mut spans = Vec::new();
    let mut bytes = 0;
    for row in rows {
        let mut span = to_span(row, limits.span_bytes);
        if let Some(max_chars) = limits.value_chars {
            limit_values(&mut span, max_chars);
        }
        let span_bytes = span.encoded_len();
        if !spans.is_empty() && bytes + span_bytes > limits.batch_bytes {
            break;
        }
        bytes += span_bytes;
        spans.push((row, span));
    }

    SpanBatch {
        size: BatchSize {
            spans: spans.len(),
            bytes,
        },
        spans: group_spans(spans),
    }
}

/// [`retry::pause`] with a random jitter.
pub(super) fn pause_after(outage: &Outage, earlier_failures: u32) -> Duration {
    // An id is the source of randomness that this crate already has.
    let SpanId(random) = SpanId::random();
    retry::pause(outage, earlier_failures, random as f64 / u64::MAX as f64)
}
