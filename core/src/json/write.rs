//! Writes small JSON objects around values that are already text.

use std::fmt::Write;

/// A JSON string with this content.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_quoted(&mut quoted, text);
    quoted
}

fn push_quoted(out: &mut String, text: &str) {
    if text.bytes().fold(true, |is_plain, byte| {
        is_plain & (byte >= 0x20) & (byte != b'"') & (byte != b'\\')
    }) {
        out.push('"');
        out.push_str(text);
        out.push('"');
    } else {
        out.push_str(&serde_json::to_string(text).unwrap_or_default());
    }
}

/// A JSON object, built member by member.
#[derive(Clone, Default)]
pub struct Object(String);

impl Object {
    /// An object that begins with the members of this text, which lacks its closing brace.
    pub fn beginning_with(text: &str) -> Self {
        // Enough for a message's attributes, which are written on the request path.
        let mut object = String::with_capacity(256);
        object.push_str(text);
        Self(object)
    }

    fn key(&mut self, key: &str) -> &mut String {
        self.0.push(if self.0.is_empty() { '{' } else { ',' });
        push_quoted(&mut self.0, key);
        self.0.push(':');
        &mut self.0
    }

    /// Adds a string.
    pub fn text(&mut self, key: &str, value: &str) -> &mut Self {
        push_quoted(self.key(key), value);
        self
    }

    /// Adds a string if there is one.
    #[inline]
    pub fn maybe(&mut self, key: &str, value: Option<&str>) -> &mut Self {
        if let Some(value) = value {
            self.text(key, value)
        } else {
            self
        }
    }

    /// Adds a value whose `Display` form is JSON: a number, a boolean, a `Value` or JSON text.
    pub fn json(&mut self, key: &str, value: impl std::fmt::Display) -> &mut Self {
        let _ = write!(self.key(key), "{value}");
        self
    }

    /// Whether nothing was added.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Closes the object and takes its text.
    pub fn finish(&mut self) -> String {
        self.0.push_str(if self.0.is_empty() { "{}" } else { "}" });
        std::mem::take(&mut self.0)
    }
}
