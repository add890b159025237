//! Which keys name a credential, and how surely.

use std::ops::Range;

use super::stretch::Stretch;
use super::words::{
    Spelling, WordsBackwards, ends_in_letters, ends_in_one_of, first_run, is_one_of,
    is_significant, last_run,
};

/// No more of a key than this is looked at, on either side of its anchor.
const MAX_KEY_BYTES: usize = 64;

/// The name of every credential ends in one of these.
const LAST_LETTERS: [&str; 19] = [
    "word", "passwd", "phrase", "code", "pass", "pwd", "pw", "pat", "secret", "token", "key",
    "auth", "zation", "cookie", "tial", "tials", "sig", "ture", "by",
];

const PASSWORD_ENDINGS: [&str; 5] = ["password", "passwd", "passcode", "secret", "identifiedby"];

/// Before `key`, these make it a credential.
const SECRET_KEY_KINDS: [&str; 15] = [
    "api",
    "secret",
    "private",
    "access",
    "account",
    "auth",
    "signing",
    "encryption",
    "master",
    "license",
    "subscription",
    "shared",
    "service_role",
    "admin",
    "deploy",
];

/// Before `key`, these show that it is none, even if its value looks random.
const HARMLESS_KEY_KINDS: [&str; 16] = [
    "public",
    "pub",
    "publishable",
    "site",
    "host",
    "gpg",
    "primary",
    "foreign",
    "partition",
    "sort",
    "cache",
    "idempotency",
    "object",
    "row",
    "storage",
    "project",
];

/// Before `token`, these make it a place in a list, a handle, or a piece of text.
const HARMLESS_TOKEN_KINDS: [&str; 50] = [
    "page",
    "paging",
    "pagination",
    "next",
    "prev",
    "previous",
    "continuation",
    "continue",
    "cursor",
    "forward",
    "backward",
    "scroll",
    "skip",
    "delta",
    "sync",
    "resume",
    "progress",
    "done",
    "result",
    "cancel",
    "cancellation",
    "idempotency",
    "request",
    "change",
    "lock",
    "start",
    "starting",
    "end",
    "first",
    "last",
    "current",
    "stop",
    "max",
    "min",
    "per",
    "input",
    "output",
    "bos",
    "eos",
    "pad",
    "unk",
    "sep",
    "cls",
    "mask",
    "special",
    "design",
    "unexpected",
    "expected",
    "base",
    "quote",
];

/// Before `pass`, these make it a round of work, or the passing of a test.
const HARMLESS_PASS_KINDS: [&str; 22] = [
    "first", "second", "third", "last", "next", "final", "single", "multi", "one", "two", "render",
    "compute", "shadow", "forward", "backward", "low", "high", "by", "proxy", "should", "must",
    "all",
];

/// These may follow a credential's name, as in `API_KEY_PROD`.
const SUFFIXES: [&str; 20] = [
    "prod",
    "production",
    "dev",
    "development",
    "staging",
    "test",
    "live",
    "local",
    "old",
    "new",
    "primary",
    "secondary",
    "value",
    "string",
    "data",
    "base",
    "confirm",
    "confirmation",
    "plain",
    "raw",
];

/// What a key says about its value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum KeyKind {
    /// The user has named it. It is like a password, and any number under it is a secret too.
    Added,
    /// Anything can be the secret, even a plain word or a number.
    Password,
    /// The same, and it may have spaces.
    Passphrase,
    /// A machine made the secret. Parsers use the same word for other things.
    Token,
    /// The secret follows the name of a scheme, such as `Bearer`.
    Authorization,
    /// The secret is a whole line of names and values.
    Cookie,
    /// The key often has another meaning, so the value must be no word.
    Doubtful,
    /// The key mostly has another meaning, so the value must look random.
    Unlikely,
}

