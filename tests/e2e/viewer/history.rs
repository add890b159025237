//! `state --history`, and the viewer's history of a pinned value.

use mcp_trace_core::record::Kind;
use mcp_trace_reconstruct::sources::import;
use serde_json::{Value, json};

use super::Viewer;
use crate::support::{Sandbox, assert_has, items};

fn each(list: &Value, key: &str) -> Value {
    items(list).iter().map(|item| item[key].clone()).collect()
}

#[test]
fn each_change_of_a_value_is_listed_with_its_call_and_the_viewer_has_the_same() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);

    let changes = sandbox.json(&["state", "--history", "world.room"])["changes"].take();
    assert_eq!(
        each(&changes, "value"),
        json!(["hall", "cellar", "hall", "vault"])
    );
    assert_eq!(each(&changes, "tool"), json!(["look", "go", "go", "go"]));
    let pinned = Viewer::start(&sandbox, &[]).get("page/history?ref=last&path=world.room");
    assert_eq!(each(&pinned, "step"), each(&changes, "step"));

    let second = changes[1]["step"].to_string();
    let text = sandbox.text(&["state", "--history", "world.room", "--at", &second]);
    assert_has(
        &text,
        &[
            r#"go {"direction":"down"}"#,
            r#"world.room: "hall" → "cellar""#,
        ],
    );
    assert!(!text.contains("vault"));

    // The lamp's place in the hall empties when it is taken.
    let item = sandbox.text(&["state", "--history", "world.items.hall[0]"]);
    assert_has(&item, &[r#""lamp" → (nothing)"#]);
}

#[test]
fn a_long_text_changes_by_its_lines() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    for colour in ["red", "blue"] {
        let text = "the same\n".repeat(50) + "a " + colour + " door";
        server.call("step", json!({"text": text}));
    }
    server.close();

    let text = sandbox.text(&["state", "--history", "counter.arguments.text"]);
    assert_has(&text, &["-   51 a red door", "+   51 a blue door"]);
}

#[test]
fn it_says_that_a_mask_may_hide_changes() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    for password in ["first secret", "second secret"] {
        server.call("step", json!({"password": password}));
    }
    server.close();

    let history = |path| sandbox.text(&["state", "--history", path]);
    assert_has(&history("counter.arguments.password"), &["were masked"]);
    assert!(!history("counter.count").contains("were masked"));
}

#[test]
fn a_part_does_not_date_the_value_that_it_starts_with() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let walks = sandbox.json(&["state", "--history", "world.room"])["changes"].take();
    let from = walks[2]["call_step"].to_string();
    sandbox.text(&["export", "--from", &from, "-o", "part.json"]);

    let changes =
        sandbox.json(&["state", "part.json", "--history", "world.room"])["changes"].take();
    assert_eq!(each(&changes, "value"), json!(["cellar", "hall", "vault"]));
    assert_eq!(each(&changes, "after_gap"), json!([true, false, false]));
}

#[test]
fn of_a_conversation_it_is_that_of_the_session_with_the_state() {
    let mut sandbox = Sandbox::new();
    sandbox.set("MCP_TRACE_CONVERSATION", "task");
    sandbox.play(&[]);
    let mut server = sandbox.server("stdio", &[]);
    server.call("step", json!({}));
    server.close();
    assert_has(
        &sandbox.text(&["state", "task", "--history", "world.room"]),
        &["vault"],
    );
}

#[test]
fn a_path_that_never_held_anything_is_an_error_that_names_what_there_is() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let error = |path| sandbox.expect(2, &["state", "--history", path], &[]);
    assert_has(
        &error("world.rom"),
        &["nothing is at world.rom", "world has: energy, gold"],
    );
    assert_has(&error("room"), &["begins with the name of a state: world"]);
}

#[test]
fn after_a_lost_change_the_value_is_not_known() {
    let whole = Sandbox::new();
    whole.play(&[]);
    let mut rows = whole.rows();
    let mut states = rows.iter().filter(|row| row.kind == Kind::State);
    let lost = states.nth(2).unwrap().key;
    rows.retain(|row| row.key != lost);
    let sandbox = Sandbox::new();
    import::add_to(&sandbox.store(), rows).unwrap();

    let text = sandbox.text(&["state", "--history", "world.room"]);
    assert_has(&text, &["not known from here on", "1 step missing"]);
    assert!(!text.contains("cellar\""), "{text}");

    // The call that made the lost change is not said to have made none.
    let viewer = Viewer::start(&sandbox, &[]);
    let walk_down = &whole.json(&["state", "--history", "world.room"])["changes"][1]["call_step"];
    let state = viewer.get(&format!("page/step?ref=last&step={walk_down}"))["state"].take();
    assert_eq!(state["changes"], json!([]));
    assert_eq!(state["missing_steps"], 1);
}
