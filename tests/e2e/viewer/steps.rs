//! What the viewer says of one session, and that it says so only while it is true.

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::Record;
use mcp_trace_reconstruct::sources::import;
use serde_json::{Value, json};

use super::Viewer;
use crate::support::{Sandbox, assert_has, call_message, http, items};

/// The step of the first call of a tool.
fn step_of(timeline: &Value, tool: &str) -> u64 {
    let row = items(&timeline["rows"])
        .iter()
        .find(|row| row["title"] == tool);
    row.unwrap()["place"].as_u64().unwrap()
}

#[test]
fn a_slow_call_is_not_credited_with_what_others_changed_meanwhile() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.send(&call_message("slow", "wait", json!({})));
    server.call("step", json!({}));
    let cancellation = json!({"requestId": "slow"});
    server.send(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": cancellation}),
    );
    server.close();

    let viewer = Viewer::start(&sandbox, &[]);
    let timeline = viewer.get("page/timeline?ref=last");
    let state_of = |tool| {
        let step = step_of(&timeline, tool);
        viewer.get(&format!("api/step?ref=last&step={step}"))["state"].take()
    };
    let of_slow_call = state_of("wait");
    assert_eq!(of_slow_call["changes"], json!([]));
    assert_eq!(of_slow_call["others"], 1);
    assert_eq!(items(&state_of("step")["changes"]).len(), 1);
}

#[test]
fn a_session_is_served_as_the_store_has_it_now() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.call("echo", json!({"pet": "hamster"}));
    let id = sandbox.last_id();
    let viewer = Viewer::start(&sandbox, &[]);
    let first = viewer.get(&format!("page/timeline?ref={id}"));
    let if_changed = |timeline: &Value| {
        let stamp = timeline["stamp"].as_str().unwrap();
        viewer.get(&format!("page/timeline?ref={id}&unless={stamp}"))
    };

    server.call("fail", json!({}));
    server.close();
    let ended = if_changed(&first);
    assert_eq!(ended["heading"]["status"], "ended");
    assert_eq!(if_changed(&ended), Value::Null);

    let step = format!("ref={id}&step={}", step_of(&ended, "echo"));
    assert_has(&viewer.ask(&format!("api/step?{step}")).body, &["hamster"]);
    sandbox.expect(
        0,
        &["scan", "--mask", "--yes"],
        &[("MCP_TRACE_REDACT", "/hamster/")],
    );
    assert!(
        !viewer
            .ask(&format!("api/step?{step}"))
            .body
            .contains("hamster")
    );

    sandbox.text(&["delete", &id, "--yes"]);
    for route in [
        "api/step",
        "api/payload",
        "api/session",
        "page/timeline",
        "page/search",
        "page/history",
    ] {
        assert_eq!(
            viewer.ask(&format!("{route}?{step}")).status,
            404,
            "{route}"
        );
    }
}

#[test]
fn a_conversation_grows_when_another_server_joins_it() {
    let mut sandbox = Sandbox::new();
    sandbox.set("MCP_TRACE_CONVERSATION", "task");
    let id = sandbox.play(&[]);
    let viewer = Viewer::start(&sandbox, &[]);
    let lanes = || viewer.get(&format!("page/timeline?ref={id}&conversation=1"))["lanes"].take();
    assert_eq!(items(&lanes()).len(), 1);

    sandbox.server("stdio", &[]).close();
    assert_eq!(items(&lanes()).len(), 2);
}

