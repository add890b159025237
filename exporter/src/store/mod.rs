//! The store: a directory of daily Parquet files, journals and a cache for look-ups, shared by any
//! number of processes.
//!
//! This folder reads the store, and writes, merges and removes its Parquet files. It reads journals
//! too, since they hold the newest rows, but only `pipeline` changes them. The files may also
//! lie in a bucket (`in_bucket`), or wait to go up to one (`outbox`).

pub mod columns;
pub mod conversations;
pub mod file;
pub mod index;
pub mod snapshot;
pub mod summary;

pub(crate) mod prune;
pub(crate) mod remove;
pub(crate) mod tidy;

mod announcements;
mod compact;
mod day;
mod dir;
mod in_bucket;
mod listing;
mod outbox;
mod proxy_notes;
mod retention;
mod rewrite;
mod sort;
mod stored_keys;
mod swap;
mod trace_tally;
mod upkeep;
mod wishes;

pub use columns::Projection;
pub use columns::schema::LIST_SEPARATOR;
pub use conversations::ConversationSummary;
pub(crate) use file::{DayFiles, Effort};
pub use index::CallFacts;
pub use snapshot::{FileGroup, Snapshot};
pub use summary::{RecordingSummary, SessionStatus, Summary};

pub use compact::Compacted;
pub use day::encrypted_names;
pub(crate) use day::{has_file, move_in, stem_with_key};
pub use dir::StoreDir;
pub(crate) use outbox::Upload;
pub use outbox::UploadStatus;
pub use proxy_notes::SharedRecording;
pub use retention::Retention;
pub use stored_keys::StoredKeys;
pub use trace_tally::{PartInUse, TracePart, TraceTally};
pub(crate) use upkeep::Upkeep;
