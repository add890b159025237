//! The request path's end of the journal: writing entries, and what to give up when there is no
//! room.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::names;

use super::cursor::JournalPosition;
use super::dir::JournalDir;
use super::encoder::{Encoder, EntryBytes};
use super::fields::{encode_entry, encode_held, encode_resource};
use super::format::Op;
use super::held::{HeldRow, HeldRows};
use super::mapped::MappedSegment;
use super::open_segment::OpenSegment;
use super::presence::{BeforeCreate, Presence};
use super::room::{Pressure, Room};
use super::rows::{JournalEntry, Priority, SessionStamp};
use super::tail::{JournalTail, NextSegment};
use super::unwritten::Unwritten;
use crate::files;
use crate::monitor::{Monitor, Topic};
use crate::signal::Signal;
use crate::system::{self, lock};

/// A mapped segment until it is ready. Readers ignore a file of this name.
const NEXT_SEGMENT_FILE: &str = "next.tmp";

pub(crate) struct JournalSettings {
    pub(crate) dir: JournalDir,
    /// The directory whose disk is watched for room.
    pub(crate) disk: PathBuf,
    /// The most bytes that the segments may take.
    pub(crate) cap: u64,
    pub(crate) before_create: BeforeCreate,
    /// The threads that follow the journal.
    pub(crate) outputs: Vec<Arc<Signal>>,
    /// The thread that gives up the oldest spans when room is short.
    pub(crate) backlog_thread: Arc<Signal>,
    pub(crate) monitor: Arc<Monitor>,
}

/// The journal that this process writes.
pub(crate) struct Journal {
    held: HeldRows,
    dir: JournalDir,
    room: Arc<Room>,
    outputs: Vec<Arc<Signal>>,
    monitor: Arc<Monitor>,
    /// The one lock that all sessions share. Entries are encoded and checksummed before it is
    /// taken.
    writing: Mutex<Writing>,
    /// Held by the background thread that begins a segment or puts removed files back, so that no
    /// other does or reads meanwhile.
    mending: Mutex<()>,
}

struct Writing {
    tail: JournalTail,
    unwritten: Unwritten,
    is_closed: bool,
}

impl Writing {
    /// Writes what is owed from a time when the journal could not be written.
    #[inline]
    fn catch_up(&mut self) -> Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let written = self.write_unwritten();
        self.save_marks();
        written
    }

    #[cold]
    fn write_unwritten(&mut self) -> Result<()> {
        while let Some(head) = self.unwritten.first() {
            self.tail.write(EntryBytes { head, content: &[] })?;
            self.unwritten.remove_first();
        }
        Ok(())
    }

    fn save_marks(&mut self) {
        self.tail.presence.save_marks(&self.unwritten);
    }
}

