//! The rows of one session, in the order of their start times.
//!
//! Those of a large session are kept in a temporary file, and read again whenever they are asked for.
//! So code should hold on to a row's index and not to the row, and choose rows by their [`RowFacts`].

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Flags, Kind, Record, Status};
use mcp_trace_core::units::Micros;

use super::is_plumbing;
use crate::kept_rows::KeptRows;

/// A row, which is cheap to clone.
pub type Row = Arc<Record>;

/// What is known of a row without reading it.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "most are the column of the same name")]
pub struct RowFacts {
    pub start_time: Micros,
    pub kind: Kind,
    pub status: Status,
    pub flags: Flags,
    pub(super) is_plumbing: bool,
}

/// The rows of a session. Each is known by its index.
pub struct Rows {
    kept: KeptRows,
    entries: Vec<RowEntry>,
}

struct RowEntry {
    number: u32,
    facts: RowFacts,
}

/// Gathers the rows of a session. They may come in any order, and twice, since OTLP delivers at least
/// once.
#[derive(Default)]
pub(crate) struct RowCollector {
    kept: KeptRows,
    arrivals: Vec<Arrival>,
}

struct Arrival {
    key: Key,
    seq: Option<i64>,
    entry: RowEntry,
}

impl RowCollector {
    #[cfg(test)]
    pub(crate) fn with_memory(bytes: usize) -> Self {
        Self {
            kept: KeptRows::with_memory(bytes),
            arrivals: Vec::new(),
        }
    }

    pub(crate) fn push(&mut self, row: impl Into<Row>) {
        let row: Row = row.into();
        let entry = RowEntry {
            number: self.arrivals.len() as u32,
            facts: RowFacts {
                start_time: row.start_time,
                kind: row.kind,
                status: row.status,
                flags: row.flags,
                is_plumbing: is_plumbing(&row),
            },
        };
        self.arrivals.push(Arrival {
            key: row.key,
            seq: row.seq,
            entry,
        });
        self.kept.push(row);
    }

    pub(crate) fn finish(self) -> Rows {
        // Of two copies of a row, a finished one sorts first and so is the one that stays.
        let mut arrivals = self.arrivals;
        arrivals.sort_unstable_by_key(|row| (row.key, row.entry.facts.status == Status::Pending));
        arrivals.dedup_by_key(|row| row.key);
        arrivals.sort_unstable_by_key(|row| (row.entry.facts.start_time, row.seq, row.key));

        let mut entries: Vec<RowEntry> = arrivals.into_iter().map(|row| row.entry).collect();
        entries.shrink_to_fit();
        Rows {
            kept: self.kept,
            entries,
        }
    }
}

impl<R: Into<Row>> FromIterator<R> for Rows {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut collector = RowCollector::default();
        for row in rows {
            collector.push(row);
        }
        collector.finish()
    }
}

impl Rows {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The row with this index, which must be one of theirs. It is empty if a failing disk has lost it.
    pub fn get(&self, index: usize) -> Row {
        self.kept.get(self.entries[index].number as usize)
    }

    /// Why some of the rows that were given out were empty, if any were.
    pub(super) fn caveat(&self) -> Option<String> {
        self.kept.caveat()
    }

    /// The facts of the row with this index.
    pub fn facts(&self, index: usize) -> RowFacts {
        self.entries[index].facts
    }

    /// The facts of each row.
    pub fn all_facts(&self) -> impl DoubleEndedIterator<Item = RowFacts> {
        self.entries.iter().map(|entry| entry.facts)
    }

    /// How many rows started before this time.
    pub(super) fn count_before(&self, time: Micros) -> usize {
        self.entries
            .partition_point(|entry| entry.facts.start_time < time)
    }

    /// Each row.
    pub fn iter(&self) -> RowIter<'_> {
        RowIter {
            rows: self,
            indexes: 0..self.len(),
        }
    }

    /// The rows of one kind. The others are not read.
    pub fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = Row> {
        let indexes = (0..self.len()).filter(move |&index| self.facts(index).kind == kind);
        indexes.map(|index| self.get(index))
    }

    /// Whether there is a row of this kind.
    pub fn has_kind(&self, kind: Kind) -> bool {
        self.all_facts().any(|facts| facts.kind == kind)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self).finish()
    }
}

/// Reads rows one by one.
#[derive(Clone)]
pub struct RowIter<'a> {
    rows: &'a Rows,
    indexes: Range<usize>,
}

impl<'a> IntoIterator for &'a Rows {
    type Item = Row;
    type IntoIter = RowIter<'a>;

    fn into_iter(self) -> RowIter<'a> {
        self.iter()
    }
}

impl Iterator for RowIter<'_> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        self.indexes.next().map(|index| self.rows.get(index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indexes.size_hint()
    }
}

impl DoubleEndedIterator for RowIter<'_> {
    fn next_back(&mut self) -> Option<Row> {
        self.indexes.next_back().map(|index| self.rows.get(index))
    }
}

impl ExactSizeIterator for RowIter<'_> {}

#[cfg(test)]
mod tests {
    use mcp_trace_core::record::Payload;

    use super::*;

    #[test]
    fn rows_come_back_whole_sorted_and_once_whether_they_are_in_memory_or_in_a_file() {
        let mut random = fastrand::Rng::with_seed(1);
        let row = |number: i64| Record {
            key: Key::below(None),
            start_time: number,
            session_id: Some("séance".into()),
            request: Payload {
                json: Some(format!("\"{}\"", "x".repeat(number.pow(2) as usize)).into()),
                raw: Some(vec![0xff; 3].into()),
                wire_bytes: Some(number),
            },
            ..Record::default()
        };
        let wanted: Vec<Record> = (0..400).map(row).collect();
        let pending = |row: &Record| Record {
            status: Status::Pending,
            ..row.clone()
        };
        let mut given = wanted.clone();
        given.extend(wanted.iter().step_by(7).map(pending));
        random.shuffle(&mut given);

        for (memory, is_in_file) in [(0, true), (1 << 20, true), (usize::MAX, false)] {
            let mut collector = RowCollector::with_memory(memory);
            for row in &given {
                collector.push(row.clone());
            }
            let rows = collector.finish();
            assert_eq!(matches!(rows.kept, KeptRows::InFile(_)), is_in_file);
            assert!(rows.iter().map(Arc::unwrap_or_clone).eq(wanted.clone()));
            for _ in 0..100 {
                let index = random.usize(..rows.len());
                assert_eq!(*rows.get(index), wanted[index]);
            }
            assert_eq!(rows.caveat(), None);
        }
    }
}
