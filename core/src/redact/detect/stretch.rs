//! A part of a text with its escapes undone, to any depth, and the way back to the original bytes.
//!
//! Each level of JSON around a text doubles the backslashes of the levels inside. So a run of
//! backslashes tells by its length which level an escape belongs to, and all levels can be undone
//! in one pass.

use std::ops::Range;

use super::words::last_run;
use crate::colours;
use crate::json::{UNICODE_ESCAPE_BYTES, code_unit};
use crate::redact::form::Form;

/// How much of the text before an anchor a rule can see.
pub(super) const LOOK_BEHIND_BYTES: usize = 160;
/// Most stretches need no more room than this.
const USUAL_BYTES: usize = 768;
const USUAL_ESCAPES: usize = 24;
/// The byte with which a terminal's colour code begins.
const ESCAPE_BYTE: u8 = 0x1B;
/// How loggers and `Debug` write that byte behind a backslash, when they do not write JSON.
const ESCAPE_SPELLINGS: [&[u8]; 6] = [b"u001b", b"u001B", b"u{1b}", b"x1b", b"033", b"e"];
/// An escape in the original may stand this far behind the start of an anchor that it hides.
const HIDDEN_ANCHOR_BYTES: usize = 128;

/// A quote, which only its like can close.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Quote {
    pub(super) mark: u8,
    /// How many strings lie around it.
    pub(super) level: u32,
}

/// One escape or colour code of the original.
struct Escape {
    original: Range<usize>,
    /// What stands for it in the stretch. For a colour code that is nothing.
    undone: Range<usize>,
    /// For a quote, how many strings lie around it.
    level: u32,
}

pub(super) struct Stretch {
    bytes: Vec<u8>,
    escapes: Vec<Escape>,
    /// Where the stretch begins in the original.
    offset: usize,
    first_anchor: usize,
    reaches_end: bool,
    form: Form,
}

impl Stretch {
    /// The text from a little before an anchor to at least `ahead` bytes behind it. It does not end
    /// in the middle of a word.
    pub(super) fn around(text: &[u8], anchor: usize, ahead: usize, form: Form) -> Self {
        let offset = look_behind(text, anchor);
        let mut stretch = Self {
            bytes: Vec::with_capacity(USUAL_BYTES),
            escapes: Vec::with_capacity(USUAL_ESCAPES),
            offset,
            first_anchor: 0,
            reaches_end: false,
            form,
        };

        let mut at = offset;
        while at < anchor {
            at = stretch.append_next(text, at, anchor - at);
        }
        stretch.first_anchor = stretch.len();
        if text[anchor] == b'\\' {
            stretch.first_anchor = stretch.len().saturating_sub(HIDDEN_ANCHOR_BYTES);
        }

        let wanted = stretch.len().saturating_add(ahead);
        while at < text.len() && stretch.len() < wanted {
            at = stretch.append_next(text, at, wanted - stretch.len());
        }
        while at < text.len() && !stretch.ends_between_words() {
            at = stretch.append_next(text, at, 1);
        }
        stretch.reaches_end = at >= text.len();
        stretch
    }

    fn ends_between_words(&self) -> bool {
        let last = self.bytes.last();
        last.is_some_and(|&byte| byte.is_ascii_whitespace() || byte == b'"')
    }

    /// Appends one escape, or up to `max_bytes` that have none. Returns the position behind them.
    fn append_next(&mut self, text: &[u8], at: usize, max_bytes: usize) -> usize {
        let rest = &text[at..];
        let plain = &rest[..rest.len().min(max_bytes)];
        let length = memchr::memchr2(b'\\', ESCAPE_BYTE, plain).unwrap_or(plain.len());
        if length > 0 {
            self.bytes.extend_from_slice(&plain[..length]);
            return at + length;
        }

        let backslashes = rest.iter().take_while(|&&byte| byte == b'\\').count();
        let reading = read_escape(backslashes, &rest[backslashes..]);
        let own_start = at + backslashes - reading.backslashes;
        if own_start > at {
            // The other backslashes are text, at some level. How many they are matters to no rule.
            self.push_escape(at..own_start, Some('\\'), 0);
        }
        let end = at + backslashes + reading.length;
        if end > own_start {
            self.push_escape(own_start..end, reading.character, reading.level);
        }
        end
    }

