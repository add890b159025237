//! Makes the short patch that turns one state into the next.
//!
//! A request waits meanwhile, and most of a large state stays as it was. So the two are compared as
//! text. That also keeps each number as it was written, which parsing would not.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use crate::json::compare::{Alignment, Position, changed_items};
use crate::json::{self, Member, Object, Outline, Piece};

/// After this, aligning a list settles for a longer patch. A request is waiting meanwhile.
const ALIGNMENT_TIME: Duration = Duration::from_millis(5);
/// With more changed items than this, a list has probably shifted, and aligning it pays.
const MAX_CHANGED_IN_PLACE: usize = 2;

/// The operations that turn `old` into `new`, each as JSON. `now` is the clock that bounds the work.
pub fn make(old: &Outline, new: &Outline, now: fn() -> Instant) -> Vec<String> {
    let mut maker = PatchMaker {
        alignment: Alignment {
            max_changed_in_place: MAX_CHANGED_IN_PLACE,
            time_limit: ALIGNMENT_TIME,
            now,
        },
        pointer: String::new(),
        operations: Vec::new(),
    };
    maker.compare(Some(old.root()), Some(new.root()));
    maker.operations
}

struct PatchMaker {
    alignment: Alignment,
    /// The JSON Pointer of the place that is being compared.
    pointer: String,
    operations: Vec<String>,
}

impl PatchMaker {
    /// Adds the operations for one place, where either side may have nothing.
    fn compare(&mut self, old: Option<Piece<'_>>, new: Option<Piece<'_>>) {
        match (old, new) {
            _ if old == new => {}
            (Some(old), Some(new)) => self.compare_pieces(old, new),
            (None, Some(new)) => self.add_operation("add", Some(new)),
            (_, None) => self.add_operation("remove", None),
        }
    }

    fn compare_pieces(&mut self, old: Piece<'_>, new: Piece<'_>) {
        if let (Some(old), Some(new)) = (old.items(), new.items()) {
            for item in changed_items(&old, &new, self.alignment) {
                self.compare_at(item.position, item.old.copied(), item.new.copied());
            }
        } else if let (Some(old), Some(new)) = (old.members(), new.members()) {
            self.compare_members(&old, &new);
        } else if !(old.has_children() && new.has_children())
            && let Some(old) = old.one_level()
            && let Some(new) = new.one_level()
        {
            self.compare_pieces(old.root(), new.root());
        } else {
            self.add_operation("replace", Some(new));
        }
    }

    fn compare_members(&mut self, old: &[Member<'_>], new: &[Member<'_>]) {
        let mut changed_keys = HashSet::new();
        for change in changed_items(old, new, self.alignment) {
            changed_keys.extend(
                change
                    .old
                    .iter()
                    .chain(&change.new)
                    .map(|member| member.key),
            );
        }
        let old = members_with_keys(old, &changed_keys);
        let new = members_with_keys(new, &changed_keys);

        // A timeline shows changes in this order: removals, and then the others by key.
        for (key, old) in &old {
            if !new.contains_key(key) {
                self.compare_at(Position::Key(key), Some(*old), None);
            }
        }
        for (key, new) in &new {
            self.compare_at(Position::Key(key), old.get(key).copied(), Some(*new));
        }
    }

    fn compare_at(
        &mut self,
        position: Position<'_>,
        old: Option<Piece<'_>>,
        new: Option<Piece<'_>>,
    ) {
        let parent_length = self.pointer.len();
        self.descend(position);
        self.compare(old, new);
        self.pointer.truncate(parent_length);
    }

    fn descend(&mut self, position: Position<'_>) {
        let token = match position {
            Position::Key(key) => key.replace('~', "~0").replace('/', "~1"),
            Position::Item { new_index, .. } => new_index.to_string(),
        };
        self.pointer.push('/');
        self.pointer.push_str(&token);
    }

    fn add_operation(&mut self, name: &str, value: Option<Piece<'_>>) {
        let mut operation = Object::default();
        operation.text("op", name).text("path", &self.pointer);
        if let Some(value) = value {
            operation.json("value", value.text());
        }
        self.operations.push(operation.finish());
    }
}

