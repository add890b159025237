//! Which row happened inside which. Rows are known by their indices.

use std::collections::HashMap;

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Kind, Record};

use super::is_plumbing;

/// A row with more ancestors than this is treated as having none. So every walk up or down ends,
/// even where imported spans name each other as parents.
const MAX_ANCESTORS: usize = 64;

/// For each row, its parent, if that is among the rows.
pub(crate) fn find_parents(rows: &[Record]) -> Vec<Option<usize>> {
    let mut index_by_key = HashMap::with_capacity(rows.len());
    let mut request_by_span = HashMap::new();
    for (index, row) in rows.iter().enumerate() {
        if !is_plumbing(row) {
            index_by_key.insert(row.key, index);
        }
        if row.kind == Kind::Request && row.writer_id.is_some() {
            request_by_span.insert(row.key.span, index);
        }
    }

    let parent_of = |row: &Record| {
        let parent = Key {
            trace: row.key.trace,
            span: row.parent_span_id?,
        };
        // A proxy that cannot write to the store cannot tell its server which grouped trace a call is
        // in, but they still agree on the call's span.
        let in_any_trace = || request_by_span.get(&parent.span);
        index_by_key.get(&parent).or_else(in_any_trace).copied()
    };
    let mut parents: Vec<_> = rows.iter().map(parent_of).collect();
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

/// For each row, the rows whose parent it is, in order.
pub(super) fn find_children(parents: &[Option<usize>]) -> Vec<Vec<usize>> {
    let mut children = vec![Vec::new(); parents.len()];
    for (row, parent) in parents.iter().enumerate() {
        if let Some(parent) = *parent {
            children[parent].push(row);
        }
    }
    children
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
        assert_eq!(find_children(&parents), [vec![1], vec![2], vec![]]);
    }
}
