//! Kills, failing disks and damaged files.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use fastrand::Rng;
use mcp_trace_core::record::Status;

use crate::support::*;

#[track_caller]
fn assert_no_doubles(sandbox: &Sandbox) {
    let rows = sandbox.rows();
    assert_eq!(
        rows.iter().map(|row| row.key).collect::<HashSet<_>>().len(),
        rows.len()
    );
}

#[cfg(unix)]
#[test]
fn the_call_that_kills_a_server_is_kept_with_all_before_it() {
    for ending in ["term", "kill", "exit", "abort"] {
        let sandbox = Sandbox::new();
        let mut server = sandbox.server("stdio", &[]);
        for n in 0..100 {
            server.call("echo", json!({"n": n}));
        }

        let how = if ["term", "kill"].contains(&ending) {
            "hang"
        } else {
            ending
        };
        server.send(&call_message("last", "die", json!({"how": how})));
        wait_until("the handler runs", || server.stderr().contains("dying"));
        if how == "hang" {
            assert_eq!(sandbox.calls()[100].status, Status::Pending);
        }
        match ending {
            "term" => assert!(!server.terminate().success()),
            "kill" => server.kill(),
            _ => assert!(!server.close().success()),
        }

        let mut recoveries = [(); 2].map(|()| sandbox.spawn(CLI, &["list"], &[]));
        assert!(
            recoveries
                .iter_mut()
                .all(|recovery| recovery.close().success())
        );
        assert_eq!(
            files_below(&sandbox.path("store/journal")),
            [] as [std::path::PathBuf; 0]
        );

        let calls = sandbox.calls();
        assert!(
            calls[..100]
                .iter()
                .zip(0..)
                .all(|(call, n)| call.status == Status::Ok
                    && call.request.get(&["params", "arguments", "n"]) == Some(&n.to_string()))
        );
        assert_eq!(
            (calls.len(), calls[100].status, calls[100].end_time),
            (101, Status::Unfinished, None)
        );
        assert_eq!(
            (
                calls[100]
                    .request
                    .get(&["params", "arguments", "how"])
                    .unwrap()
                    .trim_matches('"'),
                &*calls[100].span_events()[0].name
            ),
            (how, "last words")
        );

        let session = sandbox.session("last");
        assert_eq!(
            (&session["status"], &session["complete"]),
            (&json!("killed"), &json!(true))
        );
        assert_no_doubles(&sandbox);
    }
}

#[test]
fn a_server_killed_between_calls_has_ended_and_the_next_one_stores_its_rows() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.call("echo", json!({}));
    server.kill();
    let _next = sandbox.server("stdio", &[]);
    wait_until("the dead journal is finished", || {
        std::fs::read_dir(sandbox.path("store/journal"))
            .unwrap()
            .count()
            == 1
    });
    assert_eq!(
        (sandbox.calls().len(), &sandbox.session("last")["status"]),
        (1, &json!("ended"))
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_busy_server_writes_through_memory_and_a_kill_still_loses_nothing() {
    let sandbox = Sandbox::in_memory();
    let mut server = sandbox.server("blocking", &[]);
    let mut calls = 0;
    let maps = format!("/proc/{}/maps", server.child.id());
    let mut segments = BTreeSet::new();
    wait_until("a mapped segment has been filled", || {
        for _ in 0..20 {
            server.call("echo", json!({"n": calls, "padding": "x".repeat(20_000)}));
            calls += 1;
        }
        assert_eq!(
            sandbox
                .calls()
                .iter()
                .filter(|call| call.status == Status::Ok)
                .count(),
            calls
        );

        let maps = std::fs::read_to_string(&maps).unwrap();
        segments.extend(
            maps.split_whitespace()
                .filter(|word| word.ends_with(".segment"))
                .map(String::from),
        );
        segments.len() > 1
    });
    server.call("die", json!({"how": "abort"}));
    server.close();
    assert_eq!(
        (
            &sandbox.session("last")["status"],
            &sandbox.session("last")["complete"]
        ),
        (&json!("killed"), &json!(true))
    );
    assert_eq!(
        (
            sandbox.calls().len(),
            files_below(&sandbox.path("store/journal")).len()
        ),
        (calls + 1, 0)
    );
    assert_no_doubles(&sandbox);
}

/// What a process is doing when it is killed.
#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Reader,
    Compactor,
    Server,
    ExitingServer,
}

impl Victim {
    fn choose(random: &mut Rng) -> Self {
        match random.u8(..6) {
            0 => Self::Reader,
            1 => Self::Compactor,
            2 | 3 => Self::Server,
            _ => Self::ExitingServer,
        }
    }

    fn is_server(self) -> bool {
        matches!(self, Self::Server | Self::ExitingServer)
    }

