//! The size of an exported page.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// The bytes of the page of a session that has 45 KB of state, and whose every call changes one value
/// and sets a marker.
fn page_bytes(calls: u64) -> u64 {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    let shelves = (0..1500).map(|shelf| (format!("shelf {shelf}"), json!({"lamps": shelf % 7})));
    server.call("spread", Value::from_iter(shelves));
    for _ in 0..calls {
        server.call("step", json!({}));
    }
    server.close();

    sandbox.text(&["export", "-o", "session.html"]);
    sandbox.path("session.html").metadata().unwrap().len()
}

#[test]
fn a_call_costs_the_same_however_large_the_state_is_that_it_leaves_alone() {
    let bytes_of_a_call = (page_bytes(60) - page_bytes(10)) / 50;
    assert!(bytes_of_a_call < 5000, "{bytes_of_a_call}");
}
