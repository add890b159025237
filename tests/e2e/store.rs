//! Analysis, export and import, compaction, retention and deletion.

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Kind, Record, Status};
use mcp_trace_core::units::{self, DAY};
use mcp_trace_exporter::system;

use crate::support::*;

/// Stores a copy of rows as another session, some days ago.
fn add_copy(sandbox: &Sandbox, rows: &[Record], session: &str, days_ago: i64) {
    let shift = days_ago * DAY;
    let copy = |row: &Record| Record {
        key: Key::below(None),
        parent_span_id: None,
        session_id: Some(session.into()),
        start_time: row.start_time - shift,
        end_time: row.end_time.map(|time| time - shift),
        ..row.clone()
    };
    sandbox.store().add(rows.iter().map(copy)).unwrap();
}

#[test]
fn list_shows_the_latest_sessions_whole_and_counts_the_others() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let rows = sandbox.rows();
    let calls = sandbox.calls();
    let events = Vec::from_iter(rows.iter().filter(|row| row.kind == Kind::Event).cloned());
    for days_ago in 1..=9 {
        add_copy(&sandbox, &rows, &format!("whole-{days_ago}"), days_ago + 1);
    }
    // Its first part is the oldest of all, and its last part is among the latest.
    add_copy(&sandbox, &calls, "split", 12);
    add_copy(&sandbox, &calls, "split", 1);
    add_copy(&sandbox, &events, "idle", 1);

    let listed = sandbox.text(&["list", "--limit", "3"]);
    let lines: Vec<_> = listed.lines().skip(1).collect();
    let words = |line: usize| Vec::from_iter(lines[line].split_whitespace());
    let ids = [0, 1, 2].map(|line| words(line)[0]);
    assert_eq!(ids, [rows[0].session(), "split", "whole-1"], "{listed}");
    assert!(words(1).contains(&"16"), "{listed}");
    assert_eq!(
        lines[3..],
        [
            "8 more; --limit shows them.",
            "1 session without a call; --all shows them."
        ]
    );

    let none = sandbox.json(&["list", "--limit", "0"]);
    assert_eq!(none["total"], 11);
    assert_eq!(none["without_calls"], 1);
    assert!(items(&none["sessions"]).is_empty());
}

#[test]
fn calls_filters_across_sessions_and_follows() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    add_copy(&sandbox, &sandbox.rows(), "earlier", 2);
    let count = |flags: &[&str]| items(&sandbox.json(&[&["calls"], flags].concat())["calls"]).len();
    let day = units::day(sandbox.rows()[0].start_time);
    assert_eq!(
        [
            count(&[]),
            count(&["--since", "1d"]),
            count(&["--day", &day]),
            count(&["--only", "take"]),
            count(&["--service", "other"])
        ],
        [16, 8, 8, 6, 0]
    );
    assert_eq!(
        [
            count(&["--status", "error"]),
            count(&["--grep", "100 gold"]),
            count(&["--limit", "3"])
        ],
        [2, 2, 3]
    );

    let mut follower = sandbox.spawn(CLI, &["calls", "--follow", "--limit", "1"], &[]);
    assert_has(&follower.line().unwrap(), &["treasure"]);

    let mut lab = sandbox.server("stdio", &[]);
    for n in 0..3 {
        lab.call("echo", json!({"n": n}));
        assert_has(&follower.line().unwrap(), &[&format!("echo {{\"n\":{n}}}")]);
    }
}

#[test]
fn stats_gives_percentiles_and_points_out_what_is_unusual() {
    let sandbox = Sandbox::new();
    record_calls(
        &sandbox.builder().build().unwrap(),
        (0..100).map(|n| ("search".into(), json!({"n": n.min(93)}), String::new())),
    );

    // Call number n takes n ms, but for one slow call, and the last ten fail.
    let mut calls = sandbox.calls();
    for (call, n) in calls.iter_mut().zip(1..) {
        call.duration_ms = Some(if n == 50 { 9000.0 } else { f64::from(n) });
        call.status = if n > 90 { Status::Error } else { Status::Ok };
    }
    let other = Sandbox::new();
    other.store().add(calls).unwrap();

    let stats = other.json(&["stats"]);
    let figures = ["calls", "error_rate", "p50_ms", "p95_ms", "max_ms"]
        .map(|key| stats["tools"][0][key].as_f64().unwrap());
    assert_eq!(figures, [100.0, 0.1, 51.0, 96.0, 9000.0]);
    assert_has(
        &other.text(&["stats"]),
        &[
            "a call took 9.0 s",
            "lately 10 of 20 calls failed",
            "called 7 times in a row",
            "100 calls in 1 session",
        ],
    );

    let none = sandbox.json(&["stats", "--skip", "search"]);
    assert_eq!(
        [&none["tools"], &none["calls"], &none["sessions"]],
        [&json!([]), &json!(0), &json!(0)]
    );
}

