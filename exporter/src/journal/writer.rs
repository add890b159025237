//! The request path's end of the journal: appending, and what to give up when there is no room.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::cursor::Position;
use super::dir::{JournalDir, Output};
use super::entry::Entry;
use super::mapped::{Mapped, Mapper};
use crate::files;
use crate::monitor::{Monitor, Topic};
use crate::signal::Signal;
use crate::store::StoreDir;
use crate::system::lock;
use mcp_trace_core::error::{Context, Result};

/// The cap on a journal. Content is given up at seven eighths of it, and rows at the whole.
pub(crate) const MAX_JOURNAL_BYTES: u64 = 2 << 30;
const SEGMENT_BYTES: u64 = 16 << 20;
/// These count as the server's memory, and there can be three: one being made, one in use and one being closed.
const MAPPED_SEGMENT_BYTES: u64 = 4 << 20;
/// Preparing a mapped segment costs about as much as this many small writes, so it pays only beyond them.
const BUSY_WRITES: u64 = 512;
/// What makes a Parquet file of a good size.
const ROUND_BYTES: u64 = 32 << 20;
/// The most that waits in memory for a journal that cannot be written.
const MAX_HELD_BYTES: usize = 4 << 20;

/// What the journal is giving up.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pressure {
    /// Nothing.
    None,
    /// Payloads, state and other content.
    Content,
    /// Everything that does not close a row.
    Rows,
}

pub(crate) struct Journal {
    pub(crate) dir: JournalDir,
    store: StoreDir,
    /// The line to print if this journal is the one that creates the store.
    greeting: String,
    monitor: Arc<Monitor>,
    outputs: Vec<Arc<Signal>>,
    cap: u64,
    bytes: AtomicU64,
    disk_is_low: AtomicBool,
    tail: Mutex<Tail>,
}

enum OpenSegment {
    Plain(File),
    Mapped(Mapped),
}

#[derive(Default)]
struct Tail {
    alive: Option<File>,
    segment: Option<OpenSegment>,
    /// What the segment's entries cost as writes to a plain file.
    writes: u64,
    mapper: Option<Mapper>,
    /// The bytes in the segments that were sealed since the outputs were last hurried.
    unannounced: u64,
    end: Position,
    /// The numbers and lengths of the full segments that are still on disk.
    sealed: VecDeque<(u64, u64)>,
    held: Vec<u8>,
    /// The Parquet cursor as it was last committed.
    stored: Option<Bytes>,
    closed: bool,
}

impl Journal {
    pub(crate) fn new(
        store: StoreDir,
        dir: JournalDir,
        greeting: String,
        cap: u64,
        monitor: Arc<Monitor>,
        outputs: Vec<Arc<Signal>>,
    ) -> Self {
        let (bytes, disk_is_low, tail) = Default::default();
        let journal = Self {
            dir,
            store,
            greeting,
            monitor,
            outputs,
            cap,
            bytes,
            disk_is_low,
            tail,
        };
        if let Err(error) = journal.create(&mut lock(&journal.tail)) {
            journal.report(&error);
        }
        journal
    }

    fn create(&self, tail: &mut Tail) -> Result<()> {
        if self.store.create()? {
            crate::system::notice(&self.greeting);
        }
        tail.alive = None;
        // A journal that someone removed goes on where it was, or its next file would take the name of its first.
        let restore = |cursor: &Bytes| {
            files::replace(
                &self.dir.cursor_path(Output::Parquet),
                cursor,
                files::Durability::Process,
            )
        };
        tail.alive = self
            .dir
            .create(|| tail.stored.as_ref().map_or(Ok(()), restore))?;
        Ok(())
    }

    fn report(&self, error: &mcp_trace_core::error::Error) {
        let advice = "the server goes on, and recording resumes when it can; MCP_TRACE_DIR chooses another directory";
        self.monitor
            .report(Topic::Store, format_args!("{error}; {advice}"));
    }

    /// Looks whether the disk is down to its reserve: 2%, and at most 256 MiB.
    pub(crate) fn check_disk(&self) -> bool {
        let space = fs4::statvfs(self.store.dir());
        let low = space
            .is_ok_and(|space| space.available_space() < (space.total_space() / 50).min(256 << 20));
        self.disk_is_low.store(low, Relaxed);
        low
    }