impl Journal {
    /// Creates the directory. A failure is reported, and it is tried again with each entry.
    pub(crate) fn create(settings: JournalSettings) -> Self {
        let dir = settings.dir;
        let room = Room::new(settings.disk, settings.cap, settings.backlog_thread);
        let room = Arc::new(room);
        let presence = Presence::new(dir.clone(), settings.before_create);
        let outputs = settings.outputs;
        let mut tail = JournalTail::new(dir.clone(), room.clone(), outputs.clone(), presence);
        let created = tail.begin_segment();

        let writing = Writing {
            tail,
            unwritten: Unwritten::new(dir.key.clone()),
            is_closed: false,
        };
        let journal = Self {
            held: HeldRows::default(),
            dir,
            room,
            outputs,
            monitor: settings.monitor,
            writing: Mutex::new(writing),
            mending: Mutex::new(()),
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
        if self.held.is_holding()
            && let Some(pressure) = self.write_held(entry, stamp, priority)
        {
            return pressure;
        }
        let mut encoded = encode_entry(entry, stamp);
        if let JournalEntry::Interim(end) = entry
            && end.data.is_some()
        {
            return self.append_expected_end(&mut encoded);
        }
        self.append(&mut encoded, stamp.session_id, priority)
    }

    /// `None` for an entry that finishes no row, and so is written as usual.
    #[cold]
    fn write_held(
        &self,
        entry: &JournalEntry<'_>,
        stamp: &SessionStamp<'_>,
        priority: Priority,
    ) -> Option<Pressure> {
        let (mut held, end_time) = encode_held(entry, stamp)?;
        let pressure = self.append(&mut held, stamp.session_id, priority);
        let is_open = pressure != Pressure::Rows || !entry.begins_row();
        let row = HeldRow {
            key: entry.key(),
            end_time,
            session: stamp.session_id.to_owned(),
        };
        if is_open && self.held.add(row) {
            self.release_rows();
        }
        Some(pressure)
    }

    /// Finishes no row until [`Self::release_rows`], so that the service can still be renamed.
    pub(crate) fn hold_rows(&self) {
        self.held.begin();
    }

    pub(crate) fn release_rows(&self) {
        for row in self.held.release() {
            let mut end = Encoder::new(Op::End, row.key, row.end_time);
            self.append(&mut end, &row.session, Priority::Essential);
        }
    }

    /// Gives another service name to the rows that finish from now on.
    pub(crate) fn rename_service(&self, name: &str) {
        let mut resource = self.dir.header.resource.clone();
        resource[names::SERVICE_NAME] = name.into();
        let resource = resource.to_string();

        let mut entry = encode_resource(system::now(), Some(name), Some(&resource));
        self.append(&mut entry, "", Priority::Essential);
    }

    #[inline]
    fn append(&self, entry: &mut Encoder<'_>, session: &str, priority: Priority) -> Pressure {
        let pressure = self.room.pressure(entry.len());
        if pressure == Pressure::None && self.try_append(entry) {
            return Pressure::None;
        }
        self.append_without_content(entry, session, priority, pressure)
    }

    #[cold]
    fn append_without_content(
        &self,
        entry: &mut Encoder<'_>,
        session: &str,
        priority: Priority,
        pressure: Pressure,
    ) -> Pressure {
        if pressure != Pressure::None {
            self.report(&Error::new(
                "the journal is full or the disk nearly so, and content is being dropped",
            ));
        }
        let had_content = entry.omit_content();
        let has_room = match priority {
            Priority::Normal => pressure != Pressure::Rows,
            Priority::Essential => !self.room.is_exhausted(),
        };
        let is_written = has_room && self.try_append(entry);
        if !is_written && !self.hold_or_count(entry, session, priority) {
            self.monitor.count(|counters| counters.dropped += 1);
            return Pressure::Rows;
        }
        if had_content {
            self.monitor.count(|counters| counters.content_dropped += 1);
            return Pressure::Content;
        }
        Pressure::None
    }

    /// What a session's end is expected to say is no record, and must not be counted as a lost one.
    /// It still waits for room, since it may take back an earlier word that the server has crashed.
    #[cold]
    fn append_expected_end(&self, entry: &mut Encoder<'_>) -> Pressure {
        if !self.room.is_exhausted() && self.try_append(entry) {
            return Pressure::None;
        }
        let bytes = entry.finish(self.dir.key.as_ref());
        let is_held = lock(&self.writing).unwritten.hold_uncounted(bytes);
        self.wake_outputs();
        if is_held {
            Pressure::None
        } else {
            Pressure::Rows
        }
    }

    /// Returns whether the entry was written.
    #[inline(always)]
    fn try_append(&self, entry: &mut Encoder<'_>) -> bool {
        let time = entry.time;
        let bytes = entry.finish(self.dir.key.as_ref());

        let mut writing = lock(&self.writing);
        if writing.is_closed {
            return true;
        }
        writing.tail.check_after_pause(time);
        let written = writing.catch_up().and_then(|()| writing.tail.write(bytes));
        drop(writing);

        entry.reopen();
        self.wake_outputs();
        if let Err(error) = &written {
            self.report(error);
            self.room.measure();
        }
        written.is_ok()
    }

    /// Marks the loss of an entry that could not be written. Returns whether it is held in memory
    /// until the disk works again.
    #[cold]
    fn hold_or_count(&self, entry: &mut Encoder<'_>, session: &str, priority: Priority) -> bool {
        let bytes = entry.finish(self.dir.key.as_ref());

        let mut writing = lock(&self.writing);
        if writing.is_closed {
            return true;
        }
        let is_held = priority == Priority::Essential && writing.unwritten.hold(bytes, session);
        if !is_held {
            writing.unwritten.count_dropped(session);
        }
        writing.save_marks();
        drop(writing);

        self.wake_outputs();
        is_held
    }

    #[inline]
    fn wake_outputs(&self) {
        for output in &self.outputs {
            output.wake();
        }
    }

    #[cold]
    fn report(&self, error: &Error) {
        let advice = "the server goes on, and recording resumes when it can; MCP_TRACE_DIR chooses another directory";
        self.monitor
            .report(Topic::Store, format_args!("{error}; {advice}"));
    }

    /// The position behind the last entry, for an output that is about to read up to it. What has
    /// been removed is put back first, and what is owed is written.
    pub(crate) fn readable_end(&self) -> JournalPosition {
        let _mending = lock(&self.mending);
        self.room.measure();
        let open_number = lock(&self.writing).tail.end().segment;
        let is_whole = self.dir.has_writers_files() && !self.dir.lacks_segment(open_number);

        let mut writing = lock(&self.writing);
        let mut mended = Ok(());
        if !is_whole {
            mended = writing.tail.begin_segment();
            writing.save_marks();
        }
        if mended.is_ok() && !self.room.is_exhausted() {
            mended = writing.catch_up();
        }
        let removed = writing.tail.take_removed();
        let end = writing.tail.end();
        drop(writing);

        for segment in removed {
            mended = mended.and(segment.put_back(&self.dir));
        }
        if let Err(error) = mended {
            self.report(&error);
        }
        end
    }

    /// Seals the open segment, so that it can be removed as soon as it has been read. `caller` is
    /// the output that is about to read it.
    pub(crate) fn seal(&self, caller: &Signal) {
        let _mending = lock(&self.mending);
        let Some(next) = lock(&self.writing).tail.begin_round() else {
            return;
        };
        // Requests must not wait for a file to be created, so the lock is let go meanwhile. If the
        // next segment cannot be had, the open one goes on.
        let segment = self.create_segment(&next);
        let sealed = lock(&self.writing).tail.offer_segment(next.number, segment);
        if let Some(sealed) = sealed {
            sealed.close();
        }

        // The other output has to pass the sealed one too.
        for output in &self.outputs {
            if !std::ptr::eq(&**output, caller) {
                output.wake();
            }
        }
    }

    fn create_segment(&self, next: &NextSegment) -> Option<OpenSegment> {
        let path = self.dir.segment_path(next.number);
        if let Some(bytes) = next.mapped_bytes {
            let unready = self.dir.path.join(NEXT_SEGMENT_FILE);
            if let Ok(mapped) = MappedSegment::create(&unready, bytes) {
                // A rename would replace a segment that a request has begun meanwhile. `seal` ends the
                // reservation.
                let is_reserved = lock(&self.writing).tail.reserve(next.number);
                if is_reserved && fs::rename(&unready, &path).is_ok() {
                    return Some(OpenSegment::Mapped(mapped));
                }
            }
            let _ = files::remove(&unready);
        }
        OpenSegment::create(&path).ok()
    }

    /// Whether entries or gaps wait in memory for the journal to work again.
    pub(crate) fn owes_entries(&self) -> bool {
        !lock(&self.writing).unwritten.is_empty()
    }

    /// Roughly the bytes from a position to the end.
    pub(crate) fn bytes_behind(&self, position: JournalPosition) -> u64 {
        lock(&self.writing).tail.bytes_behind(position)
    }

    /// Removes the segments before a position that every output has passed.
    pub(crate) fn remove_segments_before(&self, passed: JournalPosition) {
        // Requests must not wait for files to be removed, so the lock is let go first.
        let segments = lock(&self.writing).tail.take_sealed_before(passed);
        for segment in segments {
            let _ = files::remove(&self.dir.segment_path(segment.number));
            self.room.give_back(segment.length);
        }
    }

    /// Ignores all later entries.
    pub(crate) fn close(&self) {
        let mut writing = lock(&self.writing);
        writing.is_closed = true;
        writing.tail.stop_mapping();
    }

    /// Lets the writer count as dead, so that any process may finish the journal.
    pub(crate) fn abandon(&self) {
        lock(&self.writing).tail.leave();
    }

    /// Has a forked child stop keeping the journal alive. A thread that the child does not have may
    /// hold the mutex, so this does not wait for it.
    pub(crate) fn leave_to_parent(&self) {
        if let Ok(mut writing) = self.writing.try_lock() {
            writing.tail.presence.leave_to_parent();
        }
    }
}
