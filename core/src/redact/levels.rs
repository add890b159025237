//! JSON inside a string has its quotes escaped once for each level. Undoing one level at a time lets the same search
//! run on each, while a trail of offsets leads back to the original bytes.

use std::borrow::Cow;
use std::ops::Range;

/// Stands for a quote of the outermost level. No search crosses it, and UTF-8 never contains it.
pub(super) const OUTER_QUOTE: u8 = 0xFF;
/// The same for the quotes of the other levels that were undone.
pub(super) const INNER_QUOTE: u8 = 0xFE;

pub(super) struct Level<'a> {
    text: Cow<'a, [u8]>,
    /// For each level undone, the places behind each escape: in the new text, and in the one before.
    trails: Vec<Vec<(u32, u32)>>,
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
        let back = |place: usize, trail: &Vec<(u32, u32)>| {
            let passed = &trail[..trail.partition_point(|&(here, _)| here as usize <= place)];
            passed.last().map_or(place, |&(here, there)| {
                place - here as usize + there as usize
            })
        };
        let origin = |place| self.trails.iter().rev().fold(place, back);
        origin(range.start)..origin(range.end)
    }

    pub(super) fn unescaped(mut self) -> Self {
        let is_outermost = self.trails.is_empty();
        let (mut text, mut trail, mut at) = (Vec::with_capacity(self.text.len()), Vec::new(), 0);
        while let Some(&byte) = self.text.get(at) {
            if let Some((character, length)) =
                (byte == b'\\').then(|| escape(&self.text[at..])).flatten()
            {
                text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                at += length;
                trail.push((text.len() as u32, at as u32));
                continue;
            }
            text.push(match byte {
                b'"' if is_outermost => OUTER_QUOTE,
                b'"' => INNER_QUOTE,
                INNER_QUOTE.. if is_outermost => INNER_QUOTE - 1,
                _ => byte,
            });
            at += 1;
        }
        self.trails.push(trail);
        Self {
            text: text.into(),
            trails: self.trails,
        }
    }
}

/// The character that the escape at the start of the text stands for, and the escape's length.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..)?.strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
        })
    };
    let simple = match *text.get(1)? {
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        _ => {
            let decoded =
                char::decode_utf16([Some(unit(0)?), unit(6)].into_iter().flatten()).next()?;
            return Some(
                decoded.map_or((char::REPLACEMENT_CHARACTER, 6), |character| {
                    (character, 6 * character.len_utf16())
                }),
            );
        }
    };
    Some((simple, 2))
}
