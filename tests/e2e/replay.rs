//! Diff, replay and mock.

use mcp_trace_reconstruct::{Session, diff};

use crate::support::*;

fn replay(sandbox: &Sandbox, code: i32, flags: &[&str], mode: &str, env: Env<'_>) -> String {
    sandbox.expect(
        code,
        &[&["replay"], flags, &["--", FIXTURE, mode]].concat(),
        env,
    )
}

#[test]
fn a_replay_matches_until_a_rule_of_the_game_changes() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    assert_has(
        &replay(&sandbox, 0, &[&id], "game", &[]),
        &["10 matched, 0 mismatched, 0 skipped: 100% match"],
    );
    let copy = &sandbox.json(&["list"])["sessions"][0];
    assert_eq!(
        (&copy["metadata"]["replay_of"], sandbox.last_id()),
        (&json!(id), id.clone())
    );
    assert_has(
        &sandbox.text(&["diff", &id, copy["id"].as_str().unwrap()]),
        &["No difference"],
    );

    let richer = replay(&sandbox, 1, &[&id], "game", &[("FIXTURE_TREASURE", "5")]);
    assert_has(
        &richer,
        &[
            r#"take {"item":"treasure"}, at result.content[0].text"#,
            "state.world.gold: 100 → 5",
            "9 matched, 1 mismatched",
        ],
    );
    let tiring = [("FIXTURE_ENERGY", "2")];
    assert_has(
        &replay(&sandbox, 1, &[&id, "--stop-on-mismatch"], "game", &tiring),
        &[
            r#"go {"direction":"down"}, at state.world.energy"#,
            "1 mismatched, 4 skipped",
        ],
    );
    replay(&sandbox, 0, &[&id, "--ignore", "energy"], "game", &tiring);
    assert_has(
        &replay(&sandbox, 1, &[&id, "--format", "junit"], "game", &tiring),
        &[r#"tests="10" failures="3""#, "&quot;direction&quot;"],
    );
    assert_has(
        &replay(
            &sandbox,
            0,
            &[&id],
            "game",
            &[("FIXTURE_TAP", "off"), ("FIXTURE_SUBSCRIBER", "none")],
        ),
        &["State was not compared", "recorded as session"],
    );
}

#[test]
fn flags_choose_and_change_what_is_sent() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    let last = sandbox.calls()[7].seq.unwrap().to_string();
    assert_has(
        &replay(&sandbox, 0, &[&id, "--from", &last], "game", &[]),
        &["setup", "1 matched"],
    );
    assert_has(
        &replay(
            &sandbox,
            1,
            &[&id, "--from", &last, "--no-setup"],
            "game",
            &[],
        ),
        &["There is no treasure here."],
    );
    assert_has(
        &replay(&sandbox, 0, &[&id, "--read-only"], "game", &[]),
        &["3 matched, 0 mismatched, 7 skipped"],
    );
    assert_has(
        &replay(
            &sandbox,
            1,
            &[&id, "--only", "take", "--set", "take.item=sword"],
            "game",
            &[],
        ),
        &["There is no sword here."],
    );
    assert_has(
        &replay(&sandbox, 2, &[&id, "--only", "nothing"], "game", &[]),
        &["--only nothing names no tool"],
    );
    assert_has(
        &replay(&sandbox, 2, &[&id, "--only", "prompts/get"], "game", &[]),
        &["no call was compared"],
    );
    for command in [
        &["diff", &id, &id, "--only", "tke"][..],
        &["export", "--skip", "tke"],
        &["reconstruct", "--only", "tke"],
    ] {
        assert_has(&sandbox.expect(2, command, &[]), &["tke names no tool"]);
    }
    assert_has(
        &replay(&sandbox, 2, &[&id, "--header", "a: b"], "game", &[]),
        &["--header"],
    );
    assert_has(
        &replay(&sandbox, 2, &[&id, "--set", "tke.item=x"], "game", &[]),
        &["matches no call"],
    );
    assert_has(
        &sandbox.text(&["replay", &id, "--dry-run", "--to", "8"]),
        &["Dry run: 3 to compare"],
    );
}

