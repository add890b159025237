//! What a server writes after a replay is done with it is no part of that replay.
#![cfg(unix)]

use crate::support::*;

const GREETING: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25"}}"#;
const ANSWER: &str = r#"{"jsonrpc":"2.0","id":2,"result":{"content":[]}}"#;

/// Replays one call against a shell script, which is run once the handshake is made and the call
/// has arrived. Returns the report.
fn replay_against(sandbox: &Sandbox, script: &str) -> Value {
    std::fs::write(sandbox.path("one.yaml"), "steps:\n  - call: echo\n").unwrap();
    let server = format!("read -r _; echo '{GREETING}'; read -r _; read -r _; {script}");
    let flags = ["--yes", "--timeout", "2", "--format", "json"];
    let arguments = [
        &["replay", "one.yaml"],
        &flags[..],
        &["--", "sh", "-c", &server],
    ]
    .concat();

    let ran = sandbox.run_with(&arguments, &[]);
    serde_json::from_str(&ran.out).expect(&ran.err)
}

#[test]
fn an_answer_after_the_timeout_leaves_the_call_unfinished() {
    let sandbox = Sandbox::new();
    let report = replay_against(&sandbox, &format!("cat >/dev/null; echo '{ANSWER}'"));

    let rows = sandbox.rows();
    let call = rows.iter().find(|row| row.is_call()).unwrap();
    assert_eq!(report["session"], call.session());
    assert!(call.is_unanswered());
}

#[test]
fn only_stray_lines_before_the_last_answer_are_reported() {
    let sandbox = Sandbox::new();
    let script = format!("printf '%s\\n' early '{ANSWER}' late late; cat >/dev/null");
    let report = replay_against(&sandbox, &script);

    assert_has(&report["notes"].to_string(), &["wrote 1 line", "early"]);
}
