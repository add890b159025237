//! MCP messages as spans: reading their envelopes, pairing them, and writing their rows.

mod channel;
mod closing;
mod content;
mod headers;
mod opening;
mod pending;
mod request;

pub(crate) use channel::{Channel, Exchange, Peer};
#[cfg(feature = "http")]
pub(crate) use headers::{Header, Headers};
#[cfg(feature = "http")]
pub(crate) use pending::Recent;
#[cfg(feature = "http")]
pub(crate) use request::Outcome;
pub(crate) use request::{Access, Request};

use mcp_trace_core::json;

/// What a rule given to [`Builder::session_id`](crate::Builder::session_id) can see of a client's message.
pub struct RequestInfo<'a> {
    meta: Option<&'a [u8]>,
    exchange: &'a Exchange<'a>,
}

impl RequestInfo<'_> {
    /// A string in the message's `params._meta`.
    pub fn meta(&self, key: &str) -> Option<String> {
        json::text(json::get(self.meta?, &[key])?).map(Into::into)
    }

    /// A header of the HTTP request. Other transports have none.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.exchange.headers?.named(name)
    }
}

impl std::fmt::Debug for RequestInfo<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RequestInfo").finish_non_exhaustive()
    }
}
