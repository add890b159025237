//! A journal that cannot be written, or has reached its cap. `full_disk` has the tests that need a
//! disk of their own.

use mcp_trace_core::record::Status;

use crate::support::*;

#[test]
fn an_unwritable_store_costs_one_line_and_a_gap() {
    let sandbox = Sandbox::new();
    // A file in the directory's place stops even root.
    std::fs::write(sandbox.path("store"), "").unwrap();
    let mut server = sandbox.server("stdio", &[]);
    assert_eq!(
        [
            server.call("step", json!({})),
            server.call("step", json!({}))
        ],
        ["1", "2"]
    );
    assert_eq!(server.stderr().lines().count(), 1);
    assert_has(&server.stderr(), &["cannot create", "MCP_TRACE_DIR"]);

    std::fs::remove_file(sandbox.path("store")).unwrap();
    server.call("step", json!({}));
    server.close();

    let session = sandbox.session("last");
    assert_eq!(
        (
            &session["complete"],
            &session["summary"]["calls"],
            &session["status"]
        ),
        (&json!(false), &json!(1), &json!("ended"))
    );
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &["gap ", "records lost while"],
    );
    assert_eq!(sandbox.json(&["state"])["counter"]["count"], 3);
}

#[test]
fn at_the_journals_cap_every_call_is_kept_or_counted() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().journal_cap(64 << 10).build().unwrap();
    let id = record_calls(
        &recorder,
        (0..3000).map(|n| ("t".into(), json!({"n": n}), "x".repeat(2000))),
    );
    recorder.shutdown();
    let rows = sandbox.rows();
    let counters = recorder.counters();
    let lost: u64 = rows
        .iter()
        .filter(|row| row.is_event("gap"))
        .map(|row| row.data_value()["lost"].as_u64().unwrap())
        .sum();
    let kept: u64 = sandbox
        .calls()
        .iter()
        .map(|call| u64::from(call.seq.is_some()) + u64::from(call.end_seq.is_some()))
        .sum();
    assert_eq!((kept + lost, lost), (6000, counters.dropped));
    assert!(
        counters.content_dropped > 0
            && sandbox.calls().iter().all(|call| call.status == Status::Ok)
    );
    assert_eq!(sandbox.session(&id)["complete"], false);
}
