//! Sorts rows into one new Parquet file for each UTC day.

use std::collections::{BTreeMap, btree_map};
use std::path::PathBuf;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;
use mcp_trace_core::units;

use super::writer::{Effort, FileWriter};
use crate::encryption::StoreKey;

/// Writes a file for each day on which one of its rows started.
pub(crate) struct DayFiles<P> {
    effort: Effort,
    key: Option<StoreKey>,
    /// A file that would be larger fails.
    max_file_bytes: u64,
    /// Gives the path of the file for a day, which is written as `YYYY-MM-DD`.
    path_of_day: P,
    /// By the number of days since the Unix epoch.
    writers: BTreeMap<i64, FileWriter>,
    rows: u64,
}

/// What [`DayFiles`] wrote.
pub(crate) struct WrittenFiles {
    pub(crate) rows: u64,
    pub(crate) files: Vec<DayFile>,
}

/// A finished file that is not yet part of the store.
pub(crate) struct DayFile {
    pub(crate) day: String,
    pub(crate) path: PathBuf,
}

impl<P: Fn(&str) -> PathBuf> DayFiles<P> {
    pub(crate) fn new(
        effort: Effort,
        key: Option<&StoreKey>,
        max_file_bytes: u64,
        path_of_day: P,
    ) -> Self {
        Self {
            effort,
            key: key.cloned(),
            max_file_bytes,
            path_of_day,
            writers: BTreeMap::new(),
            rows: 0,
        }
    }

    pub(crate) fn push(&mut self, record: Record) -> Result<()> {
        self.rows += 1;
        let day_number = record.start_time.div_euclid(units::DAY);
        let writer = match self.writers.entry(day_number) {
            btree_map::Entry::Occupied(slot) => slot.into_mut(),
            btree_map::Entry::Vacant(slot) => {
                let path = (self.path_of_day)(&units::day(record.start_time));
                let mut writer = FileWriter::create(path, self.effort, self.key.as_ref())?;
                writer.limit_to(self.max_file_bytes);
                slot.insert(writer)
            }
        };
        writer.push(record)
    }

    pub(crate) fn finish(self) -> Result<WrittenFiles> {
        let mut files = Vec::new();
        for (day_number, writer) in self.writers {
            files.push(DayFile {
                day: units::day(day_number * units::DAY),
                path: writer.finish()?,
            });
        }
        Ok(WrittenFiles {
            rows: self.rows,
            files,
        })
    }
}
