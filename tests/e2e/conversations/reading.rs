//! A conversation in each command that takes one.

use mcp_trace_core::units::{self, SECOND};

use super::{assert_nested, call_with, calls_in_order, conversations, only_line, service};
use crate::support::*;

const TASK: [&str; 4] = ["notes step", "files echo", "notes fail", "files big"];

/// Records [`TASK`] as a conversation with this name.
fn record_task(sandbox: &Sandbox, name: &str, text: &str) {
    let env = [("MCP_TRACE_CONVERSATION", name)];
    let mut notes = service(sandbox, "notes", &env);
    let mut files = service(sandbox, "files", &env);
    notes.call("step", json!({}));
    files.call("echo", json!({"text": text}));
    notes.call("fail", json!({"because": text}));
    files.call("big", json!({"bytes": 1}));
    notes.close();
    files.close();
}

#[test]
fn the_sessions_are_interleaved_with_a_column_for_the_server() {
    let sandbox = Sandbox::new();
    record_task(&sandbox, "other", "x");
    record_task(&sandbox, "task", "<b>\u{1b}[2J");

    let document = sandbox.json(&["reconstruct", "last", "--conversation"]);
    assert_eq!(calls_in_order(&document), TASK);
    let steps = items(&document["sessions"])
        .iter()
        .map(|one| items(&one["timeline"]).len());
    assert_eq!(items(&document["timeline"]).len(), steps.sum::<usize>());

    let text = sandbox.text(&["reconstruct", "last", "--conversation"]);
    assert_has(
        &text,
        &[
            "task",
            "MCP_TRACE_CONVERSATION",
            "4 calls, 1 error",
            "WARN careful",
        ],
    );
    assert!(text.find("files  echo").unwrap() < text.find("notes  fail").unwrap());
    assert!(!text.contains('\u{1b}'));

    let failures = sandbox.json(&["reconstruct", "task", "--errors"]);
    assert_eq!(calls_in_order(&failures), ["notes fail"]);
    let states = sandbox.json(&["state", "last", "--conversation"]);
    assert_eq!(
        states,
        json!({"notes": {"counter": {"count": 1, "arguments": {}}}})
    );
    assert_has(
        &sandbox.expect(2, &["reconstruct", "task", "--from", "3"], &[]),
        &["--since"],
    );
}

#[test]
fn a_long_pause_is_shown_and_times_cut_the_timeline() {
    let recorded = Sandbox::new();
    record_task(&recorded, "task", "x");
    let calls = recorded.calls();
    let before_pause = calls[1].end_time.unwrap();

    let sandbox = Sandbox::new();
    let mut rows = recorded.rows();
    for row in rows.iter_mut().filter(|row| row.start_time > before_pause) {
        row.start_time += 300 * SECOND;
        row.end_time = row.end_time.map(|time| time + 300 * SECOND);
    }
    sandbox.store().add(rows).unwrap();

    let text = sandbox.text(&["reconstruct", "task"]);
    let pause = text.find(only_line(&text, "a pause of 5m 0")).unwrap();
    assert!(text.find("files  echo").unwrap() < pause && pause < text.find("notes  fail").unwrap());

    let middle = units::rfc3339(before_pause + SECOND);
    let since = sandbox.json(&["reconstruct", "task", "--since", &middle]);
    assert_eq!(calls_in_order(&since), TASK[2..]);
    let until = sandbox.json(&["reconstruct", "task", "--until", &middle]);
    assert_eq!(calls_in_order(&until), TASK[..2]);

    let text = sandbox.text(&["reconstruct", "task", "--since", &middle]);
    assert!(
        !text.contains("initialize") && !text.contains("lacking"),
        "{text}"
    );
    let text = sandbox.text(&["reconstruct", "task", "--until", "2001-01-01"]);
    assert_has(&text, &["Nothing began in that time."]);
}

