//! What a value looks like. Source code has the same keys as configuration, and only this tells
//! `password = read_password()` from `password = hunter2`.

use super::words::{WordsBackwards, ends_in_one_of, first_run, is_one_of, last_run};
use crate::names::MASK;

/// What languages, types and sentences put where a value could stand.
const COMMON_WORDS: &str = "null none nil undefined true false yes no on off self this new await \
    async function fn func lambda typeof return yield if not in is or and of to for from with as at \
    by a an the it that was will must can should may has been be are when type string str text bytes \
    byte bool boolean int integer number any unknown object void never symbol buffer char usize \
    optional required missing invalid expired empty unset set not-set found incorrect wrong denied \
    failed error changed hidden masked redacted filtered removed value option flag argument \
    parameter default include omit same-origin auto inherit enabled disabled ok pass fail";

/// The words of which a variable's name is made when it holds a credential.
const CREDENTIAL_WORDS: &str = "password passwords passwd passphrase pass pwd pw secret secrets \
    token tokens tok key keys apikey auth authorization cookie cookies credential credentials creds";

/// A value of this length is no name, whatever it looks like.
pub(super) const MAX_NAME_BYTES: usize = 128;
const MIN_RANDOM_BYTES: usize = 16;

fn is_listed(text: &[u8], list: &str) -> bool {
    // Most values are no single word, and need not be compared with each.
    let is_word = text
        .iter()
        .all(|&byte| byte.is_ascii_alphabetic() || byte == b'-');
    let mut words = list.as_bytes().split(|&byte| byte == b' ');
    is_word && words.any(|word| text.eq_ignore_ascii_case(word))
}

pub(super) fn is_common_word(value: &[u8]) -> bool {
    is_listed(value, COMMON_WORDS)
}

pub(super) fn has_digit(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit)
}

pub(super) fn is_number(value: &[u8]) -> bool {
    !value.is_empty() && value.iter().all(u8::is_ascii_digit)
}

/// A number that may have a sign, a fraction or an exponent.
pub(super) fn is_any_number(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_digit) && value.iter().copied().all(is_number_byte)
}

pub(super) fn is_number_byte(byte: u8) -> bool {
    byte.is_ascii_digit() || b"-+.eE".contains(&byte)
}

pub(super) fn has_mask(value: &[u8]) -> bool {
    memchr::memmem::find(value, MASK.as_bytes()).is_some()
}

/// Whether the whole value stands for one that is filled in later, or was taken out: `${TOKEN}`,
/// `<your key>`, `%s`, `****`.
pub(super) fn is_placeholder(value: &[u8]) -> bool {
    let is_filler = |byte: &u8| b"*xX. ".contains(byte);
    if value.iter().all(is_filler) {
        return true;
    }
    let is_wordy = |text: &[u8]| {
        let is_of_words = |byte: &u8| byte.is_ascii_alphabetic() || b"_-. :?!".contains(byte);
        text.iter().all(is_of_words)
    };
    match value {
        [b'$' | b'#', b'{', .., b'}'] | [b'$', b'(', .., b')'] => true,
        [b'{', b'{', .., b'}', b'}'] | [b'<', b'%', .., b'%', b'>'] => true,
        [b'$', b'0'..=b'9'] => true,
        [b'$', name @ ..] => is_upper_case_name(name),
        [b'%', b's' | b'r' | b'v' | b'd'] | [b'%', b'(', .., b')', b's'] => true,
        [b'%', inside @ .., b'%']
        | [b'{', inside @ .., b'}']
        | [b'<', inside @ .., b'>']
        | [b'[', inside @ .., b']'] => is_wordy(inside),
        _ => is_wordy(value) && begins_with_your(value),
    }
}

fn is_upper_case_name(text: &[u8]) -> bool {
    let belongs = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
    text.first().is_some_and(u8::is_ascii_uppercase) && text.iter().all(belongs)
}

fn begins_with_your(value: &[u8]) -> bool {
    let first_word = WordsBackwards::of(value).last();
    first_word.is_some_and(|word| is_one_of(word, &["your"]))
}

