//! An encrypted store. `faults` kills its writers, and `tests/interop` has DuckDB read it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::otlp::Receiver;
use crate::support::*;

const KEY: &str = "MCP_TRACE_KEY";

fn new_key(sandbox: &Sandbox) -> String {
    sandbox.text(&["key", "new"]).trim().to_owned()
}

/// Leaves a finished session, and a server with a call open.
fn record(sandbox: &Sandbox, env: Env<'_>) -> Peer {
    let mut finished = sandbox.server("stdio", env);
    finished.call("spread", json!({"note": "MARKER"}));
    finished.call("login", json!({"user": "MARKER"}));
    finished.close();

    let mut server = sandbox.server("stdio", env);
    server.call("fail", json!({"note": "MARKER"}));
    server.send(&call_message(
        "open",
        "die",
        json!({"how": "hang", "note": "MARKER ".repeat(200)}),
    ));
    wait_until("the handler runs", || server.stderr().contains("dying"));
    server
}

#[track_caller]
fn assert_nothing_in_the_clear(sandbox: &Sandbox) {
    let bytes = bytes_below(&sandbox.path("store"));
    for text in ["MARKER", "tools/call", "PAR1", "mcpidx"] {
        assert!(!holds(&bytes, text), "{text}");
    }
    assert!(sandbox.parquet_files().is_empty());
}

fn contents(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let folders = ["store/spans", "store/journal"].into_iter();
    let files = folders.flat_map(|folder| files_below(&sandbox.path(folder)));
    files
        .map(|path| (path.clone(), std::fs::read(path).unwrap()))
        .collect()
}

#[test]
fn no_file_has_content_in_the_clear_and_the_commands_work_with_the_key() {
    let sandbox = Sandbox::encrypted();
    let receiver = Receiver::start();
    let mut server = record(&sandbox, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)]);
    wait_until("a cursor holds the open call", || {
        let files = files_below(&sandbox.path("store/journal"));
        let mut cursors = files.iter().filter(|path| path.ends_with("otlp.cursor"));
        cursors.any(|path| path.metadata().is_ok_and(|file| file.len() > 1000))
    });
    assert_nothing_in_the_clear(&sandbox);
    server.kill();

    assert_has(
        &sandbox.text(&["reconstruct"]),
        &["MARKER", "killed during"],
    );
    assert_has(&sandbox.text(&["calls"]), &["spread", "fail"]);
    assert_has(&sandbox.text(&["stats"]), &["spread"]);
    assert_has(&sandbox.text(&["status"]), &["key id"]);
    sandbox.text(&["export", "-o", "killed.json"]);
    sandbox.text(&["compact"]);
    assert!(!files_below(&sandbox.path("store/index")).is_empty());
    assert_nothing_in_the_clear(&sandbox);

    sandbox.text(&["delete", "last", "--yes"]);
    assert_eq!(sandbox.calls().len(), 2);
    sandbox.text(&["import", "killed.json"]);
    assert_eq!(sandbox.calls().len(), 4);
    let quest = sandbox.play(&[]);
    let report = sandbox.text(&["replay", &quest, "--yes", "--", FIXTURE, "game"]);
    assert!(
        report.contains("100% match") && !report.contains("not compared"),
        "{report}"
    );
    assert_nothing_in_the_clear(&sandbox);
}

#[test]
fn a_missing_or_wrong_key_is_an_error_and_changes_nothing() {
    let sandbox = Sandbox::encrypted();
    record(&sandbox, &[]).kill();
    let before = contents(&sandbox);
    let other_key = new_key(&sandbox);

    for (key, advice) in [
        ("", "give it in MCP_TRACE_KEY"),
        (&other_key, "give both"),
        ("abc", "key new"),
    ] {
        for command in [
            &["list"][..],
            &["reconstruct"],
            &["status"],
            &["scan"],
            &["compact"],
            &["prune", "--max-size", "1KiB", "--yes"],
            &["delete", "--user", "MARKER", "--yes"],
        ] {
            let error = sandbox.expect(2, command, &[(KEY, key)]);
            assert_has(&error, &[advice]);
            assert!(!error.contains(&other_key), "{error}");
        }
    }
    assert!(contents(&sandbox) == before);

    // Other servers may share the store, and neither recover nor prune what they cannot read.
    for key in ["", &other_key] {
        sandbox
            .server("stdio", &[(KEY, key), ("MCP_TRACE_RETENTION", "1KiB")])
            .close();
    }
    let after = contents(&sandbox);
    assert!(
        before
            .iter()
            .all(|(path, bytes)| after.get(path) == Some(bytes))
    );
}

