//! A real disk that fills up. Each test mounts a small one, so `tests/faults/run` runs them in a
//! namespace of their own.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use super::{assert_no_doubles, noise, record_texts};
use crate::support::*;

const MIB: u64 = 1 << 20;

/// A sandbox whose store is on a disk of its own.
struct SmallDisk {
    sandbox: Sandbox,
}

impl SmallDisk {
    fn of(bytes: u64) -> Self {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("store")).unwrap();
        let size = format!("size={bytes}");
        let arguments = ["-t", "tmpfs", "-o", &size, "tmpfs", "store"];
        let mounted = Ran::of(sandbox.command("mount", &arguments, &[]));
        assert_eq!(mounted.code, 0, "{}", mounted.err);
        Self { sandbox }
    }

    fn free(&self) -> u64 {
        let disk = rustix::fs::statvfs(self.sandbox.path("store")).unwrap();
        disk.f_bavail * disk.f_frsize
    }

    /// Has another program take all but this much.
    fn fill_up_to(&self, bytes_left: u64) {
        let mut filler = File::create(self.sandbox.path("store/filler")).unwrap();
        while self.free() > bytes_left && filler.write_all(&[1; 4096]).is_ok() {}
    }

    fn make_room(&self) {
        fs::remove_file(self.sandbox.path("store/filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let store = self.sandbox.path("store");
        let _ = Command::new("umount").arg("--lazy").arg(store).status();
    }
}

#[test]
#[ignore = "mounts a disk"]
fn a_session_that_ends_on_a_full_disk_has_the_true_count_of_what_it_lost() {
    for is_killed in [false, true] {
        let disk = SmallDisk::of(8 * MIB);
        let sandbox = &disk.sandbox;
        let mut server = sandbox.server("blocking", &[]);
        for n in 0..110 {
            if n == 10 {
                disk.fill_up_to(0);
            }
            assert_has(&server.call("echo", json!({"n": n})), &[&n.to_string()]);
        }
        if is_killed {
            server.kill();
        } else {
            assert!(server.close().success());
        }

        assert_eq!(sandbox.session("last")["complete"], false);
        disk.make_room();
        assert_eq!(sandbox.session("last")["complete"], false);

        let mut messages = 0;
        for row in sandbox.rows() {
            if row.is_event("gap") {
                messages += row.data_value()["lost"].as_u64().unwrap();
            } else if row.is_call() {
                messages += u64::from(row.seq.is_some()) + u64::from(row.end_seq.is_some());
            }
        }
        // The end of the session is one more record.
        assert_eq!(messages, 2 * 110 + u64::from(!is_killed));
    }
}

#[test]
#[ignore = "mounts a disk"]
fn the_reserve_is_left_to_the_application_and_recording_resumes() {
    let reserve = 2 * MIB;
    let disk = SmallDisk::of(50 * reserve);
    let sandbox = &disk.sandbox;
    let recorder = sandbox.builder().build().unwrap();
    disk.fill_up_to(reserve + MIB);

    let pressed = record_texts(&recorder, (0..3000).map(|seed| noise(seed, 2000)));
    recorder.flush();
    assert!(disk.free() > reserve / 2, "{} bytes are free", disk.free());

    disk.make_room();
    let relieved = record_texts(&recorder, ["whole".into()]);
    recorder.shutdown();
    assert_eq!(sandbox.session(&pressed)["complete"], false);
    assert_eq!(sandbox.session(&relieved)["complete"], true);
    assert_no_doubles(sandbox);
}

#[test]
#[ignore = "mounts a disk"]
fn short_runs_do_not_use_the_reserve_up() {
    let reserve = MIB / 2;
    let disk = SmallDisk::of(50 * reserve);
    disk.fill_up_to(reserve / 2);
    for _ in 0..30 {
        let mut server = disk.sandbox.server("blocking", &[]);
        assert_eq!(server.call("step", json!({})), "1");
        assert!(server.close().success());
    }
    assert!(disk.free() > reserve / 8, "{} bytes are free", disk.free());

    disk.sandbox.text(&["prune", "--max-size", "1B", "--yes"]);
    assert!(disk.free() > reserve / 3, "{} bytes are free", disk.free());
}

#[test]
#[ignore = "mounts a disk"]
fn a_collector_that_never_answers_costs_its_backlog_and_no_content() {
    let disk = SmallDisk::of(24 * MIB);
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", collector.local_addr().unwrap());
    let recorder = disk.sandbox.builder().otlp_endpoint(&url).build().unwrap();

    let connection = recorder.connection();
    let result = json!({"text": "compressible ".repeat(20_000)});
    for id in 0..150 {
        let response = json!({"jsonrpc": "2.0", "id": id, "result": result});
        connection.inbound(call_message(id, "echo", json!({})).to_string().as_bytes());
        connection.outbound(response.to_string().as_bytes());
        // A server can always outrun its background threads, which is not what is tested here.
        wait_until("they keep up", || disk.free() > 8 * MIB);
    }

    let counters = recorder.counters();
    assert!(counters.backlog_dropped > 0);
    assert_eq!((counters.content_dropped, counters.dropped), (0, 0));
}

#[test]
#[ignore = "mounts a disk"]
fn prune_and_delete_free_a_full_disk() {
    let disk = SmallDisk::of(8 * MIB);
    let sandbox = &disk.sandbox;
    let record_session = |seed| {
        let recorder = sandbox.builder().build().unwrap();
        let id = record_texts(&recorder, [noise(seed, 200_000)]);
        recorder.shutdown();
        id
    };
    let ids = [1, 2, 3, 4].map(record_session);

    disk.fill_up_to(0);
    assert_has(&sandbox.text(&["list"]), &[&ids[0], &ids[3]]);
    sandbox.text(&["delete", &ids[3], "--yes"]);
    assert_eq!(sandbox.calls().len(), 3);
    assert!(disk.free() > 0);

    disk.fill_up_to(0);
    sandbox.text(&["prune", "--max-size", "200KiB", "--yes"]);
    assert_eq!(sandbox.calls().len(), 1);
    assert_eq!(sandbox.last_id(), ids[2]);
}
