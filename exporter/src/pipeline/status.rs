//! What `mcp-trace status` shows of the processes that write to a store.

use mcp_trace_core::error::Result;
use mcp_trace_core::units;
use serde::Serialize;

use super::backlog;
use crate::files;
use crate::journal::JournalDir;
use crate::monitor::Counters;
use crate::store::StoreDir;

/// A writer, living or dead. The fields are the keys of the command's JSON.
#[derive(Serialize)]
pub struct WriterStatus {
    /// The `writer_id` of its rows.
    pub id: String,
    /// The service name that it started with.
    pub service: String,
    /// Its process.
    pub pid: u32,
    /// Whether it is still running.
    pub live: bool,
    /// When it started, in RFC 3339.
    pub started: String,
    /// Whether its rows are kept in Parquet.
    pub parquet: bool,
    /// Where its spans are sent.
    pub endpoint: Option<String>,
    /// The size of its journal.
    pub journal_bytes: u64,
    /// The spans that have yet to be sent.
    pub backlog_spans: u64,
    /// Its counters as it last saved them.
    pub counters: Counters,
}

/// Each writer that has a journal, oldest first. A journal that cannot be read is left out;
/// `recover` says why.
pub fn writers(store: &StoreDir) -> Result<Vec<WriterStatus>> {
    let mut journals = JournalDir::find_all(store.dir())?.found;
    journals.sort_by_key(|journal| journal.header.started);
    let statuses = journals
        .iter()
        .filter_map(|journal| status_of(journal).ok());
    Ok(statuses.collect())
}

fn status_of(journal: &JournalDir) -> Result<WriterStatus> {
    let backlog_spans = backlog::count(journal)?;
    let header = &journal.header;
    Ok(WriterStatus {
        id: header.writer_id.clone(),
        service: header.service_name.clone(),
        pid: header.pid,
        live: journal.writer_lives(),
        started: units::rfc3339(header.started),
        parquet: header.parquet,
        endpoint: backlog::endpoint(journal),
        journal_bytes: files::size_below(&journal.path),
        backlog_spans,
        counters: journal.counters(),
    })
}
