//! A [`Record`](mcp_trace_core::record::Record) as an OpenTelemetry span, and back.
//!
//! Names and status follow the OpenTelemetry conventions for MCP. Attributes named `mcp_trace.*`
//! carry whatever else it takes to restore the row. `to_span` and `from_span` are each other's
//! reverse, so a change to one needs a change to the other.

pub(super) mod attributes;
mod content;
mod foreign;
mod from_span;
mod groups;
mod jaeger_reader;
mod json_reader;
mod json_writer;
mod length_limit;
mod links;
pub(super) mod sdk;
mod to_span;
mod values;

use mcp_trace_core::record::Direction;

pub use groups::from_resource_spans;
pub(crate) use groups::group_spans;
pub use json_reader::rows_from_json;
pub(super) use json_writer::batch_to_json;
pub use json_writer::write_rows_as_json;
pub(crate) use length_limit::limit_values;
#[cfg(feature = "metrics")]
pub(super) use to_span::conventional_error_type;
pub(crate) use to_span::to_span;

/// The instrumentation scope of the spans that mcp-trace records.
pub(super) const OWN_SCOPE: &str = "mcp-trace";

/// The direction of the messages that a tap's own process sends. A row's direction is always seen
/// from the server.
fn direction_of_sent(is_client_tap: bool) -> Direction {
    if is_client_tap {
        Direction::Inbound
    } else {
        Direction::Outbound
    }
}
