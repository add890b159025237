//! The index of one Parquet file: which row groups hold a trace or a session, a summary of each
//! session, each tool call in brief, and what ties its sessions to others.
//!
//! It is a cache. One that is missing, stale or damaged is made again from the file.
//! `layout.rs` describes its bytes. That of an encrypted file is sealed as a whole.

mod builder;
mod calls;
mod layout;
mod links;
mod reader;
mod summaries;
#[cfg(test)]
mod tests;

use std::path::Path;

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::{TraceId, stable_hash};

use crate::encryption::{Purpose, StoreKey};
use crate::files::{self, Durability};

pub(crate) use builder::{BuiltIndex, build};
pub use calls::CallFacts;
pub(crate) use links::{Arrival, SentRequest};
pub(crate) use reader::Index;
pub(crate) use summaries::IndexedSummaries;

/// Writes what [`build`] gave, sealed with the key of its Parquet file if that has one.
pub(super) fn save(path: &Path, index: &[u8], key: Option<&StoreKey>) -> Result<()> {
    if let Some(dir) = path.parent() {
        files::create_dir(dir)?;
    }
    let Some(key) = key else {
        return files::replace(path, index, Durability::Process);
    };
    let mut sealed = Vec::new();
    key.seal(Purpose::Index, &[index], &mut sealed)?;
    files::replace(path, &sealed, Durability::Process)
}

/// The key under which a session's row groups are found.
pub(super) fn session_key(id: &str) -> u64 {
    stable_hash(id.as_bytes())
}

/// The key under which a trace's row groups are found. It is the upper half of the id, so the ids
/// that begin with some digits have a range of keys.
pub(super) fn trace_key(id: TraceId) -> u64 {
    (id.0 >> 64) as u64
}
