//! How a cursor is kept on disk.
//!
//! ```text
//! cursor   crc:u32 segment:u64 offset:u64 batch:u64 (entry* | POINTER segment:u64 offset:u64 open:u64)
//! ```
//!
//! While the open rows are small, the cursor has the entries that open them again. Otherwise it
//! points to a *checkpoint*: a cursor of the first kind at an earlier position, in a file of its
//! own. Loading reads the segments from there to the cursor again, and `open` shows whether that
//! gave the same rows. A checkpoint is replaced only after as much traffic as it is large, so saving
//! costs in step with the traffic, however much is open.

use std::ops::ControlFlow;
use std::path::PathBuf;

use bytes::{Buf, BufMut, Bytes};
use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};

use super::cursor::{Checkpoint, Cursor, JournalPosition};
use super::dir::{JournalDir, JournalOutput};
use super::reader::EntryReader;
use crate::files::{self, DiskSpace, Durability};

const CRC_BYTES: usize = 4;
/// No entry starts like this, since none has the length zero.
const POINTER: &[u8] = b"\0\0\0\0OPEN";
/// A larger cursor becomes a checkpoint.
const MAX_CURSOR_BYTES: usize = 16 << 10;
pub(super) const CHECKPOINT_SUFFIX: &str = ".checkpoint";

/// A cursor's file, with its open rows still encoded.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SavedCursor {
    pub(crate) position: JournalPosition,
    pub(crate) batch: u64,
    open_rows: Bytes,
}

impl SavedCursor {
    fn at(position: JournalPosition) -> Self {
        Self {
            position,
            batch: 0,
            open_rows: Bytes::new(),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![0; CRC_BYTES];
        put_position(&mut bytes, self.position);
        bytes.put_u64_le(self.batch);
        bytes.put_slice(&self.open_rows);

        let crc = crc32fast::hash(&bytes[CRC_BYTES..]);
        bytes[..CRC_BYTES].copy_from_slice(&crc.to_le_bytes());
        bytes
    }

    /// Returns `None` if the bytes are damaged.
    fn decode(mut bytes: Bytes) -> Option<Self> {
        let crc = bytes.try_get_u32_le().ok()?;
        if crc != crc32fast::hash(&bytes) {
            return None;
        }
        Some(Self {
            position: take_position(&mut bytes)?,
            batch: bytes.try_get_u64_le().ok()?,
            open_rows: bytes,
        })
    }

    fn pointer(&self) -> Option<Pointer> {
        let mut bytes = self.open_rows.strip_prefix(POINTER)?;
        Some(Pointer {
            checkpoint: take_position(&mut bytes)?,
            open_rows_sum: bytes.try_get_u64_le().ok()?,
        })
    }
}

struct Pointer {
    checkpoint: JournalPosition,
    open_rows_sum: u64,
}

/// Tells one set of open rows from another, whatever their order.
fn sum_of_open_rows(cursor: &Cursor) -> u64 {
    let span_ids = cursor.open_rows().map(|row| row.key.span.0);
    span_ids.fold(0, u64::wrapping_add)
}

fn put_position(bytes: &mut Vec<u8>, position: JournalPosition) {
    bytes.put_u64_le(position.segment);
    bytes.put_u64_le(position.offset);
}

fn take_position(bytes: &mut impl Buf) -> Option<JournalPosition> {
    Some(JournalPosition {
        segment: bytes.try_get_u64_le().ok()?,
        offset: bytes.try_get_u64_le().ok()?,
    })
}

// Loading.
impl JournalDir {
    pub(crate) fn cursor_at_start(&self) -> Cursor {
        Cursor::at_start(&self.header)
    }

    /// What an output last saved, or `None` if that is damaged or has been removed.
    pub(crate) fn saved_cursor(&self, output: JournalOutput) -> Result<Option<SavedCursor>> {
        if let Some(bytes) = files::read(&self.cursor_path(output))? {
            return Ok(SavedCursor::decode(bytes.into()));
        }
        let is_there_from_start = output == JournalOutput::Parquet && self.header.tells_of_losses();
        let has_moved = self.first_position()? != JournalPosition::START;
        if is_there_from_start || has_moved {
            return Ok(None);
        }
        Ok(Some(SavedCursor::at(JournalPosition::START)))
    }

