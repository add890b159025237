//! Puts placeholders into an expectation, at just the parts that vary.

use serde_json::{Map, Value};

use super::order::partners;
use super::{Clock, changed_stretches};
use crate::difference::{MAX_DEPTH, fits, json_in, lines_of, text_of_lines};
use crate::exact;
use crate::placeholder::{self, Any};
use crate::tokens;

const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

/// With fewer other words than this, a text keeps its shape, however many of them differ.
const MIN_WORDS_OF_FREE_TEXT: usize = 3;

/// The first value, with a placeholder wherever the second differs from it and for each reading of
/// the first run's clock. The two must have the same ids already.
pub(crate) fn loosen(first: &Value, second: &Value, clock: &Clock) -> Value {
    Loosening { clock }.value(first, second, 0)
}

/// The value with a placeholder for each reading of the clock.
pub(crate) fn open_readings(value: &Value, clock: &Clock) -> Value {
    loosen(value, value, clock)
}

struct Loosening<'a> {
    clock: &'a Clock,
}

impl Loosening<'_> {
    fn value(&self, a: &Value, b: &Value, depth: usize) -> Value {
        if let Some(digits) = exact::number_text(a)
            && exact::number_text(b).is_some()
        {
            let is_from_clock = self.clock.is_reading(&digits) || self.clock.is_today(&digits);
            let is_steady = exact::is_same_number(a, b) && !is_from_clock;
            return if is_steady {
                a.clone()
            } else {
                Any::Number.placeholder().into()
            };
        }
        match (a, b) {
            (Value::Object(a), Value::Object(b)) => self.members(a, b, depth + 1).into(),
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                self.items(a, b, depth + 1).into()
            }
            // What the first run has left behind is no reason to check nothing.
            (Value::Array(a), Value::Array(b)) if has_only_grown(a, b) => {
                self.items(a, a, depth + 1).into()
            }
            (Value::String(a), Value::String(b)) => self.string(a, b, depth + 1).into(),
            _ if a == b => a.clone(),
            _ => Any::Value.placeholder().into(),
        }
    }

    fn members(
        &self,
        a: &Map<String, Value>,
        b: &Map<String, Value>,
        depth: usize,
    ) -> Map<String, Value> {
        let mut only_in_b: Vec<_> = b.keys().filter(|key| !a.contains_key(*key)).collect();
        let has_one_other_key = only_in_b.len() == 1 && a.len() == b.len();

        let mut loosened = Map::new();
        for (key, member) in a {
            if let Some(other) = b.get(key) {
                loosened.insert(key.clone(), self.value(member, other, depth));
            } else if has_one_other_key && let Some(other_key) = only_in_b.pop() {
                loosened.insert(
                    self.text(key, other_key),
                    self.value(member, &b[other_key], depth),
                );
            } else {
                loosened.insert(key.clone(), Any::Value.placeholder().into());
            }
        }
        for key in only_in_b {
            loosened.insert(key.clone(), Any::Value.placeholder().into());
        }
        loosen_weekdays(&mut loosened);
        loosened
    }

    fn items(&self, a: &[Value], b: &[Value], depth: usize) -> Vec<Value> {
        let mut loosened = Vec::new();
        let mut partners: Vec<_> = b.iter().collect();
        if let Some(reordered) = in_order_of(a, b) {
            loosened.push(Any::Order.placeholder().into());
            partners = reordered;
        }
        for (item, partner) in a.iter().zip(partners) {
            loosened.push(self.value(item, partner, depth));
        }
        loosened
    }

    fn string(&self, a: &str, b: &str, depth: usize) -> String {
        if depth < MAX_DEPTH
            && let Some(json_a) = json_in(a)
            && let Some(json_b) = json_in(b)
        {
            let loosened = self.value(&json_a, &json_b, depth);
            return if loosened == json_a {
                a.to_owned()
            } else {
                as_text(&loosened)
            };
        }
        if a != b && tokens::is_base64(a) && tokens::is_base64(b) {
            return Any::Text.placeholder();
        }
        let lines_a = lines_of(a);
        let lines_b = lines_of(b);
        if in_order_of(&lines_a, &lines_b).is_some() {
            return text_of_lines(&self.items(&lines_a, &lines_b, depth));
        }
        if has_only_grown(&lines_a, &lines_b) {
            return self.text(a, a);
        }
        self.text(a, b)
    }

    fn text(&self, a: &str, b: &str) -> String {
        let a = tokens::split(a);
        let b = tokens::split(b);
        let mut loosened = Vec::new();
        let mut copied = 0;
        for stretch in changed_stretches(&a, &b) {
            loosened.extend(
                a[copied..stretch.old.start]
                    .iter()
                    .map(|token| self.token(token)),
            );
            copied = stretch.old.end;
            loosened.push(opening_for(&a[stretch.old], &b[stretch.new]));
        }
        loosened.extend(a[copied..].iter().map(|token| self.token(token)));

        if is_free_text(&loosened) {
            return Any::Text.placeholder();
        }
        loosen_weekdays_in_text(&mut loosened);
        loosened.concat()
    }

    /// A token that both runs gave.
    fn token(&self, token: &str) -> String {
        if self.clock.is_reading(token) {
            return kind_of(&[token], &[token]).placeholder();
        }
        let Some(date) = self.clock.today_in(token) else {
            return token.to_owned();
        };
        let is_number = exact::is_number(&token[date.clone()]);
        let kind = if is_number { Any::Number } else { Any::Date };
        let mut opened = token.to_owned();
        opened.replace_range(date, &kind.placeholder());
        opened
    }
}

