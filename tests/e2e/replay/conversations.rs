//! Replays, routines and mocks of a conversation with several servers.

use mcp_trace_reconstruct::Replay;

use super::{read, write};
use crate::support::*;

/// One server breaks the other's file. Returns the flag that moves all of it to a temporary folder.
fn record(sandbox: &Sandbox) -> String {
    let folder = sandbox.path("files");
    std::fs::create_dir(&folder).unwrap();
    let folder = folder.to_str().unwrap();
    let start = |name| {
        let env = [
            ("OTEL_SERVICE_NAME", name),
            ("MCP_TRACE_CONVERSATION", "task"),
        ];
        sandbox.spawn(FIXTURE, &["unusual", folder], &env).greeted()
    };
    let mut reader = start("reader");
    let mut writer = start("writer");
    let save = |text: &str| json!({"path": sandbox.path("files").join("data"), "text": text});
    writer.call("save", save("sound"));
    assert_eq!(reader.call("load", json!({})), "sound");
    writer.call("other", json!({}));
    writer.call("save", save("broken"));
    reader.call("load", json!({}));
    reader.close();
    writer.close();
    write(sandbox, "files/data", "untouched");

    let entry = json!({"command": FIXTURE, "args": ["unusual", folder]});
    write(
        sandbox,
        "servers.json",
        &json!({"mcpServers": {"reader": entry, "writer": entry}}).to_string(),
    );
    sandbox.text(&["wrap", "servers.json", "--yes"]);
    format!("--replace={folder}=${{TMP}}")
}

#[test]
fn a_conversation_replays_in_its_order_in_a_folder_of_its_own() {
    let sandbox = Sandbox::new();
    let to_tmp = record(&sandbox);
    let replay = |code, source: &[&str]| {
        sandbox.expect(
            code,
            &[
                &["replay", "-y", "--config", "servers.json", &to_tmp],
                source,
            ]
            .concat(),
            &[],
        )
    };
    assert_has(
        &replay(0, &["last", "--conversation"]),
        &["writer: save", "7 matched", "recorded as the sessions"],
    );
    assert_eq!(sandbox.json(&["stats"])["calls"], 5);

    for file in ["task.json", "task.yaml"] {
        sandbox.text(&["export", "task", "-o", file]);
        replay(0, &[file]);
    }
    assert_has(
        &read(&sandbox, "task.yaml"),
        &["format: 2", "- server: writer\n    call: save"],
    );
    assert_eq!(read(&sandbox, "files/data"), "untouched");

    let one_command = ["replay", "task", "-y", "--", FIXTURE, "unusual"];
    assert_has(
        &sandbox.expect(2, &one_command, &[]),
        &["reader, writer", "--config"],
    );
    write(
        &sandbox,
        "few.toml",
        "[mcp_servers.reader]\ncommand = 'x'\n[mcp_servers.other]\ncommand = 'x'\n",
    );
    assert_has(
        &sandbox.expect(2, &["replay", "task", "--config", "few.toml"], &[]),
        &["no server writer"],
    );
    assert_has(
        &sandbox.expect(2, &["replay", "task", "--config", "servers.json"], &[]),
        &["writer: other", "--yes"],
    );
}

#[test]
fn a_failure_that_another_server_caused_is_reproduced_with_both() {
    let sandbox = Sandbox::new();
    let to_tmp = record(&sandbox);
    let reproduce = |code, flags: &[&str]| {
        let common = [
            "reproduce",
            "-y",
            "-o",
            "bug.yaml",
            "--config",
            "servers.json",
            &to_tmp,
        ];
        sandbox.expect(code, &[&common, flags].concat(), &[])
    };
    let reader = sandbox.calls().last().unwrap().session().to_owned();
    assert_has(
        &reproduce(1, &[&reader]),
        &["did not happen again", "--conversation"],
    );
    assert_has(&reproduce(2, &["task", "--at", "7"]), &["SERVER:STEP"]);

    assert_has(
        &reproduce(0, &["task"]),
        &["2 of 5 calls", "run_with_servers", r#""${TMP}""#],
    );
    assert_has(
        &read(&sandbox, "bug.yaml"),
        &[
            "server: writer",
            r#"path: "${TMP}"#,
            "broken",
            "SERVERS_FILE --replace",
        ],
    );
    assert_eq!(read(&sandbox, "files/data"), "untouched");

    let servers = ["reader", "writer"]
        .map(|name| (name, sandbox.command(FIXTURE, &["unusual", "${TMP}"], &[])));
    let report = Replay::load(sandbox.path("bug.yaml"))
        .unwrap()
        .run_with_servers(servers)
        .unwrap();
    assert_has(
        &report.to_string(),
        &["1 matched, 1 mismatched", "is broken"],
    );
}

#[test]
fn a_reset_runs_before_each_run_and_its_failure_stops_the_replay() {
    let sandbox = Sandbox::new();
    write(
        &sandbox,
        "r.yaml",
        "steps:\n  - call: load\n    expect: {contains: seeded}\n",
    );
    let replay = |code, reset| {
        sandbox.expect(
            code,
            &[
                "replay", "r.yaml", "--learn", "--reset", reset, "--", FIXTURE, "unusual", "${TMP}",
            ],
            &[],
        )
    };
    assert_has(&replay(0, "echo seeded >${TMP}/data"), &["1 matched"]);
    assert_has(
        &replay(2, "echo no database >&2 && exit 4"),
        &["exited with code 4", "no database"],
    );
}

#[test]
fn a_program_resets_and_skips_as_the_command_does() {
    let sandbox = Sandbox::new();
    write(
        &sandbox,
        "r.yaml",
        "steps:\n  - call: load\n    expect: {contains: seeded}\n  - call: no_such_tool\n",
    );
    let shell = if cfg!(windows) {
        ["cmd", "/C"]
    } else {
        ["sh", "-c"]
    };
    let mut reset = std::process::Command::new(shell[0]);
    reset.args([shell[1], "echo seeded >${TMP}/data"]);

    let report = Replay::load(sandbox.path("r.yaml"))
        .unwrap()
        .reset(reset)
        .skip("no_such_tool")
        .run(sandbox.command(FIXTURE, &["unusual", "${TMP}"], &[]))
        .unwrap();
    report.assert_matches();
    assert_eq!(report.matched(), 1);
    assert_eq!(report.skipped(), 1);
}

#[test]
fn a_mock_is_one_server_of_an_export_or_of_a_routine() {
    let sandbox = Sandbox::new();
    record(&sandbox);
    for file in ["task.json", "task.yaml"] {
        sandbox.text(&["export", "task", "-o", file]);
        assert_has(
            &sandbox.expect(2, &["mock", file], &[]),
            &["--server", "reader", "writer"],
        );

        let mut mock = sandbox
            .spawn(CLI, &["mock", file, "--server", "reader"], &[])
            .greeted();
        assert_eq!(mock.call("load", json!({})), "sound");
        assert_has(&mock.call("load", json!({})), &["is broken"]);
        assert!(mock.request("tools/call", json!({"name": "other"}))["error"].is_object());
    }
}
