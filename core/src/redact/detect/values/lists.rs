//! A list in brackets under a credential's key, each of whose items may be a secret.

use super::{ValueReader, without_scheme};
use crate::redact::detect::finding::Secret;
use crate::redact::detect::keys::KeyKind;
use crate::redact::detect::looks;

const CONSTANTS: [&str; 4] = ["null", "None", "true", "false"];

impl ValueReader<'_> {
    /// Where the items begin, if the value is a list of data. `start` is behind any wrappers.
    pub(super) fn first_item(&self, start: usize) -> Option<usize> {
        let stretch = self.stretch;
        let is_surely_data = self.is_member() || self.key.kind == KeyKind::Added;
        // The bracket of `key:[1]` has been passed as a wrapper.
        if is_surely_data && stretch.byte(self.slot.start) == b'[' {
            return Some(stretch.skip_space(self.slot.start + 1));
        }
        if stretch.byte(start) != b'[' {
            return None;
        }
        let first_item = stretch.skip_space(start + 1);
        (is_surely_data || stretch.quote_at(first_item).is_some()).then_some(first_item)
    }

    /// The secrets among the items. It reads on past one that is none, such as `""` or `null`.
    pub(super) fn list(&self, mut at: usize) -> Vec<Secret> {
        let stretch = self.stretch;
        let mut secrets = Vec::new();
        loop {
            let secret = match stretch.quote_at(at) {
                Some(_) => self.string(at).map(Secret::from),
                None => self.number(at),
            };
            if let Some(secret) = secret {
                // In source code, a function such as `getSecret` may have a list of routes.
                let has_words = without_scheme(self.text(&secret.range)).contains(&b' ');
                let is_surely_data =
                    self.slot.key_quote.is_some() || self.key.kind == KeyKind::Added;
                if has_words && !is_surely_data {
                    return secrets;
                }
                secrets.push(secret);
            }

            let Some(end) = self.item_end(at) else {
                return secrets;
            };
            at = stretch.skip_space(end);
            if stretch.byte(at) == b',' {
                at = stretch.skip_space(at + 1);
            } else if at == end || self.key.kind != KeyKind::Added {
                // Go parts its items with spaces alone, which only a sure key makes safe to follow.
                return secrets;
            }
        }
    }

    /// The position behind a string, a number or a constant.
    fn item_end(&self, start: usize) -> Option<usize> {
        let stretch = self.stretch;
        if stretch.quote_at(start).is_some() {
            return self.string_end(start);
        }
        let number_end = stretch.skip(start, looks::is_number_byte);
        if looks::is_any_number(self.text(&(start..number_end))) {
            return Some(number_end);
        }
        let mut constants = CONSTANTS.iter();
        constants.find_map(|constant| stretch.behind(start, constant))
    }
}
