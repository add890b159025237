//! A failure at each file operation in turn: no space, an I/O error, or a file that has gone.
//!
//! Each scenario runs once to list its operations. A seeded sample of the possible faults is then
//! tried, each on a fresh store. `FAULTS` sets their number, and `tests/faults/run` tries them all.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_exporter::pipeline;

use super::assert_no_doubles;
use crate::otlp::Receiver;
use crate::support::*;

/// The operations that can find the disk full.
const NEED_ROOM: [&str; 6] = [
    "create",
    "mkdir",
    "write",
    "overwrite",
    "rename",
    "fdatasync",
];

/// One failure, and the operation that it is meant for.
struct Fault {
    /// The value of `FAULT`.
    setting: String,
    operation: String,
}

/// Runs `scenario` with each fault, in a copy of the store of `template`.
fn with_each_fault(template: &Sandbox, scenario: impl Fn(&Sandbox, Env<'_>)) {
    let fresh_sandbox = || {
        let sandbox = Sandbox::in_memory();
        copy_files(&template.path("store"), &sandbox.path("store"));
        sandbox
    };

    let sandbox = fresh_sandbox();
    scenario(&sandbox, &[("FAULT_LOG", "operations")]);
    let log = std::fs::read_to_string(sandbox.path("operations")).unwrap();
    let mut faults = faults_for(&log);
    assert!(faults.len() > 100, "{log}");

    let possible = faults.len();
    Rng::with_seed(setting("FAULTS_SEED", 1)).shuffle(&mut faults);
    faults.truncate(setting("FAULTS", 40) as usize);
    let mut failed = Vec::new();
    for fault in &faults {
        let run = || scenario(&fresh_sandbox(), &[("FAULT", &fault.setting)]);
        if catch_unwind(AssertUnwindSafe(run)).is_err() {
            failed.push(format!("FAULT='{}' at {}", fault.setting, fault.operation));
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");

    let operations = log.lines().count();
    println!(
        "{} of {possible} faults at {operations} operations",
        faults.len()
    );
}

fn faults_for(log: &str) -> Vec<Fault> {
    // The log has the threads' operations as they happened to take turns.
    let lines: BTreeSet<&str> = log.lines().collect();
    let mut faults = Vec::new();
    for line in lines {
        let words: Vec<&str> = line.split(' ').collect();
        let mut kinds = vec!["io", "missing"];
        if NEED_ROOM.contains(&words[2]) {
            kinds.extend(["space", "full"]);
        }
        for kind in kinds {
            faults.push(Fault {
                setting: format!("{} {} {kind}", words[0], words[1]),
                operation: line.to_owned(),
            });
        }
    }
    faults
}

/// Makes calls that take a server through its small and its large cursors, and returns the replies.
fn make_calls(server: &mut Peer) -> Vec<String> {
    let large = "long enough for a checkpoint ".repeat(1000);
    let calls = [("echo", ""), ("flush", ""), ("flush", &large), ("echo", "")];
    for (tool, text) in calls {
        let response = server.request("tools/call", json!({"name": tool, "text": text}));
        assert_eq!(response["result"]["name"], tool);
    }
    server.heard.clone()
}

/// The promise: each call is stored once, or its loss is marked.
#[track_caller]
fn assert_kept_or_marked(sandbox: &Sandbox, replies: &[String]) {
    pipeline::recover(&sandbox.store());
    assert_no_doubles(sandbox);
    let calls = sandbox.calls();
    let is_kept = |reply: &String| {
        let has_reply = |call: &&Record| call.response.json.as_deref() == Some(reply);
        let call = calls.iter().find(has_reply);
        call.is_some_and(|call| call.status == Status::Ok && call.request.json.is_some())
    };
    if replies.iter().all(is_kept) {
        return;
    }

    let store = mcp_trace_reconstruct::Store::open(sandbox.path("store"));
    let ids = store.session_ids().unwrap();
    assert!(!ids.is_empty(), "the session is gone without a trace");
    for id in ids {
        let session = store.sessions(&id).unwrap().remove(0);
        assert!(!session.incomplete_reasons().is_empty(), "{session}");
    }
}

#[test]
fn a_server_answers_every_call_and_keeps_or_marks_it() {
    with_each_fault(&Sandbox::new(), |sandbox, fault| {
        let mut server = sandbox.spawn(FAULTY, &["serve"], fault);
        let replies = make_calls(&mut server);
        assert!(server.close().success(), "{}", server.stderr());
        assert!(!server.stderr().contains("panicked"));

        // On a disk that is full from the start there is nowhere to leave a mark.
        let store = sandbox.store();
        if pipeline::writers(&store).unwrap().is_empty() && sandbox.rows().is_empty() {
            assert!(fault[0].1.starts_with("faulty ") && fault[0].1.ends_with(" full"));
            assert_has(&server.stderr(), &["No space left"]);
            return;
        }
        assert_kept_or_marked(sandbox, &replies);
    });
}

#[test]
fn the_recovery_of_a_killed_server_keeps_or_marks_every_call() {
    let template = Sandbox::new();
    let mut server = template.spawn(FAULTY, &["serve"], &[]);
    let replies = make_calls(&mut server);
    server.kill();

    with_each_fault(&template, |sandbox, fault| {
        run_command(sandbox, &["list"], fault);
        assert_kept_or_marked(sandbox, &replies);
    });
}

/// Returns whether the command succeeded. Any other end than that and an error fails the test.
fn run_command(sandbox: &Sandbox, arguments: &[&str], fault: Env<'_>) -> bool {
    let ran = Ran::of(sandbox.command(FAULTY, arguments, fault));
    assert!(matches!(ran.code, 0 | 2), "{}", ran.err);
    ran.code == 0
}

/// Two sessions, each in a file of its own and both in a third, with a backlog of that third.
fn store_of_two_sessions() -> Sandbox {
    let template = Sandbox::new();
    let receiver = Receiver::start();
    receiver.state.lock().unwrap().is_down = true;
    let builder = template.builder().otlp_endpoint(&receiver.url);
    let recorder = builder.build().unwrap();

    let connections = [recorder.connection(), recorder.connection()];
    for round in 0..3 {
        for (connection, note) in connections.iter().zip(["kept", "doomed"]) {
            let request = call_message(round, "echo", json!({"note": note}));
            let response = json!({"jsonrpc": "2.0", "id": round, "result": {}});
            connection.inbound(request.to_string().as_bytes());
            connection.outbound(response.to_string().as_bytes());
            if round == 1 {
                recorder.flush();
            }
        }
        recorder.flush();
    }
    drop(connections);
    recorder.shutdown();
    wait_until("the journal has no writer", || {
        !pipeline::writers(&template.store()).unwrap()[0].live
    });
    template.text(&["list"]);
    template
}

#[test]
fn a_compaction_loses_and_doubles_no_row() {
    let template = store_of_two_sessions();
    let rows = template.rows();

    with_each_fault(&template, |sandbox, fault| {
        run_command(sandbox, &["compact"], fault);
        pipeline::recover(&sandbox.store());
        assert_eq!(sandbox.rows(), rows);

        sandbox.store().compact(|_, _| {}).unwrap();
        assert_eq!(sandbox.parquet_files().len(), 1);
        assert_eq!(sandbox.rows(), rows);
    });
}

#[test]
fn a_deletion_spares_other_sessions_and_succeeds_only_if_all_is_gone() {
    let template = store_of_two_sessions();
    let doomed = template.calls()[1].session().to_owned();
    let mut kept = template.rows();
    kept.retain(|row| row.session() != doomed);

    with_each_fault(&template, |sandbox, fault| {
        if !run_command(sandbox, &["delete", &doomed, "--yes"], fault) {
            pipeline::recover(&sandbox.store());
            let mut others = sandbox.rows();
            others.retain(|row| row.session() != doomed);
            assert_eq!(others, kept);
            pipeline::delete(&sandbox.store(), &BTreeSet::from([doomed.clone()])).unwrap();
        }
        assert_eq!(sandbox.rows(), kept);
        assert!(!holds(&bytes_below(&sandbox.path("store")), "doomed"));
    });
}
