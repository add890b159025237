//! What a receiver's reply means: whether a batch was taken, and whether to try it again.
//!
//! The rules are those of the OTLP specification's sections on failures and throttling, with two
//! exceptions. It has a client drop what was refused for its credentials or its address. An operator
//! can mend those, and the spans are safe in the journal, so they wait. And it wants a busy receiver
//! to say when to come back, which Tempo does not, so only its words tell "busy" from "too large".

use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use mcp_trace_core::redact::Redactor;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use serde_json::Value;

use crate::otlp::transport::{Receipt, Refusal};
use crate::{http_client, system};

/// How much of a receiver's explanation goes into a message of ours.
const MAX_EXPLANATION_CHARS: usize = 200;

const CREDENTIALS_ADVICE: &str = "set credentials in OTEL_EXPORTER_OTLP_HEADERS";
const ADDRESS_ADVICE: &str = "check OTEL_EXPORTER_OTLP_ENDPOINT";

/// How receivers say that a request was too large: gRPC's libraries, the Collector, and Tempo when
/// its rate limit could never let the request through.
const WORDS_FOR_SIZE: [&str; 5] = [
    "too large",
    "too big",
    "larger than",
    "exceeds maximum size",
    "batch size",
];

/// Refuses any status but success, and a success that is not from an OTLP receiver.
pub(super) fn check_http_status(reply: &Response<Bytes>) -> Result<(), Refusal> {
    let status = reply.status();
    if status.is_success() && is_web_page(reply) {
        return Err(Refusal::Misconfigured(format!(
            "the answer is a web page, so this is no OTLP receiver; {ADDRESS_ADVICE}"
        )));
    }
    if status.is_success() {
        return Ok(());
    }

    let explanation = explanation(reply.body());
    let reason = format!("HTTP {status} {}", explanation.trim());
    let is_wrong_address = status.is_redirection()
        || matches!(
            status,
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
        );
    Err(match status {
        // Tempo's limit on the rate is one on size too, for a request that it could never allow.
        StatusCode::TOO_MANY_REQUESTS if speaks_of_size(&explanation) => Refusal::TooLarge(reason),
        StatusCode::TOO_MANY_REQUESTS
        | StatusCode::BAD_GATEWAY
        | StatusCode::SERVICE_UNAVAILABLE
        | StatusCode::GATEWAY_TIMEOUT => Refusal::Later {
            reason,
            requested_pause: requested_pause(reply),
        },
        StatusCode::PAYLOAD_TOO_LARGE => Refusal::TooLarge(reason),
        // The Collector answers an oversized body with 400, and only its words tell the two apart.
        StatusCode::BAD_REQUEST if speaks_of_size(&explanation) => Refusal::TooLarge(reason),
        StatusCode::REQUEST_TIMEOUT => Refusal::later(reason),
        StatusCode::UNAUTHORIZED
        | StatusCode::FORBIDDEN
        | StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
            Refusal::Misconfigured(format!("{reason}; {CREDENTIALS_ADVICE}"))
        }
        // A redirect is not followed, since payloads and credentials go only where they were sent.
        _ if is_wrong_address => Refusal::Misconfigured(format!("{reason}; {ADDRESS_ADVICE}")),
        _ => Refusal::Final(reason),
    })
}

/// Jaeger's port for browsers answers any path with its page, and so does many a login.
fn is_web_page(reply: &Response<Bytes>) -> bool {
    // A protobuf reply may begin with a line break and `<` too, but no printable character follows.
    let begins_with_tag =
        matches!(reply.body().trim_ascii_start(), [b'<', next, ..] if next.is_ascii_graphic());
    http_client::is_html(reply.headers()) || begins_with_tag
}

fn speaks_of_size(explanation: &str) -> bool {
    let explanation = explanation.to_ascii_lowercase();
    WORDS_FOR_SIZE
        .iter()
        .any(|words| explanation.contains(words))
}

/// The message of a `google.rpc.Status`, which is the body of a failure over HTTP too.
/// `tonic-types` has the whole type, but would bring tonic into servers that use no gRPC.
#[derive(Message)]
struct FailureBody {
    #[prost(string, tag = "2")]
    message: String,
}

/// The beginning of what a failure's body says. A proxy on the way answers in plain text.
fn explanation(body: &[u8]) -> String {
    let text = match FailureBody::decode(body) {
        Ok(failure) => failure.message,
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    };
    quotable(&text)
}

/// The beginning of a receiver's words, which go to stderr and into files. They may repeat what it
/// was sent.
fn quotable(words: &str) -> String {
    let masked = Redactor::default().masked(words);
    masked.chars().take(MAX_EXPLANATION_CHARS).collect()
}

fn requested_pause(reply: &Response<Bytes>) -> Option<Duration> {
    let header = reply.headers().get(RETRY_AFTER)?;
    retry_after(header.to_str().ok()?)
}

/// Reads a `Retry-After` header, which is a number of seconds or a date.
fn retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = chrono::DateTime::parse_from_rfc2822(text).ok()?;
    let micros_left = date.timestamp_micros() - system::now();
    Some(Duration::from_micros(micros_left.max(0) as u64))
}

