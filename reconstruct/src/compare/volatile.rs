//! Values that differ on every run. Those that the protocol defines are taken out before a
//! comparison. For others that look like times or random ids, a rule to ignore them is suggested.

use std::collections::BTreeSet;

use mcp_trace_core::path::{Path, Segment};
use serde_json::Value;

use crate::difference::Difference;

/// In an object that describes a task.
const TASK_KEYS: [&str; 5] = ["taskId", "createdAt", "lastUpdatedAt", "ttlMs", "ttl"];

/// The endings of keys in `_meta`. They may stand behind a prefix.
const META_KEY_ENDINGS: [&str; 6] = [
    "traceparent",
    "tracestate",
    "baggage",
    "progressToken",
    "/subscriptionId",
    "/related-task",
];

/// Keys that are so common that a rule of the key alone would ignore nearly everything.
const COMMON_KEYS: [&str; 3] = ["id", "value", "data"];

/// A larger number is taken for a Unix time.
const MIN_TIMESTAMP: f64 = 1e9;
const MAX_TIME_BYTES: usize = 40;

/// Takes out of parameters or a result: trace context, progress tokens, the ids and times of tasks,
/// and request state.
pub(super) fn strip_volatile(body: &mut Value) {
    let Value::Object(members) = body else {
        return;
    };

    if members.contains_key("taskId") {
        members.retain(|key, _| !TASK_KEYS.contains(&key.as_str()));
    }
    if let Some(task) = members.get_mut("task") {
        strip_volatile(task);
    }
    if let Some(Value::Array(tasks)) = members.get_mut("tasks") {
        for task in tasks {
            strip_volatile(task);
        }
    }

    members.remove("requestState");
    if let Some(Value::Object(meta)) = members.get_mut("_meta") {
        meta.retain(|key, _| !META_KEY_ENDINGS.iter().any(|ending| key.ends_with(ending)));
        if meta.is_empty() {
            members.remove("_meta");
        }
    }
}

/// The rules that would ignore the differences between two times, or between two random ids.
pub(super) fn suggested_rules<'a>(
    differences: impl Iterator<Item = &'a Difference>,
) -> BTreeSet<String> {
    differences.filter_map(suggested_rule).collect()
}

fn suggested_rule(difference: &Difference) -> Option<String> {
    let key = difference.path.last_key()?;
    // `text` holds a tool's whole result.
    if key == "text" {
        return None;
    }
    if !looks_volatile(difference.a.as_ref()?) || !looks_volatile(difference.b.as_ref()?) {
        return None;
    }

    let rule = if COMMON_KEYS.contains(&key) {
        with_any_index(&difference.path)
    } else {
        Path::key(key)
    };
    Some(rule.to_string())
}

fn with_any_index(path: &Path) -> Path {
    let generalise = |segment: &Segment| match segment {
        Segment::Index(_) => Segment::Key("*".into()),
        Segment::Key(_) => segment.clone(),
    };
    path.segments().iter().map(generalise).collect()
}

fn looks_volatile(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let is_one_word = !text.contains(' ');
            (is_one_word && looks_random(text)) || looks_like_time(text)
        }
        Value::Number(number) => number.as_f64().is_some_and(|number| number > MIN_TIMESTAMP),
        _ => false,
    }
}

/// Whether a word looks like a generated id: long enough, and with several digits or all in hex.
pub(crate) fn looks_random(word: &str) -> bool {
    const MIN_LENGTH: usize = 6;
    const MIN_DIGITS: usize = 2;
    const MIN_HEX_LENGTH: usize = 8;

    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let has_digits = word.len() >= MIN_LENGTH && digits >= MIN_DIGITS;
    let is_hex = word.len() >= MIN_HEX_LENGTH && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    has_digits || is_hex
}

/// Whether a short text holds a date or a time of day.
fn looks_like_time(text: &str) -> bool {
    if text.len() > MAX_TIME_BYTES {
        return false;
    }
    let shape = text.replace(|c: char| c.is_ascii_digit(), "9");
    shape.contains("9999-99-99") || shape.contains("99:99:99")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rule(path: &str, a: &str, b: &str) -> Option<String> {
        suggested_rule(&Difference {
            path: Path::parse(path),
            a: Some(a.into()),
            b: Some(b.into()),
        })
    }

    #[test]
    fn only_times_and_ids_get_a_rule() {
        let by_key = rule("result.at", "2026-01-31 10:00", "2026-02-01 11:00");
        assert_eq!(by_key.as_deref(), Some("at"));

        let by_path = rule("result.items[3].id", "deadbeef", "ab12cd");
        assert_eq!(by_path.as_deref(), Some("result.items.*.id"));

        assert_eq!(rule("result.colour", "orange", "purple"), None);
        assert_eq!(rule("result.content[0].text", "deadbeef", "ab12cd"), None);
    }

    #[test]
    fn a_tasks_id_and_the_trace_context_are_taken_out() {
        let mut result = json!({
            "task": {"taskId": "t1", "ttl": 5, "status": "working"},
            "_meta": {"traceparent": "00-…"},
            "ttl": 7,
        });
        strip_volatile(&mut result);
        assert_eq!(result, json!({"task": {"status": "working"}, "ttl": 7}));
    }
}
