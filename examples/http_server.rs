//! The game on streamable HTTP with axum: `cargo run --example http_server -- 127.0.0.1:8000`.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use axum::http::Extensions;
use mcp_trace_examples::{Game, Rules};
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use tracing_subscriber::prelude::*;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8000";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .finish()
        .with(mcp_trace::layer())
        .init();

    // One world for everyone: in stateless mode rmcp asks for a new handler with each request.
    let game = Game::new(Rules::default());
    let factory = move || Ok(mcp_trace::traced(game.clone()));
    let mcp = StreamableHttpService::<_, LocalSessionManager>::new(
        factory,
        Default::default(),
        Default::default(),
    );
    let recording = mcp_trace::http_layer().client_address(client_address);
    let app = axum::Router::new()
        .nest_service("/mcp", mcp)
        .layer(recording);

    let address = std::env::args().nth(1).unwrap_or(DEFAULT_ADDRESS.into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}/mcp", listener.local_addr()?);

    let service = app.into_make_service_with_connect_info::<SocketAddr>();
    axum::serve(listener, service).await?;
    Ok(())
}

/// The address helps mcp-trace to tell callers apart that have no session.
fn client_address(extensions: &Extensions) -> Option<IpAddr> {
    let connection = extensions.get::<ConnectInfo<SocketAddr>>()?;
    Some(connection.ip())
}
