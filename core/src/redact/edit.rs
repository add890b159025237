//! Replacements of byte ranges. Each rule adds its own, and all are made in one pass at the end.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::string::FromUtf8Error;

use super::rule_names::RuleNames;

/// The mask as a JSON string, for a value that was not a string before.
pub(super) const QUOTED_MASK: &str = "\"[masked]\"";

/// Content in which something was masked.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Masked<T> {
    /// What is left of it.
    pub content: T,
    /// The rules that found something.
    pub rules: RuleNames,
}

impl Masked<Vec<u8>> {
    pub(super) fn into_text(self) -> Masked<String> {
        let repair = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
        Masked {
            content: String::from_utf8(self.content).unwrap_or_else(repair),
            rules: self.rules,
        }
    }
}

struct Edit {
    range: Range<usize>,
    replacement: Cow<'static, str>,
    /// One name, or several with commas.
    rules: String,
}

/// The edits for one text.
#[derive(Default)]
pub(super) struct Edits(Vec<Edit>);

impl Edits {
    pub(super) fn replace(
        &mut self,
        range: Range<usize>,
        with: impl Into<Cow<'static, str>>,
        rules: &str,
    ) {
        self.0.push(Edit {
            range,
            replacement: with.into(),
            rules: rules.to_owned(),
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Drops the edits that lie within one of these places.
    pub(super) fn spare(&mut self, places: &[Range<usize>]) {
        for place in places {
            let is_within =
                |edit: &Edit| place.start <= edit.range.start && edit.range.end <= place.end;
            self.0.retain(|edit| !is_within(edit));
        }
    }

    /// The edits that change something, in order.
    fn effective(self, bytes: &[u8]) -> Vec<Edit> {
        let mut edits = self.0;
        edits.retain(|edit| {
            let original = bytes.get(edit.range.clone()).unwrap_or_default();
            !original.is_empty() && original != edit.replacement.as_bytes()
        });
        edits.sort_by_key(|edit| (edit.range.start, Reverse(edit.range.end)));
        edits
    }

    /// The rules of the edits that begin in each line, which are counted from 1.
    pub(super) fn by_line(self, bytes: &[u8]) -> BTreeMap<usize, RuleNames> {
        let mut lines = BTreeMap::<usize, RuleNames>::new();
        let mut line = 1;
        let mut counted_to = 0;
        for edit in self.effective(bytes) {
            line += memchr::memchr_iter(b'\n', &bytes[counted_to..edit.range.start]).count();
            counted_to = edit.range.start;
            lines
                .entry(line)
                .or_default()
                .extend(&RuleNames::parse(&edit.rules));
        }
        lines
    }

    /// The edited bytes, or `None` if nothing changes.
    ///
    /// Edits that overlap become one: the first replacement stands for all that they cover.
    pub(super) fn apply(self, bytes: &[u8]) -> Option<Masked<Vec<u8>>> {
        let edits = self.effective(bytes);
        if edits.is_empty() {
            return None;
        }

        let mut content = Vec::with_capacity(bytes.len());
        let mut rules = RuleNames::default();
        let mut done = 0;
        for edit in edits {
            if edit.range.start >= done {
                content.extend_from_slice(&bytes[done..edit.range.start]);
                content.extend_from_slice(edit.replacement.as_bytes());
            }
            for rule in edit.rules.split(',') {
                rules.add(rule);
            }
            done = done.max(edit.range.end);
        }
        content.extend_from_slice(&bytes[done..]);
        Some(Masked { content, rules })
    }
}
