//! Finds secrets by their value and their surroundings, in any notation and at any depth of
//! escaping.
//!
//! Every message passes through here while its request waits, and most hold no secret. So one fast
//! pass looks for `anchors`: words such as `token`, and prefixes such as `ghp_`. Only the `stretch`
//! around one has its escapes undone and is read closely.
//!
//! | Job | Files |
//! |---|---|
//! | The pass over a text | `search`, `anchors`, `long_words`, `avx2`, `stretch` |
//! | A value that its own shape gives away | `shapes`, `pem`, `schemes` |
//! | A password in a URL, or on a command line | `urls`, `commands` |
//! | A credential's key with its value | `keys`, then `notation` and `pairs`, then `values` |
//! | What tells a secret from a name in source code | `looks`, `words` |
//!
//! The work is linear in the input: a rule either reads a bounded number of bytes, or masks what it
//! has read, and no rule starts inside what is masked.

mod anchors;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod commands;
mod finding;
mod keys;
mod long_words;
mod looks;
mod notation;
mod pairs;
mod pem;
mod schemes;
mod search;
mod shapes;
mod stretch;
mod urls;
mod values;
mod words;

use std::sync::Arc;

pub(super) use pem::{PrivateKeyLines, RULE as PEM_RULE};

use super::edit::Edits;
use super::form::Form;
use anchors::Anchors;
use keys::KeyNames;
use search::Search;
use words::Spelling;

/// The default rules, the keys that were added to them, and the exemptions from both.
#[derive(Clone, Default)]
pub(super) struct Detector {
    has_defaults: bool,
    added_keys: Vec<Spelling>,
    /// `None` while no key has been added.
    added_anchors: Option<Arc<Anchors>>,
    exempt: Vec<Spelling>,
}

impl Detector {
    pub(super) fn add_defaults(&mut self) {
        self.has_defaults = true;
    }

    pub(super) fn add_key(&mut self, key: &str) {
        let key = Spelling::of(key.as_bytes());
        if key.is_empty() {
            return;
        }
        self.exempt.retain(|exempt| *exempt != key);
        self.added_keys.push(key);
        self.added_anchors = Some(Arc::new(Anchors::of_keys(&self.added_keys)));
    }

    pub(super) fn has_added_keys(&self) -> bool {
        !self.added_keys.is_empty()
    }

    pub(super) fn has_added_key(&self, key: &str) -> bool {
        self.added_keys.contains(&Spelling::of(key.as_bytes()))
    }

    /// Turns off the key or the detector of this name.
    pub(super) fn exempt(&mut self, name: &str) {
        let name = Spelling::of(name.as_bytes());
        if name.is_empty() || self.exempt.contains(&name) {
            return;
        }
        self.added_keys.retain(|added| *added != name);
        self.exempt.push(name);
    }

    /// Whether the default detector of this name is in use.
    pub(super) fn is_on(&self, rule: &str) -> bool {
        self.has_defaults && !self.exempt.contains(&Spelling::of(rule.as_bytes()))
    }

    pub(super) fn exemptions(&self) -> impl Iterator<Item = String> {
        self.exempt.iter().map(Spelling::to_string)
    }

    /// Adds an edit for each secret in the text.
    #[inline]
    pub(super) fn search(&self, text: &[u8], form: Form, edits: &mut Edits) {
        let mut run = |anchors, names| {
            let search = Search {
                anchors,
                names,
                exempt: &self.exempt,
                form,
            };
            search.run(text, edits);
        };
        if self.has_defaults {
            run(Anchors::everywhere(), KeyNames::Usual);
            run(Anchors::at_long_words(), KeyNames::Usual);
        }
        if let Some(anchors) = &self.added_anchors {
            run(anchors, KeyNames::Added(&self.added_keys));
        }
    }

    /// The rule that masks a whole value under this name, as a log field has one.
    pub(super) fn rule_for_named_value(&self, name: &str, value: &str) -> Option<String> {
        let mut key = KeyNames::Added(&self.added_keys).key_named(name.as_bytes());
        if key.is_none() && self.has_defaults {
            key = KeyNames::Usual.key_named(name.as_bytes());
        }
        let key = key?;
        let is_secret = values::is_secret_field(key.kind, value.as_bytes());
        if !is_secret || key.is_among(&self.exempt) {
            return None;
        }
        Some(key.rule_name())
    }
}
