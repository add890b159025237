//! What a replay found.

mod note;
mod step;
mod text;

use std::fmt;

use mcp_trace_core::json::Object;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::redact::Redactor;
use serde_json::json;

pub(super) use note::{SkipReason, StepNote};
use step::SharedNames;
pub use step::{StepReport, StepVerdict};

use super::notes::Notes;
use super::script::Script;
use crate::exact;
use crate::session::turn::is_handshake;
use crate::text::{Style, clean};

/// What a replay found. `Display` gives the report that `mcp-trace replay` prints.
///
/// ```no_run
/// # use std::process::Command;
/// # use mcp_trace_reconstruct::Replay;
/// let report = Replay::load("tests/checkout.yaml")?.run(Command::new("target/debug/shop"))?;
/// println!("{report}");
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
#[derive(Debug)]
pub struct Report {
    source: String,
    steps: Vec<StepReport>,
    pub(super) notes: Notes,
    /// Whether listings are the point of this replay: it has no calls, or selects a listing.
    pub(super) is_about_listings: bool,
    /// The ids of the sessions under which the caller has stored the run, one for each server.
    #[doc(hidden)]
    pub recorded_as: Vec<String>,
}

impl Report {
    /// Masks the steps, which are those of the script. Nothing else makes a report.
    pub(super) fn new(
        source: &str,
        mut steps: Vec<StepReport>,
        script: &Script,
        redactor: &Redactor,
    ) -> Self {
        let mut names = SharedNames::default();
        for (report, step) in steps.iter_mut().zip(&script.steps) {
            report.set_names(script.label_of(step), &step.turn, &mut names);
            report.mask(&step.turn, redactor);
        }
        Self {
            source: source.to_owned(),
            steps,
            notes: Notes::default(),
            is_about_listings: false,
            recorded_as: Vec::new(),
        }
    }

    /// The number of steps whose reply and state were as recorded.
    ///
    /// ```
    /// # fn check(report: mcp_trace_reconstruct::Report) -> Result<(), Box<dyn std::error::Error>> {
    /// assert!(report.matched() >= 10, "{report}");
    /// # Ok(()) }
    /// ```
    pub fn matched(&self) -> usize {
        self.count(StepVerdict::Matched)
    }

    /// The number of steps that differed, got no answer, or have a routine's expectation that could
    /// not be checked.
    ///
    /// ```
    /// # fn check(report: mcp_trace_reconstruct::Report) -> Result<(), Box<dyn std::error::Error>> {
    /// // One bug is known.
    /// assert_eq!(report.mismatched(), 1, "{report}");
    /// # Ok(()) }
    /// ```
    pub fn mismatched(&self) -> usize {
        self.count(StepVerdict::Mismatched)
    }

    /// The number of steps that were not sent.
    ///
    /// ```
    /// # fn check(report: mcp_trace_reconstruct::Report) -> Result<(), Box<dyn std::error::Error>> {
    /// assert_eq!(report.skipped(), 0, "{report}");
    /// # Ok(()) }
    /// ```
    pub fn skipped(&self) -> usize {
        self.count(StepVerdict::Skipped)
    }

    /// Whether something was compared, and all of it matched.
    ///
    /// ```
    /// # fn check(report: mcp_trace_reconstruct::Report) -> Result<(), Box<dyn std::error::Error>> {
    /// if !report.is_match() {
    ///     eprintln!("{report}");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn is_match(&self) -> bool {
        self.mismatched() == 0 && self.compared_something()
    }

    /// Fails a test with the readable report, unless [`Self::is_match`].
    ///
    /// ```
    /// # fn check(report: mcp_trace_reconstruct::Report) -> Result<(), Box<dyn std::error::Error>> {
    /// report.assert_matches();
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    /// If a step differed, or nothing was compared.
    #[track_caller]
    pub fn assert_matches(&self) {
        assert!(
            self.is_match(),
            "the replay of {} does not match:\n\n{self}",
            clean(&self.source)
        );
    }

    /// The report as `mcp-trace replay --format json` gives it.
    ///
    /// ```
    /// # fn check(report: mcp_trace_reconstruct::Report) -> Result<(), Box<dyn std::error::Error>> {
    /// std::fs::write("target/replay.json", report.to_json())?;
    /// # Ok(()) }
    /// ```
    pub fn to_json(&self) -> String {
        let summary = json!({
            "matched": self.matched(),
            "mismatched": self.mismatched(),
            "skipped": self.skipped(),
            "match_rate": self.match_rate(),
        });
        // The keys are in alphabetical order, like those of each step.
        Object::default()
            .json("format", 1)
            .json("notes", json!(self.notes.remarks))
            .json("session", json!(self.recorded_as.first()))
            .json("sessions", json!(self.recorded_as))
            .text("source", &self.source)
            .json("steps", StepsAsJson(&self.steps))
            .json("summary", summary)
            .finish()
    }

    /// What `Display` gives, in a style.
    #[doc(hidden)]
    pub fn to_text(&self, style: Style) -> String {
        let mut text = String::new();
        let _ = text::write_report(&mut text, self, style);
        text
    }

    /// What was not compared, and other remarks on the run as a whole.
    #[doc(hidden)]
    pub fn remarks(&self) -> &[String] {
        &self.notes.remarks
    }

    /// Every step, in order.
    #[doc(hidden)]
    pub fn steps(&self) -> &[StepReport] {
        &self.steps
    }

    /// Whether a step failed, or one matched that is more than a preliminary to the calls.
    #[doc(hidden)]
    pub fn compared_something(&self) -> bool {
        self.steps.iter().any(|step| match step.verdict {
            StepVerdict::Mismatched => true,
            StepVerdict::Matched => !self.is_preliminary(&step.method),
            _ => false,
        })
    }

    fn is_preliminary(&self, method: &str) -> bool {
        is_handshake(method) || (methods::is_listing(method) && !self.is_about_listings)
    }

    pub(super) fn mismatched_steps(&self) -> impl Iterator<Item = &StepReport> {
        self.steps_with(StepVerdict::Mismatched)
    }

    fn steps_with(&self, verdict: StepVerdict) -> impl Iterator<Item = &StepReport> {
        self.steps
            .iter()
            .filter(move |step| step.verdict == verdict)
    }

    fn count(&self, verdict: StepVerdict) -> usize {
        self.steps_with(verdict).count()
    }

    /// The share of the compared steps that matched. `None` if none was compared.
    fn match_rate(&self) -> Option<f64> {
        let compared = self.matched() + self.mismatched();
        if compared == 0 {
            return None;
        }
        Some(self.matched() as f64 / compared as f64)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::write_report(f, self, Style::default())
    }
}

/// Writes one step at a time. As one parsed value, they would take several times the memory of their text.
struct StepsAsJson<'a>(&'a [StepReport]);

impl fmt::Display for StepsAsJson<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[")?;
        for (index, step) in self.0.iter().enumerate() {
            if index > 0 {
                write!(f, ",")?;
            }
            write!(f, "{}", exact::to_text(&json!(step)))?;
        }
        write!(f, "]")
    }
}
