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

/// What a filter makes of a session or a conversation.
pub enum Admission {
    /// It is listed.
    Listed,
    /// Only `with_idle` would list it.
    WithoutCall,
    /// It is not what was asked for.
    LeftOut,
}

impl SessionFilter {
    /// Judges one session, or those of a conversation, which is listed if any of them would be.
    pub fn judge(&self, sessions: &[Summary]) -> Admission {
        if !sessions.iter().any(|session| self.admits(session)) {
            Admission::LeftOut
        } else if self.with_idle || sessions.iter().any(Summary::is_notable) {
            Admission::Listed
        } else {
            Admission::WithoutCall
        }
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
