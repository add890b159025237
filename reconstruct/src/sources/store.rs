//! The way in for programs: a store's sessions by reference.

use std::path::PathBuf;

use mcp_trace_core::error::Error;
use mcp_trace_exporter::store::StoreDir;

use super::reference;
use crate::Session;

/// A store of recordings, which servers may be writing meanwhile.
///
/// ```no_run
/// let store = mcp_trace_reconstruct::Store::from_env()?;
/// for session in store.sessions("4bf92f3577b34da6a3ce929d0e0e4736")? {
///     println!("{session}");
/// }
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Store(StoreDir);

impl Store {
    /// The store in a directory.
    pub fn open(dir: impl Into<PathBuf>) -> Self {
        Self(StoreDir::new(dir))
    }

    /// The store that `MCP_TRACE_DIR` names, else the default one.
    ///
    /// # Errors
    /// If there is neither that variable nor a home directory.
    pub fn from_env() -> Result<Self, Error> {
        StoreDir::chosen(None).map(Self)
    }

    /// The ids of all sessions, the one with the latest activity first.
    ///
    /// # Errors
    /// If the directory cannot be read.
    pub fn session_ids(&self) -> Result<Vec<String>, Error> {
        Ok(self
            .0
            .snapshot()?
            .summaries()
            .into_iter()
            .map(|summary| summary.id)
            .collect())
    }

    /// The sessions that a reference names, as on the command line: a session id, a trace id, a prefix of either, a
    /// recording, an exported file or `last`. Only a trace or a file can name more than one.
    ///
    /// # Errors
    /// If it names none, or is ambiguous.
    pub fn sessions(&self, reference: &str) -> Result<Vec<Session>, Error> {
        reference::resolve(&self.0.snapshot()?, reference)?.trimmed()
    }
}