/// What stands for both stretches. A unit that both have stays, as in `12ms` and `7ms`.
fn opening_for(a: &[&str], b: &[&str]) -> String {
    if let ([a], [b]) = (a, b)
        && let Some(unit) = unit_of(a)
        && unit_of(b) == Some(unit)
    {
        return Any::Number.placeholder() + unit;
    }
    kind_of(a, b).placeholder()
}

fn unit_of(token: &str) -> Option<&str> {
    let number = token.trim_end_matches(char::is_alphabetic);
    let unit = &token[number.len()..];
    // An id in hex may end in the same letter twice.
    let is_unit = exact::is_number(number) && !unit.is_empty() && !tokens::is_hex(token);
    is_unit.then_some(unit)
}

/// The narrowest kind that both stretches are of.
fn kind_of(a: &[&str], b: &[&str]) -> Any {
    let ([a], [b]) = (a, b) else {
        return Any::Text;
    };
    let kinds = [Any::Time, Any::Number, Any::Word];
    let is_kind_of_both = |kind: &Any| fits(&kind.placeholder(), a) && fits(&kind.placeholder(), b);
    kinds.into_iter().find(is_kind_of_both).unwrap_or(Any::Text)
}

/// Whether most words differ, as in two quotations. What those share, they share by chance.
fn is_free_text(tokens: &[String]) -> bool {
    let is_open = |token: &&String| matches!(Any::of(token), Some(Any::Word | Any::Text));
    let open = tokens.iter().filter(is_open).count();
    let steady = tokens.iter().filter(|token| tokens::is_word(token)).count();
    open >= MIN_WORDS_OF_FREE_TEXT && open > steady
}

fn has_reading(text: &str) -> bool {
    let names = placeholder::names_in(text);
    names.contains(&Any::Time.name()) || names.contains(&Any::Date.name())
}

/// The name of a day beside a reading of the clock is a reading too.
fn loosen_weekdays(members: &mut Map<String, Value>) {
    if !members.values().filter_map(Value::as_str).any(has_reading) {
        return;
    }
    for member in members.values_mut() {
        if member.as_str().is_some_and(is_weekday) {
            *member = Any::Word.placeholder().into();
        }
    }
}

fn loosen_weekdays_in_text(tokens: &mut [String]) {
    /// As in `2026-01-31 (Saturday)`.
    const MAX_DISTANCE: usize = 3;

    for index in 0..tokens.len() {
        let near = index.saturating_sub(MAX_DISTANCE)..tokens.len().min(index + MAX_DISTANCE + 1);
        if is_weekday(&tokens[index]) && tokens[near].iter().any(|token| has_reading(token)) {
            tokens[index] = Any::Word.placeholder();
        }
    }
}

/// A day's whole name, or its first three letters.
fn is_weekday(word: &str) -> bool {
    WEEKDAYS.iter().any(|day| *day == word || day[..3] == *word)
}

/// The items of B in the order of A. `None` unless they are the same items in another order.
fn in_order_of<'b>(a: &[Value], b: &'b [Value]) -> Option<Vec<&'b Value>> {
    if a.len() != b.len() || a.len() < 2 || a == b {
        return None;
    }
    let partners = partners(a, b)?;
    if partners.is_sorted() {
        return None;
    }
    Some(partners.into_iter().map(|index| &b[index]).collect())
}

