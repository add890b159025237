//! Compares two sessions call by call.
//!
//! `align` pairs their calls, `turns` compares the two calls of a pair, and `report` writes the
//! result as text. A replay compares its calls and reports their differences in the same way.

mod align;
mod conversations;
mod report;
mod survey;
mod turns;
mod volatile;

use mcp_trace_core::error::Result;
use mcp_trace_core::path::Path;
use serde::Serialize;
use serde_json::json;

pub use crate::difference::{Difference, Ignore};
pub use crate::replacement::Replacement;
pub use align::TooDifferent;
pub use report::{DiffReport, change_lines};
pub(crate) use report::{suggestion, write_differences};
pub(crate) use survey::{Side, Survey, Viewpoint};
pub(crate) use turns::{comparable_reply, compare_outcomes, state_path};

use crate::session::Session;
use crate::session::state::StateWalk;
use crate::session::turn::Turn;
use crate::varying::Clock;
use crate::{exact, text};
use align::{IndexPair, Signature};
use survey::Findings;

/// Aligns two sessions and compares them call by call: arguments, results, status, state and large
/// changes of duration.
///
/// Each rule in `ignore` is a key or a path, such as `created_at` or `result.items[*].id`, or a
/// regular expression between slashes for a part of a text. `TOOL:` before it limits it to one tool.
///
/// ```no_run
/// let store = mcp_trace_reconstruct::Store::from_env()?;
/// let good = store.sessions("good.json")?;
/// let bad = store.sessions("last")?;
/// let diff = mcp_trace_reconstruct::diff(&good[0], &bad[0], &["created_at"])?;
/// assert!(diff.is_empty(), "{diff}");
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
///
/// # Errors
/// If the sessions are both long and very different in length, or a rule is no regular expression.
pub fn diff(a: &Session, b: &Session, ignore: &[&str]) -> Result<Diff> {
    Ok(Diff::between(a, b, &Ignore::new(ignore)?)?)
}

/// How two sessions differ. `Display` gives the report that `mcp-trace diff` prints.
///
/// ```
/// # fn check(good: mcp_trace_reconstruct::Session, bad: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
/// let diff = mcp_trace_reconstruct::diff(&good, &bad, &[])?;
/// println!("{diff}");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Diff {
    id_a: String,
    id_b: String,
    steps: Vec<AlignedStep>,
    /// What either session lacks, and so was not compared.
    caveats: Vec<String>,
    findings: Findings,
}

/// A call of one session, and the call of the other that stands in its place, if there is one.
#[derive(Debug, Serialize)]
pub struct AlignedStep {
    /// How the two compare.
    pub status: PairStatus,
    /// The call's step in the first session.
    pub step_a: Option<u64>,
    /// The call's step in the second session.
    pub step_b: Option<u64>,
    /// Empty for a pair that is the same, which no report shows.
    title: String,
    /// Where the two calls differ.
    pub differences: Vec<Difference>,
    /// Only where conversations are compared.
    #[serde(flatten)]
    pub origin: Option<Box<PairOrigin>>,
}

/// The sessions that a pair of calls is from.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct PairOrigin {
    pub server: String,
    pub session_a: Option<String>,
    pub session_b: Option<String>,
}

/// How the two calls of a pair compare.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PairStatus {
    /// They do not differ in anything that counts.
    Same,
    /// They have differences.
    Changed,
    /// The second session has no such call.
    OnlyA,
    /// The first session has no such call.
    OnlyB,
}

impl Diff {
    /// Whether the sessions are the same in all that counts.
    ///
    /// ```
    /// # fn check(diff: mcp_trace_reconstruct::Diff) -> Result<(), Box<dyn std::error::Error>> {
    /// assert!(diff.is_empty(), "{diff}");
    /// # Ok(()) }
    /// ```
    pub fn is_empty(&self) -> bool {
        self.differing_steps() == 0
    }

    /// The number of calls that changed, or are in one session only.
    ///
    /// ```
    /// # fn check(diff: mcp_trace_reconstruct::Diff) -> Result<(), Box<dyn std::error::Error>> {
    /// println!("{} calls differ", diff.differing_steps());
    /// # Ok(()) }
    /// ```
    pub fn differing_steps(&self) -> usize {
        self.differing().count()
    }

