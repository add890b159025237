//! Tells the author of an rmcp server who added the layer but no tap that messages go unrecorded.

use std::fmt::Debug;
use std::sync::Once;

use mcp_trace_exporter::system::notice;
use tracing::field::Field;
use tracing::{Event, Level, Metadata};

const ADVICE: &str = "an rmcp server started with no tap, so its messages are not recorded; \
    write `mcp_trace::serve(server, stdio())` for `server.serve(stdio())`, \
    or on HTTP add `.layer(mcp_trace::http_layer())`";

/// Whether this is what rmcp logs as it starts: the one event of its service loop with this field.
pub(super) fn is_rmcp_starting(metadata: &Metadata<'_>) -> bool {
    metadata.target() == "rmcp::service"
        && *metadata.level() == Level::INFO
        && metadata.fields().field("peer_info").is_some()
}

/// Prints the advice, once in a process, if it is a server that starts. A client logs the same
/// event.
pub(super) fn advise_if_server(starting: &Event<'_>) {
    static ADVISED: Once = Once::new();

    let mut is_server = false;
    starting.record(&mut |field: &Field, value: &dyn Debug| {
        if field.name() == "message" && format!("{value:?}").contains("server") {
            is_server = true;
        }
    });
    if is_server {
        ADVISED.call_once(|| notice(ADVICE));
    }
}
