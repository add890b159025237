//! `--dir s3://…` with the commands that read.

use super::s3::{S3, UPLOAD, URL};
use super::{tags_in, visit};
use crate::support::*;

#[test]
fn each_command_says_of_a_bucket_what_it_says_of_the_disk() {
    let s3 = S3::start();
    let writer = s3.machine();
    let first = writer.play(&[UPLOAD]);
    let second = writer.play(&[UPLOAD, ("FIXTURE_TREASURE", "5")]);
    writer.expect(0, &["flush"], &[UPLOAD]);

    let reader = s3.machine();
    let commands: [&[&str]; 7] = [
        &["list", "--format", "json"],
        &["reconstruct", &first],
        &["state", &second],
        &["calls", "--format", "json"],
        &["diff", &first, &second],
        &["export", &first],
        &["export", &first, "--format", "routine"],
    ];
    for command in commands {
        let on_disk = writer.run_with(command, &[]);
        let in_bucket = reader.run_with(command, &[("MCP_TRACE_DIR", URL)]);
        assert!(!on_disk.out.is_empty(), "{command:?}: {}", on_disk.err);
        assert_eq!(
            (in_bucket.code, in_bucket.out),
            (on_disk.code, on_disk.out),
            "{command:?}"
        );
    }
    assert_eq!(
        reader.json(&["stats", "--dir", URL])["tools"],
        writer.json(&["stats"])["tools"]
    );
    reader.text(&["scan", "--dir", URL]);

    let mut viewer = reader.spawn(CLI, &["ui", "--no-open", "--port", "0", "--dir", URL], &[]);
    let api = viewer
        .line()
        .unwrap()
        .replace("/?", "/api/session?ref=last&");
    assert_has(&http("GET", &api, &[], "").body, &[&second]);

    // A replay is a session too, and goes where its original is.
    reader.text(&[
        "replay", &first, "--dir", URL, "--yes", "--", FIXTURE, "game",
    ]);
    assert_eq!(
        items(&reader.json(&["list", "--dir", URL])["sessions"]).len(),
        3
    );
}

#[test]
fn a_look_up_reads_a_small_part_once_the_index_is_cached() {
    let s3 = S3::start();
    let writer = s3.machine();
    let recorder = writer.builder().build().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let mut call = |_| {
            let noise: String = (0..2000).map(|_| random.alphabetic()).collect();
            ("t".into(), json!({}), noise)
        };
        record_calls(&recorder, (0..100).map(&mut call));
    }
    drop(recorder);
    writer.text(&["compact"]);
    for file in writer.parquet_files() {
        let key = file.strip_prefix(writer.path("store")).unwrap();
        let key = format!("prod/{}", key.display()).replace('\\', "/");
        s3.state()
            .objects
            .insert(key, std::fs::read(&file).unwrap().into());
    }

    let reader = s3.machine();
    reader.text(&["list", "--dir", URL]);
    s3.state().requests = 0;
    s3.state().bytes_read = 0;
    let trace = writer.calls()[3000].key.trace.to_string();
    let found = reader.json(&["reconstruct", &trace, "--dir", URL]);
    assert_eq!(found["sessions"][0], writer.session(&trace));

    let state = s3.state();
    let stored_bytes: usize = state.objects.values().map(|bytes| bytes.len()).sum();
    assert!(state.requests <= 10, "{} requests", state.requests);
    assert!(
        state.bytes_read < stored_bytes / 2,
        "{} of {stored_bytes}",
        state.bytes_read
    );
}

#[test]
fn an_encrypted_store_stays_so_in_the_bucket_and_in_the_cache() {
    let s3 = S3::start();
    let writer = s3.connect(Sandbox::encrypted());
    let id = writer.play(&[UPLOAD]);
    writer.expect(0, &["flush"], &[UPLOAD]);

    let mut reader = s3.machine();
    assert_has(
        &reader.expect(2, &["list", "--dir", URL], &[]),
        &["MCP_TRACE_KEY"],
    );
    reader.key = writer.key.clone();
    assert_eq!(
        reader.json(&["reconstruct", "--dir", URL])["sessions"][0],
        writer.session(&id)
    );
    for sandbox in [reader, s3.download()] {
        assert!(!holds(&bytes_below(&sandbox.path("")), &id));
    }
}

#[test]
fn nothing_that_cannot_be_read_passes_for_an_empty_store() {
    let s3 = S3::start();
    let machine = s3.machine();
    assert_has(&machine.text(&["list", "--dir", URL]), &[URL]);
    visit(&machine, "a", &[UPLOAD]);
    machine.expect(0, &["flush"], &[UPLOAD]);
    let assert_refused = |store: &str, words: &[&str]| {
        for command in ["list", "calls", "stats", "reconstruct"] {
            let said = s3.machine().expect(2, &[command, "--dir", store], &[]);
            assert_has(&said, words);
            assert!(!said.contains("has been recorded"), "{said}");
        }
    };

    assert_refused("s3://misspelt/prod", &["NoSuchBucket"]);
    assert_refused("https://traces/prod", &["s3://BUCKET/PREFIX"]);
    assert_refused("s3:/traces/prod", &["s3://BUCKET/PREFIX"]);
    s3.state().requests_left = Some(0);
    assert_refused(URL, &["403", "AWS_ACCESS_KEY_ID"]);
    s3.state().requests_left = None;

    let sound = s3.state().objects.clone();
    for bytes in s3.state().objects.values_mut() {
        *bytes = bytes.slice(..100);
    }
    assert_refused(URL, &[".parquet"]);

    let file = sound.into_values().next().unwrap();
    s3.state().objects = [("prod/loose.parquet".to_owned(), file)].into();
    assert_refused(URL, &["loose.parquet", "date="]);
}

#[test]
fn a_prefix_for_each_machine_is_read_as_one_store() {
    let s3 = S3::start();
    for host in ["a", "b"] {
        let machine = s3.machine();
        let env = [("MCP_TRACE_UPLOAD", &*format!("{URL}/{host}"))];
        visit(&machine, host, &env);
        machine.expect(0, &["flush"], &env);
    }
    assert_eq!(tags_in(&s3.machine(), URL), ["a", "b"]);
    assert_eq!(tags_in(&s3.machine(), &format!("{URL}/b/spans")), ["b"]);
}
