//! Pairs in which the key is itself a value: `{"name": "DB_PASSWORD", "value": "…"}`, and the same
//! in YAML, XML and attributes.

use super::keys::Key;
use super::notation::{self, Joint, Slot};
use super::stretch::Stretch;
use super::words::{WordsBackwards, is_one_of, last_run};

/// What the first half of a pair is called, by its last word.
const NAME_LABELS: [&str; 6] = ["name", "key", "header", "variable", "var", "field"];
/// How far the second half may stand from the first.
const MAX_DISTANCE_BYTES: usize = 160;

/// The slot of the pair's value, if the key is the name in a pair.
pub(super) fn slot_of_pair(stretch: &Stretch, key: &Key<'_>) -> Option<Slot> {
    // Terraform has `"db_password": {"sensitive": true, "value": "…"}`.
    if let Some(colon) = stretch.behind(key.end, "\":")
        && let Some(inside) = stretch.behind(stretch.skip_space(colon), "{")
    {
        return value_behind(stretch, inside).filter(|slot| slot.key_quote.is_some());
    }
    // The name may be a path, such as `/prod/db/password`.
    let before = stretch.before(key.start);
    let path = last_run(before, |byte| {
        byte.is_ascii_alphanumeric() || b"/_-".contains(&byte)
    });
    if !is_labelled_as_name(&before[..before.len() - path.len()]) {
        return None;
    }
    // In `name: token=abc` the key has a value of its own.
    if matches!(stretch.byte(key.end), b'=' | b':') {
        return None;
    }
    value_behind(stretch, key.end).or_else(|| value_before(stretch, key.start))
}

fn is_labelled_as_name(before_key: &[u8]) -> bool {
    let between = last_run(before_key, |byte| b"\"' :=>".contains(&byte));
    if !between.iter().any(|byte| b":=>".contains(byte)) {
        return false;
    }
    let before = &before_key[..before_key.len() - between.len()];
    let label = last_run(before, |byte| byte.is_ascii_alphabetic());
    let last_word = WordsBackwards::of(label).next();
    last_word.is_some_and(|word| is_one_of(word, &NAME_LABELS))
}

/// The slot of the next `value`, unless the pair ends or another begins before that.
fn value_behind(stretch: &Stretch, key_end: usize) -> Option<Slot> {
    let mut at = key_end;
    while at < stretch.len().min(key_end + MAX_DISTANCE_BYTES) {
        let end = stretch.skip(at, |byte| byte.is_ascii_alphabetic());
        if end == at {
            if b"{}".contains(&stretch.byte(at)) || stretch.rest(at).starts_with(b"/>") {
                return None;
            }
            at += 1;
            continue;
        }

        if let Some(slot) = slot_of_label(stretch, at, end) {
            let last_word = WordsBackwards::of(&stretch.bytes()[at..end]).next()?;
            // A property list has `<key>…</key><string>…</string>`.
            let is_string = slot.joint == Joint::Element && is_one_of(last_word, &["string"]);
            if is_string || is_one_of(last_word, &["value", "val"]) {
                return Some(slot);
            }
            if is_one_of(last_word, &NAME_LABELS) {
                return None;
            }
        }
        at = end;
    }
    None
}

/// The slot of a `"value"` that stands earlier in the same JSON object.
fn value_before(stretch: &Stretch, key_start: usize) -> Option<Slot> {
    let object = last_run(stretch.before(key_start), |byte| !b"{}".contains(&byte));
    let object_start = key_start - object.len();
    (object_start..key_start).rev().find_map(|at| {
        let end = stretch.behind(at, "\"value\"")?;
        slot_of_label(stretch, at + 1, end - 1)
    })
}

fn slot_of_label(stretch: &Stretch, start: usize, end: usize) -> Option<Slot> {
    let slot = notation::slot_behind_name(stretch, start, end)?;
    let is_assignment = matches!(
        slot.joint,
        Joint::Equals | Joint::SpacedEquals | Joint::Colon | Joint::Arrow | Joint::Element
    );
    is_assignment.then_some(slot)
}