#[test]
fn a_conversation_that_may_lack_a_session_says_so_wherever_it_is_shown() {
    let mut sandbox = Sandbox::new();
    sandbox.set("MCP_TRACE_CONVERSATION", "task");
    sandbox.play(&[]);
    let damaged = sandbox.parquet_files().remove(0);
    sandbox.play(&[]);
    let viewer = Viewer::start(&sandbox, &[]);
    assert_eq!(viewer.get("page/timeline?ref=task")["notices"], json!([]));

    std::fs::write(&damaged, "no Parquet").unwrap();
    let name = damaged.file_name().unwrap().to_str().unwrap();
    let timeline = viewer.get("page/timeline?ref=task");
    assert_has(&timeline["notices"].to_string(), &["may be missing", name]);
    assert_has(
        &viewer.get("api/diff?a=task&b=task")["problems"].to_string(),
        &[name],
    );
    assert_has(
        &sandbox.text(&["export", "task", "--format", "html"]),
        &["may be missing: skipped"],
    );
}

#[test]
fn a_rule_to_ignore_holds_for_one_place_of_one_tool_and_never_for_a_whole_outcome() {
    let sandbox = Sandbox::new();
    let record = |last_tool, bytes| {
        let mut server = sandbox.server("stdio", &[]);
        server.call("big", json!({"bytes": bytes}));
        server.call("my tool", json!({"bytes": bytes}));
        server.call(last_tool, json!({}));
        server.close();
        sandbox.last_id()
    };
    let route = format!("api/diff?a={}&b={}", record("echo", 1), record("fail", 2));
    let viewer = Viewer::start(&sandbox, &[]);

    let mut rules = Vec::new();
    for pair in items(&viewer.get(&route)["pairs"]) {
        rules.extend(
            items(&pair["places"])
                .iter()
                .map(|place| place["rule"].clone()),
        );
    }
    let expected = json!([
        "big:arguments.bytes",
        "big:result.content.*.text",
        null,
        null,
        null
    ]);
    assert_eq!(json!(rules), expected);
    let ignoring = viewer.get(&format!(
        "{route}&ignore=big:arguments.bytes&ignore=big:result.content.*.text"
    ));
    assert_eq!(ignoring["differing"], 2);
}

#[test]
fn sessions_that_only_share_a_trace_stay_together_and_an_odd_id_opens() {
    let recorded = Sandbox::new();
    recorded.play(&[]);
    let mut rows = recorded.calls();
    let trace = rows[0].key.trace;
    rows.truncate(2);
    for (row, id) in rows.iter_mut().zip(["<one>", " two "]) {
        row.key.trace = trace;
        row.session_id = Some(id.into());
    }
    let sandbox = Sandbox::new();
    import::add_to(&sandbox.store(), rows).unwrap();
    let viewer = Viewer::start(&sandbox, &[]);

    let joined = viewer.get(&format!("page/timeline?ref={trace}"));
    assert_eq!(joined["trace"], json!(trace));
    for id in ["%3Cone%3E", "%20two%20"] {
        assert_eq!(
            items(&viewer.get(&format!("page/timeline?ref={id}"))["rows"]).len(),
            1
        );
    }
    assert_eq!(
        viewer.get(&format!("page/timeline?ref={trace}&conversation=1"))["rows"],
        joined["rows"]
    );
}

#[test]
fn the_span_of_a_models_turn_is_in_the_models_lane() {
    let recorded = Sandbox::new();
    let id = recorded.play(&[]);
    let mut rows = recorded.rows();
    let mut turn = Record {
        key: Key::below(None),
        session_id: Some(id.into()),
        name: "chat".into(),
        start_time: rows[1].start_time,
        ..Record::default()
    };
    turn.set_attribute("gen_ai.operation.name", "chat");
    rows.push(turn);
    let sandbox = Sandbox::new();
    import::add_to(&sandbox.store(), rows).unwrap();

    let timeline = Viewer::start(&sandbox, &[]).get("page/timeline?ref=last&conversation=1");
    assert_eq!(timeline["lanes"][0], "model");
    // The first lane is left out of a row, as every default is.
    let in_first_lane = items(&timeline["rows"])
        .iter()
        .filter(|row| row["lane"].is_null());
    assert_eq!(
        Vec::from_iter(in_first_lane.map(|row| &row["title"])),
        ["chat"]
    );
}

