//! The servers that the tests drive: `fixture stdio|blocking|http|game`, set up further by `FIXTURE_*` variables.
#![allow(deprecated, reason = "roots are deprecated, and still to be recorded")]

use std::io::{BufRead, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mcp_trace_examples::{Game, Rules};
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, stdio};
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, registry};

fn setting(name: &str) -> String {
    std::env::var(format!("FIXTURE_{name}")).unwrap_or_default()
}

/// The tools that need no SDK, so that every kind of server has them.
fn work(tool: &str, arguments: &Value, count: &AtomicU64) -> Result<String, String> {
    let number = |key: &str| arguments[key].as_u64().unwrap_or(0);
    match tool {
        "echo" => Ok(arguments.to_string()),
        "fail" => Err(format!("it failed with {arguments}")),
        "big" => Ok("x".repeat(number("bytes") as usize)),
        "step" => tracing::info_span!("inner", depth = 1).in_scope(|| {
            let count = count.fetch_add(1, Relaxed) + 1;
            tracing::info!(count, "stepping");
            tracing::warn!("careful");
            mcp_trace::state("counter", &json!({"count": count, "arguments": arguments}));
            mcp_trace::marker(&format!("step {count}"));
            Ok(count.to_string())
        }),
        "spread" => {
            tracing::info!(
                password = arguments["password"].as_str(),
                "given {arguments}"
            );
            tracing::info_span!("inner", given = %arguments)
                .in_scope(|| mcp_trace::state("given", arguments));
            mcp_trace::event("reasoning", arguments);
            mcp_trace::marker(&arguments.to_string());
            mcp_trace::current().metadata("given", arguments);
            Ok(arguments.to_string())
        }
        "login" => {
            mcp_trace::current().user(arguments["user"].as_str().unwrap_or_default());
            mcp_trace::current().metadata("locale", &arguments["locale"]);
            Ok("welcome".into())
        }
        "flood" => {
            (0..number("lines")).for_each(|line| tracing::info!(line, "{:200}", "chatter"));
            Ok("done".into())
        }
        "mint" => Ok(format!("Created ticket t{:06}.", std::process::id())),
        "redeem" if arguments["ticket"] == format!("t{:06}", std::process::id()) => {
            Ok("redeemed".into())
        }
        "context" => {
            let contexts = [
                opentelemetry::Context::current(),
                tracing::Span::current().context(),
            ];
            Ok(
                json!(contexts.map(|context| context.span().span_context().trace_id().to_string()))
                    .to_string(),
            )
        }
        "die" => {
            tracing::info!("last words");
            eprintln!("dying");
            match arguments["how"].as_str() {
                Some("exit") => std::process::exit(3),
                Some("panic") => panic!("the cellar is flooded"),
                Some("hang") => loop {
                    std::thread::park();
                },
                _ => std::process::abort(),
            }
        }
        _ => Err(format!("no tool {tool} for {arguments}")),
    }
}

#[derive(Clone, Default)]
struct Lab(Arc<AtomicU64>);

impl ServerHandler for Lab {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lab", "1.0"))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::from(request.arguments.unwrap_or_default());
        if let Some(token) = context
            .meta
            .get_progress_token()
            .filter(|_| arguments["progress"] == true)
        {
            let _ = context
                .peer
                .notify_progress(ProgressNotificationParam::new(token, 1.0))
                .await;
        }
        let outcome = match &*request.name {
            "roots" => context
                .peer
                .list_roots()
                .await
                .map(|list| json!(list.roots).to_string())
                .map_err(|error| error.to_string()),
            "wait" => context
                .ct
                .run_until_cancelled(std::future::pending())
                .await
                .ok_or("cancelled".into()),
            "refuse" => {
                return Err(ErrorData::invalid_params(
                    format!("refused {arguments}"),
                    Some(arguments),
                ));
            }
            "spawn" => {
                let (call, count) = (mcp_trace::current(), self.0.clone());
                tokio::task::spawn_blocking(move || {
                    call.in_scope(|| work("step", &arguments, &count))
                })
                .await
                .unwrap()
            }
            tool => work(tool, &arguments, &self.0),
        };
        let content = |text| vec![ContentBlock::text(text)];
        Ok(outcome
            .map_or_else(
                |text| CallToolResult::error(content(text)),
                |text| CallToolResult::success(content(text)),
            )
            .into())
    }
}

