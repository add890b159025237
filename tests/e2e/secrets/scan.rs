//! `scan`, and `scan --mask`.

use crate::otlp::Receiver;
use crate::support::*;

const UNMASKED: (&str, &str) = ("MCP_TRACE_REDACT", "off");

fn record_secrets(sandbox: &Sandbox, env: Env<'_>) -> Peer {
    let mut server = sandbox.server("stdio", &[env, &[UNMASKED]].concat());
    for password in ["MARKER1", "MARKER2"] {
        server.call(
            "step",
            json!({"db_pass": password, "env": {"name": "API_KEY", "value": password}, "padding": "x".repeat(2000)}),
        );
    }
    server.call("scatter", json!({"text": "amqp://ann:MARKER3@host"}));
    server
}

#[test]
fn a_scan_names_rule_and_place_and_never_the_value() {
    let sandbox = Sandbox::new();
    let clean = sandbox.play(&[]);
    assert_has(&sandbox.text(&["scan"]), &["No secret found in"]);

    let _running = record_secrets(&sandbox, &[]);
    let text = sandbox.expect(1, &["scan"], &[UNMASKED]);
    assert_has(
        &text,
        &[
            "tools/call step, in request: key:API_KEY, key:db_pass",
            "in error_message: url",
        ],
    );
    assert!(!text.contains("MARKER"), "{text}");
    sandbox.text(&["scan", &clean]);
    sandbox.expect(1, &["scan", &clean, "--redact", "item"], &[]);

    let report = sandbox.json(&["scan", "last"]);
    let in_states = items(&report["findings"])
        .iter()
        .filter(|finding| finding["name"] == "state counter");
    assert_eq!(
        in_states.count(),
        2,
        "the whole value and the patch: {report}"
    );

    for file in ["clear.json", "clear.yaml"] {
        sandbox.expect(0, &["export", "-o", file], &[UNMASKED]);
        assert_has(&sandbox.expect(1, &["scan", file], &[]), &["key:db_pass"]);
    }
    for file in ["masked.json", "masked.yaml", "masked.html"] {
        sandbox.text(&["export", "-o", file]);
        sandbox.text(&["scan", file]);
    }
}

#[test]
fn masking_a_store_keeps_every_row_and_leaves_no_secret_in_files_or_backlogs() {
    for sandbox in [Sandbox::new(), Sandbox::encrypted()] {
        let receiver = Receiver::start();
        receiver.state.lock().unwrap().is_down = true;
        let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url)];
        let mut server = record_secrets(&sandbox, &env);
        assert_has(
            &sandbox.expect(2, &["scan", "--mask"], &[]),
            &["running server"],
        );
        server.kill();

        let rows_before = sandbox.rows().len();
        assert_has(&sandbox.text(&["scan", "--mask"]), &["Masked 1 session"]);
        sandbox.text(&["scan"]);
        assert_eq!(sandbox.rows().len(), rows_before);
        assert!(!format!("{:?}", sandbox.rows()).contains("MARKER"));
        assert!(!holds(&bytes_below(&sandbox.path("store")), "MARKER"));
        assert_eq!(sandbox.json(&["state"])["counter"]["count"], 2);

        receiver.start_over_with(Vec::new());
        let _next = sandbox.server("stdio", &env);
        let calls = receiver.wait_for_calls();
        assert_eq!(calls.len(), 3);
        assert!(!format!("{calls:?}").contains("MARKER"));
    }
}

#[test]
fn a_scan_that_could_not_read_everything_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    std::fs::write(&sandbox.parquet_files()[0], "damaged").unwrap();
    assert_has(&sandbox.expect(2, &["scan"], &[]), &["was not scanned"]);
}
