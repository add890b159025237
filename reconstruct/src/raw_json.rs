//! JSON that is edited in place, so that every byte outside an edit stays as it was.

use std::borrow::Cow;
use std::ops::Range;

use mcp_trace_core::json;
use mcp_trace_core::record::{Payload, Record};
use serde_json::Value;

use crate::exact;

/// The bytes of one JSON value. Its strings need not be valid Unicode.
///
/// A path is a list of keys. In an array, a key is an index in decimal.
#[derive(Clone, PartialEq, Eq, Debug)]
pub(crate) struct RawJson {
    bytes: Vec<u8>,
}

/// Where a member of an object stands.
struct Member {
    key: String,
    /// The position of the key's opening quote.
    start: usize,
    /// The position behind its closing quote.
    key_end: usize,
    value: Range<usize>,
}

/// A value that is no array or object, or a member's key.
struct Leaf {
    /// The nearest key above it.
    key: String,
    range: Range<usize>,
    is_key: bool,
}

impl RawJson {
    pub(crate) fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self {
            bytes: bytes.as_ref().trim_ascii().to_vec(),
        }
    }

    pub(crate) fn empty_object() -> Self {
        Self::new("{}")
    }

    pub(crate) fn null() -> Self {
        Self::new("null")
    }

    pub(crate) fn from_text(text: &str) -> Self {
        Self::new(json::quote(text))
    }

    pub(crate) fn from_value(value: &Value) -> Self {
        Self::new(exact::to_text(value))
    }

    /// A recorded message as it was on the wire, or its repaired form if those bytes lack the
    /// structure of JSON.
    pub(crate) fn from_payload(payload: &Payload) -> Option<Self> {
        let stored = payload.json.as_deref()?;
        Some(Self::original_or(payload.raw.as_deref(), stored))
    }

    /// The parameters of a row's request. `null` if it has none, and `None` if it was not kept.
    pub(crate) fn params_of(row: &Record) -> Option<Self> {
        Some(Self::from_payload(&row.request)?.part(&["params"]))
    }

    pub(crate) fn original_or(original: Option<&[u8]>, repaired: &str) -> Self {
        match original {
            Some(bytes) if json::Scanner::new(bytes).value() == Some(bytes.trim_ascii()) => {
                Self::new(bytes)
            }
            _ => Self::new(repaired),
        }
    }

    /// An object with these members, in this order.
    pub(crate) fn object<'a>(members: impl IntoIterator<Item = (&'a str, &'a Self)>) -> Self {
        let mut written = Vec::new();
        for (key, value) in members {
            written.push([json::quote(key).as_bytes(), b":", &value.bytes].concat());
        }
        Self::new([b"{", written.join(&b',').as_slice(), b"}"].concat())
    }

    pub(crate) fn list<'a>(items: impl IntoIterator<Item = &'a Self>) -> Self {
        let items: Vec<_> = items.into_iter().map(Self::as_bytes).collect();
        Self::new([b"[", items.join(&b',').as_slice(), b"]"].concat())
    }

    /// With U+FFFD for whatever is not Unicode.
    pub(crate) fn to_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub(crate) fn is_null(&self) -> bool {
        self.bytes == b"null"
    }

    pub(crate) fn is_object(&self) -> bool {
        self.bytes.starts_with(b"{")
    }

    /// The parsed value, for comparing and showing. It is `null` if there is none.
    pub(crate) fn to_value(&self) -> Value {
        exact::parse(&self.bytes).unwrap_or_default()
    }

    pub(crate) fn get(&self, path: &[&str]) -> Option<&[u8]> {
        Some(&self.bytes[self.find(path)?])
    }

    /// A copy of the value at a path, or `null` if there is none.
    pub(crate) fn part(&self, path: &[&str]) -> Self {
        self.get(path).map_or_else(Self::null, Self::new)
    }

    /// Puts a value at a path, making the objects on the way. Returns `false` if the path leads
    /// past the end of an array.
    pub(crate) fn set(&mut self, path: &[&str], value: &[u8]) -> bool {
        let mut place = 0..self.bytes.len();
        let mut missing = path;
        while let Some((key, rest)) = missing.split_first()
            && let Some(child) = self.child(&place, key)
        {
            place = child;
            missing = rest;
        }

        let nested = nest(missing, value);
        match self.bytes[place.clone()].first() {
            Some(b'[') if !missing.is_empty() => return false,
            Some(b'{') if !missing.is_empty() => self.append_member(&place, &nested),
            _ => self.splice(place, &nested),
        }
        true
    }

    /// Puts a value in the place of the one at a path, if there is one.
    pub(crate) fn replace_existing(&mut self, path: &[&str], value: &Self) {
        if let Some(place) = self.find(path) {
            self.splice(place, &value.bytes);
        }
    }

    /// Takes a member out of the object at a path, if it is there.
    pub(crate) fn remove(&mut self, path: &[&str], key: &str) {
        let Some(object) = self.find(path) else {
            return;
        };
        let members = self.members(&object);
        let Some(index) = members.iter().position(|member| member.key == key) else {
            return;
        };

        // One comma goes with the member: the one behind it, or else the one before it.
        let member = &members[index];
        let removed = match members.get(index + 1) {
            Some(next) => member.start..next.start,
            None if index > 0 => members[index - 1].value.end..member.value.end,
            None => member.start..member.value.end,
        };
        self.splice(removed, b"");
    }

    /// Gives `visit` each value that is no array or object, with the nearest key above it, or `key`
    /// if there is none. Only the values that `visit` changes are written anew.
    pub(crate) fn edit_leaves(&mut self, key: &str, mut visit: impl FnMut(&str, &mut Value)) {
        self.replace_leaves(key, |key, old| {
            let mut new = old.clone();
            visit(key, &mut new);
            (new != *old).then(|| Self::from_value(&new))
        });
    }

    /// The same with a function that gives the bytes for each value that is to change.
    pub(crate) fn replace_leaves(
        &mut self,
        key: &str,
        replace: impl FnMut(&str, &Value) -> Option<Self>,
    ) {
        let mut leaves = self.leaves(key);
        leaves.retain(|leaf| !leaf.is_key);
        self.edit(leaves, replace);
    }

    /// Gives each member, at any depth, the key that `rename` has for its own.
    pub(crate) fn edit_keys(&mut self, rename: impl Fn(&str) -> String) {
        let mut keys = self.leaves("");
        keys.retain(|leaf| leaf.is_key);
        self.edit(keys, |key, _| {
            let new = rename(key);
            (new != key).then(|| Self::from_text(&new))
        });
    }

    /// The keys and values of an object, in their order. Anything else has none.
    pub(crate) fn entries(&self) -> Vec<(String, Self)> {
        let members = self.members(&(0..self.bytes.len())).into_iter();
        members
            .map(|member| (member.key, Self::new(&self.bytes[member.value])))
            .collect()
    }

    /// The items of an array. Anything else has none.
    pub(crate) fn items(&self) -> Vec<Self> {
        let elements = json::elements(&self.bytes).into_iter();
        elements.map(Self::new).collect()
    }

    /// The content of the string at a path.
    pub(crate) fn text_at(&self, path: &[&str]) -> Option<String> {
        Some(json::text(self.get(path)?)?.into_owned())
    }

    fn leaves(&self, key: &str) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        self.collect_leaves(0..self.bytes.len(), key, 0, &mut leaves);
        leaves
    }

    fn edit(&mut self, leaves: Vec<Leaf>, mut replace: impl FnMut(&str, &Value) -> Option<Self>) {
        let mut edited = Vec::new();
        let mut copied = 0;
        for leaf in leaves {
            if let Some(old) = exact::parse(&self.bytes[leaf.range.clone()])
                && let Some(new) = replace(&leaf.key, &old)
            {
                edited.extend(&self.bytes[copied..leaf.range.start]);
                edited.extend(new.bytes);
                copied = leaf.range.end;
            }
        }
        self.splice(0..copied, &edited);
    }

    fn collect_leaves(&self, range: Range<usize>, key: &str, depth: usize, leaves: &mut Vec<Leaf>) {
        // A client may nest as deeply as it likes, and our stack may not.
        if depth > json::MAX_DEPTH {
            return;
        }
        match self.bytes[range.clone()].first() {
            Some(b'{') => {
                for member in self.members(&range) {
                    leaves.push(Leaf {
                        key: member.key.clone(),
                        range: member.start..member.key_end,
                        is_key: true,
                    });
                    self.collect_leaves(member.value, &member.key, depth + 1, leaves);
                }
            }
            Some(b'[') => {
                for element in self.elements(&range) {
                    self.collect_leaves(element, key, depth + 1, leaves);
                }
            }
            _ => leaves.push(Leaf {
                key: key.to_owned(),
                range,
                is_key: false,
            }),
        }
    }

    fn find(&self, path: &[&str]) -> Option<Range<usize>> {
        let mut place = 0..self.bytes.len();
        for key in path {
            place = self.child(&place, key)?;
        }
        Some(place)
    }

    fn child(&self, parent: &Range<usize>, key: &str) -> Option<Range<usize>> {
        if self.bytes[parent.clone()].starts_with(b"[") {
            let index: usize = key.parse().ok()?;
            return self.elements(parent).into_iter().nth(index);
        }
        // Of members with one key, most parsers keep the last.
        let members = self.members(parent);
        let member = members.into_iter().rfind(|member| member.key == key)?;
        Some(member.value)
    }

    fn members(&self, object: &Range<usize>) -> Vec<Member> {
        let mut members = Vec::new();
        for (escaped_key, value) in json::members(&self.bytes[object.clone()]) {
            let inside_quotes = self.range_of(escaped_key);
            let quoted_key = &self.bytes[inside_quotes.start - 1..=inside_quotes.end];
            members.push(Member {
                key: json::text(quoted_key).unwrap_or_default().into_owned(),
                start: inside_quotes.start - 1,
                key_end: inside_quotes.end + 1,
                value: self.range_of(value),
            });
        }
        members
    }

    fn elements(&self, array: &Range<usize>) -> Vec<Range<usize>> {
        let elements = json::elements(&self.bytes[array.clone()]);
        elements.iter().map(|part| self.range_of(part)).collect()
    }

    fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = json::offset_in(&self.bytes, part);
        start..start + part.len()
    }

    /// Adds the only member of `addition` to the end of an object.
    fn append_member(&mut self, object: &Range<usize>, addition: &[u8]) {
        let member = &addition[1..addition.len() - 1];
        match self.members(object).last() {
            Some(last) => {
                let end = last.value.end;
                self.splice(end..end, &[b",", member].concat());
            }
            None => self.splice(object.clone(), addition),
        }
    }

    fn splice(&mut self, range: Range<usize>, new: &[u8]) {
        self.bytes.splice(range, new.iter().copied());
    }
}

