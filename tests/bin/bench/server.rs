//! One rmcp server, bare, with our layer or with the usual set-up, and a client on the same thread.
//!
//! No pipe or socket lies between the two, whose wake-ups would vary by more than what is being measured.

use std::time::{Duration, Instant};

use opentelemetry::trace::TracerProvider;
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tower_service::Service;
use tracing_subscriber::prelude::*;

use crate::payloads::Payloads;
use crate::{cpu_time, micros, peak_mib, quantile};

#[derive(Clone)]
struct Echo {
    has_span: bool,
}

impl ServerHandler for Echo {
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let span = self.has_span.then(|| {
            let arguments = serde_json::to_string(&request.arguments).unwrap();
            tracing::info_span!(
                "tools/call",
                tool = &*request.name,
                arguments,
                result = tracing::field::Empty
            )
            .entered()
        });
        let mut arguments = request.arguments.unwrap_or_default();
        (0..arguments.get("logs").and_then(Value::as_u64).unwrap_or(0))
            .for_each(|line| tracing::info!(line, "{:200}", "chatter"));
        let mut text = if let Some(Value::String(text)) = arguments.remove("text") {
            text
        } else {
            String::new()
        };
        text.extend(
            arguments
                .get("reply")
                .and_then(Value::as_u64)
                .map(|bytes| "0123456789abcdef".repeat(bytes as usize / 16)),
        );
        let result = CallToolResult::success(vec![ContentBlock::text(text)]);
        span.inspect(|span| _ = span.record("result", serde_json::to_string(&result).unwrap()));
        Ok(result.into())
    }
}

/// Makes the calls, at most at the given rate, and times each. With a `turn`, it waits for a line before that many.
async fn drive(settings: &Value, mut call: impl AsyncFnMut(&[u8])) -> (Vec<f64>, u64, Duration) {
    let (size, mut payloads) = (settings["size"].as_u64().unwrap() as usize, Payloads::new());
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let request = |id: usize| {
        let mut params = json!({"name": "echo", "arguments": {"text": payloads.text(size / 2), "logs": settings["logs"], "reply": settings["reply"]}});
        params["arguments"]
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        (settings["transport"] == "http").then(|| params["_meta"] = meta.clone());
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
        )
    };
    // More than a compressor's window, so that no request is stored as a copy of an earlier one.
    let requests: Vec<_> = (1..=((8 << 20) / size).clamp(8, 8000))
        .map(request)
        .collect();
    let limit = Duration::from_secs_f64(settings["seconds"].as_f64().unwrap_or(1e6));
    let (turn, mut sample) = (settings["turn"].as_u64(), Sample::default());
    let (mut times_of_turn, mut calls, began, cpu) = (Vec::new(), 0, Instant::now(), cpu_time());
    while calls < settings["calls"].as_u64().unwrap_or(u64::MAX) && began.elapsed() < limit {
        if turn.is_some_and(|turn| calls % turn == 0) {
            std::io::stdin().lines().next();
        }
        let due = settings["bytes_per_second"]
            .as_f64()
            .map(|rate| Duration::from_secs_f64(calls as f64 * size as f64 / rate));
        std::thread::sleep(due.unwrap_or_default().saturating_sub(began.elapsed()));
        let start = Instant::now();
        call(requests[calls as usize % requests.len()].as_bytes()).await;
        let time = micros(start.elapsed());
        sample.add(calls, time);
        times_of_turn.extend(turn.map(|_| time));
        calls += 1;
        if turn.is_some_and(|turn| calls % turn == 0) {
            println!(
                "{}",
                json!({"turn_us": quantile(&mut std::mem::take(&mut times_of_turn), 0.5)})
            );
        }
    }
    (sample.times, calls, cpu)
}

/// The times of calls that are spread evenly over a run, in bounded memory.
#[derive(Default)]
struct Sample {
    times: Vec<f64>,
    halvings: u32,
}

impl Sample {
    fn add(&mut self, call: u64, time: f64) {
        self.times
            .extend(call.is_multiple_of(1 << self.halvings).then_some(time));
        if self.times.len() == 1 << 16 {
            (self.times, self.halvings) = (
                self.times.iter().copied().step_by(2).collect(),
                self.halvings + 1,
            );
        }
    }
}

/// No server at all, only its messages. Nothing else brings them faster than they can be compressed.
async fn without_server(settings: &Value) -> (Vec<f64>, u64, Duration) {
    let (connection, mut response) = (mcp_trace::Connection::new(), Vec::new());
    let driven = drive(settings, async |request: &[u8]| {
        connection.inbound(request);
        let method = br#""method":"tools/call","params""#;
        let at = request
            .windows(method.len())
            .position(|part| part == method)
            .unwrap();
        response.clear();
        [&request[..at], b"\"result\"", &request[at + method.len()..]]
            .iter()
            .for_each(|part| response.extend(*part));
        connection.outbound(&response);
    })
    .await;
    close(async || drop(connection)).await;
    driven
}

