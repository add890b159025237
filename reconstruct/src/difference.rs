//! Where two JSON values differ, as a person would see it.
//!
//! Core walks the two values. This adds what does not count as a difference: ignored paths, masked
//! text, the spelling of a number, and the order of tools. It also looks inside strings that hold
//! JSON.

use std::time::{Duration, Instant};

use mcp_trace_core::json::compare::{Alignment, Position, changed_children};
use mcp_trace_core::names::MASK;
use mcp_trace_core::path::{Path, Segment};
use serde::Serialize;
use serde_json::{Map, Number, Value};

/// How long it may take to align two lists, or the lines of two texts.
pub(crate) const ALIGNMENT_TIME: Duration = Duration::from_secs(1);

/// Lists of one length are always compared by index, so that a reader finds the same index on both
/// sides.
const ALIGNMENT: Alignment = Alignment {
    max_changed_in_place: usize::MAX,
    time_limit: ALIGNMENT_TIME,
    now: Instant::now,
};

/// A parser limits the depth of one value, but JSON inside strings can nest without end.
const MAX_DEPTH: usize = 200;

/// Keys and paths whose differences do not count.
#[derive(Clone, Default, Debug)]
pub struct Ignore(pub(crate) Vec<Path>);

impl Ignore {
    /// Each rule is a key, or a path in which `*` is any key or index. It matches at any depth.
    pub fn new(rules: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut ignore = Self::default();
        ignore.extend(rules);
        ignore
    }

    /// Adds rules, written as for [`Self::new`].
    pub(crate) fn extend(&mut self, rules: impl IntoIterator<Item = impl AsRef<str>>) {
        for rule in rules {
            self.0.push(Path::parse(rule.as_ref()));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a rule names this place.
    fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|rule| rule.matches_end_of(path))
    }

    /// Whether a rule names this place or one above it.
    pub(crate) fn covers_any_of(&self, path: &Path) -> bool {
        self.0.iter().any(|rule| rule.matches_within(path))
    }
}

/// One place where two sides differ. `None` is no value there.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Difference {
    pub(crate) path: Path,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) a: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) b: Option<Value>,
}

/// The innermost places where two values differ. Their paths begin with `root`.
pub(crate) fn differences(
    mut root: Path,
    a: Option<&Value>,
    b: Option<&Value>,
    ignore: &Ignore,
) -> Vec<Difference> {
    if a == b || ignore.covers_any_of(&root) {
        return Vec::new();
    }
    let mut search = DifferenceSearch {
        ignore,
        found: Vec::new(),
    };
    search.visit(&mut root, a, b);
    search.found
}

struct DifferenceSearch<'a> {
    ignore: &'a Ignore,
    found: Vec<Difference>,
}

impl DifferenceSearch<'_> {
    fn visit(&mut self, path: &mut Path, a: Option<&Value>, b: Option<&Value>) {
        if a == b || self.ignore.covers(path) {
            return;
        }
        if let (Some(a), Some(b)) = (a, b) {
            if self.visit_parts(path, a, b) {
                return;
            }
            if are_equivalent(a, b) {
                return;
            }
        }
        self.found.push(Difference {
            path: path.clone(),
            a: a.cloned(),
            b: b.cloned(),
        });
    }

    /// Compares two values part by part. Returns false if they have no parts to compare.
    fn visit_parts(&mut self, path: &mut Path, a: &Value, b: &Value) -> bool {
        if path.segments().len() < MAX_DEPTH
            && let (Value::String(a), Value::String(b)) = (a, b)
            && let Some(a) = json_in(a)
            && let Some(b) = json_in(b)
        {
            self.visit(path, Some(&a), Some(&b));
            return true;
        }

        // Tool definitions are a set, and are best reported by name.
        if is_tool_list(path)
            && let Some(a) = keyed_by_name(a)
            && let Some(b) = keyed_by_name(b)
        {
            self.visit(path, Some(&a), Some(&b));
            return true;
        }

        let Some(children) = changed_children(a, b, ALIGNMENT) else {
            return false;
        };
        for child in children {
            let segment = segment_of(child.position);
            path.below(segment, |path| self.visit(path, child.old, child.new));
        }
        true
    }
}