fn has_only_grown(a: &[Value], b: &[Value]) -> bool {
    a.len() < b.len() && partners(a, b).is_some()
}

/// JSON for the inside of a string. What is wholly open needs no quotes there.
pub(super) fn as_text(json: &Value) -> String {
    match json {
        Value::String(placeholder) => placeholder.clone(),
        other => exact::to_text(other),
    }
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::units::parse_rfc3339;
    use serde_json::json;

    use super::*;
    use crate::difference::count_differences;

    fn loosened(first: Value, second: Value) -> Value {
        let now = parse_rfc3339("2026-01-31T10:07:30Z").unwrap();
        loosen(&first, &second, &Clock::new(&(now..=now), []))
    }

    fn written(value: &Value) -> Value {
        serde_json::from_str(&placeholder::as_written(&value.to_string())).unwrap()
    }

    #[test]
    fn only_the_part_that_varies_is_opened() {
        let first = json!([
            "Done at 2025-05-05T10:00:01Z in 12 ms by w1, due 2027-01-01.",
            3,
            4
        ]);
        let second = json!([
            "Done at 2025-05-05T10:00:02Z in 7 ms by w2, due 2027-01-01.",
            3,
            5
        ]);
        assert_eq!(
            written(&loosened(first, second)),
            json!([
                "Done at ${any:time} in ${any:number} ms by ${any:word}, due 2027-01-01.",
                3,
                "${any:number}"
            ])
        );
    }

    #[test]
    fn what_will_differ_tomorrow_is_opened_though_both_runs_agree() {
        let both = json!({"at": "2026-01-31T21:00:00+09:00", "day": "Saturday", "short": "Sat", "plan": {"day": "Monday"}});
        assert_eq!(
            written(&loosened(both.clone(), both)),
            json!({"at": "${any:date}T21:00:00+09:00", "day": "${any:word}", "short": "${any:word}", "plan": {"day": "Monday"}})
        );
    }

    #[test]
    fn a_shuffled_list_keeps_its_items_checked() {
        let expected = loosened(
            json!([{"n": "a"}, {"n": "b"}]),
            json!([{"n": "b"}, {"n": "a"}]),
        );
        assert_eq!(
            written(&expected),
            json!(["${any:order}", {"n": "a"}, {"n": "b"}])
        );
    }

    #[test]
    fn shuffled_lines_stay_checked_too() {
        let expected = loosened(json!("#1 tea\n#2 milk"), json!("#2 milk\n#1 tea"));
        assert_eq!(written(&expected), "${any:order}\n#1 tea\n#2 milk");
        assert_eq!(count_differences(&expected, &json!("#2 milk\n#1 tea")), 0);
        assert_eq!(count_differences(&expected, &json!("#1 milk\n#2 tea")), 2);
    }

    #[test]
    fn a_list_that_has_only_grown_is_not_opened() {
        assert_eq!(loosened(json!(["a"]), json!(["a", "a"])), json!(["a"]));
        assert_eq!(
            loosened(json!("1 note:\na"), json!("2 note:\na\na")),
            "1 note:\na"
        );
        let other_items = loosened(json!(["a"]), json!(["b", "c"]));
        assert_eq!(written(&other_items), "${any:value}");
    }

    #[test]
    fn a_unit_stays_checked() {
        let expected = loosened(json!("took 12ms"), json!("took 7.5ms"));
        assert_eq!(written(&expected), "took ${any:number}ms");
    }

    #[test]
    fn the_day_of_the_run_is_opened_in_any_spelling_and_nothing_beside_it() {
        for (text, expected) in [
            ("On January 31st, 2026.", "On ${any:date}."),
            ("31/01/2026 09:00", "${any:date} 09:00"),
            ("Jan 31, 2026 at 9:00 PM", "${any:date} at 9:00 PM"),
            ("log-2026-01-31.txt", "log-${any:date}.txt"),
            ("INV-20260131-A", "INV-${any:number}-A"),
            (
                "2026-01-31 (Saturday), not Monday",
                "${any:date} (${any:word}), not Monday",
            ),
            (
                "[2026-01-31 Sat], not Mon",
                "[${any:date} ${any:word}], not Mon",
            ),
            ("1/30/2027", "1/30/2027"),
        ] {
            let opened = loosened(json!(text), json!(text));
            assert_eq!(written(&opened), expected);
            assert_eq!(count_differences(&opened, &json!(text)), 0, "{text}");
        }
    }
}
