//! Reads the value in a key's slot: where it ends, and whether it is a secret.
//!
//! The surer the notation, the less the value has to show. In a JSON member or a line of an env
//! file nearly anything is a secret. In the middle of a sentence only what is no word is.

use std::ops::Range;

use super::finding::Secret;
use super::keys::{Key, KeyKind};
use super::looks;
use super::notation::{Joint, Slot};
use super::stretch::{Quote, Stretch};
use super::words::{WordsBackwards, first_run, is_one_of, last_run};
use crate::names::MASK;

/// What `Debug` and its likes put around a string. Any other capitalised name may be a constructor.
const WRAPPERS: [&str; 14] = [
    "Some",
    "Ok",
    "String",
    "Str",
    "Text",
    "Borrowed",
    "Owned",
    "Optional",
    "Secret",
    "SecretStr",
    "SecretString",
    "Sensitive",
    "Password",
    "Bearer",
];
const MAX_WRAPPERS: usize = 4;

/// What stands between `Authorization:` and the secret.
const SCHEMES: [&str; 10] = [
    "bearer",
    "basic",
    "token",
    "apikey",
    "api-key",
    "key",
    "bot",
    "negotiate",
    "ntlm",
    "ssws",
];
/// These are followed by a list of parameters.
const SCHEMES_WITH_PARAMETERS: [&str; 3] = ["digest", "oauth", "aws4-hmac-sha256"];

/// A shorter number is a count or a constant.
const MIN_PIN_DIGITS: usize = 4;
const MIN_TOKEN_BYTES: usize = 6;
const JUDGED_BYTES: usize = looks::MAX_NAME_BYTES + 32;

/// The secrets in a slot. Only a list has more than one.
pub(super) fn secrets_in(stretch: &Stretch, key: &Key<'_>, slot: Slot) -> Vec<Secret> {
    let reader = ValueReader { stretch, key, slot };
    let start = reader.skip_wrappers();

    if stretch.byte(start) == b'[' && stretch.quote_at(stretch.skip_space(start + 1)).is_some() {
        return reader.list_of_strings(start + 1);
    }
    let secret = if slot.joint == Joint::Element {
        reader.element_text(start).map(Secret::from)
    } else if stretch.quote_at(start).is_some() {
        reader.string(start).map(Secret::from)
    } else if slot.key_quote.is_some() && slot.joint == Joint::Colon {
        reader.number(start)
    } else {
        reader.bare_value(start).map(Secret::from)
    };
    secret.into_iter().collect()
}

/// Whether the value of a log field is a secret. It may be a number or a flag, made into text.
pub(super) fn is_secret_field(kind: KeyKind, value: &[u8]) -> bool {
    let is_count = looks::is_number(value) && value.len() < MIN_PIN_DIGITS;
    let is_absent = is_one_of(value, &["None", "true", "false"]);
    !is_count && !is_absent && is_secret_member(kind, value)
}

/// Whether a value is a secret where it is surely data, as in a JSON member.
fn is_secret_member(kind: KeyKind, value: &[u8]) -> bool {
    let credential = without_scheme(value);
    if looks::is_placeholder(credential) || looks::is_version(value) {
        return false;
    }
    match kind {
        KeyKind::Doubtful => looks::is_no_word(credential) && !looks::has_mask(value),
        KeyKind::Unlikely => looks::is_random(value),
        _ => true,
    }
}

fn without_scheme(value: &[u8]) -> &[u8] {
    let scheme = first_run(value, |byte| byte != b' ');
    match value.get(scheme.len() + 1..) {
        Some(credential) if is_one_of(scheme, &SCHEMES) => credential,
        _ => value,
    }
}

struct ValueReader<'a> {
    stretch: &'a Stretch,
    key: &'a Key<'a>,
    slot: Slot,
}

/// The inside of a pair of quotes.
struct QuotedText {
    range: Range<usize>,
    is_closed: bool,
}

