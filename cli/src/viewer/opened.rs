//! Finds the sessions that a request names, and keeps the last ones, so that moving through a session
//! does not read it again. What is kept is used only while the store still has just that.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::units::{DAY, Micros};
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_exporter::system::lock;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::session::Selection;
use mcp_trace_reconstruct::sources::reference::{self, Found, ReferenceError};

use crate::flags::store::{explain_reference, read_quietly};

/// Enough for a conversation and one of its sessions, or for two tabs.
const MAX_KEPT: usize = 2;

/// A session, or the sessions of a conversation, as they were when they were read.
pub(super) struct Opened {
    /// At least one.
    pub(super) sessions: Vec<Session>,
    pub(super) is_conversation: bool,
    /// The trace that it was opened by, if that passes through several sessions. Those need not be
    /// one conversation otherwise.
    pub(super) joining_trace: Option<TraceId>,
    /// What of the store could not be read, and may have held another of the sessions.
    pub(super) unread: Vec<String>,
    /// Another number once anything about them has changed.
    stamp: u64,
    /// The same for each session alone.
    session_stamps: Vec<u64>,
}

/// What a reference has led to.
pub(super) struct Named {
    pub(super) opened: Arc<Opened>,
    /// The trace that it named, if it named one.
    pub(super) trace: Option<TraceId>,
    /// The first step of the recording that it named, if it named one and was not widened.
    pub(super) recording_start: Option<u64>,
}

/// One of the sessions that are open.
pub(super) struct OpenSession {
    opened: Arc<Opened>,
    index: usize,
    /// The trace by which it was named, if it was.
    pub(super) trace: Option<TraceId>,
}

impl std::ops::Deref for OpenSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.opened.sessions[self.index]
    }
}

pub(super) struct Opener {
    store: StoreDir,
    /// The sessions from the file or the back end that the command line named. A request can name neither.
    from_elsewhere: Arc<Opened>,
    /// The latest first.
    kept: Mutex<Vec<Arc<Opened>>>,
}

impl Opened {
    /// The stamp as the page has it.
    pub(super) fn stamp_text(&self) -> String {
        format!("{:x}", self.stamp)
    }

    /// Whether a request would lead to these sessions.
    fn is_named(&self, name: &str, wants_conversation: bool) -> bool {
        match self.joining_trace {
            Some(trace) => name == trace.to_string(),
            None => self.is_conversation == wants_conversation && self.position_of(name).is_some(),
        }
    }

    fn position_of(&self, id: &str) -> Option<usize> {
        self.sessions.iter().position(|session| session.id() == id)
    }

    /// With no stamps, as sessions have that never change.
    fn of(found: Found) -> Self {
        Self {
            sessions: found.sessions,
            is_conversation: found.is_conversation,
            joining_trace: None,
            unread: found.unread,
            stamp: 0,
            session_stamps: Vec::new(),
        }
    }

    fn stamp_each(&self, snapshot: &Snapshot) -> Vec<u64> {
        let stamp = |session: &Session| snapshot.session_stamp(session.id());
        self.sessions.iter().map(stamp).collect()
    }

    /// A conversation also changes when another session joins it, or is lost.
    fn stamp_all(&self, snapshot: &Snapshot, session_stamps: &[u64]) -> u64 {
        let mut hasher = DefaultHasher::new();
        session_stamps.hash(&mut hasher);
        if let Some(trace) = self.joining_trace {
            snapshot.traces(trace..=trace).hash(&mut hasher);
        }
        if self.is_conversation
            && let Some(first) = self.sessions.first()
        {
            let since = first.summary().first.saturating_sub(DAY);
            for conversation in snapshot.conversations_within(&(since..=Micros::MAX)) {
                if conversation.has_session(first.id()) {
                    conversation.sessions.len().hash(&mut hasher);
                }
            }
        }
        hasher.finish()
    }
}

impl Opener {
    pub(super) fn new(store: StoreDir, from_elsewhere: Vec<Session>) -> Self {
        Self {
            store,
            from_elsewhere: Arc::new(Opened::of(Found {
                sessions: from_elsewhere,
                ..Found::default()
            })),
            kept: Mutex::default(),
        }
    }

    pub(super) fn sessions_from_elsewhere(&self) -> &[Session] {
        &self.from_elsewhere.sessions
    }

