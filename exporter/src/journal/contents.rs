//! What a journal still has on disk, whether or not its outputs have passed it. Deleting a session
//! must know.

use std::collections::{BTreeSet, HashSet};

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use super::cursor::JournalPosition;
use super::dir::{JournalDir, JournalOutput};
use super::reader::EntryReader;

/// The sessions of which any part is in the journal.
pub(crate) fn sessions_held(journal: &JournalDir) -> Result<BTreeSet<String>> {
    let mut sessions = BTreeSet::new();
    visit_row_parts(journal, |part| {
        if let Some(id) = &part.session_id {
            sessions.insert(id.to_string());
        }
    })?;
    Ok(sessions)
}

/// Whether everything in the journal is known to be part of a row to `keep`.
pub(crate) fn holds_only(journal: &JournalDir, keep: impl Fn(&Record) -> bool) -> Result<bool> {
    let mut kept = HashSet::new();
    let mut doubtful = HashSet::new();
    visit_row_parts(journal, |part| {
        if part.session_id.is_some() && keep(part) {
            kept.insert(part.key);
        } else {
            doubtful.insert(part.key);
        }
    })?;
    Ok(doubtful.is_subset(&kept))
}

/// Gives `visit` each row that is open in a cursor, and each entry as a row of its own. A row may
/// come several times.
fn visit_row_parts(journal: &JournalDir, mut visit: impl FnMut(&Record)) -> Result<()> {
    let stretch = journal.stretch(JournalPosition::START, JournalPosition::FINISHED)?;

    for output in [JournalOutput::Parquet, JournalOutput::Otlp] {
        // The rows of a cursor that is lost are gone with it.
        let Some(saved) = journal.saved_cursor(output)? else {
            continue;
        };
        for record in journal.load_cursor(output, &saved)?.open_rows() {
            visit(record);
        }
    }
    for mark in stretch.marks().unwrap_or_default() {
        visit(&mark.to_record());
    }

    for segment in stretch.segments {
        let mut reader = EntryReader::of_segment(segment, 0);
        while let Some(entry) = reader.next_entry()? {
            visit(&entry.to_record());
        }
    }
    Ok(())
}
