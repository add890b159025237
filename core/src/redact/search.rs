//! Looks for credential keys and for patterns, in a text and in the JSON that its strings hold.

use std::ops::Range;

use super::edit::{Edits, QUOTED_MASK};
use super::form::Form;
use super::keys::{Keys, Syntax};
use super::levels::{Level, OUTER_QUOTE};
use crate::json;
use crate::names::MASK;
use crate::pattern::Regex;

/// How many times JSON may be wrapped in a string and still be searched.
const MAX_LEVELS: usize = 5;

/// One search through one text.
pub(super) struct Search<'a> {
    /// `None` if no key can be in the text.
    pub(super) keys: Option<&'a Keys>,
    pub(super) patterns: &'a [Regex],
    pub(super) form: Form,
}

/// What stands behind a credential's key.
struct SecretValue {
    range: Range<usize>,
    /// Whether the key was that of a JSON member, and not just text that looks like a key.
    is_member: bool,
}

impl Search<'_> {
    /// Searches the text as it is, and again each time that one level of escapes is taken off.
    pub(super) fn run(&self, bytes: &[u8], edits: &mut Edits) {
        let mut level = Level::outermost(bytes);
        let mut values = Vec::new();

        for depth in 0..=MAX_LEVELS {
            // The top level of JSON is its structure. What its strings say shows one level down.
            let is_structure = depth == 0 && self.form != Form::Text;
            if let Some(keys) = self.keys {
                let syntax = Syntax {
                    is_inner: depth > 0,
                    single_quotes: !is_structure,
                    bare_keys: !is_structure && self.form != Form::Json,
                };
                keys.search(level.text(), syntax, |range, is_member| {
                    let range = level.origin(range);
                    values.push(SecretValue { range, is_member });
                });
            }
            if !is_structure {
                self.search_patterns(&level, edits);
                if !level.text().contains(&b'\\') {
                    break;
                }
            }
            level = level.unescaped();
        }

        mask_values(values, edits);
    }

    /// In JSON a match must stay within one string or take one whole number, so that the result is
    /// still JSON.
    fn search_patterns(&self, level: &Level<'_>, edits: &mut Edits) {
        let text = level.text();
        if self.form == Form::Text {
            self.search_string(text, level, edits);
            return;
        }
        let parts = text.split(|&byte| byte == OUTER_QUOTE);
        for (number, part) in parts.enumerate() {
            let is_string = number % 2 == 1;
            if is_string {
                self.search_string(part, level, edits);
            } else {
                self.search_numbers(part, level, edits);
            }
        }
    }

    fn search_string(&self, string: &[u8], level: &Level<'_>, edits: &mut Edits) {
        let start = json::offset_in(level.text(), string);
        for pattern in self.patterns {
            for hit in pattern.find_iter(string) {
                let range = start + hit.start()..start + hit.end();
                edits.replace(level.origin(range), MASK);
            }
        }
    }

    fn search_numbers(&self, between_strings: &[u8], level: &Level<'_>, edits: &mut Edits) {
        let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
        for pattern in self.patterns {
            for word in between_strings.split(|byte| !is_numeric(byte)) {
                let is_number = word.iter().any(u8::is_ascii_digit);
                if is_number && pattern.find(word).is_some_and(|hit| !hit.is_empty()) {
                    let start = json::offset_in(level.text(), word);
                    edits.replace(level.origin(start..start + word.len()), QUOTED_MASK);
                }
            }
        }
    }
}

/// Masks the values that were found at all levels.
///
/// A secret may itself contain something like `password=`. That is no key, and taking it for one
/// would mask the innocent text behind the secret.
fn mask_values(mut values: Vec<SecretValue>, edits: &mut Edits) {
    values.sort_by_key(|value| value.range.start);
    let mut member_end = 0;
    for value in values {
        let is_inside_member = member_end > 0 && value.range.start <= member_end;
        if value.is_member {
            member_end = member_end.max(value.range.end);
        } else if is_inside_member {
            continue;
        }
        edits.replace(value.range, MASK);
    }
}
