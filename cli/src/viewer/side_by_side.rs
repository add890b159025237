//! Two sessions side by side: every pair of calls, with its differences.

use mcp_trace_reconstruct::compare::PairStatus;
use mcp_trace_reconstruct::{Diff, Session, document, text};
use serde_json::{Value, json};

use super::labels::{MAX_DETAIL_CHARS, MAX_TITLE_CHARS, status_of};

pub(super) fn side_by_side(diff: &Diff, a: &Session, b: &Session) -> Value {
    let mut pairs = Vec::new();
    for step in diff.steps() {
        pairs.push(json!({
            "kind": step.status,
            "a": call_view(a, step.step_a),
            "b": call_view(b, step.step_b),
            "differences": step.difference_lines(),
        }));
    }

    let mut steps = diff.steps().iter();
    let first_differing = steps.position(|step| step.status != PairStatus::Same);
    json!({
        "a": document::session_summary_json(a),
        "b": document::session_summary_json(b),
        "first": first_differing,
        "differing": diff.differing_steps(),
        "pairs": pairs,
    })
}

/// One side of a pair. `None` if that session has no call there.
fn call_view(session: &Session, number: Option<u64>) -> Option<Value> {
    let step = session.step(number?)?;
    let row = session.row(step.row);
    Some(json!({
        "step": step.number,
        "title": text::clip(text::title(row), MAX_TITLE_CHARS),
        "detail": text::clip(&text::arguments(row), MAX_DETAIL_CHARS),
        "status": status_of(session, row),
    }))
}
