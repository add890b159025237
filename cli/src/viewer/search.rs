//! Finds the rows of a timeline that have a text in their arguments, results or logs.

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::json;
use mcp_trace_core::record::{Payload, Status};
use mcp_trace_reconstruct::session::Interleaving;
use mcp_trace_reconstruct::text;
use serde::Serialize;

use super::detail::{activity_inside, activity_until_next_step, data_of};
use super::timeline::{Place, ShownRow, shown_rows};

/// The members that every message has, or that no person reads. With them, a search for `error` or
/// `text` would find each call.
const UNSEARCHED_KEYS: [&str; 5] = ["_meta", "isError", "resultType", "type", "blob"];
/// The members of a message whose own members are the protocol's too.
const PROTOCOL_KEYS: [&str; 4] = ["content", "contents", "resource", "messages"];
/// The protocol's own parts of a message nest no deeper.
const MAX_PROTOCOL_DEPTH: usize = 8;
/// A result's text often holds JSON, in whose strings there may be JSON again.
const MAX_DECODINGS: usize = 3;

#[derive(Serialize)]
pub(super) struct Hit {
    session: usize,
    place: Place,
}

/// See [`fold`] for what does not matter.
pub(super) fn hits(merged: &Interleaving<'_>, wanted: &str) -> Vec<Hit> {
    let wanted = fold(wanted);
    let mut hits = Vec::new();
    if wanted.is_empty() {
        return hits;
    }
    // A part of a trace's id is not looked for, since any few digits are a part of some.
    let trace = TraceId::parse(&wanted);
    for row in shown_rows(merged) {
        if Some(row.record().key.trace) == trace || searched_text(&row).contains(&wanted) {
            hits.push(Hit {
                session: row.id.session,
                place: row.place(),
            });
        }
    }
    hits
}

/// All of a row that is searched, folded, and without JSON's escapes.
pub(super) fn searched_text(row: &ShownRow<'_>) -> String {
    let record = &*row.record();
    let mut searched = SearchedText::default();
    searched.add_line(text::title(record));
    if record.status != Status::Ok {
        searched.add_line(&text::outcome(record));
    }
    searched.add_message(&record.request);
    searched.add_message(&record.response);
    searched.add_json(data_of(record).bytes().unwrap_or_default());

    let mut add_line = |line: &str| searched.add_line(line);
    activity_inside(row.session, row.id.row).for_each_text(&mut add_line);
    activity_until_next_step(row.session, row.id.row).for_each_text(&mut add_line);
    fold(&searched.0)
}

/// A text in lower case, without quotes, and without the spaces behind a colon. So `city: Oslo`, as the
/// page shows it, is found however a server lays out its JSON.
fn fold(text: &str) -> String {
    // Which sigma a capital one becomes depends on the letter after it.
    let mut bytes = text.to_lowercase().replace('ς', "σ").into_bytes();
    let mut last_kept = 0;
    bytes.retain(|&byte| {
        let is_left_out = byte == b'"' || (byte == b' ' && last_kept == b':');
        if !is_left_out {
            last_kept = byte;
        }
        !is_left_out
    });
    String::from_utf8_lossy(&bytes).into()
}

#[derive(Default)]
struct SearchedText(String);

impl SearchedText {
    fn add_line(&mut self, line: &str) {
        self.0.push_str(line);
        self.0.push('\n');
    }

    fn add_message(&mut self, payload: &Payload) {
        let Some(json) = payload
            .json
            .as_deref()
            .filter(|json| json.trim_start().starts_with('{'))
        else {
            return self.add_line(&String::from_utf8_lossy(
                payload.bytes().unwrap_or_default(),
            ));
        };
        for (key, value) in json::members(json.as_bytes()) {
            match key {
                b"params" | b"result" => self.add_protocol_value(value, 0),
                b"error" => self.add_json(value),
                _ => {}
            }
        }
    }

    /// Adds what the application has put into a part of a message, without the protocol's keys.
    fn add_protocol_value(&mut self, value: &[u8], depth: usize) {
        let has_parts = value.starts_with(b"{") || value.starts_with(b"[");
        if !has_parts || depth == MAX_PROTOCOL_DEPTH {
            return self.add_json(value);
        }
        for item in json::elements(value) {
            self.add_protocol_value(item, depth + 1);
        }
        let members = json::members(value);
        // The `data` of an image is base64, while that of a log message is its text.
        let is_media = members.iter().any(|(key, _)| *key == b"mimeType");
        for (key, member) in members {
            if is_media && key == b"data" {
                continue;
            }
            let is_among = |keys: &[&str]| keys.iter().any(|known| known.as_bytes() == key);
            if is_among(&PROTOCOL_KEYS) {
                self.add_protocol_value(member, depth + 1);
            } else if !is_among(&UNSEARCHED_KEYS) {
                self.add_json(member);
            }
        }
    }

    fn add_json(&mut self, json: &[u8]) {
        self.add_decoded(&String::from_utf8_lossy(json), MAX_DECODINGS);
        self.0.push('\n');
    }

    /// Adds a JSON text with the content of each string in place of its escapes.
    fn add_decoded(&mut self, json: &str, decodings_left: usize) {
        let mut rest = json;
        let has_escapes = json.contains('\\');
        while has_escapes
            && let Some(start) = rest.find('"')
            && let Some(quoted) = json::Scanner::new(&rest.as_bytes()[start..]).value()
            && let Some(content) = json::text(quoted)
        {
            self.0.push_str(&rest[..=start]);
            if decodings_left > 1 && content.trim_start().starts_with(['{', '[']) {
                self.add_decoded(&content, decodings_left - 1);
            } else {
                self.0.push_str(&content);
            }
            self.0.push('"');
            rest = &rest[start + quoted.len()..];
        }
        self.0.push_str(rest);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn searched(message: &str) -> String {
        let mut searched = SearchedText::default();
        searched.add_message(&Payload {
            json: Some(message.to_owned().into()),
            ..Payload::default()
        });
        searched.0
    }

    #[test]
    fn the_words_of_the_protocol_are_not_searched_but_those_of_a_tool_are() {
        let content = json!([{"type": "text", "text": "fine"}, {"type": "image", "mimeType": "image/png", "data": "QUJD"}]);
        let result =
            json!({"content": content, "isError": false, "structuredContent": {"type": "a"}});
        let message = json!({"jsonrpc": "2.0", "id": 7, "result": result});
        assert_eq!(
            searched(&message.to_string()),
            "\"fine\"\n\"image/png\"\n{\"type\":\"a\"}\n"
        );
    }

    #[test]
    fn neither_case_nor_the_layout_of_json_matters() {
        for wanted in ["city: oslo", r#""city":"Oslo""#, r#"City: "Oslo""#, "ΟΔΟΣ"] {
            assert!(
                fold(r#"{"city": "Oslo", "in": "ΟΔΟΣΑ"}"#).contains(&fold(wanted)),
                "{wanted}"
            );
        }
    }

    #[test]
    fn escapes_are_read_also_in_json_inside_a_text() {
        let message =
            r#"{"result":{"content":[{"text":"{\"to\":\"Z\\u00fcrich\\/C:\\\\new\"}"}]}}"#;
        assert_eq!(searched(message), "\"{\"to\":\"Zürich/C:\\new\"}\"\n");
    }
}