#[test]
fn unmarked_tools_need_consent_and_live_values_take_the_place_of_recorded_ones() {
    let sandbox = Sandbox::new();
    let mut lab = sandbox.server("stdio", &[]);
    let minted = lab.call("mint", json!({}));
    assert_eq!(
        lab.call("redeem", json!({"ticket": &minted[15..minted.len() - 1]})),
        "redeemed"
    );
    assert_has(&lab.call("roots", json!({})), &["file:///recorded"]);
    lab.call("echo", json!({"password": "p", "dir": "/home/old"}));
    lab.close();
    assert_has(
        &replay(&sandbox, 2, &["last"], "stdio", &[]),
        &["mint\n  redeem", "--yes"],
    );
    assert_has(
        &replay(&sandbox, 0, &["last", "--yes"], "stdio", &[]),
        &[
            "password was masked; fill it in with --set echo.password=VALUE",
            "4 matched",
        ],
    );
    assert_has(
        &replay(
            &sandbox,
            0,
            &[
                "last",
                "--yes",
                "--set",
                "echo.password=q",
                "--replace",
                "/home/old=/srv",
            ],
            "stdio",
            &[],
        ),
        &["/srv", "5 matched"],
    );
    sandbox.text(&["export", "-o", "lab.yaml"]);
    assert_has(
        &replay(
            &sandbox,
            0,
            &["lab.yaml", "--yes", "--set", "MASKED_PASSWORD=q"],
            "stdio",
            &[],
        ),
        &["4 matched"],
    );

    let (_server, url) = crate::http::start(&sandbox, &[]);
    assert_has(
        &sandbox.text(&[
            "replay",
            "lab.yaml",
            "--yes",
            "--url",
            &url,
            "--header",
            "Authorization: x",
        ]),
        &["3 matched, 0 mismatched, 1 skipped"],
    );
}

#[test]
fn a_stateless_http_session_replays_with_its_state() {
    let sandbox = Sandbox::new();
    let (_server, url) = crate::http::start(&sandbox, &[]);
    crate::http::call_stateless(&url, "step", json!({}), &[]);
    let report = sandbox.text(&["replay", "last", "--yes", "--url", &url]);
    assert!(
        report.contains("1 matched") && !report.contains("not compared"),
        "{report}"
    );
    assert_has(
        &sandbox.expect(
            1,
            &[
                "replay", "last", "--yes", "--url", &url, "--set", "step.n=1",
            ],
            &[],
        ),
        &["state.counter.arguments.n: (nothing) → 1"],
    );
}

#[cfg(unix)]
#[test]
fn a_server_that_hangs_dies_or_babbles_is_reported_and_leaves_no_process() {
    let sandbox = Sandbox::new();
    let mut lab = sandbox.server("blocking", &[]);
    (0..2).for_each(|_| drop(lab.call("echo", json!({"how": "hang"}))));
    lab.close();
    assert_has(
        &replay(
            &sandbox,
            0,
            &["last", "-y"],
            "blocking",
            &[("FIXTURE_FAULT", "noise")],
        ),
        &[
            "2 lines on stdout that were no messages",
            "Debugging the call",
        ],
    );
    let died = replay(
        &sandbox,
        1,
        &["last", "-y", "--set", "echo.how=exit"],
        "blocking",
        &[("FIXTURE_FAULT", "die")],
    );
    assert_has(
        &died,
        &[
            "the server exited with code 3",
            "dying",
            "the server is gone",
        ],
    );
    let stubborn = format!("trap '' TERM; sleep 600 & echo $! $$ >pids; exec '{FIXTURE}' blocking");
    assert_has(
        &sandbox.expect(
            1,
            &[
                "replay",
                "last",
                "-y",
                "--timeout",
                "2",
                "--",
                "sh",
                "-c",
                &stubborn,
            ],
            &[("FIXTURE_FAULT", "die")],
        ),
        &["no answer within 2.0 s"],
    );
    wait_until("its processes are gone", || {
        !std::fs::read_to_string(sandbox.path("pids"))
            .unwrap()
            .split_whitespace()
            .any(is_running)
    });
    assert_has(
        &sandbox.expect(2, &["replay", "last", "--", "no-such-server"], &[]),
        &["cannot start no-such-server"],
    );
}

