//! What a rule gives back.

use std::ops::Range;

/// A secret that ends this close to the end of a stretch may go on beyond it.
pub(super) const MARGIN_BYTES: usize = 200;

/// A secret in a stretch.
pub(super) struct Secret {
    pub(super) range: Range<usize>,
    /// If it is a number in JSON, a quote of that JSON. The mask needs quotes where it stands.
    pub(super) quote_to_copy: Option<usize>,
}

impl From<Range<usize>> for Secret {
    fn from(range: Range<usize>) -> Self {
        Self {
            range,
            quote_to_copy: None,
        }
    }
}

/// What one rule found at one anchor.
pub(super) struct Finding {
    pub(super) rule: String,
    /// In order.
    pub(super) secrets: Vec<Secret>,
}

impl Finding {
    pub(super) fn new(rule: &str, range: Range<usize>) -> Self {
        Self {
            rule: rule.to_owned(),
            secrets: vec![range.into()],
        }
    }

    pub(super) fn end(&self) -> usize {
        self.secrets.last().map_or(0, |last| last.range.end)
    }

    /// Whether a position lies in one of the secrets, or between two of them.
    pub(super) fn covers(&self, at: usize) -> bool {
        let has_begun = self
            .secrets
            .first()
            .is_some_and(|first| first.range.start <= at);
        has_begun && at < self.end()
    }
}
