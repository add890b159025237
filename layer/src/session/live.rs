//! One session: its beginning and end, and the one way from it into the journal.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use mcp_trace_core::conversation::{Claim, Rule};
use mcp_trace_core::ids::Key;
use mcp_trace_core::json::Object;
use mcp_trace_core::names;
use mcp_trace_exporter::journal::{JournalEntry, Pressure, Priority, SessionStamp};
use mcp_trace_exporter::otlp::Sampling;
use mcp_trace_exporter::store::{PartInUse, SharedRecording};
use mcp_trace_exporter::system::{self, lock};
use serde_json::{Map, Value};

use super::current_recording::CurrentRecording;
use super::lifecycle::{
    LifecycleRows, SERVER_PANICKED, SessionEnding, SessionOrigin, finish_event, open_event,
};
use super::membership::{self, Membership};
use super::recording::Recording;
use super::state::TrackedStates;
use super::steps::{Numbering, StepCounter};
use super::user::{User, UserSource};
use crate::context::RecorderContext;

/// The most keys of metadata whose values are remembered. Others get a row each time they are set.
const MAX_METADATA_KEYS: usize = 128;

/// A session that is being recorded.
///
/// Each channel that uses it is a *holder*, and it ends when the last holder leaves.
pub(crate) struct LiveSession {
    pub(crate) context: Arc<RecorderContext>,
    /// Empty if a proxy around this server writes these rows.
    lifecycle_rows: OnceLock<LifecycleRows>,
    is_behind_proxy: bool,
    /// Set if both a proxy and its server may write this session.
    shared_recording: OnceLock<SharedRecording>,
    /// Locked before `progress` where both are needed.
    membership: Mutex<Membership>,
    /// Held while an entry is numbered and written, so that the journal has the steps in order.
    progress: Mutex<SessionProgress>,
    /// Locked before `progress` where both are needed.
    pub(super) states: Mutex<TrackedStates>,
}

#[derive(Default)]
struct SessionProgress {
    id: String,
    user: Option<User>,
    recording: CurrentRecording,
    metadata: Map<String, Value>,
    steps: StepCounter,
    holders: usize,
    is_announced: bool,
    has_ended: bool,
}

impl LiveSession {
    /// Opens a session with one holder. Its `session.start` row stays open until
    /// [`Self::announce`].
    pub(crate) fn open(
        context: Arc<RecorderContext>,
        id: String,
        origin: SessionOrigin,
        claim: Option<Claim>,
    ) -> Arc<Self> {
        let membership = Membership::for_session(&context, origin, claim);
        let session = Self::new(context, id, membership, false);
        session.open_lifecycle_rows(origin);
        session
    }

    /// Joins a session of the proxy around this server.
    pub(super) fn behind_proxy(
        context: Arc<RecorderContext>,
        id: String,
        origin: SessionOrigin,
        claim: Option<Claim>,
    ) -> Arc<Self> {
        let membership = Membership::for_session(&context, origin, claim);
        Self::new(context, id, membership, true)
    }

    fn new(
        context: Arc<RecorderContext>,
        id: String,
        membership: Membership,
        is_behind_proxy: bool,
    ) -> Arc<Self> {
        let progress = SessionProgress {
            id,
            user: User::by_environment(&context),
            holders: 1,
            ..SessionProgress::default()
        };
        Arc::new(Self {
            context,
            lifecycle_rows: OnceLock::new(),
            is_behind_proxy,
            shared_recording: OnceLock::new(),
            membership: Mutex::new(membership),
            progress: Mutex::new(progress),
            states: Mutex::default(),
        })
    }

    fn open_lifecycle_rows(&self, origin: SessionOrigin) {
        let root = self.trace_root();
        let started_in = self.context.surroundings.parent_for(self.claim().as_ref());
        let start_parent = started_in.or(root);
        let rows = self.lifecycle_rows.get_or_init(|| LifecycleRows {
            start: Key::below(start_parent),
            end: Key::below(root),
        });
        let now = system::now();

        let data = origin.to_json();
        let attributes = lock(&self.membership).attributes();
        let mut start = open_event(rows.start, start_parent, now, names::SESSION_START, &data);
        start.heading.attributes = Some(&attributes);
        self.write(
            &JournalEntry::Start(start),
            Numbering::Step,
            Priority::Essential,
        );

        // A process that dies writes nothing more. So the last row is opened at once, with what
        // will be true if nothing replaces it.
        let data = SessionEnding::abrupt(names::PROCESS_VANISHED).to_json();
        let end = open_event(rows.end, root, now, names::SESSION_END, &data);
        self.write(
            &JournalEntry::Start(end),
            Numbering::None,
            Priority::Essential,
        );
    }

