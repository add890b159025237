//! Where a value without quotes ends: a word, a header's line, or a block of YAML.

use std::ops::Range;

use super::{SCHEMES, ValueReader};
use crate::names::MASK;
use crate::redact::detect::keys::KeyKind;
use crate::redact::detect::looks;
use crate::redact::detect::notation::Joint;
use crate::redact::detect::words::{first_run, is_one_of, last_run};

/// These schemes are followed by a list of parameters.
const SCHEMES_WITH_PARAMETERS: [&str; 3] = ["digest", "oauth", "aws4-hmac-sha256"];
/// As much of a word as it takes to tell whether it is a name.
const JUDGED_BYTES: usize = looks::MAX_NAME_BYTES + 32;

impl ValueReader<'_> {
    /// A value without quotes.
    pub(super) fn bare_value(&self, start: usize) -> Option<Range<usize>> {
        if matches!(
            self.slot.joint,
            Joint::Tuple | Joint::ListOfTwo | Joint::ListedFlag | Joint::Declaration
        ) {
            return None;
        }
        if let Some(block) = self.yaml_block(start) {
            return Some(block);
        }
        if let Some(line) = self.header_with_parameters(start) {
            return Some(line);
        }

        // The beginning decides, so that the rest is read only if it is masked.
        let first_word = self.beginning_of_word(start);
        if is_one_of(self.text(&first_word), &SCHEMES) && self.stretch.byte(first_word.end) == b' '
        {
            return self.behind_scheme(first_word.end + 1);
        }
        if let Some(words) = self.words_of_passphrase(start) {
            return Some(words);
        }
        if !self.is_secret_word(&first_word) {
            return None;
        }
        if self.key.kind == KeyKind::Passphrase && self.slot.begins_line {
            return Some(start..self.line_end(start));
        }
        Some(self.whole_word(first_word))
    }

    /// An added key's value like `Tiger(12)kQ`, of which the rules for types and lists would leave a part.
    pub(super) fn word_with_brackets(&self) -> Option<Range<usize>> {
        let may_be_bare = !self.takes_quoted_number() && self.slot.joint != Joint::Element;
        if self.key.kind != KeyKind::Added || !may_be_bare || !self.has_brackets_of_its_own() {
            return None;
        }
        if self.stretch.behind(self.slot.start, MASK).is_some() {
            return None;
        }
        // A word does not begin with a bracket.
        let start = self.stretch.behind(self.slot.start, "[");
        self.bare_value(start.unwrap_or(self.slot.start))
    }

    /// Whether the value goes on behind its brackets, or never closes them.
    fn has_brackets_of_its_own(&self) -> bool {
        let rest = looks::sample_of(self.stretch.rest(self.slot.start));
        let word = first_run(rest, |byte| !b" \t\r\n,;&<>}\\\"'".contains(&byte));
        let Some(opener) = word.iter().position(|byte| b"([".contains(byte)) else {
            return false;
        };
        if let Some(closer) = word.iter().position(|byte| b")]".contains(byte)) {
            return word[closer..].iter().any(u8::is_ascii_alphanumeric);
        }

        // `[1 2]`, `Pair(1, 2)` and `Some(b"1")` are closed further on.
        let ends_at_space = self
            .stretch
            .byte(self.slot.start + word.len())
            .is_ascii_whitespace();
        let is_list = word.contains(&b'[');
        ends_at_space && !is_list && word[opener..].iter().any(u8::is_ascii_alphanumeric)
    }

    /// `password: correct horse battery`, as against a description of the password.
    fn words_of_passphrase(&self, start: usize) -> Option<Range<usize>> {
        let is_setting = match self.slot.joint {
            Joint::Colon => self.slot.begins_line,
            Joint::Equals | Joint::SpacedEquals => self.slot.is_at_margin,
            _ => false,
        };
        if !is_setting || !self.is_password() {
            return None;
        }
        let range = start
            ..self
                .stretch
                .skip(start, |byte| byte.is_ascii_lowercase() || byte == b' ');
        let words: Vec<_> = self.text(&range).split(|&byte| byte == b' ').collect();
        let describes = |word: &&[u8]| looks::is_common_word(word) || looks::names_credential(word);
        let ends_line = b"\r\n\"".contains(&self.stretch.byte(range.end));
        (ends_line && words.len() >= 3 && !words.iter().any(describes)).then_some(range)
    }

    fn behind_scheme(&self, start: usize) -> Option<Range<usize>> {
        if looks::begins_expression(self.stretch.rest(start)) {
            return None;
        }
        let range = self.beginning_of_word(start);
        let value = self.text(&range);
        let is_of_header = self.key.kind == KeyKind::Authorization
            && self.slot.joint != Joint::Space
            && !looks::is_common_word(value)
            && !looks::names_credential(value);
        let is_secret = is_of_header || looks::is_no_word(value);
        if !is_secret || looks::is_placeholder(value) || looks::has_mask(value) {
            return None;
        }
        Some(self.whole_word(range))
    }

    /// The whole of `Cookie: a=1; b=2` or `Authorization: Digest a=1, b=2`.
    fn header_with_parameters(&self, start: usize) -> Option<Range<usize>> {
        let stretch = self.stretch;
        let is_of_name = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        let rest = stretch.rest(start);
        let name = first_run(looks::sample_of(rest), is_of_name);
        let name_end = start + name.len();

        let has_parameters = match self.key.kind {
            KeyKind::Cookie => {
                !name.is_empty()
                    && stretch.byte(name_end) == b'='
                    && stretch.byte(name_end + 1).is_ascii_alphanumeric()
            }
            KeyKind::Authorization => {
                is_one_of(name, &SCHEMES_WITH_PARAMETERS) && stretch.byte(name_end) == b' '
            }
            _ => false,
        };
        if !has_parameters || self.slot.joint != Joint::Colon {
            return None;
        }
        Some(start..self.line_end(start))
    }

    /// The indented lines behind `key: |`.
    fn yaml_block(&self, start: usize) -> Option<Range<usize>> {
        let stretch = self.stretch;
        let is_sure = self.is_password() || self.key.kind == KeyKind::Token;
        if !is_sure || self.slot.joint != Joint::Colon || !b"|>".contains(&stretch.byte(start)) {
            return None;
        }
        let mut line_break = stretch.skip(start + 1, |byte| b"+-\r".contains(&byte));
        let key_indent = first_run(stretch.line_before(start), |byte| b" -".contains(&byte)).len();

        let mut block: Option<Range<usize>> = None;
        while line_break < stretch.len() && stretch.byte(line_break) == b'\n' {
            let text_start = stretch.skip_blanks(line_break + 1);
            if text_start - (line_break + 1) <= key_indent {
                break;
            }
            let end = self.line_end(text_start);
            block = Some(block.map_or(text_start, |block| block.start)..end);
            line_break = stretch.skip(end, |byte| byte == b'\r');
        }
        block.filter(|block| !looks::is_placeholder(self.text(block)))
    }

    /// The end of a line, or of the string that the key is in.
    fn line_end(&self, start: usize) -> usize {
        let stretch = self.stretch;
        let mut end = start;
        let mut is_in_quotes = false;
        while end < stretch.len() && !b"\r\n".contains(&stretch.byte(end)) {
            if let Some(quote) = stretch.quote_at(end) {
                // A header's parameter may be in quotes of its own.
                let opens_parameter = end > start && stretch.byte(end - 1) == b'=';
                if stretch.is_structure(quote) || !(is_in_quotes || opens_parameter) {
                    break;
                }
                is_in_quotes = !is_in_quotes;
            }
            end += 1;
        }
        end
    }

    /// A value without quotes, or as much of it as it takes to judge it.
    fn beginning_of_word(&self, start: usize) -> Range<usize> {
        start..self.word_end(start, start + JUDGED_BYTES)
    }

    fn whole_word(&self, beginning: Range<usize>) -> Range<usize> {
        beginning.start..self.word_end(beginning.start, usize::MAX)
    }

    /// Where a value without quotes ends, less the punctuation of the text around it.
    fn word_end(&self, start: usize, limit: usize) -> usize {
        let stretch = self.stretch;
        if let Some(end) = stretch.behind(start, MASK) {
            return end;
        }
        let mut end = start;
        while end < stretch.len().min(limit) && !self.ends_word(end) {
            end += 1;
        }

        let word = self.text(&(start..end));
        if looks::is_placeholder(word) {
            return end;
        }
        let less = |punctuation: &[u8]| {
            word.len() - last_run(word, |byte| punctuation.contains(&byte)).len()
        };
        let bare = less(b"\\;,)}]>.:");

        // With no bracket before it, a line's closing bracket is part of its secret.
        let line = stretch.line_before(self.key.start);
        let is_setting = self.slot.begins_line && !line.iter().any(|byte| b"([{<".contains(byte));
        if is_setting && (self.is_variable() || looks::is_no_word(&word[..bare])) {
            return start + less(b"\\;,");
        }
        start + bare
    }

    fn ends_word(&self, at: usize) -> bool {
        let stretch = self.stretch;
        let is_in_query = self.slot.joint == Joint::Query;
        match stretch.byte(at) {
            b'"' | b'\'' | b'`' => true,
            b'&' | b'#' | b'<' if is_in_query => true,
            b'%' if is_in_query => stretch.behind(at, "%26").is_some(),
            b'<' => stretch.byte(at + 1) == b'/',
            // Only a connection string has spaces in its names.
            b';' => self.begins_next_setting(at + 1, b"_. "),
            b'&' | b',' => self.begins_next_setting(at + 1, b"_."),
            byte => byte.is_ascii_whitespace(),
        }
    }

    /// Whether `name=` follows, as in a connection string. A password may have `;` in it too.
    fn begins_next_setting(&self, at: usize, signs_in_name: &[u8]) -> bool {
        let rest = self.stretch.rest(at);
        let rest = &rest[..rest.len().min(32)];
        let name = first_run(rest, |byte| {
            byte.is_ascii_alphabetic() || signs_in_name.contains(&byte)
        });
        let is_assigned = matches!(rest.get(name.len()), Some(b'=' | b':'));
        !name.is_empty() && is_assigned && !(self.is_variable() && self.slot.begins_line)
    }
}
