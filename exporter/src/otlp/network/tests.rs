//! The transports against a receiver on the loopback address.

use std::convert::Infallible;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::Record;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;

use crate::otlp::transport::{Receipt, Refusal};
use crate::otlp::{Endpoint, Protocol, Remote, mapping};

/// What the receiver answers to every request.
#[derive(Clone, Default)]
struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    trailers: Option<HeaderMap>,
}

struct TestReceiver {
    endpoint: Endpoint,
    requests: Receiver<Request<Bytes>>,
}

impl TestReceiver {
    /// Serves one connection.
    fn start(protocol: Protocol, answer: Answer) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Endpoint {
            url: Some(format!("http://{}", listener.local_addr().unwrap())),
            protocol,
            headers: vec![("x-key".into(), "ours".into())],
            ..Endpoint::default()
        };

        let (sender, requests) = channel();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let sender = sender.clone();
            let answer = answer.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap().to_bytes();
                let _ = sender.send(Request::from_parts(head, body));

                let trailers = std::future::ready(answer.trailers.map(Ok));
                let mut response = Response::new(Full::new(answer.body).with_trailers(trailers));
                *response.status_mut() = answer.status;
                *response.headers_mut() = answer.headers;
                Ok::<_, Infallible>(response)
            }
        });

        std::thread::spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            stream.set_nonblocking(true).unwrap();
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(async {
                let stream = TokioIo::new(tokio::net::TcpStream::from_std(stream).unwrap());
                #[cfg(feature = "grpc")]
                if protocol == Protocol::Grpc {
                    let executor = hyper_util::rt::TokioExecutor::new();
                    let server = hyper::server::conn::http2::Builder::new(executor);
                    let _ = server.serve_connection(stream, service).await;
                    return;
                }
                let server = hyper::server::conn::http1::Builder::new();
                let _ = server.serve_connection(stream, service).await;
            });
        });
        Self { endpoint, requests }
    }

    fn connect(&self) -> Remote {
        self.endpoint.clone().connect().unwrap()
    }

    fn request(&self) -> Request<Bytes> {
        self.requests.try_recv().unwrap()
    }
}

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        headers.insert(*name, value.parse().unwrap());
    }
    headers
}

