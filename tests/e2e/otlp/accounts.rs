//! A backlog goes only to its own account, and outlives what an operator can mend.

use mcp_trace_core::record::Record;

use super::receiver::{Receiver, Reply};
use crate::support::*;

struct Account<'a> {
    sandbox: &'a Sandbox,
    receiver: &'a Receiver,
    service: &'a str,
    headers: &'a str,
}

impl Account<'_> {
    fn start_server(&self) -> Peer {
        let env = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*self.receiver.url),
            ("OTEL_EXPORTER_OTLP_HEADERS", self.headers),
            ("OTEL_SERVICE_NAME", self.service),
        ];
        self.sandbox.server("stdio", &env)
    }

    fn leave_backlog(&self) {
        self.receiver.state.lock().unwrap().is_down = true;
        let mut server = self.start_server();
        server.call("echo", json!({}));
        server.kill();
    }

    /// Runs a server that makes no call, and returns whether it sent the backlog.
    fn sends_backlog(&self) -> bool {
        self.receiver.start_over_with(Vec::new());
        let mut server = self.start_server();
        // A round that sends this server's own spans goes on to look for backlogs.
        wait_until("its own spans arrive", || !self.receiver.rows().is_empty());
        server.close();
        self.receiver.wait_for_end().iter().any(Record::is_call)
    }
}

/// The status of the first writer, whose journal the test is about.
fn dead_writer(sandbox: &Sandbox) -> Value {
    let mut writers = items(&sandbox.json(&["status"])["writers"]).to_vec();
    writers.sort_by_key(|writer| writer["started"].to_string());
    writers.remove(0)
}

#[test]
fn a_backlog_waits_for_its_own_service_and_credentials() {
    let own = Account {
        sandbox: &Sandbox::new(),
        receiver: &Receiver::start(),
        service: "shop",
        headers: "x-api-key=old,x-team=a",
    };
    own.leave_backlog();

    assert!(
        !Account {
            service: "mail",
            ..own
        }
        .sends_backlog()
    );
    assert!(
        !Account {
            headers: "x-api-key=new,x-team=a",
            ..own
        }
        .sends_backlog()
    );
    assert!(!Account { headers: "", ..own }.sends_backlog());
    assert_eq!(
        dead_writer(own.sandbox)["backlog_waits_for"],
        "same_credentials"
    );
    assert!(
        Account {
            headers: "X-Team=a,x-api-key=old",
            ..own
        }
        .sends_backlog()
    );
}

#[test]
fn after_a_rotation_status_names_the_step_that_releases_a_backlog() {
    let old = Account {
        sandbox: &Sandbox::new(),
        receiver: &Receiver::start(),
        service: "shop",
        headers: "x-api-key=old",
    };
    let new = Account {
        headers: "x-api-key=new",
        ..old
    };
    old.leave_backlog();
    old.receiver.start_over_with(Vec::new());
    let mut server = new.start_server();
    wait_until("it says that spans wait", || {
        server.stderr().contains("other credentials")
    });
    server.close();

    let writer = dead_writer(old.sandbox);
    let id = writer["id"].as_str().unwrap();
    let status = old.sandbox.text(&["status"]);
    assert_has(
        &status,
        &["the same credentials", &format!("mcp-trace release {id}")],
    );
    assert_has(
        &old.sandbox.expect(2, &["release", "mail"], &[]),
        &["has left a backlog"],
    );
    assert_has(&old.sandbox.text(&["release", id]), &["Released", "shop"]);

    assert!(
        !Account {
            service: "mail",
            ..new
        }
        .sends_backlog()
    );
    assert!(new.sends_backlog());
}

#[test]
fn a_backlog_of_the_first_release_goes_to_no_account_unasked() {
    let own = Account {
        sandbox: &Sandbox::new(),
        receiver: &Receiver::start(),
        service: "shop",
        headers: "x-api-key=a",
    };
    own.leave_backlog();
    // The header as that release wrote it. A fixture cannot have this test's port.
    let journal = own
        .sandbox
        .path("store/journal")
        .join(dead_writer(own.sandbox)["id"].as_str().unwrap());
    let text = std::fs::read_to_string(journal.join("header.json")).unwrap();
    let mut header: Value = serde_json::from_str(&text).unwrap();
    header["format"] = json!(1);
    header["otlp"]
        .as_object_mut()
        .unwrap()
        .remove("account")
        .unwrap();
    std::fs::write(journal.join("header.json"), header.to_string()).unwrap();

    assert!(!own.sends_backlog());
    assert_eq!(
        dead_writer(own.sandbox)["backlog_waits_for"],
        "no_credentials"
    );
    assert!(Account { headers: "", ..own }.sends_backlog());
}

