//! Files that are damaged or removed, under a running server or after its death.

use std::fs;
use std::path::{Path, PathBuf};

use super::{as_if_killed, assert_no_doubles, journal_files, noise, record_texts};
use crate::support::*;

fn flip_bit(path: &Path, position: impl FnOnce(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let position = position(bytes.len());
    bytes[position] ^= 4;
    fs::write(path, bytes).unwrap();
}

fn store_of_server_killed_after_ten_calls() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("blocking", &[]);
    for n in 0..10 {
        server.call("echo", json!({"n": n}));
    }
    server.kill();
    sandbox
}

#[test]
fn a_damaged_journal_leaves_its_session_incomplete_for_every_later_reader() {
    let sandbox = store_of_server_killed_after_ten_calls();
    let segment = journal_files(&sandbox, ".segment").remove(0);
    // The last entry is the one whose loss leaves no hole in the numbers of the steps.
    flip_bit(&segment, |length| length - 1);

    assert_has(&sandbox.text(&["list"]), &["damaged bytes"]);
    assert_eq!(journal_files(&sandbox, ""), [] as [PathBuf; 0]);
    assert_eq!(sandbox.json(&["list"])["sessions"][0]["gaps"], 1);
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &["lacking", "unknown", "journal was damaged or removed"],
    );

    let export = sandbox.run_with(&["export", "last"], &[]).out;
    fs::write(sandbox.path("export.json"), export).unwrap();
    assert_eq!(sandbox.session("export.json")["complete"], false);
}

#[cfg(target_os = "linux")]
#[test]
fn a_journal_that_ends_where_no_kill_leaves_one_is_incomplete() {
    for (length, is_complete) in [(4096, true), (4099, false)] {
        let sandbox = store_of_server_killed_after_ten_calls();
        let segment = journal_files(&sandbox, ".segment").remove(0);
        let bytes = fs::read(&segment).unwrap();
        fs::write(&segment, &bytes[..length]).unwrap();

        // The length of entries varies a little, so one may just happen to end there.
        if sandbox.session("last")["complete"] != is_complete {
            assert!(!is_complete && ends_an_entry(&bytes, length));
        }
    }
}

#[cfg(target_os = "linux")]
fn ends_an_entry(segment: &[u8], offset: usize) -> bool {
    let mut end = 0;
    while end < offset {
        end += 8 + u32::from_le_bytes(*segment[end..].first_chunk().unwrap()) as usize;
    }
    end == offset
}

#[test]
fn a_call_that_is_stored_does_not_open_again_when_its_end_is_cut_off() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let connection = recorder.connection();
    for (id, document) in [(1, noise(1, 100_000)), (2, String::new())] {
        let request = call_message(id, "wait", json!({"document": document}));
        connection.inbound(request.to_string().as_bytes());
    }
    wait_until("both are in a checkpoint", || {
        recorder.flush();
        !journal_files(&sandbox, ".checkpoint").is_empty()
    });
    let rows_before = recorder.counters().rows_stored;
    connection.outbound(br#"{"jsonrpc": "2.0", "id": 2, "result": {}}"#);
    wait_until("one is stored", || {
        recorder.flush();
        recorder.counters().rows_stored > rows_before
    });

    let killed = as_if_killed(&sandbox);
    for segment in journal_files(&killed, ".segment") {
        fs::write(segment, "").unwrap();
    }
    assert_eq!(killed.session("last")["complete"], false);
    assert_eq!(killed.calls().len(), 2);
    assert_no_doubles(&killed);
}

#[cfg(unix)]
#[test]
fn rows_whose_staged_file_is_removed_after_their_commit_are_stored_all_the_same() {
    let sandbox = store_of_server_killed_after_ten_calls();
    let day = mcp_trace_core::units::day(sandbox.calls()[0].start_time);
    let day_dir = sandbox.path(&format!("store/spans/date={day}"));
    std::os::unix::fs::symlink("nowhere", &day_dir).unwrap();
    sandbox.run_with(&["list"], &[]);
    assert_eq!(journal_files(&sandbox, "parquet.next").len(), 1);

    fs::remove_file(day_dir).unwrap();
    for staged in journal_files(&sandbox, ".staged") {
        fs::remove_file(staged).unwrap();
    }
    assert_eq!(sandbox.session("last")["summary"]["calls"], 10);
}

#[test]
fn sound_files_are_not_pruned_in_the_place_of_a_damaged_one() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let old_day = sandbox.path("store/spans/date=2020-01-01");
    fs::create_dir(&old_day).unwrap();
    let name = "cb06fcec6ff3982fffdd98d2-0.parquet";
    fs::write(old_day.join(name), noise(1, 300_000)).unwrap();

    let said = sandbox.text(&["prune", "--max-size", "200KiB", "--yes"]);
    assert_has(&said, &[name, "Nothing to remove"]);
}

#[test]
fn no_file_of_a_dead_journal_but_its_segment_costs_a_call() {
    let template = store_of_server_killed_after_ten_calls();
    let mut files = journal_files(&template, "");
    files.retain(|file| file.extension() != Some("segment".as_ref()));
    assert!(files.len() >= 5, "{files:?}");

    for file in files {
        for is_removed in [true, false] {
            let sandbox = Sandbox::new();
            copy_files(&template.path("store"), &sandbox.path("store"));
            let name = file.strip_prefix(template.path("")).unwrap();
            let copy = sandbox.path("").join(name);
            if is_removed {
                fs::remove_file(copy).unwrap();
            } else {
                fs::write(copy, [0xff; 40]).unwrap();
            }

            sandbox.text(&["list"]);
            assert_eq!(sandbox.calls().len(), 10, "{name:?}");
            assert_eq!(journal_files(&sandbox, ""), [] as [PathBuf; 0]);
            // Nobody can tell any more whether the marks had a gap.
            let is_complete = !name.ends_with("loss.marks");
            assert_eq!(sandbox.session("last")["complete"], is_complete, "{name:?}");
        }
    }
}

