//! Makes recorded text safe to show, and short enough.

use std::borrow::Cow;

use mcp_trace_core::names::MASK;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Combining marks take no room, so a limit on columns alone would not bound a text's length.
const MAX_CHARS_PER_COLUMN: usize = 4;

/// Whether a character acts on a display instead of being shown: a control character, or one that
/// reorders or breaks lines.
fn is_active(c: char) -> bool {
    let changes_direction =
        matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let breaks_line = matches!(c, '\u{2028}' | '\u{2029}');
    let is_byte_order_mark = c == '\u{feff}';
    c.is_control() || changes_direction || breaks_line || is_byte_order_mark
}

/// Writes each character that a display would act on as JSON would escape it.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }

    let mut cleaned = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => cleaned.push_str("\\n"),
            '\r' => cleaned.push_str("\\r"),
            '\t' => cleaned.push_str("\\t"),
            _ if is_active(c) => cleaned.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => cleaned.push(c),
        }
    }
    cleaned.into()
}

/// Text, made safe, of at most this many characters.
pub fn clip(text: &str, max_chars: usize) -> String {
    // One character more tells whether there is too much. The rest may be huge, and is not read.
    let cleaned = clean(first_chars(text, max_chars.saturating_add(1)));
    if cleaned.chars().count() <= max_chars {
        return cleaned.into_owned();
    }
    let kept = first_chars(&cleaned, max_chars.saturating_sub(1));
    format!("{}…", without_part_of_mask(kept))
}

/// A text that was cut, less a mask at its end and the quote before that. `"key": "[mask…` would look like
/// the beginning of a secret, to a reader and to `scan`.
fn without_part_of_mask(cut: &str) -> &str {
    let without_escape = cut.trim_end_matches('\\');
    let mask_start = without_escape.rfind('[');
    let is_mask = |&start: &usize| MASK.starts_with(&without_escape[start..]);
    let before_mask = mask_start
        .filter(is_mask)
        .map_or(cut, |start| &cut[..start]);

    let before_quote = before_mask.trim_end_matches(['"', '\\']);
    if before_quote.trim_end().ends_with([':', '=']) {
        return before_quote;
    }
    before_mask
}

fn first_chars(text: &str, count: usize) -> &str {
    match text.char_indices().nth(count) {
        Some((end, _)) => &text[..end],
        None => text,
    }
}

/// The columns that a text takes on a screen, once it is made safe.
pub fn width(text: &str) -> usize {
    clean(text).width()
}

/// Text, made safe, that takes at most this many columns on a screen.
pub fn fit(text: &str, columns: usize) -> String {
    let mut fitted = clip(text, columns.saturating_mul(MAX_CHARS_PER_COLUMN));
    if fitted.width() <= columns {
        return fitted;
    }

    let room = columns.saturating_sub(1);
    let mut used = 0;
    for (offset, c) in fitted.char_indices() {
        used += c.width().unwrap_or(0);
        if used > room {
            fitted.truncate(offset);
            break;
        }
    }
    // Some sequences, such as a symbol that is to be drawn as an emoji, are wider than their parts.
    while fitted.width() > room {
        fitted.pop();
    }
    fitted.push('…');
    fitted
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::redact::Redactor;

    use super::*;

    #[test]
    fn a_masked_value_looks_like_no_secret_wherever_it_is_cut() {
        let mut redactor = Redactor::default();
        redactor.add_defaults();
        let texts = [
            r#"{"name": "API_KEY", "value": "[masked]"} and so on"#,
            r#"{"text":"{\"password\":\"[masked]\"}"} and so on"#,
            "db_pass: [masked] and so on",
        ];
        for text in texts {
            for max_chars in 1..text.len() {
                let row = serde_json::json!({"text": clip(text, max_chars) + ", more: words"});
                assert!(
                    redactor.lines_with_secrets(&row.to_string()).is_empty(),
                    "{row}"
                );
            }
        }
    }

    #[test]
    fn recorded_text_cannot_drive_a_terminal() {
        assert_eq!(
            clean("a\x1b]0;x\x07\u{9b}\u{202e}\n"),
            r"a\u001b]0;x\u0007\u009b\u202e\n"
        );
        assert_eq!(
            [clip("héllo", 5), clip("héllo!", 5), clip("a\nb\nc", 5)],
            ["héllo", "héll…", r"a\nb…"]
        );
    }

    #[test]
    fn narrow_text_fits_as_it_is_clipped() {
        for text in ["", "héllo", "héllo!", "a\nb\nc", &"x".repeat(100)] {
            assert_eq!(fit(text, 5), clip(text, 5));
        }
    }

    #[test]
    fn wide_characters_take_two_columns() {
        assert_eq!(width("日本\n"), 6);
        assert_eq!(fit("日本語", 6), "日本語");
        assert_eq!(fit("日本語です", 6), "日本…");
        assert!(width(&fit(&"❤\u{fe0f}".repeat(9), 6)) <= 6);
    }

    #[test]
    fn marks_without_width_are_cut_too() {
        assert!(fit(&"\u{301}".repeat(1000), 10).chars().count() <= 40);
    }
}
