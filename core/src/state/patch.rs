//! Short RFC 6902 patches. Lists are aligned first: compared by index, one removed item would change all behind it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use similar::{Algorithm, DiffOp};

/// After this, alignment settles for a longer patch. This runs on the request path.
const ALIGNMENT_TIME: Duration = Duration::from_millis(5);

pub fn diff(old: &Value, new: &Value) -> Vec<Value> {
    let mut patch = Vec::new();
    compare(old, new, &mut String::new(), &mut patch);
    patch
}

fn below(path: &mut String, key: &str, visit: impl FnOnce(&mut String)) {
    let length = path.len();
    path.push('/');
    path.push_str(&key.replace('~', "~0").replace('/', "~1"));
    visit(path);
    path.truncate(length);
}

fn compare(old: &Value, new: &Value, path: &mut String, patch: &mut Vec<Value>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().filter(|key| !new.contains_key(*key)) {
                below(path, key, |path| {
                    patch.push(json!({"op": "remove", "path": path}))
                });
            }
            for (key, value) in new
                .iter()
                .filter(|(key, value)| old.get(*key) != Some(value))
            {
                below(path, key, |path| match old.get(key) {
                    Some(before) => compare(before, value, path, patch),
                    None => patch.push(json!({"op": "add", "path": path, "value": value})),
                });
            }
        }
        (Value::Array(old), Value::Array(new)) => compare_lists(old, new, path, patch),
        _ => patch.push(json!({"op": "replace", "path": path, "value": new})),
    }
}

fn compare_lists(old: &[Value], new: &[Value], path: &mut String, patch: &mut Vec<Value>) {
    let changed_in_place = || old.iter().zip(new).filter(|(old, new)| old != new).count();
    let blocks = if old.len() == new.len() && changed_in_place() <= 2 {
        vec![(0..old.len(), 0..new.len())]
    } else {
        let steps = similar::capture_diff_slices_deadline(
            Algorithm::Myers,
            old,
            new,
            Some(Instant::now() + ALIGNMENT_TIME),
        );
        let changes = steps
            .iter()
            .filter(|step| !matches!(step, DiffOp::Equal { .. }));
        // An empty range's position is not to be relied on, so positions in the new list are counted here.
        let (mut blocks, mut at) = (Vec::with_capacity(changes.count()), 0);
        for step in &steps {
            let length = step.new_range().len();
            if !matches!(step, DiffOp::Equal { .. }) {
                blocks.push((step.old_range(), at..at + length));
            }
            at += length;
        }
        blocks
    };
    // Each block finds the list already changed up to its own start, so its indices are those of the new list.
    for (was, is) in blocks {
        for offset in 0..was.len().max(is.len()) {
            let (before, after) = (old[was.clone()].get(offset), new[is.clone()].get(offset));
            if before != after {
                below(
                    path,
                    &(is.start + offset.min(is.len())).to_string(),
                    |path| match (before, after) {
                        (Some(before), Some(after)) => compare(before, after, path, patch),
                        (None, Some(after)) => {
                            patch.push(json!({"op": "add", "path": path, "value": after}))
                        }
                        _ => patch.push(json!({"op": "remove", "path": path})),
                    },
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        for _ in 0..5000 {
            let [mut old, new] = [(); 2].map(|()| {
                (0..random.usize(..12))
                    .map(|_| json!({"a/~": random.u8(..4)}))
                    .collect::<Value>()
            });
            let patch: json_patch::Patch = serde_json::from_value(diff(&old, &new).into()).unwrap();
            json_patch::patch(&mut old, &patch).unwrap();
            assert_eq!(old, new);
        }
    }
}
