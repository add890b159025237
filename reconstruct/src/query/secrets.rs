//! Finds the secrets that rows or files hold in the clear. A finding never has the value.

use std::collections::{BTreeSet, HashMap, HashSet};

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Kind, Record};
use mcp_trace_core::redact::Redactor;
use serde::Serialize;

use crate::session::{Row, Session};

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
    /// The sessions whose state has a secret.
    pub with_secret_state: BTreeSet<String>,
}

impl<'a> SecretScan<'a> {
    /// A scan for whatever these rules would mask.
    pub fn new(redactor: &'a Redactor) -> Self {
        Self {
            redactor,
            found: BTreeSet::new(),
            with_secret_state: BTreeSet::new(),
        }
    }

    /// Looks through every column of a row.
    pub fn add_row(&mut self, mut row: Record) {
        for masked in self.redactor.mask_row(&mut row) {
            if row.kind == Kind::State {
                self.with_secret_state.insert(row.session().to_owned());
            }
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

/// Masked rows to take the place of a session's patches that change the value in a pair. Such a
/// patch does not have the pair's name, so only the whole state shows whether it holds a secret.
pub fn whole_states_for_pairs(session: Session, redactor: &Redactor) -> HashMap<Key, Record> {
    let changes_a_value = |row: &Row| {
        let data = row.data.as_deref().unwrap_or_default();
        data.to_ascii_lowercase().contains("/value\"")
    };
    let keys: HashSet<Key> = session
        .rows()
        .of_kind(Kind::State)
        .filter(changes_a_value)
        .map(|row| row.key)
        .collect();

    let mut replacements = HashMap::new();
    if keys.is_empty() {
        return replacements;
    }
    for row in session.masked(redactor).rows().of_kind(Kind::State) {
        if keys.contains(&row.key) {
            replacements.insert(row.key, Record::clone(&row));
        }
    }
    replacements
}
