//! One rmcp server, bare, with our layer or with the usual set-up.
//!
//! It serves either its stdio, or a client on the same thread. The latter shows what a busy server's
//! call costs, since the wake-ups of a pipe vary by more than that.

use std::time::{Duration, Instant};

use axum::body::Body;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tower_service::Service;
use tracing::span::EnteredSpan;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::driver::{TimedCalls, drive, print_figure};
use crate::meters::{cpu_time, median, micros, peak_mib, quantile};
use crate::workload::{Transport, Variant, Workload};

const PIPE_BYTES: usize = 1 << 16;

pub const HANDSHAKE: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#,
    "\n",
    r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#,
    "\n",
);

const HTTP_HEADERS: [(&str, &str); 7] = [
    ("host", "localhost"),
    ("content-type", "application/json"),
    ("accept", "application/json, text/event-stream"),
    ("authorization", "Bearer bench"),
    ("mcp-protocol-version", "2026-07-28"),
    ("mcp-method", "tools/call"),
    ("mcp-name", "echo"),
];

/// Runs a workload, and prints its figures for the parent process.
pub fn run(workload: &Workload) {
    let began = Instant::now();
    let provider = install_subscriber(workload.variant);

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let mut calls = runtime.block_on(async {
        match workload.transport {
            Transport::Stdio => over_stdio(workload, began).await,
            Transport::Http => over_http(workload).await,
            Transport::None => without_server(workload).await,
        }
    });
    drop(runtime);

    finish_background_work(provider);

    let median_us = median(&mut calls.sampled_us);
    let p99_us = quantile(&mut calls.sampled_us, 0.99);
    let cpu_us = micros(cpu_time() - calls.cpu_before) / calls.count as f64;
    print_figure("median_us", median_us);
    print_figure("p99_us", p99_us);
    print_figure("cpu_us", cpu_us);
    print_figure("peak_mib", peak_mib());
    print_figure("calls", calls.count as f64);
}

/// Serves stdin and stdout as a real server does, and then prints the CPU time that it has used.
pub fn run_on_stdio(variant: Variant) {
    let provider = install_subscriber(variant);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let cpu_before = cpu_time();
    runtime.block_on(serve_streams(variant, rmcp::transport::stdio()));
    drop(runtime);

    finish_background_work(provider);
    print_figure("cpu_us", micros(cpu_time() - cpu_before));
}

/// That work counts too.
fn finish_background_work(provider: Option<SdkTracerProvider>) {
    mcp_trace::flush();
    if let Some(provider) = provider {
        // A span that it could not send shows as a call that was not kept.
        let _ = provider.shutdown();
    }
}

/// A process with a limit on the size of its files maps no journal, however high the limit is.
#[cfg(unix)]
fn prevent_mapping() {
    use rustix::process::{Resource, getrlimit, setrlimit};

    let mut limit = getrlimit(Resource::Fsize);
    limit.current = Some(1 << 50);
    setrlimit(Resource::Fsize, limit).unwrap();
}

#[cfg(not(unix))]
fn prevent_mapping() {}

/// Returns the provider of the usual set-up, which must be shut down.
fn install_subscriber(variant: Variant) -> Option<SdkTracerProvider> {
    if variant == Variant::Unmapped {
        prevent_mapping();
    }
    match variant {
        Variant::Bare => None,
        Variant::Ours
        | Variant::Encrypted
        | Variant::Unmapped
        | Variant::Unmasked
        | Variant::Off => {
            tracing_subscriber::registry()
                .with(mcp_trace::layer())
                .init();
            None
        }
        Variant::Usual => {
            let exporter = opentelemetry_otlp::SpanExporter::builder()
                .with_http()
                .build()
                .unwrap();
            let provider = SdkTracerProvider::builder()
                .with_batch_exporter(exporter)
                .build();
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("bench"));
            let only_the_handler = Targets::new().with_target("bench", tracing::Level::INFO);
            tracing_subscriber::registry()
                .with(layer)
                .with(only_the_handler)
                .init();
            Some(provider)
        }
    }
}

/// Answers with the argument `text`. It also logs `logs` lines, and adds `reply` bytes.
#[derive(Clone)]
struct Echo {
    variant: Variant,
}

impl ServerHandler for Echo {
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let span = match self.variant {
            Variant::Usual => Some(enter_usual_span(&request)),
            _ => None,
        };

        let mut arguments = request.arguments.unwrap_or_default();
        let log_lines = arguments.get("logs").and_then(Value::as_u64).unwrap_or(0);
        for line in 0..log_lines {
            tracing::info!(line, "{:200}", "chatter");
        }