#[test]
fn a_trace_through_two_servers_has_its_cause_above_its_effect_whatever_the_clocks_say() {
    let recorded = Sandbox::new();
    let mut front = service(&recorded, "front", &[]);
    front.call("echo", json!({}));
    let cause = recorded.calls()[0].key;
    let mut back = service(&recorded, "back", &[]);
    call_with(
        &mut back,
        "fail",
        json!({"traceparent": cause.traceparent(true)}),
    );
    front.close();
    back.close();

    let sandbox = Sandbox::new();
    let mut rows = recorded.rows();
    for row in rows
        .iter_mut()
        .filter(|row| row.service_name.as_deref() == Some("back"))
    {
        row.start_time -= 10 * SECOND;
        row.end_time = row.end_time.map(|time| time - 10 * SECOND);
    }
    sandbox.store().add(rows).unwrap();

    let trace = cause.trace.to_string();
    assert_nested(&sandbox.text(&["reconstruct", &trace]), &["echo", "fail →"]);
    let document = sandbox.json(&["reconstruct", &trace]);
    assert_eq!(calls_in_order(&document), ["front echo", "back fail"]);
}

#[test]
fn a_conversation_is_exported_imported_and_deleted_as_one() {
    let sandbox = Sandbox::new();
    record_task(&sandbox, "other", "x");
    record_task(&sandbox, "task", "</script>");
    let timeline = sandbox.text(&["reconstruct", "task"]);

    for (file, format) in [("a.json", "json"), ("a.jsonl", "jsonl"), ("a.otlp", "otlp")] {
        sandbox.text(&[
            "export",
            "last",
            "--conversation",
            "--format",
            format,
            "-o",
            file,
        ]);
        assert_eq!(sandbox.text(&["reconstruct", file]), timeline, "{format}");

        let elsewhere = Sandbox::new();
        elsewhere.text(&["import", sandbox.path(file).to_str().unwrap()]);
        assert_eq!(
            elsewhere.text(&["reconstruct", "task"]),
            timeline,
            "{format}"
        );
    }
    sandbox.text(&["export", "task", "-o", "a.html"]);
    let page = std::fs::read_to_string(sandbox.path("a.html")).unwrap();
    assert_has(&page, &[r#""lanes":["notes","files"]"#]);
    assert_eq!(page.matches("</script>").count(), 2);

    assert_has(
        &sandbox.text(&["delete", "last", "--conversation", "--yes"]),
        &["Deleted 2 sessions"],
    );
    let names: Vec<_> = conversations(&sandbox)
        .iter()
        .map(|one| one["name"].clone())
        .collect();
    assert_eq!(names, ["other"]);
}

#[test]
fn a_diff_of_two_conversations_names_the_first_server_that_differs() {
    let sandbox = Sandbox::new();
    record_task(&sandbox, "good", "x");
    record_task(&sandbox, "same", "x");
    record_task(&sandbox, "bad", "y");
    let mut extra = service(&sandbox, "extra", &[("MCP_TRACE_CONVERSATION", "bad")]);
    extra.call("echo", json!({}));
    extra.close();

    assert_has(
        &sandbox.text(&["diff", "good", "same"]),
        &["No difference in 6 requests."],
    );
    let only_calls = [
        "diff",
        "good",
        "last",
        "--conversation",
        "--skip",
        "initialize",
    ];
    assert_has(
        &sandbox.expect(1, &only_calls, &[]),
        &["files, A step 5, B step 5: echo"],
    );

    let report = sandbox.json(&["diff", "good", "bad"]);
    let changed = items(&report["steps"])
        .iter()
        .filter(|step| step["status"] == "changed");
    assert_eq!(
        changed.map(|step| &step["server"]).collect::<Vec<_>>(),
        ["files", "notes"]
    );
    assert_eq!(report["summary"]["only_b"], 2);
}

#[test]
fn an_idle_server_whose_rows_are_all_stored_has_lost_nothing() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let connection = recorder.connection();
    connection.inbound(call_message(1, "look", json!({})).to_string().as_bytes());
    connection.outbound(br#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    wait_until("the rows are in Parquet", || {
        recorder.flush();
        recorder.counters().rows_stored == 2
    });

    for command in [&["list"][..], &["list", "--conversations"]] {
        let listing = sandbox.text(command);
        assert!(
            listing.contains("active") && !listing.contains("incomplete"),
            "{listing}"
        );
    }
}
