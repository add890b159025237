//! Masks a value that has been taken out of its surroundings: a state, or a part of one in a patch.

use serde_json::Value;

use super::Redactor;
use super::edit::{Masked, QUOTED_MASK};
use super::form::Form;
use super::rule_names::RuleNames;
use crate::json;
use crate::path::Segment;
use crate::state::stored;

/// Puts the value back inside the keys of its place, masks that, and takes it out again.
pub(super) fn mask_json_at(
    redactor: &Redactor,
    place: &[Segment],
    json: &str,
) -> Option<Masked<String>> {
    let mut opening = String::new();
    let mut closing = String::new();
    for (depth, segment) in place.iter().enumerate() {
        // An item of a credential's list is masked as one. Otherwise an index does as a key does.
        let is_last_item = depth + 1 == place.len() && matches!(segment, Segment::Index(_));
        if is_last_item && !redactor.needs_structure() {
            opening.push('[');
            closing.insert(0, ']');
        } else {
            opening += &format!("{{{}:", json::quote(&segment.text()));
            closing.insert(0, '}');
        }
    }

    let masked = redactor.mask_text(&format!("{opening}{json}{closing}"), Form::Json)?;
    // If it cannot be found again, as when a rule names a place above it, none of it is kept.
    let content = innermost(&masked.content, place.len()).unwrap_or(QUOTED_MASK);
    Some(Masked {
        content: content.to_owned(),
        rules: masked.rules,
    })
}

fn innermost(wrapped: &str, depth: usize) -> Option<&str> {
    let mut value = wrapped.as_bytes();
    for _ in 0..depth {
        value = match json::members(value).first() {
            Some((_, member)) => member,
            None => json::elements(value).first()?,
        };
    }
    std::str::from_utf8(value).ok()
}

/// Masks the `data` of a state's row, which holds a whole value or a patch.
pub(super) fn mask_data(
    redactor: &Redactor,
    state_name: &str,
    data: &str,
) -> Option<Masked<String>> {
    let name = Segment::Key(state_name.to_owned());
    let Ok(Value::Object(mut members)) = serde_json::from_str(data) else {
        return redactor.mask_text(data, Form::Json);
    };

    let mut rules = RuleNames::default();
    let mut mask = |place: &[Segment], value: &mut Value| {
        if let Some(masked) = redactor.mask_value_at(place, value) {
            rules.extend(&masked.rules);
            *value = masked.content;
        }
    };
    if let Some(value) = members.get_mut(stored::VALUE) {
        mask(std::slice::from_ref(&name), value);
    }
    if let Some(Value::Array(operations)) = members.get_mut(stored::PATCH) {
        for operation in operations {
            let place = place_of(operation, &name);
            if let Some(value) = operation.get_mut("value") {
                mask(&place, value);
            }
            // A key may be a secret too.
            if let Some(pointer) = operation.get_mut("path") {
                mask(&[], pointer);
            }
        }
    }

    if rules.is_empty() {
        return None;
    }
    let content = Value::from(members).to_string();
    Some(Masked { content, rules })
}

/// The place that an operation's JSON Pointer names, below the state's name.
fn place_of(operation: &Value, name: &Segment) -> Vec<Segment> {
    let pointer = operation["path"].as_str().unwrap_or_default();
    let mut place = vec![name.clone()];
    for part in pointer.split('/').skip(1) {
        place.push(match part.parse() {
            Ok(index) => Segment::Index(index),
            Err(_) => Segment::Key(part.replace("~1", "/").replace("~0", "~")),
        });
    }
    place
}
