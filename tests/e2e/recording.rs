//! The main job: a server is recorded, and its session rebuilt.

use mcp_trace_core::record::{Kind, Record};

use crate::support::*;

#[test]
fn a_session_is_rebuilt_from_any_of_its_trace_ids() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    let session = sandbox.session(&id);
    assert_eq!(
        (
            &session["status"],
            &session["complete"],
            &session["summary"]["calls"]
        ),
        (&json!("ended"), &json!(true), &json!(8))
    );

    let timeline = items(&session["timeline"]);
    assert!(
        timeline
            .iter()
            .zip(1..)
            .all(|(entry, step)| entry["step"] == step)
    );

    let failure = timeline
        .iter()
        .find(|entry| entry["status"] == "error")
        .unwrap();
    let trace = failure["trace_id"].as_str().unwrap();
    for reference in [
        trace,
        &trace[..9],
        &id[..7].to_uppercase(),
        &format!("00-{trace}-00f067aa0ba902b7-01"),
        "last",
    ] {
        assert_eq!(sandbox.session(reference), session, "{reference}");
    }

    let text = sandbox.text(&["reconstruct", trace]);
    assert_has(
        &text,
        &[
            "game 1.0",
            "tester 2, MCP 2025-11-25",
            "8 calls, 1 error",
            "Δ world.gold: 0 → 100",
            "INFO the door stays shut door=vault",
            "describe room=hall",
            "marker quest complete",
        ],
    );
    assert_has(
        text.lines().find(|line| line.starts_with('>')).unwrap(),
        &[r#"go {"direction":"north"} → error: The vault is locked."#],
    );
    assert!(!text.contains('\x1b') && !sandbox.text(&["reconstruct", "--errors"]).contains("take"));
    assert_has(
        &sandbox.text(&["reconstruct", "--full"]),
        &[r#""method":"tools/call""#],
    );

    assert_eq!(
        sandbox.json(&["state", &id, "--at", &failure["step"].to_string()])["world"]["inventory"],
        json!(["lamp"])
    );
    assert_eq!(
        sandbox.json(&["state", &id, "--at", "quest complete", "--name", "world"])["gold"],
        100
    );
    assert_has(
        &sandbox.expect(2, &["state", &id, "--at", "nowhere"], &[]),
        &["quest complete"],
    );
    assert_has(
        &sandbox.expect(2, &["reconstruct", "0123456789"], &[]),
        &[&sandbox.path("store").display().to_string()],
    );
}

#[test]
fn list_filters_and_only_counts_idle_sessions() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.text(&["list"]), &["No session", "store"]);

    let game = sandbox.play(&[("OTEL_SERVICE_NAME", "game")]);
    sandbox.server("stdio", &[]).close();
    let mut lab = sandbox.server("stdio", &[]);
    lab.call("login", json!({"user": "u7", "locale": "de"}));
    let ids = |flags: &[&str]| {
        items(&sandbox.json(&[&["list"], flags].concat())["sessions"])
            .iter()
            .map(|session| session["id"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let live = sandbox.last_id();
    assert_eq!(ids(&[]), [live.clone(), game.clone()]);
    assert_eq!(
        (
            ids(&["--all"]).len(),
            ids(&["--until", "2020-01-01"]).len(),
            ids(&["--since", "1h"]).len()
        ),
        (3, 0, 2)
    );
    assert_eq!(
        [ids(&["--errors"]), ids(&["--service", "game"])],
        [[game.clone()], [game]]
    );
    assert_eq!(
        [ids(&["--user", "u7"]), ids(&["--metadata", "locale=de"])],
        [[live.clone()], [live]]
    );
    assert_has(
        &sandbox.text(&["list"]),
        &["active", "1 session without a call"],
    );
}

/// What must not depend on how the application logs: the rows, then the stdout and the stderr of
/// the server.
fn essentials(mode: &str, env: Env<'_>) -> (Vec<String>, Vec<String>, String) {
    let sandbox = Sandbox::new();
    sandbox.store().create_temporary().unwrap();
    let mut server = sandbox.server(mode, env);
    for n in 0..2 {
        server.call("step", json!({"n": n}));
    }
    assert!(server.close().success());

    let rows = sandbox.rows();
    let describe = |row: &Record| {
        let parent = rows
            .iter()
            .find(|parent| Some(parent.key.span) == row.parent_span_id)
            .and_then(|parent| parent.seq);
        // The data of the session's own events has the process id.
        let data = if row.kind == Kind::Event {
            None
        } else {
            row.data.as_ref()
        };
        format!(
            "{:?} {} {parent:?} {:?} {data:?}",
            row.seq, row.name, row.request.json
        )
    };

    let steps = rows
        .iter()
        .filter(|row| row.kind != Kind::Span)
        .map(describe)
        .collect();
    (steps, server.heard.clone(), server.stderr())
}

#[test]
fn the_record_does_not_depend_on_the_subscriber_the_filter_or_the_runtime() {
    let (expected, ..) = essentials("stdio", &[]);
    assert_eq!(expected.len(), 10, "{expected:#?}");

    for subscriber in ["fmt", "filtered"] {
        for filter in ["info", "warn", "off"] {
            let (rows, output, logs) = essentials(
                "stdio",
                &[
                    ("FIXTURE_SUBSCRIBER", subscriber),
                    ("RUST_LOG", filter),
                    ("FIXTURE_RUNTIME", "current"),
                ],
            );
            let bare = [
                ("FIXTURE_SUBSCRIBER", &*format!("{subscriber}-alone")),
                ("RUST_LOG", filter),
                ("FIXTURE_RUNTIME", "current"),
                ("FIXTURE_TAP", "off"),
            ];
            let (bare_rows, bare_output, bare_logs) = essentials("stdio", &bare);
            assert_eq!(rows, expected, "{subscriber} {filter}");
            assert_eq!(
                (bare_rows.len(), output, logs.contains("careful")),
                (0, bare_output, filter != "off")
            );
            assert_eq!(logs, bare_logs, "{subscriber} {filter}");
        }
    }
    assert_eq!(
        essentials("stdio", &[("FIXTURE_SUBSCRIBER", "none")]).0,
        expected
    );
    assert_eq!(
        essentials("blocking", &[("FIXTURE_SUBSCRIBER", "none")]).0,
        expected
    );
}

#[test]
fn logs_spans_and_state_nest_under_their_call_even_across_a_spawn() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.call("spawn", json!({}));
    server.call("roots", json!({}));
    server.call("flood", json!({"lines": 1000}));
    server.close();
    let session = sandbox.session("last");
    let entry = |name: &str| {
        items(&session["timeline"])
            .iter()
            .find(|entry| entry["name"] == name)
            .unwrap()
    };
    let inner = &entry("tools/call spawn")["spans"][0];
    assert_eq!(
        (
            &inner["name"],
            &inner["logs"][0]["message"],
            &inner["logs"][0]["fields"]["count"]
        ),
        (&json!("inner"), &json!("stepping"), &json!(1))
    );
    assert_eq!(
        entry("state counter")["call"],
        entry("tools/call spawn")["step"]
    );
    assert_eq!(
        (
            &entry("roots/list")["call"],
            &entry("roots/list")["direction"]
        ),
        (&entry("tools/call roots")["step"], &json!("outbound"))
    );
    assert!(
        items(&entry("tools/call flood")["logs"])
            .iter()
            .map(|log| log["fields"]["line"].as_u64().unwrap())
            .eq(0..1000)
    );
    assert!(sandbox.rows().iter().all(|row| {
        row.events
            .as_ref()
            .is_none_or(|events| events.len() < 64 << 10)
    }));
    assert_has(&sandbox.text(&["reconstruct"]), &["980 earlier log lines"]);
}

#[test]
fn a_panic_lands_on_its_call() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("blocking", &[("FIXTURE_SUBSCRIBER", "none")]);
    server.call("die", json!({"how": "panic"}));
    assert_eq!(server.close().code(), Some(101));
    assert_has(&server.stderr(), &["the cellar is flooded"]);
    assert_eq!(
        sandbox.calls()[0].span_events()[0].name,
        "the cellar is flooded"
    );
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &[
            "killed during step 5 (die): the server panicked",
            "PANIC the cellar is flooded",
        ],
    );
}

