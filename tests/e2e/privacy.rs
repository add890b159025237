//! Capture levels and redaction.

use mcp_trace::Capture;
use mcp_trace_core::record::Kind;

use crate::otlp::Receiver;
use crate::support::*;

/// Sends the arguments through every place that content can get to. Returns all that we wrote
/// anywhere.
fn everything_written(arguments: &Value, env: Env<'_>) -> String {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let mut server = sandbox.server(
        "stdio",
        &[env, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)]].concat(),
    );
    let events = json!([{"kind": "user_message", "data": arguments}, {"kind": arguments["plain"]}]);
    let meta = json!({"mcp-trace/events": events});
    for tool in ["spread", "fail", "refuse"] {
        assert_has(
            &server
                .request(
                    "tools/call",
                    json!({"name": tool, "arguments": arguments, "_meta": meta}),
                )
                .to_string(),
            &["MARKER"],
        );
    }
    server.write(format!("broken {arguments}\n").as_bytes());
    server.request("ping", json!({}));
    let journal: Vec<_> = files_below(&sandbox.path("store/journal"))
        .iter()
        .flat_map(|file| std::fs::read(file).unwrap_or_default())
        .collect();
    server.close();
    let sent = receiver.wait_for_end();
    let rows = sandbox.rows();
    assert!(sent.len() > 10 && rows.len() > 10 && holds(&journal, "tools/call refuse"));

    let bodies = receiver.state.lock().unwrap().bodies.concat();
    format!(
        "{} {} {rows:?} {sent:?} {}",
        journal.escape_ascii(),
        bodies.escape_ascii(),
        server.stderr()
    )
}

#[test]
fn a_secret_reaches_no_journal_file_span_or_line_of_ours() {
    let arguments = json!({
        "password": "MARKER1",
        "nested": {"X-Api-Key": "MARKER2"},
        "text": r#"{"access_token":"MARKER3"}"#,
        "free": "key sk-MARKER4 here",
        "pin": "MARKER5",
        "plain": "visible",
    });
    let written = everything_written(&arguments, &[("MCP_TRACE_REDACT", r"pin,/sk-\w+/")]);
    assert_eq!(
        written.find("MARKER").map(|at| &written[at - 200..at + 20]),
        None
    );
    assert_has(&written, &["visible", "[masked]"]);
    assert_has(
        &everything_written(&arguments, &[("MCP_TRACE_REDACT", "off")]),
        &["MARKER1"],
    );
}

#[test]
fn at_metadata_no_content_is_written_at_all() {
    let settings = [
        ("MCP_TRACE_CAPTURE", "metadata"),
        (
            "MCP_TRACE_CAPTURE",
            "spread=metadata,fail=metadata,refuse=metadata",
        ),
        ("MCP_TRACE_CAPTURE", "metdata"),
        (
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
            "false",
        ),
    ];
    for setting in settings {
        let written = everything_written(&json!({"plain": "MARKER"}), &[setting]);
        assert_eq!(
            written.find("MARKER").map(|at| &written[at - 200..at + 20]),
            None,
            "{setting:?}"
        );
    }
}

#[test]
fn a_server_that_ships_switched_off_is_silent_until_a_variable_turns_it_on() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("dormant", &[]);
    server.call("step", json!({}));
    server.close();
    assert!(server.stderr().is_empty() && !sandbox.path("store").exists());

    let mut server = sandbox.server("dormant", &[("MCP_TRACE_CAPTURE", "full")]);
    server.call("step", json!({}));
    server.close();
    assert_eq!(sandbox.calls().len(), 1);
    assert_has(&sandbox.text(&["reconstruct"]), &["stepping", "counter"]);
}

#[test]
fn at_requests_results_and_state_are_kept_only_during_a_recording() {
    let sandbox = Sandbox::new();
    let mut game = sandbox.server("game", &[("MCP_TRACE_CAPTURE", "requests")]);
    game.call("take", json!({"item": "lamp"}));
    game.call(
        "start_session_recording",
        json!({"goal": "go down", "name": "descent"}),
    );
    game.call("go", json!({"direction": "down"}));
    game.call("stop_session_recording", json!({}));
    game.call("take", json!({"item": "key"}));
    game.close();
    let calls: Vec<_> = sandbox
        .calls()
        .into_iter()
        .step_by(2)
        .map(|call| (call.request.json.is_some(), call.flags.names().concat()))
        .collect();
    assert_eq!(
        calls,
        [
            (true, "response.omitted".into()),
            (true, String::new()),
            (true, "response.omitted".into())
        ]
    );

    let world = &sandbox.json(&["state", "descent"])["world"];
    assert_eq!(
        (&world["room"], &world["inventory"]),
        (&json!("cellar"), &json!(["lamp"]))
    );
    assert_has(&sandbox.text(&["state"]), &["world is not known"]);
}

