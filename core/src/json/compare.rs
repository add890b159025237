//! Walks two JSON values side by side. State patches and `diff` are both built on this.
//!
//! Lists are aligned first: compared by index, one removed item would change all those behind it.

use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use similar::{Algorithm, DiffTag};

/// How much effort goes into aligning two lists.
#[derive(Clone, Copy)]
pub struct Alignment {
    /// Lists of one length are compared by index if no more than this many items differ.
    pub max_changed_in_place: usize,
    /// After this long on one list, the alignment settles for more differences than there are.
    pub time_limit: Duration,
    /// The caller's clock.
    pub now: fn() -> Instant,
}

/// Where a member or an item stands in its parent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Position<'a> {
    /// A member of an object.
    Key(&'a str),
    /// An item of a list.
    Item {
        /// Its index in the old list, unless it is new.
        old_index: Option<usize>,
        /// Its index once all the changes before it have been made to the list.
        new_index: usize,
    },
}

/// A member or an item that is not the same on both sides. `None` is no value on that side.
#[derive(PartialEq, Debug)]
pub struct ChangedChild<'a, T = Value> {
    /// Where it stands.
    pub position: Position<'a>,
    /// What the old side has.
    pub old: Option<&'a T>,
    /// What the new side has.
    pub new: Option<&'a T>,
}

/// A stretch of the old list, and the stretch of the new list that took its place.
#[derive(PartialEq, Debug)]
pub struct ChangedBlock {
    /// Indices of the old list.
    pub old: Range<usize>,
    /// Indices of the new list.
    pub new: Range<usize>,
}

/// What differs one level down in two objects or in two lists. `None` for any other pair of values.
///
/// Members come in the old object's order, followed by the new ones. Items come in order.
pub fn changed_children<'a>(
    old: &'a Value,
    new: &'a Value,
    alignment: Alignment,
) -> Option<Vec<ChangedChild<'a>>> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => Some(changed_members(old, new)),
        (Value::Array(old), Value::Array(new)) => Some(changed_items(old, new, alignment)),
        _ => None,
    }
}

fn changed_members<'a>(
    old: &'a Map<String, Value>,
    new: &'a Map<String, Value>,
) -> Vec<ChangedChild<'a>> {
    let mut changed = Vec::new();
    for (key, old_member) in old {
        let new_member = new.get(key);
        if new_member != Some(old_member) {
            changed.push(ChangedChild {
                position: Position::Key(key),
                old: Some(old_member),
                new: new_member,
            });
        }
    }
    for (key, new_member) in new {
        if !old.contains_key(key) {
            changed.push(ChangedChild {
                position: Position::Key(key),
                old: None,
                new: Some(new_member),
            });
        }
    }
    changed
}

/// What differs in two lists of anything.
pub(crate) fn changed_items<'a, T: Eq + Hash>(
    old: &'a [T],
    new: &'a [T],
    alignment: Alignment,
) -> Vec<ChangedChild<'a, T>> {
    let blocks = if is_changed_in_place(old, new, alignment.max_changed_in_place) {
        vec![ChangedBlock {
            old: 0..old.len(),
            new: 0..new.len(),
        }]
    } else {
        changed_blocks(old, new, (alignment.now)() + alignment.time_limit)
    };

    let mut changed = Vec::new();
    for block in blocks {
        let old_items = &old[block.old.clone()];
        let new_items = &new[block.new.clone()];
        for offset in 0..old_items.len().max(new_items.len()) {
            let old_item = old_items.get(offset);
            let new_item = new_items.get(offset);
            if old_item == new_item {
                continue;
            }
            let position = Position::Item {
                old_index: old_item.map(|_| block.old.start + offset),
                // Each removal moves the next item up, so a run of removals stays at one index.
                new_index: block.new.start + offset.min(new_items.len()),
            };
            changed.push(ChangedChild {
                position,
                old: old_item,
                new: new_item,
            });
        }
    }
    changed
}

fn is_changed_in_place<T: Eq>(old: &[T], new: &[T], max_changed: usize) -> bool {
    if old.len() != new.len() {
        return false;
    }
    if max_changed >= old.len() {
        return true;
    }
    let changed = old.iter().zip(new).filter(|(old, new)| old != new);
    changed.count() <= max_changed
}

/// Aligns two lists of anything, and gives the stretches that differ.
pub fn changed_blocks<T: Eq + Hash>(old: &[T], new: &[T], deadline: Instant) -> Vec<ChangedBlock> {
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));

    let mut blocks = Vec::new();
    // The position that `similar` gives an empty range cannot be relied on, so it is counted here.
    let mut new_start = 0;
    for step in steps {
        let new_end = new_start + step.new_range().len();
        if step.tag() != DiffTag::Equal {
            blocks.push(ChangedBlock {
                old: step.old_range(),
                new: new_start..new_end,
            });
        }
        new_start = new_end;
    }
    blocks
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn positions<'a>(old: &'a Value, new: &'a Value, in_place: usize) -> Vec<Position<'a>> {
        let alignment = Alignment {
            max_changed_in_place: in_place,
            time_limit: Duration::from_secs(3600),
            now: Instant::now,
        };
        let children = changed_children(old, new, alignment).unwrap();
        children.iter().map(|child| child.position).collect()
    }

    #[test]
    fn only_the_members_that_differ_are_given() {
        let old = json!({"gone": 1, "other": 2, "same": 3});
        let new = json!({"added": 1, "other": 0, "same": 3});
        assert_eq!(
            positions(&old, &new, 0),
            ["gone", "other", "added"].map(Position::Key)
        );
    }

    #[test]
    fn a_shifted_list_is_aligned_unless_the_caller_wants_it_by_index() {
        let old = json!([1, 2, 3, 4]);
        let new = json!([2, 3, 4, 5]);
        let removed = Position::Item {
            old_index: Some(0),
            new_index: 0,
        };
        let added = Position::Item {
            old_index: None,
            new_index: 3,
        };
        assert_eq!(positions(&old, &new, 2), [removed, added]);
        assert_eq!(positions(&old, &new, usize::MAX).len(), 4);
    }
}
