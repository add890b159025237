//! The journal: what a process has recorded and not yet handed on. It survives the death of the process.
//!
//! A journal is a directory of numbered segments of [`Entry`]s. Each output follows it with a `Cursor`, and a segment
//! goes once every output has passed it. `docs/architecture.md` gives the layout and the commit protocol.

mod assembler;
mod cursor;
mod dir;
pub(crate) mod encode;
mod entry;
mod mapped;
mod rows;
mod segment;
mod writer;

pub(crate) use cursor::{Cursor, Position};
pub use dir::{Counters, WriterStatus};
pub(crate) use dir::{Header, JournalDir, Output};
pub use entry::{Entry, Field, Op}; // SHIM
pub use rows::{
    DataContent, JournalEntry, MessageBody, MessageContent, Priority, RowContent, RowEnd,
    RowHeading, RowLog, RowOutcome, RowStart, SessionStamp, WholeRow,
};
pub(crate) use segment::{Segment, SegmentReader};
pub use writer::Pressure;
pub(crate) use writer::{Journal, MAX_JOURNAL_BYTES};
