//! The rules that need to know where a value stands: paths, and the application's functions.

use std::borrow::Cow;

use super::Redactor;
use super::edit::{Edits, QUOTED_MASK};
use super::form::Form;
use super::search::Search;
use crate::json::{self, MAX_DEPTH, Scanner};
use crate::path::{Path, Segment};

/// Visits every value of a JSON text, and adds the edits that these rules ask for.
pub(super) fn search(redactor: &Redactor, bytes: &[u8], edits: &mut Edits) {
    search_below(Path::default(), redactor, bytes, edits);
}

fn search_below(path: Path, redactor: &Redactor, bytes: &[u8], edits: &mut Edits) {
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
            self.replace(scanner.value()?, QUOTED_MASK);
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
        let Some(replaced) = replaced.or_else(|| self.mask_json_inside(&text)) else {
            return;
        };

        // Replacing the whole string overrides what the other rules found in it, so they run again.
        let quoted = json::quote(&replaced);
        let search = Search {
            keys: Some(&self.redactor.keys),
            patterns: &self.redactor.patterns,
            form: Form::ErrorJson,
        };
        let mut edits = Edits::default();
        search.run(quoted.as_bytes(), &mut edits);
        let masked = edits.apply_to_text(&quoted).unwrap_or(quoted);
        self.replace(value, masked);
    }

    /// A string that holds JSON is searched as if that JSON stood in its place.
    fn mask_json_inside(&self, text: &str) -> Option<String> {
        if !text.trim_start().starts_with(['{', '[']) {
            return None;
        }
        let mut edits = Edits::default();
        search_below(
            self.path.clone(),
            self.redactor,
            text.as_bytes(),
            &mut edits,
        );
        edits.apply_to_text(text)
    }

    fn replace(&mut self, value: &[u8], with: impl Into<Cow<'static, str>>) {
        let start = json::offset_in(self.bytes, value);
        self.edits.replace(start..start + value.len(), with);
    }
}