    fn push_escape(&mut self, original: Range<usize>, character: Option<char>, level: u32) {
        let start = self.bytes.len();
        if let Some(character) = character {
            let mut buffer = [0; 4];
            self.bytes
                .extend(character.encode_utf8(&mut buffer).bytes());
        }
        self.escapes.push(Escape {
            original,
            undone: start..self.bytes.len(),
            level,
        });
    }

    /// Where a range lies in the original. It splits no escape.
    pub(super) fn original(&self, range: Range<usize>) -> Range<usize> {
        let begun = self
            .escapes
            .partition_point(|escape| escape.undone.start < range.end);
        self.original_start(range.start)..self.position_behind(begun, range.end)
    }

    pub(super) fn original_start(&self, at: usize) -> usize {
        let passed = self
            .escapes
            .partition_point(|escape| escape.undone.end <= at);
        self.position_behind(passed, at)
    }

    /// Behind an escape, the two texts run in step up to the next.
    fn position_behind(&self, escapes: usize, at: usize) -> usize {
        match self.escapes[..escapes].last() {
            Some(last) => last.original.end + at.saturating_sub(last.undone.end),
            None => self.offset + at,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// What lies before this position is only there to be looked back at.
    pub(super) fn first_anchor(&self) -> usize {
        self.first_anchor
    }

    /// Whether the stretch ends where the original does.
    pub(super) fn reaches_end(&self) -> bool {
        self.reaches_end
    }

    /// The byte at a position. Beyond the end there are line breaks.
    pub(super) fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(b'\n')
    }

    /// The text from a position on.
    pub(super) fn rest(&self, at: usize) -> &[u8] {
        self.bytes.get(at..).unwrap_or_default()
    }

    /// As much of the text before a position as a rule may look at.
    pub(super) fn before(&self, at: usize) -> &[u8] {
        &self.bytes[at.saturating_sub(LOOK_BEHIND_BYTES)..at]
    }

    /// The same, but only from the start of the line or of the string.
    pub(super) fn line_before(&self, at: usize) -> &[u8] {
        let before = self.before(at);
        match memchr::memrchr2(b'\n', b'"', before) {
            Some(boundary) => &before[boundary + 1..],
            None => before,
        }
    }

    /// The first position from `at` on whose byte does not belong.
    pub(super) fn skip(&self, at: usize, belongs: impl Fn(u8) -> bool) -> usize {
        at + self.rest(at).iter().take_while(|&&b| belongs(b)).count()
    }

    pub(super) fn skip_blanks(&self, at: usize) -> usize {
        self.skip(at, |byte| byte == b' ' || byte == b'\t')
    }

    pub(super) fn skip_space(&self, at: usize) -> usize {
        self.skip(at, |byte| byte.is_ascii_whitespace())
    }

    /// The position behind a text that stands at `at`, in any case.
    pub(super) fn behind(&self, at: usize, text: &str) -> Option<usize> {
        let found = self.rest(at).get(..text.len())?;
        if !found.eq_ignore_ascii_case(text.as_bytes()) {
            return None;
        }
        Some(at + text.len())
    }

    pub(super) fn quote_at(&self, at: usize) -> Option<Quote> {
        let mark = self.byte(at);
        if !matches!(mark, b'"' | b'\'' | b'`') {
            return None;
        }
        let passed = self
            .escapes
            .partition_point(|escape| escape.undone.end <= at);
        let level = match self.escapes.get(passed) {
            Some(escape) if escape.undone.start == at => escape.level,
            _ => 0,
        };
        Some(Quote { mark, level })
    }

    /// Whether a quote belongs to the structure of a well-formed message, which no mask may touch.
    pub(super) fn is_structure(&self, quote: Quote) -> bool {
        self.form != Form::Text && quote.mark == b'"' && quote.level == 0
    }
}

/// Where the stretch around an anchor begins. Backslashes do not count, as there may be any number.
fn look_behind(text: &[u8], anchor: usize) -> usize {
    let mut start = anchor;
    let mut wanted = LOOK_BEHIND_BYTES;
    while wanted > 0 && start > 0 {
        let piece = &text[start.saturating_sub(wanted)..start];
        start -= piece.len();
        wanted = memchr::memchr_iter(b'\\', piece).count();
    }
    // An escape must be read from its first backslash.
    start - last_run(&text[..start], |byte| byte == b'\\').len()
}

/// What the end of a run of backslashes means, together with what follows it.
#[derive(Default)]
struct Reading {
    character: Option<char>,
    /// How many of the backslashes belong to it.
    backslashes: usize,
    /// How many of the bytes behind them do.
    length: usize,
    level: u32,
}

fn read_escape(run: usize, behind: &[u8]) -> Reading {
    if run == 0 {
        return read_bare_escape_byte(behind);
    }
    // An escape's one backslash has been doubled by each level around it.
    let levels_around = run.trailing_zeros();
    let simple = |character| Reading {
        character: Some(character),
        backslashes: 1 << levels_around,
        length: 1,
        level: 0,
    };

    if let Some(length) = escaped_colour_code_length(behind) {
        return Reading {
            character: None,
            length,
            ..simple(' ')
        };
    }
    match behind.first() {
        Some(b'n') => simple('\n'),
        Some(b'r') => simple('\r'),
        Some(b't') => simple('\t'),
        Some(b'b' | b'f') if levels_around == 0 => simple(' '),
        Some(&mark @ (b'/' | b'\'')) => Reading {
            backslashes: run,
            level: 1,
            ..simple(char::from(mark))
        },
        // Each level escapes a quote once more, which makes 1, 3, 7 and so on.
        Some(b'"') if levels_around == 0 => Reading {
            backslashes: (1 << run.trailing_ones()) - 1,
            level: run.trailing_ones(),
            ..simple('"')
        },
        Some(b'u') => read_unicode_escape(run, behind).unwrap_or_default(),
        _ => Reading::default(),
    }
}

fn read_unicode_escape(run: usize, behind: &[u8]) -> Option<Reading> {
    let mut escape = [b'\\'; UNICODE_ESCAPE_BYTES];
    escape[1..].copy_from_slice(behind.get(..UNICODE_ESCAPE_BYTES - 1)?);
    let character = char::from_u32(code_unit(&escape)?.into());

    let levels_around = run.trailing_zeros();
    let mut reading = Reading {
        character: Some(character.unwrap_or(char::REPLACEMENT_CHARACTER)),
        backslashes: 1 << levels_around,
        length: UNICODE_ESCAPE_BYTES - 1,
        level: 0,
    };
    if character == Some('"') {
        // C# writes a quote like this, and the quote may have been escaped before that.
        let levels_inside = (run >> (levels_around + 1)).trailing_ones();
        reading.level = levels_around + 1 + levels_inside;
        reading.backslashes = (1 << reading.level) - (1 << levels_around);
    }
    Some(reading)
}

/// Reads a text that begins with [`ESCAPE_BYTE`] itself.
fn read_bare_escape_byte(text: &[u8]) -> Reading {
    match colours::code_length(&text[1..]) {
        Some(length) => Reading {
            length: 1 + length,
            ..Reading::default()
        },
        None => Reading {
            character: Some(' '),
            length: 1,
            ..Reading::default()
        },
    }
}

fn escaped_colour_code_length(behind_backslash: &[u8]) -> Option<usize> {
    ESCAPE_SPELLINGS.iter().find_map(|spelling| {
        let code = behind_backslash.strip_prefix(*spelling)?;
        Some(spelling.len() + colours::code_length(code)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(text: &str) -> Stretch {
        Stretch::around(text.as_bytes(), 0, usize::MAX, Form::Text)
    }

    #[test]
    fn a_quote_knows_how_many_strings_lie_around_it() {
        for (written, level) in [
            (r#"""#, 0),
            (r#"\\""#, 0),
            (r#"\""#, 1),
            (r#"\\\\\""#, 1),
            (r#"\\\""#, 2),
            (r"\u0022", 1),
            (r"\\u0022", 2),
            (r"\\\u0022", 2),
        ] {
            let stretch = whole(written);
            let quote = stretch.quote_at(stretch.len() - 1).unwrap();
            assert_eq!(quote.level, level, "{written}");
        }
    }

    #[test]
    fn colour_codes_vanish_and_stay_outside_a_range() {
        let text = "a\u{1b}[1m=\\u001b[0mb\\\\n\\u{1b}[2;3mc";
        let stretch = whole(text);

        assert_eq!(stretch.bytes(), b"a=b\nc");
        assert_eq!(&text[stretch.original(1..2)], "=");
        assert_eq!(&text[stretch.original(2..4)], "b\\\\n");
    }
}
