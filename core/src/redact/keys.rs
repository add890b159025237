//! Credential keys: a fast test of whether a message may have one, and the search for their values.

use std::ops::Range;

use crate::json::any_block;

use super::levels::{INNER_QUOTE, Level};

/// A key counts if it ends in one of these, once case and punctuation are set aside.
const ENDINGS: [&str; 21] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "apikey",
    "privatekey",
    "secretkey",
    "accesskey",
    "authorization",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "apitoken",
    "bearertoken",
    "sessiontoken",
    "securitytoken",
    "personaltoken",
    "githubtoken",
    "gitlabtoken",
    "bottoken",
    "setcookie",
];
/// These count only as the whole key: `progressToken` and `nextPageToken` are no credentials.
const WHOLE: [&str; 5] = ["token", "idtoken", "pwd", "cookie", "credentials"];
const MAX_KEY_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    /// Whether a level of escaping was undone, so that the text has marks where its quotes were.
    pub(super) is_inner: bool,
    pub(super) single_quotes: bool,
    /// Whether `key=value` and `key: value` count.
    pub(super) bare_keys: bool,
}

#[derive(Clone)]
pub(super) struct Keys {
    endings: Vec<Vec<u8>>,
    whole: Vec<Vec<u8>>,
    /// For each byte, the [`LETTER_BITS`] of what may stand before it at the end of a key.
    letters_before: [u32; 256],
    /// Each key's last letters, as [`tail`] gives them.
    tails: Vec<(u64, u64)>,
    #[cfg(target_arch = "x86_64")]
    pairs: super::avx2::LetterPairs,
}

/// Up to eight letters and digits from the end of a text in one number, and a mask of the bytes that they take.
fn tail(text: &[u8]) -> (u64, u64) {
    let letters = backwards(text).take(8).enumerate();
    letters.fold((0, 0), |(word, mask), (at, letter)| {
        (
            word | u64::from(letter) << (8 * at),
            mask | 0xFF << (8 * at),
        )
    })
}

/// A bit for each letter, of either case. Any other byte may be punctuation inside a key, and has them all.
const LETTER_BITS: [u32; 256] = {
    let (mut bits, mut letter) = ([u32::MAX; 256], 0);
    while letter < 26 {
        (bits[b'a' as usize + letter], bits[b'A' as usize + letter]) = (1 << letter, 1 << letter);
        letter += 1;
    }
    bits
};

fn is_significant(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || (0x80..INNER_QUOTE).contains(byte)
}

/// The letters and digits of a key, last first.
fn backwards(key: &[u8]) -> impl Iterator<Item = u8> {
    key.iter()
        .rev()
        .filter(|byte| is_significant(byte))
        .map(u8::to_ascii_lowercase)
}

impl Keys {
    pub(super) fn none() -> Self {
        let (endings, whole, tails) = Default::default();
        Self {
            endings,
            whole,
            tails,
            #[cfg(target_arch = "x86_64")]
            pairs: Default::default(),
            letters_before: LETTER_BITS.map(|bits| if bits == u32::MAX { bits } else { 0 }),
        }
    }

    pub(super) fn credentials() -> Self {
        let mut keys = Self::none();
        keys.endings = ENDINGS.iter().map(|key| keys.note(key)).collect();
        WHOLE.iter().for_each(|key| keys.add(key));
        keys
    }

    fn note(&mut self, key: &str) -> Vec<u8> {
        let letters: Vec<_> = backwards(key.as_bytes()).collect();
        if let Some(&last) = letters.first() {
            for last in [last, last.to_ascii_uppercase()] {
                self.letters_before[usize::from(last)] |= letters
                    .get(1)
                    .map_or(u32::MAX, |&before| LETTER_BITS[usize::from(before)]);
            }
            self.tails.push(tail(key.as_bytes()));
            #[cfg(target_arch = "x86_64")]
            self.pairs.add(letters.get(1).copied(), last);
        }
        letters
    }

    pub(super) fn add(&mut self, key: &str) {
        let letters = self.note(key);
        self.whole.extend((!letters.is_empty()).then_some(letters));
    }

    fn has_ending(&self, key: &[u8]) -> bool {
        self.endings
            .iter()
            .any(|ending| backwards(key).take(ending.len()).eq(ending.iter().copied()))
    }

    pub(super) fn matches(&self, key: &[u8]) -> bool {
        self.has_ending(key)
            || self
                .whole
                .iter()
                .any(|whole| backwards(key).eq(whole.iter().copied()))
    }

