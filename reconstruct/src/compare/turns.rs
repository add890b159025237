//! Compares two turns: their requests, their outcomes, the states that they leave and their times.

use std::hash::{DefaultHasher, Hash, Hasher};

use mcp_trace_core::mcp::methods;
use mcp_trace_core::path::{Path, Segment};
use mcp_trace_core::record::Kind;
use serde_json::{Map, Value, json};

use super::align::Signature;
use super::volatile::strip_volatile;
use crate::difference::{Difference, Ignored, differences};
use crate::session::Session;
use crate::session::state::{States, outermost};
use crate::session::turn::{RECORDING_TOOLS, Turn, is_handshake};
use crate::text;

/// Two durations differ if one is more than this many times the other,
const SLOWER_BY_FACTOR: f64 = 5.0;
/// and also longer by more than this.
const SLOWER_BY_MS: f64 = 500.0;

pub(super) fn signature(session: &Session, turn: &Turn) -> Signature {
    let mut hasher = DefaultHasher::new();
    turn.method.hash(&mut hasher);
    turn.tool.hash(&mut hasher);
    let name = hasher.finish();

    comparable_request(turn).hash(&mut hasher);
    let request = hasher.finish();

    turn.status.hash(&mut hasher);
    comparable_reply(turn).hash(&mut hasher);
    for &child in session.children_of(turn.row) {
        let row = session.row(child);
        if row.kind == Kind::State {
            row.data.hash(&mut hasher);
        }
    }
    Signature {
        name,
        request,
        whole: hasher.finish(),
    }
}

/// A request as it is compared. A tool's `arguments` stand at the top, and another request's
/// members under `params`. `None` if the request was not kept.
pub(super) fn comparable_request(turn: &Turn) -> Option<Value> {
    let mut params = turn.params.get()?;
    strip_volatile(&mut params);
    let mut members = match params {
        Value::Object(members) => members,
        _ => Map::new(),
    };
    // It only says who is asking.
    members.remove("_meta");

    if turn.tool.is_none() {
        return Some(json!({"params": members}));
    }
    members.remove("name");
    if members.get("arguments") == Some(&json!({})) {
        members.remove("arguments");
    }
    Some(members.into())
}

/// A reply as it is compared. `None` if it was not kept, or differs on every run.
pub(crate) fn comparable_reply(turn: &Turn) -> Option<Value> {
    if RECORDING_TOOLS.contains(&turn.name()) {
        return None;
    }
    let mut reply = turn.reply.get()?;
    if let Some(result) = reply.get_mut("result") {
        strip_volatile(result);
    }
    Some(reply)
}

/// Compares a fact that is in no message, such as the status, as if it stood under its name.
fn compare_fact(name: &str, a: &str, b: &str, ignore: &Ignored<'_>) -> Vec<Difference> {
    differences(Path::key(name), Some(&a.into()), Some(&b.into()), ignore)
}

/// Content that one side did not keep cannot differ.
fn compare_if_kept(a: Option<Value>, b: Option<Value>, ignore: &Ignored<'_>) -> Vec<Difference> {
    if a.is_none() || b.is_none() {
        return Vec::new();
    }
    differences(Path::default(), a.as_ref(), b.as_ref(), ignore)
}

/// The differences in two requests, and in what came of them.
pub(super) fn compare_messages(a: &Turn, b: &Turn, ignore: &Ignored<'_>) -> Vec<Difference> {
    if a.name() != b.name() {
        let title_a = text::turn_title(a);
        let title_b = text::turn_title(b);
        return compare_fact("call", &title_a, &title_b, &Ignored::default());
    }
    let mut found = compare_if_kept(comparable_request(a), comparable_request(b), ignore);
    found.extend(compare_outcomes(a, b, ignore));
    found
}

/// The differences in what came of two requests.
pub(crate) fn compare_outcomes(a: &Turn, b: &Turn, ignore: &Ignored<'_>) -> Vec<Difference> {
    let mut found = compare_fact("status", a.status.as_str(), b.status.as_str(), ignore);
    found.extend(compare_if_kept(
        comparable_reply(a),
        comparable_reply(b),
        ignore,
    ));
    remove_repeats_in_text(&mut found);
    found
}

