//! How a handler finds its call behind actix-web.
//!
//! On tower the calls travel in the request's extensions. Of an actix-web request, only the headers
//! reach an rmcp handler. So the request gets a header with a random *ticket*, which `traced` takes
//! out again.

use std::collections::BTreeMap;
use std::sync::Mutex;

use actix_web::http::header::{HeaderMap, HeaderName, HeaderValue};
use mcp_trace_exporter::system::lock;

use crate::session::random_id;
use crate::taps::http::exchange::OpenedCalls;

pub(crate) const TICKET_HEADER: &str = "mcp-trace-ticket";

static VALID_TICKETS: Mutex<BTreeMap<String, OpenedCalls>> = Mutex::new(BTreeMap::new());

/// Valid until it is dropped, which is when the reply ends.
pub(super) struct Ticket(String);

impl Ticket {
    pub(super) fn issue(calls: OpenedCalls, headers: &mut HeaderMap) -> Self {
        let ticket = random_id();
        if let Ok(value) = HeaderValue::from_str(&ticket) {
            headers.insert(HeaderName::from_static(TICKET_HEADER), value);
        }
        lock(&VALID_TICKETS).insert(ticket.clone(), calls);
        Self(ticket)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _calls = lock(&VALID_TICKETS).remove(&self.0);
    }
}

#[cfg(feature = "_any-rmcp")]
pub(crate) fn calls_for_ticket(headers: &http::HeaderMap) -> Option<OpenedCalls> {
    let ticket = headers.get(TICKET_HEADER)?.to_str().ok()?;
    lock(&VALID_TICKETS).get(ticket).cloned()
}
