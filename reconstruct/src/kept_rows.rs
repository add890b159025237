//! Decides where a session's rows are kept: in memory while they are few, else in a temporary file.

use std::sync::{Arc, Mutex};

use mcp_trace_core::record::Record;
use mcp_trace_exporter::system::lock;

use crate::overflow::Overflow;

/// The most memory that one session's rows take.
const MAX_MEMORY_BYTES: usize = 96 << 20;
/// What a row from Parquet takes beside its weight: each of its texts has an allocation of its own.
const ROW_OVERHEAD_BYTES: usize = 320;

/// Rows by their numbers, which count from 0 in the order in which they came.
pub(crate) enum KeptRows {
    InMemory {
        rows: Vec<Arc<Record>>,
        bytes_left: usize,
    },
    InFile(Box<Mutex<Overflow>>),
}

impl Default for KeptRows {
    fn default() -> Self {
        Self::with_memory(MAX_MEMORY_BYTES)
    }
}

impl KeptRows {
    pub(crate) fn with_memory(bytes: usize) -> Self {
        Self::InMemory {
            rows: Vec::new(),
            bytes_left: bytes,
        }
    }

    pub(crate) fn push(&mut self, row: Arc<Record>) {
        match self {
            Self::InMemory { rows, bytes_left } => {
                *bytes_left = bytes_left.saturating_sub(row.weight() + ROW_OVERHEAD_BYTES);
                rows.push(row);
                if *bytes_left == 0 {
                    *self = Self::in_file(std::mem::take(rows));
                }
            }
            Self::InFile(file) => {
                lock(file).push(&row);
            }
        }
    }

    fn in_file(rows: Vec<Arc<Record>>) -> Self {
        let mut file = Overflow::like_store();
        for row in rows {
            file.push(&row);
        }
        Self::InFile(Box::new(Mutex::new(file)))
    }

    /// The row is empty if a failing disk has lost it.
    pub(crate) fn get(&self, number: usize) -> Arc<Record> {
        match self {
            Self::InMemory { rows, .. } => rows[number].clone(),
            Self::InFile(file) => lock(file).get(number).unwrap_or_default(),
        }
    }

    /// Why some of the rows that were given out were empty, if any were.
    pub(crate) fn caveat(&self) -> Option<String> {
        match self {
            Self::InMemory { .. } => None,
            Self::InFile(file) => lock(file).caveat(),
        }
    }
}
