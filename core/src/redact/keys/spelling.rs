//! A key reduced to what counts when keys are compared: its letters and digits, in lower case.

use crate::redact::levels::is_quote_mark;

/// No more of a key than this is looked at.
const MAX_KEY_BYTES: usize = 128;

/// Letters and digits count, and so does everything beyond ASCII. Punctuation does not.
pub(super) fn is_significant(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || (!byte.is_ascii() && !is_quote_mark(byte))
}

/// The letters and digits of a text, last first.
pub(super) fn letters_backwards(text: &[u8]) -> impl Iterator<Item = u8> {
    let letters = text.iter().rev().filter(|&&byte| is_significant(byte));
    letters.map(u8::to_ascii_lowercase)
}

/// As much of a text's end as a key can take.
pub(super) fn key_sized_end(text: &[u8]) -> &[u8] {
    &text[text.len().saturating_sub(MAX_KEY_BYTES)..]
}

/// The letters and digits of a key, last first.
#[derive(Clone)]
pub(super) struct Spelling(Vec<u8>);

impl Spelling {
    pub(super) fn of(key: &str) -> Self {
        Self(letters_backwards(key.as_bytes()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_all_of(&self, text: &[u8]) -> bool {
        letters_backwards(text).eq(self.0.iter().copied())
    }

    pub(super) fn is_end_of(&self, text: &[u8]) -> bool {
        let ending = letters_backwards(text).take(self.0.len());
        ending.eq(self.0.iter().copied())
    }

    /// Whether the text ends in this key, and no letter stands right before it.
    pub(super) fn is_last_word_of(&self, text: &[u8]) -> bool {
        if !self.is_end_of(text) {
            return false;
        }
        let mut letter_positions = (0..text.len()).rev().filter(|&at| is_significant(text[at]));
        let Some(start) = letter_positions.nth(self.0.len() - 1) else {
            return false;
        };
        match text[..start] {
            // The `n` of an escaped newline is no letter of a word.
            [.., b'\\', _] => true,
            [.., _, before] => !before.is_ascii_alphabetic(),
            _ => true,
        }
    }
}
