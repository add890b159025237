//! `compact`, `prune`, `delete` and `import` on a bucket.

use std::thread;

use mcp_trace_core::record::Record;

use super::s3::{S3, UPLOAD, URL};
use super::{tags_in, visit};
use crate::support::*;

/// Uploads one session for each user, from one machine, with the user's name as the call's tag.
fn upload_sessions(s3: &S3, users: &[&str]) {
    let machine = s3.machine();
    for user in users {
        let mut server = machine.server("stdio", &[UPLOAD]);
        server.call("login", json!({"user": user, "tag": user}));
        server.close();
    }
    machine.expect(0, &["flush"], &[UPLOAD]);
}

fn tags_of(calls: &[Record]) -> Vec<&str> {
    let path = ["params", "arguments", "tag"];
    let tags = calls.iter().filter_map(|call| call.request.get(&path));
    let mut tags: Vec<&str> = tags.map(|tag| tag.trim_matches('"')).collect();
    tags.sort();
    tags
}

#[test]
fn a_compaction_that_stops_at_any_request_loses_and_doubles_nothing() {
    let s3 = S3::start();
    upload_sessions(&s3, &["ada", "bob", "cy"]);
    let before = s3.state().objects.clone();
    let rows = s3.download().rows();
    let machine = s3.machine();
    let listed = machine.json(&["list", "--dir", URL]);

    for requests in 0.. {
        s3.state().objects = before.clone();
        s3.state().requests_left = Some(requests);
        let has_finished = machine.run_with(&["compact", "--dir", URL], &[]).code == 0;
        s3.state().requests_left = None;
        assert_eq!(
            machine.json(&["list", "--dir", URL]),
            listed,
            "after {requests}"
        );

        machine.text(&["compact", "--dir", URL]);
        assert_eq!(s3.download().rows(), rows, "after {requests}");
        assert!(s3.parquet_keys().len() < before.len());
        assert!(
            !s3.state()
                .objects
                .keys()
                .any(|key| key.ends_with(".staged"))
        );
        if has_finished {
            assert!(requests > 5);
            break;
        }
    }
}

#[test]
fn a_deletion_that_stops_at_any_request_says_so_and_can_be_done_again() {
    let s3 = S3::start();
    upload_sessions(&s3, &["ada", "bob", "ada"]);
    let machine = s3.machine();
    machine.text(&["compact", "--dir", URL]);
    let before = s3.state().objects.clone();
    let delete = ["delete", "--user", "ada", "--yes", "--dir", URL];

    for requests in 0.. {
        s3.state().objects = before.clone();
        s3.state().requests_left = Some(requests);
        let has_finished = machine.run_with(&delete, &[]).code == 0;
        s3.state().requests_left = None;
        if !has_finished {
            machine.run_with(&delete, &[]);
        }

        assert_eq!(tags_of(&s3.download().calls()), ["bob"], "after {requests}");
        assert!(!holds(&bytes_below(&machine.path("")), "ada\""));
        if has_finished {
            break;
        }
    }
}

#[test]
fn compactions_deletions_uploads_and_readers_run_side_by_side() {
    let s3 = S3::start();
    upload_sessions(&s3, &["ada", "bob", "cy", "dee"]);
    let run = |arguments: &[&str]| s3.machine().text(&[arguments, &["--dir", URL]].concat());

    thread::scope(|scope| {
        scope.spawn(|| run(&["delete", "--user", "ada", "--yes"]));
        scope.spawn(|| run(&["delete", "--user", "cy", "--yes"]));
        for user in ["eve", "fay", "gus"] {
            let s3 = &s3;
            scope.spawn(move || {
                run(&["compact"]);
                upload_sessions(s3, &[user]);
                run(&["compact"]);
            });
        }
        for _ in 0..10 {
            let tags = tags_in(&s3.machine(), URL);
            assert_eq!(
                tags.iter().filter(|tag| *tag == "bob").count(),
                1,
                "{tags:?}"
            );
        }
    });
    assert_eq!(
        tags_of(&s3.download().calls()),
        ["bob", "dee", "eve", "fay", "gus"]
    );
}

#[test]
fn a_users_replays_go_with_their_sessions() {
    let s3 = S3::start();
    upload_sessions(&s3, &["bob"]);
    let machine = s3.machine();
    visit(&machine, "ada", &[UPLOAD, ("MCP_TRACE_USER", "ada")]);
    machine.expect(0, &["flush"], &[UPLOAD]);
    machine.text(&[
        "replay", "last", "--dir", URL, "--yes", "--", FIXTURE, "stdio",
    ]);
    assert_eq!(tags_of(&s3.download().calls()), ["ada", "ada", "bob"]);

    machine.text(&["delete", "--user", "ada", "--yes", "--dir", URL]);
    assert_eq!(tags_of(&s3.download().calls()), ["bob"]);
}

#[test]
fn a_bucket_is_pruned_and_imported_into() {
    let s3 = S3::start();
    let machine = s3.machine();
    let id = machine.play(&[]);
    machine.text(&["export", "-o", "session.json"]);
    machine.text(&["import", "session.json", "--dir", URL]);
    assert_has(
        &machine.text(&["import", "session.json", "--dir", URL]),
        &["already"],
    );
    assert_eq!(s3.download().session(&id), machine.session(&id));

    let files = s3.parquet_keys();
    let old_key = "prod/spans/date=2020-01-01/old.parquet";
    let bytes = s3.state().objects[&files[0]].clone();
    s3.state().objects.insert(old_key.into(), bytes);
    machine.text(&["prune", "--older-than", "30d", "--dry-run", "--dir", URL]);
    assert!(s3.state().objects.contains_key(old_key));
    machine.text(&["prune", "--older-than", "30d", "--yes", "--dir", URL]);
    assert_eq!(s3.parquet_keys(), files);
}

#[test]
fn a_deletion_takes_a_copy_under_another_prefix_and_fails_at_a_file_that_it_cannot_read() {
    let s3 = S3::start();
    upload_sessions(&s3, &["ada", "bob"]);
    let originals = s3.state().objects.clone();
    for (key, bytes) in &originals {
        s3.state()
            .objects
            .insert(key.replace("spans", "backup"), bytes.clone());
    }
    let machine = s3.machine();
    assert_eq!(tags_in(&machine, URL), ["ada", "bob"]);
    let delete = ["delete", "--user", "ada", "--yes", "--dir", URL];
    machine.text(&delete);
    assert_eq!(tags_in(&machine, URL), ["bob"]);

    let (key, bytes) = originals.first_key_value().unwrap();
    let cut_short = bytes.slice(..bytes.len() - 20);
    s3.state()
        .objects
        .insert(key.replace(".parquet", "0.parquet"), cut_short);
    assert_has(&machine.expect(2, &delete, &[]), &["could not be read"]);
}
