//! The rules that need to know where a value stands: paths, and the application's callbacks.

use std::borrow::Cow;

use crate::json::{self, MAX_DEPTH, Scanner};

use super::{Edit, QUOTED_MASK, Redactor};

/// Reads `a.b`, `a.*.b`, `a[0].b` or `$.a.b`.
pub(super) fn parse(path: &str) -> Vec<String> {
    path.trim()
        .split(['.', '[', ']'])
        .filter(|part| !part.is_empty() && *part != "$")
        .map(String::from)
        .collect()
}

pub(super) fn search(redactor: &Redactor, bytes: &[u8], edits: &mut Vec<Edit>) {
    Walk {
        redactor,
        bytes,
        edits,
        place: Vec::new(),
    }
    .value(&mut Scanner::new(bytes));
}

struct Walk<'a, 'b> {
    redactor: &'a Redactor,
    bytes: &'a [u8],
    edits: &'b mut Vec<Edit>,
    place: Vec<String>,
}

impl<'a> Walk<'a, '_> {
    fn replace(&mut self, value: &[u8], with: Cow<'static, str>) {
        let start = json::offset_in(self.bytes, value);
        self.edits.push(Edit {
            range: start..start + value.len(),
            with,
        });
    }

    /// A path matches the end of the place, so it need not spell out the envelope.
    fn is_masked(&self) -> bool {
        self.redactor.paths.iter().any(|path| {
            let mut pairs = path.iter().rev().zip(self.place.iter().rev());
            (1..=self.place.len()).contains(&path.len())
                && pairs.all(|(wanted, key)| wanted == "*" || wanted == key)
        })
    }

    fn below(&mut self, key: String, scanner: &mut Scanner<'a>) -> Option<()> {
        self.place.push(key);
        self.value(scanner)?;
        self.place.pop().map(drop)
    }

    fn value(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        // What is too deep to search may hold a secret too.
        if self.is_masked() || self.place.len() > MAX_DEPTH {
            self.replace(scanner.value()?, QUOTED_MASK.into());
            return Some(());
        }
        match scanner.peek()? {
            b'{' => drop(scanner.object(|key, scanner| {
                let key = json::text(&[b"\"", key, b"\""].concat())
                    .unwrap_or_default()
                    .into_owned();
                self.below(key, scanner)
            })?),
            b'[' => {
                let mut indices = 0usize..;
                scanner.array(|scanner| self.below(indices.next()?.to_string(), scanner))?;
            }
            _ => self.scalar(scanner.value()?),
        }
        Some(())
    }

    fn scalar(&mut self, value: &[u8]) {
        let Some(text) = json::text(value) else {
            return;
        };
        let place = self.place.join(".");
        let mut replaced = self
            .redactor
            .callbacks
            .iter()
            .find_map(|callback| callback(&place, &text));
        if replaced.is_none() && text.trim_start().starts_with(['{', '[']) {
            let (mut edits, bytes) = (Vec::new(), text.as_bytes());
            Walk {
                bytes,
                edits: &mut edits,
                place: self.place.clone(),
                redactor: self.redactor,
            }
            .value(&mut Scanner::new(bytes));
            replaced = super::apply(bytes, edits)
                .map(|masked| String::from_utf8_lossy(&masked).into_owned());
        }
        if let Some(replaced) = replaced {
            // The whole string is replaced, which overrides the other rules' edits inside it, so they run again.
            let (quoted, mut edits) = (json::quote(&replaced), Vec::new());
            self.redactor.search_levels(
                quoted.as_bytes(),
                super::Form::ErrorJson,
                true,
                &mut edits,
            );
            let masked = super::apply(quoted.as_bytes(), edits)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            self.replace(value, masked.unwrap_or(quoted).into());
        }
    }
}
