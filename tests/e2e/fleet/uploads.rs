//! `MCP_TRACE_UPLOAD`: each file goes up once, whatever happens to the bucket or to the store.

use super::s3::{S3, UPLOAD, URL};
use super::{tags_in, visit};
use crate::support::*;

fn uploads(sandbox: &Sandbox) -> Value {
    sandbox.json(&["status"])["uploads"].take()
}

#[test]
fn a_running_servers_files_go_up_under_their_day() {
    let s3 = S3::start();
    let machine = s3.machine();
    let mut server = machine.server("stdio", &[UPLOAD]);
    server.call("echo", json!({"tag": "live"}));
    wait_until("the call is in the bucket", || {
        tags_in(&machine, URL) == ["live"]
    });

    let day = mcp_trace_core::units::day(machine.calls()[0].start_time);
    let folder = format!("prod/spans/date={day}/");
    assert!(s3.parquet_keys().iter().any(|key| key.starts_with(&folder)));
    assert_has(&server.stderr(), &[URL]);
    assert!(!machine.text(&["list", "--dir", URL]).contains("lost"));
    assert_has(
        &machine.text(&["reconstruct", "--dir", URL]),
        &["still running"],
    );
}

#[test]
fn an_outage_only_delays_files_and_no_local_merge_doubles_a_row() {
    let s3 = S3::start();
    let machine = s3.machine();
    visit(&machine, "a", &[UPLOAD]);
    visit(&machine, "b", &[UPLOAD]);
    machine.expect(0, &["flush"], &[UPLOAD]);

    s3.state().is_down = true;
    visit(&machine, "c", &[UPLOAD]);
    visit(&machine, "d", &[UPLOAD]);
    machine.text(&["compact"]);
    let complaint = machine.expect(1, &["flush", "--timeout", "2s"], &[UPLOAD]);
    assert_has(&complaint, &["not delivered", URL]);
    assert_has(&machine.text(&["status"]), &[URL]);

    s3.state().is_down = false;
    machine.expect(0, &["flush"], &[UPLOAD]);
    machine.text(&["compact"]);
    machine.expect(0, &["flush"], &[UPLOAD]);
    assert_eq!(uploads(&machine), json!([]));
    assert_eq!(s3.download().rows(), machine.rows());
    assert_eq!(machine.calls().len(), 4);
}

#[test]
fn a_file_whose_receipt_was_lost_does_not_come_back_after_a_merge() {
    let s3 = S3::start();
    let machine = s3.machine();
    visit(&machine, "a", &[UPLOAD]);
    machine.expect(0, &["flush"], &[UPLOAD]);

    s3.state().loses_answers = true;
    let mut server = machine.server("stdio", &[UPLOAD]);
    server.call("echo", json!({"tag": "b"}));
    wait_until("the bucket has the call", || {
        s3.download().calls().len() == 2
    });
    server.kill();
    s3.state().loses_answers = false;
    assert_ne!(uploads(&machine), json!([]));

    s3.machine().text(&["compact", "--dir", URL]);
    machine.expect(0, &["flush"], &[UPLOAD]);
    assert_eq!(s3.download().rows(), machine.rows());
}

#[test]
fn what_is_pruned_before_it_has_gone_up_is_counted() {
    let s3 = S3::start();
    let machine = s3.machine();
    s3.state().is_down = true;
    visit(&machine, "a", &[UPLOAD]);
    let waiting = uploads(&machine)[0]["waiting_files"].take();

    let said = machine.text(&["prune", "--max-size", "1B", "--yes"]);
    assert_has(&said, &["that the bucket does not have yet"]);
    assert_eq!(uploads(&machine)[0]["dropped_files"], waiting);
    assert_eq!(uploads(&machine)[0]["waiting_files"], 0);
}

#[test]
fn a_user_who_is_deleted_before_an_upload_never_goes_up() {
    let s3 = S3::start();
    let machine = s3.machine();
    s3.state().is_down = true;
    let mut server = machine.server("stdio", &[UPLOAD]);
    server.call("login", json!({"user": "ada", "tag": "ada"}));
    server.close();
    visit(&machine, "stays", &[UPLOAD]);
    machine.text(&["delete", "--user", "ada", "--yes"]);

    s3.state().is_down = false;
    machine.expect(0, &["flush"], &[UPLOAD]);
    assert_eq!(tags_in(&machine, URL), ["stays"]);
}

#[test]
fn only_what_was_recorded_for_a_bucket_goes_to_it() {
    let s3 = S3::start();
    let machine = s3.machine();
    visit(&machine, "private", &[]);
    s3.state().is_down = true;
    visit(
        &machine,
        "other",
        &[("MCP_TRACE_UPLOAD", "s3://traces/other")],
    );
    s3.state().is_down = false;
    visit(&machine, "shared", &[UPLOAD]);

    let complaint = machine.expect(1, &["flush"], &[UPLOAD]);
    assert_has(&complaint, &["s3://traces/other", "MCP_TRACE_UPLOAD"]);
    assert_eq!(tags_in(&machine, "s3://traces"), ["shared"]);
}

#[test]
fn a_setting_that_is_no_bucket_is_reported_and_the_server_records() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[("MCP_TRACE_UPLOAD", "traces/prod")]);
    server.call("echo", json!({}));
    server.close();
    assert_has(
        &server.stderr(),
        &["MCP_TRACE_UPLOAD", "s3://BUCKET/PREFIX"],
    );
    assert_eq!(sandbox.calls().len(), 1);
}

#[test]
fn files_that_wait_for_a_misspelt_bucket_are_released_to_the_right_one() {
    let s3 = S3::start();
    let machine = s3.machine();
    visit(&machine, "a", &[("MCP_TRACE_UPLOAD", "s3://tarces/prod")]);
    assert_has(
        &machine.expect(1, &["flush"], &[UPLOAD]),
        &["mcp-trace release"],
    );

    machine.expect(0, &["release", "s3://tarces/prod/"], &[UPLOAD]);
    machine.expect(0, &["flush"], &[UPLOAD]);
    assert_eq!(tags_in(&machine, URL), ["a"]);
    machine.expect(2, &["release", "s3://tarces/prod"], &[UPLOAD]);
}

#[test]
fn a_web_page_is_no_bucket_and_the_files_go_on_waiting() {
    let page = ([("etag", "\"1\"")], axum::response::Html("<!doctype html>"));
    let url = serve(axum::Router::new().fallback(async move || page));
    let env = [UPLOAD, ("AWS_ENDPOINT_URL", &url)];
    let machine = S3::start().machine();
    visit(&machine, "a", &env);

    assert_has(
        &machine.expect(1, &["flush", "--timeout", "2s"], &env),
        &["not delivered"],
    );
    assert_has(
        &machine.expect(2, &["list", "--dir", URL], &env),
        &["web page"],
    );
}

#[test]
fn untidy_variables_are_trimmed_or_named() {
    let machine = S3::start().machine();
    let list = ["list", "--dir", URL];
    machine.expect(
        0,
        &list,
        &[("AWS_ACCESS_KEY_ID", "tester\n"), ("AWS_SESSION_TOKEN", "")],
    );

    for variable in [
        ("AWS_ENDPOINT_URL", "127.0.0.1:1"),
        ("AWS_SESSION_TOKEN", "hunter2\nhunter2"),
        ("AWS_REGION", "\"eu west\""),
    ] {
        let said = machine.expect(2, &list, &[variable]);
        assert_has(&said, &[variable.0]);
        assert!(!said.contains("hunter2"));
    }
}
