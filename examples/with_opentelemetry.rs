//! The game beside tracing-opentelemetry. Point `OTEL_EXPORTER_OTLP_ENDPOINT` at a collector: mcp-trace sends the MCP
//! spans, the application's own pipeline sends its `tracing` spans, and they make one trace.

use mcp_trace_examples::{Game, Rules};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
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

    tokio::runtime::Runtime::new()?.block_on(async {
        mcp_trace::serve(Game::new(Rules::default()), rmcp::transport::stdio())
            .await?
            .waiting()
            .await?;
        Ok::<_, Box<dyn std::error::Error>>(())
    })?;
    Ok(provider.shutdown()?)
}
