//! The background process that keeps one server alive, and its local HTTP API.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path as UrlPath, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::framing::MAX_MESSAGE_BYTES;
use mcp_trace_core::mcp::methods;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::Launch;
use super::managed::Managed;
use super::registry::{Entry, Slot};
use crate::{flags, local, output};

pub(super) const DEFAULT_CALL_TIMEOUT: &str = "60s";

/// What `server start` hands over on stdin, where no other user can see it.
#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub(super) launch: Launch,
    pub(super) goal: Option<String>,
    pub(super) timeout: Duration,
}

struct Daemon {
    slot: Slot,
    entry: Entry,
    server: Arc<Managed>,
    _claim: std::fs::File,
}

type Shared = State<Arc<Daemon>>;

/// Reports on stdout, in one line of JSON, whether the server is ready. Nobody listens after that.
pub(super) fn run(slot: Slot, dir: Option<&Path>) -> Result<()> {
    // Leave the terminal, so that neither Ctrl-C nor its closing reaches us.
    #[cfg(unix)]
    let _ = rustix::process::setsid();
    let listener = local::listen("0")?;
    let started = start(slot, dir, local::address_of(&listener)?.port());
    output::print(format_args!(
        "{}\n",
        json!({"error": started.as_ref().err().map(Error::to_string)})
    ))?;
    let daemon = started?;

    let app = axum::Router::new()
        .route("/health", get(health))
        .route("/tools", get(list_tools))
        .route("/tool/{*name}", post(call_tool))
        .route("/marker", post(mark))
        .route("/stop", post(stop))
        .layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES))
        .layer(axum::middleware::from_fn_with_state(daemon.clone(), guard))
        .with_state(daemon.clone());
    let ending = daemon.clone();
    local::serve(listener, app, async move {
        let was_asked = tokio::select! { () = ending.server.gone.notified() => false, () = local::interrupted() => true };
        let _ = tokio::task::spawn_blocking(move || ending.end(was_asked)).await;
        // The callers that were waiting are being told now.
        tokio::time::sleep(Duration::from_millis(100)).await;
    })
}

fn start(slot: Slot, dir: Option<&Path>, port: u16) -> Result<Arc<Daemon>> {
    let Orders {
        launch,
        goal,
        timeout,
    } = serde_json::from_reader(std::io::stdin())
        .context("this is run by `mcp-trace server start`")?;
    let Some(claim) = slot.claim()? else {
        bail!(
            "a server named {0} is running already; `mcp-trace server stop {0}` ends it",
            slot.name
        )
    };
    let connection = crate::proxy::RecorderFlags {
        dir,
        service_name: None,
    }
    .start_recorder(&slot.name)?
    .proxy_connection(false);
    let server = Managed::start(&launch, connection, dir)?;
    let entry = server.shake_hands(timeout).and_then(|()| {
        Ok(Entry {
            port,
            token: local::new_token()?,
        })
    });
    // With the tools' annotations in the record, a routine or a dry run knows which calls only read.
    entry
        .is_ok()
        .then(|| server.request("tools/list", json!({}), timeout.min(Duration::from_secs(2))));
    goal.filter(|_| entry.is_ok())
        .map(|goal| mcp_trace::start_recording(&goal, Some(&slot.name)));
    let entry = entry
        .and_then(|entry| slot.publish(&entry).map(|()| entry))
        .inspect_err(|_| drop(server.stop(false).to_owned()));
    Ok(Arc::new(Daemon {
        entry: entry.context(format_args!("{} did not start", slot.name))?,
        slot,
        server,
        _claim: claim,
    }))
}

impl Daemon {
    fn end(&self, was_asked: bool) {
        mcp_trace::stop_recording();
        let fate = self.server.stop(was_asked);
        if self.slot.entry().is_ok() {
            let session = self
                .server
                .connection
                .session_id()
                .map_or(String::new(), |id| format!("\nIts session is {id}."));
            self.slot.leave_word(&format!(
                "{}{session}",
                if was_asked { "it was stopped" } else { fate }
            ));
            let _ = self.slot.clear();
        }
    }
}

