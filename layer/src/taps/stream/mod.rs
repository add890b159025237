//! The tap for byte streams, async and blocking.
//!
//! Both halves keep all their state outside any future, so they are cancel-safe.

mod reader;
mod writer;

use std::sync::Arc;

#[cfg(feature = "_any-rmcp")]
pub(super) use reader::LatestCall;
pub use reader::TapReader;
pub use writer::TapWriter;

use super::connection::Connection;
use crate::calls::HistoryAccess;
use crate::running::RunningRecorder;

/// Wraps a server's reader and writer. Without a recorder the bytes only pass through.
pub(crate) fn tap<R, W>(
    recorder: Option<Arc<RunningRecorder>>,
    (reader, writer): (R, W),
) -> (TapReader<R>, TapWriter<W>) {
    // Whoever writes to stdin started this process. A client on any other stream may be anyone.
    let access = if is_stdin::<R>() {
        HistoryAccess::Service
    } else {
        HistoryAccess::Session
    };
    let connection = Connection::open(recorder, access);
    connection.expect_input();

    let reader = TapReader::new(reader, connection.clone());
    let writer = TapWriter::new(writer, connection);
    (reader, writer)
}

fn is_stdin<R>() -> bool {
    let type_name = std::any::type_name::<R>();
    type_name.contains("::Stdin") || type_name.contains("::StdioReader")
}
