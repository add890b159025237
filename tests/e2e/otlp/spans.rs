//! What the spans hold, alone and beside an application's own.

use mcp_trace_core::record::Record;
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use opentelemetry_proto::tonic::trace::v1::Span;

use super::{Receiver, rebuilt};
use crate::support::*;

/// The value of an attribute, if it is a string.
fn attribute(span: &Span, key: &str) -> Option<String> {
    let attribute = span.attributes.iter().find(|pair| pair.key == key)?;
    match attribute.value.clone()?.value? {
        StringValue(text) => Some(text),
        _ => None,
    }
}

#[test]
fn spans_follow_the_conventions_and_rebuild_the_session_exactly() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let mut server = sandbox.server("stdio", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)]);
    server.call("step", json!({"only": "once"}));
    wait_until("the call arrives with no flush", || {
        receiver.rows().iter().any(Record::is_call)
    });
    for tool in ["fail", "refuse", "roots"] {
        server.call(tool, json!({}));
    }
    for line in crate::protocol::odd_lines() {
        server.write(&[&line[..], b"\n"].concat());
    }
    server.close();
    assert_eq!(rebuilt(receiver.wait_for_end()), sandbox.session("last"));

    let spans = receiver.spans();
    let span = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    let values =
        |name, keys: [&str; 2]| keys.map(|key| attribute(span(name), key).unwrap_or_default());
    assert_eq!(
        values(
            "tools/call step",
            ["gen_ai.tool.call.arguments", "gen_ai.operation.name"]
        ),
        [r#"{"only":"once"}"#, "execute_tool"]
    );
    assert_eq!(
        values("tools/call step", ["session.id", "jsonrpc.request.id"]),
        [sandbox.last_id(), "2".into()]
    );
    assert_eq!(
        format!("{:?}", span("tools/call step"))
            .matches("once")
            .count(),
        1
    );
    assert_eq!(
        (
            values("tools/call fail", ["error.type", "gen_ai.tool.call.result"]),
            span("tools/call fail").status.as_ref().unwrap().code
        ),
        (["tool_error".into(), String::new()], 2)
    );
    assert_eq!(
        (
            values("tools/call refuse", ["error.type", "rpc.status_code"]),
            &span("tools/call refuse").status
        ),
        ([String::new(), "-32602".into()], &None)
    );
    assert_eq!(
        [span("tools/call roots").kind, span("roots/list").kind],
        [2, 3]
    );
}

#[test]
fn successful_pings_stay_local_and_are_no_loss() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let mut server = sandbox.server("stdio", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)]);
    for _ in 0..3 {
        server.request("ping", json!({}));
    }
    server.close();
    let session = rebuilt(receiver.wait_for_end());
    assert_eq!(
        (
            &session["complete"],
            &session["summary"]["requests"],
            &sandbox.session("last")["summary"]["requests"]
        ),
        (&json!(true), &json!(1), &json!(4))
    );
}

#[test]
fn beside_tracing_opentelemetry_there_is_one_trace_in_either_order() {
    for order in ["otel-first", "otel-last"] {
        let sandbox = Sandbox::new();
        let receiver = Receiver::start();
        let mut server = sandbox.server(
            "stdio",
            &[
                ("FIXTURE_SUBSCRIBER", order),
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url),
            ],
        );
        server.call("step", json!({}));
        let contexts = server.call("context", json!({}));
        server.close();
        let sent = receiver.wait_for_end();
        let calls = sandbox.calls();
        assert_eq!(
            contexts,
            json!([calls[1].key.trace, calls[1].key.trace]).to_string()
        );

        let family = |rows: &[Record]| {
            let mut family: Vec<_> = rows
                .iter()
                .filter(|row| row.key.trace == calls[0].key.trace)
                .map(|row| (row.key, row.parent_span_id, row.name.to_string()))
                .collect();
            family.sort();
            family
        };
        assert_eq!(family(&sent), family(&sandbox.rows()), "{order}");
        assert!(family(&sent).iter().any(|(.., name)| name == "inner"));
        assert!(
            sent.iter().all(|row| row
                .parent_span_id
                .is_none_or(|parent| sent.iter().any(|other| other.key.span == parent))),
            "{order}"
        );
    }
}
