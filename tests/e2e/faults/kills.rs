//! Processes that die at any moment.

use std::collections::BTreeSet;
use std::time::Duration;
#[cfg(target_os = "linux")]
use std::{path::Path, time::Instant};

use fastrand::Rng;
use mcp_trace_core::record::Status;

use super::{assert_no_doubles, visit_rows};
use crate::support::*;

#[test]
fn the_call_that_kills_a_server_is_kept_with_all_before_it() {
    for ending in ["term", "kill", "exit", "abort"] {
        if ending == "term" && cfg!(windows) {
            continue;
        }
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
            #[cfg(unix)]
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

/// A write to a mapped file that has been emptied would end the server with SIGBUS.
#[cfg(target_os = "linux")]
#[test]
fn a_quiet_server_writes_through_memory_and_goes_on_if_its_segment_is_emptied_or_removed() {
    let harms: [fn(&Path); 4] = [
        |_| {},
        |segment| std::fs::write(segment, "").unwrap(),
        |segment| std::fs::remove_file(segment).unwrap(),
        |segment| std::fs::remove_dir_all(segment.parent().unwrap()).unwrap(),
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        let sandbox = Sandbox::in_memory();
        let mut server = sandbox.spawn(FAULTY, &["serve"], &[]);
        server.request("tools/call", json!({"name": "flush"}));
        let answered = Instant::now();

        let maps = std::fs::read_to_string(format!("/proc/{}/maps", server.child.id())).unwrap();
        let mut files = maps.split_whitespace();
        let segment = files.find(|file| file.ends_with(".segment")).unwrap();
        harm(Path::new(segment));

        let is_quiet = || answered.elapsed() > Duration::from_millis(150);
        wait_until("the server has been quiet for a while", is_quiet);
        server.request("tools/call", json!({"name": "after"}));
        server.kill();

        // This finishes the journal.
        sandbox.text(&["list"]);
        let calls = sandbox.calls();
        let after = calls
            .iter()
            .find(|call| call.tool.as_deref() == Some("after"));
        assert_eq!(after.unwrap().status, Status::Ok, "harm {number}");
        // The answer to the first call was in that segment.
        assert_eq!(
            sandbox.session("last")["complete"],
            number == 0,
            "harm {number}"
        );
        let has_gap = sandbox
            .rows()
            .iter()
            .any(|row| row.is_event(mcp_trace_core::names::GAP));
        assert!(has_gap || number != 1, "an emptied segment leaves no gap");
        assert_no_doubles(&sandbox);
    }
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
        let mut stored = BTreeSet::new();
        visit_rows(sandbox, |row| {
            stored.extend(row.response.json.as_deref().map(String::from));
        });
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
        println!("{name}: {landed} kills, {} replies", answered.len());
        let kept = std::path::Path::new(&kept).join(name);
        std::fs::rename(sandbox.path("store"), &kept).unwrap();
        if let Some(key) = &sandbox.key {
            std::fs::write(kept.with_extension("key"), key).unwrap();
        }
    }
}
