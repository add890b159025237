//! The sessions that a reference names, and the part of them that it means.

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::store::{ConversationSummary, Snapshot};

use crate::session::{Selection, SelectionError, Session};
use crate::text::Subject;

/// What a reference names.
#[derive(Default)]
pub struct Found {
    /// Whole sessions. One trace can pass through several.
    pub sessions: Vec<Session>,
    /// The trace that was asked for.
    pub trace: Option<TraceId>,
    /// The id of the recording that was asked for.
    pub recording: Option<String>,
    /// Whether the sessions were asked for as a conversation.
    pub is_conversation: bool,
    /// What of the store could not be read, if they are a conversation. A whole session may be in it.
    pub unread: Vec<String>,
}

impl Found {
    /// These sessions as a conversation, which was found by `trace` if that is given.
    pub fn conversation(mut sessions: Vec<Session>, trace: Option<TraceId>) -> Self {
        let summaries = sessions.iter().map(|session| session.summary().clone());
        let id = ConversationSummary::of(summaries.collect()).id;
        for session in &mut sessions {
            session.set_conversation(&id, Vec::new());
        }
        sessions.sort_by_key(|session| session.summary().first);
        Self {
            sessions,
            trace,
            recording: None,
            is_conversation: true,
            unread: Vec::new(),
        }
    }

    /// The same for sessions of a store.
    pub(super) fn conversation_in(
        snapshot: &Snapshot,
        sessions: Vec<Session>,
        trace: Option<TraceId>,
    ) -> Self {
        Self {
            unread: snapshot.problems(),
            ..Self::conversation(sessions, trace)
        }
    }

    /// Why the sessions are to be shown as one timeline, if they are.
    pub fn subject(&self) -> Option<Subject> {
        if self.is_conversation {
            return Some(Subject::Conversation);
        }
        if self.sessions.len() < 2 {
            return None;
        }
        self.trace.map(Subject::Trace)
    }

    /// If a recording was asked for, fills in the bounds that a selection leaves open with its own.
    pub fn narrow(&self, mut selection: Selection) -> Selection {
        if selection.from.is_none() {
            selection.from = self.step_of_recording_event(names::RECORDING_START);
        }
        if selection.to.is_none() {
            selection.to = self.step_of_recording_event(names::RECORDING_STOP);
        }
        selection
    }

    fn step_of_recording_event(&self, event: &str) -> Option<String> {
        let recording = self.recording.as_deref()?;
        let session = self.sessions.first()?;
        let row = session.numbered_rows().find(|row| {
            row.record.is_event(event) && row.record.recording_id.as_deref() == Some(recording)
        })?;
        Some(row.step.to_string())
    }

    /// The sessions, cut down to the recording and the selection.
    pub fn select(self, selection: Selection) -> Result<Vec<Session>, SelectionError> {
        let selection = self.narrow(selection);
        self.sessions
            .into_iter()
            .map(|session| selection.cut(session))
            .collect()
    }

    /// The sessions, cut down to the recording.
    pub fn trimmed(self) -> Result<Vec<Session>> {
        self.select(Selection::default()).map_err(Error::from)
    }

    /// Fails if there is more than one session.
    pub fn single(self) -> Result<Self> {
        let count = self.sessions.len();
        if count <= 1 {
            return Ok(self);
        }
        let mut choices = String::new();
        for session in &self.sessions {
            choices += &format!("\n  {}  {}", session.id(), session.service());
        }
        bail!("that names {count} sessions, and this takes one; give its id:{choices}")
    }
}
