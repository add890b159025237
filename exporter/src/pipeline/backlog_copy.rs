//! Changes the backlog that a dead writer left.
//!
//! Entries cannot be taken out of a journal, so the spans to keep are copied to a new one, and the
//! old one is removed with all else that it held. A kill in between sends some spans twice, which
//! OTLP allows.

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;

use super::backlog;
use crate::encryption::StoreKey;
use crate::journal::{JournalDir, JournalHeader, SegmentFiller};
use crate::store::{StoreDir, Upkeep};

/// The key of a journal's copy.
#[derive(Clone, Copy)]
pub(super) enum NewKey<'a> {
    Same,
    Other(&'a StoreKey),
}

/// Leaves in the affected journals of dead writers only their backlogs, as `edit` leaves those.
/// Returns why any of them had to be left alone.
pub(super) fn rewrite_backlogs(
    upkeep: &Upkeep<'_>,
    is_affected: impl Fn(&JournalDir) -> Result<bool>,
    key: NewKey<'_>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<Vec<Error>> {
    let rewrite = |journal: &JournalDir| {
        if !is_affected(journal)? {
            return Ok(());
        }
        let parquet_claim = journal.claim_parquet(upkeep.contention())?;
        let otlp_claim = journal.claim_otlp(upkeep.contention())?;
        if parquet_claim.is_none() || otlp_claim.is_none() {
            return Ok(());
        }
        if journal.awaits_parquet()? {
            let path = journal.path.display();
            bail!("left {path} untouched, since its rows could not be stored yet; try again");
        }
        copy_backlog(upkeep.store(), journal, key, &edit)?;
        journal.remove()
    };

    let journals = upkeep.store().journals()?;
    let mut problems = journals.problems;
    for journal in journals.found {
        if !journal.writer_lives() {
            problems.extend(rewrite(&journal).err());
        }
    }
    Ok(problems)
}

/// Makes a journal that has no living writer, and only the spans of another's backlog that `edit`
/// keeps.
fn copy_backlog(
    store: &StoreDir,
    old: &JournalDir,
    key: NewKey<'_>,
    edit: impl Fn(&mut Record) -> bool,
) -> Result<()> {
    // Parquet has these rows already.
    let header = JournalHeader {
        parquet: false,
        ..old.header.clone()
    };
    let key = match key {
        NewKey::Same => old.key.clone(),
        NewKey::Other(key) => Some(key.clone()),
    };
    let new = JournalDir::new(store.dir(), &unique_name(), header, key);

    let copied = new.create_copy(|| {
        new.save_counters(&old.counters());
        if old.is_released() {
            new.release()?;
        }
        let mut segments = SegmentFiller::new(&new);
        backlog::visit(old, |mut record| {
            if edit(&mut record) {
                segments.push(&record)?;
            }
            Ok(())
        })?;
        segments.finish()
    });
    if copied.is_err() {
        let _ = new.remove();
    }
    copied
}
