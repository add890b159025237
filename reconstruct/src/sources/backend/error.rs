//! Why sessions could not be fetched from a back end.

use std::fmt::{self, Display};

use mcp_trace_core::error::Error;

/// A failure to fetch. The kinds let a caller say which of its own settings to change.
#[derive(Debug)]
pub enum BackendError {
    /// The back end's address is no URL.
    InvalidUrl(Error),
    /// The back end wants credentials or a tenant.
    Unauthorized(Error),
    /// The back end answers, and does not have the trace.
    NoTrace(Error),
    /// Anything else.
    Other(Error),
}

impl From<Error> for BackendError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Display for BackendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidUrl(error)
            | Self::Unauthorized(error)
            | Self::NoTrace(error)
            | Self::Other(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for BackendError {}
