//! What stands above a timeline, in the words of the header that `reconstruct` prints.

use mcp_trace_core::names;
use mcp_trace_core::record::Change;
use mcp_trace_exporter::store::SessionStatus;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::session::Interleaving;
use mcp_trace_reconstruct::text::{self, Style};
use serde::Serialize;
use serde_json::Value;

use super::ShownRow;
use crate::render::sessions::{session_status_word, status_word};

#[derive(Serialize)]
pub(super) struct Heading {
    title: String,
    id: String,
    status: String,
    facts: Vec<String>,
    goals: Vec<String>,
    /// The id of the session that this one repeats.
    replay_of: Option<Value>,
}

impl Heading {
    pub(super) fn of(merged: &Interleaving<'_>, is_conversation: bool) -> Self {
        let mut heading = match merged.sessions() {
            [session] if !is_conversation => Self::of_session(session),
            _ => Self::of_conversation(merged),
        };

        let mut masked_rows = 0;
        for session in merged.sessions() {
            masked_rows += session.count_changed(Change::Masked);
            let recordings = session.summary().recordings.iter();
            heading
                .goals
                .extend(recordings.filter_map(|one| one.goal.clone()));
        }
        if masked_rows > 0 {
            heading
                .facts
                .push(format!("{} masked", text::count(masked_rows, "row")));
        }
        heading
    }

    fn of_session(session: &Session) -> Self {
        let summary = session.summary();
        let mut facts = vec![
            text::start_text(summary.first, summary.last),
            text::traffic_text(summary),
        ];
        facts.extend(summary.user.clone());
        facts.extend(summary.client.clone());
        if summary.is_from_client_tap {
            facts.push("as the client saw it".into());
        }
        Self {
            title: session.service().into(),
            id: session.id().into(),
            status: session_status_word(summary),
            facts,
            goals: Vec::new(),
            replay_of: summary.metadata.get(names::REPLAY_OF).cloned(),
        }
    }

    fn of_conversation(merged: &Interleaving<'_>) -> Self {
        let summary = merged.summary();
        // A client's record of what its server has recorded too is no session more.
        let sessions = (0..summary.sessions.len()).filter(|&index| !merged.is_all_repeated(index));
        Self {
            title: match summary.name() {
                Some(name) => name.into(),
                None => summary.services().join(", "),
            },
            status: status_word(summary.status(), &summary.sessions),
            facts: vec![
                text::start_text(summary.first(), summary.last()),
                text::count(sessions.count(), "session"),
                text::total_traffic_text(&summary),
            ],
            goals: Vec::new(),
            replay_of: None,
            id: summary.id,
        }
    }
}

/// Something that a reader must know before trusting the timeline, or wants to know first.
#[derive(Serialize)]
pub(super) struct Notice {
    is_death: bool,
    text: String,
    /// What a dead server last wrote on stderr.
    stderr: Vec<String>,
    /// The position of the call that is the likeliest cause of a death.
    row: Option<usize>,
}

impl Notice {
    pub(super) fn warning(text: String) -> Self {
        Self {
            is_death: false,
            text,
            stderr: Vec::new(),
            row: None,
        }
    }
}

pub(super) fn notices(
    merged: &Interleaving<'_>,
    is_conversation: bool,
    rows: &[ShownRow<'_>],
) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (index, label) in merged.labels().iter().enumerate() {
        let session = &merged.sessions()[index];
        let has_died = session.status() == SessionStatus::Killed || session.summary().has_crashed;
        if !has_died || merged.is_all_repeated(index) {
            continue;
        }
        let suspect = session.suspects().first();
        let is_suspect =
            |row: &ShownRow<'_>| row.id.session == index && Some(row.id.row) == suspect;
        notices.push(Notice {
            is_death: true,
            text: format!("{label}: {}", text::status_text(session, Style::default())),
            stderr: session.last_stderr(),
            row: rows.iter().position(is_suspect),
        });
    }

    if let Some(guess) = text::guess_text(merged) {
        notices.push(Notice::warning(format!("Guessed: {guess}")));
    }
    let reasons = match merged.sessions() {
        [session] if !is_conversation => session.incomplete_reasons(),
        _ => text::labelled_reasons(merged),
    };
    for reason in reasons {
        notices.push(Notice::warning(format!("Incomplete: {reason}")));
    }
    notices
}