#[cfg(unix)]
#[test]
fn two_proxied_servers_whose_files_have_one_name_are_two_services() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let start = |folder: &str| {
        let script = format!("{folder}/index.sh");
        std::fs::create_dir_all(sandbox.path(folder)).unwrap();
        std::fs::write(
            sandbox.path(&script),
            format!("FIXTURE_TAP=off MCP_TRACE_CAPTURE=off exec {FIXTURE}"),
        )
        .unwrap();
        let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url)];
        sandbox
            .spawn(CLI, &["run", "--", "sh", &script], &env)
            .greeted()
    };
    receiver.state.lock().unwrap().is_down = true;
    let mut shop = start("shop");
    shop.call("echo", json!({}));
    shop.close();

    receiver.start_over_with(Vec::new());
    let mut bank = start("bank");
    wait_until("its own spans arrive", || !receiver.rows().is_empty());
    bank.close();
    assert_has(&bank.stderr(), &["recording MCP traffic"]);
    assert!(!receiver.wait_for_end().iter().any(Record::is_call));

    let _shop = start("shop");
    wait_until("the backlog arrives", || {
        receiver.rows().iter().any(Record::is_call)
    });
}

#[test]
fn a_refusal_that_an_operator_can_mend_keeps_the_spans() {
    for status in [401, 403, 404, 408, 307] {
        let sandbox = Sandbox::new();
        let receiver = Receiver::start();
        receiver.start_over_with(vec![Reply::empty(status)]);
        let recorder = sandbox
            .builder()
            .otlp_endpoint(&receiver.url)
            .build()
            .unwrap();
        record_calls(&recorder, [("t".into(), json!({}), String::new())]);

        assert_eq!(receiver.wait_for_calls().len(), 1, "{status}");
        assert_eq!(recorder.counters().spans_rejected, 0);
    }
}

#[test]
fn the_count_of_refused_spans_outlives_the_journal() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let refusal = || Reply::saying(400, "who is MARKER12? And password=MARKER3");
    receiver.start_over_with((0..100).map(|_| refusal()).collect());
    let builder = sandbox.builder().otlp_endpoint(&receiver.url);
    let recorder = builder.otlp_header("x-team", "MARKER12").build().unwrap();
    record_calls(&recorder, [("t".into(), json!({}), String::new())]);
    recorder.shutdown();
    let refused = recorder.counters().spans_rejected;
    assert!(refused > 0);

    wait_until("the journal is gone", || {
        sandbox.text(&["list"]);
        files_below(&sandbox.path("store/journal")).is_empty()
    });
    assert_eq!(dead_writer(&sandbox)["counters"]["spans_rejected"], refused);
    assert_has(
        &sandbox.text(&["status"]),
        &[&format!("{refused} refused"), "who is [masked]"],
    );
    assert!(!holds(&bytes_below(&sandbox.path("store")), "MARKER"));
}

#[test]
fn the_notice_comes_once_for_each_service_and_again_when_payloads_leave() {
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let stderr_of = |service, endpoint| {
        let env = [
            ("OTEL_SERVICE_NAME", service),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
        ];
        let mut server = sandbox.server("stdio", &env);
        server.close();
        server.stderr()
    };

    assert_has(&stderr_of("shop", ""), &["recording MCP traffic of shop"]);
    assert_eq!(stderr_of("shop", ""), "");
    assert_has(&stderr_of("mail", ""), &["recording MCP traffic of mail"]);
    assert_has(
        &stderr_of("shop", &receiver.url),
        &[&format!("with its payloads to {}", receiver.url)],
    );
    assert_eq!(stderr_of("shop", &receiver.url), "");
}
