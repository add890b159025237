//! An item of the `links` column as a span's link, and back.

use mcp_trace_core::ids::{SpanId, TraceId};
use opentelemetry_proto::tonic::trace::v1::span::Link;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::values::{from_attributes, span_id_bytes, to_attributes, trace_id_bytes};

/// An item of the `links` column.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredLink {
    trace_id: TraceId,
    span_id: SpanId,
    #[serde(default)]
    attributes: Map<String, Value>,
}

impl StoredLink {
    /// `None` for a link without valid ids.
    pub(super) fn from_link(link: Link) -> Option<Self> {
        Some(Self {
            trace_id: TraceId::from_slice(&link.trace_id)?,
            span_id: SpanId::from_slice(&link.span_id)?,
            attributes: from_attributes(link.attributes),
        })
    }

    pub(super) fn into_link(self) -> Link {
        Link {
            trace_id: trace_id_bytes(self.trace_id),
            span_id: span_id_bytes(self.span_id),
            attributes: to_attributes(self.attributes),
            ..Link::default()
        }
    }
}
