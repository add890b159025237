//! Finds the ids in a live reply, by what stands in their places in the recorded one.
//!
//! It also pairs what only looks like an id, and that no request sends back. Such a pair is not
//! *needed*, and counts only once a second run has shown that it varies.

use std::collections::{HashMap, HashSet};

use mcp_trace_core::path::{Path, Segment};
use serde_json::Value;

use super::candidates::{candidates_in, for_each_candidate, is_made_up};
use super::changed_stretches;
use super::ids::{Ids, Pair, are_alike, is_id_key, is_label, is_meaningful, noun_of};
use super::order::aligned;
use crate::difference::{Difference, Ignored, count_differences, differences, scalar_text};
use crate::{exact, placeholder, tokens};

/// An id in a key hides those below it until it is known, so a reply is searched several times.
const MAX_SEARCHES: usize = 4;

/// With more new keys than this in one object, none is paired.
const MAX_NEW_KEYS: usize = 200;

/// What languages print where they have no id to print.
const NO_IDS: [&str; 7] = ["", "null", "nil", "none", "undefined", "nan", "false"];

/// Where the requests send a value.
struct Uses {
    /// The indices of the first and the last step.
    first: usize,
    last: usize,
    /// The id keys that it stands under, and the tools that it is sent to in that way.
    names: String,
}

pub(crate) struct IdFinder {
    ids: Ids,
    uses: HashMap<String, Uses>,
    /// What has been the same in both runs, and so is no new id.
    unchanged: HashSet<String>,
}

/// A recorded text, and the live one in its place.
struct Change<'a> {
    step: usize,
    /// The key of a whole value, or the word before a word.
    context: &'a str,
    is_whole_value: bool,
    is_text: bool,
    old: &'a str,
    new: &'a str,
}

impl IdFinder {
    /// `requests` has the parameters of each step, and `ids` what is known before the first.
    pub(crate) fn new(requests: impl IntoIterator<Item = Value>, ids: Ids) -> Self {
        let mut uses = HashMap::new();
        for (step, params) in requests.into_iter().enumerate() {
            let tool = params["name"].as_str().unwrap_or_default();
            for_each_candidate(&params, |key, candidate| {
                let uses = uses.entry(candidate.to_owned()).or_insert(Uses {
                    first: step,
                    last: step,
                    names: String::new(),
                });
                uses.last = step;
                if is_id_key(key) {
                    uses.names += &format!("{key} {tool} ").to_ascii_lowercase();
                }
            });
        }
        Self {
            ids,
            uses,
            unchanged: HashSet::new(),
        }
    }

    pub(crate) fn ids(&self) -> &Ids {
        &self.ids
    }

    pub(crate) fn ids_mut(&mut self) -> &mut Ids {
        &mut self.ids
    }

    pub(crate) fn into_ids(self) -> Ids {
        self.ids
    }

    /// Notes what both values have, such as a recorded request and the one that was sent for it.
    pub(crate) fn note_unchanged(&mut self, recorded: &Value, live: &Value) {
        let in_live = candidates_in(live);
        for candidate in candidates_in(recorded) {
            if tokens::looks_random(&candidate) && in_live.contains(&candidate) {
                self.unchanged.insert(candidate);
            }
        }
    }

    /// Pairs the ids in what the step at this index gave in both runs. `key` is the one that the two
    /// values stand under.
    pub(crate) fn search(&mut self, step: usize, key: &str, recorded: &Value, live: &Value) {
        self.note_unchanged(recorded, live);
        for _ in 0..MAX_SEARCHES {
            let known = self.ids.pairs().len();
            let mut to_live = self.ids.to_live(step);
            // The 7 here may be another thing's id than the 7 before.
            to_live.takes_small_ids = false;
            let expected = to_live.value(recorded, key);
            let found = differences(
                Path::key(key),
                Some(&expected),
                Some(&aligned(&expected, live)),
                &Ignored::default(),
            );

            for difference in &found {
                self.search_values(step, difference);
            }
            let has_new_keys = self.search_keys(step, &found);
            if !has_new_keys || self.ids.pairs().len() == known {
                return;
            }
        }
    }

