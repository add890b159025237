//! What the viewer's server answers, and what an exported page holds. The page itself is tested in a
//! browser, by `tests/interop/test_viewer.py`.

mod export;
mod history;
mod one_truth;
mod steps;

use serde_json::Value;

use crate::support::{Answer, CLI, Peer, Sandbox, http};

struct Viewer {
    _process: Peer,
    link: String,
}

impl Viewer {
    fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let arguments = [&["ui", "--no-open", "--port", "0"], arguments].concat();
        let mut process = sandbox.spawn(CLI, &arguments, &[]);
        let line = process.line().unwrap();
        Self {
            _process: process,
            link: line.split('#').next().unwrap().into(),
        }
    }

    /// Takes a path with its query, such as `api/session?ref=last`.
    fn ask(&self, route: &str) -> Answer {
        let url = self.link.replace("/?", &format!("/{route}&"));
        http("GET", &url, &[], "")
    }

    #[track_caller]
    fn get(&self, route: &str) -> Value {
        let answer = self.ask(route);
        assert_eq!(answer.status, 200, "{route}: {}", answer.body);
        serde_json::from_str(&answer.body).unwrap()
    }
}
