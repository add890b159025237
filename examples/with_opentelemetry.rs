//! The game beside tracing-opentelemetry. Point `OTEL_EXPORTER_OTLP_ENDPOINT` at a collector:
//! mcp-trace sends the MCP spans, the application's own pipeline sends its `tracing` spans, and
//! they make one trace.

use std::error::Error;

use mcp_trace_examples::{Game, Rules};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .build()?;
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .build();
    let opentelemetry = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("game"))
        .with_filter(LevelFilter::INFO);
    tracing_subscriber::registry()
        .with(opentelemetry)
        .with(mcp_trace::layer())
        .init();

    // The exporter's client blocks, so it is made and shut down outside the runtime.
    tokio::runtime::Runtime::new()?.block_on(serve())?;
    provider.shutdown()?;
    Ok(())
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let game = Game::new(Rules::default());
    let running = mcp_trace::serve(game, rmcp::transport::stdio()).await?;
    running.waiting().await?;
    Ok(())
}
