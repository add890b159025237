//! Past one machine: containers, a bucket as the store, replicas, and sessions that others hold.
//! The bucket here is a stand-in that can fail on cue. `tests/interop` has SeaweedFS.

mod backend;
mod flush;
mod folders;
mod foreign;
mod formats;
mod looking_after;
mod printed;
mod reading;
mod replicas;
mod s3;
mod uploads;

use crate::support::*;

/// Runs a server that answers one `echo` with this tag, and ends well.
fn visit(sandbox: &Sandbox, tag: &str, env: Env<'_>) {
    let mut server = sandbox.server("stdio", env);
    server.call("echo", json!({"tag": tag}));
    server.close();
}

/// The tags of the calls in a store, sorted.
#[track_caller]
fn tags_in(sandbox: &Sandbox, store: &str) -> Vec<String> {
    let listed = sandbox.json(&["calls", "--dir", store, "--limit", "1000"]);
    let mut tags = Vec::new();
    for call in items(&listed["calls"]) {
        tags.extend(call["arguments"]["tag"].as_str().map(String::from));
    }
    tags.sort();
    tags
}
