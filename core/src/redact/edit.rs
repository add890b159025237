//! Replacements of byte ranges. Each rule adds its own, and all are made in one pass at the end.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

/// The mask as a JSON string, for a value that was not a string before.
pub(super) const QUOTED_MASK: &str = "\"[masked]\"";

struct Edit {
    range: Range<usize>,
    replacement: Cow<'static, str>,
}

/// The edits for one text.
#[derive(Default)]
pub(super) struct Edits(Vec<Edit>);

impl Edits {
    pub(super) fn replace(&mut self, range: Range<usize>, with: impl Into<Cow<'static, str>>) {
        self.0.push(Edit {
            range,
            replacement: with.into(),
        });
    }

    /// The edited bytes, or `None` if nothing changes.
    ///
    /// Edits that overlap become one: the first replacement stands for all that they cover.
    pub(super) fn apply(self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut edits = self.0;
        edits.retain(|edit| {
            let original = bytes.get(edit.range.clone()).unwrap_or_default();
            !original.is_empty() && original != edit.replacement.as_bytes()
        });
        if edits.is_empty() {
            return None;
        }
        edits.sort_by_key(|edit| (edit.range.start, Reverse(edit.range.end)));

        let mut edited = Vec::with_capacity(bytes.len());
        let mut done = 0;
        for edit in edits {
            if edit.range.start >= done {
                edited.extend_from_slice(&bytes[done..edit.range.start]);
                edited.extend_from_slice(edit.replacement.as_bytes());
            }
            done = done.max(edit.range.end);
        }
        edited.extend_from_slice(&bytes[done..]);
        Some(edited)
    }

    /// The same for text.
    pub(super) fn apply_to_text(self, text: &str) -> Option<String> {
        let edited = self.apply(text.as_bytes())?;
        Some(String::from_utf8_lossy(&edited).into_owned())
    }
}
