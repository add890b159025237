//! What a JSON column can hold. One bad value fails a whole DuckDB scan, so everything else is repaired or kept out.

use super::lanes::{BLOCK, block_mask};
use super::scan::Scanner;

/// The deepest nesting kept in a JSON column. `serde_json` reads 128 levels, and our output adds a few around a message.
pub const MAX_DEPTH: usize = 100;

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Whether the bytes can go into a JSON column as they are.
pub fn fits(bytes: &[u8]) -> bool {
    let mut scanner = Scanner::new(bytes);
    let well_formed =
        scanner.value().is_some() && scanner.peek().is_none() && scanner.deepest() <= MAX_DEPTH;
    well_formed && std::str::from_utf8(bytes).is_ok() && strings_fit(bytes)
}

/// For text that a [`Scanner`] has passed: whether its strings have only valid escapes and no control character.
pub fn strings_fit(bytes: &[u8]) -> bool {
    // White space between tokens is also a control character, and only a real parser tells the two apart.
    escapes_are_valid(bytes)
        && (!has_control(bytes) || serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok())
}

fn has_control(bytes: &[u8]) -> bool {
    // With no early exit this compiles to vector instructions.
    bytes.iter().fold(u8::MAX, |least, byte| least.min(*byte)) < 0x20
}

fn escapes_are_valid(bytes: &[u8]) -> bool {
    let mut at = 0;
    while at < bytes.len() {
        if let Some(block) = bytes[at..].first_chunk() {
            // Nearly all escapes are one of these three, and a block with no other needs no closer look.
            let common =
                block_mask(block, b'n') | block_mask(block, b'"') | block_mask(block, b't');
            let others = block_mask(block, b'\\') & !(common >> 1);
            at += others.trailing_zeros() as usize;
            if others.trailing_zeros() as usize == BLOCK {
                continue;
            }
        }
        match bytes[at] {
            b'\\' => match escape_length(&bytes[at..]) {
                Some(length) => at += length,
                None => return false,
            },
            _ => at += 1,
        }
    }
    true
}

fn code_unit(escape: &[u8]) -> Option<u32> {
    let digits = escape.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| {
        Some(unit << 4 | char::from(digit).to_digit(16)?)
    })
}

/// The length of the valid escape that the text begins with. A surrogate pair is one escape.
fn escape_length(text: &[u8]) -> Option<usize> {
    match *text.get(1)? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(2),
        _ => match code_unit(text)? {
            0xD800..0xDC00 => matches!(code_unit(&text[6..])?, 0xDC00..0xE000).then_some(12),
            0xDC00..0xE000 => None,
            _ => Some(6),
        },
    }
}

/// The nearest text that [`fits`], if the bytes have the structure of JSON: no BOM, U+FFFD for what is not Unicode,
/// stray backslashes and control characters escaped, and `null` for whatever is nested too deeply.
pub fn repair(bytes: &[u8]) -> Option<String> {
    let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
    let mut scanner = Scanner::new(bytes);
    let bytes = scanner.value().filter(|_| scanner.peek().is_none())?;
    let mut repaired = Vec::with_capacity(bytes.len());
    let (mut at, mut depth) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => {
                let inside = Scanner::new(&bytes[at..]).string()?;
                push_string(&mut repaired, inside);
                at += inside.len() + 2;
            }
            b'{' | b'[' if depth == MAX_DEPTH => {
                at += Scanner::new(&bytes[at..]).value()?.len();
                repaired.extend(b"null");
            }
            _ => {
                depth = depth + usize::from(matches!(byte, b'{' | b'['))
                    - usize::from(matches!(byte, b'}' | b']'));
                repaired.push(byte);
                at += 1;
            }
        }
    }
    Some(
        String::from_utf8(repaired)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    )
}

fn push_string(out: &mut Vec<u8>, mut inside: &[u8]) {
    out.push(b'"');
    while let Some(&byte) = inside.first() {
        let control;
        let (length, replacement): (usize, &[u8]) = match byte {
            b'\\' => match escape_length(inside) {
                Some(length) => (length, &inside[..length]),
                None if code_unit(inside).is_some() => (6, br"\ufffd"),
                None => (1, br"\\"),
            },
            0..0x20 => {
                control = format!("\\u{byte:04x}");
                (1, control.as_bytes())
            }
            _ => (1, &inside[..1]),
        };
        out.extend(replacement);
        inside = &inside[length..];
    }
    out.push(b'"');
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