    /// Finishes the `session.start` row, with the origin that turned out to apply if that is
    /// another. Only the first call counts.
    pub(crate) fn announce(&self, origin: Option<SessionOrigin>) {
        let was_announced = std::mem::replace(&mut lock(&self.progress).is_announced, true);
        if was_announced {
            return;
        }
        if let Some(rows) = self.lifecycle_rows.get() {
            let data = origin.map(SessionOrigin::to_json);
            let attributes = lock(&self.membership).attributes();
            let mut end = finish_event(rows.start, data.as_deref());
            end.attributes = Some(&attributes);
            self.write(
                &JournalEntry::End(end),
                Numbering::None,
                Priority::Essential,
            );
        }
    }

    /// Says how the session will have ended if the process writes nothing more.
    pub(crate) fn expect_ending(&self, ending: SessionEnding<'_>) {
        let Some(rows) = self.lifecycle_rows.get() else {
            return;
        };
        if lock(&self.progress).has_ended {
            return;
        }
        let data = self.unless_panicked(ending).to_json();
        let entry = JournalEntry::Interim(finish_event(rows.end, Some(&data)));
        self.write(&entry, Numbering::None, Priority::Essential);
    }

    /// A panic that ends the process also closes its connections, which is then no orderly end.
    fn unless_panicked<'a>(&self, ending: SessionEnding<'a>) -> SessionEnding<'a> {
        if self.context.has_panicked_fatally.load(Relaxed) {
            return SessionEnding::crash(SERVER_PANICKED);
        }
        ending
    }

    /// Gives the session its final id. Rows that are still open follow when they end.
    #[cfg(feature = "http")]
    pub(crate) fn rename(&self, id: String) {
        lock(&self.progress).id = id;

        // The last row may never be ended, so it has to be told.
        if let Some(rows) = self.lifecycle_rows.get() {
            let entry = JournalEntry::SessionRenamed {
                key: rows.end,
                time: system::now(),
            };
            self.write(&entry, Numbering::None, Priority::Essential);
        }
    }

    /// Adds a holder, unless the session has ended. Returns whether it did.
    pub(super) fn join(&self) -> bool {
        let mut progress = lock(&self.progress);
        if progress.has_ended {
            return false;
        }
        progress.holders += 1;
        true
    }

    /// Lets go of the session, and ends it if this was its last holder.
    pub(crate) fn leave(&self, ending: SessionEnding<'_>) {
        let mut progress = lock(&self.progress);
        progress.holders = progress.holders.saturating_sub(1);
        if progress.holders > 0 || progress.has_ended {
            return;
        }
        progress.has_ended = true;
        drop(progress);

        self.announce(None);
        if let Some(rows) = self.lifecycle_rows.get() {
            let data = self.unless_panicked(ending).to_json();
            let end = finish_event(rows.end, Some(&data));
            self.write(
                &JournalEntry::End(end),
                Numbering::Step,
                Priority::Essential,
            );
        }
        lock(&self.membership).report();
        if let Some(shared) = self.shared_recording.get() {
            shared.set(None);
        }
    }

    pub(crate) fn id(&self) -> String {
        lock(&self.progress).id.clone()
    }

    /// Whether this session is among those that are sent over OTLP.
    #[inline]
    pub(crate) fn is_sampled(&self) -> bool {
        // The first test spares the usual call a lock and a copy of the id.
        self.context.sampling == Sampling::ALL || self.context.sampling.keeps(&self.id())
    }

    /// Whether a proxy records the messages, and this process only what happens inside the calls.
    pub(crate) fn is_behind_proxy(&self) -> bool {
        self.is_behind_proxy
    }

    /// Whether this process is a proxy, or the server behind one.
    pub(crate) fn is_shared_with_proxy(&self) -> bool {
        self.is_behind_proxy || self.shared_recording.get().is_some()
    }

    pub(crate) fn recording(&self) -> Option<Recording> {
        lock(&self.progress).recording.own.clone()
    }

    #[inline]
    pub(crate) fn is_recording(&self) -> bool {
        lock(&self.progress).recording.id().is_some()
    }

    pub(super) fn set_recording(&self, recording: Option<Recording>) {
        if self.is_shared_with_proxy() {
            let id = recording.as_ref().map(|recording| recording.id.as_str());
            self.shared_recording().set(id);
        }
        lock(&self.progress).recording = CurrentRecording::started_here(recording);
    }

    /// Takes note of a recording that the other end of a proxy's stream has started or stopped.
    pub(crate) fn follow_shared_recording(&self) {
        let shared = self.shared_recording().get();
        lock(&self.progress).recording.follow(shared);
    }

    fn shared_recording(&self) -> &SharedRecording {
        let store = self.context.pipeline.store();
        self.shared_recording
            .get_or_init(|| store.shared_recording(&self.id()))
    }

    /// Counts a tool call in the recording under way, if any. Returns that recording's calls.
    pub(super) fn count_recorded_call(&self, has_failed: bool) -> Option<u64> {
        lock(&self.progress).recording.count_call(has_failed)
    }

    pub(crate) fn count_successful_ping(&self) {
        lock(&self.progress).steps.count_successful_ping();
    }

    /// Takes a user, unless a better source has named one. Returns the id if this is a change.
    pub(crate) fn set_user(&self, id: &str, source: UserSource) -> Option<String> {
        let user = User::new(&self.context, id, source);
        let known = &mut lock(&self.progress).user;
        if known.as_ref().is_some_and(|known| known.source > source) {
            return None;
        }
        let id = user.id.clone();
        let is_same = known
            .replace(user)
            .is_some_and(|previous| previous.id == id);
        (!is_same).then_some(id)
    }

    /// Goes back to the environment's user, if only an earlier message's baggage named another.
    #[inline]
    pub(crate) fn forget_user_of_baggage(&self) {
        let user = &mut lock(&self.progress).user;
        if user
            .as_ref()
            .is_some_and(|user| user.source == UserSource::Baggage)
        {
            *user = User::by_environment(&self.context);
        }
    }

    #[cfg(feature = "client")]
    pub(crate) fn user_id(&self) -> Option<String> {
        Some(lock(&self.progress).user.as_ref()?.id.clone())
    }

    /// Returns whether this is a change, as far as the session remembers.
    pub(super) fn set_metadata(&self, key: &str, value: Value) -> bool {
        let metadata = &mut lock(&self.progress).metadata;
        if metadata.get(key) == Some(&value) {
            return false;
        }
        if metadata.len() < MAX_METADATA_KEYS || metadata.contains_key(key) {
            metadata.insert(key.to_owned(), value);
        }
        true
    }

    /// Numbers an entry and appends it to the journal. Returns what had to be given up.
    pub(crate) fn write(
        &self,
        entry: &JournalEntry<'_>,
        numbering: Numbering,
        priority: Priority,
    ) -> Pressure {
        if self.context.surroundings.groups_traces {
            lock(&self.membership).count(entry.key().trace, entry.span_bytes() as u64);
        }

        let mut progress = lock(&self.progress);
        let step = progress.steps.assign(numbering);
        let ping_attribute = step
            .ping_steps
            .map(|count| Object::default().json(names::PING_STEPS, count).finish());
        // Calls that overlap may each name another user in their baggage, and each keeps its own.
        let applies = |user: &&User| entry.begins_row() || user.source > UserSource::Baggage;
        let user = progress.user.as_ref().filter(applies);
        let stamp = SessionStamp {
            session_id: &progress.id,
            user_id: user.map(|user| user.id.as_str()),
            recording_id: progress.recording.id(),
            seq: step.seq,
            end_seq: step.end_seq,
            more_attributes: ping_attribute.as_deref(),
        };

        self.context.pipeline.write(entry, &stamp, priority)
    }
}

