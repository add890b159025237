//! The escapes inside JSON strings.

/// The length of `\uXXXX`.
pub(crate) const UNICODE_ESCAPE_BYTES: usize = 6;

/// The UTF-16 code unit of the `\uXXXX` that the text begins with.
pub(crate) fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    let mut unit = 0;
    for &digit in digits {
        unit = unit << 4 | char::from(digit).to_digit(16)? as u16;
    }
    Some(unit)
}

/// The length of the valid escape that the text begins with. A surrogate pair is one escape, and
/// half of a pair is not valid.
pub(super) fn valid_length(text: &[u8]) -> Option<usize> {
    const HIGH_SURROGATES: std::ops::Range<u16> = 0xD800..0xDC00;
    const LOW_SURROGATES: std::ops::Range<u16> = 0xDC00..0xE000;

    let letter = *text.get(1)?;
    if matches!(
        letter,
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'
    ) {
        return Some(2);
    }
    let unit = code_unit(text)?;
    if LOW_SURROGATES.contains(&unit) {
        return None;
    }
    if !HIGH_SURROGATES.contains(&unit) {
        return Some(UNICODE_ESCAPE_BYTES);
    }
    let next_unit = code_unit(&text[UNICODE_ESCAPE_BYTES..])?;
    let is_pair = LOW_SURROGATES.contains(&next_unit);
    is_pair.then_some(2 * UNICODE_ESCAPE_BYTES)
}
