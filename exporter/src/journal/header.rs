//! A journal's `header.json`: who wrote it, and where its rows are to go.

use std::fs;
use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::FORMAT;
use mcp_trace_core::units::Micros;
use serde::{Deserialize, Serialize};

use super::format::ENCRYPTED_FORMAT;
use crate::files::{self, Durability};

pub(super) const HEADER_FILE: &str = "header.json";

/// What a journal is for. Whoever finishes a dead writer's journal obeys this, not their own
/// settings.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JournalHeader {
    pub(crate) format: u32,
    pub(crate) writer_id: String,
    pub(crate) pid: u32,
    pub(crate) started: Micros,
    pub(crate) service_name: String,
    /// If that name is only a guess, a hash of what it was guessed from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) service_source: Option<String>,
    /// The OpenTelemetry resource.
    pub(crate) resource: serde_json::Value,
    /// Whether the rows are kept in Parquet.
    pub(crate) parquet: bool,
    /// Where they are sent, if anywhere.
    pub(crate) otlp: Option<SavedRoute>,
    /// The id of the key that its entries are sealed with, and its Parquet files encrypted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_id: Option<String>,
}

/// Enough for another process to go on sending a journal's spans, and no credential. The journal
/// only keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedRoute {
    /// A hash of the destination.
    pub(crate) destination: String,
    /// A salted hash of the credentials. The first release kept none.
    #[serde(default)]
    pub(crate) account: Option<String>,
    /// The destination's name in messages.
    pub(crate) label: String,
    /// How much content is sent.
    pub(crate) capture: Capture,
    /// The share of sessions that is sent.
    pub(crate) ratio: f64,
}

/// What tells whether this release can read the rest. Every header has a format.
#[derive(Deserialize)]
struct HeaderFormat {
    format: u32,
    key_id: Option<String>,
}

impl JournalHeader {
    /// Reads the header of the journal in a directory. Returns `None` if it has none.
    pub(super) fn read(journal: &Path) -> Result<Option<Self>> {
        let file = journal.join(HEADER_FILE);
        let Some(bytes) = files::optional(fs::read(&file)).cannot("read", &file)? else {
            return Ok(None);
        };
        let damaged = format!(
            "skipped the journal with the damaged header {}",
            file.display()
        );

        let HeaderFormat { format, key_id } = serde_json::from_slice(&bytes).context(&damaged)?;
        let newest_known = if key_id.is_some() {
            ENCRYPTED_FORMAT
        } else {
            FORMAT
        };
        if format > newest_known {
            bail!(
                "left {} untouched: it has format {format}, so upgrade mcp-trace to read it",
                journal.display()
            );
        }

        let header = serde_json::from_slice(&bytes).context(&damaged)?;
        Ok(Some(header))
    }

    pub(super) fn write(&self, journal: &Path) -> Result<()> {
        let bytes = serde_json::to_vec(self).context("cannot encode the journal's header")?;
        files::replace(&journal.join(HEADER_FILE), &bytes, Durability::Process)
    }

    /// The name, without its extension, of the files that one batch of the journal's rows is stored
    /// in.
    pub(crate) fn file_stem(&self, batch: u64) -> String {
        format!("{}-{batch}", self.writer_id)
    }

    /// The reverse of [`Self::file_stem`]. Returns `None` for the file of another writer.
    pub(super) fn batch_of_file(&self, stem: &str) -> Option<u64> {
        let rest = stem.strip_prefix(&self.writer_id)?.strip_prefix('-')?;
        // The stem of an encrypted file goes on with the id of its key.
        rest.split('.').next()?.parse().ok()
    }
}
