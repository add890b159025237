//! OpenTelemetry's variables, good and bad, and the way to a receiver.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use mcp_trace_core::record::Record;

use super::Receiver;
use crate::support::*;

const NOTE: &str = "a note that is rather longer than forty characters, é";

struct Outcome {
    /// What the receiver has got of the one call.
    call: Option<Record>,
    stderr: String,
}

impl Outcome {
    fn of_server_with(env: Env<'_>) -> Self {
        let receiver = Receiver::start();
        let sandbox = Sandbox::new();
        let env = [&[("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url)], env].concat();
        let mut server = sandbox
            .spawn(CLI, &["flush", "--", FIXTURE, "stdio"], &env)
            .greeted();
        server.call("echo", json!({"note": NOTE}));
        server.close();

        assert_has(sandbox.calls()[0].request.json.as_ref().unwrap(), &[NOTE]);
        Self {
            call: receiver.rows().into_iter().find(Record::is_call),
            stderr: server.stderr(),
        }
    }

    fn flags(&self) -> Vec<String> {
        self.call.as_ref().expect(&self.stderr).flags.names()
    }
}

#[test]
fn a_bad_value_is_reported_and_ignored() {
    for variable in [
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/thrift"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "brotli"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "no equals sign"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_TRACES_EXPORTER", "otpl"),
        ("OTEL_METRICS_EXPORTER", "prometheus"),
        ("OTEL_SDK_DISABLED", "maybe"),
    ] {
        let outcome = Outcome::of_server_with(&[variable]);
        assert_has(&outcome.stderr, &[variable.0]);
        assert_eq!(outcome.flags(), [""; 0], "{variable:?}");
    }
}

#[test]
fn a_bad_value_that_was_meant_to_hold_content_back_keeps_it_all_back() {
    let ratio = ("OTEL_TRACES_SAMPLER", "traceidratio");
    for variable in [
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "4k"),
        ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "-1"),
        ("OTEL_TRACES_SAMPLER_ARG", "10%"),
        ("OTEL_TRACES_SAMPLER", "always-off"),
    ] {
        let outcome = Outcome::of_server_with(&[ratio, variable]);
        assert_has(&outcome.stderr, &[variable.0, "only metadata"]);
        assert_eq!(outcome.flags(), ["request.omitted", "response.omitted"]);
    }
    assert!(
        Outcome::of_server_with(&[("OTEL_TRACES_EXPORTER", "zipkin")])
            .call
            .is_none()
    );
}

#[test]
fn a_length_limit_cuts_what_is_sent_and_says_so() {
    let outcome = Outcome::of_server_with(&[
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "5000"),
        ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "40"),
    ]);
    assert_eq!(outcome.flags(), ["request.cut", "response.cut"]);
    let call = outcome.call.unwrap();
    assert!(!format!("{call:?}").contains(NOTE));
    assert_eq!(call.tool.as_deref(), Some("echo"));
}

#[test]
fn a_list_of_exporters_has_them_all() {
    let outcome = Outcome::of_server_with(&[("OTEL_TRACES_EXPORTER", "console, OTLP")]);
    assert_has(&outcome.stderr, &[r#""name":"tools/call echo""#]);
    assert_eq!(outcome.flags(), [""; 0]);
}

#[test]
fn zstd_is_zstd_for_export_too() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    sandbox.play(&[]);
    let zstd = ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd");
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url);
    sandbox.expect(0, &["export", "--otlp", &receiver.url], &[zstd, endpoint]);

    let state = receiver.state.lock().unwrap();
    assert_eq!(state.headers["content-encoding"], "zstd");
    assert!(holds(
        &zstd::decode_all(&state.bodies[0][..]).unwrap(),
        "treasure"
    ));
}

#[test]
fn a_web_page_is_no_receipt_and_the_spans_are_kept() {
    let page = axum::response::Html("<!doctype html><title>Jaeger UI</title>");
    let url = serve(axum::Router::new().fallback(async move || page));
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*url)];
    let sandbox = Sandbox::new();
    sandbox.play(&env);

    assert_has(
        &sandbox.expect(1, &["flush"], &env),
        &["web page", "not delivered"],
    );
    assert_has(
        &sandbox.expect(2, &["export", "--otlp", &url], &[]),
        &["web page"],
    );
}

#[test]
fn a_receipt_that_begins_like_a_web_page_is_one() {
    let receipt = [b"\n<\x12\x3a".as_slice(), &[b'w'; 0x3a]].concat();
    let url = serve(axum::Router::new().fallback(async move || receipt));
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*url)];
    let sandbox = Sandbox::new();
    sandbox.play(&env);
    sandbox.expect(0, &["flush"], &env);
}

#[test]
fn https_goes_through_the_proxy_unless_its_host_is_excepted() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let through = format!("http://me:secret@{}", proxy.local_addr().unwrap());
    let target = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = target.local_addr().unwrap();
    let url = format!("https://{address}");
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let export = ["export", "--otlp", &url];

    let _proxied = sandbox.spawn(CLI, &export, &[("HTTPS_PROXY", &through)]);
    let (connection, _) = proxy.accept().unwrap();
    let lines = BufReader::new(connection).lines().map(Result::unwrap);
    let head: String = lines.take_while(|line| !line.is_empty()).collect();
    assert_has(&head, &[&format!("CONNECT {address} "), "bWU6c2VjcmV0"]);

    let excepted = [
        ("https_proxy", &*through),
        ("NO_PROXY", "example.com, 127.0.0.0/8"),
    ];
    let _direct = sandbox.spawn(CLI, &export, &excepted);
    target.set_nonblocking(true).unwrap();
    wait_until("the host is reached directly", || target.accept().is_ok());
}