    fn first_position(&self) -> Result<JournalPosition> {
        let number = self.segment_files()?.first().map_or(0, |file| file.number);
        Ok(JournalPosition::start_of(number))
    }

    /// Loads an output's cursor as it was last saved.
    pub(crate) fn cursor(&self, output: JournalOutput) -> Result<Cursor> {
        match (self.saved_cursor(output)?, output) {
            (Some(saved), _) => self.load_cursor(output, &saved),
            // Spans are sent at least once, so sending can start again.
            (None, JournalOutput::Otlp) => self.cursor_for_lost_one(output),
            // Rows are stored exactly once, and only `pipeline` can tell which of them already are.
            (None, JournalOutput::Parquet) => Err(self.explain_lost_cursor()),
        }
    }

    pub(super) fn explain_lost_cursor(&self) -> Error {
        Error::new(format_args!(
            "skipped the journal whose cursor {} is damaged or missing",
            self.cursor_path(JournalOutput::Parquet).display()
        ))
    }

    /// A cursor before the first entry that is still there.
    pub(crate) fn cursor_for_lost_one(&self, output: JournalOutput) -> Result<Cursor> {
        let mut cursor = self.cursor_at_start();
        cursor.position = self.first_position()?;
        // A copy of a backlog in format 1 begins with segment 1, and has no open rows.
        let is_copy = !self.header.tells_of_losses() && output == JournalOutput::Otlp;
        if cursor.position != JournalPosition::START && !is_copy {
            cursor.note_loss(self.explain_lost_rows(output));
        }
        Ok(cursor)
    }

    fn explain_lost_rows(&self, output: JournalOutput) -> Error {
        let path = self.cursor_path(output);
        Error::new(format_args!(
            "the open rows of {} are damaged or missing",
            path.display()
        ))
    }

    pub(crate) fn load_cursor(&self, output: JournalOutput, saved: &SavedCursor) -> Result<Cursor> {
        let mut cursor = self.cursor_at_start();
        let is_whole = match saved.pointer() {
            Some(pointer) => self.read_from_checkpoint(output, &pointer, saved, &mut cursor)?,
            None => self.open_rows_again(saved, &mut cursor)?,
        };
        cursor.position = saved.position;
        cursor.batch = saved.batch;
        if !is_whole {
            cursor.note_loss(self.explain_lost_rows(output));
        }
        Ok(cursor)
    }

    /// Returns whether all of them could be read.
    fn open_rows_again(&self, saved: &SavedCursor, cursor: &mut Cursor) -> Result<bool> {
        let mut entries = EntryReader::of_bytes(saved.open_rows.clone(), self.key.clone());
        while let Some(entry) = entries.next_entry()? {
            cursor.assembler.apply(&entry);
        }
        Ok(entries.take_damage().is_none())
    }

    /// Brings a new cursor to the saved one's position. Returns whether all could be read.
    fn read_from_checkpoint(
        &self,
        output: JournalOutput,
        pointer: &Pointer,
        saved: &SavedCursor,
        cursor: &mut Cursor,
    ) -> Result<bool> {
        let position = pointer.checkpoint;
        let bytes = files::read(&self.checkpoint_path(output, position))?;
        let checkpoint = bytes.and_then(|bytes| SavedCursor::decode(bytes.into()));
        let mut is_whole = false;
        if let Some(checkpoint) = checkpoint {
            is_whole = self.open_rows_again(&checkpoint, cursor)?;
            let bytes = checkpoint.open_rows.len() as u64;
            cursor.checkpoint = Some(Checkpoint { position, bytes });
        }

        // The output has had the rows that finish on the way.
        cursor.position = position;
        let stretch = self.stretch(position, saved.position)?;
        cursor.read_while(&stretch, |_| Ok(ControlFlow::Continue(())))?;

        let has_same_rows = sum_of_open_rows(cursor) == pointer.open_rows_sum;
        if !is_whole || !has_same_rows || !cursor.damage.is_empty() {
            cursor.assembler.forget_gaps_given();
            cursor.checkpoint = None;
            return Ok(false);
        }
        Ok(true)
    }

