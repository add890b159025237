//! What a JSON column can hold. One bad value fails a whole DuckDB scan, so everything else is
//! repaired or kept out.

use serde::de::IgnoredAny;

use super::BOM;
use super::escape::{self, UNICODE_ESCAPE_BYTES};
use super::lanes::{BLOCK, block_mask};
use super::scan::Scanner;

/// The deepest nesting kept in a JSON column. `serde_json` reads 128 levels, and our output adds a
/// few around a message.
pub const MAX_DEPTH: usize = 100;

/// Whether the bytes can go into a JSON column as they are.
pub fn fits(bytes: &[u8]) -> bool {
    let mut scanner = Scanner::new(bytes);
    let is_one_value = scanner.value().is_some() && scanner.peek().is_none();
    if !is_one_value || scanner.deepest() > MAX_DEPTH {
        return false;
    }
    std::str::from_utf8(bytes).is_ok() && strings_fit(bytes)
}

/// For text that a [`Scanner`] has passed: whether its strings have only valid escapes and no
/// control character.
pub fn strings_fit(bytes: &[u8]) -> bool {
    if !escapes_are_valid(bytes) {
        return false;
    }
    if !has_control_character(bytes) {
        return true;
    }
    // A newline between tokens is fine and one in a string is not. A real parser tells them apart.
    serde_json::from_slice::<IgnoredAny>(bytes).is_ok()
}

fn has_control_character(bytes: &[u8]) -> bool {
    // With no early exit this compiles to vector instructions.
    let smallest = bytes.iter().fold(u8::MAX, |least, byte| least.min(*byte));
    smallest < b' '
}

fn escapes_are_valid(bytes: &[u8]) -> bool {
    let mut at = 0;
    while at < bytes.len() {
        if let Some(block) = bytes[at..].first_chunk() {
            let harmless = bytes_before_unusual_escape(block);
            at += harmless;
            if harmless == BLOCK {
                continue;
            }
        }
        let Some(plain_bytes) = memchr::memchr(b'\\', &bytes[at..]) else {
            return true;
        };
        at += plain_bytes;
        let Some(length) = escape::valid_length(&bytes[at..]) else {
            return false;
        };
        at += length;
    }
    true
}

/// Nearly all escapes are `\n`, `\"` or `\t`, and those need no closer look.
#[inline(always)]
fn bytes_before_unusual_escape(block: &[u8; BLOCK]) -> usize {
    let usual_letters = block_mask(block, b'n') | block_mask(block, b'"') | block_mask(block, b't');
    let other_backslashes = block_mask(block, b'\\') & !(usual_letters >> 1);
    other_backslashes.trailing_zeros() as usize
}

/// The nearest text that [`fits`], if the bytes have the structure of JSON: no BOM, U+FFFD for what
/// is not Unicode, stray backslashes and control characters escaped, and `null` for whatever is
/// nested too deeply.
pub fn repair(bytes: &[u8]) -> Option<String> {
    repair_to_depth(bytes, MAX_DEPTH)
}

/// The same with fewer levels, for a text that is to be put inside others.
pub fn repair_to_depth(bytes: &[u8], max_depth: usize) -> Option<String> {
    let mut scanner = Scanner::new(bytes.strip_prefix(BOM).unwrap_or(bytes));
    let mut rest = scanner.value()?;
    if scanner.peek().is_some() {
        return None;
    }

    let mut repaired = Vec::with_capacity(rest.len());
    let mut depth = 0;
    while let Some(&byte) = rest.first() {
        let mut length = 1;
        match byte {
            b'"' => {
                let inside = Scanner::new(rest).string()?;
                push_repaired_string(&mut repaired, inside);
                length = inside.len() + 2;
            }
            b'{' | b'[' if depth == max_depth => {
                repaired.extend(b"null");
                length = Scanner::new(rest).value()?.len();
            }
            b'{' | b'[' => {
                depth += 1;
                repaired.push(byte);
            }
            b'}' | b']' => {
                depth -= 1;
                repaired.push(byte);
            }
            _ => repaired.push(byte),
        }
        rest = &rest[length..];
    }
    Some(String::from_utf8_lossy(&repaired).into_owned())
}

fn push_repaired_string(out: &mut Vec<u8>, inside: &[u8]) {
    out.push(b'"');
    let mut rest = inside;
    while let Some(&byte) = rest.first() {
        let mut length = 1;
        match byte {
            b'\\' => length = push_repaired_escape(out, rest),
            ..b' ' => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
        rest = &rest[length..];
    }
    out.push(b'"');
}

/// Returns how many bytes of the text it took.
fn push_repaired_escape(out: &mut Vec<u8>, text: &[u8]) -> usize {
    if let Some(length) = escape::valid_length(text) {
        out.extend(&text[..length]);
        return length;
    }
    let is_half_of_pair = escape::code_unit(text).is_some();
    if is_half_of_pair {
        out.extend(br"\ufffd");
        return UNICODE_ESCAPE_BYTES;
    }
    out.extend(br"\\");
    1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repair_keeps_everything_that_it_can() {
        let cases: [(&[u8], Option<&str>); 7] = [
            (b"\xEF\xBB\xBF{\"a\": 1}", Some(r#"{"a": 1}"#)),
            (
                br#"["\ud83d","\ud83d\ude00","\ude00x"]"#,
                Some(r#"["\ufffd","\ud83d\ude00","\ufffdx"]"#),
            ),
            (b"\"a\xFFb\tc\\q\"", Some("\"a\u{FFFD}b\\u0009c\\\\q\"")),
            (b"", None),
            (b"{\"a\":", None),
            (b"{} {}", None),
            (b"01", None),
        ];
        for (bytes, expected) in cases {
            assert!(!fits(bytes));
            assert_eq!(repair(bytes).as_deref(), expected);
        }
    }

    #[test]
    fn nesting_past_the_limit_becomes_null() {
        let nested = |depth: usize, core: &str| {
            format!("{}{core}{}", r#"{"a":["#.repeat(depth), "]}".repeat(depth))
        };
        assert!(fits(nested(MAX_DEPTH / 2, "1").as_bytes()));
        assert!(!fits(nested(MAX_DEPTH / 2, "[]").as_bytes()));
        assert_eq!(
            repair(nested(5000, "1").as_bytes()),
            Some(nested(MAX_DEPTH / 2, "null"))
        );
    }
}
