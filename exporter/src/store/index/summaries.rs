//! A summary of the part of each session that is in one file.

use bytes::Buf;

use super::session_key;
use crate::store::summary::Summary;

/// The summaries of one file, as its index holds them.
#[derive(Default)]
pub(crate) struct IndexedSummaries {
    /// The key of each session, as a `u64`.
    pub(super) keys: Vec<u8>,
    /// The JSON of each summary, on a line of its own.
    pub(super) lines: String,
}

impl IndexedSummaries {
    pub(super) fn push(&mut self, summary: &Summary) {
        self.keys.extend(session_key(&summary.id).to_le_bytes());
        self.lines += &serde_json::to_string(summary).unwrap_or_default();
        self.lines.push('\n');
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// The keys of the sessions, which take no parsing.
    pub(crate) fn keys(&self) -> impl Iterator<Item = u64> {
        let keys = self.keys.chunks_exact(size_of::<u64>());
        keys.map(|mut key| key.get_u64_le())
    }

    /// The summaries, each parsed when its turn comes. None fails to, since these are our own lines and
    /// have passed their checksum.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Summary> {
        let lines = self.lines.lines();
        lines.filter_map(|line| serde_json::from_str(line).ok())
    }
}
