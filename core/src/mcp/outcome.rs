//! Did this call fail? The recorder, replay and the manager all ask here.
//!
//! A response is a failure if it is a JSON-RPC error, or a tool's result with `isError`. A stored
//! row also counts as one if the server never answered it, and does not if it was only a probe. `tasks`
//! has the same for a call whose outcome comes later.

use serde_json::Value;

use super::envelope::Envelope;
use super::methods;
use crate::framing::Frame;
use crate::record::{Change, Direction, Kind, Part, Record, Status};
use crate::{json, names};

/// The error type of a result with `isError`, from the OpenTelemetry conventions for MCP.
const TOOL_ERROR: &str = "tool_error";
/// What the conventions call an error that has no type of its own.
const OTHER_ERROR: &str = "_OTHER";
/// The JSON-RPC code for "method not found".
const NO_SUCH_METHOD: &str = "-32601";

/// Why a call failed.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Failure {
    /// The JSON-RPC code in digits, `tool_error`, or `_OTHER` for an error without a code.
    pub error_type: String,
    /// The error's message, or the first text of the tool's result.
    pub message: Option<String>,
    /// The JSON-RPC code, if there is one.
    pub code: Option<i64>,
}

impl Failure {
    /// The failure that a response reports, if any.
    #[inline]
    pub fn of_response(response: &Envelope<'_>) -> Option<Self> {
        if let Some(error) = response.error {
            return Some(Self::of_rpc_error(error));
        }
        if !response.is_error {
            return None;
        }
        Some(Self {
            error_type: TOOL_ERROR.into(),
            message: response.texts().next().map(String::from),
            code: None,
        })
    }

    /// The same for a response's JSON text.
    pub fn of_bytes(response: &[u8]) -> Option<Self> {
        Self::of_response(&Envelope::scan(Frame::of(response)))
    }

    /// Whether the other side does not have the method at all.
    pub fn is_unknown_method(&self) -> bool {
        self.error_type == NO_SUCH_METHOD
    }

    fn of_rpc_error(error: &[u8]) -> Self {
        let code_text = json::get(error, &["code"]).unwrap_or_default();
        let code = serde_json::from_slice::<i64>(code_text).ok();
        let message = json::get(error, &["message"]).and_then(json::text);
        Self {
            error_type: match code {
                Some(code) => code.to_string(),
                None => OTHER_ERROR.into(),
            },
            message: message.map(String::from),
            code,
        }
    }
}

/// Whether [`Failure::of_response`] would find one. This does not read the error's text.
#[inline]
pub fn is_failure(response: &Envelope<'_>) -> bool {
    response.error.is_some() || response.is_error
}

/// The status of a response that is already parsed, with or without its `jsonrpc` and `id`.
pub fn status_of(response: &Value) -> Status {
    let is_rpc_error = !response["error"].is_null();
    let is_tool_error = response["result"]["isError"] == true;
    if is_rpc_error || is_tool_error {
        Status::Error
    } else {
        Status::Ok
    }
}

impl Record {
    /// Whether this row counts as an error, wherever errors are counted.
    pub fn has_failed(&self) -> bool {
        if self.status != Status::Error {
            return self.is_unanswered();
        }
        !self.is_refused_probe() && self.attribute(names::REPEATS_FAILURE).is_none()
    }

    /// Whether this only asked if the other side has some feature, and learned that it has not.
    pub fn is_refused_probe(&self) -> bool {
        if self.kind != Kind::Request || self.status != Status::Error {
            return false;
        }
        match self.method.as_deref() {
            // A server from before this method may refuse it in any way. But these HTTP statuses say
            // that it would refuse any other request too.
            Some(methods::DISCOVER) => {
                let code = self
                    .error_type
                    .as_deref()
                    .and_then(|code| code.parse().ok());
                !matches!(code, Some(401 | 403 | 500..=599))
            }
            Some(method) => {
                !methods::is_work(method) && self.error_type.as_deref() == Some(NO_SUCH_METHOD)
            }
            None => false,
        }
    }

    /// Whether this request shared its id with another open one, and may have got that one's response.
    pub fn is_pairing_guessed(&self) -> bool {
        let name = names::PAIRING_GUESSED;
        self.may_have_attribute(name) && self.attribute(name).is_some()
    }

    /// Whether this is the end of a session whose server could not start, or is known to have died.
    pub fn is_crash(&self) -> bool {
        self.is_event(names::SESSION_END) && self.data_value()["crashed"] == true
    }

    /// Whether the server owed an answer to this, and never gave one.
    pub fn is_unanswered(&self) -> bool {
        let is_open_request = self.kind == Kind::Request
            && self.direction == Some(Direction::Inbound)
            && self.status == Status::Unfinished;
        if !is_open_request {
            return false;
        }
        // A subscription is meant to stay open. A server may ignore what was not valid JSON, and an
        // earlier one may ignore the question whether it is a later one.
        let is_subscription = self.is_request_for(methods::SUBSCRIPTIONS_LISTEN);
        let was_malformed = self.flags.has(Part::Request, Change::Repaired);
        !is_subscription && !was_malformed && !self.is_request_for(methods::DISCOVER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_and_parsed_responses_get_the_same_verdict() {
        let cases = [
            (r#"{"result":{}}"#, None),
            (r#"{"result":{"isError":false},"error":null}"#, None),
            (r#"{"result":{"isError":"true"}}"#, None),
            (r#"{"result":{"inner":{"isError":true}}}"#, None),
            (r#"{"result":{"isError":true}}"#, Some("tool_error")),
            (r#"{"error":{"code":-32601}}"#, Some("-32601")),
            (r#"{"error":{"code":"x"}}"#, Some("_OTHER")),
            (r#"{"error":"broken"}"#, Some("_OTHER")),
        ];
        for (text, error_type) in cases {
            let failure = Failure::of_bytes(text.as_bytes());
            let found = failure.as_ref().map(|failure| failure.error_type.as_str());
            assert_eq!(found, error_type, "{text}");

            let envelope = Envelope::scan(Frame::of(text.as_bytes()));
            assert_eq!(is_failure(&envelope), failure.is_some(), "{text}");

            let status = status_of(&serde_json::from_str(text).unwrap());
            assert_eq!(status == Status::Error, failure.is_some(), "{text}");
        }
    }

    #[test]
    fn the_message_is_the_errors_or_the_first_text_of_the_result() {
        let message = |text: &str| Failure::of_bytes(text.as_bytes()).unwrap().message.unwrap();
        assert_eq!(message(r#"{"error":{"code":1,"message":"no"}}"#), "no");
        assert_eq!(
            message(r#"{"result":{"isError":true,"content":[{"data":""},{"text":"why"}]}}"#),
            "why"
        );
    }
}