impl ValueReader<'_> {
    fn text(&self, range: &Range<usize>) -> &[u8] {
        &self.stretch.bytes()[range.clone()]
    }

    fn is_password(&self) -> bool {
        matches!(self.key.kind, KeyKind::Password | KeyKind::Passphrase)
    }

    /// Passes `Some(`, `Optional[`, the `b` of `b"…"` and their likes.
    fn skip_wrappers(&self) -> usize {
        let stretch = self.stretch;
        let mut at = self.slot.start;
        for _ in 0..MAX_WRAPPERS {
            let rest = stretch.rest(at);
            let rest = &rest[..rest.len().min(looks::MAX_NAME_BYTES)];
            let name = first_run(rest, |byte| byte.is_ascii_alphabetic());
            let end = at + name.len();

            if is_one_of(name, &["b", "r", "u"]) && stretch.quote_at(end).is_some() {
                return end;
            }
            // Go prints a header as `Key:[value]`.
            let is_go_list = name.is_empty() && stretch.before(at).ends_with(b":");
            if is_go_list
                && stretch.byte(at) == b'['
                && stretch.byte(at + 1).is_ascii_alphanumeric()
            {
                return stretch.behind(at, MASK).map_or(at + 1, |_| at);
            }
            if !matches!(stretch.byte(end), b'(' | b'[') {
                break;
            }
            let inside = stretch.skip_space(end + 1);
            if !is_one_of(name, &WRAPPERS) && !self.is_own_type_around_secret(name, inside) {
                break;
            }
            at = inside;
        }
        at
    }

    /// An application's own type, as in `ApiKey("…")`, is known by its name or by what it holds.
    fn is_own_type_around_secret(&self, name: &[u8], inside: usize) -> bool {
        let is_type = name.first().is_some_and(u8::is_ascii_uppercase);
        if !is_type || self.stretch.quote_at(inside).is_none() {
            return false;
        }
        let rest = self.stretch.rest(inside + 1);
        let rest = &rest[..rest.len().min(looks::MAX_NAME_BYTES)];
        let held = first_run(rest, |byte| byte != b'"' && byte != b'\'');
        looks::names_credential(name) || looks::is_random(held)
    }

    fn list_of_strings(&self, mut at: usize) -> Vec<Secret> {
        let mut secrets = Vec::new();
        while let Some(secret) = self.string(self.stretch.skip_space(at)) {
            let next = self.stretch.skip_space(secret.end + 1);
            // In source code, a function such as `getSecret` may have a list of routes.
            if self.slot.key_quote.is_none() && without_scheme(self.text(&secret)).contains(&b' ') {
                break;
            }
            secrets.push(secret.into());
            if self.stretch.byte(next) != b',' {
                break;
            }
            at = next + 1;
        }
        secrets
    }

    /// The secret in the string whose opening quote is at `start`.
    fn string(&self, start: usize) -> Option<Range<usize>> {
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
            Joint::ListOfTwo | Joint::Space if !self.is_sql_password(quote) => {
                self.is_secret_literal(value) && looks::is_no_word(without_scheme(value))
            }
            _ if string.is_closed => self.is_secret_literal(value),
            // A message that was cut ends in the middle of its string.
            _ => string.range.end == self.stretch.len() && self.is_secret_literal(value),
        };
        is_secret.then_some(string.range)
    }

    /// `PASSWORD 'secret'` and `IDENTIFIED BY 'secret'`.
    fn is_sql_password(&self, quote: Quote) -> bool {
        self.slot.joint == Joint::Space
            && self.is_password()
            && self.key.is_upper_case()
            && quote.mark == b'\''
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
        if self.is_password() {
            return value.iter().any(u8::is_ascii_alphanumeric);
        }
        let credential = without_scheme(value);
        if self.key.kind == KeyKind::Token && credential.contains(&b' ') {
            return false;
        }
        let is_long_word = credential.len() >= 2 * MIN_TOKEN_BYTES && looks::is_wording(credential);
        is_long_word || looks::is_no_word(credential) || self.is_long_number(credential)
    }

    /// Whether a value has the key's own last letters in it, as a word.
    fn repeats_key(&self, value: &[u8]) -> bool {
        let Some(key_word) = WordsBackwards::of(self.key.name).next() else {
            return false;
        };
        let is_sentence = value.contains(&b' ');
        let mut candidates =
            WordsBackwards::of(value).take(if is_sentence { usize::MAX } else { 1 });
        candidates.any(|word| word.eq_ignore_ascii_case(key_word))
    }

    fn is_long_number(&self, value: &[u8]) -> bool {
        let least_digits = match self.key.kind {
            KeyKind::Password | KeyKind::Passphrase => MIN_PIN_DIGITS,
            _ => 2 * MIN_TOKEN_BYTES,
        };
        looks::is_number(value) && value.len() >= least_digits
    }

    /// A password that a JSON member has as a number.
    fn number(&self, start: usize) -> Option<Secret> {
        let stretch = self.stretch;
        let range = start..stretch.skip(start, |byte| byte.is_ascii_digit());
        let ends_member = b",}".contains(&stretch.byte(stretch.skip_space(range.end)));
        if !self.is_password() || !ends_member || !self.is_long_number(self.text(&range)) {
            return None;
        }
        Some(Secret {
            range,
            quote_to_copy: self.slot.key_quote,
        })
    }

    /// The text of an XML element.
    fn element_text(&self, start: usize) -> Option<Range<usize>> {
        let stretch = self.stretch;
        let start = stretch.skip_space(start);
        let (start, closer) = match stretch.behind(start, "<![CDATA[") {
            Some(inside) => (inside, "]]>"),
            None => (start, "</"),
        };
        let end = stretch.skip(start, |byte| !b"<]\n\"".contains(&byte));
        stretch.behind(stretch.skip_space(end), closer)?;

        let value = self.text(&(start..end)).trim_ascii_end();
        self.is_secret_literal(value)
            .then_some(start..start + value.len())
    }

    /// A value without quotes.
    fn bare_value(&self, start: usize) -> Option<Range<usize>> {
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
        if !self.is_secret_word(&first_word) {
            return None;
        }
        if self.key.kind == KeyKind::Passphrase && self.slot.begins_line {
            return Some(start..self.line_end(start));
        }
        Some(self.whole_word(first_word))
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
        let name = first_run(&rest[..rest.len().min(looks::MAX_NAME_BYTES)], is_of_name);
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

        let punctuation: &[u8] = if self.is_variable() && self.slot.begins_line {
            b"\\;,"
        } else {
            b"\\;,)}]>.:"
        };
        let word = self.text(&(start..end));
        if looks::is_placeholder(word) {
            return end;
        }
        end - last_run(word, |byte| punctuation.contains(&byte)).len()
    }

    fn ends_word(&self, at: usize) -> bool {
        let stretch = self.stretch;
        let is_in_query = self.slot.joint == Joint::Query;
        match stretch.byte(at) {
            b'"' | b'\'' | b'`' => true,
            b'&' | b'#' | b'<' if is_in_query => true,
            b'%' if is_in_query => stretch.behind(at, "%26").is_some(),
            b'<' => stretch.byte(at + 1) == b'/',
            b';' | b'&' | b',' => self.begins_next_setting(at + 1),
            byte => byte.is_ascii_whitespace(),
        }
    }

    /// Whether `name=` follows, as in a connection string. A password may have `;` in it too.
    fn begins_next_setting(&self, at: usize) -> bool {
        let rest = self.stretch.rest(at);
        let rest = &rest[..rest.len().min(32)];
        let name = first_run(rest, |byte| {
            byte.is_ascii_alphabetic() || b"_ .".contains(&byte)
        });
        let is_assigned = matches!(rest.get(name.len()), Some(b'=' | b':'));
        !name.is_empty() && is_assigned && !(self.is_variable() && self.slot.begins_line)
    }

    /// `DB_PASS=…`, as an env file or a shell has it.
    fn is_variable(&self) -> bool {
        self.slot.joint == Joint::Equals && self.key.is_upper_case()
    }

    fn is_secret_word(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        let is_beyond_doubt = value.len() >= looks::MAX_NAME_BYTES;
        if self.is_code(range) || !is_secret_member(self.key.kind, value) {
            return false;
        }
        if looks::has_mask(value) || looks::is_common_word(value) || looks::is_location(value) {
            return false;
        }
        if is_beyond_doubt || matches!(self.key.kind, KeyKind::Doubtful | KeyKind::Unlikely) {
            return self.slot.joint != Joint::Space || looks::is_random(value);
        }
        if looks::is_number(value) {
            return self.slot.joint != Joint::Space && self.is_long_number(value);
        }

        match self.slot.joint {
            Joint::Query => true,
            Joint::Equals if self.is_variable() => true,
            Joint::Equals => !self.is_keyword_argument(range),
            Joint::Flag => !looks::is_wording(value) || self.is_plain_password(value),
            Joint::Space => self.is_secret_in_sentence(range),
            Joint::Colon | Joint::SpacedEquals if self.fills_line(range) => {
                looks::is_no_word(value) || self.is_plain_setting(value)
            }
            _ => looks::is_no_word(value) && !self.is_in_statement(range),
        }
    }

    /// Whether the value is a name, and the punctuation of source code follows it.
    fn is_in_statement(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        let next = self.stretch.byte(range.end);
        if !b",;)".contains(&next) || !looks::is_numbered_name_or_type(value) {
            return false;
        }
        // A log has `password: hunter2, user: ann` too.
        !self.is_password() || next == b';' || !looks::has_digit(value)
    }

    fn is_code(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        let rest = self.stretch.rest(range.start);
        // This is the first word of `<your key>`.
        if value.strip_prefix(b"<").is_some_and(looks::is_wording) {
            return true;
        }
        if self.is_variable() && !value.starts_with(b"$") {
            // A generated password has brackets too, but no quote follows them.
            let is_call = matches!(rest.get(value.len()), Some(b'"' | b'\''));
            return looks::begins_expression(rest) && (is_call || value.ends_with(b"()"));
        }
        let is_random = looks::is_random(value) && !looks::is_name(value);
        looks::begins_expression(rest) || (looks::is_member_access(value) && !is_random)
    }

    /// `connect(password=password)`, as against a log's `password=swordfish`.
    fn is_keyword_argument(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        if !value.iter().any(u8::is_ascii_alphanumeric) || value.len() < 3 {
            return true;
        }
        if !looks::is_name(value) {
            return false;
        }
        let is_in_call = b",)}".contains(&self.stretch.byte(range.end));
        let is_plain = looks::is_one_word(value) && !looks::names_credential(value);
        self.repeats_key(value) || (is_in_call && !(self.is_password() && is_plain))
    }

    fn is_plain_password(&self, value: &[u8]) -> bool {
        self.is_password() && !self.repeats_key(value) && value.len() >= MIN_PIN_DIGITS
    }

    /// `.netrc`, a Dockerfile and `redis.conf` have only a space, and so has every sentence.
    fn is_secret_in_sentence(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        if looks::is_random(value) {
            return true;
        }
        let is_variable = self.key.is_upper_case() && self.key.name.contains(&b'_');
        let is_sure = self.is_password() || (is_variable && self.slot.begins_line);
        is_sure && looks::has_digit(value) && looks::is_no_word(value)
    }

    /// Whether the key and the value are all of their line, as in YAML or an INI file.
    fn fills_line(&self, range: &Range<usize>) -> bool {
        let stretch = self.stretch;
        let next = stretch.skip_blanks(range.end);
        let has_comment = next > range.end && stretch.byte(next) == b'#';
        let ends_line = b"\r\n\"".contains(&stretch.byte(next)) || has_comment;
        let is_passphrase = self.key.kind == KeyKind::Passphrase && self.slot.begins_line;
        // A logger puts its time and level before the key.
        let is_logged = self.slot.joint == Joint::Colon && self.is_password();
        (ends_line || is_passphrase) && (self.slot.begins_line || is_logged)
    }

    /// Whether words that fill a line are a setting's value, and not a type or a variable.
    fn is_plain_setting(&self, value: &[u8]) -> bool {
        if !looks::is_wording(value) && !looks::is_name(value) || self.repeats_key(value) {
            return false;
        }
        let is_identifier = looks::is_name(value);
        if !self.is_password() {
            let is_of_variable = self.key.is_upper_case() && self.slot.joint == Joint::Colon;
            return (is_of_variable || !is_identifier) && value.len() >= MIN_TOKEN_BYTES;
        }
        if self.slot.joint == Joint::SpacedEquals {
            // Source code is indented, and its variables have more than one word or name their use.
            let is_plain = looks::is_one_word(value) && !looks::names_credential(value);
            return !is_identifier || (self.slot.is_at_margin && is_plain);
        }
        let has_capital = value.iter().any(u8::is_ascii_uppercase);
        !has_capital || (looks::is_one_word(value) && !looks::names_credential(value))
    }
}