#[test]
fn export_import_and_export_again_gives_the_same_bytes() {
    let sandbox = Sandbox::new();
    let mut lab = sandbox.server("stdio", &[]);
    for line in crate::protocol::odd_lines() {
        lab.write(&[&b" "[..], &line, b"\n"].concat());
    }
    for tool in ["step", "spread", "fail", "step", "step", "die"] {
        lab.call(tool, json!({"password": "p", "n": 0.1}));
    }
    lab.close();
    for (format, trim) in [
        ("json", &[][..]),
        ("jsonl", &[]),
        ("otlp", &[]),
        ("json", &["--from", "step 2", "--only", "step"]),
    ] {
        let copy = Sandbox::new();
        let file = sandbox.path("export").display().to_string();
        sandbox.text(&[&["export", "--format", format, "-o", &file], trim].concat());
        assert_has(&copy.text(&["import", &file]), &["imported"]);
        assert_has(&copy.text(&["import", &file]), &["was there already"]);
        assert_eq!(
            copy.run_with(&["export", "--format", format], &[]).out,
            std::fs::read_to_string(&file).unwrap(),
            "{format} {trim:?}"
        );
        assert_eq!(copy.session("last"), sandbox.session(&file));

        if trim.is_empty() && format != "otlp" {
            assert_eq!(copy.rows(), sandbox.rows());
        } else if !trim.is_empty() {
            let names: Vec<_> = copy
                .rows()
                .iter()
                .filter(|row| row.method.is_some())
                .map(|row| row.name.to_string())
                .collect();
            assert_eq!(
                names,
                ["initialize", "notifications/initialized", "tools/call step"]
            );

            let start = copy.calls()[0].seq.unwrap().to_string();
            assert_eq!(
                (
                    &copy.json(&["state", "--at", &start])["counter"]["count"],
                    &copy.json(&["state"])["counter"]["count"]
                ),
                (&json!(2), &json!(3))
            );
        }
    }
}

#[test]
fn short_runs_are_merged_without_anyone_asking() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let rows = sandbox.rows();
    for n in 0..70 {
        add_copy(&sandbox, &rows, &format!("s{n}"), 0);
    }
    // On a slow disk the first round merges only a few, and later ones go on only with old files.
    for path in sandbox.parquet_files() {
        let file = std::fs::File::options().write(true).open(path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let before = sandbox.rows();
    let _server = sandbox.server("stdio", &[]);
    wait_until("the server has merged them", || {
        sandbox.parquet_files().len() < 20
    });
    assert!(before.iter().all(|row| {
        row.session() != "s7"
            || sandbox
                .store()
                .snapshot()
                .unwrap()
                .session("s7")
                .contains(row)
    }));
    assert_eq!(sandbox.calls().len(), 71 * 8);
}

#[test]
fn compaction_and_deletion_killed_at_random_points_lose_and_double_no_row() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(9);
    sandbox.play(&[]);
    let rows = sandbox.rows();
    let mut expected = std::collections::BTreeMap::new();
    for round in 0..25 {
        let kept = format!("kept{round}");
        let doomed = format!("doomed{round}");
        add_copy(&sandbox, &rows, &kept, round % 2);
        add_copy(&sandbox, &rows, &doomed, round % 2);
        expected.insert(kept, rows.len() as u64);
        for arguments in [&["compact"][..], &["delete", &doomed, "--yes"]] {
            let mut victim = sandbox.spawn(CLI, arguments, &[]);
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..120_000)));
            victim.kill();
            let summaries = sandbox.store().snapshot().unwrap().summaries();
            assert!(
                summaries
                    .iter()
                    .all(|session| session.rows == rows.len() as u64)
            );
            assert_eq!(
                summaries
                    .iter()
                    .filter(|session| session.id.starts_with("kept"))
                    .map(|session| (session.id.clone(), session.rows))
                    .collect::<std::collections::BTreeMap<_, _>>(),
                expected
            );
        }
    }
    let before = sandbox.rows().len();
    sandbox.text(&["compact"]);
    std::fs::remove_dir_all(sandbox.path("store/index")).unwrap();
    assert_eq!(
        (sandbox.rows().len(), sandbox.parquet_files().len()),
        (before, 2)
    );
}