    fn search_values(&mut self, step: usize, difference: &Difference) {
        if let Some(live) = &difference.b
            && let Some(old) = difference.a.as_ref().and_then(scalar_text)
            && let Some(new) = scalar_text(live)
        {
            self.search_texts(&Change {
                step,
                context: difference.path.last_key().unwrap_or_default(),
                is_whole_value: true,
                is_text: exact::number_text(live).is_none(),
                old: &old,
                new: &new,
            });
        }
    }

    /// Takes each key that only the recording has for the new key whose member is most like its own.
    /// Returns whether there were such keys.
    fn search_keys(&mut self, step: usize, found: &[Difference]) -> bool {
        let gone: Vec<_> = found.iter().filter_map(LoneMember::of_recorded).collect();
        let mut new: Vec<_> = found.iter().filter_map(LoneMember::of_live).collect();
        if new.is_empty() || new.len() > MAX_NEW_KEYS {
            return false;
        }
        for member in &gone {
            let siblings = (0..new.len()).filter(|&index| {
                new[index].parent == member.parent
                    && self.ids.of_live(new[index].key).next().is_none()
            });
            let nearest =
                siblings.min_by_key(|&index| count_differences(member.value, new[index].value));
            if let Some(index) = nearest {
                self.search_texts(&Change {
                    step,
                    context: "",
                    is_whole_value: true,
                    is_text: true,
                    old: member.key,
                    new: new.remove(index).key,
                });
            }
        }
        !gone.is_empty()
    }

    fn search_texts(&mut self, whole: &Change<'_>) {
        let old = tokens::split(whole.old);
        let new = tokens::split(whole.new);
        // A UUID may recur without the name that it is a part of here.
        let has_inner_uuid = old.len() > 1 && old.iter().any(|token| tokens::is_uuid(token));
        let has_no_words = old.len() == 1 || tokens::is_base64(whole.old);
        if (!has_inner_uuid && self.try_pair(whole)) || has_no_words {
            return;
        }

        for stretch in changed_stretches(&old, &new) {
            let before = &old[..stretch.old.start];
            let context = before.iter().rfind(|token| is_meaningful(token));
            if let [only] = old[stretch.old] {
                self.try_pair(&Change {
                    context: context.unwrap_or(&" "),
                    is_whole_value: false,
                    old: only,
                    new: &new[stretch.new].concat(),
                    ..*whole
                });
            }
        }
    }

    /// Returns whether the change is one of an id.
    fn try_pair(&mut self, change: &Change<'_>) -> bool {
        let is_named = placeholder::name_of(change.old).is_some_and(placeholder::is_id_name);
        let is_needed = is_named || self.is_sent_back(change);
        let is_wanted = is_needed || looks_like_id(change);
        let has_other_placeholder = !is_named && change.old.contains(placeholder::OPEN);
        let is_sentence = change.new.contains(char::is_whitespace)
            && !change.old.contains(char::is_whitespace)
            && !tokens::is_time(change.new);
        if !is_wanted
            || has_other_placeholder
            || is_sentence
            || NO_IDS.contains(&change.new.to_ascii_lowercase().as_str())
            || self.is_taken(change)
        {
            return false;
        }

        let says_what_it_is = !change.is_whole_value || is_id_key(change.context);
        self.ids.add(Pair {
            recorded: change.old.to_owned(),
            live: change.new.to_owned(),
            is_text: change.is_text,
            noun: if says_what_it_is {
                noun_of(change.context)
            } else {
                String::new()
            },
            since: change.step,
            is_needed,
        });
        true
    }

    fn is_sent_back(&self, change: &Change<'_>) -> bool {
        let Some(uses) = self.uses.get(change.old) else {
            return false;
        };
        if change.is_whole_value && is_id_key(change.context) {
            return uses.last > change.step;
        }
        if uses.first <= change.step {
            return false;
        }
        if tokens::looks_random(change.old) {
            return true;
        }
        // Small numbers repeat, so one counts only if both its sentence and its request say what it is.
        let is_announced = !change.is_whole_value
            && is_meaningful(change.context)
            && uses.names.contains(&noun_of(change.context));
        !uses.names.is_empty() && (is_label(change.old) || is_announced)
    }

