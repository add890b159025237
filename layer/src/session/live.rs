//! One session: its beginning and end, and the one way from it into the journal.

use std::sync::{Arc, Mutex};

use mcp_trace_core::ids::Key;
use mcp_trace_core::json::Object;
use mcp_trace_core::names;
use mcp_trace_core::record::Kind;
use mcp_trace_core::units::Micros;
use mcp_trace_exporter::journal::{
    JournalEntry, Pressure, Priority, RowEnd, RowHeading, RowStart, SessionStamp,
};
use mcp_trace_exporter::otlp::Sampling;
use mcp_trace_exporter::system::{self, lock};
use serde_json::{Map, Value};

use super::lifecycle::{SessionEnding, SessionOrigin};
use super::recording::Recording;
use super::state::TrackedStates;
use super::steps::{Numbering, StepCounter};
use crate::context::RecorderContext;

/// The most keys of metadata whose values are remembered. Others get a row each time they are set.
const MAX_METADATA_KEYS: usize = 128;

/// A session that is being recorded.
///
/// Each channel that uses it is a *holder*, and it ends when the last holder leaves.
pub(crate) struct LiveSession {
    pub(crate) context: Arc<RecorderContext>,
    /// `None` if a proxy around this server writes these rows.
    lifecycle_rows: Option<LifecycleRows>,
    /// Held while an entry is numbered and written, so that the journal has the steps in order.
    progress: Mutex<SessionProgress>,
    /// Locked before `progress` where both are needed.
    pub(super) states: Mutex<TrackedStates>,
}

/// The keys of the `session.start` and `session.end` rows.
#[derive(Clone, Copy)]
struct LifecycleRows {
    start: Key,
    end: Key,
}

#[derive(Default)]
struct SessionProgress {
    id: String,
    user_id: Option<String>,
    recording: Option<Recording>,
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
    ) -> Arc<Self> {
        let rows = LifecycleRows {
            start: Key::below(None),
            end: Key::below(None),
        };
        let session = Self::new(context, id, Some(rows));
        let now = system::now();

        let data = origin.to_json();
        let start = open_event(rows.start, now, names::SESSION_START, &data);
        session.write(&start, Numbering::Step, Priority::Essential);

        // A process that dies writes nothing more. So the last row is opened at once, with what
        // will be true if nothing replaces it.
        let data = SessionEnding::death("the process exited or was killed").to_json();
        let end = open_event(rows.end, now, names::SESSION_END, &data);
        session.write(&end, Numbering::None, Priority::Essential);

        session
    }

    /// Joins the session of the proxy around this server.
    pub(super) fn behind_proxy(context: Arc<RecorderContext>, id: String) -> Arc<Self> {
        Self::new(context, id, None)
    }

    fn new(context: Arc<RecorderContext>, id: String, rows: Option<LifecycleRows>) -> Arc<Self> {
        let progress = SessionProgress {
            id,
            holders: 1,
            ..SessionProgress::default()
        };
        Arc::new(Self {
            context,
            lifecycle_rows: rows,
            progress: Mutex::new(progress),
            states: Mutex::default(),
        })
    }

    /// Finishes the `session.start` row, with the origin that turned out to apply if that is
    /// another. Only the first call counts.
    pub(crate) fn announce(&self, origin: Option<SessionOrigin>) {
        let was_announced = std::mem::replace(&mut lock(&self.progress).is_announced, true);
        if was_announced {
            return;
        }
        if let Some(rows) = self.lifecycle_rows {
            let data = origin.map(SessionOrigin::to_json);
            let entry = finish_event(rows.start, data.as_deref());
            self.write(&entry, Numbering::None, Priority::Essential);
        }
    }

    /// Gives the session its final id. Rows that are still open follow when they end.
    #[cfg(feature = "http")]
    pub(crate) fn rename(&self, id: String) {
        lock(&self.progress).id = id;

        // The last row may never be ended, so it has to be told.
        if let Some(rows) = self.lifecycle_rows {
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
        if let Some(rows) = self.lifecycle_rows {
            let data = ending.to_json();
            let entry = finish_event(rows.end, Some(&data));
            self.write(&entry, Numbering::Step, Priority::Essential);
        }
    }

    pub(crate) fn id(&self) -> String {
        lock(&self.progress).id.clone()
    }

    /// Whether this session is among those that are sent over OTLP.
    pub(crate) fn is_sampled(&self) -> bool {
        // The first test spares the usual call a lock and a copy of the id.
        self.context.sampling == Sampling::ALL || self.context.sampling.keeps(&self.id())
    }

    /// Whether a proxy records the messages, and this process only what happens inside the calls.
    pub(crate) fn is_behind_proxy(&self) -> bool {
        self.lifecycle_rows.is_none()
    }

    pub(crate) fn recording(&self) -> Option<Recording> {
        lock(&self.progress).recording.clone()
    }

    pub(crate) fn is_recording(&self) -> bool {
        lock(&self.progress).recording.is_some()
    }

    pub(super) fn set_recording(&self, recording: Option<Recording>) {
        lock(&self.progress).recording = recording;
    }

    /// Counts a tool call in the recording under way, if any. Returns that recording's calls.
    pub(super) fn count_recorded_call(&self, has_failed: bool) -> Option<u64> {
        let mut progress = lock(&self.progress);
        let recording = progress.recording.as_mut()?;
        recording.calls += 1;
        if has_failed {
            recording.errors += 1;
        }
        Some(recording.calls)
    }

    pub(crate) fn count_successful_ping(&self) {
        lock(&self.progress).steps.count_successful_ping();
    }

    /// Returns whether this is a change.
    pub(super) fn set_user(&self, id: &str) -> bool {
        let previous = lock(&self.progress).user_id.replace(id.to_owned());
        previous.as_deref() != Some(id)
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
        let mut progress = lock(&self.progress);
        let step = progress.steps.assign(numbering);
        let ping_attribute = step
            .ping_steps
            .map(|count| Object::default().json(names::PING_STEPS, count).finish());
        let recording = progress.recording.as_ref();
        let stamp = SessionStamp {
            session_id: &progress.id,
            user_id: progress.user_id.as_deref(),
            recording_id: recording.map(|recording| recording.id.as_str()),
            seq: step.seq,
            end_seq: step.end_seq,
            more_attributes: ping_attribute.as_deref(),
        };

        self.context.pipeline.write(entry, &stamp, priority)
    }
}

fn open_event<'a>(key: Key, time: Micros, name: &'a str, data: &'a str) -> JournalEntry<'a> {
    JournalEntry::Start(RowStart {
        key,
        time,
        heading: RowHeading {
            kind: Kind::Event,
            name,
            data: Some(data),
            ..RowHeading::default()
        },
        content: None,
    })
}

fn finish_event(key: Key, new_data: Option<&str>) -> JournalEntry<'_> {
    JournalEntry::End(RowEnd {
        key,
        time: system::now(),
        data: new_data,
        ..RowEnd::default()
    })
}
