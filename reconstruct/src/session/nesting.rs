//! Which row happened inside which. Rows are known by their indices.

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};

use mcp_trace_core::ids::{Key, SpanId};
use mcp_trace_core::record::{Kind, Record};

use super::is_plumbing;

/// A row with more ancestors than this is treated as having none. So every walk up or down ends,
/// even where imported spans name each other as parents.
const MAX_ANCESTORS: usize = 64;

/// For each row, its parent, if that is among the rows.
pub(crate) fn find_parents<R: Borrow<Record>>(
    rows: impl ExactSizeIterator<Item = R> + Clone,
) -> Vec<Option<usize>> {
    let parent_key = |row: &Record| {
        let trace = row.key.trace;
        Some(Key {
            trace,
            span: row.parent_span_id?,
        })
    };
    // Most rows are nobody's parent, and need no place in a table.
    let wanted: HashSet<SpanId> = rows
        .clone()
        .filter_map(|row| row.borrow().parent_span_id)
        .collect();
    if wanted.is_empty() {
        return vec![None; rows.len()];
    }

    let mut index_by_key = HashMap::new();
    let mut request_by_span = HashMap::new();
    for (index, row) in rows.clone().enumerate() {
        let row: &Record = row.borrow();
        if !wanted.contains(&row.key.span) {
            continue;
        }
        if !is_plumbing(row) {
            index_by_key.insert(row.key, index);
        }
        if row.kind == Kind::Request && row.writer_id.is_some() {
            request_by_span.insert(row.key.span, index);
        }
    }

    let parent_of = |row: R| {
        let parent = parent_key(row.borrow())?;
        // A proxy that cannot write to the store cannot tell its server which grouped trace a call is
        // in, but they still agree on the call's span.
        let in_any_trace = || request_by_span.get(&parent.span);
        index_by_key.get(&parent).or_else(in_any_trace).copied()
    };
    let mut parents: Vec<_> = rows.map(parent_of).collect();
    limit_depth(&mut parents);
    parents
}

/// Takes its parent from each row that has too many ancestors.
pub(super) fn limit_depth(parents: &mut [Option<usize>]) {
    for row in 0..parents.len() {
        if ancestors(parents, row).nth(MAX_ANCESTORS).is_some() {
            parents[row] = None;
        }
    }
}

/// For each row, the rows whose parent it is. They are in one list, since most rows have none.
#[derive(Default)]
pub(super) struct Children {
    /// In the order of their parents, and then in their own.
    rows: Vec<usize>,
    /// The parent of each of those.
    parents: Vec<usize>,
}

impl Children {
    pub(super) fn find(parents: &[Option<usize>]) -> Self {
        let mut rows: Vec<usize> = (0..parents.len()).collect();
        rows.retain(|&row| parents[row].is_some());
        rows.shrink_to_fit();
        rows.sort_by_key(|&row| parents[row]);
        Self {
            parents: rows.iter().filter_map(|&row| parents[row]).collect(),
            rows,
        }
    }

    pub(super) fn of(&self, row: usize) -> &[usize] {
        let start = self.parents.partition_point(|&parent| parent < row);
        let end = self.parents.partition_point(|&parent| parent <= row);
        &self.rows[start..end]
    }
}

/// A row's parent, then that one's parent, and so on.
pub(crate) fn ancestors(parents: &[Option<usize>], row: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(parents[row], |&ancestor| parents[ancestor])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_of_parents_is_broken() {
        let mut parents = [Some(2), Some(0), Some(1)];
        limit_depth(&mut parents);
        assert_eq!(parents, [None, Some(0), Some(1)]);
        let children = Children::find(&parents);
        assert_eq!([0, 1, 2].map(|row| children.of(row)), [&[1][..], &[2], &[]]);
    }
}
