//! The requests that the subcommands send to a manager's API.

use std::time::Duration;

use axum::http::{HeaderMap, Method};
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::http_client::{self, BlockingClient};
use mcp_trace_exporter::system::waiting_for;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::registry::Registration;

/// How long a manager may take, apart from the time that a tool is allowed.
pub(super) const TIMEOUT: Duration = Duration::from_secs(70);

const MAX_REPLY_BYTES: usize = 1 << 30;

pub(super) fn health(server: &Registration, timeout: Duration) -> Result<Value> {
    send(server, Method::GET, "/health", String::new(), timeout)
}

/// The definitions of all of the server's tools.
pub(super) fn list_tools(server: &Registration) -> Result<Vec<Value>> {
    let mut reply = send(server, Method::GET, "/tools", String::new(), TIMEOUT)?;
    match reply["tools"].take() {
        Value::Array(tools) => Ok(tools),
        _ => Ok(Vec::new()),
    }
}

/// The reply has `success`, `result`, and `error` if the server gave one.
pub(super) fn call_tool(
    server: &Registration,
    tool: &str,
    arguments: String,
    timeout: Duration,
) -> Result<Value> {
    let tool = utf8_percent_encode(tool, NON_ALPHANUMERIC);
    let path = format!("/tool/{tool}?timeout={}ms", timeout.as_millis());
    send(server, Method::POST, &path, arguments, timeout + TIMEOUT)
}

pub(super) fn add_marker(server: &Registration, label: &str, note: Option<&str>) -> Result<()> {
    let body = json!({"label": label, "note": note}).to_string();
    send(server, Method::POST, "/marker", body, TIMEOUT)?;
    Ok(())
}

/// Returns the id of the server's session, if it was recorded.
pub(super) fn stop(server: &Registration) -> Result<Option<String>> {
    let reply = send(server, Method::POST, "/stop", String::new(), TIMEOUT)?;
    Ok(reply["session"].as_str().map(String::from))
}

/// Returns the JSON of a successful reply.
fn send(
    server: &Registration,
    method: Method,
    path: &str,
    body: String,
    timeout: Duration,
) -> Result<Value> {
    let name = server.name();
    let address = server.address()?;
    let mut headers = HeaderMap::new();
    let bearer = format!("Bearer {}", address.token);
    http_client::set_header(&mut headers, "authorization", &bearer)?;
    let (uri, _) = http_client::parse_url(&format!("http://127.0.0.1:{}{path}", address.port))?;

    let client = BlockingClient::for_origin(&uri)?;
    let reply = waiting_for(format_args!("the server {name} to answer"), || {
        let reply = client.send(method, &uri, headers, body.into_bytes(), timeout)?;
        reply.collect(MAX_REPLY_BYTES)
    });
    if reply.is_err() {
        // If the manager has gone meanwhile, the registry has the better explanation.
        server.address()?;
    }
    let reply = reply.context(format_args!("the manager of {name} does not answer"))?;

    let status = reply.status();
    let body: Value = serde_json::from_slice(reply.body())
        .context(format_args!("the manager of {name} answered {status}"))?;
    if !status.is_success() {
        let message = body["error"]["message"].as_str().unwrap_or_default();
        bail!("{name}: {message}");
    }
    Ok(body)
}
