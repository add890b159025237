//! The taps: each sits on one kind of transport, cuts its bytes into messages, and gives those to
//! a [`Channel`](crate::calls::Channel). None of them changes or delays a byte.

pub(crate) mod connection;
#[cfg(feature = "http")]
pub(crate) mod http;
#[cfg(feature = "rmcp")]
pub(crate) mod rmcp;
pub(crate) mod stream;
