//! Masks secrets before anything is written. It replaces byte ranges, so all else in a message
//! stays as it was.
//!
//! [`Redactor::mask`] is the way in, and `form` says how a text is to be read.
//!
//! | Job | Files |
//! |---|---|
//! | The default rules, and added keys | `detect/`, `bookkeeping` |
//! | Regular expressions | `patterns`, `levels` |
//! | Paths and functions | `paths` |
//! | Making the changes, and naming their rules | `edit`, `rule_names` |
//! | A log field, a state, a stored row, stderr | `field`, `state`, `row`, `lines` |

mod bookkeeping;
mod detect;
mod edit;
mod field;
mod form;
mod levels;
mod lines;
mod paths;
mod patterns;
mod row;
mod rule_names;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, UnwindSafe, catch_unwind};
use std::sync::Arc;

pub use edit::Masked;
pub use form::Form;
pub use lines::LineMasker;
pub use row::MaskedColumn;
pub use rule_names::RuleNames;
use serde_json::Value;

use crate::bail;
use crate::error::{Context, Result};
use crate::framing::Frame;
use crate::mcp::envelope::Envelope;
use crate::mcp::outcome;
use crate::names::MASK;
use crate::path::{Path, Segment};
use crate::pattern::{self, Regex};
use crate::record::Record;
use crate::units::parse_switch;
use detect::Detector;
use edit::Edits;

/// The variable that adds rules, or turns masking off.
pub const RULES_VARIABLE: &str = "MCP_TRACE_REDACT";

/// An application's own rule. Given a string's place and its text, it may return a replacement.
pub type Callback = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

/// The rules for what is secret. The default finds credentials by their value and their
/// surroundings.
#[derive(Clone)]
pub struct Redactor {
    detector: Detector,
    patterns: Vec<Regex>,
    paths: Vec<Path>,
    callbacks: Vec<Callback>,
}

// Masking changes nothing in a redactor, and catches the panics of an application's function.
impl UnwindSafe for Redactor {}
impl RefUnwindSafe for Redactor {}

// A pattern may be a secret itself.
impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

impl Default for Redactor {
    fn default() -> Self {
        let mut redactor = Self::none();
        redactor.add_defaults();
        redactor
    }
}

impl Redactor {
    /// Masks nothing.
    pub fn none() -> Self {
        Self {
            detector: Detector::default(),
            patterns: Vec::new(),
            paths: Vec::new(),
            callbacks: Vec::new(),
        }
    }

    /// The default rules, changed by the value of [`RULES_VARIABLE`] if it has one.
    pub fn with_setting(setting: Option<&str>) -> Result<Self> {
        let mut redactor = Self::default();
        let setting = setting.unwrap_or_default();
        redactor.apply_setting(setting).context(RULES_VARIABLE)?;
        Ok(redactor)
    }

    /// Brings the default rules back, if they were turned off.
    pub fn add_defaults(&mut self) {
        self.detector.add_defaults();
    }

    /// Masks the values of this key too.
    pub fn add_key(&mut self, key: &str) {
        self.detector.add_key(key);
    }

    /// Turns off the key or the detector of this name.
    pub fn exempt(&mut self, name: &str) {
        self.detector.exempt(name.trim().trim_start_matches("key:"));
    }

    /// The names that are exempt, with commas between them. A recording keeps this, so that
    /// [`Self::mask_row`] does not mask later what was kept on purpose.
    pub fn exemptions(&self) -> String {
        self.detector.exemptions().collect::<Vec<_>>().join(",")
    }

