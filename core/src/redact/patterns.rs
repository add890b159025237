//! Looks for the user's regular expressions, in a text and in the JSON that its strings hold.

use super::edit::{Edits, QUOTED_MASK};
use super::form::Form;
use super::levels::{Level, OUTER_QUOTE};
use super::rule_names::PATTERN;
use crate::json;
use crate::names::MASK;
use crate::pattern::Regex;

/// How many times JSON may be wrapped in a string and still have its escapes undone for a pattern.
const MAX_LEVELS: usize = 5;

/// Searches the text as it is, and again each time that one level of escapes is taken off.
pub(super) fn search(patterns: &[Regex], bytes: &[u8], form: Form, edits: &mut Edits) {
    let mut level = Level::outermost(bytes);
    for depth in 0..=MAX_LEVELS {
        // The top level of JSON is its structure. What its strings say shows one level down.
        let is_structure = depth == 0 && form != Form::Text;
        if !is_structure {
            for pattern in patterns {
                search_level(pattern, &level, form, edits);
            }
            if !level.text().contains(&b'\\') {
                break;
            }
        }
        level = level.unescaped();
    }
}

/// In JSON a match must stay within one string or take one whole number, so that the result is
/// still JSON.
fn search_level(pattern: &Regex, level: &Level<'_>, form: Form, edits: &mut Edits) {
    let text = level.text();
    if form == Form::Text {
        search_string(pattern, text, level, edits);
        return;
    }
    let parts = text.split(|&byte| byte == OUTER_QUOTE);
    for (number, part) in parts.enumerate() {
        let is_string = number % 2 == 1;
        if is_string {
            search_string(pattern, part, level, edits);
        } else {
            search_numbers(pattern, part, level, edits);
        }
    }
}

fn search_string(pattern: &Regex, string: &[u8], level: &Level<'_>, edits: &mut Edits) {
    let start = json::offset_in(level.text(), string);
    for hit in pattern.find_iter(string) {
        let range = start + hit.start()..start + hit.end();
        edits.replace(level.origin(range), MASK, PATTERN);
    }
}

fn search_numbers(pattern: &Regex, between_strings: &[u8], level: &Level<'_>, edits: &mut Edits) {
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
    for word in between_strings.split(|byte| !is_numeric(byte)) {
        let is_number = word.iter().any(u8::is_ascii_digit);
        if is_number && pattern.find(word).is_some_and(|hit| !hit.is_empty()) {
            let start = json::offset_in(level.text(), word);
            edits.replace(
                level.origin(start..start + word.len()),
                QUOTED_MASK,
                PATTERN,
            );
        }
    }
}
