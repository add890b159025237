//! Finds the values that stand behind credential keys, in JSON and in text that only resembles it.

use std::ops::Range;

use super::Keys;
use super::spelling::{is_significant, key_sized_end};
use crate::redact::levels::{Level, is_quote_mark};

/// What `Debug` output and HTTP headers put between a key and the secret itself.
const WRAPPERS: [&[u8]; 11] = [
    b"Some(",
    b"String(",
    b"Bearer ",
    b"bearer ",
    b"Basic ",
    b"basic ",
    b"Token ",
    b"token ",
    b"ApiKey ",
    b"Bot ",
    b"Negotiate ",
];

/// How keys and values may be written in a text.
#[derive(Clone, Copy)]
pub(in crate::redact) struct Syntax {
    /// Whether a level of escaping was undone, so that the text has marks where its quotes were.
    pub(in crate::redact) is_inner: bool,
    /// Whether `'key': 'value'` counts.
    pub(in crate::redact) single_quotes: bool,
    /// Whether `key=value` and `key: value` count.
    pub(in crate::redact) bare_keys: bool,
}

/// The text before a separator that may be a key.
struct Candidate<'a> {
    key: &'a [u8],
    is_bare: bool,
}

pub(super) fn search(
    keys: &Keys,
    text: &[u8],
    syntax: Syntax,
    found: impl FnMut(Range<usize>, bool),
) {
    let mut search = ValueSearch {
        keys,
        text,
        syntax,
        found,
        masked_to: 0,
    };
    let other_separator = if syntax.bare_keys { b'=' } else { b':' };
    for separator in memchr::memchr2_iter(b':', other_separator, text) {
        if separator >= search.masked_to {
            search.look_around(separator);
        }
    }
}

struct ValueSearch<'a, F> {
    keys: &'a Keys,
    text: &'a [u8],
    syntax: Syntax,
    found: F,
    /// The end of the last value that was found. A separator before it is part of that secret.
    masked_to: usize,
}

impl<'a, F: FnMut(Range<usize>, bool)> ValueSearch<'a, F> {
    /// Reports the value behind a separator, if a credential's key stands before it.
    fn look_around(&mut self, separator: usize) {
        let Some(candidate) = self.key_before(separator) else {
            return;
        };
        if !self.is_credential(candidate.key) {
            return;
        }

        let start = self.skip_wrappers(separator + 1);
        if self.is_quote_at(start) {
            self.string(start);
        } else if let Some(first_item) = self.first_string_of_list(start) {
            self.list_of_strings(first_item);
        } else if candidate.is_bare {
            // "invalid token: expired" is a sentence, where "password: hunter2" is a secret.
            if self.text[separator] == b'=' || self.keys.has_ending(candidate.key) {
                self.word(start);
            }
        }
    }

    fn key_before(&self, separator: usize) -> Option<Candidate<'a>> {
        let before = key_sized_end(self.text[..separator].trim_ascii_end());
        match *before {
            // An escaped quote belongs to the next level, and the search there will find its key.
            [.., b'\\', _] => None,
            [ref inside @ .., quote] if self.is_quote(quote) => Some(Candidate {
                key: last_run(inside, |byte| byte != quote && !is_quote_mark(byte)),
                is_bare: false,
            }),
            _ if self.syntax.bare_keys => Some(Candidate {
                key: last_run(before, |byte| is_significant(byte) || b"_-".contains(&byte)),
                is_bare: true,
            }),
            _ => None,
        }
    }

    fn is_credential(&self, key: &[u8]) -> bool {
        if key.contains(&b'\\') {
            self.keys.matches(Level::outermost(key).unescaped().text())
        } else {
            self.keys.matches(key)
        }
    }

    /// Reports the string whose opening quote is at `start`. Returns the position of what follows
    /// it.
    fn string(&mut self, start: usize) -> usize {
        let end = self.string_end(start);
        let next = self.skip_space(end + 1);
        let has_double_quote = self.text.get(end) == Some(&b'"');
        let json_goes_on = matches!(self.text.get(next), Some(b',' | b'}' | b']'));

        (self.found)(start + 1..end, has_double_quote && json_goes_on);
        self.masked_to = end;
        next
    }

    /// A string that is cut short ends where the string around it does.
    fn string_end(&self, start: usize) -> usize {
        let quote = self.text[start];
        let mut at = start + 1;
        while let Some(&byte) = self.text.get(at) {
            if byte == quote || (self.syntax.is_inner && is_quote_mark(byte)) {
                break;
            }
            let next = self.text.get(at + 1);
            let is_escape = byte == b'\\' && next.is_some_and(|&next| !is_quote_mark(next));
            at += if is_escape { 2 } else { 1 };
        }
        at.min(self.text.len())
    }

    fn first_string_of_list(&self, start: usize) -> Option<usize> {
        if self.text.get(start) != Some(&b'[') {
            return None;
        }
        let first_item = self.skip_space(start + 1);
        self.is_quote_at(first_item).then_some(first_item)
    }

    fn list_of_strings(&mut self, mut at: usize) {
        while self.is_quote_at(at) {
            let next = self.string(at);
            if self.text.get(next) != Some(&b',') {
                return;
            }
            at = self.skip_space(next + 1);
        }
    }

    /// Reports a value without quotes.
    fn word(&mut self, start: usize) {
        if start >= self.text.len() {
            return;
        }
        let ends_word = |&byte: &u8| {
            byte.is_ascii_whitespace() || b"\"'\\,;&)}".contains(&byte) || is_quote_mark(byte)
        };
        let rest = &self.text[start..];
        let length = rest.iter().position(ends_word).unwrap_or(rest.len());
        self.masked_to = start + length;
        (self.found)(start..self.masked_to, false);
    }

    fn is_quote(&self, byte: u8) -> bool {
        byte == b'"' || (byte == b'\'' && self.syntax.single_quotes)
    }

    fn is_quote_at(&self, at: usize) -> bool {
        self.text.get(at).is_some_and(|&byte| self.is_quote(byte))
    }

    fn skip_space(&self, at: usize) -> usize {
        let rest = self.text.get(at..).unwrap_or_default();
        self.text.len() - rest.trim_ascii_start().len()
    }

    /// Passes white space and, where bare keys count, any [`WRAPPERS`].
    fn skip_wrappers(&self, at: usize) -> usize {
        let mut at = self.skip_space(at);
        if !self.syntax.bare_keys {
            return at;
        }
        loop {
            let rest = &self.text[at..];
            let Some(wrapper) = WRAPPERS.iter().find(|wrapper| rest.starts_with(wrapper)) else {
                return at;
            };
            at = self.skip_space(at + wrapper.len());
        }
    }
}

/// The longest ending of a text in which every byte belongs.
fn last_run(text: &[u8], belongs: impl Fn(u8) -> bool) -> &[u8] {
    match text.iter().rposition(|&byte| !belongs(byte)) {
        Some(last_other) => &text[last_other + 1..],
        None => text,
    }
}
