//! Whether a word without quotes is a secret, or a part of source code or of a sentence.

use std::ops::Range;

use super::{MIN_PIN_DIGITS, MIN_TOKEN_BYTES, ValueReader, is_secret_member};
use crate::redact::detect::keys::KeyKind;
use crate::redact::detect::looks;
use crate::redact::detect::notation::Joint;

impl ValueReader<'_> {
    pub(super) fn is_secret_word(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        if self.key.kind == KeyKind::Added && looks::is_any_number(value) {
            return self.slot.joint != Joint::Space;
        }
        let is_beyond_doubt = value.len() >= looks::MAX_NAME_BYTES;
        if self.is_code(range) || !is_secret_member(self.key.kind, value) {
            return false;
        }
        if looks::has_mask(value) || looks::is_common_word(value) || looks::is_location(value) {
            return false;
        }
        // A test runner prints `PASS: TestLogin2`.
        if self.key.name == b"PASS" && self.slot.joint == Joint::Colon {
            return looks::is_random(value);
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
            Joint::Colon | Joint::Arrow if self.is_word_in_record(range) => true,
            _ => looks::is_no_word(value) && !self.is_in_statement(range),
        }
    }

    /// `{user: ann, password: swordfish}`. A variable there would say what it holds.
    fn is_word_in_record(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        let is_word = value.len() >= MIN_TOKEN_BYTES && value.iter().all(u8::is_ascii_lowercase);
        let goes_on = self.stretch.rest(range.end);
        let ends_member = matches!(goes_on, [] | [b',' | b'}' | b']' | b')' | b'\n' | b'"', ..]);
        // Go has only spaces, and none behind the colon.
        let is_of_go = self.stretch.byte(range.start - 1) == b':';
        self.is_password()
            && is_word
            && !looks::names_credential(value)
            && (ends_member || is_of_go)
    }

    /// Whether the value is a name, and the punctuation of source code follows it.
    fn is_in_statement(&self, range: &Range<usize>) -> bool {
        let value = self.text(range);
        let next = self.stretch.byte(range.end);
        if !b",;)".contains(&next) || !looks::is_numbered_name_or_type(value) {
            return false;
        }
        // A log has `password: hunter2, user: ann` too.
        !self.is_password() || next == b';' || (self.slot.begins_line && !looks::has_digit(value))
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
        if looks::is_member_access(value) && !is_random {
            return true;
        }
        if self.is_password() && !value.starts_with(b"[") && looks::is_beyond_code(value) {
            return false;
        }
        let has_no_space = self.stretch.byte(range.start - 1) != b' ';
        looks::begins_expression(rest) || (has_no_space && looks::begins_minified_code(rest))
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
        if is_sure && looks::has_digit(value) && looks::is_no_word(value) {
            return true;
        }
        let is_setting = is_variable || self.slot.is_at_margin;
        is_sure
            && is_setting
            && self.fills_line(range)
            && !looks::names_credential(value)
            && value.len() >= MIN_PIN_DIGITS
    }

    /// Whether the key and the value are all of their line, as in YAML or an INI file.
    fn fills_line(&self, range: &Range<usize>) -> bool {
        let stretch = self.stretch;
        let next = stretch.skip_blanks(range.end);
        let has_comment = next > range.end && stretch.byte(next) == b'#';
        let ends_string = stretch.byte(range.end) == b'"';
        let ends_line = b"\r\n".contains(&stretch.byte(next)) || ends_string || has_comment;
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
