//! Masks the value of a log's or a span's field, whose name is its place.

use super::Redactor;
use super::edit::{Edits, Masked};
use super::form::Form;
use super::paths;
use super::rule_names::{PATH, RuleNames};
use crate::json;
use crate::names::MASK;
use crate::path::{Path, Segment};

pub(super) fn mask(redactor: &Redactor, name: &str, value: &str) -> Option<Masked<String>> {
    let place = Path::parse(name);
    let is_json = value.starts_with(['{', '[']) && json::fits(value.as_bytes());
    let is_named_by_path = redactor.paths.iter().any(|rule| {
        rule.matches_within(&place) || (!is_json && may_lead_into(rule, &place, value))
    });
    if is_named_by_path {
        return whole(value, PATH);
    }
    if let Some(rule) = redactor.detector.rule_for_named_value(name, value) {
        return whole(value, &rule);
    }

    let replaced = redactor.ask_callbacks(name, value);
    let text = replaced
        .as_ref()
        .map_or(value, |replaced| &replaced.content);
    let mut edits = Edits::default();
    redactor.search_text(text.as_bytes(), Form::Text, &mut edits);
    if is_json && replaced.is_none() && redactor.needs_structure() {
        paths::search(place, redactor, text.as_bytes(), &mut edits);
    }

    let Some(mut masked) = edits.apply(text.as_bytes()) else {
        return replaced;
    };
    if let Some(replaced) = &replaced {
        masked.rules.extend(&replaced.rules);
    }
    Some(masked.into_text())
}

fn whole(value: &str, rule: &str) -> Option<Masked<String>> {
    if value == MASK {
        return None;
    }
    Some(Masked {
        content: MASK.into(),
        rules: RuleNames::parse(rule),
    })
}

/// Whether a path may name a part of a text such as `Debug` gives. It cannot be followed there, so
/// it is enough that the field and the text have all of its keys between them.
fn may_lead_into(rule: &Path, place: &Path, text: &str) -> bool {
    let mut keys = Vec::new();
    for segment in rule.segments() {
        if let Segment::Key(key) = segment
            && key != "*"
            && key.parse::<usize>().is_err()
        {
            keys.push(key.as_str());
        }
    }
    let is_in_place = |key: &str| place.segments().iter().any(|part| part.text() == key);
    let has_all = keys
        .iter()
        .all(|key| is_in_place(key) || has_as_key(text, key));
    // `cards.*` names whatever a field called `cards` holds.
    let ends_in_wildcard = rule.last_key() == Some("*");
    let reaches_text = ends_in_wildcard || keys.last().is_some_and(|key| has_as_key(text, key));
    has_all && reaches_text
}

/// Whether a word stands in a text before `:`, `=` or a bracket, in any case.
fn has_as_key(text: &str, key: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let key = key.to_ascii_lowercase();
    text.match_indices(&key).any(|(at, _)| {
        let behind = text[at + key.len()..].trim_start_matches(['"', '\'', '\\', ' ']);
        behind.starts_with([':', '=', '{', '('])
    })
}
