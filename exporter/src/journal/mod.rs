//! The journal: what a process has recorded and not yet handed on. It survives the death of the
//! process.
//!
//! A journal is a directory of numbered files, called segments, which hold entries. An entry starts
//! a row, adds to it or ends it. Each output follows the journal with a cursor, and a segment is
//! removed once every output has passed it.
//!
//! | Job | Files |
//! |---|---|
//! | What can be written | `rows` |
//! | The bytes of an entry, which no code outside this folder knows | `format`, `fields`, `encoder`, `decoder` |
//! | Writing | `writer`, `room`, `tail`, `open_segment`, `mapped`, `mapper`, `presence` |
//! | Marking what is lost | `gap`, `unwritten`, `marks` |
//! | Reading | `segment`, `stretch`, `reader`, `assembler`, `cursor`, `saved_cursor`, `unstored`, `contents` |
//! | The directory | `dir`, `header`, `listing` |
//! | Finished rows in the same encoding | `row_file` |

mod assembler;
mod contents;
mod cursor;
mod decoder;
mod dir;
mod encoder;
mod fields;
mod format;
mod gap;
mod header;
mod held;
mod listing;
mod mapped;
mod mapper;
mod marks;
mod open_segment;
mod presence;
mod reader;
mod room;
mod row_file;
mod rows;
mod saved_cursor;
mod segment;
mod stretch;
mod tail;
mod unstored;
mod unwritten;
mod writer;

pub use room::Pressure;
pub use row_file::RowCodec;
pub use rows::{
    DataContent, JournalEntry, MessageBody, MessageContent, Priority, RowContent, RowEnd,
    RowHeading, RowLog, RowOutcome, RowStart, SessionStamp, WholeRow,
};

pub(crate) use assembler::Liveness;
pub(crate) use contents::{holds_only, sessions_held};
pub(crate) use cursor::{Cursor, JournalPosition};
pub(crate) use dir::{JournalDir, JournalOutput};
pub(crate) use format::JOURNAL_FORMAT;
pub(crate) use header::{JournalHeader, SavedBucket, SavedRoute};
pub(crate) use listing::Listing;
pub(crate) use room::MAX_JOURNAL_BYTES;
pub(crate) use row_file::{RowFileReader, RowFileWriter, SegmentFiller};
#[cfg(feature = "arrow")]
pub(crate) use unstored::UnstoredReader;
pub(crate) use unstored::UnstoredRows;
pub(crate) use writer::{Journal, JournalSettings};
