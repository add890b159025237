//! Handles: values that a server makes up and a client passes back, such as ids, cursors and
//! request state.
//!
//! A new run makes up new ones, which then take the place of the recorded ones in later requests
//! and expected results.

use std::collections::HashMap;

use mcp_trace_core::path::{Path, for_each_leaf};
use serde_json::Value;

use crate::client::RawJson;
use crate::compare::{Ignore, differences, json_in, looks_random};
use crate::session::turn::Turn;

/// A longer string is content, and is not searched for handles.
const MAX_SEARCHED_BYTES: usize = 1024;

/// The indices of the first and the last turn that send a value.
struct Uses {
    first: usize,
    last: usize,
}

/// What the live server gave in the place of a recorded handle.
struct LiveHandle {
    value: String,
    /// The [`stem`] of the key that it came under.
    key_stem: String,
}

pub(super) struct Handles {
    /// The values in requests that may be handles.
    uses: HashMap<String, Uses>,
    /// By recorded value, the latest last.
    live: HashMap<String, Vec<LiveHandle>>,
}

impl Handles {
    pub(super) fn new<'a>(turns: impl IntoIterator<Item = &'a Turn>) -> Self {
        let mut handles = Self {
            uses: HashMap::new(),
            live: HashMap::new(),
        };
        for (index, turn) in turns.into_iter().enumerate() {
            let mut params = turn.params.clone().unwrap_or_default();
            for_each_leaf(&mut params, "", &mut |key, leaf| {
                handles.note_uses(index, key, leaf);
            });
        }
        handles
    }

    fn note_uses(&mut self, turn: usize, key: &str, leaf: &Value) {
        let Some(text) = candidate_text(key, leaf) else {
            return;
        };
        let mut candidates = Vec::new();
        if text.len() < MAX_SEARCHED_BYTES {
            candidates.extend(words(&text).filter(|word| looks_random(word)));
        }
        if is_id_key(key) {
            candidates.push(&text);
        }

        for candidate in candidates {
            let uses = self.uses.entry(candidate.to_owned()).or_insert(Uses {
                first: turn,
                last: turn,
            });
            uses.last = turn;
        }
    }

    /// Learns from a turn's two replies. A value that changed is taken for a handle only if a later
    /// request sends it.
    pub(super) fn learn(&mut self, turn: usize, recorded: &Value, live: &Value) {
        let no_rules = Ignore::default();
        for difference in differences(Path::default(), Some(recorded), Some(live), &no_rules) {
            if let Some(old) = difference.a.as_ref().and_then(scalar_text)
                && let Some(new) = difference.b.as_ref().and_then(scalar_text)
            {
                let key = difference.path.last_key().unwrap_or_default();
                self.learn_change(turn, key, &old, &new);
            }
        }
    }

    fn learn_change(&mut self, turn: usize, key: &str, old: &str, new: &str) {
        if self.is_sent_back(turn, key, old) {
            self.remember(key, old, new);
            return;
        }

        // A handle may stand in a sentence, such as "Created ticket t4711.", if the new one has the
        // same shape.
        if words(old).count() != words(new).count() {
            return;
        }
        for (old_word, new_word) in words(old).zip(words(new)) {
            if old_word != new_word && self.is_sent_back(turn, key, old_word) {
                self.remember(key, old_word, new_word);
            }
        }
    }

    fn is_sent_back(&self, turn: usize, key: &str, value: &str) -> bool {
        let Some(uses) = self.uses.get(value) else {
            return false;
        };
        // Small numbers repeat, so one counts only under a key that says what it is.
        if is_id_key(key) {
            uses.last > turn
        } else {
            uses.first > turn && looks_random(value)
        }
    }

    fn remember(&mut self, key: &str, recorded: &str, live: &str) {
        let known = self.live.entry(recorded.to_owned()).or_default();
        known.push(LiveHandle {
            value: live.to_owned(),
            key_stem: stem(key),
        });
    }

    /// Puts the live handles into an expectation. `key` is the one that the value stands under.
    pub(super) fn apply(&self, value: &mut Value, key: &str) {
        if !self.live.is_empty() {
            for_each_leaf(value, key, &mut |key, leaf| self.apply_to_leaf(key, leaf));
        }
    }

    /// The same for what is to be sent, whose other bytes stay as they are.
    pub(super) fn apply_to_raw(&self, json: &mut RawJson, key: &str) {
        if !self.live.is_empty() {
            json.edit_leaves(key, |key, leaf| self.apply_to_leaf(key, leaf));
        }
    }

    fn apply_to_leaf(&self, key: &str, leaf: &mut Value) {
        let Some(text) = candidate_text(key, leaf) else {
            return;
        };
        if (is_id_key(key) || looks_random(&text))
            && let Some(live) = self.live_value(&text, key)
        {
            *leaf = match live.parse() {
                Ok(number) if leaf.is_number() => Value::Number(number),
                _ => live.into(),
            };
        } else if json_in(&text).is_some() {
            *leaf = self.apply_to_json_in_text(&text, key).into();
        } else if leaf.is_string() {
            *leaf = self.apply_to_words(&text, key).into();
        }
    }

    fn apply_to_json_in_text(&self, text: &str, key: &str) -> String {
        let mut json = RawJson::new(text);
        self.apply_to_raw(&mut json, key);
        let edited = String::from_utf8_lossy(json.as_bytes());
        text.replacen(text.trim_ascii(), &edited, 1)
    }

    fn apply_to_words(&self, text: &str, key: &str) -> String {
        let mut edited = String::new();
        for piece in text.split_inclusive(is_between_words) {
            let word = piece.trim_end_matches(is_between_words);
            match self.live_value(word, key) {
                Some(live) if looks_random(word) => edited.push_str(live),
                _ => edited.push_str(word),
            }
            edited.push_str(&piece[word.len()..]);
        }
        edited
    }

    fn live_value(&self, recorded: &str, key: &str) -> Option<&str> {
        let known = self.live.get(recorded)?;
        let wanted = stem(key);
        if let Some(same) = known.iter().rfind(|live| live.key_stem == wanted) {
            return Some(&same.value);
        }

        // Order 1 and user 1 are two things, so a small number is replaced only under a key like
        // the one it came under.
        let is_small_number =
            recorded.bytes().all(|byte| byte.is_ascii_digit()) && !looks_random(recorded);
        let is_alike = |other: &str| wanted.ends_with(other) || other.ends_with(&wanted);
        let latest = known
            .iter()
            .rfind(|live| !is_small_number || is_alike(&live.key_stem))?;
        Some(&latest.value)
    }
}

