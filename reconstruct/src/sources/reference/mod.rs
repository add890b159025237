//! Finds the sessions that a reference names.
//!
//! A reference is a file, a session's id, a trace's id, the id or the name of a recording or a
//! conversation, the beginning of any of those ids, or `last`. `pasted.rs` takes it out of the
//! text that was pasted, and `candidates.rs` lists what it may mean in a store.

mod candidates;
mod conversation;
mod error;
mod found;
mod pasted;

use std::collections::BTreeSet;
use std::path::Path;

use mcp_trace_core::ids::TraceId;
use mcp_trace_exporter::store::Snapshot;

pub use candidates::MIN_PREFIX_CHARS;
pub(crate) use conversation::are_one_conversation;
pub use conversation::widen;
pub use error::ReferenceError;
pub use found::Found;
pub use pasted::{file_of, trace_id_of};

use super::import;
use super::stored_session::read_session;
use crate::session::Session;
use candidates::Candidate;
use pasted::{PastedReference, TRACE_ID_DIGITS};

/// Finds what a reference names, in a file or in the store. The result has at least one session.
pub fn find(snapshot: &Snapshot, reference: &str) -> Result<Found, ReferenceError> {
    if let Some(path) = file_of(reference) {
        return find_in_file(path);
    }
    let mut found = find_in_store(snapshot, reference)?;
    if !found.is_conversation {
        conversation::note_companions(snapshot, &mut found.sessions);
    }
    Ok(found)
}

/// Finds the whole conversation of what a reference names. That of a file is all that it holds.
pub fn find_conversation(snapshot: &Snapshot, reference: &str) -> Result<Found, ReferenceError> {
    match file_of(reference) {
        Some(path) => Ok(Found::conversation(find_in_file(path)?.sessions, None)),
        None => Ok(widen(snapshot, find_in_store(snapshot, reference)?)),
    }
}

fn find_in_file(path: &Path) -> Result<Found, ReferenceError> {
    let rows = import::read_file(path).map_err(ReferenceError::UnreadableFile)?;
    let sessions = Session::group(rows);
    if conversation::are_one_conversation(&sessions) {
        return Ok(Found::conversation(sessions, None));
    }
    Ok(Found {
        sessions,
        ..Found::default()
    })
}

/// Finds what a reference names in the store. It never opens a file that the reference names.
pub fn find_in_store(snapshot: &Snapshot, reference: &str) -> Result<Found, ReferenceError> {
    let reference = PastedReference::parse(reference);

    let mut candidates = traces_with_whole_id(snapshot, &reference);
    if candidates.is_empty() {
        if let Some(session) = session_with_id(snapshot, &reference) {
            return Ok(Found {
                sessions: vec![session],
                ..Found::default()
            });
        }
        candidates = candidates::search(snapshot, &reference);
    }

    match candidates.as_slice() {
        [] => Err(not_found(snapshot, &reference)),
        [only] => Ok(load_candidate(snapshot, only)),
        several => Err(ReferenceError::Ambiguous {
            name: reference.name.into(),
            meanings: several.iter().map(|one| one.description.clone()).collect(),
        }),
    }
}

/// What a reference may mean in a store.
#[derive(Default)]
pub struct Meaning {
    /// The ids of all the sessions.
    pub sessions: BTreeSet<String>,
    /// The trace, if the reference is the whole id of one.
    pub trace: Option<TraceId>,
}

/// Looks a reference up without reading any session.
pub fn meaning_of(snapshot: &Snapshot, reference: &str) -> Meaning {
    let whole_id = trace_id_of(reference);
    let reference = PastedReference::parse(reference);
    let mut candidates = traces_with_whole_id(snapshot, &reference);
    if candidates.is_empty() {
        candidates = candidates::search(snapshot, &reference);
    }

    let mut meaning = Meaning::default();
    for candidate in candidates {
        meaning.sessions.extend(candidate.session_ids);
        if candidate.trace == whole_id {
            meaning.trace = whole_id;
        }
    }
    meaning
}

/// A whole id is found without the summaries of all sessions, which keeps the usual case fast in a
/// large store.
fn traces_with_whole_id(snapshot: &Snapshot, reference: &PastedReference<'_>) -> Vec<Candidate> {
    match &reference.hex {
        Some(hex) if hex.len() == TRACE_ID_DIGITS => candidates::traces_with_prefix(snapshot, hex),
        _ => Vec::new(),
    }
}

fn session_with_id(snapshot: &Snapshot, reference: &PastedReference<'_>) -> Option<Session> {
    let mut ids = Vec::from_iter(reference.hex.as_deref());
    ids.extend([reference.name, reference.whole]);
    ids.dedup();
    for id in ids.into_iter().filter(|id| !id.is_empty()) {
        let session = read_session(snapshot, id);
        if !session.rows().is_empty() {
            return Some(session);
        }
    }
    None
}

fn load_candidate(snapshot: &Snapshot, candidate: &Candidate) -> Found {
    let mut sessions = Vec::new();
    for id in &candidate.session_ids {
        sessions.push(read_session(snapshot, id));
    }
    if candidate.is_conversation {
        return Found::conversation_in(snapshot, sessions, None);
    }
    sessions.sort_by_key(|session| session.summary().first);
    Found {
        sessions,
        trace: candidate.trace,
        recording: candidate.recording.clone(),
        ..Found::default()
    }
}

/// The error that fits what the reference looks like.
fn not_found(snapshot: &Snapshot, reference: &PastedReference<'_>) -> ReferenceError {
    let store = snapshot.store().name();
    let name = reference.name.to_owned();
    let has_extension = Path::new(&name).extension().is_some();
    if reference.is_last() {
        ReferenceError::NoLastSession { store }
    } else if reference.hex.is_none() && has_extension {
        ReferenceError::NoSuchFile { name, store }
    } else if reference.is_link() {
        ReferenceError::LinkNotInStore { store }
    } else {
        ReferenceError::NoMatch { name, store }
    }
}
