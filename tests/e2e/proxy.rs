//! `run`, the proxy for stdio and for HTTP.

use mcp_trace_core::record::Kind;

use crate::support::*;

const UNTAPPED: [(&str, &str); 2] = [("FIXTURE_TAP", "off"), ("FIXTURE_SUBSCRIBER", "none")];

#[test]
fn bytes_stderr_and_the_exit_status_pass_through() {
    let sandbox = Sandbox::new();
    let input = [
        crate::protocol::odd_lines().join(&b"\r\n"[..]),
        b"no newline".into(),
    ]
    .concat();
    std::fs::write(sandbox.path("input"), &input).unwrap();
    sandbox.store().create_temporary().unwrap();
    let mut proxy = sandbox.command(CLI, &["run", "--name", "cat", "--", FIXTURE, "cat"], &[]);
    let output = proxy
        .stdin(std::fs::File::open(sandbox.path("input")).unwrap())
        .output()
        .unwrap();
    assert_eq!(
        (output.stdout, output.stderr, output.status.code()),
        (input, b"oh no".into(), Some(7))
    );
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &["cat\n", "STDERR oh no", "the server exited with code 7"],
    );
}

#[cfg(unix)]
#[test]
fn signals_pass_through_and_a_death_is_recorded_with_its_cause() {
    use std::os::unix::process::ExitStatusExt;

    let sandbox = Sandbox::new();
    let start = || {
        sandbox
            .spawn(
                CLI,
                &["run", "--", FIXTURE, "stdio"],
                &[UNTAPPED[0], UNTAPPED[1], ("MCP_TRACE_WATCH", "echo")],
            )
            .greeted()
    };
    let mut proxy = start();
    proxy.call("echo", json!({"password": "p", "n": 1}));
    assert_eq!(proxy.terminate().signal(), Some(15));
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &[
            "lab\n",
            "ended: the server was killed by signal 15",
            r#"Δ echo = {"n":1,"password":"[masked]"}"#,
        ],
    );
    assert!(
        sandbox
            .rows()
            .iter()
            .all(|row| row.service_name.as_deref() == Some("lab"))
    );

    let mut proxy = start();
    proxy.call("die", json!({}));
    assert_eq!(proxy.close().signal(), Some(6));
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &[
            "killed during step 5 (die): the server was killed by signal 6 (SIGABRT)",
            "STDERR dying",
        ],
    );
}

#[test]
fn a_server_with_its_own_tap_adds_its_state_and_is_not_recorded_twice() {
    let sandbox = Sandbox::new();
    let mut proxy = sandbox
        .spawn(CLI, &["run", "--", FIXTURE, "game"], &[])
        .greeted();
    proxy.quest();
    assert!(proxy.close().success());

    let sessions = sandbox.json(&["list", "--all"]);
    let rows = sandbox.rows();
    assert_eq!(
        (
            items(&sessions["sessions"]).len(),
            sandbox.calls().len(),
            &sandbox.json(&["state"])["world"]["gold"]
        ),
        (1, 8, &json!(100))
    );
    assert!(
        rows.iter()
            .filter(|row| row.kind == Kind::State)
            .all(|state| rows
                .iter()
                .any(|call| call.is_call() && Some(call.key.span) == state.parent_span_id))
    );
    assert_has(
        &sandbox.text(&["replay", "last", "--", FIXTURE, "game"]),
        &["100% match"],
    );

    let line = |flags: &[&str]| {
        sandbox
            .text(&[&["reconstruct"], flags].concat())
            .lines()
            .find(|line| line.contains("You find"))
            .map(String::from)
    };
    assert_eq!(
        line(&["--only", "take"]).unwrap(),
        line(&[]).unwrap(),
        "a step keeps its number in a part of the session"
    );

    let (_server, upstream) = crate::http::start(&sandbox, &[]);
    let proxy = sandbox.spawn(CLI, &["run", "--url", &upstream, "--listen", "0"], &[]);
    crate::http::call_stateless(&proxy.announced_url(), "echo", json!({}), &[]);
    crate::http::call_stateless(
        &upstream,
        "echo",
        json!({}),
        &[("mcp-trace-proxy", "guessed")],
    );
    assert_eq!(
        sandbox
            .calls()
            .iter()
            .filter(|call| call.is_over_http())
            .count(),
        2
    );
}

#[test]
fn the_http_proxy_records_an_untapped_server() {
    let sandbox = Sandbox::new();
    let (mut server, upstream) = crate::http::start(&sandbox, &UNTAPPED);
    let mut proxy = sandbox.spawn(CLI, &["run", "--url", &upstream, "--listen", "0"], &[]);
    let url = proxy.announced_url();
    let session = crate::http::open_session(&url);
    let call = |headers: Env<'_>| {
        http(
            "POST",
            &url,
            &[&[("mcp-session-id", &*session)], headers].concat(),
            call_message(1, "echo", json!({"a": 1})),
        )
    };
    assert_has(&call(&[]).body, &[r#"{\"a\":1}"#]);
    assert_eq!(call(&[("host", "evil.example")]).status, 403);

    server.kill();
    assert_eq!(call(&[]).status, 502);
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &["lab 1.0", "3 calls, 2 errors", "cannot reach"],
    );

    #[cfg(unix)]
    {
        assert!(proxy.terminate().success());
        assert_has(&sandbox.text(&["reconstruct"]), &["the proxy was stopped"]);
    }
    proxy.kill();
}