/// Masking can make several keys alike. The last of them counts, as it does for a reader.
fn members_with_keys<'a>(
    members: &[Member<'a>],
    keys: &HashSet<&str>,
) -> BTreeMap<Cow<'a, str>, Piece<'a>> {
    let mut found = BTreeMap::new();
    for member in members {
        if keys.contains(member.key)
            && let Some(key) = json::text(member.key.as_bytes())
        {
            found.insert(key, member.value);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn diff(old: &Value, new: &Value) -> Vec<Value> {
        diff_texts(old.to_string(), new.to_string())
    }

    fn diff_texts(old: String, new: String) -> Vec<Value> {
        let operations = operations(old, new).into_iter();
        operations.map(|text| text.parse().unwrap()).collect()
    }

    fn operations(old: String, new: String) -> Vec<String> {
        let outline = |text| Outline::new(text, json::MAX_DEPTH).unwrap();
        make(&outline(old), &outline(new), Instant::now)
    }

    #[test]
    fn a_number_keeps_all_its_digits_and_a_value_may_change_its_kind() {
        let values = [
            "3.9000000953674316",
            "3.900000095367432",
            "18446744073709551617",
            "{}",
            "[]",
        ];
        for pair in values.windows(2) {
            let text = |value| format!(r#"{{"k":[{value}]}}"#);
            let wanted = format!(r#"{{"op":"replace","path":"/k/0","value":{}}}"#, pair[1]);
            assert_eq!(operations(text(pair[0]), text(pair[1])), [wanted]);
        }
    }

    #[test]
    fn the_order_of_keys_is_no_change_in_a_small_object_or_a_large_one() {
        for count in [3, 5000] {
            let mut members: Vec<String> = (0..count).map(|n| format!(r#""k{n}":{n}"#)).collect();
            let old = format!("{{{}}}", members.join(","));
            fastrand::Rng::with_seed(2).shuffle(&mut members);
            let new = format!("{{{}}}", members.join(","));
            assert_ne!(old, new);
            assert_eq!(diff_texts(old, new), [] as [Value; 0]);
        }
    }

    #[test]
    fn of_equal_keys_in_a_large_object_only_the_last_counts() {
        let padding = "x".repeat(20_000);
        let text = |first, last| format!(r#"{{"k":{first},"padding":"{padding}","k":{last}}}"#);
        assert_eq!(diff_texts(text(1, 2), text(3, 2)), [] as [Value; 0]);
        assert_eq!(
            diff_texts(text(1, 2), text(1, 3)),
            [json!({"op": "replace", "path": "/k", "value": 3})]
        );
    }

    #[test]
    fn a_few_changes_anywhere_in_a_large_state_make_a_short_patch_that_fits() {
        let mut random = fastrand::Rng::with_seed(1);
        let room = |n: usize| json!({"id": n, "text": "é\"".repeat(20)});
        let by_name: Value = (0..300).map(|n| (format!("a/\"{n}"), room(n))).collect();
        let mut old =
            json!({"world": {"list": (0..300).map(room).collect::<Value>(), "map": by_name}});

        for round in 1000..1100 {
            let mut new = old.clone();
            for _ in 0..2 {
                let at = random.usize(..250);
                let key = format!("a/\"{}", random.usize(..400));
                let world = &mut new["world"];
                match random.u8(..6) {
                    0 => world["list"][at]["id"] = round.into(),
                    1 => world["list"]
                        .as_array_mut()
                        .unwrap()
                        .insert(at, room(round)),
                    2 => drop(world["list"].as_array_mut().unwrap().remove(at)),
                    3 => world["map"][key] = room(round),
                    4 => drop(world["map"].as_object_mut().unwrap().remove(&key)),
                    _ => new["tick"] = round.into(),
                }
            }

            let patch = diff(&old, &new);
            let is_short = Value::from(patch.clone()).to_string().len() < 1000;
            let patch: json_patch::Patch = serde_json::from_value(patch.into()).unwrap();
            json_patch::patch(&mut old, &patch).unwrap();
            assert_eq!(old, new);
            assert!(is_short, "{patch}");
        }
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
