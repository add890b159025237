//! Compares sessions step by step. `diff` and `replay` share the comparison of two turns.

mod align;
mod render;
mod values;

use std::hash::{DefaultHasher, Hash, Hasher};

use mcp_trace_core::error::Result;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Kind;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use render::{suggestion, write_differences};
pub use values::Ignore;
pub(crate) use values::{Difference, differences, json_in, looks_random, strip_volatile};

use crate::session::state::{StateWalk, States, outermost};
use crate::session::turn::Turn;
use crate::text;
use crate::{RECORDING_TOOLS, Session};
use mcp_trace_core::path::Path;

/// A duration differs if it is this many times the other, and longer by this much.
const SLOWER_BY: (f64, f64) = (5.0, 500.0);

/// How two sessions differ. `Display` gives the report that `mcp-trace diff` prints.
#[derive(Debug)]
pub struct Diff {
    pub(crate) ids: [String; 2],
    pub(crate) steps: Vec<AlignedStep>,
    pub(crate) caveats: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Same,
    Changed,
    OnlyA,
    OnlyB,
}

#[derive(Debug, Serialize)]
pub(crate) struct AlignedStep {
    #[serde(rename = "status")]
    pub(crate) kind: Verdict,
    pub(crate) step_a: Option<u64>,
    pub(crate) step_b: Option<u64>,
    pub(crate) title: String,
    pub(crate) differences: Vec<Difference>,
}

impl Diff {
    /// Whether the sessions are the same in all that counts.
    pub fn is_empty(&self) -> bool {
        self.differing_steps() == 0
    }

    /// The number of calls that changed, or are in one session only.
    pub fn differing_steps(&self) -> usize {
        self.differing().count()
    }

    pub(crate) fn differing(&self) -> impl Iterator<Item = &AlignedStep> {
        self.steps.iter().filter(|step| step.kind != Verdict::Same)
    }

    /// The report as `mcp-trace diff --format json` gives it.
    pub fn to_json(&self) -> String {
        let count = |kind| self.steps.iter().filter(|step| step.kind == kind).count();
        let report = json!({
            "format": 1,
            "a": self.ids[0],
            "b": self.ids[1],
            "equal": self.is_empty(),
            "first_divergence": self.differing().next(),
            "summary": {"same": count(Verdict::Same), "changed": count(Verdict::Changed), "only_a": count(Verdict::OnlyA), "only_b": count(Verdict::OnlyB)},
            "steps": self.differing().collect::<Vec<_>>(),
            "suggested_ignore": render::suggested_rules(self.steps.iter().flat_map(|step| &step.differences)),
            "notes": self.caveats,
        });
        report.to_string()
    }
}

/// A request as it is compared: a tool's arguments stand at the top, and `_meta` only says who is asking.
fn request_view(turn: &Turn) -> Option<Value> {
    let mut params = turn.params.clone()?;
    strip_volatile(&mut params);
    let mut members = if let Value::Object(members) = params {
        members
    } else {
        serde_json::Map::new()
    };
    members.retain(|key, value| {
        key != "_meta"
            && !(turn.tool.is_some()
                && (key == "name" || (key == "arguments" && *value == json!({}))))
    });
    Some(if turn.tool.is_some() {
        members.into()
    } else {
        json!({"params": members})
    })
}

pub(crate) fn reply_view(turn: &Turn) -> Option<Value> {
    let mut reply = turn
        .reply
        .clone()
        .filter(|_| !RECORDING_TOOLS.contains(&turn.name()))?;
    reply.get_mut("result").map(strip_volatile);
    Some(reply)
}

fn note(name: &str, a: impl Into<Value>, b: impl Into<Value>, ignore: &Ignore) -> Vec<Difference> {
    differences(Path::key(name), Some(&a.into()), Some(&b.into()), ignore)
}

/// Content that one side did not keep cannot differ.
fn both(a: Option<&Value>, b: Option<&Value>, ignore: &Ignore) -> Vec<Difference> {
    if a.is_some() && b.is_some() {
        differences(Path::default(), a, b, ignore)
    } else {
        Vec::new()
    }
}

/// The differences in what came of two requests.
pub(crate) fn compare_outcomes(a: &Turn, b: &Turn, ignore: &Ignore) -> Vec<Difference> {
    let mut found = note("status", a.status.as_str(), b.status.as_str(), ignore);
    found.extend(both(reply_view(a).as_ref(), reply_view(b).as_ref(), ignore));
    // A result often carries its data twice, as structure and as text.
    let is_structured = |difference: &Difference| {
        difference
            .path
            .0
            .starts_with(&Path::parse("result.structuredContent").0)
    };
    let structured: Vec<_> = found
        .iter()
        .filter(|found| is_structured(found))
        .cloned()
        .collect();
    found.retain(|text| {
        is_structured(text)
            || !structured.iter().any(|twin| {
                (&twin.a, &twin.b) == (&text.a, &text.b) && text.path.0.ends_with(&twin.path.0[2..])
            })
    });
    found
}

pub(crate) fn state_path(path: &Path) -> Path {
    Path(
        Path::key("state")
            .0
            .into_iter()
            .chain(path.0.iter().cloned())
            .collect(),
    )
}