async fn close(work: impl AsyncFnOnce()) {
    let closing = Instant::now();
    work().await;
    println!("{}", json!({"exit_us": micros(closing.elapsed())}));
}

async fn over_stdio(
    settings: &Value,
    server: Echo,
    is_ours: bool,
    began: Instant,
) -> (Vec<f64>, u64, Duration) {
    let (client, io) = tokio::io::duplex(1 << 16);
    let serving = tokio::spawn(async move {
        let io = tokio::io::split(io);
        drop(if is_ours {
            mcp_trace::serve(server, io).await.unwrap().waiting().await
        } else {
            server.serve(io).await.unwrap().waiting().await
        });
    });
    let (mut client, mut line) = (BufReader::with_capacity(1 << 16, client), Vec::new());
    let mut call = async |request: &[u8]| {
        client.write_all(request).await.unwrap();
        line.clear();
        client.read_until(b'\n', &mut line).await.unwrap();
        assert!(line[..60].windows(8).any(|word| word == b"\"result\""));
    };
    let handshake = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#;
    call(
        format!(
            "{handshake}\n{}\n",
            r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#
        )
        .as_bytes(),
    )
    .await;
    println!("{}", json!({"startup_us": micros(began.elapsed())}));
    let driven = drive(settings, call).await;
    if let Some(seconds) = settings["idle_seconds"].as_u64() {
        mcp_trace::flush();
        let before = cpu_time();
        std::thread::sleep(Duration::from_secs(seconds));
        println!("{}", json!({"idle_cpu_us": micros(cpu_time() - before)}));
    }
    close(async || {
        drop(client);
        serving.await.unwrap();
    })
    .await;
    driven
}

async fn over_http(settings: &Value, server: Echo, is_ours: bool) -> (Vec<f64>, u64, Duration) {
    fn service<H: ServerHandler + Clone>(handler: H) -> axum::Router {
        let config = StreamableHttpServerConfig::default().with_json_response(true);
        axum::Router::new().fallback_service(StreamableHttpService::<_, LocalSessionManager>::new(
            move || Ok(handler.clone()),
            Default::default(),
            config,
        ))
    }
    let mut app = if is_ours {
        service(mcp_trace::traced(server)).layer(mcp_trace::http_layer())
    } else {
        service(server)
    };
    let headers = [
        ("host", "localhost"),
        ("content-type", "application/json"),
        ("accept", "application/json, text/event-stream"),
        ("authorization", "Bearer bench"),
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", "echo"),
    ];
    drive(settings, async |body: &[u8]| {
        let request = headers
            .iter()
            .fold(axum::http::Request::post("/"), |request, (name, value)| {
                request.header(*name, *value)
            });
        let response = app
            .call(request.body(axum::body::Body::from(body.to_vec())).unwrap())
            .await
            .unwrap();
        assert!(response.status().is_success());
        axum::body::to_bytes(response.into_body(), usize::MAX)
            .await
            .unwrap();
    })
    .await
}

/// Prints its figures as lines of JSON.
pub fn run(settings: &Value) {
    let (variant, began) = (settings["variant"].as_str().unwrap(), Instant::now());
    let provider = (variant == "usual").then(|| {
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .build()
            .unwrap();
        opentelemetry_sdk::trace::SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .build()
    });
    match &provider {
        Some(provider) => {
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("bench"));
            tracing_subscriber::registry()
                .with(layer)
                .with(
                    tracing_subscriber::filter::Targets::new()
                        .with_target("bench", tracing::Level::INFO),
                )
                .init();
        }
        None if variant == "ours" => tracing_subscriber::registry()
            .with(mcp_trace::layer())
            .init(),
        None => {}
    }
    let (server, is_ours) = (
        Echo {
            has_span: provider.is_some(),
        },
        variant == "ours",
    );
    let (mut times, calls, cpu_before) = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            match settings["transport"].as_str() {
                Some("http") => over_http(settings, server, is_ours).await,
                Some("none") => without_server(settings).await,
                _ => over_stdio(settings, server, is_ours, began).await,
            }
        });
    mcp_trace::flush();
    provider.map(|provider| provider.shutdown());
    let (median, p99, cpu) = (
        quantile(&mut times, 0.5),
        quantile(&mut times, 0.99),
        micros(cpu_time() - cpu_before) / calls as f64,
    );
    println!(
        "{}",
        json!({"median_us": median, "p99_us": p99, "cpu_us": cpu, "peak_mib": peak_mib(), "calls": calls})
    );
}
