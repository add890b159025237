//! A manager's HTTP API, which `docs/proxy.md` describes. Every route needs the token.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use mcp_trace_core::error::Result;
use mcp_trace_core::framing::MAX_MESSAGE_BYTES;
use mcp_trace_core::mcp::outcome;
use mcp_trace_core::record::Status;
use serde_json::{Value, json};

use super::managed::StopReason;
use super::running::RunningServer;
use crate::{flags, local};

pub(super) const DEFAULT_CALL_TIMEOUT: &str = "60s";

/// How long the server may take over each page of its tools.
const TOOL_PAGE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn router(running: Arc<RunningServer>) -> Router {
    Router::new()
        .route("/health", get(health))
        .route("/tools", get(list_tools))
        .route("/tool/{*name}", post(call_tool))
        .route("/marker", post(add_marker))
        .route("/stop", post(stop))
        .layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES))
        .layer(middleware::from_fn_with_state(
            running.clone(),
            require_token,
        ))
        .with_state(running)
}

async fn require_token(
    State(running): State<Arc<RunningServer>>,
    request: Request,
    next: Next,
) -> Response {
    match local::refuse_without_token(request.headers(), None, &running.address.token) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

async fn health(State(running): State<Arc<RunningServer>>) -> Response {
    let server = &running.server;
    let uptime_seconds = server.uptime().as_millis() as f64 / 1000.0;
    let body = json!({
        "status": "ok",
        "serverName": running.registration.name(),
        "port": running.address.port,
        "uptime": uptime_seconds,
        "pid": server.pid(),
        "calls": server.tool_calls(),
        "session": server.session_id(),
    });
    json_reply(StatusCode::OK, &body)
}

async fn list_tools(State(running): State<Arc<RunningServer>>) -> Response {
    reply_after_blocking(move || {
        let tools = running.server.list_tools(TOOL_PAGE_TIMEOUT)?;
        Ok(json!({"success": true, "tools": tools}))
    })
    .await
}

async fn call_tool(
    State(running): State<Arc<RunningServer>>,
    Path(name): Path<String>,
    Query(query): Query<HashMap<String, String>>,
    body: Bytes,
) -> Response {
    let Some(arguments) = arguments_in(&body) else {
        return bad_request("the body must be the tool's arguments, as a JSON object");
    };
    let timeout = query.get("timeout").map(String::as_str);
    let Ok(timeout) = flags::timeout(timeout.unwrap_or(DEFAULT_CALL_TIMEOUT)) else {
        return bad_request("write the timeout like 30s");
    };

    reply_after_blocking(move || {
        let response = running.server.call_tool(&name, &arguments, timeout)?;
        Ok(describe_response(&response))
    })
    .await
}

/// The JSON object in a body, as it is written. An empty body stands for no arguments.
fn arguments_in(body: &[u8]) -> Option<String> {
    let text = std::str::from_utf8(body.trim_ascii()).ok()?;
    if text.is_empty() {
        return Some("{}".into());
    }
    if !text.starts_with('{') || !mcp_trace_core::json::fits(text.as_bytes()) {
        return None;
    }
    Some(text.into())
}

fn describe_response(response: &Value) -> Value {
    let success = outcome::status_of(response) == Status::Ok;
    match &response["error"] {
        Value::Null => json!({"success": success, "result": response["result"]}),
        error => json!({"success": success, "result": null, "error": error}),
    }
}

async fn add_marker(body: Bytes) -> Response {
    let marker: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(label) = marker["label"].as_str() else {
        return bad_request("the body must be {\"label\": \"…\"}");
    };
    match marker["note"].as_str() {
        Some(note) => mcp_trace::current().marker_with_note(label, note),
        None => mcp_trace::marker(label),
    }
    json_reply(StatusCode::OK, &json!({"success": true}))
}

async fn stop(State(running): State<Arc<RunningServer>>) -> Response {
    reply_after_blocking(move || {
        running.shut_down(StopReason::Requested);
        running.server.announce_gone();
        Ok(json!({"success": true, "session": running.server.session_id()}))
    })
    .await
}

/// Runs work that waits for the server on a thread of its own, so that other requests go on.
async fn reply_after_blocking(work: impl FnOnce() -> Result<Value> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work).await {
        Ok(Ok(body)) => json_reply(StatusCode::OK, &body),
        Ok(Err(error)) => error_reply(StatusCode::BAD_GATEWAY, &error.to_string()),
        Err(panic) => error_reply(StatusCode::BAD_GATEWAY, &panic.to_string()),
    }
}

fn bad_request(message: &str) -> Response {
    error_reply(StatusCode::BAD_REQUEST, message)
}

fn error_reply(status: StatusCode, message: &str) -> Response {
    let body = json!({"success": false, "error": {"message": message}});
    json_reply(status, &body)
}

fn json_reply(status: StatusCode, body: &Value) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/json")];
    (status, headers, format!("{body}\n")).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_an_object_and_keep_their_spelling() {
        let long_number = r#"{"id": 12345678901234567890123}"#;
        assert_eq!(arguments_in(long_number.as_bytes()).unwrap(), long_number);
        assert_eq!(arguments_in(b" \n").unwrap(), "{}");
        assert_eq!(arguments_in(b"[1]"), None);
        assert_eq!(arguments_in(b"{\"a\":"), None);
    }

    #[test]
    fn both_kinds_of_error_are_no_success() {
        let describe = |response: Value| describe_response(&response);
        assert_eq!(
            describe(json!({"result": {}})),
            json!({"success": true, "result": {}})
        );
        assert_eq!(
            describe(json!({"result": {"isError": true}})),
            json!({"success": false, "result": {"isError": true}})
        );
        assert_eq!(
            describe(json!({"error": {"code": -32602}})),
            json!({"success": false, "result": null, "error": {"code": -32602}})
        );
    }
}
