//! `reproduce`, from a recorded failure to a routine.

use mcp_trace_reconstruct::Replay;

use super::{read, record_busy_day, replay, write};
use crate::support::*;

const FIXED: Env<'_> = &[("FIXTURE_TRACKER", "fixed")];

fn reproduce(sandbox: &Sandbox, code: i32, flags: &[&str], mode: &str, env: Env<'_>) -> String {
    let arguments = [
        &["reproduce", "-y", "-o", "bug.yaml"],
        flags,
        &["--", FIXTURE, mode],
    ]
    .concat();
    sandbox.expect(code, &arguments, env)
}

fn tools_of(routine: &str) -> Vec<&str> {
    let lines = routine.lines();
    lines
        .filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("call: "))
        .collect()
}

#[test]
fn sixty_calls_become_the_four_that_fail_until_the_fix() {
    let sandbox = Sandbox::new();
    record_busy_day(&sandbox);
    let said = reproduce(&sandbox, 0, &["last"], "tracker", &[]);
    assert_has(
        &said,
        &[
            "4 of 60 calls",
            "Run 3 of at most 100",
            r#"Replay::load("bug.yaml")?"#,
        ],
    );
    assert!(!said.contains("Check the routine"), "{said}");

    let routine = read(&sandbox, "bug.yaml");
    assert_eq!(
        tools_of(&routine),
        ["add_task", "add_task", "delete_task", "complete_task"]
    );
    assert!(routine.lines().count() <= 60);
    assert_has(
        &routine,
        &[
            "format: 2",
            "Added Plan billing as task ${id:1} at ${any:time}.",
        ],
    );

    let failure = replay(&sandbox, 1, &["bug.yaml", "-y"], "tracker", &[]);
    assert_has(&failure, &["3 matched, 1 mismatched", "There is no task"]);
    let test = Replay::load(sandbox.path("bug.yaml")).unwrap();
    for _ in 0..10 {
        test.run(sandbox.command(FIXTURE, &["tracker"], FIXED))
            .unwrap()
            .assert_matches();
    }

    write(
        &sandbox,
        "bug.yaml",
        &routine.replacen("as task", "as item", 1),
    );
    assert_has(
        &replay(&sandbox, 1, &["bug.yaml", "-y"], "tracker", FIXED),
        &["at step 1"],
    );
}

#[test]
fn it_asks_first_keeps_to_its_budget_and_says_where_a_fixed_server_differs() {
    let sandbox = Sandbox::new();
    record_busy_day(&sandbox);
    let unasked = [
        "reproduce",
        "last",
        "-o",
        "bug.yaml",
        "--runs",
        "40",
        "--",
        FIXTURE,
        "tracker",
    ];
    assert_has(
        &sandbox.expect(2, &unasked, &[]),
        &["up to 40 runs of up to 60 calls", "delete_task", "--yes"],
    );

    let not_again = reproduce(&sandbox, 1, &["last"], "tracker", FIXED);
    assert_has(
        &not_again,
        &[
            "did not happen again",
            "first differed at step 165",
            r#""error" → "ok""#,
        ],
    );
    assert!(!sandbox.path("bug.yaml").exists());

    let short_of_runs = reproduce(&sandbox, 0, &["last", "--runs", "5"], "tracker", &[]);
    assert_has(&short_of_runs, &["after 5 runs", "--runs allows more"]);
    replay(&sandbox, 1, &["bug.yaml", "-y"], "tracker", &[]);
    replay(&sandbox, 0, &["bug.yaml", "-y"], "tracker", FIXED);
}

#[cfg(unix)]
#[test]
fn an_interruption_leaves_the_best_so_far() {
    let sandbox = Sandbox::new();
    record_busy_day(&sandbox);
    // The fourth run waits in its reset until the test lets it go on.
    let reset = "echo >>runs; while [ $(wc -l <runs) -ge 4 ] && [ ! -e go ]; do sleep 0.01; done";
    let arguments = [
        "reproduce",
        "last",
        "-y",
        "-o",
        "bug.yaml",
        "--reset",
        reset,
        "--",
        FIXTURE,
        "tracker",
    ];
    let mut command = sandbox.spawn(CLI, &arguments, &[]);
    wait_until("the fourth run begins", || {
        command.stderr().contains("Run 4")
    });

    let pid = rustix::process::Pid::from_child(&command.child);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    wait_until("it has noticed", || command.stderr().contains("Stopping"));
    write(&sandbox, "go", "");
    assert!(command.close().success());

    assert_has(
        &command.heard.join("\n"),
        &["of 60 calls", "it was interrupted"],
    );
    assert!(tools_of(&read(&sandbox, "bug.yaml")).len() < 60);
    replay(&sandbox, 1, &["bug.yaml", "-y"], "tracker", &[]);
    replay(&sandbox, 0, &["bug.yaml", "-y"], "tracker", FIXED);
}