async fn guard(State(daemon): Shared, request: Request, next: Next) -> Response {
    match local::refuse_without_token(request.headers(), None, &daemon.entry.token) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

fn reply(status: StatusCode, body: &Value) -> Response {
    (
        status,
        [(header::CONTENT_TYPE, "application/json")],
        format!("{body}\n"),
    )
        .into_response()
}

/// Runs work that waits for the server.
async fn attend(work: impl FnOnce() -> Result<Value> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::new)
        .flatten()
    {
        Ok(body) => reply(StatusCode::OK, &body),
        Err(error) => reply(
            StatusCode::BAD_GATEWAY,
            &json!({"success": false, "error": {"message": error.to_string()}}),
        ),
    }
}

fn bad_request(message: &str) -> Response {
    reply(
        StatusCode::BAD_REQUEST,
        &json!({"success": false, "error": {"message": message}}),
    )
}

async fn health(State(daemon): Shared) -> Response {
    let Daemon {
        slot,
        entry,
        server,
        ..
    } = &*daemon;
    let uptime = server.started.elapsed().as_millis() as f64 / 1000.0;
    let (calls, session) = (server.calls.load(Relaxed), server.connection.session_id());
    reply(
        StatusCode::OK,
        &json!({"status": "ok", "serverName": slot.name, "port": entry.port, "uptime": uptime, "pid": server.pid, "calls": calls, "session": session}),
    )
}

async fn list_tools(State(daemon): Shared) -> Response {
    attend(move || {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        for _ in 0..100 {
            let mut page =
                daemon
                    .server
                    .request("tools/list", params.clone(), Duration::from_secs(60))?;
            page.get("error").map_or(Ok(()), |error| {
                Err(Error::new(format_args!(
                    "the server cannot list its tools: {error}"
                )))
            })?;
            tools.extend(
                page["result"]["tools"]
                    .as_array()
                    .cloned()
                    .unwrap_or_default(),
            );
            params["cursor"] = page["result"]["nextCursor"].take();
            if params["cursor"].is_null() {
                break;
            }
        }
        Ok(json!({"success": true, "tools": tools}))
    })
    .await
}

async fn call_tool(
    State(daemon): Shared,
    UrlPath(name): UrlPath<String>,
    Query(query): Query<HashMap<String, String>>,
    body: Bytes,
) -> Response {
    let arguments = if body.trim_ascii().is_empty() {
        b"{}"
    } else {
        body.trim_ascii()
    };
    let Some(arguments) = String::from_utf8(arguments.into())
        .ok()
        .filter(|text| text.starts_with('{') && mcp_trace_core::json::fits(arguments))
    else {
        return bad_request("the body must be the tool's arguments, as a JSON object");
    };
    let Ok(timeout) = flags::timeout(
        query
            .get("timeout")
            .map_or(DEFAULT_CALL_TIMEOUT, String::as_str),
    ) else {
        return bad_request("write the timeout like 30s");
    };
    attend(move || {
        daemon.server.calls.fetch_add(1, Relaxed);
        let mut response =
            daemon.server.request_with(methods::TOOLS_CALL, json!({"name": name}), Some(&arguments), timeout)?;
        Ok(match response["error"].take() {
            Value::Null => json!({"success": response["result"]["isError"] != true, "result": response["result"]}),
            error => json!({"success": false, "result": null, "error": error}),
        })
    })
    .await
}

async fn mark(body: Bytes) -> Response {
    let marker: Value = serde_json::from_slice(&body).unwrap_or_default();
    match (marker["label"].as_str(), marker["note"].as_str()) {
        (Some(label), Some(note)) => mcp_trace::current().marker_with_note(label, note),
        (Some(label), None) => mcp_trace::marker(label),
        (None, _) => return bad_request("the body must be {\"label\": \"…\"}"),
    }
    reply(StatusCode::OK, &json!({"success": true}))
}

async fn stop(State(daemon): Shared) -> Response {
    attend(move || {
        daemon.end(true);
        daemon.server.gone.notify_one();
        Ok(json!({"success": true, "session": daemon.server.connection.session_id()}))
    })
    .await
}