#[test]
fn edited_routines_work_and_update_keeps_the_edits() {
    let sandbox = Sandbox::new();
    let routine = "\u{feff}# my notes\r\nsteps:\r\n- expect:\r\n    text: You take the ${ITEM}.\r\n  arguments:\r\n    item: ${ITEM}  # the light\r\n  call: take\r\n\r\n- state: {world.energy: 19}\r\n  call: go\r\n  arguments: {direction: down}\r\n# the end\r\nvariables: {ITEM: lamp}\r\n";
    std::fs::write(sandbox.path("r.yaml"), routine).unwrap();
    assert_has(
        &replay(&sandbox, 0, &["r.yaml"], "game", &[]),
        &["2 matched"],
    );
    let tiring = [("FIXTURE_ENERGY", "2")];
    assert_has(
        &replay(&sandbox, 1, &["r.yaml"], "game", &tiring),
        &["state.world.energy: 19 → 18"],
    );
    replay(&sandbox, 0, &["r.yaml", "--update"], "game", &tiring);
    replay(&sandbox, 0, &["r.yaml"], "game", &tiring);
    assert_has(
        &std::fs::read_to_string(sandbox.path("r.yaml")).unwrap(),
        &[
            "# my notes\r\n",
            "${ITEM}  # the light",
            "world.energy: 18",
            "# the end",
        ],
    );

    for (wrong, right, line) in [
        ("  call: go", "  cal: go", "line 10"),
        ("{direction: down}", "{direction: ${WAY}}", "line 11"),
        ("  call: take", "  phase: a", "line 3"),
    ] {
        std::fs::write(sandbox.path("r.yaml"), routine.replace(wrong, right)).unwrap();
        assert_has(
            &replay(&sandbox, 2, &["r.yaml"], "game", &[]),
            &["r.yaml", line],
        );
    }

    sandbox.play(&[]);
    for (file, env) in [
        ("state.json", &tiring[..]),
        (
            "text.jsonl",
            &[("FIXTURE_TREASURE", "5"), ("FIXTURE_TAP", "off")],
        ),
        ("all.yaml", &[("FIXTURE_TREASURE", "5")]),
    ] {
        sandbox.text(&["export", "-o", file]);
        [1, 0, 0]
            .into_iter()
            .zip([&[file][..], &[file, "--update"], &[file]])
            .for_each(|(code, flags)| drop(replay(&sandbox, code, flags, "game", env)));
    }
}

#[test]
fn a_routine_checks_only_what_it_lists_and_has_variables_in_its_answers() {
    let sandbox = Sandbox::new();
    let routine = r#"
variables: {ROOT: here}
steps:
  - call: refuse
    expect: {error: {code: -32602}}
  - call: roots
    answers: {roots/list: [{roots: [{uri: "file:///${ROOT}/$${x}"}]}]}
    expect: {text: '[{"uri":"file:///here/$${x}"}]'}
"#;
    std::fs::write(sandbox.path("r.yaml"), routine).unwrap();
    assert_has(
        &replay(&sandbox, 0, &["r.yaml", "-y"], "stdio", &[]),
        &["2 matched"],
    );
}

#[test]
fn a_failure_that_a_rule_found_replays_and_a_masked_argument_is_not_taken_from_the_shell() {
    let sandbox = Sandbox::new();
    let mut lab = sandbox.server("stdio", &[("MCP_TRACE_ERROR_PATTERN", "oops")]);
    lab.call("echo", json!({"text": "oops"}));
    lab.call("echo", json!({"pwd": "secret"}));
    lab.close();
    sandbox.text(&["export", "-o", "r.yaml"]);
    assert_eq!(
        sandbox.json(&["calls"])["calls"][0]["error"]["type"],
        "error_in_text"
    );
    for source in ["last", "r.yaml"] {
        assert_has(
            &replay(&sandbox, 0, &[source, "-y"], "stdio", &[("PWD", "/here")]),
            &["0 mismatched, 1 skipped"],
        );
    }
}

#[test]
fn update_writes_neither_a_variables_value_nor_what_an_export_masked() {
    let sandbox = Sandbox::new();
    let read = |name| std::fs::read_to_string(sandbox.path(name)).unwrap();
    let routine = "variables: {WORD: usual}\nsteps:\n  - call: echo\n    arguments: {word: \"${WORD}\"}\n    expect: {text: old}\n";
    std::fs::write(sandbox.path("r.yaml"), routine).unwrap();
    replay(
        &sandbox,
        0,
        &["r.yaml", "-y", "--update", "--set", "WORD=hunter2"],
        "stdio",
        &[],
    );
    assert!(!read("r.yaml").contains("hunter2"));
    replay(&sandbox, 0, &["r.yaml", "-y"], "stdio", &[]);

    sandbox.text(&[
        "export",
        &sandbox.play(&[]),
        "--redact",
        "/You see/",
        "-o",
        "shared.json",
    ]);
    let update = |code, rules| {
        replay(
            &sandbox,
            code,
            &["shared.json", "--update"],
            "game",
            &[("FIXTURE_ENERGY", "2"), ("MCP_TRACE_REDACT", rules)],
        )
    };
    assert_has(&update(2, "on"), &["was not updated", "MCP_TRACE_REDACT"]);
    update(0, "/You see/");
    assert!(!read("shared.json").contains("You see"));
}

#[test]
fn a_mock_keeps_the_order_of_calls_that_differ_only_where_it_is_told_to_ignore() {
    let sandbox = Sandbox::new();
    record_calls(
        &sandbox.builder().build().unwrap(),
        (1..4).map(|n| ("poll".into(), json!({"at": n}), n.to_string())),
    );
    let mut mock = sandbox
        .spawn(CLI, &["mock", "last", "--ignore", "at"], &[])
        .greeted();
    assert_eq!(
        [7, 1, 9, 9].map(|at| mock.call("poll", json!({"at": at}))),
        ["1", "2", "3", "3"]
    );
}

