//! The JSON and the exit codes of the commands and the viewer, for the format-1 fixtures.

use serde_json::Map;

use super::recordings::{assert_as_released, program};
use super::sandbox_with_fixtures;
use crate::support::*;

/// The sessions of the fixtures' `store`.
const FINISHED: &str = "3eb25fd512db36ac";
const KILLED: &str = "d64060717225f8b4";

/// The exit code and stdout of a command. A line's word `FIXTURE` stands for the fixture server.
fn run(sandbox: &Sandbox, line: &str, env: Env<'_>) -> Ran {
    let arguments: Vec<&str> = line
        .split(' ')
        .map(|word| if word == "FIXTURE" { FIXTURE } else { word })
        .collect();
    run_arguments(sandbox, &arguments, env)
}

fn run_arguments(sandbox: &Sandbox, arguments: &[&str], env: Env<'_>) -> Ran {
    Ran::of(sandbox.command(&program(), arguments, env))
}

#[track_caller]
fn parse(text: &str, ran: &Ran) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}\n{}{}", ran.out, ran.err))
}

#[track_caller]
fn as_document(ran: &Ran) -> Value {
    json!({"exit": ran.code, "json": parse(&ran.out, ran)})
}

#[track_caller]
fn as_lines(ran: &Ran) -> Value {
    let lines: Vec<Value> = ran.out.lines().map(|line| parse(line, ran)).collect();
    json!({"exit": ran.code, "lines": lines})
}

/// Runs a command that prints one document, on fixtures that no other command has touched.
#[track_caller]
fn check(name: &str, line: &str, varying: &[&str]) {
    let ran = run(&sandbox_with_fixtures(), line, &[]);
    assert_as_released(name, &as_document(&ran), varying);
}

#[test]
fn list() {
    check("list", "list --format json", &[]);
    check(
        "list-filtered",
        "list --errors --user u1 --limit 1 --format json",
        &[],
    );
    check(
        "list-busy",
        "list --all --dir busy-store --format json",
        &[],
    );
}

#[test]
fn calls() {
    check("calls", "calls --format json", &[]);
    check(
        "calls-filtered",
        "calls --only go --grep vault --status error --format json",
        &[],
    );
}

#[test]
fn calls_that_are_followed() {
    let sandbox = sandbox_with_fixtures();
    let arguments = ["calls", "--follow", "--limit", "1", "--format", "json"];
    let mut follower = sandbox.spawn(&program(), &arguments, &[]);
    let call = serde_json::from_str(&follower.line().unwrap()).unwrap();
    assert_as_released("calls-follow", &call, &[]);
}

#[test]
fn stats() {
    check(
        "stats",
        "stats --format json",
        &["json/store/dir", "json/store/bytes"],
    );
}

#[test]
fn status() {
    // The store's size follows the files that this release writes into it.
    check(
        "status",
        "status --format json",
        &["json/dir", "json/bytes"],
    );
}

#[test]
fn reconstruct() {
    check(
        "reconstruct-finished",
        &format!("reconstruct {FINISHED} --format json"),
        &[],
    );
    check(
        "reconstruct-killed",
        &format!("reconstruct {KILLED} --format json"),
        &[],
    );
    check(
        "reconstruct-busy",
        "reconstruct --dir busy-store --format json",
        &[],
    );
    check(
        "reconstruct-errors",
        "reconstruct finished.json --errors --format json",
        &[],
    );
    check(
        "reconstruct-part",
        "reconstruct finished.json --from 16 --to 16 --format json",
        &[],
    );
}

#[test]
fn state() {
    check("state", &format!("state {FINISHED} --format json"), &[]);
    check("state-at", "state finished.json --at 9 --name world", &[]);
    check(
        "state-killed",
        &format!("state {KILLED} --format json"),
        &[],
    );
}

