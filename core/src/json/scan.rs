//! Finds the parts of a JSON text in one pass. Structure is checked strictly and at any depth; the insides of strings
//! are only skipped, and `fit` checks them away from the request path.

use std::borrow::Cow;

use super::lanes::{BLOCK, block_mask, lane_mask};

/// The bytes that a backslash escapes, and whether the first byte of the next block is one.
///
/// Adding a run's first bit to the run carries into the byte behind it, which is escaped if the run's length is odd:
/// that is, if its position and the run's start differ in parity.
#[inline(always)]
fn escaped_by(backslashes: u64, first_is_escaped: bool) -> (u64, bool) {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = backslashes & !u64::from(first_is_escaped);
    let starts = backslashes & !(backslashes << 1);
    let behind_even_start = backslashes.wrapping_add(starts & EVEN) & !backslashes;
    let (behind_odd_start, carries) = backslashes.overflowing_add(starts & !EVEN);
    (
        (behind_even_start & !EVEN)
            | (behind_odd_start & !backslashes & EVEN)
            | u64::from(first_is_escaped),
        carries,
    )
}

/// A position in a JSON text. Each method returns `None` where the text is not JSON.
pub struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: usize,
    deepest: usize,
}

impl<'a> Scanner<'a> {
    /// Starts before the first value.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            at: 0,
            depth: 0,
            deepest: 0,
        }
    }

    /// The deepest nesting passed so far.
    pub fn deepest(&self) -> usize {
        self.deepest
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        if byte > b' ' {
            Some(byte)
        } else {
            self.peek_past_space()
        }
    }

    #[cold]
    fn peek_past_space(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Passes a string and returns what stands between its quotes.
    pub(super) fn string(&mut self) -> Option<&'a [u8]> {
        self.eat(b'"')?;
        let start = self.at;
        let end = self
            .short_string_end(start)
            .or_else(|| self.string_end(start))?;
        self.at = end + 1;
        self.bytes.get(start..end)
    }

    /// The `N` bytes from a place on or, where fewer are left, the last `N` and how many of those lie before the place.
    #[inline(always)]
    fn window<const N: usize>(&self, at: usize) -> Option<(&'a [u8; N], usize)> {
        let start = at.min(self.bytes.len().checked_sub(N)?);
        Some((self.bytes[start..].first_chunk()?, at - start)).filter(|(_, before)| *before < N)
    }

    /// Keys and small values end within one lane, with no escape.
    #[inline(always)]
    fn short_string_end(&self, start: usize) -> Option<usize> {
        let (lane, before) = self.window(start)?;
        let [quotes, backslashes] = [b'"', b'\\'].map(|byte| lane_mask(lane, byte) >> before);
        (quotes.trailing_zeros() < backslashes.trailing_zeros())
            .then(|| start + quotes.trailing_zeros() as usize)
    }

    #[inline(never)]
    fn string_end(&self, start: usize) -> Option<usize> {
        let mut carry = false;
        let mut closing_quote = |block: &[u8; BLOCK], before: usize| {
            let escaped;
            (escaped, carry) = escaped_by(block_mask(block, b'\\') >> before, carry);
            let quotes = block_mask(block, b'"') >> before & !escaped;
            (quotes != 0).then(|| quotes.trailing_zeros() as usize)
        };
        let (blocks, rest) = self.bytes[start..].as_chunks();
        for (number, block) in blocks.iter().enumerate() {
            if let Some(at) = closing_quote(block, 0) {
                return Some(start + number * BLOCK + at);
            }
        }
        let at = self.bytes.len() - rest.len();
        let mut padded = [0; BLOCK];
        let (block, before) = self.window(at).unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            (&padded, 0)
        });
        closing_quote(block, before).map(|found| at + found)
    }

    fn digits(&mut self) -> Option<usize> {
        let count = self.bytes[self.at..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        self.at += count;
        (count > 0).then_some(count)
    }

    fn skip_any(&mut self, choices: &[u8]) -> bool {
        let found = self
            .bytes
            .get(self.at)
            .is_some_and(|byte| choices.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn number(&mut self) -> Option<()> {
        self.skip_any(b"-");
        let leading_zero = self.bytes.get(self.at) == Some(&b'0');
        self.digits().filter(|&count| count == 1 || !leading_zero)?;
        if self.skip_any(b".") {
            self.digits()?;
        }
        if self.skip_any(b"eE") {
            self.skip_any(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.bytes[self.at..]
            .starts_with(word)
            .then(|| self.at += word.len())
    }

    #[inline(always)]
    fn key(&mut self) -> Option<&'a [u8]> {
        let key = self.string()?;
        self.eat(b':').map(|()| key)
    }

    /// Passes one value of any kind and returns its text.
    #[inline]
    pub fn value(&mut self) -> Option<&'a [u8]> {
        let (first, start) = (self.peek()?, self.at);
        if first == b'"' {
            self.string().map(drop)
        } else {
            self.skip_value()
        }?;
        self.bytes.get(start..self.at)
    }

    fn skip_value(&mut self) -> Option<()> {
        let mut open = Nesting::default();
        loop {
            match self.peek()? {
                b'"' => drop(self.string()?),
                bracket @ (b'{' | b'[') => {
                    self.at += 1;
                    self.deepest = self.deepest.max(self.depth + open.depth + 1);
                    // In ASCII each closing bracket stands two places behind its opening one.
                    if self.eat(bracket + 2).is_none() {
                        open.push(bracket == b'{');
                        if bracket == b'{' {
                            self.key()?;
                        }
                        continue;
                    }
                }
                b't' => self.word(b"true")?,
                b'f' => self.word(b"false")?,
                b'n' => self.word(b"null")?,
                _ => self.number()?,
            }
            while open.depth > 0 && self.eat(b',').is_none() {
                self.eat(if open.in_object() { b'}' } else { b']' })?;
                open.pop();
            }
            if open.depth == 0 {
                return Some(());
            }
            if open.in_object() {
                self.key()?;
            }
        }
    }

    fn container(
        &mut self,
        bracket: u8,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<&'a [u8]> {
        if self.peek()? != bracket {
            return self.value();
        }
        let start = self.at;
        (self.at, self.depth) = (start + 1, self.depth + 1);
        self.deepest = self.deepest.max(self.depth);
        if self.eat(bracket + 2).is_none() {
            loop {
                item(self)?;
                if self.eat(b',').is_none() {
                    break;
                }
            }
            self.eat(bracket + 2)?;
        }
        self.depth -= 1;
        Some(&self.bytes[start..self.at])
    }

    /// Passes one value and returns its text. If it is an object, `member` gets each key, still escaped, and must pass
    /// that key's value.
    pub fn object(
        &mut self,
        mut member: impl FnMut(&'a [u8], &mut Self) -> Option<()>,
    ) -> Option<&'a [u8]> {
        self.container(b'{', |scanner| member(scanner.key()?, scanner))
    }

    /// Passes one value and returns its text. If it is an array, `element` must pass each item.
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Option<()>) -> Option<&'a [u8]> {
        self.container(b'[', element)
    }
}