#[test]
fn what_a_step_leaves_out_is_counted_and_comes_on_request_with_its_numbers_as_they_were() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.call("flood", json!({"lines": 520}));
    let cells = |value: u32| Value::from_iter((0..250).map(|cell| (format!("c{cell}"), value)));
    server.call("spread", json!({"cells": cells(0)}));
    server.call("spread", json!({"cells": cells(1)}));
    let huge = "123456789012345678901234567890";
    let large = call_message(
        99,
        "echo",
        json!({"id": "HUGE", "text": "x".repeat(600_000) + "END"}),
    );
    server.write(format!("{large}\n").replace("\"HUGE\"", huge).as_bytes());
    server.response(&json!(99));
    server.close();

    let viewer = Viewer::start(&sandbox, &[]);
    let timeline = viewer.get("page/timeline?ref=last");
    let route = |step: u64| format!("api/step?ref=last&step={step}");
    let whole = |step: u64| route(step) + "&whole=1";

    let flood = step_of(&timeline, "flood");
    assert_eq!(viewer.get(&route(flood))["earlier_logs"], 20);
    assert_eq!(items(&viewer.get(&whole(flood))["logs"]).len(), 520);

    let rows = items(&timeline["rows"]).iter();
    let last_state = rows.rev().find(|row| row["kind"] == "state").unwrap();
    let last_state = last_state["place"].as_u64().unwrap();
    assert_eq!(viewer.get(&route(last_state))["state"]["more_changes"], 50);
    assert_eq!(
        items(&viewer.get(&whole(last_state))["state"]["changes"]).len(),
        250
    );

    let echo = step_of(&timeline, "echo");
    let exact = format!("\"id\":{huge}");
    assert_has(
        &viewer.ask(&route(echo)).body,
        &[&exact, "\"shortened\":true", "KiB in all"],
    );
    assert_has(&viewer.ask(&whole(echo)).body, &[&exact, "xxEND"]);
}

#[test]
fn a_search_finds_arguments_results_and_logs_in_any_case() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.call("step", json!({}));
    server.call("big", json!({"bytes": 5, "for": "ÅSA\nBerg"}));
    server.close();
    let viewer = Viewer::start(&sandbox, &[]);
    let timeline = viewer.get("page/timeline?ref=last");

    for (text, tool) in [
        ("%C3%A5sa%0Aberg", "big"),
        ("XXXXX", "big"),
        ("Careful", "step"),
        ("depth=1", "step"),
    ] {
        let hits = viewer.get(&format!("page/search?ref=last&text={text}"));
        assert_eq!(
            hits,
            json!([{"session": 0, "place": step_of(&timeline, tool)}]),
            "{text}"
        );
    }
    assert_eq!(viewer.get("page/search?ref=last&text=error"), json!([]));
}

#[test]
fn a_command_to_copy_finds_the_session_where_the_viewer_did() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    sandbox.text(&["export", "-o", "my bug.json"]);
    let replay_command = |arguments| {
        let step = Viewer::start(&sandbox, arguments).get(&format!("api/step?ref={id}&step=5"));
        step["replay"].as_str().unwrap().to_owned()
    };
    assert_has(
        &replay_command(&["my bug.json"]),
        &["replay 'my bug.json' --to 5"],
    );
    assert_has(
        &replay_command(&["--dir", "store"]),
        &[&format!("replay {id} --dir store --to 5")],
    );
}

#[test]
fn an_old_link_gets_the_page_and_nothing_that_was_recorded() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    let viewer = Viewer::start(&sandbox, &["last"]);
    let old_link = viewer.link.replace("token=", "token=0");

    let page = http("GET", &old_link, &[], "");
    assert_eq!(page.status, 401);
    assert!(page.body.starts_with("<!doctype html>") && !page.body.contains(&id));
    let timeline = old_link.replace("/?", "/page/timeline?ref=last&");
    assert_eq!(http("GET", &timeline, &[], "").status, 401);
}
