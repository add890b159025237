//! `--backend` with each command that takes a `REF`, on a machine whose store is empty.

use crate::otlp::{TENANT, tempo};
use crate::support::*;

struct Elsewhere {
    /// The machine that recorded it.
    origin: Sandbox,
    trace: String,
    url: String,
}

impl Elsewhere {
    fn quest() -> Self {
        let origin = Sandbox::new();
        origin.play(&[]);
        Self::of(origin)
    }

    fn of(origin: Sandbox) -> Self {
        Self {
            trace: origin.calls()[1].key.trace.to_string(),
            url: tempo(origin.rows(), usize::MAX),
            origin,
        }
    }

    fn command<'a>(&'a self, name: &'a str, more: &[&'a str]) -> Vec<&'a str> {
        let lookup = [
            name,
            &self.trace,
            "--backend",
            &self.url,
            "--header",
            TENANT,
        ];
        [&lookup, more].concat()
    }
}

#[test]
fn export_state_and_diff_say_what_they_say_of_the_store() {
    let quest = Elsewhere::quest();
    let sandbox = Sandbox::new();
    for (name, more) in [("export", &["--format", "routine"][..]), ("state", &[])] {
        let local = quest.origin.text(&[&[name, &quest.trace], more].concat());
        assert_eq!(sandbox.text(&quest.command(name, more)), local);
    }

    assert_eq!(
        sandbox.json(&quest.command("export", &[])),
        quest.origin.json(&["export"])
    );

    sandbox.play(&[]);
    sandbox.text(&quest.command("diff", &["last"]));
    let changed = sandbox.play(&[("FIXTURE_TREASURE", "5")]);
    assert_has(
        &sandbox.expect(1, &quest.command("diff", &[&changed]), &[]),
        &["5 gold"],
    );
}

#[test]
fn it_is_replayed_mocked_and_shown_in_the_viewer() {
    let quest = Elsewhere::quest();
    let sandbox = Sandbox::new();
    sandbox.text(&quest.command("replay", &["--yes", "--", FIXTURE, "game"]));

    let mut mock = sandbox
        .spawn(CLI, &quest.command("mock", &[]), &[])
        .greeted();
    assert_has(
        &mock.call("take", json!({"item": "treasure"})),
        &["100 gold"],
    );

    let mut viewer = sandbox.spawn(
        CLI,
        &quest.command("ui", &["--no-open", "--port", "0"]),
        &[],
    );
    let link = viewer.line().unwrap();
    let api = link.replace("/?", &format!("/api/session?ref={}&", quest.trace));
    assert_has(
        &http("GET", &api, &[], "").body,
        &[&quest.origin.last_id(), "The vault is locked"],
    );
}

#[test]
fn a_crash_is_reproduced() {
    let origin = Sandbox::new();
    let mut server = origin.server("stdio", &[]);
    server.call("echo", json!({}));
    server.call("die", json!({}));
    server.close();
    let crash = Elsewhere::of(origin);

    let sandbox = Sandbox::new();
    sandbox.text(&crash.command(
        "reproduce",
        &["--yes", "-o", "crash.yaml", "--", FIXTURE, "stdio"],
    ));
    let routine = std::fs::read_to_string(sandbox.path("crash.yaml")).unwrap();
    assert!(
        routine.contains("die") && !routine.contains("echo"),
        "{routine}"
    );
}

#[test]
fn a_header_for_the_server_does_not_go_to_the_back_end() {
    let quest = Elsewhere::quest();
    let sandbox = Sandbox::new();
    let mut server = sandbox.spawn(FIXTURE, &["http"], &[]);
    let url = server.line().unwrap();

    let refused = sandbox.expect(2, &quest.command("replay", &["--yes", "--url", &url]), &[]);
    assert_has(&refused, &["401", "--backend-header"]);
    let with_both = ["--yes", "--url", &url, "--backend-header", TENANT];
    sandbox.expect(1, &quest.command("replay", &with_both), &[]);
}
