//! The layer for streamable HTTP.

use std::io::Read;

use mcp_trace_core::record::{Kind, Status};

use crate::support::*;

/// Starts the fixture server on HTTP, and returns it with its URL.
pub fn start(sandbox: &Sandbox, env: Env<'_>) -> (Peer, String) {
    let mut server = sandbox.spawn(FIXTURE, &["http"], env);
    let url = server.line().unwrap();
    (server, url)
}

/// Shakes hands, and returns the id that the server gives the session.
pub fn open_session(url: &str) -> String {
    let initialize =
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": handshake()});
    let session = http("POST", url, &[], initialize).session.unwrap();
    assert_eq!(
        http(
            "POST",
            url,
            &[("mcp-session-id", &session)],
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
        )
        .status,
        202
    );

    session
}

/// The headers that a call needs where there is no session, and then `more`.
fn stateless_headers<'a>(tool: &'a str, more: Env<'a>) -> Vec<(&'a str, &'a str)> {
    let mut headers = vec![
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", tool),
    ];
    headers.extend(more);
    headers
}

fn stateless_message(tool: &str, arguments: Value) -> Value {
    let mut message = call_message(1, tool, arguments);
    message["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "progressToken": 1,
    });
    message
}

pub fn call_stateless(url: &str, tool: &str, arguments: Value, headers: Env<'_>) -> String {
    let headers = stateless_headers(tool, headers);
    let message = stateless_message(tool, arguments);
    http("POST", url, &headers, message).body
}

/// Plays client number `n`, and returns the secret that tells it from the others.
fn call_three_times(url: &str, mode: &str, n: usize) -> String {
    let has_session = mode == "sessions";
    let secret = if has_session {
        open_session(url)
    } else {
        format!("Bearer secret-{n}")
    };

    for _ in 0..3 {
        let arguments = json!({"client": n});
        let reply = if has_session {
            let message = call_message(1, "spread", arguments);
            http("POST", url, &[("mcp-session-id", &secret)], message).body
        } else {
            let credentials = [("authorization", &*secret), ("cookie", &*secret)];
            call_stateless(url, "spread", arguments, &credentials)
        };
        assert_has(&reply, &[&format!(":{n}}}")]);
    }
    secret
}

#[test]
fn fifty_clients_that_all_use_id_1_get_fifty_sessions() {
    for mode in ["sessions", "stateless"] {
        let sandbox = Sandbox::new();
        let (_server, url) = start(
            &sandbox,
            &[
                ("FIXTURE_HTTP", mode),
                ("FIXTURE_SUBSCRIBER", "filtered"),
                ("RUST_LOG", "off"),
            ],
        );

        let secrets: Vec<String> = std::thread::scope(|scope| {
            let url = &url;
            let clients: Vec<_> = (0..50)
                .map(|n| scope.spawn(move || call_three_times(url, mode, n)))
                .collect();
            clients
                .into_iter()
                .map(|client| client.join().unwrap())
                .collect()
        });

        let sessions = mcp_trace_reconstruct::Session::group(sandbox.rows());
        assert_eq!(sessions.len(), 50, "{mode}");

        for session in sessions {
            let state = session.state_at(u64::MAX).remove("given").unwrap();
            let calls: Vec<_> = session.rows().iter().filter(|row| row.is_call()).collect();
            assert!(
                calls.len() == 3
                    && calls
                        .iter()
                        .all(|call| call.request.get(&["params", "arguments"])
                            == Some(&state.to_string()))
            );
            assert!(calls.iter().all(|call| {
                call.response
                    .json
                    .as_ref()
                    .unwrap()
                    .contains(&format!(":{}}}", state["client"]))
            }));
            assert_eq!(
                (session.incomplete_reasons(), session.summary().requests),
                (vec![], if mode == "sessions" { 4 } else { 3 })
            );
            assert!(
                secrets
                    .iter()
                    .all(|secret| !format!("{:?}", session.rows()).contains(secret))
            );
        }
    }
}