#[test]
fn rules_in_code_apply_per_tool_and_leave_all_else_byte_for_byte() {
    let sandbox = Sandbox::new();
    let builder = sandbox
        .builder()
        .capture_tool("hidden", Capture::Off)
        .limit_tool("long", 100)
        .redact_path("card.number")
        .redact_with(|path, _| path.ends_with("email").then(|| "someone".into()))
        .error_pattern("^Error:")
        .error_if(|tool, text| tool == "pay" && text == "declined");
    let recorder = builder.build().unwrap();
    record_calls(
        &recorder,
        [
            ("hidden", "x"),
            ("long", &"y".repeat(500)),
            ("a", "Error: no"),
            ("pay", "declined"),
            ("a", "declined"),
        ]
        .map(|(tool, text)| (tool.into(), json!({}), text.into())),
    );
    let message = concat!(
        r#"{ "jsonrpc":"2.0", "method":"n", "params": {"card": {"number": 4111, "cvc": 1.50}, "#,
        r#""email": "a@b", "z": "\u00e9", "password" : "p"} }"#,
    );
    recorder.connection().inbound(message.as_bytes());

    let calls = sandbox.calls();
    assert_eq!(
        calls
            .iter()
            .map(|call| call.error_type.as_deref())
            .collect::<Vec<_>>(),
        [None, Some("error_in_text"), Some("error_in_text"), None]
    );
    assert_eq!(
        (
            calls[0].flags.names().concat(),
            calls[0].response.raw.as_ref().unwrap().len()
        ),
        ("response.cut".into(), 100)
    );

    let masked = sandbox
        .rows()
        .into_iter()
        .find(|row| row.kind == Kind::Notification)
        .unwrap();
    assert_eq!(
        &*masked.request.json.unwrap(),
        message
            .replace("4111", "\"[masked]\"")
            .replace("a@b", "someone")
            .replace("\"p\"", "\"[masked]\"")
    );
    assert_eq!(masked.flags.names(), ["request.masked"]);
    assert_has(
        &sandbox
            .builder()
            .redact_pattern("(")
            .build()
            .unwrap_err()
            .to_string(),
        &["no regular expression"],
    );
}

#[test]
fn no_other_rule_undoes_a_tools_level_or_the_masking_of_errors() {
    let sandbox = Sandbox::new();
    let env = [
        ("MCP_TRACE_CAPTURE", "echo=metadata,spread=requests"),
        ("MCP_TRACE_REDACT", "name"),
        ("MCP_TRACE_ERROR_PATTERN", "Error"),
    ];
    let mut server = sandbox.server("stdio", &env);
    server.call("echo", json!({"x": "MARKER"}));
    server.call("spread", json!({}));
    server.call("step", json!({}));
    assert!(
        sandbox
            .rows()
            .iter()
            .filter(|row| row.kind == Kind::Marker)
            .all(|row| row.data_value()["state"].get("given").is_none())
    );

    record_calls(
        &sandbox.builder().error_pattern("Error").build().unwrap(),
        [("t".into(), json!({}), "Error: password=MARKER".into())],
    );
    assert!(!format!("{:?}", sandbox.rows()).contains("MARKER"));
}

#[test]
fn export_masks_more_before_a_session_is_shared() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    for pin in ["MARKER1", "MARKER2"] {
        for tool in ["spread", "fail"] {
            server.call(tool, json!({"pin": pin, "padding": "x".repeat(50)}));
        }
    }
    server.close();
    assert_has(&sandbox.text(&["export"]), &["MARKER2"]);

    for format in ["json", "jsonl", "otlp", "routine", "html"] {
        let export = sandbox.text(&["export", "last", "--redact", "pin", "--format", format]);
        assert!(
            !export.contains("MARKER") && export.contains("rows masked"),
            "{format}: {export}"
        );
    }
}
