//! Two sessions or conversations side by side: every pair of calls, with its differences.

use mcp_trace_core::record::{Change, Part};
use mcp_trace_reconstruct::compare::{AlignedStep, Difference, PairStatus};
use mcp_trace_reconstruct::session::is_failure;
use mcp_trace_reconstruct::text::Style;
use mcp_trace_reconstruct::{Session, document, exact, text};
use serde_json::{Value, json};

use super::labels::{MAX_DETAIL_CHARS, MAX_TITLE_CHARS, status_of};
use super::text_diff::TextDiffer;
use crate::flags::Comparison;
use crate::render::sessions::status_word;

pub(super) fn side_by_side(comparison: &Comparison) -> Value {
    let Comparison { diff, a, b } = comparison;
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
    let summary = session.summary();
    json!({
        "id": session.id(),
        "label": session.server_label(),
        "status": status_word(summary.status(), std::slice::from_ref(summary)),
        "ending": text::status_text(session, Style::default()),
    })
}

fn pair_view(comparison: &Comparison, step: &AlignedStep, differ: &TextDiffer) -> Value {
    let origin = step.origin.as_ref();
    let id_a = origin.and_then(|origin| origin.session_a.as_deref());
    let id_b = origin.and_then(|origin| origin.session_b.as_deref());
    let a = call_view(&comparison.a, id_a, step.step_a);

    let title = a.as_ref().and_then(|call| call["title"].as_str());
    let mut places = Vec::new();
    for difference in &step.differences {
        places.push(difference_view(
            difference,
            title.unwrap_or_default(),
            differ,
        ));
    }
    json!({
        "kind": step.status,
        "server": origin.map(|origin| &origin.server),
        "a": a,
        "b": call_view(&comparison.b, id_b, step.step_b),
        "differences": step.difference_lines(),
        "places": places,
    })
}

/// One side of a pair. `None` if that side has no call there. `id` says which of several sessions.
fn call_view(sessions: &[Session], id: Option<&str>, number: Option<u64>) -> Option<Value> {
    let has_id = |session: &&Session| id.is_none_or(|id| id == session.id());
    let session = sessions.iter().find(has_id)?;
    let step = session.step(number?)?;
    let row = session.row(step.row);

    let was = |change| Part::ALL.iter().any(|&part| row.flags.has(part, change));
    Some(json!({
        "session": session.id(),
        "step": step.number,
        "title": text::clip(text::title(row), MAX_TITLE_CHARS),
        "detail": text::clip(&text::arguments(row), MAX_DETAIL_CHARS),
        "text": text::arguments_gist(row),
        "outcome": text::outcome_gist(row),
        "status": status_of(session, row),
        "failed": is_failure(row),
        "lacks_content": was(Change::Omitted) || was(Change::Cut),
        "is_masked": was(Change::Masked),
    }))
}

/// Two long strings come as a diff, and anything else as JSON text.
fn difference_view(difference: &Difference, call: &str, differ: &TextDiffer) -> Value {
    let mut view = json!({"path": difference.path, "rule": rule_to_ignore(difference, call)});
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

/// What `--ignore` takes to leave a place out, in every item of the lists on its way.
fn rule_to_ignore(difference: &Difference, call: &str) -> Option<String> {
    // A comma would end the rule. It can only stand in a quoted key.
    let rule = difference
        .path
        .with_any_index()
        .to_string()
        .replace(',', "\\u002c");
    match difference.path.last_key() {
        // That two different tools were called cannot be ignored.
        _ if rule == "call" => None,
        // Nearly every tool's whole result is at this place.
        Some("text") => Some(format!("{call}:{rule}")),
        _ => Some(rule),
    }
}
