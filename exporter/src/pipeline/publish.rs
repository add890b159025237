//! Moves rows from a journal into the store exactly once, whenever the process dies.
//!
//! 1. The rows are written to Parquet files in the journal's directory, named `DAY_STEM.staged`,
//!    and synced.
//! 2. The cursor behind them is written to `parquet.next`. That is the commit.
//! 3. The staged files are renamed into the store, and then `parquet.next` becomes the cursor.
//!
//! Whoever comes next repeats the third step after a commit, and discards what was staged without
//! one.

use std::fs;

use bytes::Bytes;
use mcp_trace_core::error::{Context, Error, Result};

use crate::files::{self, Durability};
use crate::journal::{Cursor, JournalDir, JournalOutput, JournalPosition, Liveness};
use crate::store::{DayFiles, Effort, StoreDir, move_in, stem_with_key};

const COMMIT_FILE: &str = "parquet.next";
const STAGED_SUFFIX: &str = ".staged";

/// The uncompressed bytes in one commit.
const BATCH_BYTES: usize = 128 << 20;
/// With this much waiting, the server is outrunning the compressor.
const FALLING_BEHIND_BYTES: u64 = 96 << 20;

/// What one commit did.
pub(super) struct Published {
    pub(super) rows: u64,
    /// Whether no row is left before the end that was asked for.
    pub(super) reached_end: bool,
    /// Where the Parquet cursor stands.
    pub(super) position: JournalPosition,
    pub(super) encoded_cursor: Bytes,
    /// The damage in the journal that was skipped.
    pub(super) damage: Vec<Error>,
}

struct StagedBatch {
    rows: u64,
    reached_end: bool,
}

/// Commits one batch of the rows before `end`. For a dead writer that is
/// [`JournalPosition::FINISHED`], and the rows that it left open are stored too.
pub(super) fn publish_batch(
    store: &StoreDir,
    journal: &JournalDir,
    end: JournalPosition,
) -> Result<Published> {
    finish_or_discard_staged(store, journal)?;

    let mut cursor = journal.cursor(JournalOutput::Parquet)?;
    let staged = stage_batch(journal, &mut cursor, end)?;
    cursor.batch += 1;

    // With no files to go with it, a cursor that a power cut undoes costs nothing.
    let durability = if staged.rows > 0 {
        Durability::PowerCut
    } else {
        Durability::Process
    };
    let encoded_cursor = cursor.encode();
    files::replace(&journal.path.join(COMMIT_FILE), &encoded_cursor, durability)?;

    finish_or_discard_staged(store, journal)?;
    Ok(Published {
        rows: staged.rows,
        reached_end: staged.reached_end,
        position: cursor.position,
        encoded_cursor,
        damage: cursor.damage,
    })
}

/// Writes the next rows to a staged file for each of their days, and moves the cursor past them.
fn stage_batch(
    journal: &JournalDir,
    cursor: &mut Cursor,
    end: JournalPosition,
) -> Result<StagedBatch> {
    let segments = journal.segments(cursor.position, end)?;
    let waiting_bytes: u64 = segments.iter().map(|segment| segment.length).sum();
    let effort = if waiting_bytes > FALLING_BEHIND_BYTES {
        Effort::Hurried
    } else {
        Effort::Usual
    };

    let key = journal.key.as_ref();
    let stem = stem_with_key(&journal.header.file_stem(cursor.batch), key);
    let staged_path = |day: &str| journal.path.join(format!("{day}_{stem}{STAGED_SUFFIX}"));
    let mut staged = DayFiles::new(effort, key, staged_path);

    let reached_end = cursor.read_batch(&segments, BATCH_BYTES, |record| staged.push(record))?;
    if reached_end && end == JournalPosition::FINISHED {
        for record in cursor.finish(Liveness::Dead) {
            staged.push(record)?;
        }
    } else if reached_end {
        // `end` may be the start of a segment that does not exist yet.
        cursor.position = cursor.position.max(end);
    }

    let rows = staged.finish()?.rows;
    Ok(StagedBatch { rows, reached_end })
}

/// Finishes the commit that is under way, or discards the files that never got one.
fn finish_or_discard_staged(store: &StoreDir, journal: &JournalDir) -> Result<()> {
    let commit = journal.path.join(COMMIT_FILE);
    let is_committed = commit.exists();

    for (name, path) in files::list(&journal.path)? {
        let Some(day_and_stem) = name.strip_suffix(STAGED_SUFFIX) else {
            continue;
        };
        let Some((day, stem)) = day_and_stem.split_once('_') else {
            continue;
        };
        if is_committed {
            move_in(store, day, &path, stem)?;
        } else {
            files::remove(&path)?;
        }
    }

    if is_committed {
        fs::rename(&commit, journal.cursor_path(JournalOutput::Parquet))
            .cannot("rename", &commit)?;
    }
    Ok(())
}