    /// Takes over the exemptions of a row's recorder, but for those that were added here as keys.
    pub fn adopt_exemptions(&mut self, row: &Record) {
        for name in row::exemptions_of(row).unwrap_or_default().split(',') {
            if !self.detector.has_added_key(name) {
                self.exempt(name);
            }
        }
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

    /// Masks this text wherever it stands, since it is known to be a secret.
    pub fn add_value(&mut self, secret: &str) -> Result<()> {
        // Bytes by their numbers need no thought about which of them mean something in a pattern.
        let bytes: String = secret
            .bytes()
            .map(|byte| format!(r"\x{byte:02x}"))
            .collect();
        self.add_pattern(&format!("(?-u){bytes}"))
    }

    /// Lets a function replace any string.
    pub fn add_callback(&mut self, callback: Callback) {
        self.callbacks.push(callback);
    }

    /// Adds a list of `key`, `dotted.path`, `/pattern/` and `!exemption`, separated by commas.
    pub fn add_rules(&mut self, rules: &str) -> Result<()> {
        let mut rest = rules;
        loop {
            rest = rest.trim_start_matches([',', ' ']);
            if rest.is_empty() {
                return Ok(());
            }
            if let Some(after_slash) = rest.strip_prefix('/') {
                let Some(end) = pattern::closing_slash(after_slash) else {
                    bail!("redaction: a pattern has no closing /");
                };
                self.add_pattern(&after_slash[..end])?;
                rest = &after_slash[end + 1..];
                continue;
            }
            let (rule, after) = rest.split_once(',').unwrap_or((rest, ""));
            if let Some(name) = rule.strip_prefix('!') {
                self.exempt(name);
            } else if rule.contains('.') {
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
    #[inline]
    pub fn needs_structure(&self) -> bool {
        !self.paths.is_empty() || !self.callbacks.is_empty()
    }

    /// The masked bytes, or `None` if there is nothing to mask.
    pub fn mask(&self, bytes: &[u8], form: Form) -> Option<Masked<Vec<u8>>> {
        self.mask_around(bytes, form, bookkeeping::in_message)
    }

    /// The same, where `own_numbers` finds the places that no key's rule is to touch.
    #[inline]
    fn mask_around(
        &self,
        bytes: &[u8],
        form: Form,
        own_numbers: fn(&[u8]) -> Vec<Range<usize>>,
    ) -> Option<Masked<Vec<u8>>> {
        let mut edits = Edits::default();
        self.detector.search(bytes, form, &mut edits);
        if !edits.is_empty() && self.detector.has_added_keys() {
            edits.spare(&own_numbers(bytes));
        }
        self.search_patterns(bytes, form, &mut edits);
        if self.needs_structure() && form != Form::Text {
            paths::search(Path::default(), self, bytes, &mut edits);
        }
        if edits.is_empty() {
            return None;
        }
        edits.apply(bytes)
    }

    /// The masked text, or `None` if there is nothing to mask.
    pub fn mask_text(&self, text: &str, form: Form) -> Option<Masked<String>> {
        self.mask(text.as_bytes(), form).map(Masked::into_text)
    }

    /// A text of any kind as it may be shown or stored.
    pub fn masked(&self, text: &str) -> String {
        match self.mask_text(text, Form::Text) {
            Some(masked) => masked.content,
            None => text.to_owned(),
        }
    }

    /// The number of each line of a text that has a secret, counted from 1, and the rules that say so.
    pub fn lines_with_secrets(&self, text: &str) -> BTreeMap<usize, RuleNames> {
        let mut edits = Edits::default();
        self.search_text(text.as_bytes(), Form::Text, &mut edits);
        edits.by_line(text.as_bytes())
    }

    /// Masks the JSON text of a response to a request for this method, as the recorder would.
    pub fn mask_response(&self, method: &str, response: &str) -> Option<Masked<String>> {
        let envelope = Envelope::scan(Frame::of(response.as_bytes()));
        let form = Form::of_response(method, outcome::is_failure(&envelope));
        self.mask_text(response, form)
    }

    /// Masks the value of a log's or a span's field.
    pub fn mask_field(&self, name: &str, value: &str) -> Option<Masked<String>> {
        field::mask(self, name, value)
    }

    /// Masks a value as if it stood at a place in a message, so that the keys above it count. A
    /// state's place begins with its name.
    pub fn mask_value_at(&self, place: &[Segment], value: &Value) -> Option<Masked<Value>> {
        let masked = self.mask_json_at(place, &value.to_string())?;
        Some(Masked {
            content: serde_json::from_str(&masked.content).unwrap_or_else(|_| MASK.into()),
            rules: masked.rules,
        })
    }

    /// The same for a value that is JSON text already.
    pub fn mask_json_at(&self, place: &[Segment], json: &str) -> Option<Masked<String>> {
        state::mask_json_at(self, place, json)
    }

    /// Masks every column of a stored row that can hold content, and says which were changed. What
    /// the row's recorder exempted stays exempt.
    pub fn mask_row(&self, row: &mut Record) -> Vec<MaskedColumn> {
        row::mask(self, row)
    }

    /// Applies the rules that need no structure.
    #[inline]
    fn search_text(&self, bytes: &[u8], form: Form, edits: &mut Edits) {
        self.detector.search(bytes, form, edits);
        self.search_patterns(bytes, form, edits);
    }

    #[inline]
    fn search_patterns(&self, bytes: &[u8], form: Form, edits: &mut Edits) {
        if !self.patterns.is_empty() {
            patterns::search(&self.patterns, bytes, form, edits);
        }
    }

    /// The replacement from the first of the application's functions that has one.
    fn ask_callbacks(&self, place: &str, text: &str) -> Option<Masked<String>> {
        let content = self.callbacks.iter().find_map(|callback| {
            let answer = catch_unwind(AssertUnwindSafe(|| callback(place, text)));
            // A function that fails has not said that the text is harmless.
            answer.unwrap_or_else(|_| Some(MASK.into()))
        })?;
        Some(Masked {
            content,
            rules: RuleNames::parse(rule_names::FUNCTION),
        })
    }
}
