//! Text that differs between two runs in a known way, such as a directory's name.

use mcp_trace_core::path::for_each_leaf;
use mcp_trace_core::record::Record;
use serde_json::Value;

use crate::difference::json_in;
use crate::placeholder::WRITTEN_TMP;
use crate::raw_json::RawJson;

/// A text to replace wherever it stands in a string.
#[derive(Clone)]
pub struct Replacement {
    /// The recorded text.
    pub old: String,
    /// What takes its place.
    pub new: String,
}

impl Replacement {
    /// Whether the new text mentions `${TMP}`, the run's own folder.
    pub fn leads_to_run_folder(&self) -> bool {
        self.new.contains(WRITTEN_TMP)
    }

    /// A path may be the key of a member. A word is not replaced there, where it would spoil the
    /// protocol's own keys.
    fn is_for_keys(&self) -> bool {
        self.old.contains(['/', '\\'])
    }
}

pub(crate) fn replace_in_value(value: &mut Value, replacements: &[Replacement]) {
    if replacements.iter().any(Replacement::is_for_keys) {
        let mut json = RawJson::from_value(value);
        replace_in_raw(&mut json, replacements);
        *value = json.to_value();
        return;
    }
    for_each_leaf(value, "", &mut |_, leaf| {
        replace_in_leaf(leaf, replacements)
    });
}

/// Leaves the bytes around each change as they were.
pub(crate) fn replace_in_raw(json: &mut RawJson, replacements: &[Replacement]) {
    if replacements.is_empty() {
        return;
    }
    json.edit_leaves("", |_, leaf| replace_in_leaf(leaf, replacements));
    json.edit_keys(|key| replace_in_key(key, replacements));
}

/// In a row's messages and its data.
pub(crate) fn replace_in_row(row: &mut Record, replacements: &[Replacement]) {
    let replaced = |bytes: &[u8]| {
        let mut json = RawJson::new(bytes);
        replace_in_raw(&mut json, replacements);
        json
    };
    for text in [&mut row.request.json, &mut row.response.json, &mut row.data]
        .into_iter()
        .flatten()
    {
        *text = replaced(text.as_bytes()).to_text().into_owned().into();
    }
    for bytes in [&mut row.request.raw, &mut row.response.raw]
        .into_iter()
        .flatten()
    {
        *bytes = replaced(bytes).into_bytes().into();
    }
}

pub(crate) fn replace_in_key(key: &str, replacements: &[Replacement]) -> String {
    let mut key = key.to_owned();
    for replacement in replacements {
        if replacement.is_for_keys() {
            key = key.replace(&replacement.old, &replacement.new);
        }
    }
    key
}

fn replace_in_leaf(leaf: &mut Value, replacements: &[Replacement]) {
    if let Value::String(text) = leaf {
        replace_in_text(text, replacements);
    }
}

pub(crate) fn replace_in_text(text: &mut String, replacements: &[Replacement]) {
    for Replacement { old, new } in replacements {
        if json_in(text).is_some() {
            // In JSON inside a string, a Windows path has its backslashes doubled.
            *text = text.replace(&old.replace('\\', r"\\"), &new.replace('\\', r"\\"));
        } else {
            *text = text.replace(old, new);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn replaced(mut value: Value, old: &str, new: &str) -> Value {
        let replacement = Replacement {
            old: old.into(),
            new: new.into(),
        };
        replace_in_value(&mut value, &[replacement]);
        value
    }

    #[test]
    fn a_windows_path_is_found_in_json_inside_a_string() {
        let value = json!([r"C:\old", r#"{"dir":"C:\\old"}"#]);
        assert_eq!(
            replaced(value, r"C:\old", r"D:\new"),
            json!([r"D:\new", r#"{"dir":"D:\\new"}"#])
        );
    }

    #[test]
    fn only_a_path_is_replaced_in_keys() {
        let value = json!({"/old/a": "old"});
        assert_eq!(
            replaced(value.clone(), "/old", "/new"),
            json!({"/new/a": "old"})
        );
        assert_eq!(replaced(value, "old", "new"), json!({"/old/a": "new"}));
    }
}