#[test]
fn a_layer_without_a_tap_says_which_line_to_add() {
    let sandbox = Sandbox::new();
    for (tap, hints) in [("off", 1), ("on", 0)] {
        let mut server = sandbox.server("stdio", &[("FIXTURE_TAP", tap)]);
        server.call("echo", json!({}));
        server.close();
        assert_eq!(
            server
                .stderr()
                .matches("mcp_trace::serve(server, stdio())")
                .count(),
            hints
        );
    }
}

#[test]
fn a_new_store_is_private_and_announced_once_and_a_bad_setting_costs_one_line() {
    let sandbox = Sandbox::new();
    let stderr = |env| {
        let mut server = sandbox.server("stdio", env);
        assert_eq!(server.call("echo", json!({})), "{}");

        server.close();
        server.stderr()
    };
    assert_eq!(
        (
            stderr(&[("MCP_TRACE_CAPTURE", "off")]),
            stderr(&[("OTEL_SDK_DISABLED", "true")]),
            sandbox.path("store").exists()
        ),
        (String::new(), String::new(), false)
    );
    assert_has(
        &stderr(&[]),
        &["store", "retention: no limit", "MCP_TRACE_CAPTURE=off"],
    );
    assert_eq!(stderr(&[]), "");

    let complaint = stderr(&[("MCP_TRACE_RETENTION", "soon")]);
    assert_has(&complaint, &["MCP_TRACE_RETENTION", "30d,5GiB"]);
    assert_eq!((complaint.lines().count(), sandbox.calls().len()), (1, 3));

    #[cfg(unix)]
    for file in files_below(&sandbox.path("store")) {
        let mode = |path: &std::path::Path| {
            std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o777
        };
        assert_eq!(
            (mode(&file), mode(file.parent().unwrap())),
            (0o600, 0o700),
            "{}",
            file.display()
        );
    }
}

