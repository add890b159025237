//! The notice on stderr that tells a server's user what is recorded, and where it goes.

use mcp_trace_core::capture::Capture;

use crate::bucket::Bucket;
use crate::journal::JournalHeader;
use crate::store::{Retention, StoreDir};

/// The notice comes once for each service, and again when what it says has changed.
pub(super) fn for_writer(
    store: &StoreDir,
    header: &JournalHeader,
    retention: &Retention,
) -> String {
    let mut text = format!(
        "recording MCP traffic of {} to {} (retention: {retention}",
        header.service_name,
        store.dir().display()
    );
    if store.is_encrypting() {
        text += "; encrypted";
    }
    text += ")";

    if let Some(bucket) = &header.upload {
        text += &format!(", and uploading it to {}", bucket.url);
        if !Bucket::IS_SUPPORTED {
            text += " (through `mcp-trace flush`, since this server lacks the `upload` feature)";
        }
    }
    if let Some(route) = &header.otlp {
        let content = match route.capture {
            Capture::Off | Capture::Metadata => "without",
            _ => "with",
        };
        text += &format!(", and sending it {content} its payloads to {}", route.label);
    }
    text + "; MCP_TRACE_CAPTURE=off turns this off"
}