    /// The report as `mcp-trace diff --format json` gives it.
    ///
    /// ```
    /// # fn check(diff: mcp_trace_reconstruct::Diff) -> Result<(), Box<dyn std::error::Error>> {
    /// std::fs::write("target/diff.json", diff.to_json())?;
    /// # Ok(()) }
    /// ```
    pub fn to_json(&self) -> String {
        let differing: Vec<_> = self.differing().collect();
        let report = json!({
            "format": 1,
            "a": self.id_a,
            "b": self.id_b,
            "equal": self.is_empty(),
            "first_divergence": differing.first(),
            "summary": {
                "same": self.count(PairStatus::Same),
                "changed": self.count(PairStatus::Changed),
                "only_a": self.count(PairStatus::OnlyA),
                "only_b": self.count(PairStatus::OnlyB),
            },
            "steps": differing,
            "suggested_ignore": self.findings.suggested_rules,
            "notes": ([&self.caveats[..], &self.findings.unmatched].concat()),
        });
        exact::to_text(&report)
    }

    /// What [`diff`] does, with an error that the caller can tell apart.
    #[doc(hidden)]
    pub fn between(a: &Session, b: &Session, ignore: &Ignore) -> Result<Self, TooDifferent> {
        let side_a = ComparedSession::new(a, |_| true);
        let side_b = ComparedSession::new(b, |_| true);
        let steps = compare_sessions(side_a, side_b, ignore)?;

        let mut caveats = Vec::new();
        for (side, session) in [("A", a), ("B", b)] {
            for reason in session.incomplete_reasons() {
                caveats.push(format!("{side}: {reason}"));
            }
        }

        Ok(Self {
            id_a: a.id().into(),
            id_b: b.id().into(),
            findings: survey(
                std::slice::from_ref(a),
                std::slice::from_ref(b),
                &steps,
                ignore,
            ),
            steps,
            caveats,
        })
    }

    /// Every call of both sessions, in pairs.
    #[doc(hidden)]
    pub fn steps(&self) -> &[AlignedStep] {
        &self.steps
    }

    /// What either session lacks, and so was not compared.
    #[doc(hidden)]
    pub fn caveats(&self) -> &[String] {
        &self.caveats
    }

    /// A sentence for each rule that matched nothing.
    #[doc(hidden)]
    pub fn unmatched_rules(&self) -> &[String] {
        &self.findings.unmatched
    }

    /// The rules that would leave out what looks like times and random ids.
    #[doc(hidden)]
    pub fn suggested_rules(&self) -> &[String] {
        &self.findings.suggested_rules
    }

    fn differing(&self) -> impl Iterator<Item = &AlignedStep> {
        let steps = self.steps.iter();
        steps.filter(|step| step.status != PairStatus::Same)
    }

    fn count(&self, status: PairStatus) -> usize {
        let steps = self.steps.iter();
        steps.filter(|step| step.status == status).count()
    }
}

impl AlignedStep {
    /// The differences as the report shows them, line by line and without indentation.
    pub fn difference_lines(&self) -> Vec<String> {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = write_differences(&mut text, &self.differences, text::Style::default());
        text.lines().map(|line| line.trim().to_owned()).collect()
    }
}

/// One of the two sessions, while the comparison moves through it.
struct ComparedSession<'a> {
    turns: Vec<Turn>,
    /// One for each turn.
    signatures: Vec<Signature>,
    walk: StateWalk<'a>,
}

impl<'a> ComparedSession<'a> {
    /// With the turns whose rows count.
    fn new(session: &'a Session, counts: impl Fn(usize) -> bool) -> Self {
        let mut turns = session.turns();
        // How often a client asks for what a server lacks is a matter of timing.
        turns.retain(|turn| counts(turn.row) && !session.row(turn.row).is_refused_probe());
        let signatures = turns
            .iter()
            .map(|turn| turns::signature(session, turn))
            .collect();
        Self {
            turns,
            signatures,
            walk: StateWalk::new(session),
        }
    }

