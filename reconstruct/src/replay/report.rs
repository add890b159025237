//! What a replay found, as text, JSON or JUnit.

use std::fmt::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use crate::Session;
use crate::compare::{Difference, suggestion, write_differences};
use crate::session::turn::Turn;
use crate::text::{self, Style, Tone, clean};
use mcp_trace_core::path::Path;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Matched,
    Mismatched,
    Skipped,
    /// Run without comparing.
    Setup,
    /// Would be run, in a dry run.
    Planned,
}

#[derive(Debug, Serialize)]
pub(crate) struct StepReport {
    pub(crate) step: u64,
    method: String,
    tool: Option<String>,
    title: String,
    #[serde(rename = "status")]
    pub(crate) verdict: Verdict,
    #[serde(rename = "reason")]
    pub(crate) note: Option<String>,
    pub(crate) duration_ms: Option<f64>,
    /// `a` is what was expected, and `b` what came.
    pub(crate) differences: Vec<Difference>,
    #[serde(skip)]
    pub(crate) request_id: u64,
    #[serde(skip)]
    pub(crate) live: Option<Value>,
    #[serde(skip)]
    pub(crate) live_state: Vec<(Path, Option<Value>)>,
}

impl StepReport {
    pub(super) fn new(turn: &Turn, verdict: Verdict, note: Option<String>) -> Self {
        let (method, tool, title) = (turn.method.clone(), turn.tool.clone(), turn.title());
        let (differences, live_state) = Default::default();
        Self {
            step: turn.step,
            method,
            tool,
            title,
            verdict,
            note,
            duration_ms: None,
            differences,
            request_id: 0,
            live: None,
            live_state,
        }
    }

    pub(super) fn add(&mut self, differences: Vec<Difference>) {
        if !differences.is_empty() {
            self.verdict = Verdict::Mismatched;
        }
        self.differences.extend(differences);
    }

    fn write_details(&self, out: &mut dyn Write, style: Style) -> fmt::Result {
        self.note
            .iter()
            .flat_map(|note| note.lines())
            .try_for_each(|line| writeln!(out, "      {}", clean(line)))?;
        write_differences(out, &self.differences, style)
    }
}

/// What a replay found. `Display` gives the report that `mcp-trace replay` prints.
#[derive(Debug)]
pub struct Report {
    source: String,
    pub(crate) steps: Vec<StepReport>,
    pub(super) notes: Vec<String>,
    /// Whether listings are the point of this replay: it has no calls, or asks for them.
    pub(super) listings_count: bool,
    #[doc(hidden)]
    pub server_session: Option<Session>,
    #[doc(hidden)]
    pub recorded_as: Option<String>,
}

impl Report {
    pub(super) fn new(source: &str, steps: Vec<StepReport>) -> Self {
        Self {
            source: source.into(),
            steps,
            notes: Vec::new(),
            listings_count: false,
            server_session: None,
            recorded_as: None,
        }
    }

    pub(crate) fn count(&self, verdict: Verdict) -> usize {
        self.steps
            .iter()
            .filter(|step| step.verdict == verdict)
            .count()
    }

    /// The number of steps whose reply and state were as recorded.
    pub fn matched(&self) -> usize {
        self.count(Verdict::Matched)
    }

    /// The number of steps that differed, or got no answer.
    pub fn mismatched(&self) -> usize {
        self.count(Verdict::Mismatched)
    }

    /// The number of steps that were not sent.
    pub fn skipped(&self) -> usize {
        self.count(Verdict::Skipped)
    }

    /// Whether a step failed, or anything but the way in to the calls was compared.
    #[doc(hidden)]
    pub fn compared_something(&self) -> bool {
        let counts = |step: &&StepReport| {
            !crate::session::trim::is_handshake(&step.method)
                && (self.listings_count || !step.method.ends_with("/list"))
        };
        self.mismatched() > 0
            || self
                .steps
                .iter()
                .filter(counts)
                .any(|step| step.verdict == Verdict::Matched)
    }

    /// Whether something was compared, and all of it matched.
    pub fn is_match(&self) -> bool {
        self.mismatched() == 0 && self.compared_something()
    }

    /// Fails a test with the readable report, unless [`Self::is_match`].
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

    fn match_rate(&self) -> Option<f64> {
        Some(self.matched() + self.mismatched())
            .filter(|compared| *compared > 0)
            .map(|compared| self.matched() as f64 / compared as f64)
    }