#[test]
fn the_http_proxy_records_a_call_that_is_refused_before_its_body_has_come() {
    use std::io::{BufRead, BufReader, Write};
    let sandbox = Sandbox::new();
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", upstream.local_addr().unwrap());
    std::thread::spawn(move || {
        let (stream, _) = upstream.accept().unwrap();
        let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let _end_of_head = lines.find(String::is_empty);
        (&stream)
            .write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        // Reading on keeps the connection open until the proxy closes it.
        lines.count()
    });
    let proxy = sandbox.spawn(CLI, &["run", "--url", &url, "--listen", "0"], &[]);
    let proxy_url = proxy.announced_url();
    let address = proxy_url.split('/').nth(2).unwrap();
    let mut client = std::net::TcpStream::connect(address).unwrap();
    let body = call_message(1, "echo", json!({})).to_string();
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\naccept: text/event-stream\r\ncontent-type: application/json";
    write!(client, "{head}\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
    let status_line = BufReader::new(&client).lines().next().unwrap().unwrap();
    assert_has(&status_line, &["401"]);

    client.write_all(body.as_bytes()).unwrap();
    wait_until("the call is recorded with its refusal", || {
        let calls = sandbox.calls();
        calls.len() == 1 && calls[0].error_type.as_deref() == Some("401")
    });
}

#[test]
fn the_proxy_ends_with_its_server_though_a_helper_keeps_its_output_open() {
    let sandbox = Sandbox::new();
    let arguments = ["run", "--", FIXTURE, "blocking"];
    let mut proxy = sandbox.spawn(CLI, &arguments, &[]).greeted();
    assert_eq!(proxy.call("leave_helper", json!({})), "started");
    wait_until("the helper logs", || proxy.stderr().contains("tick"));

    proxy.child.stdin = None;
    wait_until("the proxy ends", || {
        proxy.child.try_wait().unwrap().is_some()
    });
    assert!(proxy.close().success());
    assert_eq!(sandbox.session("last")["status"], "ended");
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_proxy_whose_client_does_not_read_the_last_replies() {
    let sandbox = Sandbox::new();
    let script = "echo $$ >pids; head -c 100000 /dev/zero; touch written";
    let mut proxy = sandbox.spawn(CLI, &["run", "--", "sh", "-c", script], &[]);
    wait_until("the server has ended", || {
        sandbox.path("written").exists() && !any_is_running(&sandbox.path("pids"))
    });
    assert!(!proxy.terminate().success());
}

#[test]
fn a_server_that_the_proxied_one_starts_records_a_session_of_its_own() {
    let sandbox = Sandbox::new();
    let arguments = ["run", "--", &sandbox.launcher()];
    let mut proxy = sandbox.spawn(CLI, &arguments, &[]).greeted();
    assert_has(&proxy.call("delegate", json!({"n": 17})), &["17"]);
    assert!(proxy.close().success());

    let calls = sandbox.calls();
    let tools: Vec<_> = calls.iter().map(|call| call.tool.as_deref()).collect();
    assert_eq!(tools, [Some("delegate"), Some("echo")]);
    assert_ne!(calls[0].session(), calls[1].session());
}

/// On Unix a client signals the proxy, which passes that on.
#[cfg(windows)]
#[test]
fn killing_the_proxy_ends_a_server_behind_a_launcher() {
    let sandbox = Sandbox::new();
    let arguments = ["run", "--", &sandbox.launcher()];
    let mut proxy = sandbox.spawn(CLI, &arguments, &[LINGER]).greeted();
    assert!(sandbox.has_lingering_server());

    proxy.kill();
    wait_until("the server is gone", || !sandbox.has_lingering_server());
}

#[test]
fn stats_and_a_part_of_the_timeline_agree_with_the_whole_where_two_processes_wrote_it() {
    let sandbox = Sandbox::new();
    let mut proxy = sandbox
        .spawn(CLI, &["run", "--", FIXTURE, "stdio"], &[])
        .greeted();
    for n in [0, 1, 2, 2, 2, 2, 2] {
        proxy.call("step", json!({"n": n}));
    }
    proxy.call("die", json!({"how": "abort"}));
    proxy.close();
    let session = sandbox.session("last");
    let first = items(&session["timeline"])
        .iter()
        .find(|step| step["message"]["params"]["arguments"]["n"] == 2);
    let unusual = sandbox.json(&["stats"])["unusual"].take();
    assert_eq!(
        items(&unusual)
            .iter()
            .find(|finding| finding["kind"] == "loop")
            .unwrap()["step"],
        first.unwrap()["step"]
    );
    assert_has(
        &sandbox.text(&["reconstruct", "--only", "step"]),
        &["killed during a call that is not shown"],
    );
    assert_has(
        &sandbox.expect(
            2,
            &["reconstruct", "http://localhost/trace/abcdef0123456789"],
            &[],
        ),
        &["--backend"],
    );
}
