//! `server`, which keeps a stdio server alive between commands.

use crate::support::*;

/// Stops whatever a failing test leaves running.
struct Managed {
    sandbox: Sandbox,
}

impl Managed {
    fn new() -> Self {
        Self {
            sandbox: Sandbox::new(),
        }
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        let running = self.sandbox.json(&["server", "list"]);
        for server in items(&running["servers"]) {
            let name = server["serverName"].as_str().unwrap();
            self.sandbox.run_with(&["server", "stop", name], &[]);
        }
    }
}

#[test]
fn a_managed_server_keeps_its_state_between_commands_and_replays() {
    let managed = Managed::new();
    let sandbox = &managed.sandbox;
    // As people write it: with a byte order mark, a comment, a variable and a trailing comma.
    let launch = format!(r#""command": {FIXTURE:?}, "args": ["${{MODE:-game}}"]"#);
    let game = format!(r#"{{{launch}, "env": {{"FIXTURE_ENERGY": 1}},}}"#);
    let config = format!("\u{feff}{{\"mcpServers\": {{ // mine\r\n\"game\": {game}}}}}");
    std::fs::write(sandbox.path(".mcp.json"), config).unwrap();
    assert_has(
        &sandbox.expect(2, &["server", "start", "other"], &[]),
        &["has no server other", "game"],
    );
    assert_has(
        &sandbox.text(&["server", "start", "game", "--goal", "Get light"]),
        &["game is ready", "curl -H", "game.header"],
    );
    assert_has(
        &sandbox.text(&["server", "call", "game"]),
        &["take", "Pick an item up"],
    );

    std::fs::write(sandbox.path("lamp.json"), r#"{"item": "lamp"}"#).unwrap();
    assert_eq!(
        sandbox.text(&["server", "call", "game", "take", "@lamp.json"]),
        "You take the lamp.\n"
    );
    assert_eq!(
        sandbox.expect(
            1,
            &["server", "call", "game", "take", r#"{"item": "lamp"}"#],
            &[]
        ),
        "There is no lamp here.\n"
    );
    assert_has(
        &sandbox.expect(2, &["server", "call", "game", "take", "lamp"], &[]),
        &["must be a JSON object"],
    );

    sandbox.text(&["server", "mark", "game", "lit"]);

    let listed = &sandbox.json(&["server", "list"])["servers"][0];
    let url = format!("http://127.0.0.1:{}/tool/look", listed["port"]);
    let header = std::fs::read_to_string(sandbox.path("store/servers/game.header")).unwrap();
    let token = header.trim().split_once(": ").unwrap();
    let attempts: [Env<'_>; 4] = [
        &[],
        &[token, ("origin", "http://evil.example")],
        &[token, ("host", "evil.example")],
        &[token],
    ];
    assert_eq!(
        (
            attempts.map(|headers| http("POST", &url, headers, "{}").status),
            &listed["calls"],
            &listed["status"]
        ),
        ([401, 403, 403, 200], &json!(2), &json!("ok"))
    );

    assert_has(
        &sandbox.text(&["server", "stop", "game"]),
        &[
            listed["session"].as_str().unwrap(),
            "3 calls, 1 error",
            "Get light",
            "ended: stopped",
        ],
    );
    #[cfg(unix)]
    assert!(!is_running(&listed["pid"]));
    assert_eq!(
        sandbox.json(&["state", "last", "--at", "lit"])["world"]["inventory"],
        json!(["lamp"])
    );
    assert_has(
        &sandbox.text(&["replay", "last", "--", FIXTURE, "game"]),
        &["100% match"],
    );
}

#[test]
fn twenty_servers_start_at_once_and_a_name_is_taken_once() {
    let managed = Managed::new();
    let sandbox = &managed.sandbox;
    let start = |n: usize| {
        sandbox.spawn(
            CLI,
            &[
                "server",
                "start",
                &format!("s{}", n % 20),
                "--",
                FIXTURE,
                "blocking",
            ],
            &[("FIXTURE_ERA", ["", "stateless"][n % 2])],
        )
    };
    let mut starts: Vec<_> = (0..22).map(start).collect();
    let mut refused = Vec::new();
    for start in &mut starts {
        if !start.close().success() {
            refused.push(start.stderr());
        }
    }
    assert!(
        refused.len() == 2
            && refused
                .iter()
                .all(|refusal| refusal.contains("running already")),
        "{refused:?}"
    );
    assert_eq!(
        items(&sandbox.json(&["server", "list"])["servers"]).len(),
        20
    );
    assert!((0..20).all(|n| sandbox.text(&["server", "call", &format!("s{n}"), "step"]) == "1\n"));
}

#[test]
fn stopping_ends_a_server_that_lingers_behind_a_launcher() {
    let managed = Managed::new();
    let sandbox = &managed.sandbox;
    let start = ["server", "start", "slow", "--", &sandbox.launcher()];
    sandbox.expect(0, &start, &[LINGER]);
    assert_eq!(sandbox.text(&["server", "call", "slow", "step"]), "1\n");
    assert!(sandbox.has_lingering_server());

    sandbox.text(&["server", "stop", "slow"]);
    wait_until("the server is gone", || !sandbox.has_lingering_server());
}

#[cfg(unix)]
#[test]
fn a_dead_or_silent_server_and_a_killed_manager_leave_a_message_and_no_orphan() {
    use rustix::process::{Pid, Signal, kill_process};

    let managed = Managed::new();
    let sandbox = &managed.sandbox;
    let pids_are_gone = || !any_is_running(&sandbox.path("pids"));
    assert_has(
        &sandbox.expect(
            2,
            &[
                "server",
                "start",
                "a",
                "--",
                "sh",
                "-c",
                "echo no such module >&2; exit 4",
            ],
            &[],
        ),
        &["exited with code 4", "no such module"],
    );
    assert_has(
        &sandbox.expect(
            2,
            &[
                "server",
                "start",
                "a",
                "--timeout",
                "200ms",
                "--",
                "sh",
                "-c",
                "echo $$ >pids; exec sleep 600",
            ],
            &[],
        ),
        &["no answer to initialize"],
    );
    assert!(pids_are_gone());

    sandbox.text(&["server", "start", "a", "--", FIXTURE, "blocking"]);
    assert_has(
        &sandbox.expect(2, &["server", "call", "a", "die"], &[]),
        &["SIGABRT", "dying"],
    );

    wait_until("the manager has gone", || {
        sandbox
            .run_with(&["server", "call", "a", "step"], &[])
            .err
            .contains("no longer running: the server was killed")
    });
    wait_until("the name is free", || {
        !mcp_trace_exporter::files::is_locked(&sandbox.path("store/servers/a.lock"))
    });
    assert_eq!(sandbox.session("last")["status"], "killed");

    sandbox.text(&[
        "server",
        "start",
        "a",
        "--",
        "sh",
        "-c",
        &format!("echo $PPID >manager; sleep 600 & echo $! $$ >pids; exec '{FIXTURE}' blocking"),
    ]);
    let manager = std::fs::read_to_string(sandbox.path("manager")).unwrap();
    let manager = Pid::from_raw(manager.trim().parse().unwrap()).unwrap();
    kill_process(manager, Signal::KILL).unwrap();
    wait_until("its processes are gone", pids_are_gone);
    assert_has(
        &sandbox.expect(2, &["server", "stop", "a"], &[]),
        &["its manager was killed"],
    );
    assert_has(
        &sandbox.text(&["server", "list"]),
        &["No server is running"],
    );
}
