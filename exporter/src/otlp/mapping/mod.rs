//! A [`Record`](mcp_trace_core::record::Record) as an OpenTelemetry span, and back.

mod json;
mod sdk;
mod span;
mod values;

pub use json::{read_otlp_json, write_otlp_json};
pub(crate) use sdk::{to_resource, to_span_data};
pub use span::{from_resource_spans, to_resource_spans};
pub(crate) use span::{group_spans, to_span};

pub(crate) use opentelemetry_proto::tonic as proto;
