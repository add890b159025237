//! What a store still holds that was meant to go elsewhere, in words.

use mcp_trace_core::error::Result;
use mcp_trace_core::units::count;

use super::backlog;
use crate::journal::JournalDir;
use crate::store::StoreDir;

/// What the journals of dead writers hold. One that cannot be read may hold anything.
pub(super) fn in_journals(store: &StoreDir) -> Result<Vec<String>> {
    let journals = store.journals()?;
    let mut left = Vec::new();
    for problem in &journals.problems {
        left.push(problem.to_string());
    }
    for key in &journals.locked {
        left.push(store.keys().explain(key).to_string());
    }

    for journal in journals.found {
        if journal.writer_lives() {
            continue;
        }
        match in_journal(&journal) {
            Ok(sentences) => left.extend(sentences),
            Err(problem) if journal.exists() => left.push(problem.to_string()),
            // Another process has finished it meanwhile.
            Err(_) => {}
        }
    }
    Ok(left)
}

fn in_journal(journal: &JournalDir) -> Result<Vec<String>> {
    let writer = format!(
        "{} (pid {})",
        journal.header.service_name, journal.header.pid
    );
    let mut left = Vec::new();
    if journal.awaits_parquet()? {
        left.push(format!("rows of {writer} are still in its journal"));
    }

    let spans = backlog::count(journal)?;
    if spans > 0 {
        let endpoint = backlog::endpoint(journal).unwrap_or_default();
        left.push(format!(
            "{} of {writer} for {endpoint}",
            count(spans, "span")
        ));
    }
    Ok(left)
}

/// What waits for any bucket but the one with this id.
pub(super) fn in_outboxes(store: &StoreDir, delivered_to: Option<&str>) -> Result<Vec<String>> {
    let emptied = delivered_to.map(|id| store.outbox(id));
    let mut left = Vec::new();
    for outbox in store.outboxes()? {
        let status = outbox.status(store)?;
        if status.waiting_files > 0 && Some(&outbox) != emptied.as_ref() {
            let files = count(status.waiting_files, "file");
            left.push(format!("{files} for {}", status.bucket));
        }
    }
    Ok(left)
}
