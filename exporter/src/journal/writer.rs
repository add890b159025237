//! The request path's end of the journal: writing entries, and what to give up when there is no
//! room.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::names;

use super::cursor::JournalPosition;
use super::dir::JournalDir;
use super::encoder::Encoder;
use super::fields::{encode_entry, encode_resource};
use super::room::{Pressure, Room};
use super::rows::{JournalEntry, Priority, SessionStamp};
use super::tail::JournalTail;
use crate::files;
use crate::monitor::{Monitor, Topic};
use crate::signal::Signal;
use crate::system::{self, lock};

pub(crate) struct JournalSettings {
    pub(crate) dir: JournalDir,
    /// The directory whose disk is watched for room.
    pub(crate) disk: PathBuf,
    /// The most bytes that the segments may take.
    pub(crate) cap: u64,
    /// Runs before the journal's directory is created: at the start, and again if someone removes
    /// it.
    pub(crate) before_create: Box<dyn Fn() -> Result<()> + Send>,
    /// The threads that follow the journal.
    pub(crate) outputs: Vec<Arc<Signal>>,
    pub(crate) monitor: Arc<Monitor>,
}

/// The journal that this process writes.
pub(crate) struct Journal {
    dir: JournalDir,
    room: Arc<Room>,
    outputs: Vec<Arc<Signal>>,
    monitor: Arc<Monitor>,
    /// The one lock that all sessions share. Entries are encoded and checksummed before it is
    /// taken.
    tail: Mutex<JournalTail>,
}

impl Journal {
    /// Creates the directory. A failure is reported, and it is tried again with each entry.
    pub(crate) fn create(settings: JournalSettings) -> Self {
        let room = Arc::new(Room::new(settings.disk, settings.cap));
        let mut tail = JournalTail::new(
            settings.dir.clone(),
            room.clone(),
            settings.outputs.clone(),
            settings.before_create,
        );
        let created = tail.create_dir();

        let journal = Self {
            dir: settings.dir,
            room,
            outputs: settings.outputs,
            monitor: settings.monitor,
            tail: Mutex::new(tail),
        };
        if let Err(error) = created {
            journal.report(&error);
        }
        journal
    }

    pub(crate) fn dir(&self) -> &JournalDir {
        &self.dir
    }

    pub(crate) fn room(&self) -> &Room {
        &self.room
    }

    /// Writes an entry, without its content if need be. Returns what had to be given up.
    pub(crate) fn write(
        &self,
        entry: &JournalEntry<'_>,
        stamp: &SessionStamp<'_>,
        priority: Priority,
    ) -> Pressure {
        self.append(&mut encode_entry(entry, stamp), priority)
    }

    /// Writes an entry if that is possible, and returns whether it did. A failure is not counted as
    /// a loss.
    pub(crate) fn try_write(
        &self,
        entry: &JournalEntry<'_>,
        stamp: &SessionStamp<'_>,
        priority: Priority,
    ) -> bool {
        if priority == Priority::Normal && self.room.pressure() == Pressure::Rows {
            return false;
        }
        self.try_append(&mut encode_entry(entry, stamp), priority)
    }

    /// Gives another service name to the rows that finish from now on.
    pub(crate) fn rename_service(&self, name: &str) {
        let mut resource = self.dir.header.resource.clone();
        resource[names::SERVICE_NAME] = name.into();
        let resource = resource.to_string();

        let mut entry = encode_resource(system::now(), Some(name), Some(&resource));
        self.append(&mut entry, Priority::Essential);
    }

    pub(super) fn append(&self, entry: &mut Encoder<'_>, priority: Priority) -> Pressure {
        let pressure = self.room.pressure();
        if pressure == Pressure::None {
            // Even an essential entry does not wait in memory with its content.
            if self.try_append(entry, Priority::Normal) {
                return Pressure::None;
            }
        } else {
            self.report(&Error::new(
                "the journal is full or the disk nearly so, and content is being dropped",
            ));
        }

        let had_content = entry.omit_content();
        let has_room = priority == Priority::Essential || pressure != Pressure::Rows;
        if !has_room || !self.try_append(entry, priority) {
            self.monitor.count(|counters| counters.dropped += 1);
            return Pressure::Rows;
        }
        if had_content {
            self.monitor.count(|counters| counters.content_dropped += 1);
            return Pressure::Content;
        }
        Pressure::None
    }

    /// Returns whether the entry was written or, being essential, is held in memory until the disk
    /// works again.
    pub(super) fn try_append(&self, entry: &mut Encoder<'_>, priority: Priority) -> bool {
        let bytes = entry.finish(self.dir.key.as_ref());

        let mut tail = lock(&self.tail);
        if tail.is_closed() {
            return true;
        }
        let written = tail.append(bytes);
        let mut is_held = false;
        if written.is_err() && priority == Priority::Essential {
            is_held = tail.hold(bytes);
        }
        drop(tail);

        entry.reopen();
        for output in &self.outputs {
            output.wake();
        }
        if let Err(error) = written {
            self.report(&error);
            return is_held;
        }
        true
    }

    fn report(&self, error: &Error) {
        let advice = "the server goes on, and recording resumes when it can; MCP_TRACE_DIR chooses another directory";
        self.monitor
            .report(Topic::Store, format_args!("{error}; {advice}"));
    }

    /// The position behind the last entry.
    pub(crate) fn end(&self) -> JournalPosition {
        lock(&self.tail).end()
    }

    /// Like [`Self::end`], but first seals the open segment, so that it can be removed as soon as
    /// it has been read.
    pub(crate) fn sealed_end(&self) -> JournalPosition {
        lock(&self.tail).sealed_end()
    }

    /// Roughly the bytes from a position to the end.
    pub(crate) fn bytes_behind(&self, position: JournalPosition) -> u64 {
        lock(&self.tail).bytes_behind(position)
    }

    /// Removes the segments before a position that every output has passed.
    pub(crate) fn remove_segments_before(&self, passed: JournalPosition) {
        // Requests must not wait for files to be removed, so the lock is let go first.
        let segments = lock(&self.tail).take_sealed_before(passed);
        for segment in segments {
            let _ = files::remove(&self.dir.segment_path(segment.number));
            self.room.give_back(segment.length);
        }
    }

    /// Keeps the Parquet cursor that was last committed, in case someone removes the directory.
    pub(crate) fn remember_parquet_cursor(&self, encoded: Bytes) {
        lock(&self.tail).remember_parquet_cursor(encoded);
    }

    /// Ignores all later entries.
    pub(crate) fn close(&self) {
        lock(&self.tail).close();
    }

    /// Lets the writer count as dead, so that any process may finish the journal.
    pub(crate) fn abandon(&self) {
        lock(&self.tail).release_alive_lock();
    }
}
