//! How a text is to be read. The rules are the same for all, but a mask must keep JSON whole.

use crate::mcp::methods;

/// What is being masked.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    /// Well-formed JSON.
    Json,
    /// Tool definitions in well-formed JSON, whose keys describe credentials and hold none.
    Schemas,
    /// Anything else: a log line, or a message that is broken or cut.
    Text,
}

impl Form {
    /// The form for the response to a request for this method.
    #[inline]
    pub fn of_response(method: &str, has_failed: bool) -> Self {
        if method == methods::TOOLS_LIST && !has_failed {
            Self::Schemas
        } else {
            Self::Json
        }
    }
}
