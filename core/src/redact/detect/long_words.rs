//! Finds the long words of a text. Tokens have too many prefixes for a fast search of all of it,
//! but a token is a long word, and those are rare.

use std::ops::Range;

/// Words are found by whole groups of this many bytes, which one instruction compares.
const GROUP_BYTES: usize = 8;
/// A word of this length covers two groups, wherever it stands.
pub(super) const MIN_WORD_BYTES: usize = 3 * GROUP_BYTES - 1;
/// The text is sorted into letters and others in pieces of this size.
const PIECE_BYTES: usize = 1024;
/// A token begins a word, or a part of a path. Further on in a word there is only base64.
const SEARCHED_BYTES: usize = 160;

/// Room for the end of a key, as in `_PAT: "`.
const LEAD_BYTES: usize = 12;

/// Slashes and `+` count, so that an image in base64 is one word and not thousands.
fn is_word_byte(byte: u8) -> bool {
    // Without branches, this compiles to vector instructions.
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit_or_sign = byte.wrapping_sub(b'-') <= b'9' - b'-';
    is_letter | is_digit_or_sign | (byte == b'_') | (byte == b'+')
}

/// Gives `visit` the beginning of each word of at least [`MIN_WORD_BYTES`], with the end of a key
/// that may stand before it.
pub(super) fn for_each_beginning(text: &[u8], mut visit: impl FnMut(Range<usize>)) {
    let mut flags = [0; PIECE_BYTES + GROUP_BYTES];
    let mut word_end = 0;

    for offset in (0..text.len()).step_by(PIECE_BYTES) {
        let piece = &text[offset..text.len().min(offset + flags.len())];
        for (flag, &byte) in flags.iter_mut().zip(piece) {
            *flag = u8::from(is_word_byte(byte));
        }

        let (groups, _) = flags[..piece.len()].as_chunks::<GROUP_BYTES>();
        let mut previous = 0;
        for (number, &group) in groups.iter().enumerate() {
            let both = previous & u64::from_ne_bytes(group);
            previous = u64::from_ne_bytes(group);
            if both != u64::from_ne_bytes([1; GROUP_BYTES]) {
                continue;
            }
            let at = offset + (number - 1) * GROUP_BYTES;
            let continues_word = at < word_end;
            word_end = at + 2 * GROUP_BYTES;
            if !continues_word && let Some(beginning) = beginning_around(text, at) {
                visit(beginning);
            }
        }
    }
}

/// `at` is the start of the word's first whole group.
fn beginning_around(text: &[u8], at: usize) -> Option<Range<usize>> {
    let before = text[..at].iter().rev();
    let start = at - before.take_while(|&&byte| is_word_byte(byte)).count();
    let word = text[start..].iter().take(SEARCHED_BYTES);
    let length = word.take_while(|&&byte| is_word_byte(byte)).count();
    // Most long words are names in source code, with no digit and no capital.
    let is_unusual = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
    if length < MIN_WORD_BYTES || !text[start..start + length].iter().any(is_unusual) {
        return None;
    }
    // A token needs the rest of its least length behind its start.
    let last_start = start + length - (MIN_WORD_BYTES - 1);
    Some(start.saturating_sub(LEAD_BYTES)..last_start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_word_is_found_once_wherever_it_stands() {
        for start in LEAD_BYTES..2 * PIECE_BYTES {
            let text = " ".repeat(start) + &"7".repeat(MIN_WORD_BYTES);
            let mut found = Vec::new();
            for_each_beginning(text.as_bytes(), |range| {
                found.push((range.start, range.end))
            });
            assert_eq!(found, [(start - LEAD_BYTES, start + 1)]);
        }
    }
}