/// A result often carries its data twice, as structured content and as text. A difference that is
/// in both is reported only for the first.
fn remove_repeats_in_text(found: &mut Vec<Difference>) {
    let structured: Vec<Difference> = found
        .iter()
        .filter(|difference| place_in_structured_content(difference).is_some())
        .cloned()
        .collect();

    found.retain(|difference| {
        if place_in_structured_content(difference).is_some() {
            return true;
        }
        !structured.iter().any(|other| repeats(difference, other))
    });
}

fn repeats(difference: &Difference, structured: &Difference) -> bool {
    let Some(place) = place_in_structured_content(structured) else {
        return false;
    };
    difference.a == structured.a
        && difference.b == structured.b
        && difference.path.segments().ends_with(place)
}

/// The rest of a difference's path, if that begins with `result.structuredContent`.
fn place_in_structured_content(difference: &Difference) -> Option<&[Segment]> {
    match difference.path.segments() {
        [Segment::Key(first), Segment::Key(second), rest @ ..]
            if first == "result" && second == "structuredContent" =>
        {
            Some(rest)
        }
        _ => None,
    }
}

/// The path under which a place in the states is reported and ignored: `state.cart.total`.
pub(crate) fn state_path(path: &Path) -> Path {
    let mut whole = Path::key("state");
    for segment in path.segments() {
        whole.push(segment.clone());
    }
    whole
}

/// Compares the states only at the places that a turn changed on either side. So a difference is
/// reported where it arises, and not again at every later step.
pub(super) fn compare_states(
    touched: Vec<Path>,
    a: &States,
    b: &States,
    ignore: &Ignored<'_>,
) -> Vec<Difference> {
    let mut found = Vec::new();
    for path in outermost(touched) {
        if let Some(value_a) = a.get(&path)
            && let Some(value_b) = b.get(&path)
        {
            found.extend(differences(state_path(&path), value_a, value_b, ignore));
        }
    }
    found
}

pub(super) fn compare_durations(a: &Turn, b: &Turn, ignore: &Ignored<'_>) -> Vec<Difference> {
    // A handshake's time is that of starting the server, and a subscription's that of the session.
    if is_handshake(&a.method) || a.method == methods::SUBSCRIPTIONS_LISTEN {
        return Vec::new();
    }
    if let Some(ms_a) = a.duration_ms
        && let Some(ms_b) = b.duration_ms
        && is_much_slower(ms_a.max(ms_b), ms_a.min(ms_b))
    {
        let time_a = text::duration(ms_a);
        let time_b = text::duration(ms_b);
        return compare_fact("duration", &time_a, &time_b, ignore);
    }
    Vec::new()
}

fn is_much_slower(slow_ms: f64, fast_ms: f64) -> bool {
    slow_ms > fast_ms * SLOWER_BY_FACTOR && slow_ms - fast_ms > SLOWER_BY_MS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lazy::Lazy;

    fn answered(result: Value) -> Turn {
        Turn {
            reply: Lazy::held(json!({"result": result})),
            ..Turn::default()
        }
    }

    #[test]
    fn data_that_is_both_text_and_structure_differs_once() {
        let result = |total: u32| {
            let data = json!({"total": total});
            json!({"content": [{"text": data.to_string()}], "structuredContent": data})
        };
        let found = compare_outcomes(
            &answered(result(1)),
            &answered(result(2)),
            &Ignored::default(),
        );

        assert_eq!(found.len(), 1);
        assert_eq!(found[0].path.to_string(), "result.structuredContent.total");
    }

    #[test]
    fn a_duration_must_differ_by_both_limits() {
        assert!(is_much_slower(700.0, 100.0));
        assert!(!is_much_slower(400.0, 1.0));
        assert!(!is_much_slower(4000.0, 1000.0));
    }
}
