//! One session that two processes served.

use crate::support::*;

const IDENTITY: (&str, &str) = ("authorization", "Bearer of-one-caller");

#[test]
fn steps_are_in_order_of_time_and_each_replica_has_its_own_state() {
    let sandbox = Sandbox::new();
    let start = |pod: &str| {
        let resource = format!("k8s.pod.name={pod}");
        let env = [
            ("FIXTURE_HTTP", "stateless"),
            ("MCP_TRACE_SESSION_KEY", "shared by the replicas"),
            ("OTEL_RESOURCE_ATTRIBUTES", &resource),
        ];
        let mut server = sandbox.spawn(FIXTURE, &["http"], &env);
        let url = server.line().unwrap();
        (server, url)
    };
    let replicas = [start("web-1"), start("web-2")];

    for (n, replica) in [0, 0, 1, 0, 1].into_iter().enumerate() {
        let (_, url) = &replicas[replica];
        let answer = http(
            "POST",
            url,
            &[IDENTITY],
            call_message(n, "step", json!({"n": n})),
        );
        assert_eq!(answer.status, 200, "{}", answer.body);
    }
    wait_until("each call has its response", || {
        sandbox
            .calls()
            .iter()
            .filter(|call| call.end_time.is_some())
            .count()
            == 5
    });

    let session = sandbox.session("last");
    let timeline = items(&session["timeline"]);
    assert_eq!(timeline[0]["name"], "session.start");
    let mut writers = Vec::new();
    for step in timeline
        .iter()
        .filter(|step| step["name"] == "state counter")
    {
        writers.push(step["writer"].as_str().unwrap());
    }
    let [first, second] = [writers[0], writers[2]];
    assert_ne!(first, second);
    assert_eq!(writers, [first, first, second, first, second]);

    let text = sandbox.text(&["reconstruct"]);
    assert_has(
        &text,
        &["(web-1)", "(web-2)", "n: 0 → 1", "n: 1 → 3", "n: 2 → 4"],
    );
    assert!(!text.contains("1 → 2") && !text.contains("3 → 4"), "{text}");
    assert_eq!(sandbox.json(&["state"])["counter"]["arguments"]["n"], 4);

    sandbox.text(&["reconstruct", "--format", "json", "-o", "printed.json"]);
    assert_eq!(
        sandbox.session("printed.json")["timeline"],
        session["timeline"]
    );
}
