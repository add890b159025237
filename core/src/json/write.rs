//! Writes JSON: small objects around values that are already text.

use std::fmt::Write;

/// A JSON string with this content.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_quoted(&mut quoted, text);
    quoted
}

#[inline]
fn push_quoted(out: &mut String, text: &str) {
    // `&` has no early exit, which lets this compile to vector instructions.
    let is_plain = |byte: u8| (byte >= b' ') & (byte != b'"') & (byte != b'\\');
    let needs_no_escape = text.bytes().fold(true, |all, byte| all & is_plain(byte));
    if needs_no_escape {
        out.push('"');
        out.push_str(text);
        out.push('"');
    } else {
        out.push_str(&serde_json::to_string(text).unwrap_or_default());
    }
}

/// A JSON object, built member by member.
#[derive(Clone, Default)]
pub struct Object {
    /// Empty until the first member, and without its closing brace until the end.
    text: String,
}

impl Object {
    /// An object that begins with the members of this text, which lacks its closing brace.
    #[inline]
    pub fn beginning_with(text: &str) -> Self {
        // Enough for a message's attributes, which are written on the request path.
        let mut object = String::with_capacity(256);
        object.push_str(text);
        Self { text: object }
    }

    #[inline]
    fn key(&mut self, key: &str) -> &mut String {
        let separator = if self.is_empty() { '{' } else { ',' };
        self.text.push(separator);
        push_quoted(&mut self.text, key);
        self.text.push(':');
        &mut self.text
    }

    /// Adds a string.
    #[inline]
    pub fn text(&mut self, key: &str, value: &str) -> &mut Self {
        push_quoted(self.key(key), value);
        self
    }

    /// Adds a string if there is one.
    #[inline]
    pub fn maybe(&mut self, key: &str, value: Option<&str>) -> &mut Self {
        if let Some(value) = value {
            self.text(key, value);
        }
        self
    }

    /// Adds a value whose `Display` form is JSON: a number, a boolean, a `Value` or JSON text.
    pub fn json(&mut self, key: &str, value: impl std::fmt::Display) -> &mut Self {
        let _ = write!(self.key(key), "{value}");
        self
    }

    /// Whether nothing was added.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Closes the object and takes its text.
    #[inline]
    pub fn finish(&mut self) -> String {
        if self.is_empty() {
            self.text.push('{');
        }
        self.text.push('}');
        std::mem::take(&mut self.text)
    }
}
