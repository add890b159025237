//! OTLP against a scripted receiver, and Tempo's documented replies. `tests/interop` has the
//! Collector and Jaeger.

mod accounts;
mod delivery;
mod metrics;
mod rate_limit;
mod receiver;
mod settings;
mod spans;
mod tempo;
mod variables;

use mcp_trace_core::record::Record;
use mcp_trace_reconstruct::Session;
use serde_json::Value;

pub use receiver::Receiver;
pub use tempo::{TENANT, tempo};

/// The session that the rows make, as `reconstruct` gives it in JSON.
fn rebuilt(rows: Vec<Record>) -> Value {
    serde_json::from_str(&Session::new(rows).to_json()).unwrap()
}
