//! Takes parts out of a JSON text, each still as text.

use std::borrow::Cow;

use super::fit::repair;
use super::scan::Scanner;

/// The keys, still escaped, and values of an object. Anything else has none.
pub fn members(json: &[u8]) -> Vec<(&[u8], &[u8])> {
    let mut found = Vec::new();
    Scanner::new(json).object(|key, scanner| {
        found.push((key, scanner.value()?));
        Some(())
    });
    found
}

/// The items of an array. Anything else has none.
pub fn elements(json: &[u8]) -> Vec<&[u8]> {
    let mut found = Vec::new();
    Scanner::new(json).array(|scanner| {
        found.push(scanner.value()?);
        Some(())
    });
    found
}

/// The text of the value at a path of keys.
pub fn get<'a>(json: &'a [u8], path: &[&str]) -> Option<&'a [u8]> {
    let mut scanner = Scanner::new(json);
    for wanted in path {
        scanner.expect(b'{')?;
        while scanner.key()? != wanted.as_bytes() {
            scanner.value()?;
            scanner.expect(b',')?;
        }
    }
    scanner.value()
}

/// The content of a JSON string, given with its quotes. What is not Unicode becomes U+FFFD.
#[inline]
pub fn text(json: &[u8]) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if !inside.contains(&b'\\')
        && let Ok(plain) = std::str::from_utf8(inside)
    {
        return Some(Cow::Borrowed(plain));
    }
    unescape(json).map(Cow::Owned)
}

fn unescape(json: &[u8]) -> Option<String> {
    match serde_json::from_slice(json) {
        Ok(text) => Some(text),
        Err(_) => serde_json::from_str(&repair(json)?).ok(),
    }
}

/// Where a part that a scanner returned begins in the text that it scanned.
pub fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}
