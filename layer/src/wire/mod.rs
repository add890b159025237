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
