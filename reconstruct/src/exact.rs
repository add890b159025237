//! Parsed JSON in which no number is rounded.
//!
//! A [`Value`] has 64 bits for a number. The feature of `serde_json` that gives it more would change
//! the bytes of any server that is built with us. So a number that does not fit is kept as a string
//! of its digits behind a *tag*, and gets its place back when the value is written out.

use mcp_trace_core::json;
use serde_json::{Number, Value};

/// Unicode sets this code point aside for a program's own use, so no text is meant to have it.
const TAG: char = '\u{fdd0}';

/// A float holds every number that is written with no more bytes than this, and no exponent.
const ALWAYS_EXACT_BYTES: usize = 15;

/// `None` only if the bytes lack the structure of JSON. What is not Unicode becomes U+FFFD.
pub fn parse(bytes: &[u8]) -> Option<Value> {
    if let Some(value) = parse_valid(bytes) {
        return Some(value);
    }
    parse_valid(json::repair(bytes)?.as_bytes())
}

/// `None` unless the bytes are valid JSON.
pub(crate) fn parse_valid(bytes: &[u8]) -> Option<Value> {
    serde_json::from_slice(&json::replace_numbers(bytes, tag_if_rounded)?).ok()
}

fn tag_if_rounded(number: &str) -> Option<String> {
    if number.len() <= ALWAYS_EXACT_BYTES && !number.contains(['e', 'E']) {
        return None;
    }
    if let Ok(parsed) = number.parse::<Number>()
        && Decimal::of(&parsed.to_string()) == Decimal::of(number)
    {
        return None;
    }
    Some(format!("\"{TAG}{number}\""))
}

/// A value as JSON.
pub fn to_text(value: &Value) -> String {
    untag(&value.to_string())
}

/// A JSON text that was written from parsed values, with each tagged number a number again.
pub(crate) fn untag(json: &str) -> String {
    let opening = format!("\"{TAG}");
    let mut untagged = String::new();
    let mut rest = json;
    while let Some((before, after)) = rest.split_once(&opening) {
        untagged.push_str(before);
        if let Some((number, behind)) = after.split_once('"')
            && !before.ends_with('\\')
            && is_number(number)
        {
            untagged.push_str(number);
            rest = behind;
        } else {
            untagged.push_str(&opening);
            rest = after;
        }
    }
    untagged + rest
}

/// Whether a text is a number in JSON's syntax.
pub(crate) fn is_number(text: &str) -> bool {
    let begins_like_one = text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    begins_like_one && json::Scanner::new(text.as_bytes()).value() == Some(text.as_bytes())
}

/// The digits of a number of any size. `None` for any other value.
pub(crate) fn number_text(value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => text.strip_prefix(TAG).map(String::from),
        _ => None,
    }
}

/// The content of a string that is no number in disguise.
pub fn as_string(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.starts_with(TAG))
}

/// Whether two values are one number, however it is spelt: `1` is `1.0`.
pub(crate) fn is_same_number(a: &Value, b: &Value) -> bool {
    match (number_text(a), number_text(b)) {
        (Some(a), Some(b)) => Decimal::of(&a).is_some() && Decimal::of(&a) == Decimal::of(&b),
        _ => false,
    }
}

/// A number as its digits times a power of ten, in the one form that all its spellings share.
#[derive(Default, PartialEq, Eq)]
struct Decimal {
    is_negative: bool,
    /// With no zero at either end.
    digits: String,
    exponent: i128,
}

impl Decimal {
    /// `None` if even the exponent is too long for an integer.
    fn of(number: &str) -> Option<Self> {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let unsigned = mantissa.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));

        let all_digits = format!("{whole}{fraction}");
        let without_last_zeros = all_digits.trim_end_matches('0');
        if without_last_zeros.is_empty() {
            return Some(Self::default());
        }
        let last_zeros = all_digits.len() - without_last_zeros.len();
        let written_exponent = i128::from(exponent.parse::<i64>().ok()?);
        Some(Self {
            is_negative: mantissa.starts_with('-'),
            digits: without_last_zeros.trim_start_matches('0').to_owned(),
            exponent: written_exponent + last_zeros as i128 - fraction.len() as i128,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(a: &str, b: &str) -> bool {
        is_same_number(&parse(a.as_bytes()).unwrap(), &parse(b.as_bytes()).unwrap())
    }

    #[test]
    fn a_number_of_any_size_is_written_as_it_was_read() {
        let text = r#"[25000000000000000001,0.10000000000000000001,-1e999,1e-999,7,"1e999"]"#;
        assert_eq!(to_text(&parse(text.as_bytes()).unwrap()), text);
    }

    #[test]
    fn every_digit_counts_and_the_spelling_does_not() {
        assert!(is_same("1.10", "11e-1"));
        assert!(is_same("-0.0", "0"));
        assert!(is_same("25000000000000000001", "2.5000000000000000001E19"));

        assert!(!is_same("25000000000000000001", "25000000000000000999"));
        assert!(!is_same("9007199254740993", "9007199254740992.0"));
        assert!(!is_same("0.1", "0.10000000000000000001"));
        assert!(!is_same("1e999", r#""1e999""#));
    }
}
