//! What it means for JSON to be compatible with what the release gave.

use crate::support::{Value, json};

/// Stand in a recording for values that differ from run to run. Only their type is promised.
const ANY_NUMBER: &str = "<any number>";
const ANY_STRING: &str = "<any string>";

/// The ways in which `current` breaks the promise that `released` makes. A new key breaks nothing.
pub fn breaches(released: &Value, current: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", released, current, &mut found);
    found
}

fn compare(path: &str, released: &Value, current: &Value, found: &mut Vec<String>) {
    match (released, current) {
        (Value::Object(released), Value::Object(current)) => {
            for (key, released_value) in released {
                let path = format!("{path}/{key}");
                match current.get(key) {
                    Some(current_value) => compare(&path, released_value, current_value, found),
                    None => found.push(format!("{path} is missing")),
                }
            }
        }
        (Value::Array(released), Value::Array(current)) => {
            if released.len() != current.len() {
                let counts = format!("{} items, and has {}", released.len(), current.len());
                found.push(format!("{path} had {counts}"));
                return;
            }
            for (index, released_item) in released.iter().enumerate() {
                compare(
                    &format!("{path}/{index}"),
                    released_item,
                    &current[index],
                    found,
                );
            }
        }
        (_, Value::Number(_)) if released == ANY_NUMBER => {}
        (_, Value::String(_)) if released == ANY_STRING => {}
        _ if released == current => {}
        _ => found.push(format!("{path} was {released}, and is {current}")),
    }
}

/// Puts a placeholder at a path such as `steps/*/duration_ms`, where `*` is every key or index.
pub fn mark_as_varying(value: &mut Value, path: &str) {
    if path.is_empty() {
        match value {
            Value::Number(_) => *value = json!(ANY_NUMBER),
            Value::String(text) if text == ANY_NUMBER => {}
            Value::String(_) => *value = json!(ANY_STRING),
            _ => {}
        }
        return;
    }

    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let children: Vec<&mut Value> = match (first, value) {
        ("*", Value::Array(items)) => items.iter_mut().collect(),
        ("*", Value::Object(members)) => members.values_mut().collect(),
        (key, value) => value.get_mut(key).into_iter().collect(),
    };
    for child in children {
        mark_as_varying(child, rest);
    }
}

#[test]
fn a_new_key_passes_at_any_depth() {
    let released = json!({"steps": [{"step": 1}]});
    let current = json!({"steps": [{"step": 1, "new": 2}], "new": 3});
    assert_eq!(breaches(&released, &current), [""; 0]);
}

#[test]
fn a_missing_key_fails_even_if_it_was_null() {
    let released = json!({"steps": [{"user": null}]});
    let current = json!({"steps": [{}]});
    assert_eq!(breaches(&released, &current), ["/steps/0/user is missing"]);
}

#[test]
fn a_changed_value_or_type_fails() {
    let released = json!({"calls": 1});
    for changed in [json!(2), json!(1.0), json!("1"), json!([1]), json!(null)] {
        let expected = format!("/calls was 1, and is {changed}");
        assert_eq!(breaches(&released, &json!({"calls": changed})), [expected]);
    }
}

#[test]
fn a_list_keeps_its_length_and_its_order() {
    let released = json!([1, 2]);
    for changed in [json!([1]), json!([1, 2, 3]), json!([2, 1]), json!({})] {
        assert!(!breaches(&released, &changed).is_empty(), "{changed}");
    }
}

#[test]
fn a_varying_value_keeps_its_key_and_its_type() {
    let mut released = json!({"steps": [{"ms": 1.5, "id": "a", "step": 1}]});
    mark_as_varying(&mut released, "steps/*/ms");
    mark_as_varying(&mut released, "steps/*/id");
    let count = |step: Value| breaches(&released, &json!({"steps": [step]})).len();

    assert_eq!(count(json!({"ms": 7, "id": "b", "step": 1})), 0);
    assert_eq!(count(json!({"ms": 7, "id": "b", "step": 2})), 1);
    assert_eq!(count(json!({"ms": "7", "id": 7, "step": 1})), 2);
    assert_eq!(count(json!({"ms": null, "step": 1})), 2);
}