/// Refuses any gRPC status but `OK`.
#[cfg(feature = "grpc")]
pub(super) fn check_grpc_status(status: &tonic::Status) -> Result<(), Refusal> {
    use tonic::Code;
    use tonic_types::StatusExt;

    let reason = format!(
        "gRPC status {} {}",
        status.code() as i32,
        quotable(status.message())
    );
    let retry_info = status.get_details_retry_info();
    let requested_pause = retry_info.map(|info| info.retry_delay.unwrap_or_default());

    match status.code() {
        Code::Ok => Ok(()),
        Code::ResourceExhausted | Code::OutOfRange if speaks_of_size(status.message()) => {
            Err(Refusal::TooLarge(reason))
        }
        // With neither words nor a time to come back, the specification's reading stands.
        Code::ResourceExhausted if status.message().is_empty() && requested_pause.is_none() => {
            Err(Refusal::TooLarge(reason))
        }
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::ResourceExhausted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Err(Refusal::Later {
            reason,
            requested_pause,
        }),
        Code::Unauthenticated | Code::PermissionDenied => Err(Refusal::Misconfigured(format!(
            "{reason}; {CREDENTIALS_ADVICE}"
        ))),
        Code::Unimplemented | Code::NotFound => Err(Refusal::Misconfigured(format!(
            "{reason}; {ADDRESS_ADVICE}"
        ))),
        _ => Err(Refusal::Final(reason)),
    }
}

/// What a successful reply says about the spans that were not kept.
pub(super) fn receipt(response: ExportTraceServiceResponse) -> Receipt {
    let partial = response.partial_success.unwrap_or_default();
    Receipt {
        rejected: partial.rejected_spans.max(0) as u64,
        message: quotable(&partial.error_message),
    }
}

/// A body that cannot be read rejects nothing: the status has said that the batch was taken.
pub(super) fn protobuf_receipt(body: &[u8]) -> Receipt {
    receipt(ExportTraceServiceResponse::decode(body).unwrap_or_default())
}

/// Like [`protobuf_receipt`]. Receivers write the count as a string or as a number.
pub(super) fn json_receipt(body: &[u8]) -> Receipt {
    let response: Value = serde_json::from_slice(body).unwrap_or_default();
    let partial = &response["partialSuccess"];
    let rejected = match &partial["rejectedSpans"] {
        Value::String(digits) => digits.parse().ok(),
        number => number.as_u64(),
    };
    Receipt {
        rejected: rejected.unwrap_or(0),
        message: quotable(partial["errorMessage"].as_str().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn http(status: u16, body: &'static str) -> Result<(), Refusal> {
        let reply = Response::builder().status(status).body(Bytes::from(body));
        check_http_status(&reply.unwrap())
    }

    #[test]
    fn only_some_http_failures_are_tried_again() {
        assert!(http(202, "").is_ok());
        for status in [408, 429, 502, 503, 504] {
            assert!(matches!(http(status, ""), Err(Refusal::Later { .. })));
        }
        for status in [301, 307, 401, 403, 404] {
            assert!(matches!(http(status, ""), Err(Refusal::Misconfigured(_))));
        }
        for status in [400, 500] {
            assert!(matches!(http(status, ""), Err(Refusal::Final(_))));
        }
        assert!(matches!(http(413, ""), Err(Refusal::TooLarge(_))));
        let from_the_collector = http(400, "http: request body too large");
        assert!(matches!(from_the_collector, Err(Refusal::TooLarge(_))));
    }

    #[test]
    fn a_web_page_is_no_receipt() {
        let page = http(200, "\n<!doctype html>");
        assert!(matches!(page, Err(Refusal::Misconfigured(_))));
        assert!(http(200, "{}").is_ok());
    }

    #[cfg(feature = "grpc")]
    #[test]
    fn only_its_words_tell_a_limit_on_the_rate_from_one_on_size() {
        let exhausted = |words: &str| check_grpc_status(&tonic::Status::resource_exhausted(words));

        let busy = exhausted("RATE_LIMITED: ingestion rate limit (local: 9 bytes/s) exceeded");
        assert!(matches!(busy, Err(Refusal::Later { .. })));
        for words in [
            "grpc: received message larger than max (9 vs. 4)",
            "RATE_LIMITED: batch size (9 bytes) exceeds ingestion limit",
        ] {
            assert!(matches!(exhausted(words), Err(Refusal::TooLarge(_))));
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(retry_after("3"), Some(Duration::from_secs(3)));
        assert_eq!(
            retry_after("Wed, 21 Oct 2015 07:28:00 GMT"),
            Some(Duration::ZERO)
        );
        assert_eq!(retry_after("soon"), None);
    }

    #[test]
    fn a_json_receipt_counts_in_a_string_or_a_number() {
        for count in [r#""2""#, "2"] {
            let body = format!(r#"{{"partialSuccess":{{"rejectedSpans":{count}}}}}"#);
            assert_eq!(json_receipt(body.as_bytes()).rejected, 2);
        }
        assert_eq!(json_receipt(b"OK"), Receipt::default());
    }

    #[cfg(feature = "grpc")]
    #[test]
    fn an_exhausted_grpc_server_is_tried_again_if_it_says_when() {
        use tonic::{Code, Status};
        use tonic_types::{ErrorDetails, StatusExt};

        let grpc = |code: &str, delay: Option<Duration>| {
            let mut details = ErrorDetails::new();
            if delay.is_some() {
                details.set_retry_info(delay);
            }
            let code = Code::from_bytes(code.as_bytes());
            check_grpc_status(&Status::with_error_details(code, "", details))
        };
        assert!(grpc("0", None).is_ok());
        assert!(matches!(
            grpc("14", None),
            Err(Refusal::Later {
                requested_pause: None,
                ..
            })
        ));
        assert!(matches!(grpc("3", None), Err(Refusal::Final(_))));
        assert!(matches!(grpc("16", None), Err(Refusal::Misconfigured(_))));
        assert!(matches!(grpc("8", None), Err(Refusal::TooLarge(_))));
        let throttled = grpc("8", Some(Duration::from_millis(2500)));
        assert!(
            matches!(throttled, Err(Refusal::Later { requested_pause: Some(delay), .. }) if delay == Duration::from_millis(2500))
        );
    }
}