    /// The report as `mcp-trace replay --format json` gives it.
    pub fn to_json(&self) -> String {
        let summary = json!({"matched": self.matched(), "mismatched": self.mismatched(), "skipped": self.skipped(), "match_rate": self.match_rate()});
        json!({"format": 1, "source": self.source, "session": self.recorded_as, "summary": summary, "steps": self.steps, "notes": self.notes}).to_string()
    }

    #[doc(hidden)]
    pub fn write(&self, out: &mut dyn Write, style: Style) -> fmt::Result {
        let mut last_reason = None;
        for step in &self.steps {
            let (tone, word) = match step.verdict {
                Verdict::Matched => (Tone::Good, "match   "),
                Verdict::Mismatched => (Tone::Bad, "MISMATCH"),
                Verdict::Skipped => (Tone::Warning, "skipped "),
                Verdict::Setup => (Tone::Faint, "setup   "),
                Verdict::Planned => (Tone::Faint, "planned "),
            };
            let (number, time) = (
                Some(step.step)
                    .filter(|step| *step > 0)
                    .map_or(String::new(), |step| step.to_string()),
                step.duration_ms.map(text::duration),
            );
            let line = format!(
                "{number:>4}  {}  {}  {}",
                style.paint(tone, word),
                step.title,
                style.paint(Tone::Faint, time.unwrap_or_default())
            );
            writeln!(out, "{}", line.trim_end())?;
            if step.verdict != Verdict::Skipped
                || last_reason.replace(&step.note) != Some(&step.note)
            {
                step.write_details(out, style)?;
            }
        }
        writeln!(out)?;
        if let Some(first) = self
            .steps
            .iter()
            .find(|step| step.verdict == Verdict::Mismatched)
        {
            let place = first
                .differences
                .first()
                .map_or(String::new(), |difference| {
                    format!(", at {}", clean(&difference.path.to_string()))
                });
            writeln!(
                out,
                "{} step {}: {}{place}",
                style.paint(Tone::Strong, "First mismatch at"),
                first.step,
                first.title
            )?;
        }
        match (self.count(Verdict::Planned), self.match_rate()) {
            (0, rate) => {
                // One mismatch in thousands must not round to 100%.
                let rate = rate.map_or("nothing was compared".into(), |rate| {
                    format!("{}% match", (rate * 1000.0).floor() / 10.0)
                });
                writeln!(
                    out,
                    "{} matched, {} mismatched, {} skipped: {rate}",
                    self.matched(),
                    self.mismatched(),
                    self.skipped()
                )?;
            }
            (planned, _) => writeln!(
                out,
                "Dry run: {planned} to compare, {} for setup, {} skipped",
                self.count(Verdict::Setup),
                self.skipped()
            )?,
        }
        let advice = suggestion(self.steps.iter().flat_map(|step| &step.differences));
        let recorded = self
            .recorded_as
            .as_ref()
            .map(|id| format!("This run is recorded as session {id}."));
        self.notes
            .iter()
            .chain(&advice)
            .chain(&recorded)
            .try_for_each(|note| writeln!(out, "{}", clean(note)))
    }

    #[doc(hidden)]
    pub fn to_junit(&self) -> String {
        let escape = |text: &str| {
            let lines: Vec<_> = text
                .lines()
                .map(|line| clean(line).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
                .collect();
            lines
                .join("\n")
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('"', "&quot;")
        };
        let case = |step: &StepReport| {
            let mut details = String::new();
            let _ = step.write_details(&mut details, Style::default());
            let message = escape(details.lines().next().unwrap_or_default().trim());
            let body = match step.verdict {
                Verdict::Matched => String::new(),
                Verdict::Mismatched => format!(
                    "<failure message=\"{message}\">{}</failure>",
                    escape(&details)
                ),
                _ => format!("<skipped message=\"{message}\"/>"),
            };
            let (name, seconds) = (
                escape(&step.title),
                step.duration_ms.unwrap_or(0.0) / 1000.0,
            );
            format!(
                "    <testcase classname=\"{}\" name=\"step {}: {name}\" time=\"{seconds:.6}\">{body}</testcase>\n",
                escape(&self.source),
                step.step
            )
        };
        let cases: Vec<_> = self
            .steps
            .iter()
            .filter(|step| step.verdict != Verdict::Setup)
            .map(case)
            .collect();
        let (tests, failures) = (cases.len(), self.mismatched());
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" skipped=\"{}\">\n{}  </testsuite>\n</testsuites>\n",
            escape(&self.source),
            tests - failures - self.matched(),
            cases.concat()
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, Style::default())
    }
}
