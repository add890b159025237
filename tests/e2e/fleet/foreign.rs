//! Spans that other instrumentation made, in the files that people have them in.

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SERVER: u8 = 2;
const CLIENT: u8 = 3;

/// A span of OTLP/JSON. Its id is its number, which also gives its time.
fn span(number: u64, parent: u64, kind: u8, name: &str, attributes: Value) -> Value {
    let mut pairs = Vec::new();
    for (key, value) in attributes.as_object().unwrap() {
        pairs.push(json!({"key": key, "value": {"stringValue": value}}));
    }
    let start = 1_780_000_000_000_000_000 + number * 1_000_000;
    json!({
        "traceId": TRACE,
        "spanId": format!("{number:016x}"),
        "parentSpanId": format!("{parent:016x}"),
        "kind": kind,
        "name": name,
        "startTimeUnixNano": start.to_string(),
        "endTimeUnixNano": (start + 500_000).to_string(),
        "attributes": pairs,
    })
}

fn traces(service: &str, spans: &[Value]) -> Value {
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": service}}]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
}

/// What the C# SDK notes of a call, with the content that the conventions allow.
fn call_attributes(tool: &str, arguments: Value, result: &str) -> Value {
    json!({
        "mcp.method.name": "tools/call",
        "mcp.session.id": "c0ffee",
        "jsonrpc.request.id": "2",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": arguments.to_string(),
        "gen_ai.tool.call.result": result,
    })
}

fn import(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("spans.json"), text).unwrap();
    sandbox.text(&["import", "spans.json"]);
    sandbox
}

#[test]
fn a_call_with_conventional_payloads_is_replayed_and_mocked() {
    let result = r#"{"content":[{"type":"text","text":"{\"city\":\"Oslo\"}"}],"isError":false}"#;
    let attributes = call_attributes("echo", json!({"city": "Oslo"}), result);
    let sandbox = import(
        &traces(
            "weather",
            &[span(2, 1, SERVER, "tools/call echo", attributes)],
        )
        .to_string(),
    );

    let call = sandbox.json(&["calls"])["calls"][0].take();
    assert_eq!(call["arguments"], json!({"city": "Oslo"}));
    assert_eq!(sandbox.last_id(), "c0ffee");
    sandbox.text(&["replay", TRACE, "--yes", "--", FIXTURE, "stdio"]);

    let mut mock = sandbox.spawn(CLI, &["mock", TRACE], &[]).greeted();
    assert_eq!(
        mock.call("echo", json!({"city": "Oslo"})),
        r#"{"city":"Oslo"}"#
    );
}

#[test]
fn the_spans_of_a_client_and_its_server_are_one_call_with_what_either_knew() {
    let bare = json!({"mcp.method.name": "tools/call", "gen_ai.tool.name": "forecast", "error.type": "tool_error"});
    let mut full = call_attributes("forecast", json!({"city": "Atlantis"}), "no such city");
    full["error.type"] = "tool_error".into();
    let agent = traces("agent", &[span(2, 1, CLIENT, "tools/call forecast", full)]);
    let server = traces(
        "weather",
        &[span(3, 2, SERVER, "tools/call forecast", bare)],
    );
    let sandbox = import(&format!("{agent}\n{server}\n"));

    let calls = sandbox.calls();
    assert_eq!(calls.len(), 1);
    assert_eq!(calls[0].service_name.as_deref(), Some("weather"));
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &["Atlantis", "no such city"],
    );
    assert_eq!(sandbox.json(&["calls"])["calls"][0]["status"], "error");
}

