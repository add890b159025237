//! JSON inside a string has its quotes escaped once for each level. Undoing one level at a time
//! lets the same pattern run on each, while a trail of offsets leads back to the original bytes.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::{UNICODE_ESCAPE_BYTES, code_unit};

/// Stands for a quote of the outermost level. No search crosses it, and UTF-8 never contains it.
pub(super) const OUTER_QUOTE: u8 = 0xFF;
/// The same for the quotes of the other levels that were undone.
const INNER_QUOTE: u8 = 0xFE;
/// Takes the place of those two bytes where they are in the input, so that it cannot fake a quote.
const NOT_A_QUOTE: u8 = 0xFD;

/// Whether a byte stands for a quote of a level that was undone.
fn is_quote_mark(byte: u8) -> bool {
    byte >= INNER_QUOTE
}

/// A text with some levels of escapes undone.
pub(super) struct Level<'a> {
    text: Cow<'a, [u8]>,
    /// One trail for each level that was undone, the outermost first.
    trails: Vec<Vec<EscapeEnd>>,
}

/// The position right behind an escape. Up to the next escape, the two texts run in step.
struct EscapeEnd {
    unescaped: u32,
    escaped: u32,
}

impl<'a> Level<'a> {
    pub(super) fn outermost(bytes: &'a [u8]) -> Self {
        Self {
            text: bytes.into(),
            trails: Vec::new(),
        }
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    /// Where a range of this level's text lies in the original.
    pub(super) fn origin(&self, range: Range<usize>) -> Range<usize> {
        self.original_position(range.start)..self.original_position(range.end)
    }

    fn original_position(&self, mut position: usize) -> usize {
        for trail in self.trails.iter().rev() {
            let passed = trail.partition_point(|end| end.unescaped as usize <= position);
            if let Some(last) = trail[..passed].last() {
                let distance = position - last.unescaped as usize;
                position = last.escaped as usize + distance;
            }
        }
        position
    }

    /// The next level down.
    pub(super) fn unescaped(mut self) -> Self {
        let is_outermost = self.trails.is_empty();
        let mut text = Vec::with_capacity(self.text.len());
        let mut trail = Vec::new();

        let mut at = 0;
        while let Some(&byte) = self.text.get(at) {
            if byte == b'\\'
                && let Some(escape) = read_escape(&self.text[at..])
            {
                let mut buffer = [0; 4];
                text.extend_from_slice(escape.character.encode_utf8(&mut buffer).as_bytes());
                at += escape.length;
                trail.push(EscapeEnd {
                    unescaped: text.len() as u32,
                    escaped: at as u32,
                });
                continue;
            }
            text.push(match byte {
                b'"' if is_outermost => OUTER_QUOTE,
                b'"' => INNER_QUOTE,
                _ if is_outermost && is_quote_mark(byte) => NOT_A_QUOTE,
                _ => byte,
            });
            at += 1;
        }

        self.text = text.into();
        self.trails.push(trail);
        self
    }
}

struct Escape {
    character: char,
    length: usize,
}

/// The escape that the text begins with.
fn read_escape(text: &[u8]) -> Option<Escape> {
    let character = match *text.get(1)? {
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        _ => return read_unicode_escape(text),
    };
    Some(Escape {
        character,
        length: 2,
    })
}

fn read_unicode_escape(text: &[u8]) -> Option<Escape> {
    let first = code_unit(text)?;
    // The second unit is used only if the two are a surrogate pair.
    let second = code_unit(&text[UNICODE_ESCAPE_BYTES..]);
    let units = std::iter::once(first).chain(second);
    let decoded = char::decode_utf16(units).next()?;
    let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some(Escape {
        character,
        length: UNICODE_ESCAPE_BYTES * character.len_utf16(),
    })
}
