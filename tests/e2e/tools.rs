//! Recordings, the agent's tools, watched state and conversation events.

use mcp_trace_core::record::Kind;

use crate::http::{call_stateless, open_session, start};
use crate::support::*;

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("{text}"))
}

#[test]
fn an_agent_records_its_quest_and_turns_it_into_a_routine() {
    let sandbox = Sandbox::new();
    let mut game = sandbox.server("game", &[("MCP_TRACE_CHECKPOINT", "5")]);
    assert_eq!(
        items(&game.request("tools/list", json!({}))["result"]["tools"]).len(),
        4 + 7
    );

    game.call("get_game_state", json!({}));
    assert_eq!(
        game.call("is_session_recording", json!({})),
        r#"{"recording":false}"#
    );
    assert_has(
        &game.call("start_session_recording", json!({})),
        &["`goal` is required"],
    );

    game.call(
        "start_session_recording",
        json!({"goal": "Open the vault", "name": "heist"}),
    );
    game.call(
        "add_session_marker",
        json!({"label": "setting out", "note": "no lamp yet"}),
    );
    game.quest();
    let stopped = parsed(&game.call("stop_session_recording", json!({})));
    assert_eq!(
        (&stopped["calls"], &stopped["errors"]),
        (&json!(9), &json!(1))
    );

    game.call("go", json!({"direction": "south"}));
    let routine = game.call(
        "session_to_routine",
        json!({"skip_failed": true, "skip_read_only": true}),
    );
    game.close();

    assert_has(
        &routine,
        &[
            "goal: \"Open the vault\"",
            "- phase: \"setting out\"\n    note: \"no lamp yet\"",
            "text: \"You find 100 gold.\"",
            "world.gold: 100",
        ],
    );
    assert_eq!(
        routine
            .lines()
            .filter_map(|line| line.strip_prefix("  - call: "))
            .collect::<Vec<_>>(),
        ["take", "go", "take", "go", "go", "take"]
    );
    assert!(
        sandbox
            .text(&[
                "export",
                stopped["ref"].as_str().unwrap(),
                "--format",
                "routine",
                "--skip-failed",
                "--skip-read-only"
            ])
            .starts_with(&routine)
    );
    assert_has(&sandbox.text(&["list"]), &["heist: Open the vault"]);

    let timeline = sandbox.text(&["reconstruct", "heist"]);
    assert_has(
        &timeline,
        &[
            "marker after 5 calls",
            "recording.start heist: Open the vault",
            "recording.stop",
        ],
    );
    assert!(
        !timeline.contains("\"south\"") && !timeline.contains("lacking"),
        "{timeline}"
    );

    std::fs::write(sandbox.path("heist.yaml"), routine).unwrap();
    assert_has(
        &sandbox.text(&["replay", "heist.yaml", "--", FIXTURE, "game"]),
        &["6 matched, 0 mismatched"],
    );

    sandbox.text(&["replay", "heist", "--", FIXTURE, "game"]);
}

#[test]
fn history_is_paged_covers_earlier_runs_and_does_not_quote_itself() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    sandbox.play(&[("OTEL_SERVICE_NAME", "another")]);
    let mut game = sandbox.server("game", &[]);
    game.call("take", json!({"item": "x".repeat(100_000)}));
    let first = parsed(&game.call("get_command_history", json!({"last_n": 5})));
    let second = parsed(&game.call(
        "get_command_history",
        json!({"last_n": 5, "before": first["before"]}),
    ));
    assert_eq!(
        (
            items(&first["calls"]).len(),
            items(&second["calls"]).len(),
            &second["before"],
            &second["calls"][0]["tool"]
        ),
        (5, 4, &Value::Null, &json!("look"))
    );
    assert_eq!(
        parsed(&game.call("get_command_history", json!({"date": "2001-01-01"})))["calls"],
        json!([])
    );

    let events = [(); 3].map(|()| game.call("get_session_events", json!({})));
    assert!(
        events[0] == events[2] && events[0].len() + first.to_string().len() < 3000,
        "{events:?}"
    );
    assert_has(&events[0], &["take", "state world"]);
}