// The session's conversation.
impl LiveSession {
    /// The conversation that the session is taken to be in.
    pub(crate) fn claim(&self) -> Option<Claim> {
        lock(&self.membership).claim().cloned()
    }

    /// Whether a claim by this rule would be better than the session's.
    pub(crate) fn would_adopt(&self, rule: Rule) -> bool {
        let membership = lock(&self.membership);
        membership.claim().is_none_or(|claim| rule < claim.rule)
    }

    /// Takes a claim if it is better than the one so far. Returns whether it did.
    pub(crate) fn adopt(&self, claim: &Claim) -> bool {
        lock(&self.membership).adopt(claim)
    }

    /// Puts the process's own session into the conversation of the client that takes it over.
    pub(super) fn hand_to_client(&self, claim: Option<Claim>) {
        *lock(&self.membership) = Membership::new(&self.context, claim);
    }

    /// Lets the claim of the process's own session stand.
    #[cfg(feature = "client")]
    pub(super) fn settle_claim(&self) {
        lock(&self.membership).settle();
    }

    /// The same as [`Self::trace_root`], for the request with this number between a proxy and its
    /// server. The proxy may be several requests ahead, so it leaves word of each change of trace.
    pub(crate) fn trace_root_of_request(&self, number: u64) -> Option<Key> {
        let root = self.trace_root()?;
        let mut membership = lock(&self.membership);
        let tally = membership.tally()?;
        if self.is_behind_proxy {
            return tally.root_of_request(number).or(Some(root));
        }
        tally.note_root_of_request(number, root);
        Some(root)
    }

    /// The span that a new row without a parent goes beneath, if traces are grouped.
    #[inline]
    pub(crate) fn trace_root(&self) -> Option<Key> {
        if !self.context.surroundings.groups_traces {
            return None;
        }
        let mut membership = lock(&self.membership);
        let part = membership.trace_part(&self.context, || self.id(), self.is_behind_proxy);
        drop(membership);

        match part? {
            PartInUse::Continued(part) => Some(part.root),
            PartInUse::Begun(part) => {
                let attributes = membership::root_attributes(&part, self.claim().as_ref());
                let root = membership::root_entry(part.root, system::now(), &attributes);
                self.write(&root, Numbering::None, Priority::Essential);
                Some(part.root)
            }
        }
    }
}
