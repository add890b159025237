//! The live server of a replay, and its own record of the run.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::bucket::UPLOAD_VARIABLE;
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use tempfile::TempDir;

use super::launch::{Folder, Launch};
use super::script::{Script, ScriptServer};
use crate::client::{Client, ClientSettings};
use crate::session::Session;
use crate::sources::stored_session::read_session;

/// What a replay is run against.
pub enum Target {
    /// A stdio server.
    Command(Box<Launch>),
    /// Stdio servers, by name.
    Servers(BTreeMap<String, Launch>),
    /// A server on streamable HTTP.
    #[cfg(feature = "http")]
    Url {
        /// Its MCP endpoint.
        url: String,
        /// The names and values of the headers that are sent with each request.
        headers: Vec<(String, String)>,
        /// The store that it may be recording to.
        store: StoreDir,
    },
}

impl Target {
    /// Adds to some rules the credentials with which the server is reached.
    #[cfg_attr(not(feature = "http"), expect(unused_mut))]
    pub(super) fn with_credentials(&self, mut redactor: Redactor) -> Result<Redactor> {
        #[cfg(feature = "http")]
        if let Self::Url { url, headers, .. } = self {
            super::secrets::add_credentials(url, headers, &mut redactor)?;
        }
        Ok(redactor)
    }

    /// Fails, before anything is started, unless it has each server that the script talks to.
    pub(super) fn check(&self, script: &Script) -> Result<()> {
        let mut names: Vec<_> = script.servers.iter().map(ScriptServer::name).collect();
        names.sort_unstable();
        names.dedup();
        match self {
            Self::Servers(_) => {
                for server in &script.servers {
                    self.launch_of(server)?;
                }
            }
            _ if names.len() > 1 => bail!(
                "this talks to several servers ({}); give them with --config FILE, or in a test to \
                 `run_with_servers`",
                names.join(", ")
            ),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn mentions_tmp(&self) -> bool {
        match self {
            Self::Command(launch) => launch.mentions_tmp(),
            Self::Servers(launches) => launches.values().any(Launch::mentions_tmp),
            #[cfg(feature = "http")]
            Self::Url { .. } => false,
        }
    }

    fn launch_of(&self, server: &ScriptServer) -> Result<&Launch> {
        let launch = match self {
            Self::Command(launch) => Some(&**launch),
            Self::Servers(launches) => server.names.iter().find_map(|name| launches.get(name)),
            #[cfg(feature = "http")]
            Self::Url { .. } => None,
        };
        match launch {
            Some(launch) => Ok(launch),
            None => bail!(
                "the server {} is needed, and is not among those given",
                server.name()
            ),
        }
    }
}

pub(super) struct LiveServer {
    pub(super) client: Client,
    /// Where the server records, if it has the layer.
    store: StoreDir,
    /// A stdio server's store. It comes after `client`, so that it is removed only once the server
    /// has ended.
    _temporary_store: Option<TempDir>,
}

impl LiveServer {
    pub(super) fn connect(
        target: &Target,
        server: &ScriptServer,
        folder: Folder<'_>,
        settings: ClientSettings,
        #[cfg_attr(not(feature = "http"), expect(unused_variables))] timeout: Duration,
    ) -> Result<Self> {
        match target {
            Target::Command(_) | Target::Servers(_) => {
                Self::start(target.launch_of(server)?.command(folder), settings)
            }
            #[cfg(feature = "http")]
            Target::Url {
                url,
                headers,
                store,
            } => Ok(Self {
                client: Client::over_http(url, headers, timeout, settings)?,
                store: store.clone(),
                _temporary_store: None,
            }),
        }
    }

    fn start(mut command: Command, settings: ClientSettings) -> Result<Self> {
        let dir = tempfile::tempdir().context("cannot make a temporary store")?;
        StoreDir::new(dir.path()).create_temporary()?;
        command
            .env("MCP_TRACE_DIR", dir.path())
            .env("MCP_TRACE_PARQUET", "on")
            .env_remove(UPLOAD_VARIABLE);

        Ok(Self {
            client: Client::over_stdio(command, |_, _| {}, settings)?,
            store: StoreDir::new(dir.path()),
            _temporary_store: Some(dir),
        })
    }

    pub(super) fn is_over_http(&self) -> bool {
        self.client.http_trace().is_some()
    }

    /// The server's own record of this run, so far. `None` if it makes none that we can read.
    pub(super) fn recorded_session(&self) -> Option<Session> {
        let snapshot = self.store.snapshot().ok()?;
        let id = self.session_id(&snapshot)?;
        Some(read_session(&snapshot, &id))
    }

    fn session_id(&self, snapshot: &Snapshot) -> Option<String> {
        // An HTTP server's store has other clients' sessions too, and ours is the one with our
        // trace.
        if let Some(trace) = self.client.http_trace() {
            let mut sessions = snapshot.traces(trace..=trace).remove(&trace)?;
            return sessions.pop_first();
        }

        let summaries = snapshot.summaries().into_iter();
        let with_requests = summaries.filter(|summary| summary.requests > 0);
        let earliest = with_requests.min_by_key(|summary| summary.first)?;
        Some(earliest.id)
    }
}