    /// Whether rows are still to be stored in Parquet.
    pub(crate) fn awaits_parquet(&self) -> Result<bool> {
        if !self.header.parquet {
            return Ok(false);
        }
        let saved = self.saved_cursor(JournalOutput::Parquet)?;
        Ok(saved.is_none_or(|saved| saved.position != JournalPosition::FINISHED))
    }
}

// Saving.
impl JournalDir {
    /// A new journal has its Parquet cursor at once, so that a missing one is known to be lost.
    pub(super) fn save_first_cursor(&self) -> Result<()> {
        if !self.header.parquet {
            return Ok(());
        }
        let path = self.cursor_path(JournalOutput::Parquet);
        let first = SavedCursor::at(JournalPosition::START);
        files::replace(&path, &first.encode(), Durability::Process)
    }

    /// What to write to the cursor's file. A checkpoint that it points to is written here.
    pub(crate) fn prepare_to_save(
        &self,
        output: JournalOutput,
        cursor: &mut Cursor,
        durability: Durability,
    ) -> Result<SavedCursor> {
        if let Some(checkpoint) = cursor.checkpoint
            && cursor.traffic < checkpoint.bytes
            && cursor.position != JournalPosition::FINISHED
            && files::exists(&self.checkpoint_path(output, checkpoint.position))?
        {
            if durability == Durability::PowerCut {
                self.sync_segments(checkpoint.position, cursor.position)?;
            }
            return Ok(pointer_to(checkpoint, cursor));
        }

        let mut open_rows = Vec::new();
        cursor.assembler.save(&mut open_rows, self.key.as_ref());
        let whole = SavedCursor {
            position: cursor.position,
            batch: cursor.batch,
            open_rows: open_rows.into(),
        };
        // Open rows would otherwise each keep alive the whole chunk of the journal that they were
        // read from.
        cursor.assembler.drop_open_rows();
        if !self.open_rows_again(&whole, cursor)? {
            bail!("cannot read a cursor back");
        }

        if whole.open_rows.len() <= MAX_CURSOR_BYTES {
            cursor.checkpoint = None;
            return Ok(whole);
        }
        let checkpoint = Checkpoint {
            position: cursor.position,
            bytes: whole.open_rows.len() as u64,
        };
        let path = self.checkpoint_path(output, checkpoint.position);
        if checkpoint.bytes > DiskSpace::at(&self.path).for_finishing() {
            bail!("the disk is too full for {}", path.display());
        }
        files::replace(&path, &whole.encode(), durability)?;
        cursor.checkpoint = Some(checkpoint);
        cursor.traffic = 0;
        Ok(pointer_to(checkpoint, cursor))
    }

    /// A cursor that points to a checkpoint is only as durable as the segments between the two.
    fn sync_segments(&self, from: JournalPosition, to: JournalPosition) -> Result<()> {
        for file in self.segment_files()? {
            if (from.segment..=to.segment).contains(&file.number) {
                files::sync_file(&file.path)?;
            }
        }
        Ok(())
    }

    /// Removes the checkpoints that a cursor, which has just been saved, does not point to.
    pub(crate) fn remove_old_checkpoints(&self, output: JournalOutput, cursor: &Cursor) {
        let current = cursor
            .checkpoint
            .map(|checkpoint| self.checkpoint_path(output, checkpoint.position));
        for (name, path) in files::list(&self.path).unwrap_or_default() {
            let is_checkpoint =
                name.starts_with(output.name()) && name.ends_with(CHECKPOINT_SUFFIX);
            if is_checkpoint && Some(&path) != current.as_ref() {
                let _ = files::remove(&path);
            }
        }
    }

    fn checkpoint_path(&self, output: JournalOutput, position: JournalPosition) -> PathBuf {
        let JournalPosition { segment, offset } = position;
        let output = output.name();
        self.path
            .join(format!("{output}-{segment}-{offset}{CHECKPOINT_SUFFIX}"))
    }
}

fn pointer_to(checkpoint: Checkpoint, cursor: &Cursor) -> SavedCursor {
    let mut pointer = POINTER.to_vec();
    put_position(&mut pointer, checkpoint.position);
    pointer.put_u64_le(sum_of_open_rows(cursor));
    SavedCursor {
        position: cursor.position,
        batch: cursor.batch,
        open_rows: pointer.into(),
    }
}
