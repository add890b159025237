//! Reads an MCP message from a span of someone else's, such as the official SDKs' and FastMCP's.
//!
//! Those have no whole messages. A request or a response is made up where the conventional attributes
//! hold all that it said, and is marked as left out where they do not.

use mcp_trace_core::json::{self, Object};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::mcp::outcome::Failure;
use mcp_trace_core::names;
use mcp_trace_core::record::{Change, Kind, Part, Payload, Record, Status, Text};
use serde_json::{Value, json};

use super::attributes::{self, SpanAttributes};

/// The JSON-RPC code of an error, under its older and its newer name.
const STATUS_CODES: [&str; 2] = [attributes::STATUS_CODE, "rpc.status_code"];
/// Where FastMCP names the user.
const END_USER: &str = "enduser.id";

/// Completes a row that has a method, and all that a span of ours would have given it.
pub(super) fn complete_message(rest: &mut SpanAttributes, record: &mut Record) {
    let method = record.method.clone().unwrap_or_default();
    rest.put(names::FOREIGN, true);
    if record.is_call() {
        record.tool = record.tool.take().or_else(|| tool_in_name(&record.name));
    }
    if record.user_id.is_none() {
        record.user_id = rest.get_str(END_USER).map(Text::from);
    }

    read_failure(rest, record);
    make_up_request(rest, record, &method);
    if record.kind == Kind::Request {
        make_up_response(rest, record);
        read_failure_in_response(record);
    }
}

/// The Python SDK's client has the tool only in its span's name: `MCP send tools/call add`.
fn tool_in_name(name: &str) -> Option<Text> {
    let (_, tool) = name.split_once(&format!("{} ", methods::TOOLS_CALL))?;
    Some(tool.into())
}

/// The conventions give a caller's own mistake a code and no error, but the call has failed.
fn read_failure(rest: &SpanAttributes, record: &mut Record) {
    if record.error_type.is_none() {
        record.error_type = STATUS_CODES.iter().find_map(|name| rest.get_text(name));
    }
    if record.error_type.is_some() {
        record.status = Status::Error;
    }
}

fn make_up_request(rest: &mut SpanAttributes, record: &mut Record, method: &str) {
    let mut params = Object::default();
    if let Some(tool) = &record.tool
        && let Some(arguments) = rest.take_string(attributes::ARGUMENTS)
    {
        params.text("name", tool).json("arguments", &arguments);
        if !is_json(&arguments) {
            record.flags.set(Part::Request, Change::Cut);
        }
    } else if method == methods::RESOURCES_READ
        && let Some(uri) = rest.get_str(names::RESOURCE_URI)
    {
        params.text("uri", uri);
    } else {
        record.flags.set(Part::Request, Change::Omitted);
        return;
    }

    let mut message = envelope(record);
    message
        .text("method", method)
        .json("params", params.finish());
    record.request = payload(
        message.finish(),
        record.flags.has(Part::Request, Change::Cut),
    );
}

fn make_up_response(rest: &mut SpanAttributes, record: &mut Record) {
    let Some(text) = rest.take_string(attributes::RESULT) else {
        record.flags.set(Part::Response, Change::Omitted);
        return;
    };
    // A back end or a limit has cut what begins as an object and is none.
    let is_cut = text.trim_start().starts_with('{') && !is_json(&text);
    if is_cut {
        record.flags.set(Part::Response, Change::Cut);
    }
    let result = if is_cut {
        text
    } else {
        as_result(text, record.status)
    };
    record.response = payload(envelope(record).json("result", result).finish(), is_cut);
}

fn read_failure_in_response(record: &mut Record) {
    let Some(failure) = record.response.bytes().and_then(Failure::of_bytes) else {
        return;
    };
    record.status = Status::Error;
    record.error_type.get_or_insert(failure.error_type.into());
    if record.error_message.is_none() {
        record.error_message = failure.message.map(Text::from);
    }
}

/// The attribute is meant to hold a call's whole result. Some give only its content, or its text.
fn as_result(text: String, status: Status) -> String {
    let is_content = |item: &Value| item["type"].is_string();
    let content = match serde_json::from_str(&text) {
        Ok(Value::Object(_)) => return text,
        Ok(Value::Array(items)) if !items.is_empty() && items.iter().all(is_content) => text,
        _ => json!([{"type": "text", "text": text}]).to_string(),
    };

    let mut result = Object::default();
    result.json("content", content);
    if status == Status::Error {
        result.json("isError", "true");
    }
    result.finish()
}

/// The beginning of a message. A request whose id was not noted gets that of its span.
fn envelope(record: &Record) -> Object {
    let id = match &record.request_id {
        Some(id) => id.to_string(),
        None => json::quote(&record.key.span.to_string()),
    };
    let mut message = Object::default();
    message.text("jsonrpc", "2.0").json("id", id);
    message
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// What was cut is no JSON, and so is kept as bytes.
fn payload(message: String, is_cut: bool) -> Payload {
    if is_cut {
        return Payload {
            raw: Some(message.into()),
            ..Payload::default()
        };
    }
    Payload {
        json: Some(message.into()),
        ..Payload::default()
    }
}
