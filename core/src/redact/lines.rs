//! Masks a stream that comes line by line, such as stderr, where a private key has many lines.

use super::Redactor;
use super::detect::{PEM_RULE, PrivateKeyLines};
use super::edit::Masked;
use super::rule_names::RuleNames;
use crate::names::MASK;

/// What is remembered of the earlier lines of one stream.
#[derive(Default)]
pub struct LineMasker {
    private_key: PrivateKeyLines,
}

impl LineMasker {
    /// Takes the next line, and masks it if it is part of a private key. The other rules need no
    /// memory, and are the caller's to apply.
    pub fn mask_if_in_key(&mut self, redactor: &Redactor, line: &str) -> Option<Masked<String>> {
        if !self.private_key.is_secret(line) || !redactor.detector.is_on(PEM_RULE) {
            return None;
        }
        Some(Masked {
            content: MASK.into(),
            rules: RuleNames::parse(PEM_RULE),
        })
    }

    /// The next line as it may be shown, by all the rules.
    pub fn masked(&mut self, redactor: &Redactor, line: &str) -> String {
        match self.mask_if_in_key(redactor, line) {
            Some(masked) => masked.content,
            None => redactor.masked(line),
        }
    }
}