/// Compares the states only where a step changed either, so that a difference is reported where it arises.
pub(crate) fn compare_states(
    touched: Vec<Path>,
    a: &States,
    b: &States,
    ignore: &Ignore,
) -> Vec<Difference> {
    let at = |path: Path| {
        a.get(&path)
            .zip(b.get(&path))
            .map(|(a, b)| differences(state_path(&path), a, b, ignore))
    };
    outermost(touched)
        .into_iter()
        .filter_map(at)
        .flatten()
        .collect()
}

fn signature(session: &Session, turn: &Turn) -> align::Signature {
    let mut hasher = DefaultHasher::new();
    (&turn.method, &turn.tool).hash(&mut hasher);
    let name = hasher.finish();
    request_view(turn).hash(&mut hasher);
    let request = hasher.finish();
    (turn.status, reply_view(turn)).hash(&mut hasher);
    session.children[turn.row]
        .iter()
        .map(|&at| &session.rows[at])
        .filter(|row| row.kind == Kind::State)
        .for_each(|row| row.data.hash(&mut hasher));
    [name, request, hasher.finish()]
}

fn compare_turns(a: &Turn, b: &Turn, ignore: &Ignore) -> Vec<Difference> {
    if a.name() != b.name() {
        return note("call", a.title(), b.title(), &Ignore::default());
    }
    let mut found = both(request_view(a).as_ref(), request_view(b).as_ref(), ignore);
    found.extend(compare_outcomes(a, b, ignore));
    found
}

fn compare_durations(a: &Turn, b: &Turn, ignore: &Ignore) -> Vec<Difference> {
    // A handshake's time is that of starting the server, and a subscription's that of the session.
    let is_work =
        !crate::session::trim::is_handshake(&a.method) && a.method != methods::SUBSCRIPTIONS_LISTEN;
    match a.duration_ms.zip(b.duration_ms) {
        Some((a, b))
            if is_work && a.max(b) > a.min(b) * SLOWER_BY.0 && (a - b).abs() > SLOWER_BY.1 =>
        {
            note("duration", text::duration(a), text::duration(b), ignore)
        }
        _ => Vec::new(),
    }
}

/// Aligns two sessions and compares them call by call: arguments, results, status, state and large changes of duration.
///
/// Each rule in `ignore` is a key or a path, such as `created_at` or `result.items[*].id`.
///
/// ```no_run
/// let store = mcp_trace_reconstruct::Store::from_env()?;
/// let (good, bad) = (store.sessions("good.json")?, store.sessions("last")?);
/// let diff = mcp_trace_reconstruct::diff(&good[0], &bad[0], &["created_at"])?;
/// assert!(diff.is_empty(), "{diff}");
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
///
/// # Errors
/// If the sessions are both long and very different in length.
pub fn diff(a: &Session, b: &Session, ignore: &[&str]) -> Result<Diff> {
    let (ignore, sessions) = (Ignore::new(ignore), [a, b]);
    let [turns_a, turns_b] = sessions.map(Session::turns);
    let signatures = |session, turns: &[Turn]| {
        turns
            .iter()
            .map(|turn| signature(session, turn))
            .collect::<Vec<_>>()
    };
    let (signatures_a, signatures_b) = (signatures(a, &turns_a), signatures(b, &turns_b));
    let [mut walk_a, mut walk_b] = sessions.map(StateWalk::new);
    let mut steps = Vec::new();
    for (at_a, at_b) in align::align(&signatures_a, &signatures_b)? {
        let (turn_a, turn_b) = (at_a.map(|at| &turns_a[at]), at_b.map(|at| &turns_b[at]));
        let mut touched = turn_a.map_or(Vec::new(), |turn| walk_a.advance(turn.settled_at));
        touched.extend(turn_b.map_or(Vec::new(), |turn| walk_b.advance(turn.settled_at)));
        let (kind, found) = match (turn_a, turn_b) {
            (Some(turn_a), Some(turn_b)) => {
                let is_alike = at_a.map(|at| signatures_a[at]) == at_b.map(|at| signatures_b[at]);
                let mut found = if is_alike {
                    Vec::new()
                } else {
                    compare_turns(turn_a, turn_b, &ignore)
                };
                found.extend(compare_states(
                    touched,
                    &walk_a.states,
                    &walk_b.states,
                    &ignore,
                ));
                found.extend(compare_durations(turn_a, turn_b, &ignore));
                (
                    if found.is_empty() {
                        Verdict::Same
                    } else {
                        Verdict::Changed
                    },
                    found,
                )
            }
            (Some(_), None) => (Verdict::OnlyA, Vec::new()),
            (None, _) => (Verdict::OnlyB, Vec::new()),
        };
        let title = turn_a.or(turn_b).map(Turn::title).unwrap_or_default();
        steps.push(AlignedStep {
            kind,
            step_a: turn_a.map(|turn| turn.step),
            step_b: turn_b.map(|turn| turn.step),
            title,
            differences: found,
        });
    }
    let lacking = |(side, session): (&str, &Session)| {
        session
            .incomplete_reasons()
            .into_iter()
            .map(|reason| format!("{side}: {reason}"))
            .collect::<Vec<_>>()
    };
    Ok(Diff {
        ids: sessions.map(|session| session.id().into()),
        steps,
        caveats: [("A", a), ("B", b)].into_iter().flat_map(lacking).collect(),
    })
}