/// Whether a string in source code is filled in as it runs, or is the path of an item.
pub(super) fn is_template(value: &[u8]) -> bool {
    let has = |text: &[u8]| memchr::memmem::find(value, text).is_some();
    has(b"${") || has(b"{{") || has(b"#{") || has(b"{}") || has(b"%s") || has(b"::")
}

/// Whether it is what `package.json` has behind the name of a package such as `cookie`.
pub(super) fn is_version(value: &[u8]) -> bool {
    let version = &value[first_run(value, |byte| b"^~>=".contains(&byte)).len()..];
    let numbers: Vec<_> = version.splitn(4, |&byte| byte == b'.').collect();
    numbers.len() == 3 && numbers.into_iter().all(is_number)
}

/// Whether it says where a credential is kept, or where to get one.
pub(super) fn is_location(value: &[u8]) -> bool {
    let beginnings: [&[u8]; 7] = [b"/", b"./", b"../", b"~/", b"http://", b"https://", b"arn:"];
    // Base64 may begin with a slash too.
    beginnings.iter().any(|start| value.starts_with(start)) && !is_random(value)
}

fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$.".contains(&byte)
}

/// Whether the text is made of words as a programmer joins them, with or without some digits.
fn is_made_of_words(text: &[u8]) -> bool {
    let mut parts = text.split(|byte| !byte.is_ascii_alphanumeric());
    parts.all(|part| {
        let groups_of_digits = part
            .split(u8::is_ascii_alphabetic)
            .filter(|g| !g.is_empty());
        let words: Vec<_> = WordsBackwards::of(part).collect();
        let letters: usize = words.iter().map(|word| word.len()).sum();
        // Chance makes short words, and puts a capital before a capital.
        let has_lone_capital = matches!(words.as_slice(), [_, .., [b'A'..=b'Z']]);
        let has_short_words = words.len() > 2 && letters < 3 * words.len();
        let has_odd_word = words.iter().any(|word| is_unpronounceable(word));
        groups_of_digits.count() <= 1 && !has_lone_capital && !has_short_words && !has_odd_word
    })
}

fn is_unpronounceable(word: &[u8]) -> bool {
    let vowels = word
        .iter()
        .filter(|letter| b"aeiouyAEIOUY".contains(letter));
    word.len() >= MIN_RANDOM_BYTES && vowels.count() * 4 < word.len()
}

/// Whether it can be the name of a variable, a member or a type: `user.apiKey`, `Secret`.
pub(super) fn is_name(value: &[u8]) -> bool {
    if !is_name_with_digits(value) {
        return false;
    }
    if !has_digit(value) {
        return true;
    }
    // `hunter2` is a password, and these are not.
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_second_of_its_name = digits == 1 && names_credential(value);
    let is_of_a_size = ends_in_one_of(value, &["u8", "u16", "u32", "u64", "i32", "i64", "array"]);
    is_second_of_its_name || is_of_a_size
}

fn is_name_with_digits(value: &[u8]) -> bool {
    value.len() < MAX_NAME_BYTES
        && value.first().is_some_and(|first| !first.is_ascii_digit())
        && value.iter().all(|&byte| is_identifier_byte(byte))
        && is_made_of_words(value)
}

/// Whether it is words without digits, joined in any way: `x-api-key`, `Enter a password`.
pub(super) fn is_wording(value: &[u8]) -> bool {
    let belongs = |byte: &u8| byte.is_ascii_alphabetic() || b"_-.,:/' ".contains(byte);
    value.len() < MAX_NAME_BYTES && value.iter().all(belongs) && is_made_of_words(value)
}

pub(super) fn is_one_word(value: &[u8]) -> bool {
    WordsBackwards::of(value).next() == Some(value)
}

/// Whether its last word is one such as `password`.
pub(super) fn names_credential(value: &[u8]) -> bool {
    let last_word = WordsBackwards::of(value).next();
    last_word.is_some_and(|word| is_listed(word, CREDENTIAL_WORDS))
}

/// The beginning of a text, as long as the longest name. Rules look no further, which keeps a long
/// text from being read again at each of its keys.
pub(super) fn sample_of(text: &[u8]) -> &[u8] {
    &text[..text.len().min(MAX_NAME_BYTES)]
}

