//! Which form of masking a text gets.

use crate::mcp::methods;

/// What is being masked.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    /// Well-formed JSON, in which only quoted keys count.
    Json,
    /// Well-formed JSON whose strings are error text, where `password=x` counts too.
    ErrorJson,
    /// Tool definitions, whose keys describe credentials and hold none.
    Schemas,
    /// Anything else: a log line, or a message that is broken or cut.
    Text,
}

impl Form {
    /// The form for the response to a request for this method.
    pub fn of_response(method: &str, has_failed: bool) -> Self {
        if has_failed {
            Self::ErrorJson
        } else if method == methods::TOOLS_LIST {
            Self::Schemas
        } else {
            Self::Json
        }
    }
}
