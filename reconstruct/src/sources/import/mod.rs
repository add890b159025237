//! Reads exports, Parquet files and other people's spans back into rows, and adds rows to a store.

mod documents;
mod encoding;
mod exported_session;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Record, Status, Text};
use mcp_trace_exporter::store::{StoreDir, StoredKeys, file};

pub use mcp_trace_exporter::store::file::is_parquet;

pub use self::documents::read;
pub use self::encoding::{TextLimit, read_stream, read_text, read_text_within};

use crate::document::has_made_up_id;
use crate::session::{Row, Session};

/// The session and the key of each row that a store has.
type StoredRows = HashSet<(Option<Text>, Key)>;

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
    add_sessions(store, &Session::group(rows))
}

/// The same for the rows of these sessions.
pub fn add_sessions(store: &StoreDir, sessions: &[Session]) -> Result<Vec<ImportedSession>> {
    store.exclusively(|| add_missing(store, sessions))
}

fn add_missing(store: &StoreDir, sessions: &[Session]) -> Result<Vec<ImportedSession>> {
    let stored = &store.until_undisturbed(|| keys_stored(store, sessions))?;
    let mut imported = Vec::new();
    for session in sessions {
        imported.push(ImportedSession {
            id: session.id().to_owned(),
            new_rows: new_rows(session, stored).count(),
        });
    }
    if imported.iter().any(|session| session.new_rows > 0) {
        let rows = sessions
            .iter()
            .flat_map(|session| new_rows(session, stored));
        store.add(rows.map(settled))?;
    }
    Ok(imported)
}

fn new_rows(session: &Session, stored: &StoredRows) -> impl Iterator<Item = Row> {
    let is_stored = |row: &Record| stored.contains(&(row.session_id.clone(), row.key));
    // Rows with made-up ids cannot be known again, and a store that has others has their spans too.
    let is_known = session.rows().iter().any(|row| is_stored(&row));
    let is_old = move |row: &Record| is_stored(row) || (is_known && has_made_up_id(row));
    session.rows().iter().filter(move |row| !is_old(row))
}

/// Nobody is going to answer a call that was open when it was exported.
fn settled(row: Row) -> Record {
    let mut row = Arc::unwrap_or_clone(row);
    if row.status == Status::Pending {
        row.status = Status::Unfinished;
    }
    row
}

fn keys_stored(store: &StoreDir, sessions: &[Session]) -> Result<StoredRows> {
    let snapshot = store.snapshot()?;
    snapshot.check_some_key()?;
    let mut stored = StoredKeys::of(snapshot);

    let rows = sessions.iter().flat_map(Session::rows);
    let known = rows.filter(|row| stored.has(row));
    Ok(known.map(|row| (row.session_id.clone(), row.key)).collect())
}
