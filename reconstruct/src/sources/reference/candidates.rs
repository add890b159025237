//! Lists what a reference may mean in a store.

use std::collections::BTreeSet;

use mcp_trace_core::conversation::id_of_name;
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::names;
use mcp_trace_core::units;
use mcp_trace_exporter::store::{ConversationSummary, RecordingSummary, Snapshot, Summary};

use super::pasted::{MIN_UNPADDED_DIGITS, PastedReference, TRACE_ID_DIGITS, with_leading_zeros};

/// The fewest characters that are taken for the beginning of an id.
pub const MIN_PREFIX_CHARS: usize = 4;

/// The length of `2026-01-31 23:59:59`.
const WHOLE_SECONDS_CHARS: usize = 19;

/// One thing that a reference may mean.
pub(super) struct Candidate {
    pub(super) session_ids: BTreeSet<String>,
    pub(super) trace: Option<TraceId>,
    pub(super) recording: Option<String>,
    pub(super) is_conversation: bool,
    /// What tells it from the others, if the reference is ambiguous.
    pub(super) description: String,
}

impl Candidate {
    fn session(summary: &Summary) -> Self {
        Self {
            session_ids: BTreeSet::from([summary.id.clone()]),
            trace: None,
            recording: None,
            is_conversation: false,
            description: format!("session {} ({})", summary.id, service_and_start(summary)),
        }
    }

    fn recording(summary: &Summary, recording: &RecordingSummary) -> Self {
        Self {
            session_ids: BTreeSet::from([summary.id.clone()]),
            trace: None,
            recording: Some(recording.id.clone()),
            is_conversation: false,
            description: format!(
                "recording {} ({})",
                recording.id,
                service_and_start(summary)
            ),
        }
    }

    fn conversation(conversation: &ConversationSummary) -> Self {
        let services = conversation.services().join(", ");
        Self {
            session_ids: conversation
                .sessions
                .iter()
                .map(|session| session.id.clone())
                .collect(),
            trace: None,
            recording: None,
            is_conversation: true,
            description: format!("conversation {} ({services})", conversation.id),
        }
    }

    fn trace(trace: TraceId, session_ids: BTreeSet<String>) -> Self {
        Self {
            session_ids,
            trace: Some(trace),
            recording: None,
            is_conversation: false,
            description: format!("trace {trace}"),
        }
    }

    /// Whether this is a trace, and the other a session with the same id.
    fn is_trace_of_session(&self, other: &Self) -> bool {
        let has_id = |trace: TraceId| other.session_ids.contains(&trace.to_string());
        other.recording.is_none() && self.trace.is_some_and(has_id)
    }
}

fn service_and_start(summary: &Summary) -> String {
    let start = units::utc(summary.first).naive_utc().to_string();
    let start = units::prefix(&start, WHOLE_SECONDS_CHARS);
    format!("{}, {start}", summary.service)
}

/// What a reference may mean. If it is a whole id or name, the ids that only begin with it are left
/// out.
pub(super) fn search(snapshot: &Snapshot, reference: &PastedReference<'_>) -> Vec<Candidate> {
    let summaries = snapshot.summaries();
    if reference.is_last() {
        let last = last_session(&summaries).map(Candidate::session);
        return last.into_iter().collect();
    }

    let exact = exact_matches(&summaries, reference);
    if !exact.is_empty() {
        return exact;
    }

    // A name is found by its hash, since it need not have been stored.
    let id_by_name = id_of_name(reference.name).to_string();
    let is_named = |id: &str| id == id_by_name || id.eq_ignore_ascii_case(reference.name);
    let mut candidates = conversations_with(snapshot, &summaries, is_named);
    // Any client can choose a name, so one that is also the beginning of an id is ambiguous.
    candidates.extend(beginnings(snapshot, &summaries, reference));
    if !candidates.is_empty() {
        return candidates;
    }
    conversations_with(snapshot, &summaries, |id| begins_with(id, reference))
}