#[test]
fn the_traceparent_header_is_the_parent_and_other_routes_are_not_recorded() {
    let sandbox = Sandbox::new();
    let (_server, url) = start(&sandbox, &[]);
    assert_eq!(
        http(
            "POST",
            &url.replace("/mcp", "/login"),
            &[],
            r#"{"pin":1234}"#
        )
        .body,
        r#"{"pin":1234}"#
    );
    assert!(sandbox.rows().is_empty());

    for parent in [
        "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
        "00-4bf92f35-nonsense",
    ] {
        call_stateless(&url, "step", json!({}), &[("traceparent", parent)]);
    }
    let calls = sandbox.calls();
    assert_eq!(
        (calls[0].key.trace.to_string(), calls[1].parent_span_id),
        ("4bf92f3577b34da6a3ce929d0e0e4736".into(), None)
    );
    assert_eq!(
        sandbox
            .rows()
            .iter()
            .filter(|row| row.parent_span_id == Some(calls[0].key.span))
            .map(|row| row.kind)
            .collect::<Vec<_>>(),
        [Kind::Span, Kind::State, Kind::Marker]
    );
}

#[test]
fn http_errors_end_their_calls_and_delete_ends_the_session() {
    let sandbox = Sandbox::new();
    let (_server, url) = start(&sandbox, &[]);
    let session = open_session(&url);
    assert_eq!(
        http(
            "POST",
            &url,
            &[("mcp-session-id", &session), ("accept", "text/html")],
            call_message(1, "echo", json!({}))
        )
        .status,
        406
    );
    assert_eq!(
        http("POST", &url, &[("mcp-session-id", &session)], "{broken").status / 100,
        4
    );
    assert_eq!(sandbox.session("last")["status"], "active");
    assert_eq!(
        http("DELETE", &url, &[("mcp-session-id", &session)], "").status / 100,
        2
    );
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &[
            "error 406: HTTP 406",
            "{broken",
            "ended: the client ended it",
        ],
    );
    assert_eq!(
        http(
            "POST",
            &url,
            &[("mcp-session-id", "gone")],
            call_message(1, "echo", json!({}))
        )
        .status,
        404
    );
    assert_eq!(sandbox.calls()[1].error_type.as_deref(), Some("404"));
}

#[test]
fn events_stream_at_once_and_a_stateless_disconnect_cancels() {
    let sandbox = Sandbox::new();
    let (_server, url) = start(&sandbox, &[]);
    let headers = stateless_headers("wait", &[]);
    let message = stateless_message("wait", json!({"progress": true}));
    let mut reply = open_http("POST", &url, &headers, &message.to_string());
    let mut seen = Vec::new();
    while !holds(&seen, "notifications/progress") {
        seen.extend(Read::bytes(&mut reply).next().unwrap());
    }
    let call = sandbox.calls().remove(0);
    assert_eq!(
        (call.status, sandbox.rows().last().unwrap().parent_span_id),
        (Status::Pending, Some(call.key.span))
    );

    drop(reply);
    wait_until("the call is cancelled", || {
        sandbox.calls()[0].status == Status::Cancelled
    });
}

#[test]
fn a_resumed_stream_finishes_its_call_and_repeats_nothing() {
    let sandbox = Sandbox::new();
    let progress = "id: 1\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\"}\n\n";
    let stream = |events: String| ([("content-type", "text/event-stream")], events);
    let resume = async move || {
        stream(format!(
            "{progress}id: 2\ndata: {{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{{}}}}\n\n"
        ))
    };
    let app = axum::Router::new().route(
        "/",
        axum::routing::post(async move || stream(progress.into())).get(resume),
    );
    let builder = sandbox
        .builder()
        .session_id(|request| request.header("x-job").map(String::from));
    let url = serve(app.layer(builder.build().unwrap().http_layer()));

    http(
        "POST",
        &url,
        &[("mcp-session-id", "s"), ("x-job", "nightly")],
        call_message(1, "slow", json!({})),
    );
    assert_eq!(sandbox.calls()[0].status, Status::Pending);

    http(
        "GET",
        &url,
        &[("mcp-session-id", "s"), ("last-event-id", "0")],
        "",
    );
    let rows: Vec<_> = sandbox
        .messages()
        .into_iter()
        .map(|row| (row.session().to_owned(), row.kind, row.status))
        .collect();
    assert_eq!(
        rows,
        [
            ("nightly".into(), Kind::Request, Status::Ok),
            ("nightly".into(), Kind::Notification, Status::Ok)
        ]
    );
}
