//! The game on stdio, recorded, and with the tools that let an agent mark out recordings of its
//! own.

use mcp_trace_examples::{Game, Rules};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The filter is on the printing layer alone, so the recording keeps the logs that stderr leaves
    // out.
    let printing = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_filter(EnvFilter::from_default_env());
    tracing_subscriber::registry()
        .with(printing)
        .with(mcp_trace::layer())
        .init();

    let server = mcp_trace::with_tools(Game::new(Rules::default()));
    let running = mcp_trace::serve(server, rmcp::transport::stdio()).await?;
    running.waiting().await?;
    Ok(())
}