/// Whether a key says that its value is a handle.
fn is_id_key(key: &str) -> bool {
    const WHOLE_KEYS: [&str; 4] = ["id", "ids", "ref", "key"];
    // These go by case, since `valid` and `grid` are no ids.
    const ID_ENDINGS: [&str; 5] = ["Id", "ID", "_id", "Ids", "_ids"];
    const OTHER_ENDINGS: [&str; 6] = [
        "handle",
        "cursor",
        "token",
        "uuid",
        "session",
        "requeststate",
    ];

    let lower = key.to_ascii_lowercase();
    WHOLE_KEYS.contains(&lower.as_str())
        || ID_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || OTHER_ENDINGS.iter().any(|ending| lower.ends_with(ending))
}

/// What `order_id`, `orderId` and `order_ids` have in common.
fn stem(key: &str) -> String {
    let letters = key.to_ascii_lowercase().replace(['_', '-'], "");
    letters.trim_end_matches('s').to_owned()
}

fn is_between_words(c: char) -> bool {
    !c.is_alphanumeric() && c != '-' && c != '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_between_words).filter(|word| !word.is_empty())
}

fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The text of a value that may be or hold a handle. A progress token is made up by the client, so
/// it is none.
fn candidate_text(key: &str, value: &Value) -> Option<String> {
    if key == "progressToken" {
        return None;
    }
    scalar_text(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_made_up_value_that_is_sent_back_is_a_handle() {
        let sends = |params: Value| Turn {
            params: Some(params),
            ..Turn::default()
        };
        let mut later = json!({"order_id": 7, "count": 7, "room": "cave", "path": "/tmp/a1b2c3/x"});
        let mut handles = Handles::new(&[sends(json!({})), sends(later.clone())]);
        let recorded = json!({"id": 7, "room": "cave", "text": "Made a1b2c3.", "unused": "99aa99"});
        handles.learn(
            0,
            &recorded,
            &json!({"id": 8, "room": "cavern", "text": "Made d4e5f6.", "unused": "11bb11"}),
        );
        handles.apply(&mut later, "");
        assert_eq!(
            later,
            json!({"order_id": 8, "count": 7, "room": "cave", "path": "/tmp/d4e5f6/x"})
        );
        assert_eq!(handles.live.len(), 2);
    }

    #[test]
    fn a_small_number_stands_only_for_its_own_kind_of_thing() {
        let mut later = json!({"orderIds": [1], "user_id": 1, "cart_id": 1});
        let mut handles = Handles::new(&[
            Turn::default(),
            Turn {
                params: Some(later.clone()),
                ..Turn::default()
            },
        ]);
        handles.learn(
            0,
            &json!({"order_id": 1, "cart_id": 1}),
            &json!({"order_id": 7, "cart_id": 9}),
        );
        handles.apply(&mut later, "");
        assert_eq!(later, json!({"orderIds": [7], "user_id": 1, "cart_id": 9}));
    }
}
