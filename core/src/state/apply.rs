//! Applies a stored patch, and says what it changed.

use json_patch::{Patch, PatchOperation};
use serde::Serialize;
use serde_json::Value;

use crate::json::MAX_DEPTH;
use crate::path::{self, Path, Segment};

/// One place of a state that changed. `None` is no value there.
#[derive(Clone, Serialize)]
pub struct StateChange {
    /// The place, beginning with the state's name.
    pub path: Path,
    /// What was there.
    pub before: Option<Value>,
    /// What is there now.
    pub after: Option<Value>,
}

/// Applies a patch, given as JSON text, to the state of this name.
///
/// `None` if the patch is unreadable or does not fit. The value may then be half changed, and must
/// not be used.
pub fn apply(name: &str, value: &mut Value, patch: &[u8]) -> Option<Vec<StateChange>> {
    let patch: Patch = serde_json::from_slice(patch).ok()?;
    let mut changes = Vec::new();
    for operation in patch.iter() {
        changes.push(apply_operation(name, value, operation)?);
    }
    Some(changes)
}

fn apply_operation(
    name: &str,
    value: &mut Value,
    operation: &PatchOperation,
) -> Option<StateChange> {
    let segments = segments_of(operation, value)?;
    let current = |value: &Value| path::get(value, &segments).cloned();

    let before = match operation {
        PatchOperation::Add(_) => None,
        PatchOperation::Remove(_) | PatchOperation::Replace(_) => current(value),
        // We never write the others, and a run of `copy` operations could make a value of any size.
        _ => return None,
    };
    // "Unsafe" means only that a failed patch is not undone.
    json_patch::patch_unsafe(value, std::slice::from_ref(operation)).ok()?;
    let after = match operation {
        PatchOperation::Remove(_) => None,
        _ => current(value),
    };

    let mut path = Path::key(name);
    for segment in segments {
        path.push(segment);
    }
    Some(StateChange {
        path,
        before,
        after,
    })
}

/// The place that an operation names, unless it is too deep. A JSON Pointer does not tell a key
/// from an index, so the value decides.
fn segments_of(operation: &PatchOperation, value: &Value) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    for token in operation.path().tokens() {
        let is_in_list = path::get(value, &segments).is_some_and(Value::is_array);
        let key = token.decoded().into_owned();
        segments.push(match key.parse() {
            Ok(index) if is_in_list => Segment::Index(index),
            _ => Segment::Key(key),
        });
        if segments.len() >= MAX_DEPTH {
            return None;
        }
    }
    Some(segments)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_change_has_its_place_and_both_values() {
        let mut cart = json!({"items": ["rope", "lamp"], "0": 1});
        let patch =
            br#"[{"op":"remove","path":"/items/0"},{"op":"replace","path":"/0","value":2}]"#;
        let changes = apply("cart", &mut cart, patch).unwrap();

        assert_eq!(cart, json!({"items": ["lamp"], "0": 2}));
        assert_eq!(
            json!(changes),
            json!([
                {"path": "cart.items[0]", "before": "rope", "after": null},
                {"path": "cart.0", "before": 1, "after": 2},
            ])
        );
    }

    #[test]
    fn a_patch_that_we_did_not_write_is_refused() {
        let patches = [
            r#"[{"op":"copy","from":"/a","path":"/b"}]"#,
            r#"[{"op":"remove","path":"/missing"}]"#,
            "[",
        ];
        for patch in patches {
            assert!(apply("s", &mut json!({"a": 1}), patch.as_bytes()).is_none());
        }
    }
}