/// A credential's key in a text.
pub(super) struct Key<'a> {
    pub(super) name: &'a [u8],
    /// The name with the words before it. In `API key` and `next page token` they say what it is.
    phrase: &'a [u8],
    pub(super) kind: KeyKind,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Key<'_> {
    /// Whether it is written as the variables of an environment are.
    pub(super) fn is_upper_case(&self) -> bool {
        !self.name.iter().any(u8::is_ascii_lowercase)
    }

    pub(super) fn is_among(&self, keys: &[Spelling]) -> bool {
        is_among(keys, self.name, self.phrase)
    }

    /// What a row calls the rule. With `!` for `key:`, it is the exemption for this key.
    pub(super) fn rule_name(&self) -> String {
        format!("key:{}", String::from_utf8_lossy(last_part(self.name)))
    }
}

/// Which names count.
#[derive(Clone, Copy)]
pub(super) enum KeyNames<'a> {
    Usual,
    Added(&'a [Spelling]),
}

impl KeyNames<'_> {
    /// The key that an anchor is part of.
    pub(super) fn key_at(self, stretch: &Stretch, anchor: Range<usize>) -> Option<Key<'_>> {
        let end = name_end(stretch.bytes(), anchor)?;
        let before = &stretch.bytes()[end.saturating_sub(2 * MAX_KEY_BYTES)..end];
        let word = last_run(before, is_name_byte);
        let dashes = first_run(word, |byte| byte == b'-' || byte == b'.').len();
        let name = &word[dashes..];

        let mut phrase = name;
        if dashes == 0 {
            phrase = last_run(before, |byte| is_name_byte(byte) || b" [".contains(&byte));
        }
        let is_in_query = matches!(before[..before.len() - word.len()], [.., b'?' | b'&']);
        Some(Key {
            name,
            phrase,
            kind: self.kind_of(name, phrase, is_in_query)?,
            start: end - name.len(),
            end,
        })
    }

    /// The key for a name that stands alone, as that of a log field does.
    pub(super) fn key_named(self, name: &[u8]) -> Option<Key<'_>> {
        Some(Key {
            name,
            phrase: name,
            kind: self.kind_of(name, name, false)?,
            start: 0,
            end: name.len(),
        })
    }

    fn kind_of(self, name: &[u8], phrase: &[u8], is_in_query: bool) -> Option<KeyKind> {
        match self {
            // Our own attributes hold counts and names, whatever their last word is.
            Self::Added(_) if name.starts_with(b"mcp_trace.") => None,
            Self::Added(keys) => is_among(keys, name, phrase).then_some(KeyKind::Added),
            Self::Usual if is_in_query => default_kind(phrase).or_else(|| kind_in_query(name)),
            Self::Usual => default_kind(phrase),
        }
    }
}

/// Whether one of the keys is the whole of a name, of its part behind a dot, or of its phrase.
fn is_among(keys: &[Spelling], name: &[u8], phrase: &[u8]) -> bool {
    let spellings = [name, last_part(name), phrase];
    keys.iter()
        .any(|key| spellings.iter().any(|spelling| key.is_all_of(spelling)))
}

fn last_part(name: &[u8]) -> &[u8] {
    last_run(name, |byte| byte != b'.')
}

fn is_name_byte(byte: u8) -> bool {
    is_significant(byte) || matches!(byte, b'_' | b'-' | b'.')
}

/// Where the name ends that an anchor is part of. `None` if it is too long for a key.
fn name_end(text: &[u8], anchor: Range<usize>) -> Option<usize> {
    // The `=` of `sig=` is part of the anchor, and not of the name.
    if text[anchor.end - 1] == b'=' {
        return Some(anchor.end - 1);
    }
    let behind = &text[anchor.end..text.len().min(anchor.end + MAX_KEY_BYTES)];
    let rest = first_run(behind, |byte| byte.is_ascii() && is_name_byte(byte));
    if rest.len() == MAX_KEY_BYTES {
        return None;
    }
    let punctuation = last_run(rest, |byte| byte == b'-' || byte == b'.');
    Some(anchor.end + rest.len() - punctuation.len())
}

