//! The viewer's list of sessions, and its search box.

use std::collections::{BTreeSet, HashMap};

use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::store::{ConversationSummary, Snapshot, Summary};
use mcp_trace_reconstruct::document::summary_json;
use mcp_trace_reconstruct::query::listing::{Admission, SessionFilter, sessions_of};
use mcp_trace_reconstruct::sources::reference::{self, Meaning};
use mcp_trace_reconstruct::{Session, text};
use serde_json::{Value, json};

use super::parameters::Parameters;
use crate::flags;
use crate::render::sessions::{INCOMPLETE, is_incomplete, session_status_word};

const DEFAULT_LIMIT: usize = 300;

/// One page of the sessions that `list` gives for the same filters, and that match a search.
pub(super) fn listing(
    snapshot: &Snapshot,
    query: &Parameters,
    from_elsewhere: &[Session],
) -> Result<Value> {
    let search = query.text("search");
    let conversations = snapshot.conversations();
    let shared = shared_conversations(&conversations);
    let mut sessions = sessions_of(conversations);
    let services: BTreeSet<_> = sessions.iter().map(|one| one.service.clone()).collect();

    let mut meant = Meaning::default();
    if !search.is_empty() {
        meant = reference::meaning_of(snapshot, search);
        sessions.retain(|one| meant.sessions.contains(&one.id) || has_every_word(one, search));
    }
    let filter = filter_of(query)?;
    let mut listed = Vec::new();
    let mut without_calls = 0;
    for session in &sessions {
        match filter.judge(std::slice::from_ref(session)) {
            Admission::Listed => listed.push(session),
            Admission::WithoutCall => without_calls += 1,
            Admission::LeftOut => {}
        }
    }

    let offset = query.number("offset")?.unwrap_or(0);
    let limit = query.number("limit")?.unwrap_or(DEFAULT_LIMIT);
    let page = listed.iter().skip(offset).take(limit);

    let mut trace_of_one_session = None;
    if meant.sessions.len() == 1 {
        trace_of_one_session = meant.trace;
    }
    Ok(json!({
        "dir": snapshot.store().name(),
        "total": listed.len(),
        "without_calls": without_calls,
        "sessions": Vec::from_iter(page.map(|one| session_view(one, &shared))),
        "services": services,
        "is_reference": !meant.sessions.is_empty(),
        "is_trace": meant.trace.is_some(),
        "trace": trace_of_one_session,
        "from_elsewhere": Vec::from_iter(from_elsewhere.iter().map(Session::id)),
    }))
}

fn filter_of(query: &Parameters) -> Result<SessionFilter> {
    let mut metadata = Vec::new();
    for pair in query.all("metadata") {
        metadata.push(flags::pair(pair).context("write metadata as KEY=VALUE")?);
    }
    Ok(SessionFilter {
        times: query.times()?,
        service: query.exact("service"),
        user: query.exact("user"),
        metadata,
        errors_only: query.is_on("errors"),
        // Whoever searches for a session wants it, whatever it holds.
        with_idle: query.is_on("all") || query.is_on("search"),
    })
}

/// For the id of each conversation with several sessions, its name, or else that id.
fn shared_conversations(conversations: &[ConversationSummary]) -> HashMap<String, String> {
    let mut shared = HashMap::new();
    for conversation in conversations {
        if conversation.sessions.len() > 1 {
            let label = conversation.name().unwrap_or(&conversation.id);
            shared.insert(conversation.id.clone(), label.to_owned());
        }
    }
    shared
}

/// What `list` gives as JSON, and the words of its table.
fn session_view(summary: &Summary, shared: &HashMap<String, String>) -> Value {
    let mut view = summary_json(summary);
    view["shared_conversation"] = json!(shared.get(&summary.conversation_id()));
    view["words"] = json!({
        "started": text::moment(summary.first),
        "status": session_status_word(summary),
        "duration": view["duration_ms"].as_f64().map(text::duration),
        "loss": is_incomplete(summary).then_some(INCOMPLETE),
    });
    view
}

fn has_every_word(summary: &Summary, search: &str) -> bool {
    let text = searchable_text(summary).to_lowercase();
    let search = search.to_lowercase();
    search.split_whitespace().all(|word| text.contains(word))
}

fn searchable_text(summary: &Summary) -> String {
    let status = session_status_word(summary);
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
