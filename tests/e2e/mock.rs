//! `mock`, which serves recorded replies.

use crate::support::*;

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
    let params = |token| {
        let meta = json!({"progressToken": token});
        json!({"name": "echo", "arguments": {"progress": true}, "_meta": meta})
    };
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
