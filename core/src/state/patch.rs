//! Makes the short patch that turns one state into the next.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::json::compare::{Alignment, Position, changed_children};

/// After this, aligning a list settles for a longer patch. A request is waiting meanwhile.
const ALIGNMENT_TIME: Duration = Duration::from_millis(5);
/// With more changed items than this, a list has probably shifted, and aligning it pays.
const MAX_CHANGED_IN_PLACE: usize = 2;

/// The operations that turn `old` into `new`. `now` is the clock that bounds the work.
pub fn make(old: &Value, new: &Value, now: fn() -> Instant) -> Vec<Value> {
    let mut maker = PatchMaker {
        alignment: Alignment {
            max_changed_in_place: MAX_CHANGED_IN_PLACE,
            time_limit: ALIGNMENT_TIME,
            now,
        },
        pointer: String::new(),
        operations: Vec::new(),
    };
    if old != new {
        maker.change(old, new);
    }
    maker.operations
}

struct PatchMaker {
    alignment: Alignment,
    /// The JSON Pointer of the place that is being compared.
    pointer: String,
    operations: Vec<Value>,
}

impl PatchMaker {
    /// Adds the operations for two values that differ.
    fn change(&mut self, old: &Value, new: &Value) {
        let Some(mut children) = changed_children(old, new, self.alignment) else {
            self.add_operation("replace", Some(new));
            return;
        };
        if old.is_object() {
            // A timeline shows changes in this order: removals, and then the others by key.
            children.sort_by_key(|child| (child.new.is_some(), child.position));
        }

        let parent_length = self.pointer.len();
        for child in children {
            self.descend(child.position);
            match (child.old, child.new) {
                (Some(old), Some(new)) => self.change(old, new),
                (None, Some(new)) => self.add_operation("add", Some(new)),
                (_, None) => self.add_operation("remove", None),
            }
            self.pointer.truncate(parent_length);
        }
    }

    fn descend(&mut self, position: Position<'_>) {
        let token = match position {
            Position::Key(key) => key.replace('~', "~0").replace('/', "~1"),
            Position::Item { new_index, .. } => new_index.to_string(),
        };
        self.pointer.push('/');
        self.pointer.push_str(&token);
    }

    fn add_operation(&mut self, name: &str, value: Option<&Value>) {
        let mut operation = json!({"op": name, "path": self.pointer});
        if let Some(value) = value {
            operation["value"] = value.clone();
        }
        self.operations.push(operation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(old: &Value, new: &Value) -> Vec<Value> {
        make(old, new, Instant::now)
    }

    #[test]
    fn one_item_more_or_less_in_a_long_list_is_one_operation() {
        let list = |range: std::ops::Range<i32>| range.map(|n| json!({"n": n})).collect::<Value>();
        assert_eq!(
            diff(&list(0..1000), &list(1..1000)),
            [json!({"op": "remove", "path": "/0"})]
        );
        assert_eq!(
            diff(&list(1..1000), &list(0..1000)),
            [json!({"op": "add", "path": "/0", "value": {"n": 0}})]
        );
        assert_eq!(diff(&list(0..100), &list(1..101)).len(), 2);
    }

    #[test]
    fn patches_turn_any_list_into_any_other() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut random_list = || -> Value {
            let length = random.usize(..12);
            (0..length)
                .map(|_| json!({"a/~": random.u8(..4)}))
                .collect()
        };
        for _ in 0..5000 {
            let mut old = random_list();
            let new = random_list();
            let patch: json_patch::Patch = serde_json::from_value(diff(&old, &new).into()).unwrap();
            json_patch::patch(&mut old, &patch).unwrap();
            assert_eq!(old, new);
        }
    }
}
