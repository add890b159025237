//! Takes a reference out of the text that someone pasted: in quotes, as a header or as a link.

use std::path::Path;

use mcp_trace_core::ids::{Key, TraceId};

/// The hex digits of a whole trace id.
pub(super) const TRACE_ID_DIGITS: usize = 32;
/// Back ends drop an id's leading zeros. From this many digits on, the rest may have been zeros.
pub(super) const MIN_UNPADDED_DIGITS: usize = 16;

/// The reference to the latest session.
const LAST: &str = "last";
/// What shells, chats and editors put around a word. The last one is a byte order mark.
const QUOTES: &str = "\"'`<>“”‘’\u{feff}";

/// A reference, read both as a name and as an id.
pub(super) struct PastedReference<'a> {
    /// The text as it came. An imported session's id may have what looks like quotes.
    pub(super) whole: &'a str,
    /// The text without the quotes around it.
    pub(super) name: &'a str,
    /// Up to 32 lower-case hex digits, if it is an id, a `traceparent` or a link to a trace.
    pub(super) hex: Option<String>,
}

impl<'a> PastedReference<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let name = unquoted(text);
        Self {
            whole: text,
            name,
            hex: hex_digits(name),
        }
    }

    pub(super) fn is_last(&self) -> bool {
        self.name.eq_ignore_ascii_case(LAST)
    }

    pub(super) fn is_link(&self) -> bool {
        is_link(self.name)
    }
}

/// The file that a reference names, if there is one. `last` never names a file.
pub fn file_of(reference: &str) -> Option<&Path> {
    let name = unquoted(reference);
    if name == LAST {
        return None;
    }
    let paths = [Path::new(reference), Path::new(name)];
    paths.into_iter().find(|path| path.is_file())
}

/// The whole trace id in a reference.
pub fn trace_id_of(reference: &str) -> Option<TraceId> {
    let hex = PastedReference::parse(reference).hex?;
    if hex.len() < MIN_UNPADDED_DIGITS {
        return None;
    }
    TraceId::parse(&with_leading_zeros(&hex))
}

pub(super) fn with_leading_zeros(hex: &str) -> String {
    format!("{hex:0>TRACE_ID_DIGITS$}")
}

fn unquoted(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || QUOTES.contains(c))
}

fn is_link(text: &str) -> bool {
    text.contains("://")
}

fn hex_digits(name: &str) -> Option<String> {
    let lower_case = name.to_ascii_lowercase();
    let text = match lower_case.strip_prefix("traceparent") {
        Some(value) => unquoted(value.trim_start_matches([':', '=', '"', ' '])),
        None => &lower_case,
    };
    if let Some(key) = Key::from_traceparent(text) {
        return Some(key.trace.to_string());
    }
    if is_link(text) {
        return trace_id_in_link(text);
    }

    let digits = text.trim_start_matches("0x").replace('-', "");
    if is_id_or_part(&digits) {
        Some(digits)
    } else {
        None
    }
}

fn is_id_or_part(text: &str) -> bool {
    let fits = (1..=TRACE_ID_DIGITS).contains(&text.len());
    fits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn trace_id_in_link(link: &str) -> Option<String> {
    // Jaeger has the id in the path, without its leading zeros.
    if let Some((_, rest)) = link.split_once("/trace/")
        && let Some(id) = hex_runs(rest).next()
        && is_id_or_part(id)
    {
        return Some(with_leading_zeros(id));
    }

    // In other links it is the one run of 32 digits. The `22` of an encoded quote would join it.
    let decoded = link.replace("%22", "\"");
    let id = hex_runs(&decoded).find(|run| run.len() == TRACE_ID_DIGITS)?;
    Some(id.to_owned())
}

/// The pieces of a text between the characters that are no hex digits. Many are empty.
fn hex_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_id_is_found_however_it_was_pasted() {
        let id = "0bf92f3577b34da6a3ce929d0e0e4736";
        let pasted = [
            format!(" \"{}\"\r\n", id.to_uppercase()),
            "0bf92f35-77b3-4da6-a3ce-929d0e0e4736".into(),
            format!("traceparent: 00-{id}-00f067aa0ba902b7-01"),
            format!(
                "http://localhost:16686/trace/{}?uiFind=00f067aa0ba902b7",
                &id[1..]
            ),
            format!("https://grafana.example/explore?left=%7B%22query%22:%22{id}%22%7D"),
        ];
        for text in pasted {
            assert_eq!(trace_id_of(&text), TraceId::parse(id), "{text}");
        }
        assert_eq!(trace_id_of("checkout"), None);
    }
}
