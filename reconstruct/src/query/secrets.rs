//! Finds the secrets that rows or files hold in the clear. A finding never has the value.

use std::collections::BTreeSet;

use mcp_trace_core::record::Record;
use mcp_trace_core::redact::Redactor;
use serde::Serialize;

/// One place with a secret. It serializes to an item of `findings` in the JSON of `scan`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FoundSecret {
    /// Where it is.
    #[serde(flatten)]
    pub place: SecretPlace,
    /// The rules that found it.
    pub rules: Vec<String>,
}

/// Where a secret is.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum SecretPlace {
    /// A column of a row.
    Row {
        /// The row's session.
        session: String,
        /// Its step, if it is one.
        step: Option<i64>,
        /// Its span.
        span_id: String,
        /// Its name, masked.
        name: String,
        /// The column.
        column: &'static str,
    },
    /// A line of a file that holds no rows, such as a routine.
    Line {
        /// The file.
        file: String,
        /// The line, counted from 1.
        line: usize,
    },
}

/// Gathers findings. A row that is shown twice counts once.
pub struct SecretScan<'a> {
    redactor: &'a Redactor,
    /// In the order of their places.
    pub found: BTreeSet<FoundSecret>,
}

impl<'a> SecretScan<'a> {
    /// A scan for whatever these rules would mask.
    pub fn new(redactor: &'a Redactor) -> Self {
        Self {
            redactor,
            found: BTreeSet::new(),
        }
    }

    /// Looks through every column of a row.
    pub fn add_row(&mut self, mut row: Record) {
        for masked in self.redactor.mask_row(&mut row) {
            let place = SecretPlace::Row {
                session: row.session().to_owned(),
                step: row.seq,
                span_id: row.key.span.to_string(),
                name: row.name.to_string(),
                column: masked.column,
            };
            let rules = masked.rules.iter().map(String::from).collect();
            self.found.insert(FoundSecret { place, rules });
        }
    }

    /// Looks through the text of a file.
    pub fn add_text(&mut self, file: &str, text: &str) {
        for (line, rules) in self.redactor.lines_with_secrets(text) {
            let file = file.to_owned();
            self.found.insert(FoundSecret {
                place: SecretPlace::Line { file, line },
                rules: rules.iter().map(String::from).collect(),
            });
        }
    }

    /// The sessions in which something was found.
    pub fn sessions(&self) -> BTreeSet<String> {
        let mut sessions = BTreeSet::new();
        for secret in &self.found {
            if let SecretPlace::Row { session, .. } = &secret.place {
                sessions.insert(session.clone());
            }
        }
        sessions
    }
}
