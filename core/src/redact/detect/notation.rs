//! How a key and its value are joined: `=`, `:`, an arrow, a flag's space, a tuple, an XML tag.

use super::keys::Key;
use super::stretch::{Quote, Stretch};
use super::words::{is_one_of, last_run};

/// The longest type that is passed in `password: Option<&str> = "…"`.
const MAX_TYPE_BYTES: usize = 40;

const MAX_TAG_BYTES: usize = 200;

/// What joins a key to its value.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Joint {
    /// `key=value`, with no space.
    Equals,
    /// `key = value` and `key := value`.
    SpacedEquals,
    /// `key: Type = value`, `setKey(value)` and `key || value`, which only source code has.
    Declaration,
    /// `key: value`.
    Colon,
    /// `key => value` and `key -> value`.
    Arrow,
    /// `?key=value` in a URL.
    Query,
    /// `--key value` and `--key=value`.
    Flag,
    /// `["--key", "value"]`.
    ListedFlag,
    /// `("key", "value")`.
    Tuple,
    /// `["key", "value"]`, which may as well be a list of two names.
    ListOfTwo,
    /// `<key>value</key>`.
    Element,
    /// `key value`, `key is value`, and the cells of a table.
    Space,
}

/// The place where a key's value would stand.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) start: usize,
    pub(super) joint: Joint,
    /// Where the quote is that closes the key, if there is one.
    pub(super) key_quote: Option<usize>,
    /// Whether no word stands before the key in its line.
    pub(super) begins_line: bool,
    /// Whether nothing at all does.
    pub(super) is_at_margin: bool,
}

pub(super) fn slot_behind(stretch: &Stretch, key: &Key<'_>) -> Option<Slot> {
    slot_behind_name(stretch, key.start, key.end)
}

/// The slot of the name between two positions, if a joint follows it.
pub(super) fn slot_behind_name(stretch: &Stretch, start: usize, end: usize) -> Option<Slot> {
    let line = stretch.line_before(start);
    let is_closer = |byte| byte == b']' || byte == b'*';
    let mut at = stretch.skip(end, is_closer);
    let mut key_quote = None;
    if stretch.quote_at(at).is_some() {
        key_quote = Some(at);
        at = stretch.skip(at + 1, is_closer);
    }

    let joined = match key_quote {
        Some(quote) => joint_behind_quoted_key(stretch, start, quote, at),
        None if stretch.byte(at) == b'(' => setter(&stretch.bytes()[start..end], at),
        None => joint_behind_bare_key(stretch, line, at),
    }?;
    Some(Slot {
        start: joined.end,
        joint: joined.joint,
        key_quote,
        begins_line: has_no_word(line),
        is_at_margin: line.is_empty(),
    })
}

struct Joined {
    joint: Joint,
    end: usize,
}

fn joint_behind_quoted_key(
    stretch: &Stretch,
    key_start: usize,
    quote: usize,
    at: usize,
) -> Option<Joined> {
    let next = stretch.skip_space(at);
    let (joint, end) = match stretch.byte(next) {
        b',' => {
            let joint = joint_of_list(stretch.before(key_start), stretch.quote_at(quote)?)?;
            (joint, stretch.skip_space(next + 1))
        }
        b':' if stretch.byte(next + 1) != b'=' => (Joint::Colon, stretch.skip_space(next + 1)),
        b'>' if next == at => (Joint::Element, next + 1),
        _ => return assignment(stretch, at),
    };
    Some(Joined { joint, end })
}

/// What a quoted key before a comma is part of, by what stands before it.
fn joint_of_list(before_key: &[u8], quote: Quote) -> Option<Joint> {
    if before_key.ends_with(&[quote.mark, b'-', b'-']) || before_key.ends_with(&[quote.mark, b'-'])
    {
        return Some(Joint::ListedFlag);
    }
    let before_quote = before_key.strip_suffix(&[quote.mark])?;
    // Python writes bytes as `b'…'`.
    let before_string = before_quote.strip_suffix(b"b").unwrap_or(before_quote);
    let (&bracket, before_bracket) = before_string.trim_ascii_end().split_last()?;

    let is_in_list = matches!(before_bracket.trim_ascii_end(), [.., b'[' | b',']);
    let is_call = before_bracket.last().is_some_and(u8::is_ascii_alphanumeric);
    match bracket {
        b'(' | b'{' if !is_call => Some(Joint::Tuple),
        b'[' if is_in_list => Some(Joint::Tuple),
        b'(' | b'[' => Some(Joint::ListOfTwo),
        _ => None,
    }
}