        let mut text = match arguments.remove("text") {
            Some(Value::String(text)) => text,
            _ => String::new(),
        };
        if let Some(bytes) = arguments.get("reply").and_then(Value::as_u64) {
            text += &"0123456789abcdef".repeat(bytes as usize / 16);
        }

        let result = CallToolResult::success(vec![ContentBlock::text(text)]);
        if let Some(span) = span {
            span.record("result", serde_json::to_string(&result).unwrap());
        }
        Ok(result.into())
    }
}

fn enter_usual_span(request: &CallToolRequestParams) -> EnteredSpan {
    let arguments = serde_json::to_string(&request.arguments).unwrap();
    let span = tracing::info_span!(
        "tools/call",
        tool = &*request.name,
        arguments,
        result = tracing::field::Empty
    );
    span.entered()
}

async fn over_stdio(workload: &Workload, began: Instant) -> TimedCalls {
    let (client, server_end) = tokio::io::duplex(PIPE_BYTES);
    let serving = tokio::spawn(serve_streams(
        workload.variant,
        tokio::io::split(server_end),
    ));

    let mut client = BufReader::with_capacity(PIPE_BYTES, client);
    let mut response = Vec::new();
    let mut call = async |request: &[u8]| {
        client.write_all(request).await.unwrap();
        response.clear();
        client.read_until(b'\n', &mut response).await.unwrap();
        assert!(response[..60].windows(8).any(|word| word == b"\"result\""));
    };

    call(HANDSHAKE.as_bytes()).await;
    print_figure("startup_us", micros(began.elapsed()));

    let calls = drive(workload, call).await;
    if let Some(seconds) = workload.idle_seconds {
        sit_idle(seconds);
    }

    let closing = Instant::now();
    drop(client);
    serving.await.unwrap();
    print_figure("exit_us", micros(closing.elapsed()));
    calls
}

async fn serve_streams<R, W>(variant: Variant, io: (R, W))
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    let server = Echo { variant };
    if variant.has_our_layer() {
        let running = mcp_trace::serve(server, io).await.unwrap();
        running.waiting().await.unwrap();
    } else {
        let running = server.serve(io).await.unwrap();
        running.waiting().await.unwrap();
    }
}

fn sit_idle(seconds: u64) {
    mcp_trace::flush();
    let cpu_before = cpu_time();
    std::thread::sleep(Duration::from_secs(seconds));
    print_figure("idle_cpu_us", micros(cpu_time() - cpu_before));
}

async fn over_http(workload: &Workload) -> TimedCalls {
    let server = Echo {
        variant: workload.variant,
    };
    let mut app = if workload.variant.has_our_layer() {
        router(mcp_trace::traced(server)).layer(mcp_trace::http_layer())
    } else {
        router(server)
    };

    let call = async |body: &[u8]| {
        let mut request = axum::http::Request::post("/");
        for (name, value) in HTTP_HEADERS {
            request = request.header(name, value);
        }
        let request = request.body(Body::from(body.to_vec())).unwrap();

        let response = app.call(request).await.unwrap();
        assert!(response.status().is_success());
        axum::body::to_bytes(response.into_body(), usize::MAX)
            .await
            .unwrap();
    };
    drive(workload, call).await
}

fn router<H: ServerHandler + Clone>(handler: H) -> axum::Router {
    let config = StreamableHttpServerConfig::default().with_json_response(true);
    let service = StreamableHttpService::<_, LocalSessionManager>::new(
        move || Ok(handler.clone()),
        Default::default(),
        config,
    );
    axum::Router::new().fallback_service(service)
}

/// Only a server's messages. Nothing else brings them faster than they can be compressed.
async fn without_server(workload: &Workload) -> TimedCalls {
    let connection = mcp_trace::Connection::new();
    let mut response = Vec::new();
    let call = async |request: &[u8]| {
        connection.inbound(request);
        write_echo(request, &mut response);
        connection.outbound(&response);
    };
    let calls = drive(workload, call).await;

    let closing = Instant::now();
    drop(connection);
    print_figure("exit_us", micros(closing.elapsed()));
    calls
}

/// Makes the response whose result is the request's parameters.
fn write_echo(request: &[u8], response: &mut Vec<u8>) {
    let method = br#""method":"tools/call","params""#;
    let start = request
        .windows(method.len())
        .position(|part| part == method)
        .unwrap();

    response.clear();
    response.extend(&request[..start]);
    response.extend(b"\"result\"");
    response.extend(&request[start + method.len()..]);
}
