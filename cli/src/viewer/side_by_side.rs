//! Two sessions or conversations side by side: every pair of calls, with its differences.

use mcp_trace_core::path::{Path, Segment};
use mcp_trace_core::record::Change;
use mcp_trace_reconstruct::compare::{AlignedStep, Difference, Ignore, PairStatus};
use mcp_trace_reconstruct::session::{Row, is_failure};
use mcp_trace_reconstruct::text::Style;
use mcp_trace_reconstruct::{Session, document, exact, text};
use serde_json::{Value, json};

use super::labels::{MAX_DETAIL_CHARS, MAX_TITLE_CHARS, status_of};
use super::text_diff::TextDiffer;
use crate::flags::Comparison;
use crate::render::sessions::session_status_word;

/// A rule holds at any depth, so one of these keys alone would hide whole messages, or how a call ended.
const BROAD_KEYS: [&str; 12] = [
    "*",
    "arguments",
    "call",
    "content",
    "duration",
    "error",
    "isError",
    "params",
    "result",
    "status",
    "structuredContent",
    "text",
];

pub(super) fn side_by_side(comparison: &Comparison) -> Value {
    let Comparison { diff, a, b, unread } = comparison;
    let mut steps = diff.steps().iter();
    let first_differing = steps.position(|step| step.status != PairStatus::Same);

    let mut view = json!({
        "a": a.first().map(document::session_summary_json),
        "b": b.first().map(document::session_summary_json),
        "sessions_a": Vec::from_iter(a.iter().map(session_view)),
        "sessions_b": Vec::from_iter(b.iter().map(session_view)),
        "first": first_differing,
        "differing": diff.differing_steps(),
        "not_compared": diff.caveats(),
        "problems": unread,
        "unmatched_rules": diff.unmatched_rules(),
        "suggested_ignore": diff.suggested_rules(),
    });
    let differ = TextDiffer::new();
    let pairs = diff.steps().iter();
    view["pairs"] = pairs
        .map(|step| pair_view(comparison, step, &differ))
        .collect();
    view
}

fn session_view(session: &Session) -> Value {
    json!({
        "id": session.id(),
        "label": session.server_label(),
        "status": session_status_word(session.summary()),
        "ending": text::status_text(session, Style::default()),
    })
}

fn pair_view(comparison: &Comparison, step: &AlignedStep, differ: &TextDiffer) -> Value {
    let origin = step.origin.as_ref();
    let id_a = origin.and_then(|origin| origin.session_a.as_deref());
    let id_b = origin.and_then(|origin| origin.session_b.as_deref());
    let a = ComparedCall::find(&comparison.a, id_a, step.step_a);
    let b = ComparedCall::find(&comparison.b, id_b, step.step_b);

    let name = a
        .as_ref()
        .and_then(|call| call.row.tool.as_deref().or(call.row.method.as_deref()));
    let mut places = Vec::new();
    for difference in &step.differences {
        places.push(difference_view(
            difference,
            name.unwrap_or_default(),
            differ,
        ));
    }
    json!({
        "kind": step.status,
        "server": origin.map(|origin| &origin.server),
        "a": a.map(ComparedCall::view),
        "b": b.map(ComparedCall::view),
        "differences": step.difference_lines(),
        "places": places,
    })
}

/// One side of a pair.
struct ComparedCall<'a> {
    session: &'a Session,
    step: u64,
    row: Row,
}

impl<'a> ComparedCall<'a> {
    /// `None` if that side has no call there. `id` says which of several sessions.
    fn find(sessions: &'a [Session], id: Option<&str>, step: Option<u64>) -> Option<Self> {
        let has_id = |session: &&Session| id.is_none_or(|id| id == session.id());
        let session = sessions.iter().find(has_id)?;
        let step = session.step(step?)?;
        Some(Self {
            session,
            step: step.number,
            row: session.row(step.row),
        })
    }

    fn view(self) -> Value {
        let Self { session, step, row } = &self;
        json!({
            "session": session.id(),
            "step": step,
            "title": text::clip(text::title(row), MAX_TITLE_CHARS),
            "detail": text::clip(&text::arguments(row), MAX_DETAIL_CHARS),
            "text": text::arguments_gist(row),
            "outcome": text::outcome_gist(row),
            "status": status_of(session, row),
            "failed": is_failure(row),
            "lacks_content": row.flags.has_any(Change::Omitted) || row.flags.has_any(Change::Cut),
            "is_masked": row.flags.has_any(Change::Masked),
        })
    }
}

/// Two long strings come as a diff, and anything else as JSON text.
fn difference_view(difference: &Difference, call: &str, differ: &TextDiffer) -> Value {
    let mut view = json!({
        "path": difference.path,
        "rule": rule_to_ignore(difference, call),
        "key_rule": rule_for_key(difference),
    });
    if let Some(a) = difference.a.as_ref().and_then(exact::as_string)
        && let Some(b) = difference.b.as_ref().and_then(exact::as_string)
        && let Some(pieces) = differ.pieces(a, b)
    {
        view["diff"] = json!(pieces);
    } else {
        view["a"] = json!(difference.a.as_ref().map(exact::to_text));
        view["b"] = json!(difference.b.as_ref().map(exact::to_text));
    }
    view
}

/// What `--ignore` takes to leave a place out, in every item of the lists on its way. `call` is the tool
/// or the method, to which the rule is limited, since another's value at that place is another thing.
fn rule_to_ignore(difference: &Difference, call: &str) -> Option<String> {
    let path = difference.path.with_any_index();
    let keys: Vec<_> = path.segments().iter().map(Segment::text).collect();
    let keys: Vec<&str> = keys.iter().map(|key| &**key).collect();
    // A result often has its data twice, and a rule without the way to either copy holds for both.
    let start = match keys[..] {
        [only] if only != "duration" => return None,
        ["state", ..] => return Some(rule_text(path.segments())),
        ["result", "structuredContent", key, ..] if !BROAD_KEYS.contains(&key) => 2,
        ["result", "content", "*", "text", key, ..] if !BROAD_KEYS.contains(&key) => 4,
        _ => 0,
    };
    Ignore::for_tool(call, &rule_text(&path.segments()[start..]))
}

/// The rule that leaves a place's last key out wherever it stands.
fn rule_for_key(difference: &Difference) -> Option<String> {
    let key = difference.path.last_key()?;
    (!BROAD_KEYS.contains(&key)).then(|| rule_text(Path::key(key).segments()))
}

fn rule_text(segments: &[Segment]) -> String {
    let path: Path = segments.iter().cloned().collect();
    // A comma would end the rule. It can only stand in a quoted key.
    path.to_string().replace(',', "\\u002c")
}
