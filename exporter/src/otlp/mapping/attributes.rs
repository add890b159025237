//! The attributes that stand for a row's columns, and a span's attributes while they are mapped.

use mcp_trace_core::names;
use mcp_trace_core::record::Text;
use serde_json::{Map, Value};

// Names from the OpenTelemetry conventions.
pub(super) const SESSION_ID: &str = "session.id";
pub(super) const MCP_SESSION_ID: &str = names::MCP_SESSION_ID;
pub(super) const USER_ID: &str = names::USER_ID;
pub(crate) const METHOD: &str = "mcp.method.name";
pub(crate) const TOOL: &str = "gen_ai.tool.name";
pub(crate) const OPERATION: &str = "gen_ai.operation.name";
pub(super) const REQUEST_ID: &str = "jsonrpc.request.id";
pub(super) const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub(super) const RESULT: &str = "gen_ai.tool.call.result";
pub(crate) const ERROR_TYPE: &str = "error.type";
pub(crate) const STATUS_CODE: &str = "rpc.response.status_code";

// Names of ours, for what the conventions leave out.
pub(super) const KIND: &str = "mcp_trace.type";
pub(super) const STATUS: &str = "mcp_trace.status";
pub(super) const RECORDING_ID: &str = "mcp_trace.recording_id";
pub(super) const WRITER_ID: &str = "mcp_trace.writer_id";
pub(super) const SEQ: &str = "mcp_trace.seq";
pub(super) const END_SEQ: &str = "mcp_trace.end_seq";
pub(super) const DURATION_MS: &str = "mcp_trace.duration_ms";
pub(super) const FLAGS: &str = "mcp_trace.flags";
/// The id as JSON, since the conventional attribute does not tell `1` from `"1"`.
pub(super) const EXACT_REQUEST_ID: &str = "mcp_trace.request_id";
/// The column as it is, also where the conventions see no error.
pub(super) const EXACT_ERROR_TYPE: &str = "mcp_trace.error_type";
/// The message of an error that the span's status does not show.
pub(super) const ERROR_MESSAGE: &str = "mcp_trace.error_message";

/// A span's attributes. Columns are put in on the way to a span, and taken out on the way back.
/// The rest is the row's `attributes` column.
pub(super) struct SpanAttributes {
    values: Map<String, Value>,
}

impl SpanAttributes {
    pub(super) fn new(values: Map<String, Value>) -> Self {
        Self { values }
    }

    pub(super) fn into_map(self) -> Map<String, Value> {
        self.values
    }

    pub(super) fn put(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.into(), value.into());
    }

    pub(super) fn put_optional(&mut self, name: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.put(name, value);
        }
    }

    pub(super) fn put_unless_empty(&mut self, name: &str, text: &str) {
        if !text.is_empty() {
            self.put(name, text);
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub(super) fn get_str(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }

    /// A string, or a number as one.
    pub(super) fn get_text(&self, name: &str) -> Option<Text> {
        match self.values.get(name)? {
            Value::String(text) => Some(text.as_str().into()),
            other => Some(other.to_string().into()),
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.values.remove(name);
    }

    /// A value that is no string is given as JSON.
    pub(super) fn take_string(&mut self, name: &str) -> Option<String> {
        match self.values.remove(name)? {
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }

    pub(super) fn take_text(&mut self, name: &str) -> Option<Text> {
        self.take_string(name).map(Text::from)
    }

    pub(super) fn take_integer(&mut self, name: &str) -> Option<i64> {
        self.values.remove(name)?.as_i64()
    }

    pub(super) fn take_float(&mut self, name: &str) -> Option<f64> {
        self.values.remove(name)?.as_f64()
    }
}
