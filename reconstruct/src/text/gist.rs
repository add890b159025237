//! The part of a call's arguments and result that tells it from the calls around it. The results are
//! safe to show.

use std::borrow::Cow;

use mcp_trace_core::json;
use mcp_trace_core::record::{Record, Status};

use super::brief::{MAX_DECODED_BYTES, beginning, string_beginning};
use super::{arguments, clip, outcome};

const MAX_GIST_CHARS: usize = 140;
/// What one of several members may take, so that it does not hide the others.
const MAX_SHARED_CHARS: usize = 36;
const MAX_PATH_CHARS: usize = 24;
const MAX_MEMBERS: usize = 8;
/// Of a larger result only the beginning is looked at.
const MAX_READ_BYTES: usize = 100_000;

/// `path: …/src/main.rs, line: 3`.
pub fn arguments_gist(row: &Record) -> String {
    if row.is_call()
        && let Some(object) = row.request.get(&["params", "arguments"])
        && object.starts_with('{')
    {
        return members_gist(object.as_bytes());
    }
    text_gist(&arguments(row))
}

/// The same for a result, an error, or why there is neither.
pub fn outcome_gist(row: &Record) -> String {
    let text = outcome(row);
    if row.status != Status::Ok {
        return on_one_line(&text, MAX_GIST_CHARS);
    }
    // That text is only the beginning of a large object.
    let may_be_cut = text.starts_with('{') && text.len() > MAX_DECODED_BYTES / 2;
    if may_be_cut && let Some(whole) = whole_object_of(row) {
        return text_gist(&whole);
    }
    text_gist(&text)
}

/// A tool's structured result, else its first text.
fn whole_object_of(row: &Record) -> Option<Cow<'_, str>> {
    if row.response.bytes()?.len() > MAX_READ_BYTES {
        return None;
    }
    if let Some(structured) = row.response.get(&["result", "structuredContent"]) {
        return Some(structured.into());
    }
    let items = json::elements(row.response.get(&["result", "content"])?.as_bytes());
    json::text(json::get(items.first()?, &["text"])?)
}

fn text_gist(text: &str) -> String {
    let text = text.trim();
    let is_whole_object = text.starts_with('{')
        && json::Scanner::new(text.as_bytes()).value() == Some(text.as_bytes())
        && text != "{}";
    if is_whole_object {
        members_gist(text.as_bytes())
    } else {
        on_one_line(text, MAX_GIST_CHARS)
    }
}

fn members_gist(object: &[u8]) -> String {
    let mut members = json::members(object);
    // A name, a path or a number says more than the beginning of a long text.
    members.sort_by_key(|(_, value)| is_bulk(value));
    let room = match members.len() {
        1 => MAX_GIST_CHARS,
        _ => MAX_SHARED_CHARS,
    };

    let mut parts = Vec::new();
    for (key, value) in members.iter().take(MAX_MEMBERS) {
        parts.push(format!("{}: {}", beginning(key), value_gist(value, room)));
    }
    if members.len() > MAX_MEMBERS {
        parts.push(format!("and {} more", members.len() - MAX_MEMBERS));
    }
    clip(&parts.join(", "), MAX_GIST_CHARS)
}

fn is_bulk(value: &[u8]) -> bool {
    let is_long_word =
        value.starts_with(b"\"") && value.len() <= MAX_DECODED_BYTES && !value.contains(&b' ');
    value.len() > MAX_SHARED_CHARS && !is_long_word
}

fn value_gist(value: &[u8], room: usize) -> String {
    let Some(text) = string_beginning(value) else {
        return on_one_line(&beginning(value), room);
    };
    if text.trim().is_empty() {
        return format!("{:?}", clip(&text, room));
    }
    // Paths and URLs begin alike, and differ at their ends.
    let length = text.chars().count();
    let is_path = text.contains(['/', '\\']) && !is_bulk(value) && !text.contains(' ');
    if is_path && length > MAX_PATH_CHARS {
        let ending: String = text.chars().skip(length - MAX_PATH_CHARS + 1).collect();
        return format!("…{ending}");
    }
    on_one_line(&text, room)
}

/// A text with one space for each run of white space, and at most this many characters.
pub fn on_one_line(text: &str, max_chars: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(max_chars).collect();
    clip(&words.join(" "), max_chars)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_text_hides_no_other_member_and_a_path_keeps_its_end() {
        let content = "Some words.\n".repeat(1000);
        let path = format!("/srv/{}src/main.rs", "deep/".repeat(20));
        let arguments = json!({"content": content, "line": 3, "path": path});
        assert_eq!(
            members_gist(arguments.to_string().as_bytes()),
            "line: 3, path: …p/deep/deep/src/main.rs, \
             content: Some words. Some words. Some words.…"
        );
    }

    #[test]
    fn json_in_a_result_loses_its_layout_and_half_an_object_stays_text() {
        assert_eq!(text_gist("{\n  \"city\": \"Oslo\"\n}"), "city: Oslo");
        assert_eq!(text_gist("{\"a\": 1,\n \"b"), "{\"a\": 1, \"b");
    }
}
