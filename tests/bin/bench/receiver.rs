//! An OTLP receiver on loopback that only counts spans.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

/// The Collector's limit.
const MAX_BODY_BYTES: usize = 20 << 20;

static SPANS_RECEIVED: AtomicU64 = AtomicU64::new(0);
static URL: LazyLock<String> = LazyLock::new(start);

/// The receiver's address. The first call starts it.
pub fn url() -> &'static str {
    &URL
}

pub fn spans_received() -> u64 {
    SPANS_RECEIVED.load(Relaxed)
}

fn start() -> String {
    format!(
        "http://{}",
        serve(axum::Router::new().fallback(count_spans))
    )
}

/// Starts another, which accepts anything unread. Returns its host and port.
pub fn start_sink() -> String {
    serve(axum::Router::new().fallback(async |_: Bytes| ()))
}

fn serve(app: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap().to_string();

    let app = app.layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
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
    address
}

async fn count_spans(body: Bytes) {
    let request = ExportTraceServiceRequest::decode(body).unwrap();
    let spans: usize = request
        .resource_spans
        .iter()
        .flat_map(|group| &group.scope_spans)
        .map(|scoped| scoped.spans.len())
        .sum();
    SPANS_RECEIVED.fetch_add(spans as u64, Relaxed);
}
