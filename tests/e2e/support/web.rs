//! An HTTP client, and servers on loopback.

use std::net::TcpListener;

use mcp_trace_exporter::http_client::{self, BlockingClient, Reply};

use super::{Env, PATIENCE};

const MCP_HEADERS: Env<'_> = &[
    ("content-type", "application/json"),
    ("accept", "application/json, text/event-stream"),
];
const MAX_BODY_BYTES: usize = 1 << 30;

pub struct Answer {
    pub status: u16,
    /// The header `Mcp-Session-Id`.
    pub session: Option<String>,
    pub body: String,
}

/// Sends a request with the headers that MCP needs, unless `headers` replaces them. The reply's
/// body is left to be read.
pub fn open_http(method: &str, url: &str, headers: Env<'_>, body: &str) -> Reply {
    let (uri, mut all_headers) = http_client::parse_url(url).unwrap();
    for (name, value) in MCP_HEADERS.iter().chain(headers) {
        http_client::set_header(&mut all_headers, name, value).unwrap();
    }

    let client = BlockingClient::for_origin(&uri).unwrap();
    let method = method.parse().unwrap();
    client
        .send(method, &uri, all_headers, body.into(), PATIENCE)
        .unwrap()
}

/// Like [`open_http`], and reads the whole reply.
pub fn http(method: &str, url: &str, headers: Env<'_>, body: impl ToString) -> Answer {
    let reply = open_http(method, url, headers, &body.to_string());
    let reply = reply.collect(MAX_BODY_BYTES).unwrap();
    let session = reply.headers().get("mcp-session-id");

    Answer {
        status: reply.status().as_u16(),
        session: session.map(|id| id.to_str().unwrap().into()),
        body: String::from_utf8_lossy(reply.body()).into(),
    }
}

/// Serves on loopback until the tests end, and returns the origin.
pub fn serve(app: axum::Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());

    std::thread::spawn(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, app).await
        })
    });
    origin
}
