//! Chooses sessions by their summaries.

use std::ops::RangeInclusive;

use mcp_trace_core::units::Micros;
use mcp_trace_exporter::store::{ConversationSummary, Summary};
use serde_json::Value;

/// The sessions of some conversations, the latest first. Each knows the one that it is in.
pub fn sessions_of(conversations: Vec<ConversationSummary>) -> Vec<Summary> {
    let conversations = conversations.into_iter();
    let mut sessions: Vec<_> = conversations.flat_map(|one| one.sessions).collect();
    Summary::sort_latest_first(&mut sessions);
    sessions
}

/// Which sessions to list.
pub struct SessionFilter {
    /// The session must have been going on at one of these moments.
    pub times: RangeInclusive<Micros>,
    /// The service's name.
    pub service: Option<String>,
    /// The user's id.
    pub user: Option<String>,
    /// Keys that the metadata must have, each with its value.
    pub metadata: Vec<(String, String)>,
    /// Whether the session must have an error, or a server that crashed.
    pub errors_only: bool,
    /// Whether the sessions without a call are listed too.
    pub with_idle: bool,
}

impl SessionFilter {
    /// Keeps the items of which a session passes. Returns how many more `with_idle` would keep.
    pub fn retain<T>(&self, items: &mut Vec<T>, sessions_of: fn(&T) -> &[Summary]) -> usize {
        items.retain(|item| sessions_of(item).iter().any(|session| self.admits(session)));
        let admitted = items.len();
        if !self.with_idle {
            items.retain(|item| sessions_of(item).iter().any(Summary::is_notable));
        }
        admitted - items.len()
    }

    fn admits(&self, summary: &Summary) -> bool {
        if summary.last < *self.times.start() || summary.first > *self.times.end() {
            return false;
        }
        if let Some(service) = &self.service
            && *service != summary.service
        {
            return false;
        }
        if let Some(user) = &self.user
            && !summary.has_user(user)
        {
            return false;
        }
        if self.errors_only && !summary.is_faulty() {
            return false;
        }
        self.metadata
            .iter()
            .all(|(key, wanted)| has_metadata(summary, key, wanted))
    }
}

/// A string is compared without its quotes, and any other value as JSON.
fn has_metadata(summary: &Summary, key: &str, wanted: &str) -> bool {
    let text = match summary.metadata.get(key) {
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
        None => return false,
    };
    text == wanted
}