/// A stack of one bit per open bracket, which allocates only beyond 64 levels.
#[derive(Default)]
struct Nesting {
    depth: usize,
    innermost: u64,
    outer: Vec<u64>,
}

impl Nesting {
    fn push(&mut self, is_object: bool) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.outer.push(self.innermost);
        }
        self.innermost = self.innermost << 1 | u64::from(is_object);
        self.depth += 1;
    }

    fn pop(&mut self) {
        self.depth -= 1;
        self.innermost >>= 1;
        if self.depth.is_multiple_of(64) {
            self.innermost = self.outer.pop().unwrap_or(0);
        }
    }

    fn in_object(&self) -> bool {
        self.innermost & 1 == 1
    }
}

/// The keys, still escaped, and values of an object. Anything else has none.
pub fn members(json: &[u8]) -> Vec<(&[u8], &[u8])> {
    let mut found = Vec::new();
    Scanner::new(json).object(|key, scanner| scanner.value().map(|value| found.push((key, value))));
    found
}

/// The items of an array. Anything else has none.
pub fn elements(json: &[u8]) -> Vec<&[u8]> {
    let mut found = Vec::new();
    Scanner::new(json).array(|scanner| scanner.value().map(|value| found.push(value)));
    found
}

/// The text of the value at a path of keys.
pub fn get<'a>(json: &'a [u8], path: &[&str]) -> Option<&'a [u8]> {
    let mut scanner = Scanner::new(json);
    for wanted in path {
        scanner.eat(b'{')?;
        while scanner.key()? != wanted.as_bytes() {
            scanner.value()?;
            scanner.eat(b',')?;
        }
    }
    scanner.value()
}

/// The content of a JSON string, given with its quotes. What is not Unicode becomes U+FFFD.
pub fn text(json: &[u8]) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if let (false, Ok(plain)) = (inside.contains(&b'\\'), std::str::from_utf8(inside)) {
        return Some(plain.into());
    }
    let strict = serde_json::from_slice::<String>(json).ok();
    strict
        .or_else(|| serde_json::from_str(&super::repair(json)?).ok())
        .map(Cow::Owned)
}

/// Where a part that a scanner returned begins in the text that it scanned.
pub fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}