#[test]
fn a_call_whose_server_died_has_the_failure_that_only_the_outer_client_saw() {
    let framework =
        json!({"mcp.method.name": "tools/call", "gen_ai.tool.name": "die", "error.type": "-32000"});
    let sdk = json!({"mcp.method.name": "tools/call"});
    let spans = [
        span(2, 1, CLIENT, "tools/call die", framework),
        span(3, 2, CLIENT, "MCP send tools/call die", sdk),
    ];
    let sandbox = import(&traces("agent", &spans).to_string());

    let calls = sandbox.calls();
    assert_eq!(calls.len(), 1);
    assert_eq!(calls[0].error_type.as_deref(), Some("-32000"));
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &["1 error", "its instrumentation"],
    );
}

#[test]
fn a_tool_that_calls_another_makes_two_calls() {
    let outer = json!({"mcp.method.name": "tools/call", "gen_ai.tool.name": "plan"});
    let inner = json!({"mcp.method.name": "tools/call", "gen_ai.tool.name": "forecast"});
    let spans = [
        span(2, 1, SERVER, "tools/call plan", outer),
        span(3, 2, SERVER, "tools/call forecast", inner),
    ];
    assert_eq!(
        import(&traces("weather", &spans).to_string()).calls().len(),
        2
    );
}

#[test]
fn a_call_without_its_arguments_is_shown_and_never_replayed_with_made_up_ones() {
    let bare = json!({"mcp.method.name": "tools/call", "gen_ai.tool.name": "step"});
    let sandbox =
        import(&traces("lab", &[span(2, 1, SERVER, "tools/call step", bare)]).to_string());
    assert_eq!(
        sandbox.calls()[0].flags.names(),
        ["request.omitted", "response.omitted"]
    );

    let replay = sandbox.run_with(&["replay", TRACE, "--yes", "--", FIXTURE, "stdio"], &[]);
    assert_ne!(replay.code, 0, "{}", replay.out);
    assert_eq!(sandbox.calls().len(), 1);
}

#[test]
fn a_collectors_file_may_have_logs_and_metrics_between_its_spans() {
    let attributes = call_attributes("echo", json!({}), "{}");
    let spans = traces("lab", &[span(2, 1, SERVER, "tools/call echo", attributes)]);
    let logs = json!({"resourceLogs": [{"scopeLogs": []}]});
    let metrics = json!({"resourceMetrics": []});
    assert_eq!(
        import(&format!("{logs}\r\n{spans}\r\n{metrics}\r\n"))
            .calls()
            .len(),
        1
    );

    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("logs.json"), format!("{logs}\n{metrics}\n")).unwrap();
    assert_has(
        &sandbox.expect(2, &["import", "logs.json"], &[]),
        &["logs.json", "span"],
    );
}

#[test]
fn jaegers_download_has_typed_tags_short_ids_and_processes() {
    let tag =
        |key: &str, kind: &str, value: Value| json!({"key": key, "type": kind, "value": value});
    let span = json!({
        "traceID": "a3ce929d0e0e4736",
        "spanID": "f067aa0ba902b7",
        "operationName": "tools/call forecast",
        "references": [],
        "startTime": 1_780_000_000_000_000_u64,
        "duration": 2500,
        "processID": "p1",
        "tags": [
            tag("span.kind", "string", json!("server")),
            tag("mcp.method.name", "string", json!("tools/call")),
            tag("gen_ai.tool.name", "string", json!("forecast")),
            tag("gen_ai.tool.call.arguments", "string", json!(r#"{"city":"Oslo"}"#)),
            tag("error", "bool", json!(true)),
        ],
    });
    let trace =
        json!({"spans": [span], "processes": {"p1": {"serviceName": "weather", "tags": []}}});
    let sandbox = import(&json!({"data": [trace], "errors": null}).to_string());

    let call = sandbox.calls().remove(0);
    assert_eq!(
        call.key.trace.to_string(),
        "0000000000000000a3ce929d0e0e4736"
    );
    assert_eq!(call.service_name.as_deref(), Some("weather"));
    assert_eq!(call.duration_ms, Some(2.5));
    assert_eq!(sandbox.json(&["calls"])["calls"][0]["status"], "error");
}
