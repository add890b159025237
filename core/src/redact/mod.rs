//! Masks secrets before anything is written. It replaces byte ranges, so all else in a message
//! stays as it was.
//!
//! [`Redactor::mask`] is the way in. `form` says how a text is to be read, `search` applies the
//! rules for keys and patterns, `paths` those for paths and functions, and `edit` makes the
//! changes.

mod edit;
mod form;
mod keys;
mod levels;
mod paths;
mod row;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use form::Form;

use crate::bail;
use crate::error::{Context, Result};
use crate::framing::Frame;
use crate::mcp::envelope::Envelope;
use crate::mcp::outcome;
use crate::names::MASK;
use crate::path::Path;
use crate::pattern::{self, Regex};
use crate::record::Record;
use crate::units::parse_switch;
use edit::Edits;
use keys::Keys;
use search::Search;

/// An application's own rule. Given a string's place and its text, it may return a replacement.
pub type Callback = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

/// The rules for what is secret. The default masks the values of the usual keys for credentials.
#[derive(Clone)]
pub struct Redactor {
    keys: Keys,
    patterns: Vec<Regex>,
    paths: Vec<Path>,
    callbacks: Vec<Callback>,
}

impl Default for Redactor {
    fn default() -> Self {
        Self {
            keys: Keys::credentials(),
            ..Self::none()
        }
    }
}

impl Redactor {
    /// Masks nothing.
    pub fn none() -> Self {
        Self {
            keys: Keys::none(),
            patterns: Vec::new(),
            paths: Vec::new(),
            callbacks: Vec::new(),
        }
    }

    /// Masks the values of this key too.
    pub fn add_key(&mut self, key: &str) {
        self.keys.add(key);
    }

    /// Masks any value whose place ends with this path.
    pub fn add_path(&mut self, path: &str) {
        self.paths.push(Path::parse(path));
    }

    /// Masks whatever this regular expression matches.
    pub fn add_pattern(&mut self, pattern: &str) -> Result<()> {
        let compiled = pattern::compile(pattern);
        let regex = compiled.context("a redaction pattern is no regular expression")?;
        self.patterns.push(regex);
        Ok(())
    }

    /// Lets a function replace any string.
    pub fn add_callback(&mut self, callback: Callback) {
        self.callbacks.push(callback);
    }

    /// Adds a list of `key`, `dotted.path` and `/pattern/`, separated by commas.
    pub fn add_rules(&mut self, rules: &str) -> Result<()> {
        let mut rest = rules;
        loop {
            rest = rest.trim_start_matches([',', ' ']);
            if rest.is_empty() {
                return Ok(());
            }
            if let Some(after_slash) = rest.strip_prefix('/') {
                let end = pattern_end(after_slash)?;
                self.add_pattern(&after_slash[..end])?;
                rest = &after_slash[end + 1..];
                continue;
            }
            let (rule, after) = rest.split_once(',').unwrap_or((rest, ""));
            if rule.contains('.') {
                self.add_path(rule);
            } else {
                self.add_key(rule);
            }
            rest = after;
        }
    }

    /// Applies a value of `MCP_TRACE_REDACT`: on, off, or rules to add.
    pub fn apply_setting(&mut self, text: &str) -> Result<()> {
        match parse_switch(text.trim()) {
            Ok(true) => {}
            Ok(false) => *self = Self::none(),
            Err(_) => self.add_rules(text)?,
        }
        Ok(())
    }

    /// Whether there are rules that work only on well-formed JSON.
    pub fn needs_structure(&self) -> bool {
        !self.paths.is_empty() || !self.callbacks.is_empty()
    }

    /// The masked bytes, or `None` if there is nothing to mask.
    pub fn mask(&self, bytes: &[u8], form: Form) -> Option<Vec<u8>> {
        // Most messages hold no secret, and this quick test is all that they pay for.
        let may_have_key = match form {
            Form::Json => self.keys.may_match_json(bytes),
            Form::ErrorJson | Form::Text => self.keys.may_match_text(bytes),
            Form::Schemas => false,
        };
        if !may_have_key && self.patterns.is_empty() && !self.needs_structure() {
            return None;
        }
        self.search(bytes, form, may_have_key)
    }

    /// The masked text, or `None` if there is nothing to mask.
    pub fn mask_text(&self, text: &str, form: Form) -> Option<String> {
        let masked = self.mask(text.as_bytes(), form)?;
        Some(String::from_utf8_lossy(&masked).into_owned())
    }

    /// Masks the JSON text of a response to a request for this method, as the recorder would.
    pub fn mask_response(&self, method: &str, response: &str) -> Option<String> {
        let envelope = Envelope::scan(Frame::of(response.as_bytes()));
        let form = Form::of_response(method, outcome::is_failure(&envelope));
        self.mask_text(response, form)
    }

    /// Masks the value of a log's or a span's field.
    pub fn mask_field(&self, name: &str, value: &str) -> Option<String> {
        let is_named_by_path = self.paths.iter().any(|path| path.dotted() == name);
        if is_named_by_path || self.keys.matches(name.as_bytes()) {
            return Some(MASK.into());
        }
        let replaced = self.ask_callbacks(name, value);
        let masked = self.mask_text(replaced.as_deref().unwrap_or(value), Form::Text);
        masked.or(replaced)
    }

    /// Masks every column of a stored row that can hold content. A state row must hold a whole
    /// value, because a patch hides its keys in paths.
    pub fn mask_row(&self, row: &mut Record) {
        row::mask(self, row);
    }

    // Kept out of line, so that the quick test in `mask` stays small.
    #[inline(never)]
    fn search(&self, bytes: &[u8], form: Form, may_have_key: bool) -> Option<Vec<u8>> {
        let mut edits = Edits::default();
        if may_have_key || !self.patterns.is_empty() {
            let search = Search {
                keys: may_have_key.then_some(&self.keys),
                patterns: &self.patterns,
                form,
            };
            search.run(bytes, &mut edits);
        }
        if self.needs_structure() && form != Form::Text {
            paths::search(self, bytes, &mut edits);
        }
        edits.apply(bytes)
    }

    /// The replacement from the first of the application's functions that has one.
    fn ask_callbacks(&self, place: &str, text: &str) -> Option<String> {
        let mut callbacks = self.callbacks.iter();
        callbacks.find_map(|callback| callback(place, text))
    }
}

/// Where the slash is that closes a pattern: the first one that ends a rule. A pattern may contain
/// other slashes, and commas.
fn pattern_end(text: &str) -> Result<usize> {
    for (at, _) in text.match_indices('/') {
        let behind = text[at + 1..].trim_start();
        if behind.is_empty() || behind.starts_with(',') {
            return Ok(at);
        }
    }
    bail!("redaction: a pattern has no closing /")
}
