//! Names as people write them: `DB_PASS`, `x-api-key`, `nextPageToken`.

use std::fmt;

/// Letters and digits count in a name, and so does everything beyond ASCII. Punctuation does not.
pub(super) fn is_significant(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// Whether a text is one of these words, in any case.
pub(super) fn is_one_of(text: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether a text ends in one of these lower-case endings, in any case.
pub(super) fn ends_in_one_of(text: &[u8], endings: &[&str]) -> bool {
    let last = text.last().map(u8::to_ascii_lowercase);
    endings.iter().any(|ending| {
        let start = text.len().saturating_sub(ending.len());
        // The last letter alone rules most of them out.
        ending.bytes().next_back() == last && text[start..].eq_ignore_ascii_case(ending.as_bytes())
    })
}

/// The longest ending of a text in which every byte belongs.
pub(super) fn last_run(text: &[u8], belongs: impl Fn(u8) -> bool) -> &[u8] {
    match text.iter().rposition(|&byte| !belongs(byte)) {
        Some(last_other) => &text[last_other + 1..],
        None => text,
    }
}

/// The longest beginning of a text in which every byte belongs.
pub(super) fn first_run(text: &[u8], belongs: impl Fn(u8) -> bool) -> &[u8] {
    let length = text.iter().take_while(|&&byte| belongs(byte)).count();
    &text[..length]
}

/// The words of a name, the last one first. Digits and punctuation only stand between words.
pub(super) struct WordsBackwards<'a> {
    /// The part of the name before the word that was given last.
    pub(super) rest: &'a [u8],
}

impl<'a> WordsBackwards<'a> {
    pub(super) fn of(name: &'a [u8]) -> Self {
        Self { rest: name }
    }
}

impl<'a> Iterator for WordsBackwards<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let end = self.rest.iter().rposition(u8::is_ascii_alphabetic)? + 1;
        let name = &self.rest[..end];

        let mut start = end - last_run(name, |byte| byte.is_ascii_lowercase()).len();
        if start == end {
            start -= last_run(name, |byte| byte.is_ascii_uppercase()).len();
        } else if start > 0 && name[start - 1].is_ascii_uppercase() {
            start -= 1;
        }
        self.rest = &name[..start];
        Some(&name[start..])
    }
}

fn letters_backwards(text: &[u8]) -> impl Iterator<Item = u8> {
    let letters = text.iter().rev().filter(|&&byte| is_significant(byte));
    letters.map(u8::to_ascii_lowercase)
}

/// Whether a name ends in these lower-case letters, whatever its case and punctuation.
pub(super) fn ends_in_letters(name: &[u8], letters: &str) -> bool {
    let ending = letters_backwards(name).take(letters.len());
    ending.eq(letters.bytes().rev())
}

/// A name reduced to what counts when names are compared: its letters and digits, in lower case.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Spelling(Vec<u8>);

impl Spelling {
    pub(super) fn of(name: &[u8]) -> Self {
        let mut letters: Vec<u8> = letters_backwards(name).collect();
        letters.reverse();
        Self(letters)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_ascii(&self) -> bool {
        self.0.is_ascii()
    }

    pub(super) fn is_all_of(&self, name: &[u8]) -> bool {
        letters_backwards(name).eq(self.0.iter().rev().copied())
    }

    pub(super) fn last_letters(&self, count: usize) -> &[u8] {
        &self.0[self.0.len().saturating_sub(count)..]
    }
}

impl fmt::Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_splits_at_punctuation_digits_and_changes_of_case() {
        let words: Vec<_> = WordsBackwards::of(b"my-APIKey2.DB_PASS_1").collect();
        assert_eq!(words, ["PASS", "DB", "Key", "API", "my"].map(str::as_bytes));
    }
}