/// An item is named by its index on side A, if it is there.
fn segment_of(position: Position<'_>) -> Segment {
    match position {
        Position::Key(key) => Segment::Key(key.into()),
        Position::Item {
            old_index,
            new_index,
        } => Segment::Index(old_index.unwrap_or(new_index)),
    }
}

/// The object or list that a string holds as JSON.
pub(crate) fn json_in(text: &str) -> Option<Value> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    serde_json::from_str(text).ok()
}

fn is_tool_list(path: &Path) -> bool {
    match path.segments() {
        [Segment::Key(first), Segment::Key(second)] => first == "result" && second == "tools",
        _ => false,
    }
}

/// A list as an object, with each item under its name. `None` unless every item has one.
fn keyed_by_name(list: &Value) -> Option<Value> {
    let mut by_name = Map::new();
    for item in list.as_array()? {
        by_name.insert(item["name"].as_str()?.into(), item.clone());
    }
    Some(by_name.into())
}

/// Whether two values that are not equal may well have been. A mask can hide any value.
fn are_equivalent(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => is_same_number(a, b),
        (Value::String(a), Value::String(b)) => is_masked_form(a, b) || is_masked_form(b, a),
        _ => a == MASK || b == MASK,
    }
}

/// `1` is `1.0`. Two integers are not compared as floats, which would lose the digits of large
/// ones.
fn is_same_number(a: &Number, b: &Number) -> bool {
    (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()
}

/// Whether a text is the other with some parts masked.
fn is_masked_form(masked: &str, text: &str) -> bool {
    let Some((beginning, rest)) = masked.split_once(MASK) else {
        return false;
    };
    let (middle, ending) = rest.rsplit_once(MASK).unwrap_or(("", rest));

    let Some(after_beginning) = text.strip_prefix(beginning) else {
        return false;
    };
    let Some(mut unmatched) = after_beginning.strip_suffix(ending) else {
        return false;
    };
    for part in middle.split(MASK) {
        match unmatched.split_once(part) {
            Some((_, after)) => unmatched = after,
            None => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(a: Value, b: Value, ignore: &[&str]) -> Vec<String> {
        let found = differences(Path::default(), Some(&a), Some(&b), &Ignore::new(ignore));
        found.iter().map(|found| found.path.to_string()).collect()
    }

    #[test]
    fn a_removed_item_does_not_change_those_behind_it() {
        assert_eq!(paths(json!([1, 2, 3, 4]), json!([1, 3, 4]), &[]), ["[1]"]);
    }

    #[test]
    fn json_inside_a_string_is_compared_as_json() {
        let a = json!({"text": r#"{"n": 1, "at": 5}"#});
        let b = json!({"text": r#"{"at":6,"n":2}"#});
        assert_eq!(paths(a, b, &["at"]), ["text.n"]);
    }

    #[test]
    fn tools_are_compared_by_name() {
        let a = json!({"result": {"tools": [{"name": "x"}, {"name": "y", "title": "old"}]}});
        let b = json!({"result": {"tools": [{"name": "y", "title": "new"}, {"name": "x"}]}});
        assert_eq!(paths(a, b, &[]), ["result.tools.y.title"]);
    }

    #[test]
    fn masks_and_the_spelling_of_numbers_do_not_count() {
        let a = json!([MASK, format!("a {MASK} b {MASK} c"), 1]);
        assert!(paths(a.clone(), json!([{}, "a 1 b 2 c", 1.0]), &[]).is_empty());
        assert_eq!(paths(a, json!([{}, "a 1 2 c", 2]), &[]), ["[1]", "[2]"]);
    }
}