    pub(crate) fn pressure(&self) -> Pressure {
        match self.bytes.load(Relaxed) {
            bytes if bytes >= self.cap => Pressure::Rows,
            bytes if bytes >= self.cap / 8 * 7 => Pressure::Content,
            _ if self.disk_is_low.load(Relaxed) && self.check_disk() => Pressure::Content,
            _ => Pressure::None,
        }
    }

    /// Appends the entry, without its content if need be. Returns what had to be given up.
    ///
    /// An `essential` entry closes a row or explains a loss. It passes the cap, and waits in memory for a failed disk.
    pub(crate) fn append(&self, entry: &mut Entry<'_>, essential: bool) -> Pressure {
        let pressure = self.pressure();
        if pressure == Pressure::None && self.write(entry, false) {
            return Pressure::None;
        }
        if pressure != Pressure::None {
            self.report(&mcp_trace_core::error::Error::new(
                "the journal is full or the disk nearly so, and content is being dropped",
            ));
        }
        let had_content = entry.omit_content();
        let kept = (essential || pressure != Pressure::Rows) && self.write(entry, essential);
        self.monitor.count(|counters| {
            counters.dropped += u64::from(!kept);
            counters.content_dropped += u64::from(kept && had_content);
        });
        match (kept, had_content) {
            (false, _) => Pressure::Rows,
            (true, true) => Pressure::Content,
            (true, false) => Pressure::None,
        }
    }

    /// Returns whether the entry was written, or is held in memory.
    pub(crate) fn write(&self, entry: &mut Entry<'_>, hold: bool) -> bool {
        let parts = entry.seal();
        let mut tail = lock(&self.tail);
        if tail.closed {
            return true;
        }
        let written = self
            .write_held(&mut tail)
            .and_then(|()| self.write_parts(&mut tail, parts));
        let held = written.is_err() && hold && tail.held.len() < MAX_HELD_BYTES;
        if held {
            tail.held.extend(parts.concat());
        }
        drop(tail);
        entry.unseal();
        self.outputs.iter().for_each(|output| output.wake());
        written.inspect_err(|error| self.report(error)).is_ok() || held
    }

    fn write_held(&self, tail: &mut Tail) -> Result<()> {
        if tail.held.is_empty() {
            return Ok(());
        }
        let held = std::mem::take(&mut tail.held);
        self.write_parts(tail, [&held, &[]])
            .inspect_err(|_| tail.held = held)
    }

    fn write_parts(&self, tail: &mut Tail, parts: [&[u8]; 2]) -> Result<()> {
        if matches!(tail.segment, Some(OpenSegment::Plain(_)))
            && tail.mapper.as_ref().is_some_and(Mapper::is_ready)
        {
            self.seal(tail);
        }
        let segment = match &mut tail.segment {
            Some(segment) => segment,
            None => {
                let opened = self.open_segment(tail)?;
                tail.segment.insert(opened)
            }
        };
        let (start, length) = (tail.end.offset, (parts[0].len() + parts[1].len()) as u64);
        let is_full = match segment {
            OpenSegment::Mapped(mapped) => mapped.append(parts).map(|()| mapped.is_full()),
            OpenSegment::Plain(file) => files::write_both(file, parts)
                .inspect_err(|_| drop(file.set_len(start)))
                .map(|()| start + length >= SEGMENT_BYTES.min(self.cap / 16)),
        };
        // After a failure the next entry goes to a new segment, which also gets past a file size limit.
        let is_full = is_full
            .inspect_err(|_| self.seal(tail))
            .cannot("write to", &self.dir.path)?;
        tail.end.offset += length;
        self.bytes.fetch_add(length, Relaxed);
        self.note_write(tail, length);
        if is_full {
            self.seal(tail);
        }
        Ok(())
    }