/// The conversations in which a session's own claim has one of the wanted ids.
fn conversations_with(
    snapshot: &Snapshot,
    summaries: &[Summary],
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<Candidate> {
    let has_wanted = |sessions: &[Summary]| {
        sessions
            .iter()
            .any(|one| is_wanted(&one.own_conversation()))
    };
    if !has_wanted(summaries) {
        return Vec::new();
    }
    let mut conversations = snapshot.conversations();
    conversations.retain(|conversation| has_wanted(&conversation.sessions));
    conversations.iter().map(Candidate::conversation).collect()
}

/// The sessions, recordings and traces whose ids begin with a reference.
fn beginnings(
    snapshot: &Snapshot,
    summaries: &[Summary],
    reference: &PastedReference<'_>,
) -> Vec<Candidate> {
    let mut candidates = prefix_matches(summaries, reference);
    let Some(hex) = &reference.hex else {
        return candidates;
    };
    if hex.len() >= MIN_PREFIX_CHARS {
        let traces = traces_with_prefix(snapshot, hex);
        // Someone else's spans that name no session make one with the id of their trace.
        candidates.retain(|other| !traces.iter().any(|trace| trace.is_trace_of_session(other)));
        candidates.extend(traces);
    }

    let may_lack_zeros = (MIN_UNPADDED_DIGITS..TRACE_ID_DIGITS).contains(&hex.len());
    if candidates.is_empty() && may_lack_zeros {
        return traces_with_prefix(snapshot, &with_leading_zeros(hex));
    }
    candidates
}

/// The latest session in which work was done, or else the latest with any request.
fn last_session(latest_first: &[Summary]) -> Option<&Summary> {
    // A replay is about another session, and must not take that one's place as the last.
    let originals = || {
        latest_first
            .iter()
            .filter(|summary| !summary.metadata.contains_key(names::REPLAY_OF))
    };
    let with_work = originals().find(|summary| summary.work > 0);
    with_work.or_else(|| originals().find(|summary| summary.requests > 0))
}

fn exact_matches(summaries: &[Summary], reference: &PastedReference<'_>) -> Vec<Candidate> {
    let is_named = |name: &str| name.eq_ignore_ascii_case(reference.name);
    let mut candidates = Vec::new();
    for summary in summaries {
        if is_named(&summary.id) {
            candidates.push(Candidate::session(summary));
        }
        for recording in &summary.recordings {
            let has_name = recording.name.as_deref().is_some_and(is_named);
            let has_id = reference.hex.as_ref() == Some(&recording.id);
            if has_name || has_id {
                candidates.push(Candidate::recording(summary, recording));
            }
        }
    }
    candidates
}

fn prefix_matches(summaries: &[Summary], reference: &PastedReference<'_>) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for summary in summaries {
        if begins_with(&summary.id, reference) {
            candidates.push(Candidate::session(summary));
        }
        for recording in &summary.recordings {
            if begins_with(&recording.id, reference) {
                candidates.push(Candidate::recording(summary, recording));
            }
        }
    }
    candidates
}

/// Case does not count, and neither do the hyphens between hex digits.
fn begins_with(id: &str, reference: &PastedReference<'_>) -> bool {
    if let Some(hex) = &reference.hex
        && hex.len() >= MIN_PREFIX_CHARS
        && id.replace('-', "").to_ascii_lowercase().starts_with(hex)
    {
        return true;
    }
    let name = reference.name;
    let Some(beginning) = id.get(..name.len()) else {
        return false;
    };
    name.len() >= MIN_PREFIX_CHARS && beginning.eq_ignore_ascii_case(name)
}

/// The traces whose ids begin with these hex digits.
pub(super) fn traces_with_prefix(snapshot: &Snapshot, prefix: &str) -> Vec<Candidate> {
    let lowest = filled_up(prefix, "0");
    let highest = filled_up(prefix, "f");
    snapshot
        .traces(lowest..=highest)
        .into_iter()
        .map(|(trace, session_ids)| Candidate::trace(trace, session_ids))
        .collect()
}

fn filled_up(prefix: &str, digit: &str) -> TraceId {
    let rest = digit.repeat(TRACE_ID_DIGITS - prefix.len());
    let id = u128::from_str_radix(&format!("{prefix}{rest}"), 16);
    TraceId(id.unwrap_or(0))
}
