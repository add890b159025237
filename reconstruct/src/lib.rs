//! Turns what mcp-trace recorded back into sessions, and those into tests.
//!
//! A session exported with `mcp-trace export`, or a routine, becomes a regression test in three
//! lines:
//!
//! ```no_run
//! use std::process::Command;
//!
//! mcp_trace_reconstruct::Replay::load("tests/sessions/checkout.json")?
//!     .ignore("created_at")
//!     .run(Command::new("target/debug/my-server"))?
//!     .assert_matches();
//! # Ok::<(), mcp_trace_reconstruct::Error>(())
//! ```
//!
//! [`Store`] finds sessions, [`Session`] gives the timeline and the state at any step, and [`diff`]
//! compares two. With the `arrow` feature, `Store::record_batches` gives a store's rows as Arrow
//! record batches.
//!
//! The hidden modules are shared with mcp-trace's other crates, which pin this one's version. They
//! are not public API.

// Imports run one way. Each module uses only those on earlier lines:
//
//     exact, placeholder       numbers of any size; what stands for a value that only a run knows
//     raw_json, tokens         JSON that is edited in place; text as times, words and ids
//     overflow                 a temporary file for rows
//     kept_rows, lazy          rows and values that may be in that file
//     difference               where two JSON values differ
//     replacement, varying     text that differs in a known way; ids and times that differ by chance
//     session                  rows in order, as numbered steps, with their states; several as one
//     text                     sessions as plain text
//     compare, document        two sessions side by side; a session as JSON
//     sources                  finding sessions in a store, a file or a back end
//     query, client            questions across a store; the MCP client
//     routine                  sessions that people write and edit
//     replay, mock             playing a session's client, or its server

#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod compare;
mod difference;
#[doc(hidden)]
pub mod document;
#[doc(hidden)]
pub mod exact;
mod kept_rows;
mod lazy;
#[doc(hidden)]
pub mod mock;
mod overflow;
mod placeholder;
#[doc(hidden)]
pub mod query;
mod raw_json;
mod replacement;
#[doc(hidden)]
pub mod replay;
#[doc(hidden)]
pub mod routine;
#[doc(hidden)]
pub mod session;
#[doc(hidden)]
pub mod sources;
#[doc(hidden)]
pub mod sql;
#[doc(hidden)]
pub mod text;
mod tokens;
mod varying;

#[cfg(feature = "arrow")]
pub use {arrow_array, arrow_schema};

#[doc(inline)]
pub use compare::{Diff, diff};
#[doc(inline)]
pub use mcp_trace_core::error::Error;
pub use mcp_trace_exporter::store::SessionStatus;
#[doc(inline)]
pub use replay::{Replay, Report};
#[doc(inline)]
pub use session::Session;
#[doc(hidden)]
pub use session::turn::RECORDING_TOOLS;
#[cfg(feature = "arrow")]
#[doc(inline)]
pub use sources::record_batches::RecordBatches;
#[doc(inline)]
pub use sources::store::Store;

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::document::{Detail, write_json};
    use crate::routine::{RoutineOptions, write_routine};
    use crate::session::{RowCollector, Session};
    use crate::sources::import;

    #[test]
    fn a_session_in_a_file_is_shown_exported_and_compared_as_one_in_memory() {
        let export = Path::new("../tests/fixtures/format-1/killed.json");
        let with_memory = |bytes| {
            let mut collector = RowCollector::with_memory(bytes);
            for row in import::read_file(export).unwrap() {
                collector.push(row);
            }
            Session::of_rows(collector.finish())
        };
        let texts = |session: &Session| {
            let mut export = Vec::new();
            write_json(&mut export, std::slice::from_ref(session), Detail::Export).unwrap();
            let routine = write_routine(session, RoutineOptions::default());
            (session.to_string(), export, routine.to_string())
        };

        let in_file = with_memory(0);
        let in_memory = with_memory(usize::MAX);
        assert_eq!(texts(&in_file), texts(&in_memory));
        let diff = crate::diff(&in_file, &in_memory, &[]).unwrap();
        assert!(diff.is_empty() && !diff.steps().is_empty(), "{diff}");
    }
}
