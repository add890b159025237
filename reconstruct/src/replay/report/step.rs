//! What came of one step of a replay.

use std::collections::HashSet;
use std::sync::Arc;

use mcp_trace_core::path::Segment;
use mcp_trace_core::redact::Redactor;
use serde::Serialize;

use super::note::{SkipReason, StepNote};
use crate::compare::write_differences;
use crate::difference::Difference;
use crate::placeholder;
use crate::raw_json::RawJson;
use crate::replay::secrets::{mask_at, masked_title};
use crate::session::turn::Turn;
use crate::text::{Style, clean};

/// How a step ended.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepVerdict {
    /// Its reply and state were as expected.
    Matched,
    /// It differed, got no answer, or could not be checked as its routine asks.
    Mismatched,
    /// It was not sent.
    Skipped,
    /// It was sent, and not compared.
    Setup,
    /// In a dry run: it would be sent and compared.
    Planned,
}

/// One step of a report. It serializes to an item of `steps` in the report's JSON.
///
/// A report may have a million of them, so names are shared and what is rare is boxed.
#[derive(Debug, Serialize)]
pub struct StepReport {
    /// Its number in the source, or 0 for a handshake that the replay added.
    pub step: u64,
    /// Only where there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<Arc<str>>,
    pub(super) method: Arc<str>,
    tool: Option<Arc<str>>,
    /// The tool or the method, with the arguments.
    title: Box<str>,
    /// How it ended.
    #[serde(rename = "status")]
    pub verdict: StepVerdict,
    #[serde(rename = "reason")]
    note: Option<Box<StepNote>>,
    /// How long the answer took, if one came.
    pub duration_ms: Option<f64>,
    /// In each, `a` is what was expected and `b` what came.
    pub(super) differences: Vec<Difference>,
}

/// One copy of each name that the steps of a report have.
#[derive(Default)]
pub(super) struct SharedNames(HashSet<Arc<str>>);

impl SharedNames {
    fn get_or_add(&mut self, name: &str) -> Arc<str> {
        if let Some(shared) = self.0.get(name) {
            return shared.clone();
        }
        let shared = Arc::<str>::from(name);
        self.0.insert(shared.clone());
        shared
    }
}

impl StepReport {
    /// It gets its names and its title once it is in a report.
    pub(in crate::replay) fn new(step: u64, verdict: StepVerdict) -> Self {
        Self {
            step,
            server: None,
            method: Arc::default(),
            tool: None,
            title: Box::default(),
            verdict,
            note: None,
            duration_ms: None,
            differences: Vec::new(),
        }
    }

    pub(in crate::replay) fn skip(&mut self, reason: SkipReason) {
        self.verdict = StepVerdict::Skipped;
        self.set_note(StepNote::Skipped(reason));
    }

    pub(in crate::replay) fn fail(&mut self, note: StepNote) {
        self.verdict = StepVerdict::Mismatched;
        self.set_note(note);
    }

    pub(in crate::replay) fn set_note(&mut self, note: StepNote) {
        self.note = Some(Box::new(note));
    }

    pub(in crate::replay) fn note(&self) -> Option<&StepNote> {
        self.note.as_deref()
    }

    pub(super) fn set_names(&mut self, server: Option<&str>, turn: &Turn, names: &mut SharedNames) {
        self.server = server.map(|server| names.get_or_add(server));
        self.method = names.get_or_add(&turn.method);
        self.tool = turn.tool.as_deref().map(|tool| names.get_or_add(tool));
    }

    /// Its server if there are several, and the tool or the method with the arguments.
    pub fn label(&self) -> String {
        match &self.server {
            Some(server) => format!("{}: {}", clean(server), self.title),
            None => self.title.to_string(),
        }
    }

    /// Masks all that the step shows of its request, its reply and the state.
    pub(super) fn mask(&mut self, turn: &Turn, redactor: &Redactor) {
        self.title = masked_title(turn, redactor).as_str().into();
        for Difference { path, a, b } in &mut self.differences {
            for value in [a, b].into_iter().flatten() {
                mask_at(path.segments(), value, redactor);
                let text = value.to_string();
                if text.contains(placeholder::OPEN) {
                    *value = RawJson::new(placeholder::as_written(&text)).to_value();
                }
            }
            // A key may be a secret too.
            *path = path.with_keys(|key| placeholder::as_written(&redactor.masked(key)));
        }
    }

    pub(in crate::replay) fn add_differences(&mut self, differences: Vec<Difference>) {
        if !differences.is_empty() {
            self.verdict = StepVerdict::Mismatched;
        }
        self.differences.extend(differences);
    }

    pub(in crate::replay) fn differences(&self) -> &[Difference] {
        &self.differences
    }

    pub(in crate::replay) fn differs_in_state(&self) -> bool {
        self.differences.iter().any(is_in_state)
    }

    pub(in crate::replay) fn differs_in_reply(&self) -> bool {
        !self.differences.iter().all(is_in_state)
    }

    /// The indented lines that stand below the step in a report: its note and its differences.
    pub fn details(&self, style: Style) -> String {
        let mut details = String::new();
        if let Some(note) = &self.note {
            for line in note.to_string().lines() {
                details.push_str(&format!("      {}\n", clean(line)));
            }
        }
        let _ = write_differences(&mut details, &self.differences, style);
        details
    }
}

fn is_in_state(difference: &Difference) -> bool {
    let first = difference.path.segments().first();
    matches!(first, Some(Segment::Key(key)) if key == "state")
}
