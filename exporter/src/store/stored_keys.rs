//! Tells which rows the store has already, for whoever must not add them twice.

use std::collections::{HashMap, HashSet};

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::Record;

use super::columns::Projection;
use super::dir::StoreDir;
use super::snapshot::Snapshot;

/// Looks each session up once.
pub struct StoredKeys {
    snapshot: Snapshot,
    by_session: HashMap<String, HashSet<Key>>,
}

impl StoredKeys {
    /// Those of the rows in a snapshot.
    pub fn of(snapshot: Snapshot) -> Self {
        Self {
            snapshot,
            by_session: HashMap::new(),
        }
    }

    /// Those of the rows in Parquet files, whatever the journals say.
    pub(crate) fn of_files(store: &StoreDir) -> Result<Self> {
        store.snapshot_of_files().map(Self::of)
    }

    /// The names of the files, without their extensions.
    pub(crate) fn stems(&self) -> impl Iterator<Item = &str> {
        self.snapshot.files.iter().map(|file| file.stem.as_str())
    }

    /// Whether the store has a row with the same session and key.
    pub fn has(&mut self, row: &Record) -> bool {
        let session = row.session();
        if let Some(keys) = self.by_session.get(session) {
            return keys.contains(&row.key);
        }

        let mut keys = HashSet::new();
        let columns = Projection::Only(&["trace_id", "span_id", "session_id"]);
        self.snapshot.visit_session(session, columns, |stored| {
            keys.insert(stored.key);
        });
        let has_row = keys.contains(&row.key);
        self.by_session.insert(session.into(), keys);
        has_row
    }
}
