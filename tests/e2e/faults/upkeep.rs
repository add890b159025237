//! What a server does in the background: how much it costs, and whose rows it may remove.

use std::collections::BTreeSet;
use std::fs;

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::units::DAY;

use super::{as_if_killed, assert_no_doubles, journal_files, noise};
use crate::support::*;

/// Runs a server that makes one call and ends.
fn short_run(sandbox: &Sandbox, env: Env<'_>) {
    let mut server = sandbox.server("blocking", env);
    server.call("echo", json!({}));
    assert!(server.close().success());
}

/// A copy of a call, as a session of its own.
fn copy_of(call: &Record, session: &str, days_ago: i64) -> Record {
    Record {
        key: Key::below(None),
        session_id: Some(session.into()),
        start_time: call.start_time - days_ago * DAY,
        end_time: call.end_time.map(|time| time - days_ago * DAY),
        ..call.clone()
    }
}

#[test]
fn short_runs_merge_the_files_of_earlier_ones_and_leave_the_heavy_ones() {
    let sandbox = Sandbox::new();
    short_run(&sandbox, &[]);
    let call = sandbox.calls().remove(0);

    // It takes a few KiB on the disk, and 9 MiB in memory.
    let mut heavy = copy_of(&call, "heavy", 1);
    heavy.data = Some(json!("x".repeat(9 << 20)).to_string().into());
    let files_before = sandbox.parquet_files();
    sandbox.store().add([heavy]).unwrap();
    let mut heavy_files = sandbox.parquet_files();
    heavy_files.retain(|file| !files_before.contains(file));

    for run in 0..70 {
        let row = copy_of(&call, &format!("run-{run}"), 1);
        sandbox.store().add([row]).unwrap();
    }
    let mut runs = 1;
    wait_until("the small files are merged", || {
        short_run(&sandbox, &[]);
        runs += 1;
        sandbox.parquet_files().len() < 70
    });

    assert!(heavy_files[0].exists());
    assert_eq!(sandbox.calls().len(), 1 + 70 + runs);
    assert_no_doubles(&sandbox);
}

#[test]
fn a_services_retention_spares_what_another_asked_to_keep_and_passes_damaged_files() {
    let sandbox = Sandbox::new();
    let forgetful = [
        ("OTEL_SERVICE_NAME", "forgetful"),
        ("MCP_TRACE_RETENTION", "7d"),
    ];
    short_run(&sandbox, &[("OTEL_SERVICE_NAME", "hoarder")]);
    short_run(
        &sandbox,
        &[
            ("OTEL_SERVICE_NAME", "modest"),
            ("MCP_TRACE_RETENTION", "30d"),
        ],
    );
    short_run(&sandbox, &forgetful);

    // Each day's file has rows of all three.
    let calls = sandbox.calls();
    for days_ago in [3, 20, 50] {
        let copy = |call: &Record| {
            let service = call.service_name.as_deref().unwrap();
            copy_of(call, &format!("old {service} {days_ago}"), days_ago)
        };
        sandbox.store().add(calls.iter().map(copy)).unwrap();
    }
    let damaged = sandbox.path("store/spans/date=2020-01-01");
    fs::create_dir(&damaged).unwrap();
    for number in 0..9 {
        fs::write(damaged.join(format!("{number}.parquet")), "PAR1").unwrap();
    }

    let old_sessions = || -> BTreeSet<String> {
        let summaries = sandbox.store().snapshot().unwrap().summaries();
        let ids = summaries.into_iter().map(|summary| summary.id);
        ids.filter_map(|id| Some(id.strip_prefix("old ")?.to_owned()))
            .collect()
    };
    let kept = [
        "forgetful 3",
        "hoarder 3",
        "hoarder 20",
        "hoarder 50",
        "modest 3",
        "modest 20",
    ];
    wait_until("the retention is applied", || {
        short_run(&sandbox, &forgetful);
        old_sessions().len() <= kept.len()
    });
    assert_eq!(old_sessions(), BTreeSet::from(kept.map(String::from)));
    assert_eq!(files_below(&damaged).len(), 9);
}

#[test]
fn large_open_calls_are_saved_once_and_survive_a_kill() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let connection = recorder.connection();
    let document = noise(1, 100_000);
    for id in 0..5 {
        let request = call_message(id, "wait", json!({"document": document}));
        connection.inbound(request.to_string().as_bytes());
    }
    wait_until("they are saved", || {
        recorder.flush();
        !journal_files(&sandbox, ".checkpoint").is_empty()
    });
    let checkpoints = journal_files(&sandbox, ".checkpoint");

    for id in 5..15 {
        let response = json!({"jsonrpc": "2.0", "id": id, "result": {}});
        connection.inbound(call_message(id, "echo", json!({})).to_string().as_bytes());
        connection.outbound(response.to_string().as_bytes());
        recorder.flush();
    }
    wait_until("all are stored", || recorder.counters().rows_stored > 10);
    assert_eq!(journal_files(&sandbox, ".checkpoint"), checkpoints);
    let cursor = journal_files(&sandbox, "parquet.cursor").remove(0);
    assert!(fs::metadata(cursor).unwrap().len() < 100);

    let killed = as_if_killed(&sandbox);
    assert_eq!(killed.session("last")["complete"], true);
    let calls = killed.calls();
    assert_eq!(calls.len(), 15);
    for call in &calls[..5] {
        assert_eq!(call.status, Status::Unfinished);
        assert_has(call.request.json.as_deref().unwrap(), &[&document]);
    }
}