    /// What a reference names. That is widened to its conversation on request, and if it is a trace
    /// through several sessions.
    pub(super) fn open(&self, name: &str, wants_conversation: bool) -> Result<Named> {
        if let Some(mut found) = self.find_elsewhere(name) {
            if wants_conversation || found.sessions.len() > 1 {
                found = self.widen_elsewhere(&found);
            }
            return Ok(Named {
                trace: found.trace,
                recording_start: None,
                opened: Arc::new(Opened::of(found)),
            });
        }

        self.read(|snapshot| {
            if let Some(opened) = self.still_valid(snapshot, name, wants_conversation) {
                return Ok(Named {
                    trace: opened.joining_trace,
                    opened,
                    recording_start: None,
                });
            }
            let mut found = find_in_store(snapshot, name)?;
            let mut recording_start = None;
            let mut joining_trace = None;
            if found.sessions.len() > 1 {
                joining_trace = found.trace;
            }
            if wants_conversation || found.sessions.len() > 1 {
                found = reference::widen(snapshot, found);
            } else if let Some(step) = found.narrow(Selection::default()).from {
                recording_start = step.parse().ok();
            }

            let trace = found.trace;
            let mut opened = Opened::of(found);
            opened.joining_trace = joining_trace;
            Ok(Named {
                opened: self.keep(snapshot, opened),
                trace,
                recording_start,
            })
        })
    }

    /// The session that a reference names, or the first if it names several.
    pub(super) fn session(&self, name: &str) -> Result<OpenSession> {
        if let Some(index) = self.from_elsewhere.position_of(name) {
            let opened = Arc::clone(&self.from_elsewhere);
            return Ok(OpenSession {
                opened,
                index,
                trace: None,
            });
        }

        let kept = lock(&self.kept).clone();
        for opened in kept {
            if let Some(index) = opened.position_of(name)
                && self.store.snapshot()?.session_stamp(name) == opened.session_stamps[index]
            {
                return Ok(OpenSession {
                    opened,
                    index,
                    trace: None,
                });
            }
        }

        let Named { opened, trace, .. } = self.open(name, false)?;
        let with_trace = opened.sessions.iter().position(|one| has_trace(one, trace));
        let index = with_trace.unwrap_or(0);
        Ok(OpenSession {
            opened,
            index,
            trace,
        })
    }

    /// Sessions of the caller's own, found as a command finds them.
    pub(super) fn find(&self, name: &str, wants_conversation: bool) -> Result<Found> {
        if let Some(found) = self.find_elsewhere(name) {
            return Ok(if wants_conversation {
                self.widen_elsewhere(&found)
            } else {
                found
            });
        }
        self.read(|snapshot| {
            let found = find_in_store(snapshot, name)?;
            Ok(if wants_conversation {
                reference::widen(snapshot, found)
            } else {
                found
            })
        })
    }

    /// The conversation of a file is all that it holds.
    fn widen_elsewhere(&self, found: &Found) -> Found {
        Found::conversation(self.from_elsewhere.sessions.clone(), found.trace)
    }

    fn read<T>(&self, work: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        read_quietly(&self.store, work).explained()
    }

    /// The one of those with this id, or the ones with this trace.
    fn find_elsewhere(&self, name: &str) -> Option<Found> {
        let all = &self.from_elsewhere.sessions;
        if let Some(index) = self.from_elsewhere.position_of(name) {
            return Some(Found {
                sessions: vec![all[index].clone()],
                ..Found::default()
            });
        }
        let trace = Some(reference::trace_id_of(name)?);
        let with_trace = all.iter().filter(|session| has_trace(session, trace));
        let sessions: Vec<_> = with_trace.cloned().collect();
        (!sessions.is_empty()).then(|| Found {
            sessions,
            trace,
            ..Found::default()
        })
    }

    fn still_valid(
        &self,
        snapshot: &Snapshot,
        name: &str,
        wants_conversation: bool,
    ) -> Option<Arc<Opened>> {
        let is_named = |opened: &&Arc<Opened>| opened.is_named(name, wants_conversation);
        let opened = Arc::clone(lock(&self.kept).iter().find(is_named)?);
        if opened.stamp == opened.stamp_all(snapshot, &opened.stamp_each(snapshot)) {
            return Some(opened);
        }
        lock(&self.kept).retain(|other| !Arc::ptr_eq(other, &opened));
        None
    }

    fn keep(&self, snapshot: &Snapshot, mut opened: Opened) -> Arc<Opened> {
        opened.session_stamps = opened.stamp_each(snapshot);
        opened.stamp = opened.stamp_all(snapshot, &opened.session_stamps);
        let opened = Arc::new(opened);

        let mut kept = lock(&self.kept);
        kept.retain(|other| other.stamp != opened.stamp);
        kept.insert(0, Arc::clone(&opened));
        kept.truncate(MAX_KEPT);
        opened
    }
}

fn has_trace(session: &Session, trace: Option<TraceId>) -> bool {
    let mut rows = session.rows().iter();
    trace.is_some_and(|trace| rows.any(|row| row.key.trace == trace))
}

fn find_in_store(snapshot: &Snapshot, name: &str) -> Result<Found> {
    match reference::find_in_store(snapshot, name) {
        // Whoever has the link could otherwise read any file that the viewer can.
        Err(ReferenceError::NoSuchFile { name, store }) => bail!(
            "no session or recording in {store} is called {name:?}; \
             a file is opened with `mcp-trace ui FILE`"
        ),
        found => found.map_err(explain_reference),
    }
}
