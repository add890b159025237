//! `mock`: answers as a recorded server did, on stdio or streamable HTTP.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mcp_trace_core::error::Result;
use mcp_trace_core::framing::MAX_MESSAGE_BYTES;
use mcp_trace_core::mcp::SESSION_HEADER;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::{ids, json};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system::lock;
use mcp_trace_reconstruct::client::read_lines;
use mcp_trace_reconstruct::mock::{self, TimesAsked};

use crate::exit::Exit;
use crate::flags::store::find_one;
use crate::{local, output};

/// Clients need not end their sessions, so at this many all are forgotten.
const MAX_SESSIONS: usize = 10_000;

#[derive(clap::Args)]
pub(crate) struct Mock {
    #[arg(value_name = "REF")]
    reference: String,
    /// Serve streamable HTTP on this port of loopback, or HOST:PORT, instead of stdio
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Match a call even if it differs at this key or path, such as arguments.timestamp
    #[arg(long, value_name = "KEY|PATH", value_delimiter = ',')]
    ignore: Vec<String>,
}

impl Mock {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let session = find_one(store, &self.reference)?;
        output::warn(session.incomplete_reasons());

        let mock = mock::Mock::new(session, &self.ignore);
        match &self.listen {
            Some(address) => serve_http(mock, address)?,
            None => serve_stdio(&mock),
        }
        Ok(Exit::Success)
    }
}

/// Warns before it answers, so that a client which then ends the mock has the warning.
fn answer(mock: &mock::Mock, times_asked: &mut TimesAsked, message: &[u8]) -> Vec<Vec<u8>> {
    let messages = mock.answer(times_asked, message);
    output::warn(times_asked.take_guesses());
    messages
}

fn serve_stdio(mock: &mock::Mock) {
    let mut times_asked = TimesAsked::default();
    let mut stdout = std::io::stdout().lock();
    read_lines(std::io::stdin().lock(), |line| {
        for mut message in answer(mock, &mut times_asked, line) {
            message.push(b'\n');
            // A client that has gone ends our input too.
            let _ = stdout.write_all(&message);
        }
    });
}

fn serve_http(mock: mock::Mock, address: &str) -> Result<()> {
    let listener = local::listen(address)?;
    let address = local::address_of(&listener)?;
    output::tell(format_args!(
        "Serving the recording at http://{address}/mcp"
    ));

    let server = HttpMock {
        mock,
        times_asked: Mutex::default(),
        is_on_loopback: address.ip().is_loopback(),
    };
    let app = axum::Router::new()
        .fallback(handle)
        .layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES))
        .with_state(Arc::new(server));
    local::serve(listener, app, local::interrupted())
}

async fn handle(
    State(server): State<Arc<HttpMock>>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if server.is_on_loopback
        && let Some(refusal) = local::refuse_foreign(&headers)
    {
        return refusal;
    }
    let session = local::header_text(&headers, SESSION_HEADER).unwrap_or_default();
    match method {
        Method::POST => server.post(session, &body),
        Method::DELETE => server.end_session(session).into_response(),
        _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    }
}

struct HttpMock {
    mock: mock::Mock,
    /// By session id. All stateless clients share the empty one.
    times_asked: Mutex<HashMap<String, TimesAsked>>,
    is_on_loopback: bool,
}

impl HttpMock {
    fn post(&self, session: &str, body: &[u8]) -> Response {
        let method = json::get(body, &["method"]).and_then(json::text);
        if method.as_deref() != Some(methods::INITIALIZE) {
            return http_response(self.answer(session, body));
        }

        let new_session = ids::unique_name();
        let response = http_response(self.answer(&new_session, body));
        ([(SESSION_HEADER, new_session)], response).into_response()
    }

    fn answer(&self, session: &str, message: &[u8]) -> Vec<Vec<u8>> {
        let mut sessions = lock(&self.times_asked);
        if sessions.len() >= MAX_SESSIONS {
            sessions.clear();
        }
        let times_asked = sessions.entry(session.to_owned()).or_default();
        answer(&self.mock, times_asked, message)
    }

    fn end_session(&self, session: &str) -> StatusCode {
        match lock(&self.times_asked).remove(session) {
            Some(_) => StatusCode::OK,
            None => StatusCode::NOT_FOUND,
        }
    }
}

/// A lone response goes as JSON. Notifications need a stream of events.
fn http_response(messages: Vec<Vec<u8>>) -> Response {
    if messages.is_empty() {
        return StatusCode::ACCEPTED.into_response();
    }
    if let [only] = messages.as_slice()
        && json::get(only, &["method"]).is_none()
    {
        return ([(header::CONTENT_TYPE, "application/json")], only.clone()).into_response();
    }

    let mut events = Vec::new();
    for message in messages {
        events.extend_from_slice(b"data: ");
        events.extend(message);
        events.extend_from_slice(b"\n\n");
    }
    ([(header::CONTENT_TYPE, "text/event-stream")], events).into_response()
}
