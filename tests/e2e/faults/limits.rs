//! The limits of a process, and our own limits on input.
#![cfg(unix)]

use std::path::PathBuf;

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::DAY;

use super::{assert_no_doubles, journal_files, noise};
use crate::support::*;

/// The arguments with which `sh` runs a command after it has set a limit.
fn under<'a>(ulimit: &'a str, command: &[&'a str]) -> Vec<&'a str> {
    [&["-c", r#"ulimit $0 && exec "$@""#, ulimit], command].concat()
}

#[test]
fn a_limit_on_the_size_of_files_costs_no_call() {
    let sandbox = Sandbox::new();
    let arguments = under("-f 512", &[FIXTURE, "blocking"]);
    let mut server = sandbox.spawn("sh", &arguments, &[]).greeted();
    for seed in 0..600 {
        let text = noise(seed, 1000);
        assert_has(&server.call("echo", json!({"text": text})), &[&text]);
    }
    assert!(server.close().success());

    let session = sandbox.session("last");
    assert_eq!(session["summary"]["calls"], 600);
    assert_eq!(session["complete"], true);
}

#[test]
fn a_message_over_the_limit_on_files_loses_its_content_and_says_so() {
    let sandbox = Sandbox::new();
    let arguments = under("-f 512", &[FIXTURE, "blocking"]);
    let mut server = sandbox.spawn("sh", &arguments, &[]).greeted();
    assert_eq!(server.call("big", json!({"bytes": 1 << 20})).len(), 1 << 20);
    assert!(server.close().success());
    assert_has(&server.stderr(), &["ulimit -f"]);

    let session = sandbox.session("last");
    assert_eq!(session["summary"]["calls"], 1);
    assert_eq!(session["complete"], false);
}

#[test]
fn a_row_that_fits_no_file_does_not_hold_up_those_behind_it() {
    let sandbox = Sandbox::new();
    let arguments = under("-f 512", &[FAULTY, "serve"]);
    let mut server = sandbox.spawn("sh", &arguments, &[]);
    server.request(
        "tools/call",
        json!({"name": "echo", "text": noise(1, 250_000)}),
    );
    wait_until("it is stored", || {
        server.request("tools/call", json!({"name": "flush"}));
        let size = |file: &PathBuf| std::fs::metadata(file).map_or(0, |file| file.len());
        journal_files(&sandbox, ".segment")
            .iter()
            .all(|file| size(file) < 250_000)
    });
    assert!(server.close().success());
    assert!(sandbox.calls().iter().all(|call| call.end_time.is_some()));
}

#[test]
fn an_import_that_fails_leaves_none_of_its_files() {
    let source = Sandbox::new();
    let mut server = source.server("stdio", &[]);
    server.call("echo", json!({"text": noise(1, 600_000)}));
    server.close();
    let too_large = source.path("large.json").display().to_string();
    source.text(&["export", "last", "-o", &too_large]);

    // This one is of an earlier day, so its file is finished first.
    let small = crate::formats::fixtures().join("format-1/finished.json");
    let sandbox = Sandbox::new();
    let arguments = under(
        "-f 256",
        &[CLI, "import", small.to_str().unwrap(), &too_large],
    );
    assert_eq!(Ran::of(sandbox.command("sh", &arguments, &[])).code, 2);
    assert_eq!(
        files_below(&sandbox.path("store/spans")),
        [""; 0].map(PathBuf::from)
    );
}

#[test]
fn a_proxy_whose_log_file_is_full_goes_on() {
    let sandbox = Sandbox::new();
    let script = r#"head -c 1000000 /dev/zero >&2 && exec "$0" blocking"#;
    let arguments = under("-f 512", &[CLI, "run", "--", "sh", "-c", script, FIXTURE]);
    let mut proxy = sandbox.spawn("sh", &arguments, &[]).greeted();
    assert_eq!(proxy.call("step", json!({})), "1");
    assert!(proxy.close().success());
}

/// Its stderr is a file too, so not even a notice may be written.
#[test]
fn a_server_that_may_write_no_file_answers_all_the_same() {
    let sandbox = Sandbox::new();
    let arguments = under("-f 0", &[FIXTURE, "blocking"]);
    let mut server = sandbox.spawn("sh", &arguments, &[]).greeted();
    assert_eq!(server.call("step", json!({})), "1");
    assert!(server.close().success());
}

#[test]
fn a_forked_child_answers_and_says_once_that_it_records_nothing() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("forking", &[]);
    for count in ["1", "2", "3"] {
        assert_eq!(server.call("step", json!({})), count);
    }
    assert!(server.close().success());

    assert_eq!(server.stderr().matches("was forked").count(), 1);
    assert_eq!(sandbox.calls(), []);
}

#[test]
fn every_command_works_on_more_days_and_journals_than_it_may_open_files() {
    const MANY: usize = 300;
    let sandbox = Sandbox::new();
    let run = |arguments: &[&str]| {
        let arguments = under("-n 256", &[&[CLI], arguments].concat());
        let ran = Ran::of(sandbox.command("sh", &arguments, &[]));
        assert_eq!((ran.code, &*ran.err), (0, ""), "{arguments:?}");
        ran.out
    };

    let elsewhere = Sandbox::new();
    elsewhere.play(&[]);
    let call = elsewhere.calls().remove(0);
    let on_each_day = (1..=MANY as i64).map(|days_ago| Record {
        key: Key::below(None),
        session_id: Some("long".into()),
        start_time: call.start_time - days_ago * DAY,
        end_time: call.end_time.map(|time| time - days_ago * DAY),
        ..call.clone()
    });
    elsewhere.store().add(on_each_day).unwrap();
    let export = elsewhere.run_with(&["export", "long"], &[]).out;
    std::fs::write(sandbox.path("long.json"), export).unwrap();
    run(&["import", "long.json"]);
    assert_eq!(sandbox.parquet_files().len(), MANY);

    // A store of its own keeps each server from finishing the journal of the one before.
    for _ in 0..MANY {
        let own = Sandbox::new();
        let mut server = own.spawn(FAULTY, &["serve"], &[]);
        server.request("tools/call", json!({"name": "echo"}));
        server.kill();
        copy_files(&own.path("store/journal"), &sandbox.path("store/journal"));
    }

    assert_eq!(run(&["calls", "--limit", "1000"]).lines().count(), 2 * MANY);
    assert_has(&run(&["reconstruct", "long"]), &["300 calls"]);
    run(&["stats"]);
    run(&["compact"]);
    run(&["delete", "long", "--yes"]);
    assert_eq!(sandbox.calls().len(), MANY);
    assert_no_doubles(&sandbox);
}

#[test]
fn input_without_an_end_is_refused_at_its_limit() {
    let sandbox = Sandbox::new();
    let endless_call = r#"yes | "$0" server call db query -"#;
    let ran = Ran::of(sandbox.command("sh", &["-c", endless_call, CLI], &[]));
    assert_eq!(ran.code, 2);
    assert_has(&ran.err, &["larger than 64"]);
}