    /// Asks for a mapped segment once this one has shown the server to be busy.
    fn note_write(&self, tail: &mut Tail, length: u64) {
        // A write costs about as much as copying 4 KiB. A few large messages alone are not worth the memory.
        let before = tail.writes;
        tail.writes += 1 + length.min(64 << 10) / (4 << 10);
        if cfg!(target_os = "linux") && before < BUSY_WRITES && tail.writes >= BUSY_WRITES {
            let bytes = MAPPED_SEGMENT_BYTES.min(self.cap / 16) as usize;
            tail.mapper = tail
                .mapper
                .take()
                .or_else(|| Mapper::start(&self.dir.path, bytes));
            tail.mapper
                .as_ref()
                .filter(|_| !self.disk_is_low.load(Relaxed))
                .inspect(|mapper| mapper.prepare());
        }
    }

    fn open_segment(&self, tail: &mut Tail) -> Result<OpenSegment> {
        // The store may never have been writable, or someone may have removed it.
        if tail.alive.is_none() || !self.dir.exists() {
            self.create(tail)?;
        }
        let path = self.dir.segment_path(tail.end.segment);
        match tail.mapper.as_ref().and_then(|mapper| mapper.take(&path)) {
            Some(mapped) => Ok(OpenSegment::Mapped(mapped)),
            None => files::private()
                .truncate(true)
                .open(&path)
                .map(OpenSegment::Plain)
                .cannot("create", &path),
        }
    }

    fn seal(&self, tail: &mut Tail) {
        // An empty one keeps its number, so its file is about to be written again and must not be shortened later.
        if let (Some(OpenSegment::Mapped(mapped)), Some(mapper), 1..) =
            (tail.segment.take(), &tail.mapper, tail.end.offset)
        {
            mapper.close(mapped);
        }
        if tail.end.offset == 0 {
            return;
        }
        tail.sealed.push_back((tail.end.segment, tail.end.offset));
        tail.unannounced += tail.end.offset;
        (tail.end, tail.writes) = (
            Position {
                segment: tail.end.segment + 1,
                offset: 0,
            },
            0,
        );
        if tail.unannounced >= ROUND_BYTES.min(self.cap / 8) {
            tail.unannounced = 0;
            self.outputs.iter().for_each(|output| output.hurry());
        }
    }

    /// The position behind the last entry.
    pub(crate) fn end(&self) -> Position {
        lock(&self.tail).end
    }

    /// Roughly the bytes from a position to the end.
    pub(crate) fn bytes_behind(&self, position: Position) -> u64 {
        let tail = lock(&self.tail);
        let sealed = tail
            .sealed
            .iter()
            .filter(|(number, _)| *number >= position.segment)
            .map(|(_, length)| length);
        (sealed.sum::<u64>() + tail.end.offset).saturating_sub(position.offset)
    }

    /// Like [`Self::end`], but first closes the segment, so that it can go as soon as it has been read.
    pub(crate) fn sealed_end(&self) -> Position {
        let mut tail = lock(&self.tail);
        let _ = self.write_held(&mut tail);
        // While earlier ones wait for a collector this one could not go either, and small ones would pile up.
        if tail.sealed.len() < 8 {
            self.seal(&mut tail);
        }
        tail.unannounced = 0;
        tail.end
    }

    /// Removes the segments before a position that every output has passed.
    pub(crate) fn release(&self, passed: Position) {
        let is_passed = |&(segment, offset): &(u64, u64)| Position { segment, offset } <= passed;
        let mut tail = lock(&self.tail);
        let count = tail
            .sealed
            .iter()
            .take_while(|segment| is_passed(segment))
            .count();
        let released: Vec<_> = tail.sealed.drain(..count).collect();
        drop(tail);
        for (number, length) in released {
            let _ = files::remove(&self.dir.segment_path(number));
            self.bytes.fetch_sub(length, Relaxed);
        }
    }

    pub(crate) fn note_stored(&self, cursor: Bytes) {
        lock(&self.tail).stored = Some(cursor);
    }

    /// Ignores all later entries.
    pub(crate) fn close(&self) {
        let mut tail = lock(&self.tail);
        self.seal(&mut tail);
        (tail.closed, tail.mapper) = (true, None);
    }

    /// Lets other processes take the journal over.
    pub(crate) fn abandon(&self) {
        lock(&self.tail).alive = None;
    }
}