fn joint_behind_bare_key(stretch: &Stretch, line: &[u8], at: usize) -> Option<Joined> {
    let is_flag = matches!(line, [b'-'] | [.., b' ' | b'-', b'-']);
    let is_in_query = matches!(line, [.., b'?' | b'&']);
    let next = stretch.skip_blanks(at);

    if let Some(end) = stretch.behind(at, "%3D") {
        // A URL that is itself the value in a query.
        let joint = Joint::Query;
        return Some(Joined { joint, end });
    }
    if is_in_opening_tag(line)
        && let Some(end) = end_of_tag(stretch, at)
    {
        let joint = Joint::Element;
        return Some(Joined { joint, end });
    }
    if let Some(end) = stretch.behind(next, "|| ").or(stretch.behind(next, "?? ")) {
        let joint = Joint::Declaration;
        return Some(Joined { joint, end });
    }
    // `/etc/passwd:1:` and `arn:…:secret:name` are paths.
    if matches!(line, [.., b'/' | b':'])
        && stretch.byte(at) == b':'
        && stretch.byte(at + 1).is_ascii_alphanumeric()
    {
        return None;
    }
    if let Some(end) = colon_end(stretch, next) {
        return Some(behind_colon(stretch, end));
    }
    if let Some(mut joined) = assignment(stretch, at) {
        if joined.joint == Joint::Equals && is_flag {
            joined.joint = Joint::Flag;
        } else if joined.joint == Joint::Equals && is_in_query {
            joined.joint = Joint::Query;
        }
        return Some(joined);
    }

    if is_flag && let Some(end) = stretch.behind(stretch.skip_space(at), "- ") {
        // The next item of a list in YAML.
        let joint = Joint::Flag;
        return Some(Joined { joint, end });
    }
    if next == at {
        return None;
    }
    if is_flag {
        let joint = Joint::Flag;
        return Some(Joined { joint, end: next });
    }
    let linked = stretch.behind(next, "is ").or(stretch.behind(next, "| "));
    Some(Joined {
        joint: Joint::Space,
        end: stretch.skip_blanks(linked.unwrap_or(next)),
    })
}

/// The argument of `setPassword(`, or of `.password(` on a builder.
fn setter(name: &[u8], bracket: usize) -> Option<Joined> {
    let method = last_run(name, |byte| byte != b'.');
    let is_setter = method.starts_with(b"set") || method.starts_with(b"with");
    if !is_setter && !is_one_of(method, &["password"]) {
        return None;
    }
    Some(Joined {
        joint: Joint::Declaration,
        end: bracket + 1,
    })
}

/// The position behind the `>` of a tag whose name ends at `at`. It may have attributes.
fn end_of_tag(stretch: &Stretch, at: usize) -> Option<usize> {
    if !b"> ".contains(&stretch.byte(at)) {
        return None;
    }
    let is_structure = |at| {
        stretch
            .quote_at(at)
            .is_some_and(|quote| stretch.is_structure(quote))
    };
    let end = (at..at + MAX_TAG_BYTES)
        .find(|&at| b"<>\n".contains(&stretch.byte(at)) || is_structure(at))?;
    stretch.behind(end, ">")
}

/// Whether a line ends in `<` or `<prefix:`.
fn is_in_opening_tag(line: &[u8]) -> bool {
    let prefix = last_run(line, |byte| byte.is_ascii_alphanumeric() || byte == b':');
    line[..line.len() - prefix.len()].ends_with(b"<")
}

/// The position behind a colon at `at` that is not part of `::` or `:=`.
fn colon_end(stretch: &Stretch, at: usize) -> Option<usize> {
    if stretch.byte(at) == b':' && !matches!(stretch.byte(at + 1), b':' | b'=') {
        // Markdown has `**Password:** value`.
        return Some(stretch.behind(at + 1, "** ").unwrap_or(at + 1));
    }
    stretch.behind(at, "：")
}

/// A colon may be followed by a type and an assignment, and then the value stands behind those.
fn behind_colon(stretch: &Stretch, end: usize) -> Joined {
    let start = stretch.skip_blanks(end);
    let is_of_type = |byte: &&u8| byte.is_ascii_alphanumeric() || b"&'<>[]_|? ".contains(byte);
    let type_bytes = stretch.rest(start).iter().take(MAX_TYPE_BYTES);
    let type_end = start + type_bytes.take_while(is_of_type).count();

    if type_end > start
        && let Some(value) = stretch.behind(type_end - 1, " = ")
    {
        return Joined {
            joint: Joint::Declaration,
            end: value,
        };
    }
    Joined {
        joint: Joint::Colon,
        end: start,
    }
}

/// The `=` or the arrow that follows a position.
fn assignment(stretch: &Stretch, at: usize) -> Option<Joined> {
    let next = stretch.skip_blanks(at);
    let signs = [
        ("=>", Joint::Arrow),
        ("-> ", Joint::Arrow),
        ("→", Joint::Arrow),
        (":=", Joint::SpacedEquals),
        ("?=", Joint::SpacedEquals),
        ("=", Joint::SpacedEquals),
    ];
    for (sign, mut joint) in signs {
        let Some(sign_end) = stretch.behind(next, sign) else {
            continue;
        };
        // This is a comparison.
        if stretch.byte(sign_end) == b'=' {
            return None;
        }
        // Behind `key=` and a space comes the next setting, and this one is empty.
        if sign == "=" && next == at {
            joint = Joint::Equals;
            return Some(Joined {
                joint,
                end: sign_end,
            });
        }
        let mut end = stretch.skip_blanks(sign_end);
        // PHP's `var_dump` goes on in the next line, with `string(7) "…"`.
        if let Some(length) = stretch.behind(stretch.skip_space(end), "string(")
            && let Some(value) =
                stretch.behind(stretch.skip(length, |byte| byte.is_ascii_digit()), ") ")
        {
            end = value;
        }
        return Some(Joined { joint, end });
    }
    None
}

/// Line numbers, list marks and `export` do not count as words.
fn has_no_word(line: &[u8]) -> bool {
    let mut words = line.split(|byte| !byte.is_ascii_alphabetic());
    words.all(|word| {
        word.is_empty() || is_one_of(word, &["export", "set", "setenv", "env", "arg", "define"])
    })
}