#[test]
fn a_secret_in_state_is_found_by_its_name_whatever_the_order_of_a_structs_fields() {
    #[derive(serde::Serialize)]
    struct Variable {
        name: &'static str,
        labels: Value,
        value: &'static str,
    }
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let connection = recorder.connection();
    let request = call_message(1, "t", json!({})).to_string();
    let variable = Variable {
        name: "DB_PASSWORD",
        labels: json!({"team": "a"}),
        value: "hunter2hunter2",
    };
    connection.inbound(request.as_bytes())[0].state("env", &[variable]);
    drop(connection);

    let rows = format!("{:?}", sandbox.rows());
    assert!(rows.contains("DB_PASSWORD") && !rows.contains("hunter2"));
}

#[test]
fn stored_deltas_rebuild_any_sequence_of_values() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let connection = recorder.connection();
    let mut value = Value::Null;
    let mut values = Vec::new();
    let call = connection
        .inbound(call_message(1, "t", json!({})).to_string().as_bytes())
        .remove(0);
    for _ in 0..700 {
        crate::fuzz::mutate_value(&mut random, &mut value);
        call.state("s", &value);
        if values.last() != Some(&value) {
            values.push(value.clone());
        }
    }
    drop(connection);
    let session = mcp_trace_reconstruct::Store::open(sandbox.path("store"))
        .sessions("last")
        .unwrap()
        .remove(0);
    let rows: Vec<_> = sandbox
        .rows()
        .into_iter()
        .filter(|row| row.kind == Kind::State)
        .collect();
    assert_eq!(
        rows.len(),
        values.len(),
        "an unchanged value must add no row"
    );
    assert!(
        rows.iter()
            .filter(|row| row.data_value().get("patch").is_some())
            .count()
            > 300
    );

    for (row, value) in rows.iter().zip(&values) {
        assert_eq!(&session.state_at(row.seq.unwrap() as u64)["s"], value);
    }

    // With one patch lost the state is unknown, never wrong, until the next whole value.
    let lost = rows
        .iter()
        .position(|row| row.data_value().get("patch").is_some())
        .unwrap();
    let damaged = mcp_trace_reconstruct::Session::new(
        sandbox
            .rows()
            .into_iter()
            .filter(|row| row.key != rows[lost].key)
            .collect(),
    );
    let mut known = Vec::new();
    for (row, value) in rows.iter().zip(&values).skip(lost + 1) {
        let step = row.seq.unwrap() as u64;
        if let Some(rebuilt) = damaged.state_at(step).remove("s") {
            known.push((rebuilt, value));
        }
    }
    assert!(
        known.len() + lost + 202 > rows.len()
            && known.iter().all(|(rebuilt, value)| rebuilt == *value)
    );
    assert_has(&damaged.incomplete_reasons().concat(), &["1 step missing"]);
}
