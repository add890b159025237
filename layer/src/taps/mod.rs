//! The taps: each sits on one kind of transport, cuts its bytes into messages, and gives those to
//! a [`Channel`](crate::calls::Channel). None of them delays a byte, and only the one for a client
//! changes any.

pub(crate) mod by_id;
#[cfg(feature = "client")]
pub(crate) mod client;
pub(crate) mod connection;
#[cfg(feature = "http")]
pub(crate) mod http;
mod recorded_connection;
#[cfg(feature = "_any-rmcp")]
pub(crate) mod rmcp;
pub(crate) mod stream;