/// Whether a text begins with a call, an index, a type's parameters or an operator's first operand.
pub(super) fn begins_expression(text: &[u8]) -> bool {
    let text = sample_of(text);
    let signs = first_run(text, |byte| b"&*!-+~@#".contains(&byte));
    let name = first_run(&text[signs.len()..], is_identifier_byte);
    let behind = &text[signs.len() + name.len()..];

    if name.is_empty() {
        return matches!(
            behind,
            [b'(' | b'[' | b'{' | b'<' | b'|' | b':' | b'\\', ..]
        );
    }
    // This is how minified code writes `true` and `false`.
    if signs == b"!" && name.len() == 1 {
        return true;
    }
    if !is_name_with_digits(name) {
        return false;
    }
    let is_applied = matches!(
        behind,
        [b'(' | b'[' | b'<', ..] | [b':', b':', ..] | [b'!', b'(' | b'[', ..] | [b'-', b'>', ..]
    );
    let is_operand = matches!(
        behind,
        [b'?', b'.' | b'?', ..] | [b'|', b'|', ..] | [b'&', b'&', ..] | [b'+', b'+', ..]
    );
    let is_referred_to = !signs.is_empty() || name.starts_with(b"$");
    is_applied || is_operand || (is_referred_to && !has_digit(name))
}

/// Whether a text begins as minified code does, with a member or a name of a letter or two.
pub(super) fn begins_minified_code(text: &[u8]) -> bool {
    let name = first_run(sample_of(text), is_identifier_byte);
    let is_short = name.len() <= 2 || name.contains(&b'.');
    let ends_operand = text
        .get(name.len())
        .is_some_and(|next| b",;)}?".contains(next));
    is_short && ends_operand && is_name_with_digits(name)
}

/// Whether a text without spaces has something that no expression has. A generated password may
/// begin as a call does.
pub(super) fn is_beyond_code(value: &[u8]) -> bool {
    let is_stray = |window: &[u8]| match *window {
        [before, b'^' | b'#' | b'%' | b'@' | b'~', _] => before.is_ascii_alphanumeric(),
        [before, b'!' | b')', after] => {
            before.is_ascii_alphanumeric() && after.is_ascii_alphanumeric()
        }
        _ => false,
    };
    let mut operands = value.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    let is_odd = |word: &[u8]| !word.is_empty() && !is_number(word) && !is_name_with_digits(word);
    value.windows(3).any(is_stray) || operands.any(is_odd)
}

/// Whether it is a name that a bundler has numbered, or that of a type: `parent2`, `CString`.
pub(super) fn is_numbered_name_or_type(value: &[u8]) -> bool {
    let is_identifier = value.iter().all(|&byte| is_identifier_byte(byte));
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_capitalised = value.first().is_some_and(u8::is_ascii_uppercase);
    let is_type = is_capitalised && (is_name_with_digits(&value[1..]) || value.contains(&b'_'));
    is_identifier && (is_type || (digits == 1 && is_name_with_digits(value)))
}

/// Whether it is the member of an object, such as `config.token`.
pub(super) fn is_member_access(value: &[u8]) -> bool {
    let member = last_run(value, |byte| byte != b'.');
    let has_dot = member.len() < value.len();
    has_dot && is_name_with_digits(value) && is_name(member)
}

/// Whether a machine has made it up.
pub(super) fn is_random(value: &[u8]) -> bool {
    let belongs = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+/=.:~%".contains(byte);
    let sample = sample_of(value);
    if sample.len() < MIN_RANDOM_BYTES || !sample.iter().all(belongs) {
        return false;
    }
    let mut parts = sample.split(|byte| !byte.is_ascii_alphanumeric());
    parts.any(|part| part.len() >= MIN_RANDOM_BYTES / 2 && !is_made_of_words(part))
}

/// Whether no programmer and no writer would have put it there for anything but a secret.
pub(super) fn is_no_word(value: &[u8]) -> bool {
    let letters = value.iter().filter(|byte| byte.is_ascii_alphabetic());
    let has_space = value.iter().any(u8::is_ascii_whitespace);
    value.len() >= 5
        && letters.count() >= 2
        && !has_space
        && value.is_ascii()
        && !is_name(value)
        && !is_wording(value)
        && !is_location(value)
        && (!value.starts_with(b"0x") || is_random(value))
}