    /// Whether the four bytes before a colon may be the end of a key that is quoted, or whose quotes are escaped once.
    #[inline(always)]
    fn may_end_quoted(&self, before: [u8; 4]) -> bool {
        let ([.., c, d], word) = (before, u32::from_le_bytes(before));
        if d != b'"' {
            return d <= b'\'' || c == b'\\';
        }
        let [previous, last, ..] = (if c == b'\\' { word } else { word >> 8 }).to_le_bytes();
        self.may_end_with(previous, last)
    }

    #[inline(always)]
    fn may_end_with(&self, previous: u8, last: u8) -> bool {
        self.letters_before[usize::from(last)] & LETTER_BITS[usize::from(previous)] != 0
    }

    /// Whether the text before a separator, at any level of escaping, may end in a key.
    #[inline(never)]
    fn may_end(&self, mut before: &[u8]) -> bool {
        loop {
            before = match before {
                [rest @ .., b'\\', b'n' | b'r' | b't'] => rest,
                [
                    rest @ ..,
                    b' ' | b'"' | b'\'' | b'\\' | b'\n' | b'\r' | b'\t' | b'_',
                ] => rest,
                [.., previous, last] if !self.may_end_with(*previous, *last) => return false,
                _ => {
                    return self.ends_in_key(&before[before.len().saturating_sub(MAX_KEY_BYTES)..]);
                }
            };
        }
    }

    fn ends_in_key(&self, text: &[u8]) -> bool {
        let (last_letters, _) = tail(text);
        if !self
            .tails
            .iter()
            .any(|&(letters, mask)| last_letters & mask == letters)
        {
            return false;
        }
        let ends_in = |key: &Vec<u8>| backwards(text).take(key.len()).eq(key.iter().copied());
        // `progressToken` is in most requests, and must not send them down the slow path.
        let starts_word = |key: &Vec<u8>| {
            let mut letters = text
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, byte)| is_significant(byte));
            letters
                .nth(key.len() - 1)
                .is_some_and(|(at, _)| !matches!(text[..at], [.., a, b] if a != b'\\' && b.is_ascii_alphabetic()))
        };
        self.endings.iter().any(ends_in)
            || self
                .whole
                .iter()
                .any(|key| ends_in(key) && starts_word(key))
    }

    /// Never wrong when it says no. It looks only at colons behind a quote or white space.
    pub(super) fn may_match_json(&self, bytes: &[u8]) -> bool {
        if self.tails.is_empty() {
            return false;
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(found) = self.pairs.any_suspect(bytes, |at| {
            if bytes[at] == b':' {
                self.may_end(&bytes[..at])
            } else {
                escapes_ascii(&bytes[at - 1..])
            }
        }) {
            return found;
        }
        self.may_match_json_portably(bytes)
    }

    pub(super) fn may_match_json_portably(&self, bytes: &[u8]) -> bool {
        let has_key = |start: usize, mut colons: u64| {
            while colons != 0 {
                let before = &bytes[..start + colons.trailing_zeros() as usize];
                if before
                    .last_chunk()
                    .is_none_or(|last| self.may_end_quoted(*last))
                    && self.may_end(before)
                {
                    return true;
                }
                colons &= colons - 1;
            }
            false
        };
        if any_block(bytes, b':', has_key) {
            return true;
        }
        // With no early exit this compiles to vector instructions.
        let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or_default());
        pairs.fold(0, |found, (&a, &b)| {
            found | u8::from(a == b'\\') & u8::from(b == b'u')
        }) != 0
            && memchr::memmem::find_iter(bytes, b"\\u00").any(|at| escapes_ascii(&bytes[at..]))
    }

    pub(super) fn may_match_text(&self, bytes: &[u8]) -> bool {
        let suspect = |at: usize| {
            if bytes[at] == b'\\' {
                escapes_ascii(&bytes[at..])
            } else {
                self.may_end(&bytes[..at])
            }
        };
        memchr::memchr3_iter(b':', b'=', b'\\', bytes).any(suspect)
    }

    /// Gives `found` the range of each string value of a credential key, without its quotes, and whether it ends as a
    /// member of a JSON object does.
    pub(super) fn search(
        &self,
        text: &[u8],
        syntax: Syntax,
        mut found: impl FnMut(Range<usize>, bool),
    ) {
        let is_quote = |byte: u8| byte == b'"' || (byte == b'\'' && syntax.single_quotes);
        let mut masked_to = 0;
        for separator in
            memchr::memchr2_iter(b':', if syntax.bare_keys { b'=' } else { b':' }, text)
        {
            if separator < masked_to {
                continue;
            }
            let before = text[..separator].trim_ascii_end();
            let before = &before[before.len().saturating_sub(MAX_KEY_BYTES)..];
            let (key, is_bare) = match *before {
                [.., b'\\', _] => continue,
                [ref key @ .., quote] if is_quote(quote) => (
                    last_run(key, |byte| byte != quote && byte < INNER_QUOTE),
                    false,
                ),
                _ if syntax.bare_keys => (
                    last_run(before, |byte| {
                        is_significant(&byte) || b"_-".contains(&byte)
                    }),
                    true,
                ),
                _ => continue,
            };
            let unescaped = key
                .contains(&b'\\')
                .then(|| Level::outermost(key).unescaped());
            if !self.matches(unescaped.as_ref().map_or(key, Level::text)) {
                continue;
            }
            // "invalid token: expired" is a sentence.
            let takes_word = is_bare && (text[separator] == b'=' || self.has_ending(key));
            let mut at = skip_wrappers(text, separator + 1, syntax.bare_keys);
            let is_list = text.get(at) == Some(&b'[')
                && text[at + 1..]
                    .trim_ascii_start()
                    .first()
                    .is_some_and(|&b| is_quote(b));
            at = skip_wrappers(text, at + usize::from(is_list), false);
            while let Some(&quote) = text.get(at).filter(|&&byte| is_quote(byte)) {
                masked_to = string_end(text, at + 1, quote, syntax.is_inner);
                let comma = skip_wrappers(text, masked_to + 1, false);
                let is_member = text.get(masked_to) == Some(&b'"')
                    && matches!(text.get(comma), Some(b',' | b'}' | b']'));
                found(at + 1..masked_to, is_member);
                at = if is_list && text.get(comma) == Some(&b',') {
                    skip_wrappers(text, comma + 1, false)
                } else {
                    usize::MAX
                };
            }
            if takes_word && masked_to <= separator && at < text.len() {
                let ends_word = |byte: &u8| {
                    byte.is_ascii_whitespace()
                        || b"\"'\\,;&)}".contains(byte)
                        || *byte >= INNER_QUOTE
                };
                masked_to = at
                    + text[at..]
                        .iter()
                        .position(ends_word)
                        .unwrap_or(text.len() - at);
                found(at..masked_to, false);
            }
        }
    }
}

