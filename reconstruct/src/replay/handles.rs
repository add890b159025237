//! Values that a server makes up and a client passes back, such as ids, cursors and request state. A new run makes up
//! new ones, which then take the place of the recorded ones in later requests and expected results.

use std::collections::HashMap;

use serde_json::Value;

use crate::compare::{Difference, Ignore, differences, looks_random};
use crate::session::turn::Turn;
use mcp_trace_core::path::{Path, for_each_leaf};

fn is_id_key(key: &str) -> bool {
    let lower = key.to_ascii_lowercase();
    let is_id = ["id", "ids", "ref", "key"].contains(&lower.as_str())
        || ["Id", "ID", "_id", "Ids", "_ids"]
            .iter()
            .any(|end| key.ends_with(end));
    is_id
        || [
            "handle",
            "cursor",
            "token",
            "uuid",
            "session",
            "requeststate",
        ]
        .iter()
        .any(|end| lower.ends_with(end))
}

/// What `order_id`, `orderId` and `order_ids` have in common.
fn stem(key: &str) -> String {
    key.to_ascii_lowercase()
        .replace(['_', '-'], "")
        .trim_end_matches('s')
        .into()
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || "-_".contains(c)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c))
        .filter(|word| !word.is_empty())
}

fn text_of(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(String::from)
        .or(value.as_number().map(ToString::to_string))
}

pub(super) struct Handles {
    /// For each value that may be a handle, the first and the last turn that sends it.
    uses: HashMap<String, (usize, usize)>,
    /// For each recorded value the live ones, each with the [`stem`] of its key, the latest last.
    live: HashMap<String, Vec<(String, String)>>,
}

impl Handles {
    pub(super) fn new(turns: &[Turn]) -> Self {
        let mut uses = HashMap::new();
        for (at, turn) in turns.iter().enumerate() {
            for_each_leaf(
                &mut turn.params.clone().unwrap_or_default(),
                "",
                &mut |key, leaf| {
                    let Some(text) = text_of(leaf).filter(|_| key != "progressToken") else {
                        return;
                    };
                    let inner = words(&text).filter(|word| text.len() < 1024 && looks_random(word));
                    for handle in inner.chain(is_id_key(key).then_some(&*text)) {
                        uses.entry(handle.to_owned()).or_insert((at, at)).1 = at;
                    }
                },
            );
        }
        Self {
            uses,
            live: HashMap::new(),
        }
    }

    /// Learns from a turn's two replies, taking a changed value for a handle only if a later request sends it back.
    pub(super) fn learn(&mut self, turn: usize, recorded: &Value, live: &Value) {
        for Difference { path, a, b } in differences(
            Path::default(),
            Some(recorded),
            Some(live),
            &Ignore::default(),
        ) {
            let Some((old, new)) = a
                .as_ref()
                .and_then(text_of)
                .zip(b.as_ref().and_then(text_of))
            else {
                continue;
            };
            let is_named = path.last_key().is_some_and(is_id_key);
            // Small numbers repeat, so one counts only under a key that says what it is.
            let is_handle = |old: &str| {
                self.uses.get(old).is_some_and(|&(first, last)| {
                    if is_named {
                        last > turn
                    } else {
                        first > turn && looks_random(old)
                    }
                })
            };
            let pairs: Vec<(&str, &str)> = if is_handle(&old) {
                vec![(&old, &new)]
            } else if words(&old).count() == words(&new).count() {
                words(&old)
                    .zip(words(&new))
                    .filter(|(old, new)| old != new && is_handle(old))
                    .collect()
            } else {
                continue;
            };
            for (old, new) in pairs {
                self.live
                    .entry(old.into())
                    .or_default()
                    .push((stem(path.last_key().unwrap_or_default()), new.into()));
            }
        }
    }

    /// Order 1 and user 1 are two things, so a small number is replaced only under a key like the one that it came under.
    fn live_value(&self, recorded: &str, key: &str) -> Option<&str> {
        let (known, key) = (self.live.get(recorded)?, stem(key));
        let is_counter =
            recorded.bytes().all(|byte| byte.is_ascii_digit()) && !looks_random(recorded);
        let is_alike = |other: &str| !is_counter || key.ends_with(other) || other.ends_with(&key);
        let same = known.iter().rfind(|(other, _)| *other == key);
        same.or_else(|| known.iter().rfind(|(other, _)| is_alike(other)))
            .map(|(_, live)| live.as_str())
    }

    /// Puts the live values into a request or an expectation. `key` is the one that the value stands under.
    pub(super) fn apply(&self, value: &mut Value, key: &str) {
        if self.live.is_empty() {
            return;
        }
        for_each_leaf(value, key, &mut |key, leaf| {
            let Some(text) = text_of(leaf).filter(|_| key != "progressToken") else {
                return;
            };
            if let Some(live) = self
                .live_value(&text, key)
                .filter(|_| is_id_key(key) || looks_random(&text))
            {
                *leaf = live
                    .parse()
                    .ok()
                    .filter(|_| leaf.is_number())
                    .map_or_else(|| live.into(), Value::Number);
            } else if let Some(mut inner) = crate::compare::json_in(&text) {
                let before = inner.clone();
                self.apply(&mut inner, key);
                *leaf = if inner == before {
                    text
                } else {
                    inner.to_string()
                }
                .into();
            } else if leaf.is_string() {
                let replace = |piece: &'_ str| {
                    let word = piece.trim_end_matches(|c| !is_in_word(c));
                    self.live_value(word, key)
                        .filter(|_| looks_random(word))
                        .map_or(piece.to_owned(), |live| {
                            format!("{live}{}", &piece[word.len()..])
                        })
                };
                *leaf = text
                    .split_inclusive(|c| !is_in_word(c))
                    .map(replace)
                    .collect::<String>()
                    .into();
            }
        });
    }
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
