//! What came of one step of a replay.

use mcp_trace_core::path::Segment;
use mcp_trace_core::redact::Redactor;
use serde::Serialize;

use super::note::{SkipReason, StepNote};
use crate::client::Response;
use crate::compare::{Difference, write_differences};
use crate::replay::secrets::{mask_at, masked_params, masked_path};
use crate::routine::StateValue;
use crate::session::turn::Turn;
use crate::text::{self, Style, clean};

/// How a step ended.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepVerdict {
    /// Its reply and state were as expected.
    Matched,
    /// It differed, or got no answer.
    Mismatched,
    /// It was not sent.
    Skipped,
    /// It was sent, and not compared.
    Setup,
    /// In a dry run: it would be sent and compared.
    Planned,
}

/// One step of a report. It serializes to an item of `steps` in the report's JSON.
#[derive(Serialize)]
pub struct StepReport {
    /// Its number in the source, or 0 for a handshake that the replay added.
    pub step: u64,
    pub(super) method: String,
    tool: Option<String>,
    /// The tool or the method, with the arguments.
    pub title: String,
    /// How it ended.
    #[serde(rename = "status")]
    pub verdict: StepVerdict,
    #[serde(rename = "reason")]
    pub(in crate::replay) note: Option<StepNote>,
    /// How long the answer took, if one came.
    pub duration_ms: Option<f64>,
    /// In each, `a` is what was expected and `b` what came.
    pub(super) differences: Vec<Difference>,
    /// The id of the request that was answered, by which it is found in the server's own record.
    #[serde(skip)]
    pub(in crate::replay) request_id: Option<u64>,
    #[serde(skip)]
    pub(in crate::replay) response: Option<Response>,
    /// The places of the state that the step changed on the live server.
    #[serde(skip)]
    pub(in crate::replay) live_state: Vec<StateValue>,
}

// The response is left out, since it is not masked.
impl std::fmt::Debug for StepReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("StepReport")
            .field("step", &self.step)
            .field("title", &self.title)
            .field("verdict", &self.verdict)
            .field("note", &self.note)
            .field("differences", &self.differences)
            .finish_non_exhaustive()
    }
}

impl StepReport {
    pub(in crate::replay) fn new(turn: &Turn, verdict: StepVerdict) -> Self {
        Self {
            step: turn.step,
            method: turn.method.clone(),
            tool: turn.tool.clone(),
            title: text::turn_title(turn),
            verdict,
            note: None,
            duration_ms: None,
            differences: Vec::new(),
            request_id: None,
            response: None,
            live_state: Vec::new(),
        }
    }

    pub(in crate::replay) fn skipped(turn: &Turn, reason: SkipReason) -> Self {
        Self {
            note: Some(StepNote::Skipped(reason)),
            ..Self::new(turn, StepVerdict::Skipped)
        }
    }

    /// Masks all that the step shows of its request, its reply and the state.
    pub(super) fn mask(&mut self, turn: &Turn, redactor: &Redactor) {
        // A title is cut short, and so has to be made again from masked arguments.
        self.title = text::turn_title(&Turn {
            method: turn.method.clone(),
            tool: turn.tool.clone(),
            params: turn
                .params
                .as_ref()
                .map(|params| masked_params(params, redactor)),
            ..Turn::default()
        });
        for Difference { path, a, b } in &mut self.differences {
            for value in [a, b].into_iter().flatten() {
                mask_at(path.segments(), value, redactor);
            }
            *path = masked_path(path, redactor);
        }
    }

    pub(in crate::replay) fn add_differences(&mut self, differences: Vec<Difference>) {
        if !differences.is_empty() {
            self.verdict = StepVerdict::Mismatched;
        }
        self.differences.extend(differences);
    }

    /// Adds differences in the place of those that an earlier comparison found at the same paths.
    pub(in crate::replay) fn add_differences_again(&mut self, differences: Vec<Difference>) {
        self.differences
            .retain(|known| differences.iter().all(|new| new.path != known.path));
        self.add_differences(differences);
    }

    pub(in crate::replay) fn is_unanswered(&self) -> bool {
        self.verdict == StepVerdict::Mismatched && self.response.is_none()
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