/// Whether the text begins with a `\u` escape of a quote, a colon or a letter, which could hide a key.
fn escapes_ascii(text: &[u8]) -> bool {
    matches!(
        text,
        [b'\\', b'u', b'0', b'0', b'4'..=b'7', ..]
            | [b'\\', b'u', b'0', b'0', b'2', b'2' | b'7' | b'd' | b'D', ..]
            | [b'\\', b'u', b'0', b'0', b'3', b'a' | b'A', ..]
    )
}

fn last_run(text: &[u8], belongs: impl Fn(u8) -> bool) -> &[u8] {
    &text[text
        .iter()
        .rposition(|&byte| !belongs(byte))
        .map_or(0, |at| at + 1)..]
}

/// Passes white space and, in prose, what `Debug` output and HTTP headers put before a value.
fn skip_wrappers(text: &[u8], at: usize, prose: bool) -> usize {
    let mut rest = text.get(at..).unwrap_or_default().trim_ascii_start();
    let wrappers: &[&[u8]] = if prose {
        &[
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
        ]
    } else {
        &[]
    };
    while let Some(behind) = wrappers
        .iter()
        .find_map(|wrapper| rest.strip_prefix(*wrapper))
    {
        rest = behind.trim_ascii_start();
    }
    text.len() - rest.len()
}

/// A string that is cut short ends where the string around it does.
fn string_end(text: &[u8], mut at: usize, quote: u8, is_inner: bool) -> usize {
    while let Some(&byte) = text
        .get(at)
        .filter(|&&byte| byte != quote && !(is_inner && byte >= INNER_QUOTE))
    {
        at += if byte == b'\\' && text.get(at + 1).is_some_and(|&next| next < INNER_QUOTE) {
            2
        } else {
            1
        };
    }
    at.min(text.len())
}
