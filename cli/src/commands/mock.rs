//! `mock`, on stdio or streamable HTTP.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mcp_trace_core::error::Result;
use mcp_trace_core::framing::MAX_MESSAGE_BYTES;
use mcp_trace_core::{ids, json};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system::lock;
use mcp_trace_reconstruct::compare::Ignore;
use mcp_trace_reconstruct::mock::{self, Progress};
use mcp_trace_reconstruct::replay::read_lines;

use crate::{Exit, local, output};

const SESSION_HEADER: &str = "mcp-session-id";
const MAX_CLIENTS: usize = 10_000;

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
        let session = super::find_one(store, &self.reference)?;
        output::warn(session.incomplete_reasons());
        let mock = mock::Mock::new(session, Ignore::new(&self.ignore));
        let Some(address) = self.listen else {
            let (mut progress, mut stdout) = (Progress::default(), std::io::stdout().lock());
            read_lines(std::io::stdin().lock(), |line| {
                let _ = mock
                    .answer(&mut progress, line)
                    .iter()
                    .try_for_each(|message| writeln!(stdout, "{message}"));
            });
            return Ok(Exit::Success);
        };
        let listener = local::listen(&address)?;
        let address = local::address_of(&listener)?;
        output::tell(format_args!(
            "Serving the recording at http://{address}/mcp"
        ));
        let server = Arc::new(Server {
            mock,
            progress: Mutex::default(),
            is_private: address.ip().is_loopback(),
        });
        let handler =
            move |method, headers, body| async move { server.respond(&method, &headers, &body) };
        local::serve(
            listener,
            axum::Router::new()
                .fallback(handler)
                .layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES)),
            local::interrupted(),
        )?;
        Ok(Exit::Success)
    }
}

struct Server {
    mock: mock::Mock,
    /// By session. All stateless callers share one.
    progress: Mutex<HashMap<String, Progress>>,
    is_private: bool,
}

impl Server {
    fn respond(&self, method: &Method, headers: &HeaderMap, body: &Bytes) -> Response {
        if let Some(refusal) = self
            .is_private
            .then(|| local::refuse_foreign(headers))
            .flatten()
        {
            return refusal;
        }
        let given = local::header_text(headers, SESSION_HEADER).unwrap_or_default();
        let mut progress = lock(&self.progress);
        match *method {
            Method::POST if progress.len() >= MAX_CLIENTS => progress.clear(),
            Method::POST => {}
            Method::DELETE => {
                return progress
                    .remove(given)
                    .map_or(StatusCode::NOT_FOUND, |_| StatusCode::OK)
                    .into_response();
            }
            _ => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        }
        let new_session =
            (json::get(body, &["method"]) == Some(b"\"initialize\"")).then(ids::unique_name);
        let messages = self.mock.answer(
            progress
                .entry(new_session.clone().unwrap_or(given.into()))
                .or_default(),
            body,
        );
        let session_header = new_session.map(|id| [(SESSION_HEADER, id)]);
        match &messages[..] {
            [] => StatusCode::ACCEPTED.into_response(),
            [only] if json::get(only.as_bytes(), &["method"]).is_none() => (
                session_header,
                [(header::CONTENT_TYPE, "application/json")],
                only.clone(),
            )
                .into_response(),
            _ => {
                let events: Vec<_> = messages
                    .iter()
                    .map(|message| format!("data: {message}\n\n"))
                    .collect();
                (
                    session_header,
                    [(header::CONTENT_TYPE, "text/event-stream")],
                    events.concat(),
                )
                    .into_response()
            }
        }
    }
}
