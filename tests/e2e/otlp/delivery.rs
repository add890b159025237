//! Receivers that are down, silent or choosy.

use mcp_trace_core::record::{Record, Status};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;

use super::receiver::Reply;
use super::{Receiver, rebuilt};
use crate::support::*;

#[test]
fn a_dead_servers_backlog_goes_to_its_own_endpoint_with_the_next_server() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let other = Receiver::start();
    receiver.state.lock().unwrap().is_down = true;
    let env = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=hunter2"),
    ];
    let mut server = sandbox.server("stdio", &env);
    for _ in 0..20 {
        server.call("echo", json!({}));
    }
    wait_until("the outage is in the status", || {
        sandbox.text(&["status"]).contains("HTTP 503")
    });
    server.call("die", json!({}));
    server.close();
    assert_eq!(server.stderr().matches("cannot send").count(), 1);
    assert_has(
        &sandbox.text(&["status"]),
        &["dead writer", &receiver.url, "backlog     25 spans"],
    );
    assert_eq!(
        (sandbox.calls().len(), sandbox.parquet_files().is_empty()),
        (21, false)
    );
    assert!(
        files_below(&sandbox.path("store"))
            .iter()
            .all(|file| !holds(&std::fs::read(file).unwrap(), "hunter2"))
    );

    receiver.state.lock().unwrap().is_down = false;
    sandbox
        .server("stdio", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &other.url)])
        .close();
    assert!(!other.wait_for_end().iter().any(Record::is_call) && receiver.rows().is_empty());

    let _next = sandbox.server("stdio", &env);
    let calls = receiver.wait_for_calls();
    assert_eq!((calls.len(), calls[20].status), (21, Status::Unfinished));
}

#[test]
fn what_is_too_large_is_split_or_cut_and_refusals_are_counted() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    receiver.state.lock().unwrap().max_bytes = Some(300_000);
    let recorder = sandbox
        .builder()
        .otlp_endpoint(&receiver.url)
        .build()
        .unwrap();
    let call = |n| {
        let result_bytes = if n == 7 { 5_000_000 } else { 50_000 };
        ("t".into(), json!({}), "x".repeat(result_bytes))
    };
    record_calls(&recorder, (0..40).map(call));

    let calls = receiver.wait_for_calls();
    assert_eq!(
        calls
            .iter()
            .map(|call| call.flags.names().concat())
            .collect::<String>(),
        "response.cut"
    );
    assert_eq!(
        (calls.len(), calls[7].response.wire_bytes),
        (
            40,
            sandbox.calls()[7]
                .response
                .json
                .as_ref()
                .map(|text| text.len() as i64)
        )
    );
    assert_has(
        &rebuilt(receiver.rows())["reasons"].to_string(),
        &["cut to fit the OTLP receiver"],
    );

    let partial = ExportTraceServiceResponse {
        partial_success: Some(ExportTracePartialSuccess {
            rejected_spans: 1,
            error_message: "no room".into(),
        }),
    };
    let connection = recorder.connection();
    for (script, attempts, rejected) in [
        (vec![Reply::empty(429), Reply::empty(502)], 3, 0),
        (vec![Reply::empty(400)], 1, 1),
        (vec![Reply::accepting(partial.encode_to_vec())], 1, 2),
    ] {
        let settled = || recorder.counters().spans_exported + recorder.counters().spans_rejected;
        wait_until("all is sent", || settled() == sandbox.rows().len() as u64);
        let before = settled();
        receiver.start_over_with(script);
        connection.inbound(br#"{"jsonrpc":"2.0","method":"note"}"#);
        wait_until("the span is settled", || settled() > before);
        assert_eq!(
            (
                receiver.state.lock().unwrap().requests,
                recorder.counters().spans_rejected
            ),
            (attempts, rejected)
        );
    }
    assert_has(&recorder.counters().last_error.unwrap(), &["no room"]);
}

#[test]
fn a_full_backlog_is_dropped_and_counted_while_parquet_keeps_all() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    receiver.state.lock().unwrap().is_down = true;
    let recorder = sandbox
        .builder()
        .otlp_endpoint(&receiver.url)
        .journal_cap(1 << 20)
        .build()
        .unwrap();
    for _ in 0..30 {
        record_calls(
            &recorder,
            (0..10).map(|_| ("t".into(), json!({}), "x".repeat(10_000))),
        );
    }
    receiver.state.lock().unwrap().is_down = false;
    wait_until("each span is sent or dropped", || {
        recorder.counters().spans_exported + recorder.counters().backlog_dropped == 360
    });
    assert!(recorder.counters().backlog_dropped > 200);
    assert_eq!(
        sandbox
            .calls()
            .iter()
            .filter(|call| call.response.json.is_some())
            .count(),
        300
    );
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_calls_nor_exit() {
    let sandbox = Sandbox::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let env = [
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            &*format!("http://{}", silent.local_addr().unwrap()),
        ),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
    ];
    let mut server = sandbox.server("stdio", &env);
    let _stuck = silent.accept().unwrap();
    for _ in 0..100 {
        assert_eq!(server.call("echo", json!({})), "{}");
    }
    assert!(server.close().success());
    assert_eq!(
        (
            sandbox.calls().len(),
            &sandbox.json(&["status"])["writers"][0]["backlog_spans"]
        ),
        (100, &json!(104))
    );
}