    /// An id stays what it was, and two that were different stay different.
    fn is_taken(&self, change: &Change<'_>) -> bool {
        match IdKind::of(change.old) {
            IdKind::Time => self.is_paired(change.old) || self.unchanged.contains(change.old),
            IdKind::Placeholder => self.is_paired(change.old) || self.has_other_name(change),
            IdKind::Word => self.is_word_taken(change),
            IdKind::Small => self.is_small_id_taken(change),
        }
    }

    fn is_paired(&self, recorded: &str) -> bool {
        self.ids.of_recorded(recorded).next().is_some()
    }

    /// Whether the new text is another id already. A variable may have the same value as an id.
    fn has_other_name(&self, change: &Change<'_>) -> bool {
        self.ids.of_live(change.new).any(|pair| {
            let is_id = placeholder::name_of(&pair.recorded).is_none_or(placeholder::is_id_name);
            let is_same_kind =
                tokens::looks_random(change.new) || pair.noun == noun_of(change.context);
            is_id && is_same_kind
        })
    }

    fn is_word_taken(&self, change: &Change<'_>) -> bool {
        let is_live = |text| self.ids.of_live(text).next().is_some();
        let has_stayed = self.unchanged.contains(change.old) || self.unchanged.contains(change.new);
        // What is expected here is an id of this run already, so the new text is a wrong one.
        let is_live_already = tokens::looks_random(change.old) && is_live(change.old);
        has_stayed || is_live_already || self.is_paired(change.old) || is_live(change.new)
    }

    /// Things of several kinds may all have their numbers under a bare `id`.
    fn is_small_id_taken(&self, change: &Change<'_>) -> bool {
        let noun = noun_of(change.context);
        let is_known = self.ids.of_recorded(change.old).any(|pair| {
            let is_same_pair = pair.live == change.new && are_alike(&pair.noun, &noun);
            is_same_pair || (pair.noun == noun && !noun.is_empty())
        });
        let mut with_new = self.ids.of_live(change.new);
        is_known || with_new.any(|pair| pair.noun == noun && pair.recorded != change.old)
    }
}

/// What stands for an id in the recording.
enum IdKind {
    /// A time that a later request sends back.
    Time,
    /// A routine's `${id:1}`.
    Placeholder,
    /// A random word, or a label such as `T-7`.
    Word,
    /// One that things of other kinds may have too, such as 7.
    Small,
}

impl IdKind {
    fn of(text: &str) -> Self {
        if tokens::is_time(text) {
            Self::Time
        } else if placeholder::name_of(text).is_some() {
            Self::Placeholder
        } else if tokens::looks_random(text) || is_label(text) {
            Self::Word
        } else {
            Self::Small
        }
    }
}

fn looks_like_id(change: &Change<'_>) -> bool {
    if change.is_whole_value && is_id_key(change.context) {
        return !tokens::is_time(change.old);
    }
    is_made_up(change.old) && is_made_up(change.new) && !exact::is_number(change.old)
}

/// A member that only one of two objects has.
struct LoneMember<'a> {
    parent: &'a [Segment],
    key: &'a str,
    value: &'a Value,
}

impl<'a> LoneMember<'a> {
    fn of_recorded(difference: &'a Difference) -> Option<Self> {
        Self::of(
            &difference.path,
            difference.a.as_ref(),
            difference.b.as_ref(),
        )
    }

    fn of_live(difference: &'a Difference) -> Option<Self> {
        Self::of(
            &difference.path,
            difference.b.as_ref(),
            difference.a.as_ref(),
        )
    }