/// Whether an anchor may be part of a key, in a text whose escapes have not been undone.
pub(super) fn may_be_key(text: &[u8], anchor: Range<usize>) -> bool {
    let Some(end) = name_end(text, anchor.clone()) else {
        return false;
    };
    // Source code calls these names, passes them on, and takes them apart.
    let is_given_string = matches!(text[end..], [b'(', b'"' | b'\'' | b'\\', ..]);
    if matches!(text.get(end), Some(b'(' | b')' | b';' | b',' | b'.')) && !is_given_string {
        return false;
    }
    let mut name = &text[anchor.start..end];
    if !name.iter().all(u8::is_ascii_lowercase) {
        name = without_suffixes(name);
    }
    let singular = name
        .strip_suffix(b"s")
        .or(name.strip_suffix(b"S"))
        .unwrap_or(name);
    if !ends_in_one_of(name, &LAST_LETTERS) && !ends_in_one_of(singular, &LAST_LETTERS) {
        return is_variable_named_credential_first(name);
    }

    let before = &text[anchor.start.saturating_sub(MAX_KEY_BYTES)..anchor.start];
    let is_flag = last_run(before, is_name_byte).contains(&b'-') || before.ends_with(b"-");
    if !is_flag && goes_on_as_sentence(&text[end..]) {
        return false;
    }
    let phrase = last_run(before, |byte| is_name_byte(byte) || byte == b' ');
    // `&` may be written `\u0026`, and `=` as an escape too.
    let is_in_query = matches!(before, [.., b'?' | b'&'] | [.., b'2', b'6'])
        && matches!(text.get(end), Some(b'=' | b'\\' | b'%'));
    let is_signature = ends_in_one_of(&text[..end], &["signature"]);
    // The end of an escape, such as the `n` of `\n`, looks like the beginning of the name here.
    let is_behind_escape = !phrase.contains(&b' ')
        && matches!(
            before[..before.len() - phrase.len()],
            [.., b'\\' | b'[' | b';']
        );
    if is_in_query || is_signature || is_behind_escape {
        return true;
    }

    if name == b"key" {
        // The commonest anchor by far, so it is spared the other questions.
        return kind_of_key(phrase).is_some();
    }
    match default_kind(&text[anchor.start - phrase.len()..end]) {
        // Python's `pass` has nothing behind it.
        Some(KeyKind::Doubtful) => !text[end..].starts_with(b"\\n"),
        kind => kind.is_some(),
    }
}

/// Whether a plain word follows, which only a flag takes for its value.
fn goes_on_as_sentence(behind_name: &[u8]) -> bool {
    let Some(rest) = behind_name.strip_prefix(b" ") else {
        return false;
    };
    let word = first_run(rest, |byte| byte.is_ascii_lowercase());
    let leads_to_value = is_one_of(word, &["is", "value"]);
    !word.is_empty() && !leads_to_value && rest.get(word.len()) == Some(&b' ')
}

/// A name up to the end of its last word that is none of [`SUFFIXES`].
fn without_suffixes(name: &[u8]) -> &[u8] {
    let mut words = WordsBackwards::of(name);
    while let Some(word) = words.next() {
        // `b` is what is left of `b64`.
        if !is_one_of(word, &SUFFIXES) && !is_one_of(word, &["b"]) {
            return &name[..words.rest.len() + word.len()];
        }
    }
    name
}

fn default_kind(phrase: &[u8]) -> Option<KeyKind> {
    let name = without_suffixes(phrase);
    let has_suffix = phrase[name.len()..].iter().any(u8::is_ascii_alphabetic);
    let Some(kind) = kind_by_last_words(name) else {
        return kind_by_other_words(name);
    };

    // kubectl's `client-key-data` is a private key, but `key_value` is a pair.
    if has_suffix && kind != KeyKind::Unlikely {
        return Some(KeyKind::Doubtful);
    }
    Some(kind)
}

/// The kind of a plural such as `API_KEYS`, or of a variable such as `TOKEN_GITHUB`.
fn kind_by_other_words(name: &[u8]) -> Option<KeyKind> {
    if ends_in_one_of(name, &["passwords", "secrets"]) {
        return Some(KeyKind::Doubtful);
    }
    for plural in ["keys", "tokens"] {
        if ends_in_one_of(name, &[plural])
            && ends_in_secret_kind(&name[..name.len() - plural.len()])
        {
            return Some(KeyKind::Doubtful);
        }
    }
    is_variable_named_credential_first(last_run(name, is_name_byte)).then_some(KeyKind::Unlikely)
}