#[test]
fn diff_names_the_first_divergence_and_each_path() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let session = |calls: &[(&str, &str)]| {
        record_calls(
            &recorder,
            calls
                .iter()
                .map(|(tool, text)| (tool.to_string(), json!({}), text.to_string())),
        )
    };
    let a = session(&[
        ("same", r#"{"a":1,"b":2}"#),
        ("gone", ""),
        ("same", ""),
        ("json", r#"{"list":[1,2,3],"at":"2026-01-01T10:00:00Z"}"#),
        ("text", "one\ntwo\nthree"),
    ]);
    let b = session(&[
        ("same", r#"{"b":2, "a":1}"#),
        ("same", ""),
        ("json", r#"{"list":[1,3],"at":"2026-01-02T11:00:00Z"}"#),
        ("text", "one\n2\nthree"),
        ("new", ""),
    ]);
    let expected = [
        "First divergence at A step 4: gone",
        "result.content[0].text.list[1]: 2 → (nothing)",
        "-    2 two\n      +    2 2",
        "+ only in B  B step 10: new",
        "--ignore at",
    ];
    assert_has(&sandbox.expect(1, &["diff", &a, &b], &[]), &expected);
    assert_eq!(
        sandbox.json(&["diff", &a, &b, "--ignore", "at,list"])["summary"],
        json!({"same": 3, "changed": 1, "only_a": 1, "only_b": 1})
    );
}

#[test]
fn k_edits_give_at_most_k_differing_steps() {
    let sandbox = Sandbox::new();
    let (recorder, mut random) = (
        sandbox.builder().build().unwrap(),
        fastrand::Rng::with_seed(5),
    );
    let _keeps_sessions_from_flushing = recorder.connection();
    let call = |random: &mut fastrand::Rng| {
        (
            format!("t{}", random.u8(..3)),
            json!({"n": random.u8(..2)}),
            random.u8(..2).to_string(),
        )
    };
    let mut cases = Vec::new();
    for _ in 0..60 {
        let calls: Vec<_> = (0..random.usize(30..90))
            .map(|_| call(&mut random))
            .collect();
        let (mut edited, edits) = (calls.clone(), random.usize(..25));
        for _ in 0..edits {
            let (at, kind) = (random.usize(..edited.len()), random.u8(..3));
            edited.splice(
                at..at + usize::from(kind > 0),
                (kind < 2).then(|| call(&mut random)),
            );
        }
        cases.push((
            calls == edited,
            edits,
            record_calls(&recorder, calls),
            record_calls(&recorder, edited),
        ));
    }
    let mut rows = Vec::new();
    sandbox
        .store()
        .snapshot()
        .unwrap()
        .journal_rows(|row, _| rows.push(row));
    let sessions = Session::group(if rows.len() > 5000 {
        rows
    } else {
        sandbox.rows()
    });
    for (is_same, edits, a, b) in cases {
        let [a, b] = [a, b].map(|id| sessions.iter().find(|session| session.id() == id).unwrap());
        let found = diff(a, b, &[]).unwrap();
        assert!(
            diff(a, a, &[]).unwrap().is_empty()
                && found.is_empty() == is_same
                && found.differing_steps() <= edits,
            "{edits} edits:\n{found}"
        );
    }
}

#[test]
fn a_mock_gives_recorded_replies_in_order_and_names_the_nearest_call() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    let mut mock = sandbox.spawn(CLI, &["mock", &id], &[]).greeted();
    let replies = [(); 3].map(|()| mock.call("go", json!({"direction": "north"})));
    assert!(
        replies[0] == "The vault is locked."
            && replies[1].starts_with("The vault. You see")
            && replies[1] == replies[2]
    );
    assert_has(
        &mock.request(
            "tools/call",
            json!({"name": "take", "arguments": {"item": "lamps"}}),
        )["error"]["message"]
            .to_string(),
        &[r#"the nearest is take {\"item\":\"lamp\"}"#],
    );
    sandbox.text(&[
        "replay",
        &id,
        "--",
        CLI,
        "mock",
        &id,
        "--dir",
        sandbox.path("store").to_str().unwrap(),
    ]);

    let mut lab = sandbox.server("stdio", &[]);
    let params = |token| json!({"name": "echo", "arguments": {"progress": true}, "_meta": {"progressToken": token}});
    lab.request("tools/call", params("old"));
    lab.close();
    let listening = sandbox.spawn(CLI, &["mock", "last", "--listen", "0"], &[]);
    let reply = http(
        "POST",
        &listening.announced_url(),
        &[],
        json!({"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": params("new")}),
    )
    .body;
    assert_has(&reply, &[r#""progressToken":"new""#, r#""id":"x""#]);
}