    fn of(path: &'a Path, own: Option<&'a Value>, other: Option<&Value>) -> Option<Self> {
        match (path.segments(), own, other) {
            ([parent @ .., Segment::Key(key)], Some(value), None) => {
                Some(Self { parent, key, value })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OLD: [&str; 2] = [
        "0af76519-16cd-43dd-8448-eb211c80319c",
        "1bf76519-16cd-43dd-8448-eb211c80319c",
    ];
    const NEW: [&str; 2] = [
        "77f76519-16cd-43dd-8448-eb211c80319c",
        "88f76519-16cd-43dd-8448-eb211c80319c",
    ];

    /// What is sent for a later request, after a step with these two replies.
    fn sent_after(recorded: Value, live: Value, later: Value) -> Value {
        let mut finder = IdFinder::new([Value::Null, later.clone()], Ids::default());
        finder.search(0, "", &recorded, &live);
        finder.ids.to_live(1).value(&later, "")
    }

    #[test]
    fn only_a_made_up_value_that_is_sent_back_is_followed() {
        let sent = sent_after(
            json!({"id": 7, "room": "cave", "text": "Made a1b2c3.", "unused": "99aa99"}),
            json!({"id": 8, "room": "cavern", "text": "Made d4e5f6.", "unused": "11bb11"}),
            json!({"order_id": 7, "count": 7, "room": "cave", "path": "/tmp/a1b2c3/x"}),
        );
        assert_eq!(
            sent,
            json!({"order_id": 8, "count": 7, "room": "cave", "path": "/tmp/d4e5f6/x"})
        );
    }

    #[test]
    fn a_small_number_stands_only_for_its_own_kind_of_thing() {
        let sent = sent_after(
            json!({"order_id": 1, "cart_id": 1}),
            json!({"order_id": 7, "cart_id": 9}),
            json!({"orderIds": [1], "user_id": 1, "cart_id": 1}),
        );
        assert_eq!(sent, json!({"orderIds": [7], "user_id": 1, "cart_id": 9}));
    }

    #[test]
    fn a_small_id_is_found_in_a_sentence_that_names_it() {
        let later = json!({"task_id": 3, "user_id": 5, "id": "T-4"});
        let sent = sent_after(
            json!("Made task 3 and T-4, with 5 left."),
            json!("Made task 1 and T-2, with 9 left."),
            later,
        );
        assert_eq!(sent, json!({"task_id": 1, "user_id": 5, "id": "T-2"}));
    }

    #[test]
    fn ids_in_keys_are_paired_by_their_members_and_followed_into_names() {
        let sent = sent_after(
            json!({OLD[0]: {"title": "a"}, OLD[1]: {"title": "b"}}),
            json!({NEW[0]: {"title": "b"}, NEW[1]: {"title": "a"}}),
            json!({OLD[0]: format!("task_{}.txt", OLD[1])}),
        );
        assert_eq!(sent, json!({NEW[1]: format!("task_{}.txt", NEW[0])}));
    }

    #[test]
    fn ids_are_paired_by_their_things_however_those_are_shuffled() {
        let later = json!({"id": 3});
        let lines = json!("#1 tea\n#3 milk");
        let sent = |recorded: &Value, live| sent_after(recorded.clone(), live, later.clone());
        assert_eq!(sent(&lines, json!("#3 milk\n#1 tea")), later);
        assert_eq!(sent(&lines, json!("#8 milk\n#9 tea")), json!({"id": 8}));

        let items = json!([{"id": 1, "title": "tea"}, {"id": 3, "title": "milk"}]);
        let shuffled = json!([{"id": 8, "title": "milk"}, {"id": 9, "title": "tea"}]);
        assert_eq!(sent(&items, shuffled), json!({"id": 8}));
    }

    #[test]
    fn a_word_for_nothing_is_no_id() {
        let name = json!(placeholder::id(1));
        for nothing in ["None", "undefined", "null"] {
            assert_eq!(sent_after(name.clone(), json!(nothing), name.clone()), name);
        }
    }

    #[test]
    fn a_known_id_is_not_paired_again_whatever_it_begins_with() {
        for live in [NEW[0].to_owned(), NEW[0].replacen('7', "a", 1)] {
            let mut finder = IdFinder::new([], Ids::default());
            finder.search(0, "", &json!(OLD[0]), &json!(live));
            finder.search(1, "", &json!(OLD[0]), &json!(NEW[1]));
            assert_eq!(finder.ids.pairs().len(), 1);
        }
    }

    #[test]
    fn two_ids_do_not_become_one_and_one_does_not_become_two() {
        let sent = sent_after(json!(OLD), json!([NEW[0], NEW[0]]), json!(OLD));
        assert_eq!(sent, json!([NEW[0], OLD[1]]));

        let sent = sent_after(json!([OLD[0], OLD[0]]), json!(NEW), json!(OLD[0]));
        assert_eq!(sent, json!(NEW[0]));
    }
}