#[test]
fn diff() {
    check(
        "diff",
        &format!("diff {FINISHED} {KILLED} --format json"),
        &[],
    );
    check(
        "diff-equal",
        &format!("diff {FINISHED} finished.json --format json"),
        &[],
    );
}

#[test]
fn export_as_json() {
    // The release exports these sessions exactly as the fixtures have them.
    for (session, file) in [(FINISHED, "finished.json"), (KILLED, "killed.json")] {
        let sandbox = sandbox_with_fixtures();
        let released = serde_json::from_slice(&std::fs::read(sandbox.path(file)).unwrap()).unwrap();
        let ran = run(&sandbox, &format!("export {session}"), &[]);
        assert_eq!(
            super::comparison::breaches(&released, &parse(&ran.out, &ran)),
            [""; 0]
        );
    }
}

#[test]
fn export_as_json_lines() {
    let ran = run(
        &sandbox_with_fixtures(),
        "export --dir busy-store --format jsonl",
        &[],
    );
    assert_as_released("export-jsonl", &as_lines(&ran), &[]);
}

/// Turns OTLP's lists of attributes into objects, so that a new attribute passes as a new key does.
fn key_attributes(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                key_attributes(item);
            }
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                key_attributes(member);
            }
            if let Some(attributes) = members.get_mut("attributes") {
                let mut by_key = Map::new();
                for attribute in items(attributes) {
                    let key = attribute["key"].as_str().unwrap();
                    by_key.insert(key.into(), attribute["value"].clone());
                }
                *attributes = by_key.into();
            }
        }
        _ => {}
    }
}

#[test]
fn export_as_otlp() {
    let line = format!("export {KILLED} --format otlp");
    let mut export = as_lines(&run(&sandbox_with_fixtures(), &line, &[]));
    key_attributes(&mut export);
    let our_version = "lines/*/resourceSpans/*/scopeSpans/*/scope/version";
    assert_as_released("export-otlp", &export, &[our_version]);
}

#[test]
fn replay() {
    let varying = ["json/session", "json/steps/*/duration_ms"];
    check(
        "replay-routine",
        "replay routine.yaml --format json -- FIXTURE game",
        &varying,
    );
    check(
        "replay-dry-run",
        "replay finished.json --dry-run --format json",
        &[],
    );

    // The handshake follows the SDK's release, so only the calls are compared.
    let line = "replay finished.json --only tools/call --format json -- FIXTURE game";
    let ran = run(&sandbox_with_fixtures(), line, &[("FIXTURE_TREASURE", "5")]);
    assert_as_released("replay-mismatch", &as_document(&ran), &varying);
}

#[test]
fn mock() {
    let sandbox = sandbox_with_fixtures();
    let mut mock = sandbox.spawn(&program(), &["mock", "finished.json"], &[]);
    let replies = json!({
        "initialize": mock.request("initialize", handshake()),
        "recorded": mock.request("tools/call", json!({"name": "take", "arguments": {"item": "lamp"}})),
        "unknown": mock.request("tools/call", json!({"name": "fly", "arguments": {}})),
    });
    let wording = ["unknown/error/message", "unknown/result/content/*/text"];
    assert_as_released("mock", &replies, &wording);
}

#[test]
fn server() {
    let sandbox = Sandbox::new();
    let started = run(&sandbox, "server start game -- FIXTURE game", &[]);
    assert_eq!(started.code, 0, "{}", started.err);
    let result = run(&sandbox, "server call game look --format json", &[]);
    let failure = run(
        &sandbox,
        r#"server call game go {"direction":"up"} --format json"#,
        &[],
    );
    let tools = run(&sandbox, "server call game --format json", &[]);
    let servers = run(&sandbox, "server list --format json", &[]);
    // Before any comparison, so that a failed one leaves no server behind.
    run(&sandbox, "server stop game", &[]);

    // The rest of a tool's definition is the server's, and follows the SDK's release.
    let mut tools = as_document(&tools);
    let first_name = tools["json"]["tools"][0]["name"].take();
    tools["json"]["tools"] = json!([{"name": first_name}]);

    let outputs = json!({
        "result": as_document(&result),
        "failure": as_document(&failure),
        "tools": tools,
        "list": as_document(&servers),
    });
    let varying = [
        "list/json/servers/*/pid",
        "list/json/servers/*/port",
        "list/json/servers/*/session",
        "list/json/servers/*/uptime",
    ];
    assert_as_released("server", &outputs, &varying);
}

