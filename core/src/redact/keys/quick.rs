//! Tells fast that a message has no credential key, which is true of nearly all of them.
//!
//! Every message passes through here while its request waits. At each colon, the tests get dearer
//! step by step: the last two letters before it, then the last eight, and only then the whole key.

use super::spelling::{key_sized_end, letters_backwards};
use crate::json::any_block;

/// Stands for every letter, in a set of letters.
const ANY_LETTER: u32 = u32::MAX;

/// Each byte as a set of letters with one bit for each, whatever its case. A byte that is no letter
/// may be punctuation inside a key, with any letter before it, so it has them all.
const LETTER_BITS: [u32; 256] = {
    let mut bits = [ANY_LETTER; 256];
    let mut letter = 0;
    while letter < 26 {
        bits[b'a' as usize + letter] = 1 << letter;
        bits[b'A' as usize + letter] = 1 << letter;
        letter += 1;
    }
    bits
};

/// Up to eight letters and digits from the end of a text, in one number.
#[derive(Clone, Copy, Default)]
struct Tail {
    letters: u64,
    /// Covers the bytes of `letters` that are in use.
    used: u64,
}

impl Tail {
    fn of(text: &[u8]) -> Self {
        let mut tail = Self::default();
        for (at, letter) in letters_backwards(text).take(8).enumerate() {
            tail.letters |= u64::from(letter) << (8 * at);
            tail.used |= 0xFF << (8 * at);
        }
        tail
    }

    fn is_end_of(self, other: Self) -> bool {
        other.letters & self.used == self.letters
    }
}

/// What is known of how the keys end.
#[derive(Clone)]
pub(super) struct QuickTest {
    /// For each last byte of a key, the set of letters that may stand before it.
    letters_before: [u32; 256],
    tails: Vec<Tail>,
    #[cfg(target_arch = "x86_64")]
    pairs: super::avx2::LetterPairs,
}

impl QuickTest {
    pub(super) fn new() -> Self {
        // No key ends in any letter yet. Other bytes tell nothing, and always go on to the next
        // test.
        let letters_before = LETTER_BITS.map(|bits| if bits == ANY_LETTER { bits } else { 0 });
        Self {
            letters_before,
            tails: Vec::new(),
            #[cfg(target_arch = "x86_64")]
            pairs: Default::default(),
        }
    }

    pub(super) fn add(&mut self, key: &str) {
        let mut letters = letters_backwards(key.as_bytes());
        let Some(last) = letters.next() else {
            return;
        };
        let previous = letters.next();

        let previous_bits = match previous {
            Some(letter) => LETTER_BITS[usize::from(letter)],
            None => ANY_LETTER,
        };
        self.letters_before[usize::from(last)] |= previous_bits;
        self.letters_before[usize::from(last.to_ascii_uppercase())] |= previous_bits;
        self.tails.push(Tail::of(key.as_bytes()));
        #[cfg(target_arch = "x86_64")]
        self.pairs.add(previous, last);
    }

    /// Whether a JSON text may have a key. Only colons behind a quote or white space count.
    /// `ends_in_key` is the last and exact test, for the text before a colon.
    pub(super) fn in_json(&self, bytes: &[u8], ends_in_key: &impl Fn(&[u8]) -> bool) -> bool {
        if self.tails.is_empty() {
            return false;
        }
        #[cfg(target_arch = "x86_64")]
        {
            // A suspect is a colon, or the `u` behind a backslash.
            let confirm = |at: usize| match bytes[at] {
                b':' => self.may_precede_value(&bytes[..at], ends_in_key),
                _ => is_escaped_ascii(&bytes[at - 1..]),
            };
            if let Some(found) = self.pairs.any_suspect(bytes, confirm) {
                return found;
            }
        }
        self.in_json_portably(bytes, ends_in_key)
    }

