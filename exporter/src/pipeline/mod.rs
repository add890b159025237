//! Moves rows from journals to where they are kept. This is the only part that knows the journal,
//! the store and OTLP.
//!
//! | Job | Files |
//! |---|---|
//! | What a recorder holds: its journal and its threads | `handle`, `context`, `greeting` |
//! | The Parquet thread, and the commit that stores each row exactly once | `storing`, `publish` |
//! | The OTLP thread, and what it has yet to send | `delivery`, `follower`, `batch`, `backlog` |
//! | The metrics thread | `measuring` |
//! | The upload thread, which sends finished files to a bucket | `uploading` |
//! | The backlog thread, which gives spans up for lack of room | `shedding` |
//! | **When spans are sent again** | `retry` |
//! | **Who may send a dead writer's spans** | `adoption` |
//! | The upkeep thread, and finishing the journals of dead processes | `upkeep`, `recovery`, `losses` |
//! | What commands do that touches journals or receivers | `removal`, `backlog_copy`, `status`, `send_now`, `flush`, `undelivered` |
//! | A store behind someone else's OpenTelemetry pipeline | `parquet_exporter` |

mod adoption;
mod backlog;
mod backlog_copy;
mod batch;
mod context;
mod delivery;
mod flush;
mod follower;
mod greeting;
mod handle;
mod losses;
mod measuring;
mod parquet_exporter;
mod publish;
mod recovery;
mod removal;
mod retry;
mod send_now;
mod shedding;
mod status;
mod storing;
mod undelivered;
mod upkeep;
mod uploading;

pub use adoption::{ReleasedBacklog, release};
pub use flush::{Destinations, Flushed, flush};
pub use handle::{Pipeline, Settings};
pub use parquet_exporter::ParquetExporter;
pub use recovery::recover;
pub use removal::{compact, delete, mask, plan_prune, prune, refuse_live, visit_backlogs};
pub use send_now::send_now;
pub use status::{BacklogWait, WriterStatus, writers};

pub use crate::monitor::Counters;
pub use crate::store::remove::{Removal, RemovedFile};