    /// Moves the states past a turn that the other session does not have.
    fn pass_unpaired(&mut self, index: usize) -> &Turn {
        let turn = &self.turns[index];
        self.walk.advance(turn.settled_at);
        turn
    }
}

fn survey(a: &[Session], b: &[Session], steps: &[AlignedStep], ignore: &Ignore) -> Findings {
    let mut survey = Survey::new(ignore, steps.iter().flat_map(|step| &step.differences));
    for (side, sessions) in [(Side::A, a), (Side::B, b)] {
        for session in sessions {
            if survey.is_open() {
                survey_session(&mut survey, side, session);
            }
        }
    }
    survey.finish()
}

fn survey_session(survey: &mut Survey<'_>, side: Side, session: &Session) {
    let summary = session.summary();
    let clock = Clock::new(&(summary.first..=summary.last), []);
    let mut walk = StateWalk::new(session);
    for turn in session.turns() {
        let viewpoint = Viewpoint {
            side,
            clock: &clock,
            call: turn.name(),
        };
        for message in [turns::comparable_request(&turn), comparable_reply(&turn)] {
            survey.see(&viewpoint, Path::default(), &message.unwrap_or_default());
        }
        for path in walk.advance(turn.settled_at) {
            if let Some(Some(value)) = walk.states().get(&path) {
                survey.see(&viewpoint, state_path(&path), value);
            }
        }
    }
}

fn compare_sessions(
    mut a: ComparedSession<'_>,
    mut b: ComparedSession<'_>,
    ignore: &Ignore,
) -> Result<Vec<AlignedStep>, TooDifferent> {
    let mut steps = Vec::new();
    for pair in align::align(&a.signatures, &b.signatures)? {
        steps.push(compare_pair(&mut a, &mut b, pair, ignore));
    }
    Ok(steps)
}

/// Compares the next pair of turns, and moves both sessions' states past them.
fn compare_pair(
    a: &mut ComparedSession<'_>,
    b: &mut ComparedSession<'_>,
    pair: IndexPair,
    ignore: &Ignore,
) -> AlignedStep {
    match pair {
        IndexPair::Both { index_a, index_b } => compare_both(a, index_a, b, index_b, ignore),
        IndexPair::OnlyA(index) => {
            let turn = a.pass_unpaired(index);
            AlignedStep {
                status: PairStatus::OnlyA,
                step_a: Some(turn.step),
                step_b: None,
                title: text::turn_title(turn),
                differences: Vec::new(),
                origin: None,
            }
        }
        IndexPair::OnlyB(index) => {
            let turn = b.pass_unpaired(index);
            AlignedStep {
                status: PairStatus::OnlyB,
                step_a: None,
                step_b: Some(turn.step),
                title: text::turn_title(turn),
                differences: Vec::new(),
                origin: None,
            }
        }
    }
}

fn compare_both(
    a: &mut ComparedSession<'_>,
    index_a: usize,
    b: &mut ComparedSession<'_>,
    index_b: usize,
    ignore: &Ignore,
) -> AlignedStep {
    let turn_a = &a.turns[index_a];
    let turn_b = &b.turns[index_b];

    let ignore = &ignore.for_call(turn_a.name());
    let mut differences = Vec::new();
    if a.signatures[index_a] != b.signatures[index_b] {
        differences.extend(turns::compare_messages(turn_a, turn_b, ignore));
    }
    let mut touched = a.walk.advance(turn_a.settled_at);
    touched.extend(b.walk.advance(turn_b.settled_at));
    differences.extend(turns::compare_states(
        touched,
        a.walk.states(),
        b.walk.states(),
        ignore,
    ));
    differences.extend(turns::compare_durations(turn_a, turn_b, ignore));

    let mut status = PairStatus::Same;
    let mut title = String::new();
    if !differences.is_empty() {
        status = PairStatus::Changed;
        title = text::turn_title(turn_a);
    }
    AlignedStep {
        status,
        step_a: Some(turn_a.step),
        step_b: Some(turn_b.step),
        title,
        differences,
        origin: None,
    }
}