fn row(attributes: &str) -> Record {
    Record {
        key: Key::below(None),
        name: "work".into(),
        attributes: Some(attributes.into()),
        resource: Some(r#"{"service.name":"shop"}"#.into()),
        ..Record::default()
    }
}

fn send(remote: &mut Remote, row: &Record) -> Result<Receipt, Refusal> {
    let span = mapping::to_span(row, usize::MAX);
    remote.transport.send(mapping::group_spans([(row, span)]))
}

fn rows_in(message: &[u8]) -> Vec<Record> {
    let request = ExportTraceServiceRequest::decode(message).unwrap();
    mapping::from_resource_spans(request.resource_spans)
}

fn one_span_rejected() -> Vec<u8> {
    let partial = ExportTracePartialSuccess {
        rejected_spans: 1,
        error_message: "no room".into(),
    };
    let response = ExportTraceServiceResponse {
        partial_success: Some(partial),
    };
    response.encode_to_vec()
}

/// Maps, mixed lists and nulls arrive, and so does what the receiver says.
fn check_protobuf_over_http(connect: fn(Endpoint) -> Remote) {
    let partial = Answer {
        body: one_span_rejected().into(),
        ..Answer::default()
    };
    let receiver = TestReceiver::start(Protocol::HttpProtobuf, partial);
    let mut remote = connect(receiver.endpoint.clone());
    for attributes in [r#"{"a":1,"b":"x"}"#, r#"{"a":{"b":[1,"x",null]}}"#] {
        assert_eq!(send(&mut remote, &row(attributes)).unwrap().rejected, 1);

        let request = receiver.request();
        assert_eq!(request.uri(), "/v1/traces");
        assert_eq!(request.headers()["x-key"], "ours");
        let arrived = rows_in(request.body()).remove(0);
        assert_eq!(arrived.attributes.unwrap(), attributes);
        assert_eq!(arrived.service_name.unwrap(), "shop");
    }

    let busy = Answer {
        status: StatusCode::TOO_MANY_REQUESTS,
        headers: headers(&[("retry-after", "7")]),
        ..Answer::default()
    };
    let receiver = TestReceiver::start(Protocol::HttpProtobuf, busy);
    let refusal = send(&mut connect(receiver.endpoint.clone()), &row("{}")).unwrap_err();
    assert_eq!(requested_pause(refusal), Some(Duration::from_secs(7)));
    assert_eq!(receiver.requests.try_iter().count(), 1);
}

/// Panics unless the batch is to be tried again.
fn requested_pause(refusal: Refusal) -> Option<Duration> {
    match refusal {
        Refusal::Later {
            requested_pause, ..
        } => requested_pause,
        other => panic!("{other:?} is not tried again"),
    }
}

#[test]
fn protobuf_over_http_loses_nothing_either_way() {
    check_protobuf_over_http(|endpoint| endpoint.connect().unwrap());
}

#[cfg(feature = "opentelemetry-otlp")]
#[test]
fn the_standard_exporter_loses_nothing_either_way() {
    check_protobuf_over_http(|endpoint| endpoint.connect_with_standard_exporter().unwrap());
}

#[test]
fn json_over_http_can_be_read_back() {
    let receiver = TestReceiver::start(Protocol::HttpJson, Answer::default());
    let sent = row(r#"{"a":{"b":[1,"x",null]}}"#);
    assert_eq!(send(&mut receiver.connect(), &sent), Ok(Receipt::default()));

    let document = serde_json::from_slice(receiver.request().body()).unwrap();
    let arrived = mapping::rows_from_json(&document).unwrap().remove(0);
    assert_eq!(arrived.key, sent.key);
    assert_eq!(arrived.attributes, sent.attributes);
}

#[cfg(feature = "grpc")]
mod grpc {
    use std::io::Read;

    use super::*;

    /// A flag for compression, and a length of four bytes.
    const FRAME_HEADER_BYTES: usize = 5;

    fn outcome_of(answer: Answer) -> Result<Receipt, Refusal> {
        let receiver = TestReceiver::start(Protocol::Grpc, answer);
        send(&mut receiver.connect(), &row("{}"))
    }

    fn ending_with(trailers: &[(&'static str, &str)]) -> Answer {
        Answer {
            trailers: Some(headers(trailers)),
            ..Answer::default()
        }
    }

    #[test]
    fn a_compressed_call_arrives_and_partial_success_comes_back() {
        let message = one_span_rejected();
        let frame = [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat();
        let answer = Answer {
            body: frame.into(),
            ..ending_with(&[("grpc-status", "0")])
        };
        let mut receiver = TestReceiver::start(Protocol::Grpc, answer);
        receiver.endpoint.compression = Some(crate::otlp::Compression::Gzip);

        let sent = row("{}");
        let receipt = send(&mut receiver.connect(), &sent).unwrap();
        assert_eq!(receipt.rejected, 1);
        assert_eq!(receipt.message, "no room");

        let request = receiver.request();
        assert!(request.uri().path().ends_with("TraceService/Export"));
        assert_eq!(request.headers()["content-type"], "application/grpc");
        assert_eq!(request.headers()["grpc-encoding"], "gzip");
        assert_eq!(request.headers()["x-key"], "ours");
        let mut message = Vec::new();
        flate2::read::GzDecoder::new(&request.body()[FRAME_HEADER_BYTES..])
            .read_to_end(&mut message)
            .unwrap();
        assert_eq!(rows_in(&message)[0].key, sent.key);
    }

    #[test]
    fn success_without_a_message_is_success() {
        let outcome = outcome_of(ending_with(&[("grpc-status", "0")]));
        assert_eq!(outcome, Ok(Receipt::default()));
    }

    #[test]
    fn a_reply_without_a_status_is_tried_again() {
        let refusal = outcome_of(Answer::default()).unwrap_err();
        assert_eq!(requested_pause(refusal), None);
    }

    #[test]
    fn a_code_that_is_no_number_is_tried_again() {
        for code in ["", "abc", "300"] {
            let refusal = outcome_of(ending_with(&[("grpc-status", code)])).unwrap_err();
            assert_eq!(requested_pause(refusal), None, "{code:?}");
        }
    }

    #[test]
    fn an_explanation_that_is_not_utf8_is_kept() {
        let answer = ending_with(&[("grpc-status", "3"), ("grpc-message", "bad %FF key")]);
        let reason = "gRPC status 3 bad \u{fffd} key";
        assert_eq!(outcome_of(answer), Err(Refusal::Final(reason.into())));
    }

    #[test]
    fn a_proxys_http_status_counts() {
        let answer = Answer {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            ..Answer::default()
        };
        assert!(matches!(outcome_of(answer), Err(Refusal::TooLarge(_))));
    }

    #[test]
    fn the_pause_in_a_status_is_read() {
        use tonic_types::{ErrorDetails, StatusExt};

        let pause = Some(Duration::from_secs(2));
        let details = ErrorDetails::with_retry_info(pause);
        let status = tonic::Status::with_error_details(tonic::Code::ResourceExhausted, "", details);
        let mut answer = Answer::default();
        status.add_header(&mut answer.headers).unwrap();
        assert_eq!(requested_pause(outcome_of(answer).unwrap_err()), pause);
    }

    #[test]
    fn a_malformed_status_keeps_its_code() {
        let answer = ending_with(&[
            ("grpc-status", "14"),
            ("grpc-message", "%FF"),
            ("grpc-status-details-bin", "not base64!"),
        ]);
        assert_eq!(requested_pause(outcome_of(answer).unwrap_err()), None);
    }
}