#[test]
fn http_callers_see_and_stop_only_their_own() {
    let sandbox = Sandbox::new();
    let (_server, url) = start(&sandbox, &[]);
    let alice = open_session(&url);
    let bob = open_session(&url);
    let baggage = ("baggage", "session.id=guessed");
    let in_session = |session: &str, tool: &str, arguments| {
        http(
            "POST",
            &url,
            &[("mcp-session-id", session)],
            call_message(1, tool, arguments),
        )
        .body
    };
    let with_key = |key: &str, tool: &str, arguments| {
        call_stateless(&url, tool, arguments, &[("authorization", key), baggage])
    };
    for call in [
        &in_session as &dyn Fn(&str, &str, Value) -> String,
        &with_key,
    ] {
        call(
            &alice,
            "start_session_recording",
            json!({"goal": "private", "name": "mine"}),
        );
        call(&alice, "echo", json!({"note": "private"}));
        for tool in [
            "get_command_history",
            "get_session_events",
            "session_to_routine",
            "is_session_recording",
        ] {
            assert!(
                !call(&bob, tool, json!({"recording": "mine"})).contains("private")
                    && call(&alice, tool, json!({})).contains("private"),
                "{tool}"
            );
        }
        assert_has(
            &call(&bob, "stop_session_recording", json!({})),
            &["no recording is under way"],
        );
        assert_has(&call(&alice, "stop_session_recording", json!({})), &["ref"]);
    }
    assert!(
        !sandbox
            .server("game", &[])
            .call("get_command_history", json!({}))
            .contains("private")
    );
    assert_has(
        &call_stateless(
            &url,
            "get_command_history",
            json!({}),
            &[("mcp-session-id", "undefined")],
        ),
        &["needs a session"],
    );
    assert_has(
        &call_stateless(&url, "get_command_history", json!({}), &[baggage]),
        &["needs a session or credentials"],
    );
}

const SLOTS: usize = 28;
const SKILLS: u8 = 23;

/// The state of a role-playing game, of which little changes from one tick to the next.
fn first_game_state() -> Value {
    let slot = |slot: usize| {
        let name = format!("Item number {slot}");
        json!({"slot": slot, "id": 1500 + slot, "name": name, "count": 1})
    };
    let inventory: Value = (0..SLOTS).map(slot).collect();

    let mut skills = json!({});
    for n in 0..SKILLS {
        skills[format!("skill{n}")] = json!({"level": 10, "base_level": 10, "experience": 1154});
    }
    json!({"player": {"x": 3200, "y": 3200, "hp": 10}, "inventory": inventory, "skills": skills})
}

fn advance_game(state: &mut Value, tick: u32, random: &mut fastrand::Rng) {
    state["player"]["x"] = (3200 + tick).into();
    match random.u8(..3) {
        0 => state["inventory"][random.usize(..SLOTS)]["count"] = tick.into(),
        1 => state["skills"][format!("skill{}", random.u8(..SKILLS))]["experience"] = tick.into(),
        _ => {}
    }
    state["clock"] = tick.into();
}

#[test]
fn a_watched_game_state_takes_under_a_twentieth_of_its_snapshots() {
    let sandbox = Sandbox::new();
    let recorder = sandbox
        .builder()
        .watch("get_game_state")
        .watch_ignore("clock")
        .build()
        .unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let mut state = first_game_state();
    let mut snapshots = Vec::new();
    for tick in 0..1000 {
        advance_game(&mut state, tick, &mut random);
        snapshots.push(state.to_string());
    }

    let id = record_calls(
        &recorder,
        snapshots
            .iter()
            .map(|text| ("get_game_state".into(), json!({}), text.clone())),
    );
    let deltas: usize = sandbox
        .rows()
        .iter()
        .filter(|row| row.kind == Kind::State)
        .map(|row| row.data.as_ref().unwrap().len())
        .sum();
    println!(
        "deltas take {:.2}% of the snapshots",
        100.0 * deltas as f64 / snapshots.concat().len() as f64
    );
    assert!(deltas * 20 < snapshots.concat().len());

    state.as_object_mut().unwrap().remove("clock");
    assert_eq!(sandbox.json(&["state", &id])["get_game_state"], state);
}

#[test]
fn a_clients_events_read_as_a_conversation_and_cannot_pose_as_lifecycle() {
    let sandbox = Sandbox::new();
    let mut game = sandbox.server("game", &[("MCP_TRACE_WATCH", "get_game_state")]);
    let events = json!([
        {"kind": "user_message", "data": "Find the gold"},
        {"kind": "location", "data": {"x": 1}},
        {"kind": "location", "data": {"x": 2}},
        {"kind": "session.end", "data": {}},
    ]);
    let params = json!({"name": "get_game_state", "_meta": {"mcp-trace/events": events}});
    game.request("tools/call", params);

    assert_has(
        &sandbox.text(&["reconstruct"]),
        &[
            "user: Find the gold",
            "app.session.end",
            "Δ get_game_state = ",
        ],
    );

    let session = sandbox.session("last");
    assert_eq!(
        (
            &session["summary"]["last_events"]["location"]["data"],
            &session["status"]
        ),
        (&json!({"x": 2}), &json!("active"))
    );
}
