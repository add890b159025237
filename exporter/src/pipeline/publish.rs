//! Moves rows from a journal into the store exactly once, whenever the process dies.
//!
//! Files are staged in the journal's directory. Writing `parquet.next`, the cursor behind them, commits them. Then they
//! are renamed into the store, and `parquet.next` becomes the cursor. Whoever comes next repeats the steps behind a
//! commit, and discards what was staged without one.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use crate::files::{self, Durability};
use crate::journal::Position;
use crate::journal::{JournalDir, Output};
use crate::store::{DayFiles, Effort, move_in};
use mcp_trace_core::error::{Context, Error, Result};

/// The uncompressed bytes in one commit.
const BATCH_BYTES: usize = 128 << 20;
/// With this much waiting, the server is outrunning the compressor.
const BEHIND_BYTES: u64 = 96 << 20;

pub(crate) struct Published {
    pub(crate) rows: u64,
    pub(crate) position: Position,
    pub(crate) cursor: bytes::Bytes,
    pub(crate) damage: Vec<Error>,
    /// Whether `end` was reached.
    pub(crate) complete: bool,
}

/// Commits one batch of the rows before `end`. `Position::FINISHED` says that the writer is dead.
pub(crate) fn publish(store: &Path, journal: &JournalDir, end: Position) -> Result<Published> {
    settle(store, journal)?;
    let mut cursor = journal.cursor(Output::Parquet)?;
    let segments = journal.segments(cursor.position, end)?;
    let waiting: u64 = segments.iter().map(|segment| segment.length).sum();
    let name = format!("{}-{}", journal.header.writer_id, cursor.batch);
    let effort = if waiting > BEHIND_BYTES {
        Effort::Hurried
    } else {
        Effort::Usual
    };
    let mut staged = DayFiles::new(effort, |day| {
        journal.path.join(format!("{day}_{name}.staged"))
    });

    let mut bytes = 0;
    let complete = cursor.advance(&segments, |record| {
        bytes += record.weight();
        staged.push(record)?;
        Ok(if bytes < BATCH_BYTES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    if complete && end == Position::FINISHED {
        cursor
            .finish(false)
            .into_iter()
            .try_for_each(|record| staged.push(record))?;
    } else if complete {
        cursor.position = cursor.position.max(end);
    }
    let (rows, _) = staged.finish()?;

    cursor.batch += 1;
    // With no files to go with it, a cursor that a power cut undoes costs nothing.
    let durability = if rows > 0 {
        Durability::PowerCut
    } else {
        Durability::Process
    };
    let encoded = cursor.encode();
    files::replace(&journal.path.join("parquet.next"), &encoded, durability)?;
    settle(store, journal)?;
    Ok(Published {
        rows,
        position: cursor.position,
        cursor: encoded,
        damage: cursor.damage,
        complete,
    })
}

/// Finishes the commit that is under way, or discards files that never got one.
fn settle(store: &Path, journal: &JournalDir) -> Result<()> {
    let next = journal.path.join("parquet.next");
    let committed = next.exists();
    for (name, path) in files::list(&journal.path)? {
        let Some((day, stem)) = name
            .strip_suffix(".staged")
            .and_then(|name| name.split_once('_'))
        else {
            continue;
        };
        if committed {
            move_in(store, day, &path, stem)?;
        } else {
            files::remove(&path)?;
        }
    }
    if committed {
        fs::rename(&next, journal.cursor_path(Output::Parquet)).cannot("rename", &next)?;
    }
    Ok(())
}