fn is_variable_named_credential_first(name: &[u8]) -> bool {
    let beginnings: [&[u8]; 3] = [b"TOKEN_", b"SECRET_", b"PASSWORD_"];
    let only_describes = [
        "_id", "_url", "_uri", "_arn", "_name", "_hash", "_address", "_file", "_path",
    ];
    beginnings
        .iter()
        .any(|beginning| name.starts_with(beginning))
        && !ends_in_one_of(name, &only_describes)
}

fn ends_in_secret_kind(before: &[u8]) -> bool {
    let punctuation = last_run(before, |byte| !is_significant(byte));
    ends_in_one_of(
        &before[..before.len() - punctuation.len()],
        &SECRET_KEY_KINDS,
    )
}

fn kind_by_last_words(name: &[u8]) -> Option<KeyKind> {
    if ends_in_one_of(name, &["key"]) {
        return kind_of_key(&name[..name.len() - "key".len()]);
    }
    if ends_in_one_of(name, &["token"]) {
        return kind_of_token(&name[..name.len() - "token".len()]);
    }
    let ends_in = |letters: &&str| ends_in_letters(name, letters);
    // Helm's `existingSecret` names one.
    if ends_in(&"existingsecret") {
        return None;
    }
    if PASSWORD_ENDINGS.iter().any(ends_in) {
        return Some(KeyKind::Password);
    }
    if ends_in(&"passphrase") {
        return Some(KeyKind::Passphrase);
    }
    if ends_in(&"authorization") {
        return Some(KeyKind::Authorization);
    }

    let mut words = WordsBackwards::of(name);
    let last = words.next()?.to_ascii_lowercase();
    let previous = words.next();
    let is_alone = previous.is_none() || words.rest.ends_with(b" ");
    match last.as_slice() {
        b"pass" if previous.is_some_and(|word| is_one_of(word, &HARMLESS_PASS_KINDS)) => None,
        b"pass" if last_run(name, is_name_byte).len() == last.len() => Some(KeyKind::Doubtful),
        b"pass" | b"pwd" | b"pw" => Some(KeyKind::Password),
        b"pgpass" | b"dbpass" | b"sshpass" | b"requirepass" | b"masterauth" | b"storepass"
        | b"keypass" | b"dbpwd" => Some(KeyKind::Password),
        b"cookie" if is_alone || ends_in(&"setcookie") => Some(KeyKind::Cookie),
        b"credentials" if is_alone => Some(KeyKind::Token),
        b"cookie" | b"credential" | b"credentials" | b"auth" => Some(KeyKind::Doubtful),
        b"pat" => Some(KeyKind::Unlikely),
        _ => None,
    }
}

/// `before` is the part of the name before `token`.
fn kind_of_token(before: &[u8]) -> Option<KeyKind> {
    match WordsBackwards::of(before).next() {
        // .NET has this in the name of every assembly.
        _ if before.ends_with(b"PublicKey") => None,
        Some(word) if is_one_of(word, &HARMLESS_TOKEN_KINDS) => None,
        _ => Some(KeyKind::Token),
    }
}

/// `before` is the part of the name before `key`.
fn kind_of_key(before: &[u8]) -> Option<KeyKind> {
    if ends_in_secret_kind(before) {
        return Some(KeyKind::Token);
    }

    // Variables such as `STRIPE_KEY` are named after their service.
    let kind = WordsBackwards::of(before).next()?;
    let is_variable = before.ends_with(b"_") && kind.iter().all(u8::is_ascii_uppercase);
    let is_of_client = is_one_of(kind, &["client", "app", "consumer", "service", "functions"]);
    if (is_variable || is_of_client) && !is_one_of(kind, &HARMLESS_KEY_KINDS) {
        return Some(KeyKind::Unlikely);
    }
    None
}

/// These names are credentials only in the query of a URL.
fn kind_in_query(name: &[u8]) -> Option<KeyKind> {
    if ends_in_one_of(name, &["signature"]) || is_one_of(name, &["sig"]) {
        return Some(KeyKind::Doubtful);
    }
    if is_one_of(name, &["key", "code"]) {
        return Some(KeyKind::Unlikely);
    }
    None
}
