//! One test's temporary directory: its home, its working directory and its store.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use mcp_trace_core::record::Record;
use mcp_trace_exporter::encryption::{KEY_VARIABLE, StoreKey, StoreKeys};
use mcp_trace_exporter::files;
use mcp_trace_exporter::store::StoreDir;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{CLI, Env, FIXTURE, LINGER, Peer, files_below};

/// Variables with these beginnings would let the developer's shell change a test.
const HIDDEN_VARIABLES: [&str; 8] = [
    "MCP_TRACE",
    "OTEL_",
    "RUST_",
    "TRACEPARENT",
    "AWS_",
    "HTTPS_PROXY",
    "NO_PROXY",
    "XDG_CACHE_HOME",
];

/// The exit code, stdout and stderr of a command that has run.
pub struct Ran {
    /// -1 if a signal ended it.
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(mut command: Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

pub struct Sandbox {
    dir: TempDir,
    /// The key that all its processes get.
    pub key: Option<String>,
    /// The other variables that they all get.
    variables: HashMap<String, String>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self {
            dir: tempfile::tempdir().unwrap(),
            key: None,
            variables: HashMap::new(),
        }
    }

    pub fn encrypted() -> Self {
        Self {
            key: Some(StoreKey::generate().unwrap()),
            ..Self::new()
        }
    }

    /// On a file system where a server's journal is mapped, whichever holds the other
    /// temporary files.
    #[cfg(target_os = "linux")]
    pub fn in_memory() -> Self {
        Self {
            dir: tempfile::tempdir_in("/dev/shm").unwrap(),
            ..Self::new()
        }
    }

    /// Sets a variable for all its processes.
    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn store(&self) -> StoreDir {
        let variable = |name: &str| match name {
            KEY_VARIABLE => self.key.clone(),
            _ => None,
        };
        StoreDir::with_keys(self.path("store"), StoreKeys::read(&variable))
    }

    /// For a recorder in the test's own process.
    pub fn builder(&self) -> mcp_trace::Builder {
        mcp_trace::builder().dir(self.path("store")).ignore_env()
    }

    pub fn command(&self, program: &str, arguments: &[&str], env: Env<'_>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars() {
            let in_capitals = name.to_uppercase();
            if HIDDEN_VARIABLES
                .iter()
                .any(|start| in_capitals.starts_with(start))
            {
                command.env_remove(name);
            }
        }

        command
            .args(arguments)
            .current_dir(self.dir.path())
            .env("HOME", self.dir.path())
            .env("MCP_TRACE_DIR", self.path("store"))
            .envs(self.key.iter().map(|key| (KEY_VARIABLE, key)))
            .envs(&self.variables)
            .envs(env.iter().copied());
        command
    }

    pub fn run_with(&self, arguments: &[&str], env: Env<'_>) -> Ran {
        Ran::of(self.command(CLI, arguments, env))
    }

    /// Runs the command, which must exit with the code. Returns its stdout and then its stderr.
    #[track_caller]
    pub fn expect(&self, code: i32, arguments: &[&str], env: Env<'_>) -> String {
        let ran = self.run_with(arguments, env);
        assert_eq!(
            ran.code, code,
            "mcp-trace {arguments:?}\n{}{}",
            ran.out, ran.err
        );
        ran.out + &ran.err
    }

    /// Like [`Self::expect`], for a command that must succeed.
    #[track_caller]
    pub fn text(&self, arguments: &[&str]) -> String {
        self.expect(0, arguments, &[])
    }

    /// Runs the command with `--format json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let ran = self.run_with(&[arguments, &["--format", "json"]].concat(), &[]);
        match serde_json::from_str(&ran.out) {
            Ok(value) => value,
            Err(error) => panic!("mcp-trace {arguments:?}: {error}\n{}{}", ran.out, ran.err),
        }
    }

    /// A session as `reconstruct` gives it in JSON.
    #[track_caller]
    pub fn session(&self, reference: &str) -> Value {
        self.json(&["reconstruct", reference])["sessions"][0].take()
    }

    pub fn last_id(&self) -> String {
        self.session("last")["id"].as_str().unwrap().into()
    }

    /// Every row, doubles included, in the order of their start.
    pub fn rows(&self) -> Vec<Record> {
        let snapshot = self.store().snapshot().unwrap();
        let mut rows = Vec::new();
        for summary in snapshot.summaries() {
            rows.extend(snapshot.session(&summary.id));
        }
        assert_eq!(snapshot.problems(), [""; 0]);

        rows.sort_by_key(|row| (row.start_time, row.seq, row.key.span));
        rows
    }

    pub fn calls(&self) -> Vec<Record> {
        self.rows().into_iter().filter(Record::is_call).collect()
    }

    /// The rows of requests, responses and notifications.
    pub fn messages(&self) -> Vec<Record> {
        self.rows()
            .into_iter()
            .filter(|row| row.kind.is_message())
            .collect()
    }

    pub fn parquet_files(&self) -> Vec<PathBuf> {
        files_below(&self.path("store/spans"))
            .into_iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "parquet"))
            .collect()
    }

    /// Writes a script that runs the blocking fixture as its child, the way `npx` runs a server.
    /// Returns its path.
    pub fn launcher(&self) -> String {
        let path = self.path(if cfg!(windows) { "npx.cmd" } else { "npx" });
        if cfg!(windows) {
            let fixture = std::path::absolute(FIXTURE).unwrap();
            std::fs::write(&path, format!("@\"{}\" blocking\r\n", fixture.display())).unwrap();
        } else {
            // Another thread's child could inherit a file that we wrote, which then would not run.
            let script = format!("#!/bin/sh\n'{FIXTURE}' blocking\nexit $?\n");
            let write = r#"printf %s "$0" >npx && chmod +x npx"#;
            assert_eq!(
                Ran::of(self.command("sh", &["-c", write, &script], &[])).code,
                0
            );
        }
        path.display().to_string()
    }

    /// Whether a fixture runs that was given [`LINGER`].
    pub fn has_lingering_server(&self) -> bool {
        files::is_locked(&self.path(LINGER.1))
    }

    pub fn spawn(&self, program: &str, arguments: &[&str], env: Env<'_>) -> Peer {
        Peer::spawn(self.command(program, arguments, env))
    }

    /// A fixture server that has shaken hands.
    pub fn server(&self, mode: &str, env: Env<'_>) -> Peer {
        self.spawn(FIXTURE, &[mode], env).greeted()
    }

    /// Plays the game's quest, with one failing call, and returns the session's id.
    pub fn play(&self, env: Env<'_>) -> String {
        let mut game = self.server("game", env);
        game.request("tools/list", json!({}));
        game.quest();
        game.close();
        self.last_id()
    }
}
