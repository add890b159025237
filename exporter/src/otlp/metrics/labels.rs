//! Which series a row counts in.
//!
//! A client chooses the names of methods, tools and prompts, and each new name would be a new series.
//! So only so many get one, and all others share `_OTHER`. The SDK's limit of 2,000 series stands
//! behind that.

use std::collections::{HashMap, HashSet};

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Status};
use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;

use crate::otlp::mapping::attributes::{ERROR_TYPE, METHOD, OPERATION, STATUS_CODE, TOOL};
use crate::otlp::mapping::conventional_error_type;

/// The conventions' word for a value that is left out.
const OTHER: &str = "_OTHER";
/// The most values of one label with which the server has answered a request well.
const MAX_PROVEN: usize = 200;
/// The most others. They have their own limit, so that made-up names take no real one's place.
const MAX_UNPROVEN: usize = 20;

const PROMPT: &str = "gen_ai.prompt.name";
/// The attributes that say how a client is connected.
const CONNECTION_ATTRIBUTES: [&str; 4] = [
    names::PROTOCOL_VERSION,
    "network.transport",
    "network.protocol.name",
    "network.protocol.version",
];

/// Whether a value is known to mean something to the server.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Proven,
    Unproven,
}

/// The values of one label that have a series.
#[derive(Default)]
struct KnownValues {
    proven: HashSet<String>,
    unproven: HashSet<String>,
}

impl KnownValues {
    fn admits(&mut self, value: &str, standing: Standing) -> bool {
        if self.proven.contains(value) || self.unproven.contains(value) {
            return true;
        }
        let (values, limit) = match standing {
            Standing::Proven => (&mut self.proven, MAX_PROVEN),
            Standing::Unproven => (&mut self.unproven, MAX_UNPROVEN),
        };
        values.len() < limit && values.insert(value.into())
    }
}

#[derive(Default)]
pub(super) struct Labels {
    by_name: HashMap<&'static str, KnownValues>,
}

impl Labels {
    pub(super) fn of_connection(&mut self, row: &Record) -> Vec<KeyValue> {
        let mut labels = Vec::new();
        for name in CONNECTION_ATTRIBUTES {
            if let Some(value) = row.attribute_text(name) {
                labels.push(self.label(name, &value, Standing::Unproven));
            }
        }
        labels
    }

    pub(super) fn of_operation(&mut self, row: &Record) -> Vec<KeyValue> {
        // A notification succeeds whatever its name is.
        let standing = if row.kind == Kind::Request && row.status == Status::Ok {
            Standing::Proven
        } else {
            Standing::Unproven
        };
        let method = row.method.as_deref().unwrap_or_default();
        let mut labels = vec![if methods::is_standard(method) {
            KeyValue::new(METHOD, method.to_owned())
        } else {
            self.label(METHOD, method, standing)
        }];

        if row.is_call() {
            labels.push(KeyValue::new(OPERATION, "execute_tool"));
        }
        if let Some(tool) = &row.tool {
            labels.push(self.label(TOOL, tool, standing));
        }
        if let Some(prompt) = row.attribute_text(PROMPT) {
            labels.push(self.label(PROMPT, &prompt, standing));
        }
        if let Some(error_type) = conventional_error_type(row, SpanKind::Server) {
            labels.push(self.label(ERROR_TYPE, error_type, Standing::Unproven));
        }
        if let Some(code) = row.attribute_text(STATUS_CODE) {
            labels.push(self.label(STATUS_CODE, &code, Standing::Unproven));
        }
        labels
    }

    fn label(&mut self, name: &'static str, value: &str, standing: Standing) -> KeyValue {
        if self
            .by_name
            .entry(name)
            .or_default()
            .admits(value, standing)
        {
            return KeyValue::new(name, value.to_owned());
        }
        KeyValue::new(name, OTHER)
    }
}

pub(super) fn of_session_end(end: &Record) -> Option<KeyValue> {
    end.is_crash().then(|| KeyValue::new(ERROR_TYPE, "crash"))
}
