//! Why a request got no response, or a server could not be used.

use std::fmt;
use std::time::Duration;

use mcp_trace_core::error::Error;
use mcp_trace_core::mcp::methods;

use crate::text;

/// A failure of the client. A response that holds an error is none: it is returned like any other.
#[derive(Clone, Debug)]
pub enum ClientError {
    /// No response came in time.
    TimedOut {
        /// The request's method.
        method: String,
        /// How long the client waited.
        waited: Duration,
    },
    /// A stdio server closed its output, so no response can come.
    OutputClosed,
    /// An HTTP request failed.
    Unreachable(Error),
    /// The message could not be put into an HTTP request.
    NotSent(Error),
    /// The server answered both ways of introducing a client with an error.
    HandshakeRefused {
        /// The error for `initialize`, as JSON.
        initialize: String,
        /// The error for `server/discover`, as JSON.
        discover: String,
    },
    /// The server answered `tools/list` with this error, as JSON.
    ToolListRefused(String),
}

impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut { method, waited } => {
                let waited = text::duration(waited.as_secs_f64() * 1000.0);
                write!(f, "the server gave no answer to {method} within {waited}")
            }
            Self::OutputClosed => write!(f, "the server closed its output"),
            Self::Unreachable(cause) => write!(f, "the server cannot be reached: {cause}"),
            Self::NotSent(cause) => write!(f, "{cause}"),
            Self::HandshakeRefused {
                initialize,
                discover,
            } => write!(
                f,
                "the server refused both {} ({initialize}) and {} ({discover})",
                methods::INITIALIZE,
                methods::DISCOVER
            ),
            Self::ToolListRefused(error) => write!(f, "the server cannot list its tools: {error}"),
        }
    }
}

impl std::error::Error for ClientError {}