    pub(super) fn in_json_portably(
        &self,
        bytes: &[u8],
        ends_in_key: &impl Fn(&[u8]) -> bool,
    ) -> bool {
        let block_has_key = |start: usize, mut colons: u64| {
            while colons != 0 {
                let before = &bytes[..start + colons.trailing_zeros() as usize];
                if self.may_end_in_quoted_key(before) && self.may_precede_value(before, ends_in_key)
                {
                    return true;
                }
                // Clears the lowest bit.
                colons &= colons - 1;
            }
            false
        };
        any_block(bytes, b':', block_has_key) || has_escaped_ascii(bytes)
    }

    /// Whether any text may have a key, before `:` or `=`.
    pub(super) fn in_text(&self, bytes: &[u8], ends_in_key: &impl Fn(&[u8]) -> bool) -> bool {
        let mut suspects = memchr::memchr3_iter(b':', b'=', b'\\', bytes);
        suspects.any(|at| match bytes[at] {
            b'\\' => is_escaped_ascii(&bytes[at..]),
            _ => self.may_precede_value(&bytes[..at], ends_in_key),
        })
    }

    /// Whether the four bytes before a colon may be the end of a key in quotes.
    #[inline(always)]
    fn may_end_in_quoted_key(&self, before: &[u8]) -> bool {
        let Some(&ending) = before.last_chunk::<4>() else {
            return true;
        };
        let is_escaped = ending[2] == b'\\';
        if ending[3] != b'"' {
            // White space, an escape or a single quote may stand between a key and its colon.
            return ending[3] <= b'\'' || is_escaped;
        }
        // Picking the two letters by a shift spares a branch that is hard to predict.
        let word = u32::from_le_bytes(ending);
        let letters = if is_escaped { word } else { word >> 8 };
        let [previous, last, ..] = letters.to_le_bytes();
        self.may_end_with(previous, last)
    }

    #[inline(always)]
    fn may_end_with(&self, previous: u8, last: u8) -> bool {
        self.letters_before[usize::from(last)] & LETTER_BITS[usize::from(previous)] != 0
    }

    /// Whether the text before a separator may end in a key, at any level of escaping.
    #[inline(never)]
    fn may_precede_value(&self, before: &[u8], ends_in_key: &impl Fn(&[u8]) -> bool) -> bool {
        let before = trim_quotes_and_space(before);
        if let [.., previous, last] = *before
            && !self.may_end_with(previous, last)
        {
            return false;
        }
        let text = key_sized_end(before);
        let tail = Tail::of(text);
        self.tails.iter().any(|key| key.is_end_of(tail)) && ends_in_key(text)
    }
}

/// Takes off the end of a text what may stand between a key's last letter and its separator.
fn trim_quotes_and_space(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [rest @ .., b'\\', b'n' | b'r' | b't'] => rest,
            [rest @ .., b' ' | b'\n' | b'\r' | b'\t'] => rest,
            [rest @ .., b'"' | b'\'' | b'\\' | b'_'] => rest,
            _ => return text,
        };
    }
}

fn has_escaped_ascii(bytes: &[u8]) -> bool {
    // With no early exit this compiles to vector instructions.
    let mut has_unicode_escape = false;
    for (&first, &second) in bytes.iter().zip(bytes.get(1..).unwrap_or_default()) {
        has_unicode_escape |= (first == b'\\') & (second == b'u');
    }
    if !has_unicode_escape {
        return false;
    }
    let mut escapes = memchr::memmem::find_iter(bytes, b"\\u00");
    escapes.any(|at| is_escaped_ascii(&bytes[at..]))
}

/// Whether the text begins with a `\u` escape of a character that could hide a key.
fn is_escaped_ascii(text: &[u8]) -> bool {
    let Some(digits) = text.strip_prefix(b"\\u00") else {
        return false;
    };
    let is_letter = matches!(digits, [b'4'..=b'7', ..]);
    let is_quote_or_dash = matches!(digits, [b'2', b'2' | b'7' | b'd' | b'D', ..]);
    let is_colon = matches!(digits, [b'3', b'a' | b'A', ..]);
    is_letter || is_quote_or_dash || is_colon
}
