//! `flush`, alone and as a container's entry point.

use mcp_trace_core::record::Status;

use super::s3::{S3, UPLOAD};
use crate::otlp::Receiver;
use crate::support::*;

fn otlp_to(receiver: &Receiver) -> (&str, &str) {
    ("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)
}

fn container(sandbox: &Sandbox, env: Env<'_>) -> Peer {
    sandbox
        .spawn(CLI, &["flush", "--", FIXTURE, "stdio"], env)
        .greeted()
}

#[test]
fn a_dead_servers_journal_goes_to_parquet_the_receiver_and_the_bucket() {
    let s3 = S3::start();
    let receiver = Receiver::start();
    let machine = s3.machine();
    let env = [UPLOAD, otlp_to(&receiver)];
    receiver.state.lock().unwrap().is_down = true;
    let mut server = machine.server("stdio", &env);
    server.call("step", json!({}));
    server.call("die", json!({}));
    server.close();

    let complaint = machine.expect(1, &["flush", "--timeout", "2s"], &env);
    assert_has(&complaint, &["not delivered", &receiver.url, "--timeout"]);
    let complaint = machine.expect(1, &["flush"], &[UPLOAD]);
    assert_has(&complaint, &[&receiver.url, "OTEL_EXPORTER_OTLP"]);

    receiver.state.lock().unwrap().is_down = false;
    machine.expect(0, &["flush"], &env);
    assert_has(
        &machine.expect(0, &["flush"], &env),
        &["0 spans", "0 files"],
    );
    assert_eq!(s3.download().rows(), machine.rows());
    assert_eq!(receiver.rows().len(), machine.rows().len());
    assert_eq!(receiver.wait_for_calls()[1].status, Status::Unfinished);
}

#[test]
fn an_entry_point_ends_as_its_server_did_and_keeps_stdout_to_it() {
    let s3 = S3::start();
    let machine = s3.machine();
    let mut server = container(&machine, &[UPLOAD]);
    server.call("die", json!({"how": "exit"}));

    assert_eq!(server.close().code(), Some(3));
    assert_eq!(server.heard.len(), 1);
    assert_eq!(s3.download().calls()[0].status, Status::Unfinished);
}

#[test]
fn what_cannot_be_delivered_is_said_and_does_not_change_the_status() {
    let s3 = S3::start();
    let machine = s3.machine();
    s3.state().requests_left = Some(0);
    let mut server = container(&machine, &[UPLOAD]);
    server.call("echo", json!({}));

    assert_eq!(server.close().code(), Some(0));
    assert_has(&server.stderr(), &["403", "not delivered"]);
}

#[cfg(unix)]
#[test]
fn a_signal_reaches_the_server_and_the_flush_still_happens() {
    use std::os::unix::process::ExitStatusExt;

    let receiver = Receiver::start();
    let sandbox = Sandbox::new();
    let mut server = container(&sandbox, &[otlp_to(&receiver)]);
    server.send(&call_message(7, "die", json!({"how": "hang"})));
    wait_until("the call has begun", || server.stderr().contains("dying"));

    assert_eq!(server.terminate().signal(), Some(libc::SIGTERM));
    let rows = receiver.rows();
    assert!(
        rows.iter()
            .any(|row| row.is_call() && row.status == Status::Unfinished)
    );
}

#[test]
fn a_command_that_is_not_there_is_named() {
    let said = Sandbox::new().expect(2, &["flush", "--", "no-such-server"], &[]);
    assert_has(&said, &["cannot start", "no-such-server"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_behind_a_start_script_is_ended_and_flushed_too() {
    let s3 = S3::start();
    let machine = s3.machine();
    let arguments = ["flush", "--", &machine.launcher()];
    let mut server = machine.spawn(CLI, &arguments, &[UPLOAD, LINGER]).greeted();
    server.call("echo", json!({}));
    server.terminate();

    assert!(!machine.has_lingering_server());
    assert_eq!(s3.download().calls().len(), 1);
}
