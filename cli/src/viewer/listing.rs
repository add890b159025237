//! The viewer's list of sessions, and its search box.

use std::collections::BTreeSet;

use mcp_trace_exporter::store::{Snapshot, Summary};
use mcp_trace_reconstruct::document::summary_json;
use mcp_trace_reconstruct::sources::reference;
use serde_json::{Value, json};

const MAX_LISTED: usize = 300;

/// The sessions that match a search. Without one, all in which something happened.
pub(super) fn listing(snapshot: &Snapshot, search: &str) -> Value {
    let mut sessions_of_trace = BTreeSet::new();
    let mut trace_to_open = None;
    if let Some(trace) = reference::trace_id_of(search)
        && let Some(ids) = snapshot.traces(trace..=trace).remove(&trace)
    {
        // The page goes straight to a trace that only one session has.
        if ids.len() == 1 {
            trace_to_open = Some(trace);
        }
        sessions_of_trace = ids;
    }

    let mut sessions = snapshot.summaries();
    if search.is_empty() {
        sessions.retain(Summary::is_notable);
    } else {
        sessions.retain(|session| {
            sessions_of_trace.contains(&session.id) || has_every_word(session, search)
        });
    }

    let shown: Vec<_> = sessions.iter().take(MAX_LISTED).map(summary_json).collect();
    json!({
        "dir": snapshot.store().name(),
        "total": sessions.len(),
        "sessions": shown,
        "trace": trace_to_open,
        "problems": snapshot.problems(),
    })
}

fn has_every_word(summary: &Summary, search: &str) -> bool {
    let text = searchable_text(summary).to_lowercase();
    let search = search.to_lowercase();
    search.split_whitespace().all(|word| text.contains(word))
}

fn searchable_text(summary: &Summary) -> String {
    let status = summary.status().to_string();
    let mut lines = vec![summary.id.as_str(), &summary.service, &status];
    lines.extend(summary.user.as_deref());
    lines.extend(summary.client.as_deref());
    lines.extend(summary.tools.keys().map(String::as_str));
    for recording in &summary.recordings {
        lines.push(&recording.id);
        lines.extend(recording.name.as_deref());
        lines.extend(recording.goal.as_deref());
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_must_be_somewhere_in_any_case() {
        let summary = Summary {
            service: "Shop".into(),
            user: Some("ada".into()),
            ..Summary::default()
        };
        assert!(has_every_word(&summary, "ADA sho"));
        assert!(!has_every_word(&summary, "ada bank"));
    }
}