#[test]
fn the_target_is_the_given_step_the_traces_call_the_killer_or_the_last_failure() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("unusual", &[]);
    server.call("put", json!({"name": "a", "value": "wrong"}));
    server.call("get", json!({"name": "a"}));
    server.call("get", json!({"name": "nobody"}));
    server.call("arm", json!({}));
    server.call("other", json!({}));
    server.call("press", json!({}));
    server.close();
    let calls = sandbox.calls();

    let killed = reproduce(&sandbox, 0, &["last"], "unusual", &[]);
    assert_has(&killed, &["the server exited with code 3"]);
    assert_eq!(tools_of(&read(&sandbox, "bug.yaml")), ["arm", "press"]);
    assert_has(
        &replay(&sandbox, 1, &["bug.yaml", "-y"], "unusual", &[]),
        &["exited with code 3"],
    );

    reproduce(
        &sandbox,
        0,
        &[&calls[2].key.trace.to_string()],
        "unusual",
        &[],
    );
    assert_has(
        &read(&sandbox, "bug.yaml"),
        &["must succeed. What happened: No nobody."],
    );

    let step = calls[1].seq.unwrap().to_string();
    assert_has(
        &reproduce(&sandbox, 0, &["last", "--at", &step], "unusual", &[]),
        &["passes for now"],
    );
    let routine = read(&sandbox, "bug.yaml");
    assert_eq!(tools_of(&routine), ["put", "get"]);
    assert_has(&routine, &[r#"text: "wrong"  # CORRECT THIS"#]);
    replay(&sandbox, 0, &["bug.yaml", "-y"], "unusual", &[]);

    assert_has(
        &reproduce(&sandbox, 2, &["last", "--at", "1"], "unusual", &[]),
        &["no part of a call"],
    );
    let mut server = sandbox.server("unusual", &[]);
    server.call("other", json!({}));
    server.close();
    assert_has(
        &reproduce(&sandbox, 2, &["last"], "unusual", &[]),
        &["no call failed", "--at STEP"],
    );
}

#[test]
fn a_call_that_would_fail_on_an_empty_server_keeps_what_should_make_it_succeed() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("unusual", &[]);
    server.call("other", json!({}));
    server.call("put", json!({"name": "apple", "value": "1"}));
    server.call("put", json!({"name": "pear", "value": "2"}));
    server.call("tidy", json!({}));
    assert_eq!(server.call("get", json!({"name": "apple"})), "No apple.");
    server.close();

    reproduce(&sandbox, 0, &["last"], "unusual", &[]);
    assert_eq!(
        tools_of(&read(&sandbox, "bug.yaml")),
        ["put", "tidy", "get"]
    );
}

#[test]
fn a_login_stays_though_the_call_fails_in_the_same_words_without_it() {
    for tools in [
        [
            "other", "login", "fetch", "other", "refresh", "other", "fetch",
        ],
        [
            "other", "other", "other", "other", "login", "refresh", "fetch",
        ],
    ] {
        let sandbox = Sandbox::new();
        let mut server = sandbox.server("unusual", &[]);
        for tool in tools {
            server.call(tool, json!({}));
        }
        server.close();

        let warning = "No run has shown";
        assert_has(
            &reproduce(&sandbox, 0, &["last", "--runs", "5"], "unusual", &[]),
            &[warning],
        );
        assert!(!reproduce(&sandbox, 0, &["last"], "unusual", &[]).contains(warning));
        assert_eq!(
            tools_of(&read(&sandbox, "bug.yaml")),
            ["login", "refresh", "fetch"]
        );
        replay(&sandbox, 1, &["bug.yaml", "-y"], "unusual", &[]);
        replay(
            &sandbox,
            0,
            &["bug.yaml", "-y"],
            "unusual",
            &[("FIXTURE_LOGIN", "fixed")],
        );
    }
}

#[test]
fn a_wrong_value_that_an_empty_server_gives_too_keeps_the_calls_that_write() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("unusual", &[]);
    server.request("tools/list", json!({}));
    server.call("put", json!({"name": "a", "value": "1"}));
    server.call("load", json!({}));
    server.call("tidy", json!({}));
    assert_eq!(server.call("count", json!({})), "0");
    server.close();

    let trace = sandbox.calls()[3].key.trace.to_string();
    reproduce(&sandbox, 0, &[&trace], "unusual", &[]);
    assert_eq!(
        tools_of(&read(&sandbox, "bug.yaml")),
        ["put", "tidy", "count"]
    );
}

#[test]
fn a_call_that_its_client_gave_up_on_is_a_hang() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("unusual", &[]);
    server.call("other", json!({}));
    server.send(&call_message("late", "silence", json!({})));
    server.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "late"}}));
    server.call("other", json!({}));
    server.close();

    let trace = sandbox.calls()[1].key.trace.to_string();
    let said = reproduce(&sandbox, 0, &[&trace, "--timeout", "2s"], "unusual", &[]);
    assert_has(&said, &["1 of 2 calls", "gave no answer"]);
    assert_eq!(tools_of(&read(&sandbox, "bug.yaml")), ["silence"]);
}

#[test]
fn a_secret_that_is_given_for_the_runs_stays_out_of_the_routine() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.call("fail", json!({"password": "MARKER-1"}));
    server.close();
    assert_has(
        &reproduce(&sandbox, 2, &["last"], "stdio", &[]),
        &["--set fail.password=VALUE"],
    );

    let said = reproduce(
        &sandbox,
        0,
        &["last", "--set", "fail.password=MARKER-2"],
        "stdio",
        &[],
    );
    let routine = read(&sandbox, "bug.yaml");
    assert_has(&routine, &["${MASKED_PASSWORD}"]);
    assert!(!(said + &routine).contains("MARKER"));
}

#[test]
fn a_call_that_cannot_be_made_again_is_named_and_so_is_one_that_fails_without_it() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("unusual", &[]);
    server.call("login", json!({"password": "MARKER-1"}));
    for tool in ["fetch", "arm", "press"] {
        server.call(tool, json!({}));
    }
    server.close();

    // With no run to spare, every call that can be made stays.
    assert_has(
        &reproduce(&sandbox, 0, &["last", "--runs", "4"], "unusual", &[]),
        &[
            "login, is left out",
            "--set login.password=VALUE",
            "it expects fetch to fail, which succeeded",
        ],
    );
}
