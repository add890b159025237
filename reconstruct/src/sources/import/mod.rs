//! Reads exports and OTLP/JSON back into rows, and adds rows to a store.

mod documents;
mod encoding;
mod exported_session;

use std::collections::HashSet;
use std::path::Path;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_exporter::store::{Projection, Snapshot, StoreDir};

pub use self::documents::read;
pub use self::encoding::{decode_text, read_text};

use crate::session::Session;

/// The rows in a file. There is at least one.
pub fn read_file(path: &Path) -> Result<Vec<Record>> {
    read(&read_text(path)?).cannot("read", path)
}

/// What an import did for one session.
pub struct ImportedSession {
    /// The session's id.
    pub id: String,
    /// How many of its rows the store did not have.
    pub new_rows: usize,
}

/// Adds the rows that the store does not have yet.
pub fn add_to(store: &StoreDir, rows: Vec<Record>) -> Result<Vec<ImportedSession>> {
    let mut imported = Vec::new();
    let mut new_rows = Vec::new();

    let snapshot = store.snapshot()?;
    snapshot.check_some_key()?;
    for session in Session::group(rows) {
        let id = session.id().to_owned();
        let stored = stored_keys(&snapshot, &id);
        let mut rows = session.into_rows();
        rows.retain(|row| !stored.contains(&row.key));

        imported.push(ImportedSession {
            id,
            new_rows: rows.len(),
        });
        new_rows.append(&mut rows);
    }
    // A snapshot holds the store's lock.
    drop(snapshot);

    // Nobody is going to answer a call that was open when it was exported.
    for row in &mut new_rows {
        if row.status == Status::Pending {
            row.status = Status::Unfinished;
        }
    }
    if !new_rows.is_empty() {
        store.add(new_rows)?;
    }
    Ok(imported)
}

/// The keys of the rows that the store has of a session.
fn stored_keys(snapshot: &Snapshot, session: &str) -> HashSet<Key> {
    let mut keys = HashSet::new();
    let columns = Projection::Only(&["trace_id", "span_id", "session_id"]);
    snapshot.visit_session(session, columns, |row| {
        keys.insert(row.key);
    });
    keys
}
