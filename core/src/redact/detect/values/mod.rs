//! Reads the value in a key's slot: where it ends, and whether it is a secret.
//!
//! The surer the notation, the less the value has to show. In a JSON member or a line of an env
//! file nearly anything is a secret. In the middle of a sentence only what is no word is.
//!
//! `quoted` reads strings, and `lists` several. `bare` finds the end of any other value, and `verdict` judges it.

mod bare;
mod lists;
mod quoted;
mod verdict;

use std::ops::Range;

use super::finding::Secret;
use super::keys::{Key, KeyKind};
use super::looks;
use super::notation::{Joint, Slot};
use super::stretch::Stretch;
use super::words::{WordsBackwards, first_run, is_one_of};
use crate::names::MASK;

/// What `Debug` and its likes put around a string. Any other capitalised name may be a constructor.
const WRAPPERS: [&str; 15] = [
    "Some",
    "Ok",
    "Number",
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
/// A shorter number is a count or a constant.
const MIN_PIN_DIGITS: usize = 4;
const MIN_TOKEN_BYTES: usize = 6;

/// The secrets in a slot. Only a list has more than one.
pub(super) fn secrets_in(stretch: &Stretch, key: &Key<'_>, slot: Slot) -> Vec<Secret> {
    let reader = ValueReader { stretch, key, slot };
    if let Some(word) = reader.word_with_brackets() {
        return vec![word.into()];
    }
    let start = reader.skip_wrappers();

    if let Some(first_item) = reader.first_item(start) {
        let secrets = reader.list(first_item);
        if !secrets.is_empty() {
            return secrets;
        }
    }
    let secret = if slot.joint == Joint::Element {
        reader.element_text(start).map(Secret::from)
    } else if stretch.quote_at(start).is_some() {
        reader.string(start).map(Secret::from)
    } else if reader.takes_quoted_number() {
        reader.member_number(start)
    } else {
        reader.bare_value(start).map(Secret::from)
    };
    secret.into_iter().collect()
}

/// Whether the value of a log field is a secret. It may be a number or a flag, made into text.
pub(super) fn is_secret_field(kind: KeyKind, value: &[u8]) -> bool {
    let is_short_number = looks::is_number(value) && value.len() < MIN_PIN_DIGITS;
    let is_count = is_short_number && kind != KeyKind::Added;
    let is_absent = is_one_of(value, &["None", "true", "false"]);
    !is_count && !is_absent && is_secret_member(kind, value)
}

/// Whether a value is a secret where it is surely data, as in a JSON member.
fn is_secret_member(kind: KeyKind, value: &[u8]) -> bool {
    if kind == KeyKind::Added {
        // A routine has a variable in a secret's place.
        return !value.is_empty() && !matches!(value, [b'$', b'{', .., b'}']);
    }
    let credential = without_scheme(value);
    if looks::is_placeholder(credential) || looks::is_version(value) {
        return false;
    }
    match kind {
        KeyKind::Doubtful => looks::is_no_word(credential) && !looks::has_mask(value),
        KeyKind::Unlikely => looks::is_random(value),
        // This is an option of JavaScript's `fetch`.
        _ => value != b"same-origin",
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

impl ValueReader<'_> {
    fn text(&self, range: &Range<usize>) -> &[u8] {
        &self.stretch.bytes()[range.clone()]
    }

    fn is_password(&self) -> bool {
        matches!(
            self.key.kind,
            KeyKind::Added | KeyKind::Password | KeyKind::Passphrase
        )
    }

    /// Whether it is `"key": value`, as in JSON.
    fn is_member(&self) -> bool {
        self.slot.key_quote.is_some() && self.slot.joint == Joint::Colon
    }

    /// Whether a number here may be JSON's, so that its mask needs quotes.
    fn takes_quoted_number(&self) -> bool {
        let is_pair = matches!(self.slot.joint, Joint::Tuple | Joint::ListOfTwo);
        self.is_member() || (is_pair && self.key.kind == KeyKind::Added)
    }

    /// Passes `Some(`, `Optional[`, the `b` of `b"…"` and their likes.
    fn skip_wrappers(&self) -> usize {
        let stretch = self.stretch;
        let mut at = self.slot.start;
        for _ in 0..MAX_WRAPPERS {
            let rest = looks::sample_of(stretch.rest(at));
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
        if self.key.kind == KeyKind::Added {
            return is_type;
        }
        if !is_type || self.stretch.quote_at(inside).is_none() {
            return false;
        }
        let rest = looks::sample_of(self.stretch.rest(inside + 1));
        let held = first_run(rest, |byte| byte != b'"' && byte != b'\'');
        looks::names_credential(name) || looks::is_random(held)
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
        let least_digits = if self.is_password() {
            MIN_PIN_DIGITS
        } else {
            2 * MIN_TOKEN_BYTES
        };
        looks::is_number(value) && value.len() >= least_digits
    }

    /// `DB_PASS=…`, as an env file or a shell has it.
    fn is_variable(&self) -> bool {
        self.slot.joint == Joint::Equals && self.key.is_upper_case()
    }
}
