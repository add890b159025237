//! Places in JSON values, written `result.items[0].name`.

use std::fmt;

use serde_json::Value;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl Segment {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Key(key) => key.into(),
            Self::Index(index) => index.to_string().into(),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Path(pub Vec<Segment>);

impl Path {
    pub fn key(key: &str) -> Self {
        Self(vec![Segment::Key(key.into())])
    }

    /// Reads keys and indices separated by dots or in brackets. A key with punctuation is written `["like.this"]`.
    pub fn parse(text: &str) -> Self {
        let (mut rest, mut segments) = (text.trim().trim_start_matches("$."), Vec::new());
        while let Some(start) = rest.find(|c| !".[]".contains(c)) {
            let in_brackets = rest[..start].ends_with('[');
            rest = &rest[start..];
            let mut quoted = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let (segment, length) = match quoted.next() {
                Some(Ok(key)) if in_brackets => (Segment::Key(key), quoted.byte_offset()),
                _ => {
                    let word = rest.split(['.', '[', ']']).next().unwrap_or(rest);
                    (
                        word.parse()
                            .ok()
                            .filter(|_| in_brackets)
                            .map_or(Segment::Key(word.into()), Segment::Index),
                        word.len(),
                    )
                }
            };
            segments.push(segment);
            rest = &rest[length..];
        }
        Self(segments)
    }

    /// Runs `visit` with one more segment.
    pub fn below<T>(&mut self, segment: Segment, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.0.push(segment);
        let result = visit(self);
        self.0.pop();
        result
    }

    /// Whether this pattern, in which `*` is any key or index, matches the end of a path.
    pub fn matches_end_of(&self, path: &Self) -> bool {
        let mut pairs = self.0.iter().rev().zip(path.0.iter().rev());
        (1..=path.0.len()).contains(&self.0.len())
            && pairs.all(|(wanted, is)| wanted.text() == "*" || wanted.text() == is.text())
    }

    pub fn last_key(&self) -> Option<&str> {
        self.0.iter().rev().find_map(|segment| {
            if let Segment::Key(key) = segment {
                Some(key.as_str())
            } else {
                None
            }
        })
    }
}

pub fn get<'a>(value: &'a Value, segments: &[Segment]) -> Option<&'a Value> {
    segments
        .iter()
        .try_fold(value, |value, segment| match value {
            Value::Array(items) => items.get(segment.text().parse::<usize>().ok()?),
            _ => value.get(&*segment.text()),
        })
}

/// Puts a value at a place, making the objects on the way. `None` if the way leads past the end of a list.
pub fn set(root: &mut Value, segments: &[Segment], value: Value) -> Option<()> {
    let place = segments.iter().try_fold(root, |place, segment| {
        if !place.is_object() && !place.is_array() {
            *place = Value::Object(serde_json::Map::new());
        }
        match place {
            Value::Array(items) => items.get_mut(segment.text().parse::<usize>().ok()?),
            _ => Some(&mut place[&*segment.text()]),
        }
    })?;
    *place = value;
    Some(())
}

/// Gives `visit` each value that is no list or object, with the nearest key above it.
pub fn for_each_leaf(value: &mut Value, key: &str, visit: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(members) => members
            .iter_mut()
            .for_each(|(key, member)| for_each_leaf(member, key, visit)),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| for_each_leaf(item, key, visit)),
        leaf => visit(key, leaf),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |key: &str| {
            !key.is_empty()
                && key
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-/:@*".contains(c))
        };
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(at, segment)| match segment {
                Segment::Index(index) => write!(f, "[{index}]"),
                Segment::Key(key) if is_plain(key) => {
                    write!(f, "{}{key}", if at == 0 { "" } else { "." })
                }
                Segment::Key(key) => write!(f, "[{}]", Value::from(key.as_str())),
            })
    }
}

impl serde::Serialize for Path {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_reads_back_as_it_is_written() {
        for text in ["a", "a.b[3].c", r#"a["x.y [z]"][0]"#, r#"["two words"].7"#] {
            assert_eq!(Path::parse(text).to_string(), text);
        }
        assert!(Path::parse("items[*].id").matches_end_of(&Path::parse("result.items[2].id")));
        assert!(!Path::parse("items.id").matches_end_of(&Path::parse("result.items[2].id")));
    }
}
