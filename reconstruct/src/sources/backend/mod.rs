//! Rebuilds sessions from Jaeger or Tempo: the trace first, then by search the rest of each session
//! that it touches.
//!
//! `client` makes a request, `api` knows what each back end is asked, and `search` decides which
//! stretches of time to ask about.

mod api;
mod client;
mod error;
mod search;

use std::collections::HashSet;

use mcp_trace_core::error::Error;
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::Record;

pub use self::error::BackendError;

use self::api::BackendApi;
use self::client::BackendClient;
use self::search::SessionSearch;
use super::foreign;
use crate::session::Session;

const TOO_NEW_FOR_TEMPO: &str = "it may have later steps, since Tempo 3 does not search the last 30 seconds; try again after those";

/// How much is fetched besides a trace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The rest of the sessions that it passes through.
    Sessions,
    /// The rest of their conversation.
    Conversation,
}

/// The sessions that a trace leads to. `progress` is told the number of spans so far.
pub fn fetch_sessions(
    url: &str,
    headers: &[(String, String)],
    trace: TraceId,
    extent: Extent,
    progress: &dyn Fn(usize),
) -> Result<Vec<Session>, BackendError> {
    let mut api = BackendApi::new(BackendClient::new(url, headers)?);

    let mut rows = api.first_trace(trace)?;
    if rows.is_empty() {
        return Err(BackendError::NoTrace(Error::new(format_args!(
            "{} has no trace {trace}; give the address of Jaeger's query service (port 16686) or of Tempo (port 3200)",
            api.base_url()
        ))));
    }
    foreign::join_spans(&mut rows);
    keep_mcp_sessions(&mut rows);

    let rows = SessionSearch::complete(&mut api, rows, extent, progress)?;
    let mut sessions = Session::group(rows);
    for session in &mut sessions {
        session.caveats.extend(api.caveats());
        if session.may_lack_steps() && session.summary().last > api.latest_start() {
            session.add_caveats([TOO_NEW_FOR_TEMPO.to_owned()]);
        }
    }
    Ok(sessions)
}

/// An agent's own spans are in the trace too, and belong to no session with a server.
fn keep_mcp_sessions(rows: &mut Vec<Record>) {
    let is_mcp = |row: &&Record| row.writer_id.is_some() || row.is_foreign_message();
    let with_mcp = rows.iter().filter(is_mcp);
    let sessions: HashSet<_> = with_mcp.map(|row| row.session_id.clone()).collect();
    if !sessions.is_empty() {
        rows.retain(|row| sessions.contains(&row.session_id));
    }
}
