//! The rules that mcp-trace's crates share. Nothing here opens a file or a socket, reads a clock or
//! starts a thread, so each rule can be tested with plain values.
//!
//! This crate is not public API: the other crates pin its version, and re-export what is.

#[doc(hidden)]
pub mod capture;
#[doc(hidden)]
pub mod colours;
#[doc(hidden)]
pub mod conversation;
#[doc(hidden)]
pub mod environment;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod framing;
#[doc(hidden)]
pub mod ids;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod mcp;
#[doc(hidden)]
pub mod names;
#[doc(hidden)]
pub mod pairs;
#[doc(hidden)]
pub mod path;
#[doc(hidden)]
pub mod pattern;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod redact;
#[doc(hidden)]
pub mod state;
#[doc(hidden)]
pub mod units;
#[doc(hidden)]
pub mod variables;