#[test]
fn a_deleted_user_is_gone_from_files_index_and_dead_journals() {
    let sandbox = Sandbox::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let (mut server, url) =
        crate::http::start(&sandbox, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]);
    for user in ["forget-me", "keep-me"] {
        crate::http::call_stateless(
            &url,
            "login",
            json!({"user": user, "locale": user}),
            &[("authorization", user)],
        );
    }
    assert_has(
        &sandbox.expect(2, &["delete", "--user", "forget-me", "--yes"], &[]),
        &["held by the running server fixture"],
    );

    server.kill();
    let holders = |text| {
        files_below(&sandbox.path("store"))
            .into_iter()
            .filter(|file| holds(&std::fs::read(file).unwrap(), text))
            .count()
    };
    assert_has(
        &sandbox.text(&["delete", "--user", "forget-me", "--dry-run"]),
        &["Would remove", "forget-me"],
    );
    assert_has(
        &sandbox.expect(2, &["delete", "--user", "forget-me"], &[]),
        &["--yes"],
    );
    assert!(holders("forget-me") >= 2);
    assert_has(
        &sandbox.text(&["delete", "--user", "forget-me", "--yes"]),
        &["Deleted 1 session"],
    );
    assert!(holders("forget-me") == 0 && !format!("{:?}", sandbox.rows()).contains("forget-me"));
    assert_eq!(
        (
            sandbox.calls().len(),
            &sandbox.json(&["status"])["writers"][0]["backlog_spans"]
        ),
        (1, &json!(5))
    );
}

#[test]
fn pruning_removes_old_days_and_touches_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let rows = sandbox.rows();
    for age in [50, 40, 20, 5] {
        add_copy(&sandbox, &rows, &format!("age{age}"), age);
    }
    let oldest = sandbox.parquet_files().into_iter().min().unwrap();
    let foreign = [
        oldest.with_file_name("notes.txt"),
        oldest.with_file_name("theirs.parquet"),
        sandbox.path("store/mine.txt"),
    ];
    for file in &foreign {
        std::fs::write(file, "not ours").unwrap();
    }
    let sessions = || {
        sandbox
            .store()
            .snapshot()
            .unwrap()
            .summaries()
            .iter()
            .filter(|session| session.calls > 0)
            .count()
    };
    assert_has(
        &sandbox.text(&["prune", "--older-than", "30d", "--dry-run"]),
        &["Would remove", &units::day(system::now() - 40 * DAY)],
    );
    assert_eq!(sessions(), 5);

    let abandoned = sandbox.path("store/spans/.2026-01-01_a.tmp");
    let in_use = sandbox.path("store/spans/.2026-01-01_b.tmp");
    std::fs::File::create(&abandoned)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    std::fs::File::create(&in_use).unwrap();
    sandbox.text(&["prune", "--older-than", "30d", "--yes"]);
    assert_eq!(
        (sessions(), abandoned.exists(), in_use.exists()),
        (3, false, true)
    );

    let mut server = sandbox.server("stdio", &[("MCP_TRACE_RETENTION", "10d")]);
    // A server gives way to readers, so this one looks only at the files' names.
    let old_day = units::day(system::now() - 20 * DAY);
    wait_until("the server has pruned", || {
        !sandbox
            .parquet_files()
            .iter()
            .any(|file| file.to_string_lossy().contains(&old_day))
    });
    server.kill();
    assert_eq!(sessions(), 2);

    sandbox.text(&["list"]);
    let total: u64 = sandbox
        .parquet_files()
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    sandbox.text(&["prune", "--max-size", &format!("{}B", total - 1), "--yes"]);
    assert!(sessions() == 1 && foreign.iter().all(|file| file.exists()));
}

#[test]
fn the_viewer_only_reads_and_needs_its_token_and_its_own_host() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    sandbox.text(&["export", "-o", "file.json"]);
    let mut viewer = sandbox.spawn(CLI, &["ui", "--no-open", "--port", "0"], &[]);
    let link = viewer.line().unwrap();
    let api = |query: &str| link.replace("/?", &format!("/api/session?{query}&"));
    assert!(link.starts_with("http://127.0.0.1:"));
    assert_has(&http("GET", &api("ref=last"), &[], "").body, &[&id]);

    let attempts: [(&str, &str, Env<'_>); 5] = [
        ("GET", &link, &[]),
        ("GET", &link[..link.len() - 1], &[]),
        ("GET", &link, &[("host", "evil.example")]),
        ("POST", &link, &[]),
        ("GET", &api("ref=file.json"), &[]),
    ];
    assert_eq!(
        attempts.map(|(method, url, headers)| http(method, url, headers, "").status),
        [200, 401, 403, 405, 404]
    );
}

#[test]
fn the_library_finds_what_the_command_does_and_errors_alone_leave_the_summary_whole() {
    let sandbox = Sandbox::new();
    let first = sandbox.play(&[]);
    let second = sandbox.play(&[]);
    let store = mcp_trace_reconstruct::Store::open(sandbox.path("store"));
    assert_eq!(store.session_ids().unwrap(), [second.clone(), first]);

    let session = store.sessions("last").unwrap().remove(0);
    let whole = sandbox.session(&second);
    assert_eq!(
        serde_json::from_str::<Value>(&session.to_json()).unwrap(),
        whole
    );
    assert_eq!(
        json!(session.state_at(session.last_step())),
        sandbox.json(&["state"])
    );

    let failures = sandbox.json(&["reconstruct", "--errors"])["sessions"][0].take();
    assert_eq!(
        (items(&failures["timeline"]).len(), &failures["summary"]),
        (2, &whole["summary"])
    );
}
