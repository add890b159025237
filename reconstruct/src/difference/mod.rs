//! Where two JSON values differ, as a person would see it.
//!
//! Core walks the two values. This adds what does not count as a difference: what `rules` ignore,
//! masked text, what a placeholder on side A leaves open, the spelling of a number, and the order of
//! tools. It also looks inside strings that hold JSON.

mod rules;
mod texts;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use mcp_trace_core::json::compare::{Alignment, Position, changed_children};
use mcp_trace_core::names::MASK;
use mcp_trace_core::path::{Path, Segment};
use serde::Serialize;
use serde_json::{Map, Value};

pub use rules::Ignore;
pub(crate) use rules::Ignored;
pub(crate) use texts::fits;

use crate::placeholder::{self, Any};
use crate::{exact, tokens};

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
pub(crate) const MAX_DEPTH: usize = 200;

/// One place where two sides differ. `None` is no value there.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Difference {
    pub path: Path,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub a: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub b: Option<Value>,
}

/// The innermost places where two values differ. Their paths begin with `root`.
pub(crate) fn differences(
    mut root: Path,
    a: Option<&Value>,
    b: Option<&Value>,
    ignore: &Ignored<'_>,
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

/// How many places of two values differ, with no rule to ignore any.
pub(crate) fn count_differences(a: &Value, b: &Value) -> usize {
    differences(Path::default(), Some(a), Some(b), &Ignored::default()).len()
}

struct DifferenceSearch<'a> {
    ignore: &'a Ignored<'a>,
    found: Vec<Difference>,
}

