//! Each tap of `mcp-trace`, found through the subscriber and made from a recorder.

use std::io::{BufRead, Read, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::body::Body;
use axum::http::Request;
use mcp_trace::prelude::*;
use mcp_trace::{HttpLayer, Recorder, Served};
use mcp_trace_reconstruct::{Session, SessionStatus, Store};
use rmcp::model::{ErrorData, ListToolsResult, PaginatedRequestParams};
use rmcp::service::{RequestContext, RunningService, ServerInitializeError};
use rmcp::{RoleServer, ServerHandler};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tower_layer::Layer;
use tower_service::Service;
use tracing::subscriber::DefaultGuard;

use crate::support::*;

const REQUEST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look"}}"#;
const RESPONSE: &str =
    r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"a hall"}]}}"#;
const PIPE_BYTES: usize = 1 << 16;

/// A recorder that this thread's subscriber holds, so that no test finds another's.
struct Installed {
    _subscriber: DefaultGuard,
    recorder: Recorder,
    sandbox: Sandbox,
}

impl Installed {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let builder = sandbox
            .builder()
            .session_id(|request| request.header("x-tenant").map(String::from));
        let recorder = builder.build().unwrap();
        Self {
            _subscriber: tracing_subscriber::registry()
                .with(recorder.layer())
                .set_default(),
            recorder,
            sandbox,
        }
    }

    fn last_session(&self) -> Session {
        Store::open(self.sandbox.path("store"))
            .sessions("last")
            .unwrap()
            .remove(0)
    }
}

#[test]
fn a_blocking_tap_passes_bytes_on_and_gives_the_call() {
    let installed = Installed::new();
    let input = format!("{REQUEST}\n");
    let mut output = Vec::new();

    let (mut reader, mut writer) = mcp_trace::tap((input.as_bytes(), &mut output));
    let mut line = String::new();
    BufRead::read_line(&mut reader, &mut line).unwrap();
    reader.call().marker("handled");
    Write::write_all(&mut writer, format!("{RESPONSE}\n").as_bytes()).unwrap();
    Write::flush(&mut writer).unwrap();
    assert_eq!(Read::read(&mut reader, &mut [0]).unwrap(), 0);
    drop(reader);
    drop(writer);

    assert_eq!(line, input);
    assert_eq!(output, format!("{RESPONSE}\n").as_bytes());
    let session = installed.last_session();
    assert_eq!(session.status(), SessionStatus::Ended);
    assert_has(&session.to_string(), &["look → a hall", "handled"]);
}

#[tokio::test]
async fn an_async_tap_passes_bytes_on() {
    let installed = Installed::new();
    let input = format!("{REQUEST}\n");

    let (mut reader, mut writer) = installed
        .recorder
        .tap((input.as_bytes(), tokio::io::sink()));
    let mut read = String::new();
    AsyncReadExt::read_to_string(&mut reader, &mut read)
        .await
        .unwrap();
    writer
        .write_all(format!("{RESPONSE}\n").as_bytes())
        .await
        .unwrap();
    writer.shutdown().await.unwrap();

    assert_eq!(read, input);
    assert_has(&installed.last_session().to_string(), &["look → a hall"]);
}

#[derive(Clone, Debug, PartialEq)]
struct Server;

impl ServerHandler for Server {
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::default())
    }
}

type Pipes = (DuplexStream, DuplexStream);

/// Starts a server on a pair of pipes, and returns its list of tools.
async fn list_tools<H: ServerHandler>(
    start: impl AsyncFnOnce(
        Pipes,
    ) -> Result<RunningService<RoleServer, Served<H>>, ServerInitializeError>,
) -> String {
    let (mut requests, server_input) = tokio::io::duplex(PIPE_BYTES);
    let (server_output, responses) = tokio::io::duplex(PIPE_BYTES);
    let messages = [
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": handshake()}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    ];
    for message in messages {
        requests
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    let running = start((server_input, server_output)).await.unwrap();
    let _inner: &H = running.service();
    let mut responses = BufReader::new(responses).lines();
    let _handshake = responses.next_line().await.unwrap();
    let tools = responses.next_line().await.unwrap().unwrap();

    drop(requests);
    running.waiting().await.unwrap();
    tools
}

#[tokio::test]
async fn an_rmcp_server_is_served_in_three_ways() {
    let installed = Installed::new();
    let recorder = &installed.recorder;
    assert_eq!(*mcp_trace::traced(Server), Server);

    let plain = list_tools(async |io| mcp_trace::serve(Server, io).await).await;
    let traced = list_tools(async |io| mcp_trace::traced(Server).serve_traced(io).await).await;
    let extended =
        list_tools(async |io| recorder.serve(mcp_trace::with_tools(Server), io).await).await;

    assert_has(&plain, &[r#""tools":[]"#]);
    assert_eq!(traced, plain);
    assert_has(&extended, &["start_session_recording"]);
    let store = Store::open(installed.sandbox.path("store"));
    assert_eq!(store.session_ids().unwrap().len(), 3);
}

/// Sends the request through the layer to a service that answers it, and returns the answer.
async fn post(layer: &HttpLayer, tenant: &str) -> axum::body::Bytes {
    let answer = async |_request: String| ([("content-type", "application/json")], RESPONSE);
    let mut service = layer.layer(axum::Router::new().fallback(answer));
    let request = Request::post("/mcp")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("x-tenant", tenant)
        .body(Body::from(REQUEST))
        .unwrap();

    let response = service.call(request).await.unwrap();
    axum::body::to_bytes(Body::new(response.into_body()), usize::MAX)
        .await
        .unwrap()
}

#[tokio::test]
async fn the_http_layer_records_an_exchange() {
    let installed = Installed::new();
    let was_asked = Arc::new(AtomicBool::new(false));
    let flag = was_asked.clone();
    let with_address = installed.recorder.http_layer().client_address(move |_| {
        flag.store(true, Relaxed);
        Some(IpAddr::V4(Ipv4Addr::LOCALHOST))
    });

    for (layer, tenant) in [(mcp_trace::http_layer(), "first"), (with_address, "second")] {
        assert_eq!(post(&layer, tenant).await, RESPONSE);
        let session = installed.last_session();
        assert_eq!(session.id(), tenant);
        assert_has(&session.to_string(), &["look → a hall"]);
    }
    assert!(was_asked.load(Relaxed));
}
