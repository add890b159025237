//! What `mcp-trace status` shows of the processes that write to a store.

use mcp_trace_core::error::Result;
use mcp_trace_core::units;
use serde::Serialize;

use super::{backlog, losses};
use crate::files;
use crate::journal::{JournalDir, JournalHeader};
use crate::monitor::Counters;
use crate::store::StoreDir;

/// The credentials with which a dead writer's backlog may be sent.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BacklogWait {
    /// Those of its writer.
    SameCredentials,
    /// None at all, since the release that wrote it did not note which it had.
    NoCredentials,
    /// It has been released.
    AnyCredentials,
}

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
    /// The id of the key that it encrypts with.
    pub key_id: Option<String>,
    /// Where its spans are sent.
    pub endpoint: Option<String>,
    /// The size of its journal.
    pub journal_bytes: u64,
    /// The spans that have yet to be sent.
    pub backlog_spans: u64,
    /// Which server of its service may send them, if it has ended.
    pub backlog_waits_for: Option<BacklogWait>,
    /// Its counters as it last saved them.
    pub counters: Counters,
}

/// Each writer that has a journal, or has lost spans in the last 30 days, oldest first. A journal
/// that cannot be read is left out; `recover` says why.
pub fn writers(store: &StoreDir) -> Result<Vec<WriterStatus>> {
    let journals = store.journals()?.found;
    let mut writers: Vec<_> = journals
        .iter()
        .filter_map(|journal| status_of(journal).ok())
        .collect();
    for report in losses::all(store)? {
        if !writers
            .iter()
            .any(|writer| writer.id == report.header.writer_id)
        {
            writers.push(without_journal(&report.header, report.counters));
        }
    }
    writers.sort_by(|a, b| a.started.cmp(&b.started));
    Ok(writers)
}

fn status_of(journal: &JournalDir) -> Result<WriterStatus> {
    let mut status = without_journal(&journal.header, journal.counters());
    status.live = journal.writer_lives();
    status.journal_bytes = files::size_below(&journal.path);
    status.backlog_spans = backlog::count(journal)?;
    if !status.live && status.backlog_spans > 0 {
        status.backlog_waits_for = Some(what_backlog_waits_for(journal));
    }
    Ok(status)
}

fn what_backlog_waits_for(journal: &JournalDir) -> BacklogWait {
    let route = journal.header.otlp.as_ref();
    if journal.is_released() {
        BacklogWait::AnyCredentials
    } else if route.is_some_and(|route| route.account.is_some()) {
        BacklogWait::SameCredentials
    } else {
        BacklogWait::NoCredentials
    }
}

fn without_journal(header: &JournalHeader, counters: Counters) -> WriterStatus {
    WriterStatus {
        id: header.writer_id.clone(),
        service: header.service_name.clone(),
        pid: header.pid,
        live: false,
        started: units::rfc3339(header.started),
        parquet: header.parquet,
        key_id: header.key_id.clone(),
        endpoint: header.otlp.as_ref().map(|route| route.label.clone()),
        journal_bytes: 0,
        backlog_spans: 0,
        backlog_waits_for: None,
        counters,
    }
}
