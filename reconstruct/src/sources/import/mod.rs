//! Reads exports, Parquet files and other people's spans back into rows, and adds rows to a store.

mod documents;
mod encoding;
mod exported_session;

use std::collections::HashSet;
use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Record, Status, Text};
use mcp_trace_exporter::store::{StoreDir, StoredKeys, file};

pub use mcp_trace_exporter::store::file::is_parquet;

pub use self::documents::read;
pub use self::encoding::{TextLimit, read_stream, read_text, read_text_within};

use crate::document::has_made_up_id;
use crate::session::Session;

/// The rows in a file. There is at least one.
pub fn read_file(path: &Path) -> Result<Vec<Record>> {
    if !is_parquet(path) {
        return read(&read_text(path)?).cannot("read", path);
    }
    let rows = file::read_rows(path, TextLimit::USUAL.bytes)?;
    if rows.is_empty() {
        bail!("{} holds no rows", path.display());
    }
    Ok(rows)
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
    store.exclusively(|| add_missing(store, rows))
}

fn add_missing(store: &StoreDir, rows: Vec<Record>) -> Result<Vec<ImportedSession>> {
    let mut imported = Vec::new();
    let mut new_rows = Vec::new();

    let sessions = Session::group(rows);
    let stored = store.until_undisturbed(|| keys_stored(store, &sessions))?;
    for session in sessions {
        let id = session.id().to_owned();
        let mut rows = session.into_rows();
        let is_stored = |row: &Record| stored.contains(&(row.session_id.clone(), row.key));
        // Those have no true ids to be known by, and the store has the spans themselves.
        if rows.iter().any(is_stored) {
            rows.retain(|row| !has_made_up_id(row));
        }
        rows.retain(|row| !is_stored(row));

        imported.push(ImportedSession {
            id,
            new_rows: rows.len(),
        });
        new_rows.append(&mut rows);
    }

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

/// The session and the key of each row that the store has.
fn keys_stored(store: &StoreDir, sessions: &[Session]) -> Result<HashSet<(Option<Text>, Key)>> {
    let snapshot = store.snapshot()?;
    snapshot.check_some_key()?;
    let mut stored = StoredKeys::of(snapshot);

    let rows = sessions.iter().flat_map(Session::rows);
    let known = rows.filter(|row| stored.has(row));
    Ok(known.map(|row| (row.session_id.clone(), row.key)).collect())
}
