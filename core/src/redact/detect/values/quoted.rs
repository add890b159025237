//! Values that show where they end: strings, JSON's numbers and XML's elements.

use std::ops::Range;

use super::{MIN_TOKEN_BYTES, ValueReader, is_secret_member, without_scheme};
use crate::redact::detect::finding::Secret;
use crate::redact::detect::keys::KeyKind;
use crate::redact::detect::looks;
use crate::redact::detect::notation::Joint;
use crate::redact::detect::stretch::Quote;

/// The inside of a pair of quotes.
struct QuotedText {
    range: Range<usize>,
    is_closed: bool,
}

impl ValueReader<'_> {
    /// The secret in the string whose opening quote is at `start`.
    pub(super) fn string(&self, start: usize) -> Option<Range<usize>> {
        let quote = self.stretch.quote_at(start)?;
        if !self.opens_string(quote, start) {
            return None;
        }
        let string = self.quoted_text(quote, start);
        let value = self.text(&string.range);
        let behind = self.stretch.skip_space(string.range.end + 1);

        let is_secret = match self.slot.joint {
            Joint::Colon | Joint::Arrow if self.slot.key_quote.is_some() && quote.mark != b'`' => {
                is_secret_member(self.key.kind, value)
            }
            Joint::Tuple | Joint::ListOfTwo if !b")]}".contains(&self.stretch.byte(behind)) => {
                false
            }
            Joint::ListedFlag if value.starts_with(b"-") || self.stretch.byte(behind) == b':' => {
                false
            }
            // In "pass `--flag`" the key is a verb.
            Joint::Space if self.key.kind == KeyKind::Doubtful => looks::is_random(value),
            Joint::ListOfTwo if self.key.kind == KeyKind::Added && looks::is_any_number(value) => {
                true
            }
            Joint::ListOfTwo | Joint::Space if !self.is_password_constant() => {
                self.is_secret_literal(value) && looks::is_no_word(without_scheme(value))
            }
            _ if string.is_closed => self.is_secret_literal(value),
            // A message that was cut ends in the middle of its string.
            _ => string.range.end == self.stretch.len() && self.is_secret_literal(value),
        };
        is_secret.then_some(string.range)
    }

    /// SQL's `PASSWORD 'secret'`, and `define('DB_PASSWORD', 'secret')`.
    fn is_password_constant(&self) -> bool {
        self.is_password() && self.key.is_upper_case()
    }

    /// In `print("password: ")` the quote behind the key closes a string, and opens none.
    fn opens_string(&self, quote: Quote, at: usize) -> bool {
        let stretch = self.stretch;
        match self.slot.key_quote.and_then(|at| stretch.quote_at(at)) {
            Some(key_quote) if key_quote.mark == b'"' && quote.mark == b'"' => {
                key_quote.level == quote.level
            }
            Some(_) => !stretch.is_structure(quote),
            None => {
                let goes_on_as_code = b" \n,;)]}+.".contains(&stretch.byte(at + 1));
                !stretch.is_structure(quote) && !goes_on_as_code
            }
        }
    }

    /// A string that is cut short ends where the string around it does, or with its line.
    fn quoted_text(&self, quote: Quote, mut start: usize) -> QuotedText {
        let stretch = self.stretch;
        let is_triple = stretch.rest(start).starts_with(&[quote.mark; 3])
            && stretch.quote_at(start + 1) == Some(quote)
            && stretch.quote_at(start + 2) == Some(quote)
            && !stretch.is_structure(quote);
        if is_triple {
            start += 2;
        }
        // In JSON, a line break was an escape, and is part of the value.
        let is_json = quote.mark == b'"' && self.slot.key_quote.is_some();
        let may_have_lines = is_json || is_triple || self.begins_private_key(start + 1);

        let mut end = start + 1;
        while end < stretch.len() && (may_have_lines || stretch.byte(end) != b'\n') {
            if let Some(other) = stretch.quote_at(end)
                && self.ends_string(quote, other)
            {
                return QuotedText {
                    range: start + 1..end,
                    is_closed: other == quote,
                };
            }
            end += 1;
        }
        QuotedText {
            range: start + 1..end,
            is_closed: false,
        }
    }

    fn begins_private_key(&self, at: usize) -> bool {
        self.stretch.rest(at).starts_with(b"-----BEGIN")
    }

    fn ends_string(&self, opening: Quote, other: Quote) -> bool {
        let is_no_deeper = other.mark == opening.mark && other.level <= opening.level;
        is_no_deeper || self.stretch.is_structure(other)
    }

    /// Whether a string is a secret where it may as well be a constant in source code.
    fn is_secret_literal(&self, value: &[u8]) -> bool {
        if !is_secret_member(self.key.kind, value) || looks::has_mask(value) {
            return false;
        }
        if value.len() >= looks::MAX_NAME_BYTES {
            return true;
        }
        if looks::is_template(value) || looks::is_common_word(value) || looks::is_location(value) {
            return false;
        }
        // `const API_KEY = "x-api-key"` gives a name, and `password: "Enter your password"` a label.
        if looks::is_wording(value) && self.repeats_key(value) {
            return false;
        }
        if self.is_password() || self.is_variable() {
            return value.iter().any(u8::is_ascii_alphanumeric);
        }
        let credential = without_scheme(value);
        if self.key.kind == KeyKind::Token && credential.contains(&b' ') {
            return false;
        }
        let is_long_word = credential.len() >= 2 * MIN_TOKEN_BYTES && looks::is_wording(credential);
        is_long_word || looks::is_no_word(credential) || self.is_long_number(credential)
    }

    /// The position behind the string that opens at `start`, if one does and is closed.
    pub(super) fn string_end(&self, start: usize) -> Option<usize> {
        let quote = self.stretch.quote_at(start)?;
        if !self.opens_string(quote, start) {
            return None;
        }
        let string = self.quoted_text(quote, start);
        string.is_closed.then_some(string.range.end + 1)
    }

    /// A number that is the whole value of a member, if it is a secret.
    pub(super) fn member_number(&self, start: usize) -> Option<Secret> {
        let stretch = self.stretch;
        let secret = self.number(start)?;
        let ends_member = b",}".contains(&stretch.byte(stretch.skip_space(secret.range.end)));
        (ends_member || self.key.kind == KeyKind::Added).then_some(secret)
    }

    /// The number at `start`, if it is a secret.
    pub(super) fn number(&self, start: usize) -> Option<Secret> {
        let range = start..self.stretch.skip(start, looks::is_number_byte);
        let number = self.text(&range);
        let is_secret = match self.key.kind {
            KeyKind::Added => looks::is_any_number(number),
            _ => self.is_password() && self.is_long_number(number),
        };
        let goes_on_as_word = self.stretch.byte(range.end).is_ascii_alphabetic();
        if !is_secret || goes_on_as_word {
            return None;
        }
        Some(Secret {
            range,
            quote_to_copy: self.slot.key_quote,
        })
    }

    /// The text of an XML element.
    pub(super) fn element_text(&self, start: usize) -> Option<Range<usize>> {
        let stretch = self.stretch;
        let start = stretch.skip_space(start);
        let (start, closer) = match stretch.behind(start, "<![CDATA[") {
            Some(inside) => (inside, "]]>"),
            None => (start, "</"),
        };
        let end = stretch.skip(start, |byte| {
            byte != closer.as_bytes()[0] && !b"\n\"".contains(&byte)
        });
        stretch.behind(stretch.skip_space(end), closer)?;

        let value = self.text(&(start..end)).trim_ascii_end();
        self.is_secret_literal(value)
            .then_some(start..start + value.len())
    }
}