struct RunningViewer {
    _process: Peer,
    link: String,
}

impl RunningViewer {
    fn start(sandbox: &Sandbox) -> Self {
        let mut process = sandbox.spawn(&program(), &["ui", "--no-open", "--port", "0"], &[]);
        let link = process.line().unwrap();
        Self {
            _process: process,
            link,
        }
    }

    /// Takes a route with its query, such as `session?ref=last`.
    fn get(&self, route: &str) -> Value {
        let url = self.link.replace("/?", &format!("/api/{route}&"));
        let answer = http("GET", &url, &[], "");
        let body: Value = serde_json::from_str(&answer.body).unwrap();
        json!({"status": answer.status, "json": body})
    }
}

#[test]
fn viewer() {
    let sandbox = sandbox_with_fixtures();
    let viewer = RunningViewer::start(&sandbox);
    let answers = json!({
        "sessions": viewer.get("sessions?search="),
        "search": viewer.get("sessions?search=d173e57369f56fa441a249d9ac5275a7"),
        "finished": viewer.get(&format!("session?ref={FINISHED}")),
        "killed": viewer.get(&format!("session?ref={KILLED}")),
        "call": viewer.get(&format!("step?ref={FINISHED}&step=13")),
        "failed call": viewer.get(&format!("step?ref={FINISHED}&step=11")),
        "last call": viewer.get(&format!("step?ref={KILLED}&step=18")),
        "payload": viewer.get(&format!("payload?ref={FINISHED}&step=13&part=response")),
        "diff": viewer.get(&format!("diff?a={FINISHED}&b={KILLED}")),
        "no such step": viewer.get(&format!("step?ref={FINISHED}&step=999")),
    });
    let varying = [
        "sessions/json/dir",
        "search/json/dir",
        "no such step/json/error",
    ];
    assert_as_released("viewer", &answers, &varying);
}

/// This route counts back from the present, so it needs a fresh session.
#[test]
fn viewer_of_tools() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    server.call("fail", json!({}));
    server.close();

    let varying = [
        "json/from",
        "json/stats/store/*",
        "json/stats/tools/*/mean_ms",
        "json/stats/tools/*/p50_ms",
        "json/stats/tools/*/p95_ms",
        "json/stats/tools/*/max_ms",
        "json/stats/tools/*/bytes",
        "json/stats/tools/*/histogram/*",
        "json/stats/tools/*/series/*/time",
        "json/stats/tools/*/series/*/mean_ms",
        "json/stats/tools/*/series/*/max_ms",
    ];
    let answer = RunningViewer::start(&sandbox).get("tools?hours=1");
    assert_as_released("viewer-tools", &answer, &varying);
}

#[test]
#[ignore = "needs duckdb on the PATH; tests/interop/run runs it"]
fn sql() {
    let sandbox = sandbox_with_fixtures();
    let first_row = |view: &str, format: &str| {
        let query = format!("SET TimeZone = 'UTC'; FROM {view} ORDER BY ALL LIMIT 1");
        run_arguments(&sandbox, &["sql", "--format", format, &query], &[])
    };

    let mut outputs = json!({"jsonl": as_lines(&first_row("sessions", "jsonl"))});
    for view in [
        "spans",
        "sessions",
        "interactions",
        "tool_calls",
        "state_changes",
        "events",
    ] {
        outputs[view] = as_document(&first_row(view, "json"));
    }
    assert_as_released("sql", &outputs, &[]);
}