impl DifferenceSearch<'_> {
    fn visit(&mut self, path: &mut Path, a: Option<&Value>, b: Option<&Value>) {
        let is_open = a.and_then(Any::of_value) == Some(Any::Value);
        if a == b || is_open || self.ignore.covers(path) {
            return;
        }
        if let (Some(a), Some(b)) = (a, b)
            && (self.are_same_when_blanked(a, b)
                || self.visit_parts(path, a, b)
                || are_equivalent(a, b))
        {
            return;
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

        if let (Value::String(a), Value::String(b)) = (a, b)
            && has_lines_in_any_order(a)
        {
            self.visit(path, Some(&lines_of(a).into()), Some(&lines_of(b).into()));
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

        if let Some(a) = items_in_any_order(a)
            && let Some(b) = b.as_array()
        {
            let b = self.in_order_of(path, a, b);
            self.visit(path, Some(&a.into()), Some(&b.into()));
            return true;
        }

        let with_keys_of_a = self.with_keys_of(path, a, b);
        let b = with_keys_of_a.as_ref().unwrap_or(b);
        let Some(children) = changed_children(a, b, ALIGNMENT) else {
            return false;
        };
        for child in children {
            let segment = segment_of(child.position);
            path.below(segment, |path| self.visit(path, child.old, child.new));
        }
        true
    }

    fn are_same_when_blanked(&self, a: &Value, b: &Value) -> bool {
        if self.ignore.has_patterns()
            && let Some(a) = scalar_text(a)
            && let Some(b) = scalar_text(b)
        {
            return self.ignore.matches_in(&b)
                && fits(&self.ignore.blank(&a), &self.ignore.blank(&b));
        }
        false
    }

    /// Object B with A's key for each member whose own differs only in what does not count. `None`
    /// if there is no such member.
    fn with_keys_of(&self, path: &Path, a: &Value, b: &Value) -> Option<Value> {
        let a = a.as_object()?;
        let b = b.as_object()?;
        let mut renamed = None;
        for (key, member) in a {
            if b.contains_key(key) || !(self.ignore.has_patterns() || placeholder::has_any(key)) {
                continue;
            }
            let rest: &mut Map<String, Value> = renamed.get_or_insert_with(|| b.clone());
            let wanted = self.ignore.blank(key);
            let candidates = rest.iter().filter(|(other, _)| {
                !a.contains_key(*other) && fits(&wanted, &self.ignore.blank(other))
            });
            let nearest = candidates.min_by_key(|(_, other)| self.count(path, member, other));
            if let Some(other_key) = nearest.map(|(other_key, _)| other_key.clone())
                && let Some(other) = rest.remove(&other_key)
            {
                rest.insert(key.clone(), other);
            }
        }
        renamed.map(Value::from)
    }

    /// The items of B, each at the index of one of A's that it does not differ from. The others fill
    /// the gaps.
    fn in_order_of(&self, path: &Path, a: &[Value], b: &[Value]) -> Vec<Value> {
        let words_of = |item: &Value| {
            let text = item.to_string();
            let mut words = tokens::split(&text);
            words.retain(|token| tokens::is_steady_word(token));
            words.concat()
        };
        let mut by_words = HashMap::<String, Vec<usize>>::new();
        for (index, item) in b.iter().enumerate() {
            by_words.entry(words_of(item)).or_default().push(index);
        }

        let mut free: BTreeSet<_> = (0..b.len()).collect();
        let mut partners = Vec::new();
        for item in a {
            // Trying those with the same words first spares a long list most of the comparisons.
            let likely = by_words.get(&words_of(item)).into_iter().flatten();
            let mut others = likely.filter(|index| free.contains(index)).chain(&free);
            let same = others
                .find(|&&index| self.count(path, item, &b[index]) == 0)
                .copied();
            if let Some(index) = same {
                free.remove(&index);
            }
            partners.push(same.map(|index| &b[index]));
        }

        let mut rest = free.into_iter().map(|index| &b[index]);
        let mut ordered = Vec::new();
        for partner in partners {
            ordered.extend(partner.or_else(|| rest.next()).cloned());
        }
        ordered.extend(rest.cloned());
        ordered
    }

    /// How many places differ in two children of what is at a path.
    fn count(&self, parent: &Path, a: &Value, b: &Value) -> usize {
        let mut path = parent.clone();
        path.push(Segment::Index(0));
        differences(path, Some(a), Some(b), self.ignore).len()
    }
}

/// The items of a list that says that their order is free.
pub(crate) fn items_in_any_order(list: &Value) -> Option<&[Value]> {
    let (first, items) = list.as_array()?.split_first()?;
    (Any::of_value(first) == Some(Any::Order)).then_some(items)
}

/// Whether a text's first line says that the order of the others is free.
pub(crate) fn has_lines_in_any_order(text: &str) -> bool {
    let first_line = text.split_once('\n').map(|(line, _)| line);
    first_line.and_then(Any::of) == Some(Any::Order)
}

/// A text as a list.
pub(crate) fn lines_of(text: &str) -> Vec<Value> {
    text.split('\n').map(Value::from).collect()
}

/// The other way round.
pub(crate) fn text_of_lines(lines: &[Value]) -> String {
    let lines: Vec<_> = lines.iter().filter_map(Value::as_str).collect();
    lines.join("\n")
}

/// The content of a string, or the digits of a number.
pub(crate) fn scalar_text(value: &Value) -> Option<String> {
    exact::number_text(value).or_else(|| value.as_str().map(String::from))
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
    exact::parse_valid(text.as_bytes())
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
    if a == MASK || b == MASK {
        return true;
    }
    if exact::number_text(b).is_some() {
        return Any::of_value(a) == Some(Any::Number) || exact::is_same_number(a, b);
    }
    match (a, b) {
        (Value::String(a), Value::String(b)) => fits(a, b),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(a: Value, b: Value, ignore: &[&str]) -> Vec<String> {
        let ignore = Ignore::new(ignore).unwrap();
        let found = differences(Path::default(), Some(&a), Some(&b), &ignore.for_call(""));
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
    fn a_pattern_leaves_the_rest_of_a_text_or_a_key_checked() {
        let a = json!({"job-11": "took 5 ms", "job-12": "failed after 6 ms"});
        let b = json!({"job-71": "broke after 90 ms", "job-72": "took 80 ms"});
        assert_eq!(paths(a, b, &[r"/\d+/"]), ["job-12"]);
    }

    #[test]
    fn a_list_may_leave_its_order_open_and_nothing_else() {
        let a = json!([Any::Order.placeholder(), "x", "y", "y"]);
        assert!(paths(a.clone(), json!(["y", "x", "y"]), &[]).is_empty());
        assert_eq!(paths(a, json!(["y", "x", "x"]), &[]), ["[2]"]);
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
