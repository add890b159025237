//! Finds the parts of a JSON text in one pass. Structure is checked strictly and at any depth. The
//! insides of strings are only skipped, and `fit` checks them away from the request path.

use super::strings::closing_quote;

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
    pub(crate) fn deepest(&self) -> usize {
        self.deepest
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        if byte > b' ' {
            Some(byte)
        } else {
            self.peek_past_space()
        }
    }

    /// Passes one value of any kind and returns its text.
    #[inline]
    pub fn value(&mut self) -> Option<&'a [u8]> {
        let first = self.peek()?;
        let start = self.at;
        if first == b'"' {
            self.string()?;
        } else {
            self.skip_value()?;
        }
        self.bytes.get(start..self.at)
    }

    /// The same, but passes nothing if the value is an object or an array of more than this size.
    pub(super) fn value_unless_larger(&mut self, max_bytes: usize) -> Option<&'a [u8]> {
        if !matches!(self.peek()?, b'{' | b'[') {
            return self.value();
        }
        let end = self.bytes.len().min(self.at.saturating_add(max_bytes));
        let mut within_limit = Self {
            bytes: &self.bytes[..end],
            ..*self
        };
        let value = within_limit.value()?;
        self.at = within_limit.at;
        self.deepest = within_limit.deepest;
        Some(value)
    }

    /// Passes one value and returns its text. If it is an object, `member` gets each key, still
    /// escaped, and must pass that key's value.
    #[inline]
    pub(crate) fn object(
        &mut self,
        mut member: impl FnMut(&'a [u8], &mut Self) -> Option<()>,
    ) -> Option<&'a [u8]> {
        self.container(b'{', |scanner| member(scanner.key()?, scanner))
    }

    /// Passes one value and returns its text. If it is an array, `element` must pass each item.
    pub(crate) fn array(
        &mut self,
        element: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<&'a [u8]> {
        self.container(b'[', element)
    }

    #[inline]
    fn container(
        &mut self,
        opening: u8,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<&'a [u8]> {
        if self.peek()? != opening {
            return self.value();
        }
        let start = self.at;
        self.at += 1;
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);

        let closing = closing_bracket(opening);
        if !self.take(closing) {
            loop {
                item(self)?;
                if !self.take(b',') {
                    break;
                }
            }
            self.expect(closing)?;
        }

        self.depth -= 1;
        Some(&self.bytes[start..self.at])
    }

    /// A loop with a stack of its own, since recursion would let deep nesting overflow the
    /// thread's.
    fn skip_value(&mut self) -> Option<()> {
        let mut open = Nesting::default();
        loop {
            let opened = self.begin_value(&mut open)?;
            if !opened {
                self.close_brackets(&mut open)?;
                if open.depth == 0 {
                    return Some(());
                }
            }
            if open.in_object() {
                self.key()?;
            }
        }
    }

    /// Passes a value that has no others inside, or else only its opening bracket. Returns whether
    /// a bracket was opened.
    #[inline(always)]
    fn begin_value(&mut self, open: &mut Nesting) -> Option<bool> {
        match self.peek()? {
            b'"' => {
                self.string()?;
            }
            opening @ (b'{' | b'[') => {
                self.at += 1;
                self.deepest = self.deepest.max(self.depth + open.depth + 1);
                if !self.take(closing_bracket(opening)) {
                    open.push(opening == b'{');
                    return Some(true);
                }
            }
            b't' => self.word(b"true")?,
            b'f' => self.word(b"false")?,
            b'n' => self.word(b"null")?,
            _ => self.number()?,
        }
        Some(false)
    }

    /// Passes what follows a value: closing brackets, up to a comma or until nothing is open.
    #[inline(always)]
    fn close_brackets(&mut self, open: &mut Nesting) -> Option<()> {
        while open.depth > 0 && !self.take(b',') {
            let closing = if open.in_object() { b'}' } else { b']' };
            self.expect(closing)?;
            open.pop();
        }
        Some(())
    }

    /// Passes a key and its colon, and returns the key, still escaped.
    #[inline(always)]
    pub(super) fn key(&mut self) -> Option<&'a [u8]> {
        let key = self.string()?;
        self.expect(b':')?;
        Some(key)
    }

    /// Passes a string and returns what stands between its quotes.
    #[inline]
    pub(super) fn string(&mut self) -> Option<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at;
        let end = closing_quote(self.bytes, start)?;
        self.at = end + 1;
        self.bytes.get(start..end)
    }

    fn number(&mut self) -> Option<()> {
        self.take_any(b"-");
        let has_leading_zero = self.bytes.get(self.at) == Some(&b'0');
        let whole_digits = self.digits()?;
        if has_leading_zero && whole_digits > 1 {
            return None;
        }
        if self.take_any(b".") {
            self.digits()?;
        }
        if self.take_any(b"eE") {
            self.take_any(b"+-");
            self.digits()?;
        }
        Some(())
    }

    /// Passes one or more digits, and returns how many.
    fn digits(&mut self) -> Option<usize> {
        let rest = &self.bytes[self.at..];
        let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        (count > 0).then_some(count)
    }

    fn word(&mut self, word: &[u8]) -> Option<()> {
        if !self.bytes[self.at..].starts_with(word) {
            return None;
        }
        self.at += word.len();
        Some(())
    }

    /// Passes this byte, which must come next but for white space.
    #[inline(always)]
    pub(super) fn expect(&mut self, byte: u8) -> Option<()> {
        self.take(byte).then_some(())
    }

    /// Passes this byte if it comes next but for white space.
    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// Passes the very next byte if it is one of these.
    fn take_any(&mut self, choices: &[u8]) -> bool {
        let next = self.bytes.get(self.at);
        let is_next = next.is_some_and(|byte| choices.contains(byte));
        if is_next {
            self.at += 1;
        }
        is_next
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
}

#[inline(always)]
fn closing_bracket(opening: u8) -> u8 {
    if opening == b'{' { b'}' } else { b']' }
}

/// The open brackets, as a stack of bits that are 1 for an object. It allocates only beyond 64
/// levels.
#[derive(Default)]
struct Nesting {
    depth: usize,
    innermost: u64,
    outer: Vec<u64>,
}

impl Nesting {
    const LEVELS_PER_WORD: usize = u64::BITS as usize;

    fn push(&mut self, is_object: bool) {
        if self.depth > 0 && self.depth.is_multiple_of(Self::LEVELS_PER_WORD) {
            self.outer.push(self.innermost);
        }
        self.innermost = self.innermost << 1 | u64::from(is_object);
        self.depth += 1;
    }

    fn pop(&mut self) {
        self.depth -= 1;
        self.innermost >>= 1;
        if self.depth.is_multiple_of(Self::LEVELS_PER_WORD) {
            self.innermost = self.outer.pop().unwrap_or(0);
        }
    }

    fn in_object(&self) -> bool {
        self.innermost & 1 == 1
    }
}
