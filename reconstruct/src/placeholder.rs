//! What stands in an expectation or a request for something that only a run can know.
//!
//! A routine writes a placeholder as it writes a variable: `${any:time}`, `${id:1}`, `${TMP}`. In
//! memory it has other brackets, so that a `${` in recorded text is never taken for one.

use serde_json::Value;

// Unicode sets these code points aside for a program's own use, so no text is meant to have them.
pub(crate) const OPEN: char = '\u{fdd1}';
pub(crate) const CLOSE: char = '\u{fdd2}';

/// The name of the folder that each run gets for itself.
pub(crate) const TMP: &str = "TMP";

/// How a user writes it.
pub(crate) const WRITTEN_TMP: &str = "${TMP}";

const ID_PREFIX: &str = "id:";

/// A kind of thing, any of which will do.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Any {
    /// A date, a time of day, or both.
    Time,
    /// Just the date, in any spelling.
    Date,
    Number,
    Word,
    Text,
    /// Any JSON value, or none.
    Value,
    /// As the first item of a list: the other items may come in any order.
    Order,
}

impl Any {
    pub(crate) const ALL: [Self; 7] = [
        Self::Time,
        Self::Date,
        Self::Number,
        Self::Word,
        Self::Text,
        Self::Value,
        Self::Order,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Time => "any:time",
            Self::Date => "any:date",
            Self::Number => "any:number",
            Self::Word => "any:word",
            Self::Text => "any:text",
            Self::Value => "any:value",
            Self::Order => "any:order",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|any| any.name() == name)
    }

    /// The kind that a text stands for, if it is that placeholder and nothing else.
    pub(crate) fn of(text: &str) -> Option<Self> {
        Self::named(name_of(text)?)
    }

    pub(crate) fn of_value(value: &Value) -> Option<Self> {
        Self::of(value.as_str()?)
    }

    pub(crate) fn placeholder(self) -> String {
        named(self.name())
    }
}

/// The placeholder with this name.
pub(crate) fn named(name: &str) -> String {
    format!("{OPEN}{name}{CLOSE}")
}

/// The placeholder for an id that the server makes up.
pub(crate) fn id(number: usize) -> String {
    named(&id_name(number))
}

pub(crate) fn id_name(number: usize) -> String {
    format!("{ID_PREFIX}{number}")
}

/// The first number that no id in a routine's text has.
pub(crate) fn next_id_number(routine: &str) -> usize {
    let opening = format!("${{{ID_PREFIX}");
    let names = routine.split(&opening).skip(1);
    let numbers = names.filter_map(|rest| rest.split_once('}')?.0.parse::<u32>().ok());
    numbers.max().unwrap_or(0) as usize + 1
}

pub(crate) fn is_id_name(name: &str) -> bool {
    name.starts_with(ID_PREFIX)
}

/// The name of the placeholder that a text is, if it is one and nothing else.
pub(crate) fn name_of(text: &str) -> Option<&str> {
    let name = text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?;
    if name.contains(CLOSE) {
        None
    } else {
        Some(name)
    }
}

/// A text in pieces, each of which is one placeholder or has none.
pub(crate) fn split(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find(OPEN)
        && let Some(length) = rest[start..].find(CLOSE)
    {
        let end = start + length + CLOSE.len_utf8();
        pieces.push(&rest[..start]);
        pieces.push(&rest[start..end]);
        rest = &rest[end..];
    }
    pieces.push(rest);
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

/// The names of the placeholders in a text, in order.
pub(crate) fn names_in(text: &str) -> Vec<&str> {
    split(text).into_iter().filter_map(name_of).collect()
}

/// Whether a text leaves anything open.
pub(crate) fn has_any(text: &str) -> bool {
    let mut names = names_in(text).into_iter();
    names.any(|name| Any::named(name).is_some())
}

/// A text with its placeholders as a routine writes them.
pub(crate) fn as_written(text: &str) -> String {
    text.replace(OPEN, "${").replace(CLOSE, "}")
}

/// A text that a user typed, with the placeholder for each `${TMP}`.
pub(crate) fn with_tmp(text: &str) -> String {
    text.replace(WRITTEN_TMP, &named(TMP))
}
