//! The way into a store for programs.

use std::path::PathBuf;

use mcp_trace_core::error::Error;
use mcp_trace_exporter::store::{Snapshot, StoreDir};

#[cfg(feature = "arrow")]
use super::record_batches::RecordBatches;
use super::reference;
use crate::session::Session;

/// A store of recordings, which servers may be writing meanwhile.
///
/// With the `encryption` feature, it takes its keys from `MCP_TRACE_KEY` and `MCP_TRACE_KEY_FILE`. A
/// store of which nothing can be read without a key that is missing gives an error.
///
/// ```no_run
/// let store = mcp_trace_reconstruct::Store::from_env()?;
/// for session in store.sessions("4bf92f3577b34da6a3ce929d0e0e4736")? {
///     println!("{session}");
/// }
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Store {
    /// An error if it was given a URL that names no bucket.
    directory: Result<StoreDir, Error>,
}

impl Store {
    /// The store in a directory.
    ///
    /// ```no_run
    /// let store = mcp_trace_reconstruct::Store::open("/var/lib/shop/traces");
    /// ```
    pub fn open(dir: impl Into<PathBuf>) -> Self {
        Self {
            directory: StoreDir::at(dir.into()),
        }
    }

    /// The store that `MCP_TRACE_DIR` names, else the default one.
    ///
    /// ```no_run
    /// let store = mcp_trace_reconstruct::Store::from_env()?;
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is neither that variable nor a home directory.
    pub fn from_env() -> Result<Self, Error> {
        let directory = StoreDir::chosen(None)?;
        Ok(Self {
            directory: Ok(directory),
        })
    }

    fn snapshot(&self) -> Result<Snapshot, Error> {
        let snapshot = self.directory.clone()?.snapshot()?;
        snapshot.check_some_key()?;
        Ok(snapshot)
    }

    fn read<T>(&self, work: impl Fn(&Snapshot) -> Result<T, Error>) -> Result<T, Error> {
        self.directory.clone()?.until_undisturbed(|| {
            let snapshot = self.snapshot()?;
            let result = work(&snapshot);
            snapshot.check_some_readable()?;
            result
        })
    }

    /// The ids of all sessions, the one with the latest activity first.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Store;
    /// for id in Store::from_env()?.session_ids()? {
    ///     println!("{id}");
    /// }
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the directory cannot be read.
    pub fn session_ids(&self) -> Result<Vec<String>, Error> {
        let summaries = self.read(|snapshot| Ok(snapshot.summaries()))?;
        Ok(summaries.into_iter().map(|summary| summary.id).collect())
    }

    /// The sessions that a reference names, as on the command line: a session id, a trace id, a
    /// prefix of either, a recording, a conversation, an exported file or `last`. Only a trace, a
    /// conversation or a file can name more than one.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Store;
    /// for session in Store::from_env()?.sessions("last")? {
    ///     println!("{session}");
    /// }
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it names none, or is ambiguous.
    pub fn sessions(&self, reference: &str) -> Result<Vec<Session>, Error> {
        let find = |snapshot: &Snapshot| reference::find(snapshot, reference).map_err(Error::new);
        self.read(find)?.trimmed()
    }

    /// Every row of the store, with all its columns, as Arrow record batches.
    /// [`RecordBatches`] describes them. This needs the `arrow` feature.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Store;
    /// let mut rows = 0;
    /// for batch in Store::from_env()?.record_batches()? {
    ///     rows += batch?.num_rows();
    /// }
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the directory cannot be read.
    #[cfg(feature = "arrow")]
    pub fn record_batches(&self) -> Result<RecordBatches, Error> {
        RecordBatches::new(self.snapshot()?, None)
    }

    /// Every row of the store, with these columns in this order. The other columns of the Parquet
    /// files are not read. This needs the `arrow` feature.
    ///
    /// ```no_run
    /// use mcp_trace_reconstruct::Store;
    /// use mcp_trace_reconstruct::arrow_array::cast::AsArray;
    ///
    /// for batch in Store::from_env()?.record_batches_with_columns(&["error_message"])? {
    ///     for message in batch?.column(0).as_string_view().iter().flatten() {
    ///         println!("{message:?}");
    ///     }
    /// }
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the directory cannot be read, or there is no column with one of the names.
    #[cfg(feature = "arrow")]
    pub fn record_batches_with_columns(&self, columns: &[&str]) -> Result<RecordBatches, Error> {
        RecordBatches::new(self.snapshot()?, Some(columns))
    }
}
