//! Adds a replay to the store, as one session for each of its servers.

use std::cell::RefCell;
use std::collections::BTreeMap;

use mcp_trace::{Connection, Recorder};
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::names;
use mcp_trace_core::record::{Direction, Kind, Record};
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::client::{Observer, Traffic, on_one_line};
use mcp_trace_reconstruct::replay::ReplayedServer;
use mcp_trace_reconstruct::sources::import;
use mcp_trace_reconstruct::sources::stored_session::read_session;
use serde_json::json;
use tempfile::TempDir;

use crate::output;

/// What is recorded while a replay runs.
#[derive(Default)]
pub(super) struct Recordings {
    /// By the position of the server in the replay.
    by_server: RefCell<BTreeMap<usize, ClientSideRecording>>,
}

impl Recordings {
    /// Begins the record of one server's messages.
    pub(super) fn observer_for(&self, server: usize, service: &str) -> Result<Observer> {
        let recording = ClientSideRecording::start(service)?;
        let observer = recording.observer();
        self.by_server.borrow_mut().insert(server, recording);
        Ok(observer)
    }

    /// Returns the ids of the sessions. An HTTP server's own record was found in this very store.
    pub(super) fn add_to(
        self,
        store: &StoreDir,
        servers: &[ReplayedServer<'_>],
        redactor: &Redactor,
        is_over_http: bool,
    ) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        let mut sessions = Vec::new();
        for (position, recording) in self.by_server.into_inner() {
            let server = &servers[position];
            // The server's own record is the better one, since it has the state and the logs too.
            let own_record = server.record.as_ref();
            let session = match own_record {
                Some(session) => {
                    recording.stop();
                    Some(session.clone())
                }
                None => recording.finish()?.map(|session| session.masked(redactor)),
            };
            let Some(session) = &session else {
                continue;
            };
            if !is_over_http || own_record.is_none() {
                sessions.push(session.clone());
            }
            if let Some(link) = link_to_original(session, server.original) {
                sessions.push(Session::new(vec![link]));
            }
            ids.push(session.id().to_owned());
        }

        if !sessions.is_empty()
            && let Err(error) = import::add_sessions(store, &sessions)
        {
            output::warn([format!("the run is not recorded: {error}")]);
            ids.clear();
        }
        Ok(ids)
    }
}

/// Our own record of a run's messages, for a server that makes none. It goes to a temporary store.
struct ClientSideRecording {
    connection: Connection,
    recorder: Recorder,
    dir: TempDir,
}

impl ClientSideRecording {
    fn start(service: &str) -> Result<Self> {
        let dir = tempfile::tempdir().context("cannot make a temporary store")?;
        StoreDir::new(dir.path()).create_temporary()?;

        let recorder = mcp_trace::builder()
            .service_name(service)
            .force_dir(dir.path())
            .force_no_export()
            .build()?;
        Ok(Self {
            connection: recorder.connection(),
            recorder,
            dir,
        })
    }

    fn observer(&self) -> Observer {
        let connection = self.connection.clone();
        Box::new(move |traffic| match traffic {
            Traffic::Sent(message) => feed_line(&connection, Direction::Inbound, message),
            Traffic::Received(message) => feed_line(&connection, Direction::Outbound, message),
            Traffic::Stderr(_) | Traffic::Closed => {}
        })
    }

    /// Returns the store.
    fn stop(self) -> TempDir {
        drop(self.connection);
        self.recorder.shutdown();
        self.dir
    }

    /// `None` if recording is off.
    fn finish(self) -> Result<Option<Session>> {
        let id = self.connection.session_id();
        let dir = self.stop();

        let Some(id) = id else {
            return Ok(None);
        };
        let snapshot = StoreDir::new(dir.path()).snapshot()?;
        Ok(Some(read_session(&snapshot, &id)))
    }
}

/// A connection reads lines, and a message over HTTP may have line breaks in it.
fn feed_line(connection: &Connection, direction: Direction, message: &[u8]) {
    let mut line = on_one_line(message);
    line.push(b'\n');
    connection.feed(direction, &line);
}

/// The row that says what a session is a replay of. It has no step number, since the server may
/// still be handing those out.
fn link_to_original(session: &Session, original: &str) -> Option<Record> {
    let last = session.rows().iter().next_back()?;
    let time = session.summary().last;
    let data = json!({"metadata": {names::REPLAY_OF: original}});
    Some(Record {
        key: Key::below(None),
        session_id: last.session_id.clone(),
        service_name: last.service_name.clone(),
        resource: last.resource.clone(),
        start_time: time,
        end_time: Some(time),
        duration_ms: Some(0.0),
        kind: Kind::Event,
        name: names::SESSION_INFO.into(),
        data: Some(data.to_string().into()),
        ..Record::default()
    })
}
