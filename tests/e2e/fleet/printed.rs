//! What `reconstruct` prints as JSON is read back wherever a file is.

use crate::support::*;

/// Sessions with all sorts of rows: spans, logs, state, failures, secrets, odd lines and a crash.
fn untidy_sessions(sandbox: &Sandbox) -> Vec<String> {
    let mut lab = sandbox.server("stdio", &[]);
    lab.call("login", json!({"user": "ada", "locale": "nb"}));
    lab.call("step", json!({"n": 1.50, "text": "é \"quoted\"\n"}));
    lab.call("spread", json!({"password": "hunter2hunter2"}));
    lab.call("fail", json!({}));
    lab.write(b"not json \xff\n");
    lab.call("step", json!({}));
    lab.call("die", json!({}));
    lab.close();
    let crashed = sandbox.last_id();

    let without_content = sandbox.play(&[("MCP_TRACE_CAPTURE", "metadata")]);
    vec![crashed, without_content, sandbox.play(&[])]
}

/// The size that a masked or omitted message had on the wire is not printed.
#[track_caller]
fn assert_alike(mut copy: Value, original: &Value) {
    copy["summary"]["bytes"] = original["summary"]["bytes"].clone();
    assert_eq!(copy["summary"], original["summary"]);
    for (step, original_step) in items(&copy["timeline"])
        .iter()
        .zip(items(&original["timeline"]))
    {
        assert_eq!(step, original_step);
    }
    assert_eq!(&copy, original);
}

#[test]
fn a_printed_session_prints_the_same_from_its_file_and_after_an_import() {
    let sandbox = Sandbox::new();
    for id in untidy_sessions(&sandbox) {
        let session = sandbox.session(&id);
        sandbox.text(&["reconstruct", &id, "--format", "json", "-o", "printed.json"]);
        std::fs::write(sandbox.path("bare.json"), session.to_string()).unwrap();
        assert_alike(sandbox.session("printed.json"), &session);
        assert_alike(sandbox.session("bare.json"), &session);

        let copy = Sandbox::new();
        copy.text(&["import", sandbox.path("printed.json").to_str().unwrap()]);
        assert_alike(copy.session(&id), &session);
        assert_eq!(
            copy.run_with(&["state"], &[]).out,
            sandbox.run_with(&["state", &id], &[]).out
        );
    }
}

#[test]
fn a_printed_session_is_replayed_and_compared() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    sandbox.text(&["reconstruct", "--format", "json", "-o", "printed.json"]);

    sandbox.text(&["diff", "printed.json", &id]);
    sandbox.text(&["replay", "printed.json", "--yes", "--", FIXTURE, "game"]);
    assert_has(&sandbox.text(&["import", "printed.json"]), &["already"]);
}
