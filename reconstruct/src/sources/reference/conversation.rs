//! From the sessions that a reference names to their conversation.

use std::collections::BTreeSet;

use mcp_trace_core::units::DAY;
use mcp_trace_exporter::store::Snapshot;
use mcp_trace_exporter::store::conversations::{self, TraceVisit};

use super::Found;
use crate::session::Session;
use crate::sources::stored_session::read_session;

/// Adds the store's other sessions of the same conversation.
pub fn widen(snapshot: &Snapshot, found: Found) -> Found {
    if found.is_conversation {
        return found;
    }
    let mut sessions = found.sessions;
    let known: BTreeSet<String> = sessions.iter().map(|session| session.id().into()).collect();

    for conversation in snapshot.conversations() {
        if !known.iter().any(|id| conversation.has_session(id)) {
            continue;
        }
        for summary in &conversation.sessions {
            if !known.contains(&summary.id) {
                sessions.push(read_session(snapshot, &summary.id));
            }
        }
    }
    Found::conversation_in(snapshot, sessions, found.trace)
}

/// Tells each session its conversation, and which others are in that. Only the days around are
/// looked at, so that showing one session stays quick in a large store.
pub(super) fn note_companions(snapshot: &Snapshot, sessions: &mut [Session]) {
    let summaries = || sessions.iter().map(Session::summary);
    let first = summaries().map(|summary| summary.first).min().unwrap_or(0);
    let last = summaries().map(|summary| summary.last).max().unwrap_or(0);
    let known: BTreeSet<String> = summaries().map(|summary| summary.id.clone()).collect();

    let nearby =
        snapshot.conversations_within(&(first.saturating_sub(DAY)..=last.saturating_add(DAY)));
    for session in sessions {
        let Some(conversation) = nearby.iter().find(|one| one.has_session(session.id())) else {
            continue;
        };
        let others = conversation
            .sessions
            .iter()
            .filter(|other| !known.contains(&other.id));
        let services = others.map(|other| other.service.clone()).collect();
        session.set_conversation(&conversation.id, services);
    }
}

/// Whether several sessions, such as those of a file, are one conversation.
pub(crate) fn are_one_conversation(sessions: &[Session]) -> bool {
    if sessions.len() < 2 {
        return false;
    }
    let rows = sessions.iter().flat_map(Session::rows);
    let visits: Vec<_> = rows
        .map(|row| TraceVisit::new(row.key.trace, row.session()))
        .collect();
    let summaries = sessions.iter().map(|session| session.summary().clone());
    conversations::group(summaries.collect(), &visits).len() == 1
}