#[test]
fn a_session_whose_dead_journal_was_removed_is_incomplete() {
    for removed in [".segment", ""] {
        let sandbox = Sandbox::new();
        let mut server = sandbox.spawn(FAULTY, &["serve"], &[]);
        for tool in ["echo", "flush", "echo"] {
            server.request("tools/call", json!({"name": tool}));
        }
        server.kill();
        for file in journal_files(&sandbox, removed) {
            fs::remove_file(file).unwrap();
        }
        assert_eq!(sandbox.session("last")["complete"], false, "{removed:?}");
        assert_has(&sandbox.text(&["list"]), &["incomplete"]);
    }
}

/// Windows does not let the files of a running server be removed.
#[cfg(unix)]
#[test]
fn whatever_is_removed_from_a_running_servers_journal_no_row_is_lost_doubled_or_overwritten() {
    for removed in ["alive.lock", ".cursor", ".segment", "header.json", ""] {
        let sandbox = Sandbox::new();
        let recorder = sandbox.builder().build().unwrap();
        record_texts(&recorder, ["first".into()]);
        wait_until("a file is finished", || !sandbox.parquet_files().is_empty());
        let finished = sandbox.parquet_files().remove(0);
        let finished_bytes = fs::read(&finished).unwrap();

        for file in journal_files(&sandbox, removed) {
            fs::remove_file(file).unwrap();
        }
        // A reader that took the server for dead would finish its journal.
        sandbox.text(&["list"]);
        let second = record_texts(&recorder, ["second".into(), "third".into()]);
        recorder.shutdown();

        assert_eq!(sandbox.session(&second)["complete"], true, "{removed:?}");
        assert_eq!(sandbox.calls().len(), 3, "{removed:?}");
        assert_no_doubles(&sandbox);
        assert_eq!(fs::read(&finished).unwrap(), finished_bytes);
    }
}

#[test]
fn a_flipped_bit_in_a_parquet_file_is_named_and_costs_only_its_group() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let texts: Vec<String> = (0..12).map(|seed| noise(seed, 500_000)).collect();
    let id = record_texts(&recorder, texts.clone());
    recorder.shutdown();
    sandbox.text(&["compact"]);
    let file = sandbox.parquet_files().remove(0);
    flip_bit(&file, |length| length / 3);

    let name = file.file_name().unwrap().to_str().unwrap();
    let session = sandbox.session(&id);
    assert_eq!(session["complete"], false);
    assert_has(&session["reasons"].to_string(), &[name, "checksum"]);

    let rows = sandbox.store().snapshot().unwrap().session(&id);
    let calls: Vec<_> = rows.iter().filter(|row| row.is_call()).collect();
    assert!((1..texts.len()).contains(&calls.len()), "{}", calls.len());
    for call in calls {
        let response = call.response.json.as_deref().unwrap();
        assert!(texts.iter().any(|text| response.contains(text)));
    }
}

/// The file is small, so much of it is the footer, which has no checksum of its own.
#[test]
fn no_flipped_bit_gives_other_rows_without_a_word() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    sandbox.text(&["compact"]);
    let file = sandbox.parquet_files().remove(0);
    let sound_bytes = fs::read(&file).unwrap();
    let sound_rows = sandbox.store().snapshot().unwrap().session(&id);

    let mut random = fastrand::Rng::with_seed(setting("FUZZ_SEED", 1));
    for _ in 0..setting("FUZZ_ROUNDS", 300) {
        let position = random.usize(..sound_bytes.len());
        let bit = random.u8(..8);
        let mut bytes = sound_bytes.clone();
        bytes[position] ^= 1 << bit;
        fs::write(&file, bytes).unwrap();

        let snapshot = sandbox.store().snapshot().unwrap();
        let rows = snapshot.session(&id);
        let place = format!("bit {bit} of byte {position} of {}", sound_bytes.len());
        assert!(rows.iter().all(|row| sound_rows.contains(row)), "{place}");
        assert!(
            rows == sound_rows || !snapshot.problems().is_empty(),
            "{place}"
        );
    }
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
    std::fs::write(newer.join("header.json"), r#"{"format": 3}"#).unwrap();
    for file in files_below(&sandbox.path("store/index")) {
        let mut bytes = std::fs::read(&file).unwrap();
        for byte in bytes.iter_mut().skip(61) {
            *byte = !*byte;
        }
        std::fs::write(&file, bytes).unwrap();
    }

    let name = damaged.file_name().unwrap().to_str().unwrap();
    assert_has(&sandbox.text(&["list"]), &[name, &sound, "format 3"]);
    assert_has(&sandbox.text(&["compact"]), &[name]);
    assert_eq!(sandbox.session(&sound)["complete"], true);

    sandbox.text(&["prune", "--max-size", "1B", "--yes"]);
    assert_eq!(
        (sandbox.parquet_files(), newer.join("header.json").exists()),
        (vec![damaged], true)
    );
}
