//! Sampling, headers, credentials and exporters of the SDK.

use std::collections::HashSet;

use mcp_trace_exporter::otlp::Sampling;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use super::Receiver;
use crate::support::*;

#[test]
fn sampling_keeps_whole_sessions_and_any_exporter_can_take_them() {
    let sandbox = Sandbox::new();
    let copy = Sandbox::new();
    let exporter = mcp_trace_exporter::ParquetExporter::new(copy.path("store"));
    let recorder = sandbox
        .builder()
        .exporter(exporter)
        .otlp_sample(0.5)
        .otlp_capture(mcp_trace::Capture::Metadata)
        .build()
        .unwrap();
    let ids: Vec<_> = (0..30)
        .map(|_| {
            record_calls(
                &recorder,
                (0..3).map(|_| ("t".into(), json!({}), "private".into())),
            )
        })
        .collect();
    let sampling = Sampling::ratio(0.5).unwrap();
    let sampled: HashSet<_> = ids.into_iter().filter(|id| sampling.keeps(id)).collect();
    wait_until("the sampled sessions arrive", || {
        recorder.counters().spans_exported == 5 * sampled.len() as u64
    });
    assert_eq!(
        copy.rows()
            .iter()
            .map(|row| row.session().to_owned())
            .collect::<HashSet<_>>(),
        sampled
    );
    assert!(
        (1..30).contains(&sampled.len())
            && copy
                .calls()
                .iter()
                .all(|call| call.flags.names() == ["request.omitted", "response.omitted"])
    );
    assert_eq!(
        sandbox
            .calls()
            .iter()
            .filter(|call| call.response.json.is_some())
            .count(),
        90
    );

    let mut console = sandbox.server("stdio", &[("OTEL_TRACES_EXPORTER", "console")]);
    wait_until("spans are printed", || {
        console.stderr().contains(r#""name":"initialize""#)
    });
    console.close();
    assert_eq!(console.heard.len(), 1);
}

#[test]
fn the_builders_settings_reach_the_receiver() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let builder = || sandbox.builder().otlp_endpoint(&receiver.url);
    let recorder = builder()
        .otlp_protocol(mcp_trace::Protocol::HttpJson)
        .otlp_header("x-tenant", "shop")
        .otlp_gzip(true)
        .resource_attribute("team", "till")
        .redact_nothing()
        .build()
        .unwrap();
    record_calls(
        &recorder,
        [("t".into(), json!({"password": "plain"}), String::new())],
    );
    wait_until("spans are accepted", || {
        recorder.counters().spans_exported > 0
    });
    let headers = receiver.state.lock().unwrap().headers.clone();
    assert_eq!(
        ["content-type", "content-encoding", "x-tenant"].map(|name| &headers[name]),
        ["application/json", "gzip", "shop"]
    );

    let call = sandbox.calls().remove(0);
    assert_has(
        &format!("{:?} {:?}", call.resource, call.request.json),
        &["till", "plain"],
    );

    let missing = builder()
        .otlp_endpoint("https://127.0.0.1:1")
        .otlp_certificate(sandbox.path("no.pem"))
        .build();
    let error = match missing {
        Err(error) => error.to_string(),
        Ok(recorder) => {
            record_calls(&recorder, []);
            wait_until("sending fails", || recorder.counters().last_error.is_some());
            recorder.counters().last_error.unwrap()
        }
    };
    assert_has(&error, &["no.pem"]);
}

#[test]
fn export_sends_the_environments_credentials_only_to_the_environments_endpoint() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    sandbox.play(&[]);
    for (name, url, is_sent) in [
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            "http://127.0.0.1:1/v1/traces",
            false,
        ),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1", false),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url, true),
    ] {
        let env = [
            (name, url),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-key=secret"),
        ];
        sandbox.expect(0, &["export", "--otlp", &receiver.url], &env);
        assert_eq!(
            receiver.state.lock().unwrap().headers.contains_key("x-key"),
            is_sent,
            "{name}={url}"
        );
    }
}

#[derive(Debug)]
struct Panics;

impl SpanExporter for Panics {
    async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
        panic!("there is no runtime")
    }
}

#[test]
fn an_exporter_that_panics_is_reported_as_such() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().exporter(Panics).build().unwrap();
    record_calls(&recorder, []);
    wait_until("the spans are given up", || {
        recorder.counters().spans_rejected > 0
    });
    assert_has(
        &recorder.counters().last_error.unwrap(),
        &["the exporter panicked"],
    );
}
