//! Keeps the counts of a writer that lost spans, for `status`, once its journal is gone.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use mcp_trace_core::error::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::files::{self, Durability};
use crate::journal::JournalHeader;
use crate::monitor::Counters;
use crate::store::StoreDir;

const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const EXTENSION: &str = ".json";

/// A writer that has ended, and what it counted.
#[derive(Serialize, Deserialize)]
pub(super) struct LossReport {
    pub(super) header: JournalHeader,
    pub(super) counters: Counters,
}

fn dir_of(store: &StoreDir) -> PathBuf {
    store.dir().join("losses")
}

/// Saves the report if any span was refused or given up. Doing so twice changes nothing.
pub(super) fn save(store: &StoreDir, report: &LossReport) -> Result<()> {
    if report.counters.spans_rejected == 0 && report.counters.backlog_dropped == 0 {
        return Ok(());
    }
    let dir = dir_of(store);
    files::create_dir(&dir)?;
    for (_, path) in files::list(&dir)? {
        if files::is_older_than(&path, KEPT_FOR) {
            files::remove(&path)?;
        }
    }

    // The id comes from a file, and must not lead out of the directory.
    let name = report
        .header
        .writer_id
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let json = serde_json::to_vec(report).context("cannot encode a writer's counters")?;
    files::replace(&dir.join(name + EXTENSION), &json, Durability::Process)
}

/// The reports that can be read, and are not too old.
pub(super) fn all(store: &StoreDir) -> Result<Vec<LossReport>> {
    let mut reports = Vec::new();
    for (name, path) in files::list(&dir_of(store))? {
        if name.ends_with(EXTENSION)
            && !files::is_older_than(&path, KEPT_FOR)
            && let Ok(json) = fs::read(&path)
            && let Ok(report) = serde_json::from_slice(&json)
        {
            reports.push(report);
        }
    }
    Ok(reports)
}