/// The value inside one object for each key: `{"a":{"b":value}}`.
fn nest(keys: &[&str], value: &[u8]) -> Vec<u8> {
    let mut nested = Vec::new();
    for key in keys {
        nested.extend(format!("{{{}:", json::quote(key)).into_bytes());
    }
    nested.extend(value);
    nested.extend(b"}".repeat(keys.len()));
    nested
}

/// A message as one line. In JSON a line break can stand only between tokens, where a space means
/// the same.
pub fn on_one_line(message: &[u8]) -> Vec<u8> {
    let without_break = |&byte: &u8| match byte {
        b'\n' | b'\r' => b' ',
        other => other,
    };
    message.iter().map(without_break).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_changes_one_place_and_makes_the_way_to_it() {
        let cases: [(&str, &[&str], &str); 6] = [
            (r#"{"z": 1.10, "a": 1}"#, &["a"], r#"{"z": 1.10, "a": 1e2}"#),
            (
                r#"{"z": 1.10 }"#,
                &["a", "b"],
                r#"{"z": 1.10,"a":{"b":1e2} }"#,
            ),
            (r#"{"a": [0, 1]}"#, &["a", "1"], r#"{"a": [0, 1e2]}"#),
            (r#"{"a": "text"}"#, &["a", "b"], r#"{"a": {"b":1e2}}"#),
            (r#"{"a\/b": 0}"#, &["a/b"], r#"{"a\/b": 1e2}"#),
            ("{ }", &["a"], r#"{"a":1e2}"#),
        ];
        for (before, path, after) in cases {
            let mut json = RawJson::new(before);
            assert!(json.set(path, b"1e2"));
            assert_eq!(json, RawJson::new(after), "{before}");
        }
    }

    #[test]
    fn set_does_not_lengthen_an_array() {
        let mut json = RawJson::new("[0]");
        assert!(!json.set(&["1"], b"1"));
        assert_eq!(json, RawJson::new("[0]"));
    }

    #[test]
    fn remove_takes_one_comma_along() {
        let cases = [
            (r#"{"x":0, "b":1.0}"#, r#"{"b":1.0}"#),
            (r#"{"b":1.0, "x":0}"#, r#"{"b":1.0}"#),
            (r#"{"x":0}"#, "{}"),
            (r#"{"b":1.0}"#, r#"{"b":1.0}"#),
        ];
        for (before, after) in cases {
            let mut json = RawJson::new(before);
            json.remove(&[], "x");
            assert_eq!(json, RawJson::new(after), "{before}");
        }
    }

    #[test]
    fn leaves_that_are_not_changed_keep_their_bytes() {
        let with = |id: &str| {
            RawJson::new(format!(
                r#"{{"z": [1.10, 1e999, "\ud83d"], "ids": [{id}], "a": 123456789012345678901234567890}}"#
            ))
        };
        let mut json = with("7");
        json.edit_leaves("", |key, leaf| {
            if key == "ids" {
                *leaf = "new".into();
            }
        });
        assert_eq!(json, with(r#""new""#));
    }
}
