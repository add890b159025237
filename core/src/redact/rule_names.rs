//! The names of the rules that masked something, as a row stores them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::value::RawValue;

use crate::json::Object;
use crate::names;
use crate::record::{Change, Part, Record, parse_or_default};

/// A message may have any number of keys, and its row must stay small.
const MAX_NAMES: usize = 16;

/// The rule for a path.
pub(super) const PATH: &str = "path";
/// The rule for a regular expression, which is not quoted since it may be a secret itself.
pub(super) const PATTERN: &str = "pattern";
/// The rule for an application's function.
pub(super) const FUNCTION: &str = "function";

/// Such as `github` and `key:DB_PASS`. `Display` gives them with commas between.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct RuleNames(BTreeSet<String>);

impl RuleNames {
    /// The names in a text that `Display` gave.
    pub fn parse(text: &str) -> Self {
        let mut names = Self::default();
        for name in text.split(',').filter(|name| !name.is_empty()) {
            names.add(name);
        }
        names
    }

    pub(super) fn add(&mut self, name: &str) {
        if self.0.len() < MAX_NAMES && !self.0.contains(name) {
            self.0.insert(name.to_owned());
        }
    }

    /// Adds those of another set.
    pub fn extend(&mut self, other: &Self) {
        for name in other.iter() {
            self.add(name);
        }
    }

    /// Marks a part of a row as masked by these rules, besides any that it names already.
    pub fn mark(&self, row: &mut Record, part: Part) {
        let key = names::masked_by(part);
        let mut rules = Self::parse(&row.attribute_text(key).unwrap_or_default());
        rules.extend(self);

        // The other attributes keep their bytes.
        let mut attributes = Object::default();
        let old: BTreeMap<String, Box<RawValue>> = parse_or_default(&row.attributes);
        for (name, value) in old.iter().filter(|(name, _)| *name != key) {
            attributes.json(name, value);
        }
        attributes.text(key, &rules.to_string());
        row.attributes = Some(attributes.finish().into());
        row.flags.set(part, Change::Masked);
    }

    /// Whether nothing was masked.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of the alphabet.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

impl fmt::Display for RuleNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().collect::<Vec<_>>().join(","))
    }
}