#[test]
fn a_shared_store_shows_what_can_be_read_and_says_what_cannot() {
    let sandbox = Sandbox::new();
    let key = new_key(&sandbox);
    let plain = sandbox.play(&[]);
    sandbox.play(&[(KEY, &key)]);

    assert_has(
        &sandbox.text(&["list"]),
        &[&plain[..8], "encrypted with the key"],
    );
    assert_eq!(sandbox.parquet_files().len(), 1);
    let listed = sandbox.run_with(&["list", "--format", "json"], &[(KEY, &key)]);
    assert_eq!(listed.out.matches("\"service\"").count(), 2);
    assert_eq!(listed.err, "");

    // Without the key, an import could not tell that the store has these rows.
    sandbox.expect(0, &["export", "-o", "encrypted.json"], &[(KEY, &key)]);
    sandbox.expect(2, &["import", "encrypted.json"], &[]);
}

#[test]
fn compact_encrypts_a_store_with_its_backlog_and_rotates_its_key() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    receiver.state.lock().unwrap().is_down = true;
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url);
    let mut server = record(&sandbox, &[endpoint]);
    let old = new_key(&sandbox);
    let new = new_key(&sandbox);

    assert_has(
        &sandbox.expect(2, &["compact"], &[(KEY, &old)]),
        &["end that server"],
    );
    server.kill();
    assert_has(
        &sandbox.expect(0, &["compact"], &[(KEY, &old)]),
        &["All of it is encrypted"],
    );
    assert_nothing_in_the_clear(&sandbox);
    let export = sandbox.expect(0, &["export"], &[(KEY, &old)]);

    std::fs::write(sandbox.path("keys"), format!("{new}\n{old}\n")).unwrap();
    sandbox.expect(0, &["compact"], &[("MCP_TRACE_KEY_FILE", "keys")]);
    sandbox.expect(2, &["list"], &[(KEY, &old)]);
    assert_eq!(sandbox.expect(0, &["export"], &[(KEY, &new)]), export);

    receiver.start_over_with(Vec::new());
    let _next = sandbox.server("stdio", &[endpoint, (KEY, &new)]);
    wait_until("both backlogs arrive", || {
        receiver.rows().iter().filter(|row| row.is_call()).count() == 4
    });
}

#[test]
fn compact_does_not_vouch_for_what_it_has_not_read() {
    let sandbox = Sandbox::encrypted();
    assert!(!sandbox.text(&["compact"]).contains("encrypted"));

    sandbox.server("stdio", &[(KEY, "")]).kill();
    for path in files_below(&sandbox.path("store/journal")) {
        if path.file_stem().unwrap() == "header" {
            std::fs::write(path, "{").unwrap();
        }
    }
    assert_has(
        &sandbox.expect(2, &["compact"], &[]),
        &["keep any earlier key"],
    );
}

#[test]
fn a_writer_that_cannot_encrypt_as_asked_stores_no_content() {
    for setting in [(KEY, "too short"), ("MCP_TRACE_KEY_FILE", "missing")] {
        let sandbox = Sandbox::new();
        let mut server = sandbox.server(
            "stdio",
            &[setting, ("MCP_TRACE_CAPTURE", "full,spread=full")],
        );
        assert_has(
            &server.call("spread", json!({"note": "MARKER"})),
            &["MARKER"],
        );
        assert!(!holds(&bytes_below(&sandbox.path("store")), "MARKER"));
        server.close();

        assert_has(&server.stderr(), &[setting.0, "only metadata is recorded"]);
        assert_eq!(sandbox.calls().len(), 1);
    }
}
