//! The game on streamable HTTP with axum: `cargo run --example http_server -- 127.0.0.1:8000`.
//!
//! On SIGTERM or Ctrl-C it lets its calls finish, and delivers what it has recorded.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::ConnectInfo;
use axum::http::Extensions;
use mcp_trace_examples::{Game, Rules};
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use tracing_subscriber::prelude::*;

const DEFAULT_ADDRESS: &str = "127.0.0.1:8000";
/// How long calls get to finish. A client's event stream would stay open for ever.
const GRACE: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let recorder = mcp_trace::builder().build()?;
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .finish()
        .with(recorder.layer())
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
    let stop_listening = asked_to_end()?;
    let begin_grace = asked_to_end()?;
    println!("http://{}/mcp", listener.local_addr()?);

    let service = app.into_make_service_with_connect_info::<SocketAddr>();
    let serving = axum::serve(listener, service).with_graceful_shutdown(stop_listening);
    let grace = async {
        begin_grace.await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        served = serving => served?,
        () = grace => {}
    }

    // On a disk that stays, the next server would do this. A container has no next one.
    recorder.shutdown();
    Ok(())
}

/// Listens from now on for the signal with which a container, or a terminal, ends a process.
#[cfg(unix)]
fn asked_to_end() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Listens from now on for Ctrl-C.
#[cfg(windows)]
fn asked_to_end() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// The address helps mcp-trace to tell callers apart that have no session.
fn client_address(extensions: &Extensions) -> Option<IpAddr> {
    let connection = extensions.get::<ConnectInfo<SocketAddr>>()?;
    Some(connection.ip())
}
