//! The rules that need to know where a value stands: paths, and the application's functions.

use std::borrow::Cow;

use super::Redactor;
use super::edit::{Edits, Masked, QUOTED_MASK};
use super::form::Form;
use super::rule_names::PATH;
use crate::json::{self, MAX_DEPTH, Scanner};
use crate::path::{Path, Segment};

/// Visits every value of a JSON text, and adds the edits that these rules ask for.
/// `path` is where the text itself stands.
pub(super) fn search(path: Path, redactor: &Redactor, bytes: &[u8], edits: &mut Edits) {
    let mut walk = Walk {
        redactor,
        bytes,
        edits,
        path,
    };
    walk.value(&mut Scanner::new(bytes));
}

struct Walk<'a, 'b> {
    redactor: &'a Redactor,
    bytes: &'a [u8],
    edits: &'b mut Edits,
    /// Where the value stands that is being visited.
    path: Path,
}

impl<'a> Walk<'a, '_> {
    /// Visits the scanner's next value. `None` where the text stops being JSON.
    fn value(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        // What is too deep to search may hold a secret too.
        if self.is_named_by_rule() || self.path.segments().len() > MAX_DEPTH {
            self.replace(scanner.value()?, QUOTED_MASK, PATH);
            return Some(());
        }
        match scanner.peek()? {
            b'{' => self.members(scanner),
            b'[' => self.items(scanner),
            _ => {
                self.scalar(scanner.value()?);
                Some(())
            }
        }
    }

    fn is_named_by_rule(&self) -> bool {
        let mut rules = self.redactor.paths.iter();
        rules.any(|rule| rule.matches_end_of(&self.path))
    }

    fn members(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        scanner.object(|escaped_key, scanner| {
            let quoted = [b"\"", escaped_key, b"\""].concat();
            let key = json::text(&quoted).unwrap_or_default().into_owned();
            self.child(Segment::Key(key), scanner)
        })?;
        Some(())
    }

    fn items(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        let mut index = 0;
        scanner.array(|scanner| {
            self.child(Segment::Index(index), scanner)?;
            index += 1;
            Some(())
        })?;
        Some(())
    }

    fn child(&mut self, segment: Segment, scanner: &mut Scanner<'a>) -> Option<()> {
        self.path.push(segment);
        let visited = self.value(scanner);
        self.path.pop();
        visited
    }

    fn scalar(&mut self, value: &[u8]) {
        let Some(text) = json::text(value) else {
            return;
        };
        let replaced = self.redactor.ask_callbacks(&self.path.dotted(), &text);
        let Some(mut replaced) = replaced.or_else(|| self.mask_json_inside(&text)) else {
            return;
        };

        // Replacing the whole string overrides what the other rules found in it, so they run again.
        let mut quoted = json::quote(&replaced.content);
        let mut edits = Edits::default();
        self.redactor
            .search_text(quoted.as_bytes(), Form::Json, &mut edits);
        if let Some(masked) = edits.apply(quoted.as_bytes()) {
            replaced.rules.extend(&masked.rules);
            quoted = masked.into_text().content;
        }
        self.replace(value, quoted, &replaced.rules.to_string());
    }

    /// A string that holds JSON is searched as if that JSON stood in its place.
    fn mask_json_inside(&self, text: &str) -> Option<Masked<String>> {
        if !text.trim_start().starts_with(['{', '[']) {
            return None;
        }
        let mut edits = Edits::default();
        search(
            self.path.clone(),
            self.redactor,
            text.as_bytes(),
            &mut edits,
        );
        edits.apply(text.as_bytes()).map(Masked::into_text)
    }

    fn replace(&mut self, value: &[u8], with: impl Into<Cow<'static, str>>, rules: &str) {
        let start = json::offset_in(self.bytes, value);
        self.edits.replace(start..start + value.len(), with, rules);
    }
}