/// A server with no SDK and no runtime.
fn serve_blocking() {
    let (mut input, mut output) = mcp_trace::tap((std::io::stdin().lock(), std::io::stdout()));
    let (count, mut line) = (AtomicU64::new(0), Vec::new());
    while input.read_until(b'\n', &mut line).unwrap() > 0 {
        let request: Value = serde_json::from_slice(&std::mem::take(&mut line)).unwrap_or_default();
        let (params, is_stateless) = (&request["params"], setting("ERA") == "stateless");
        let (key, body) = match request["method"].as_str() {
            _ if request.get("id").is_none() => continue,
            Some("initialize") if is_stateless => {
                ("error", json!({"code": -32022, "message": "unsupported"}))
            }
            Some("initialize") => (
                "result",
                json!({"protocolVersion": params["protocolVersion"], "capabilities": {}, "serverInfo": {"name": "plain", "version": "1"}}),
            ),
            _ if is_stateless
                && params["_meta"]
                    .get("io.modelcontextprotocol/protocolVersion")
                    .is_none() =>
            {
                ("error", json!({"code": -32602, "message": "no version"}))
            }
            Some("tools/call") => {
                (setting("FAULT") == "noise").then(|| writeln!(output, "Debugging the call..."));
                let tool = if setting("FAULT") == "die" {
                    "die"
                } else {
                    params["name"].as_str().unwrap_or_default()
                };
                let outcome = input
                    .call()
                    .in_scope(|| work(tool, &params["arguments"], &count));
                (
                    "result",
                    json!({"isError": outcome.is_err(), "content": [{"type": "text", "text": outcome.unwrap_or_else(|text| text)}]}),
                )
            }
            _ => ("result", json!({})),
        };
        writeln!(
            output,
            "{}",
            json!({"jsonrpc": "2.0", "id": request["id"], key: body})
        )
        .unwrap();
    }
}

async fn serve_http() {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(setting("HTTP") != "stateless")
        .with_json_response(setting("HTTP") == "stateless");
    let mcp = StreamableHttpService::<_, LocalSessionManager>::new(
        || Ok(mcp_trace::with_tools(Lab::default())),
        Default::default(),
        config,
    );
    let app = axum::Router::new()
        .nest_service("/mcp", mcp)
        .route("/login", axum::routing::post(async |body: String| body));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}/mcp", listener.local_addr().unwrap());
    axum::serve(
        listener,
        if setting("TAP") == "off" {
            app
        } else {
            app.layer(mcp_trace::http_layer())
        },
    )
    .await
    .unwrap();
}

async fn serve_stdio(server: impl ServerHandler) {
    if setting("TAP") == "off" {
        server
            .serve(stdio())
            .await
            .unwrap()
            .waiting()
            .await
            .unwrap();
    } else {
        mcp_trace::prelude::ServeTraced::serve_traced(server, stdio())
            .await
            .unwrap()
            .waiting()
            .await
            .unwrap();
    }
}

fn install_subscriber() -> Option<opentelemetry_sdk::trace::SdkTracerProvider> {
    let printing = || {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .without_time()
            .with_ansi(false)
            .with_env_filter(EnvFilter::from_default_env())
            .finish()
    };
    let filtered = || {
        registry().with(EnvFilter::from_default_env()).with(
            tracing_subscriber::fmt::layer()
                .with_writer(std::io::stderr)
                .without_time()
                .with_ansi(false),
        )
    };
    match setting("SUBSCRIBER").as_str() {
        "none" => {}
        "fmt" => printing().with(mcp_trace::layer()).init(),
        "fmt-alone" => printing().init(),
        "filtered" => filtered().with(mcp_trace::layer()).init(),
        "filtered-alone" => filtered().init(),
        order @ ("otel-first" | "otel-last") => {
            let exporter = opentelemetry_otlp::SpanExporter::builder()
                .with_http()
                .build()
                .unwrap();
            let provider = opentelemetry_sdk::trace::SdkTracerProvider::builder()
                .with_batch_exporter(exporter)
                .build();
            let (tracer, level) = (provider.tracer("app"), tracing::Level::INFO);
            let targets = tracing_subscriber::filter::Targets::new().with_default(level);
            match order {
                "otel-first" => registry()
                    .with(
                        tracing_opentelemetry::layer()
                            .with_tracer(tracer)
                            .with_filter(targets),
                    )
                    .with(mcp_trace::layer())
                    .init(),
                _ => registry()
                    .with(mcp_trace::layer())
                    .with(
                        tracing_opentelemetry::layer()
                            .with_tracer(tracer)
                            .with_filter(targets),
                    )
                    .init(),
            }
            return Some(provider);
        }
        _ => registry().with(mcp_trace::layer()).init(),
    }
    None
}

fn main() {
    let (mode, provider) = (
        std::env::args().nth(1).unwrap_or_default(),
        install_subscriber(),
    );
    if mode == "blocking" {
        return serve_blocking();
    }
    let mut runtime = if setting("RUNTIME") == "current" {
        tokio::runtime::Builder::new_current_thread()
    } else {
        tokio::runtime::Builder::new_multi_thread()
    };
    runtime.enable_all().build().unwrap().block_on(async {
        let Rules {
            treasure,
            energy_per_move,
        } = Rules::default();
        let rules = Rules {
            treasure: setting("TREASURE").parse().unwrap_or(treasure),
            energy_per_move: setting("ENERGY").parse().unwrap_or(energy_per_move),
        };
        match mode.as_str() {
            "http" => serve_http().await,
            "game" => serve_stdio(mcp_trace::with_tools(Game::new(rules))).await,
            _ => serve_stdio(Lab::default()).await,
        }
    });
    provider.inspect(|provider| provider.shutdown().unwrap());
}