    fn start(self, sandbox: &Sandbox, round: u32, random: &mut Rng) -> Peer {
        let early_calls = random.u8(60..110);
        let late_calls = random.u8(1..40);
        let mut server = match self {
            Self::Reader => return sandbox.spawn(CLI, &["list"], &[]),
            Self::Compactor => return sandbox.spawn(CLI, &["compact"], &[]),
            Self::Server | Self::ExitingServer => sandbox.server("blocking", &[]),
        };

        // Some have been busy, and so are writing through memory or about to.
        if round.is_multiple_of(5) {
            for number in 0..early_calls {
                let id = format!("{round}-early-{number}");
                server.send(&call_message(id, "step", json!({})));
                server.line();
            }
        }
        for number in 0..late_calls {
            let id = format!("{round}-{number}");
            let padding = "x".repeat(random.usize(..1000));
            server.send(&call_message(id, "step", json!({"padding": padding})));
        }

        if self == Self::ExitingServer {
            server.child.stdin = None;
        }
        server
    }
}

#[test]
fn kills_at_random_moments_lose_and_double_nothing() {
    kill_at_random_moments(&Sandbox::new(), "plain");
}

#[test]
fn kills_at_random_moments_lose_and_double_nothing_in_an_encrypted_store() {
    kill_at_random_moments(&Sandbox::encrypted(), "encrypted");
}

/// `tests/faults/run` sets `KILLS` to 1,000, and has DuckDB read the store that is left under this
/// name in `KILLS_STORES`.
fn kill_at_random_moments(sandbox: &Sandbox, name: &str) {
    let mut random = Rng::with_seed(setting("KILLS_SEED", 1));
    let kills = setting("KILLS", 40);
    let mut answered = BTreeSet::new();
    let mut landed = 0;

    for round in 0.. {
        if landed == kills {
            break;
        }
        // The pause is the random moment. A server meets it in a request, in its flush, or
        // recovering the one before.
        let longest_pause = 1 << random.clone().u8(10..17);
        let pause = Duration::from_micros(random.u64(..longest_pause));
        let role = Victim::choose(&mut random);
        let mut victim = role.start(sandbox, round, &mut random);

        std::thread::sleep(pause);
        let was_running = victim.child.try_wait().unwrap().is_none();
        if was_running {
            landed += 1;
        }
        victim.kill();

        while victim.line().is_some() {}
        if role.is_server() {
            let results = victim.heard.iter().filter(|line| line.contains("content"));
            answered.extend(results.cloned());
        }
    }

    for is_recovered in [false, true] {
        let stored: BTreeSet<_> = sandbox
            .calls()
            .iter()
            .filter_map(|call| call.response.json.as_deref().map(String::from))
            .collect();
        assert!(
            answered.len() > 50 && answered.is_subset(&stored),
            "recovered: {is_recovered}"
        );
        assert_no_doubles(sandbox);
        if sandbox.key.is_some() {
            assert!(!holds(&bytes_below(&sandbox.path("store")), "tools/call"));
        }

        sandbox.text(&["compact"]);
    }
    if let Ok(kept) = std::env::var("KILLS_STORES") {
        println!(
            "{name}: {landed} kills, {} replies, {} rows",
            answered.len(),
            sandbox.rows().len()
        );
        let kept = std::path::Path::new(&kept).join(name);
        std::fs::rename(sandbox.path("store"), &kept).unwrap();
        if let Some(key) = &sandbox.key {
            std::fs::write(kept.with_extension("key"), key).unwrap();
        }
    }
}

#[test]
fn removing_the_journal_of_a_running_server_costs_no_stored_row() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    for _ in 0..2 {
        record_calls(&recorder, [("t".into(), json!({}), String::new())]);
        std::fs::remove_dir_all(sandbox.path("store/journal")).unwrap();
    }
    assert_eq!(sandbox.calls().len(), 2);
}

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

#[test]
fn damaged_and_newer_files_are_named_skipped_and_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let damaged = sandbox.parquet_files().remove(0);
    std::fs::write(&damaged, &std::fs::read(&damaged).unwrap()[..500]).unwrap();
    let sound = sandbox.play(&[]);
    sandbox.play(&[]);

    let newer = sandbox.path("store/journal/future");
    std::fs::create_dir_all(&newer).unwrap();
    std::fs::write(newer.join("header.json"), r#"{"format": 2}"#).unwrap();
    for file in files_below(&sandbox.path("store/index")) {
        let mut bytes = std::fs::read(&file).unwrap();
        for byte in bytes.iter_mut().skip(61) {
            *byte = !*byte;
        }
        std::fs::write(&file, bytes).unwrap();
    }

    let name = damaged.file_name().unwrap().to_str().unwrap();
    assert_has(&sandbox.text(&["list"]), &[name, &sound, "format 2"]);
    assert_has(&sandbox.text(&["compact"]), &[name]);
    assert_eq!(sandbox.session(&sound)["complete"], true);

    sandbox.text(&["prune", "--max-size", "1B", "--yes"]);
    assert_eq!(
        (sandbox.parquet_files(), newer.join("header.json").exists()),
        (vec![damaged], true)
    );
}
